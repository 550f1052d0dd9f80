"""The options and the steps that `list` and `tree` share."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from lockgen.cli import output
from lockgen.spec.discovery import find_spec

if TYPE_CHECKING:
    from lockgen.lock.model import LockedTarget


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source", metavar="[SPEC_OR_LOCK]", type=Path, help="a spec, a conda-lock file or a pack"
    ).required = False
    parser.add_argument("--target", metavar="T", action="append", default=[], help="only this target (repeatable)")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def chosen_targets(arguments: argparse.Namespace) -> tuple[Path, list[LockedTarget]]:
    """With the folder that their paths start from. A stale lock can be looked at too."""
    from lockgen.project.opened import open_unchecked, pick_target, stale_targets

    opened = open_unchecked(arguments.source or find_spec())
    if opened.spec and (stale := stale_targets(opened.spec, opened.lock)):
        output.remark("warning", f"the lock no longer matches the spec: {stale[0]}")
    return opened.folder, [pick_target(opened, name) for name in dict.fromkeys(arguments.target)] or list(
        opened.lock.targets
    )
