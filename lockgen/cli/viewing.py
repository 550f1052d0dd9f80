"""This module has the options and the steps that `list`, `tree` and `why` share."""

from __future__ import annotations

import argparse
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from lockgen.base.wording import listed
from lockgen.cli import output
from lockgen.cli.choosing import add_environment_option, chosen_source

if TYPE_CHECKING:
    from lockgen.lock.model import Lock, LockedTarget
    from lockgen.spec.model import Spec


def add_options(parser: argparse.ArgumentParser) -> None:
    """Add the arguments that choose a lock and its targets, and `--json`."""
    parser.add_argument(
        "source", metavar="[SPEC_OR_LOCK]", type=Path, help="a spec, a conda-lock file or a pack"
    ).required = False
    add_environment_option(parser)
    parser.add_argument("--target", metavar="T", action="append", default=[], help="only this target (repeatable)")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def chosen_targets(arguments: argparse.Namespace) -> tuple[Path, list[LockedTarget]]:
    """Return the folder that the lock's paths start from, and the chosen targets. The lock may be stale."""
    from lockgen.project.opened import open_unchecked, pick_target

    opened = open_unchecked(chosen_source(arguments.source, arguments.environment))
    if opened.spec:
        warn_if_stale(opened.spec, opened.lock)
    named = [pick_target(opened, name) for name in dict.fromkeys(arguments.target)]
    return opened.folder, named or list(opened.lock.targets)


def warn_if_stale(spec: Spec, lock: Lock) -> None:
    """Warn with the first reason if `lockgen check` would refuse the lock."""
    from lockgen.project.freshness import Purpose, stale_reasons

    reasons = stale_reasons(spec, lock, Purpose.CHECK)
    if reasons:
        output.remark("warning", f"the lock no longer matches the spec: {reasons[0]}")


def show_by_target(lines_by_target: Mapping[str, Sequence[str]]) -> None:
    """Print each target's lines under its name. Targets that have the same lines share one heading."""
    targets_by_lines: dict[tuple[str, ...], list[str]] = {}
    for target, lines in lines_by_target.items():
        targets_by_lines.setdefault(tuple(lines) or ("not locked",), []).append(target)
    for lines, targets in targets_by_lines.items():
        output.show(f"{listed(targets)}:")
        for line in lines:
            output.show(f"  {line}")
