"""Show what changed between two locks, or since a git revision."""

from __future__ import annotations

import argparse
from dataclasses import asdict
from pathlib import Path

import lockgen
from lockgen.base.wording import suggestion
from lockgen.cli import output
from lockgen.spec.discovery import find_spec


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "first", metavar="SPEC_OR_LOCK", type=Path, nargs="?", help="a lock, or a spec for the lock beside it"
    )
    other = parser.add_mutually_exclusive_group()
    other.add_argument("second", metavar="NEWER", type=Path, nargs="?", help="the lock to compare the first with")
    other.add_argument("--rev", metavar="REVISION", help="compare with this git revision instead (default: HEAD)")
    parser.add_argument("--target", metavar="T", action="append", default=[], help="only this target (repeatable)")
    parser.add_argument("--exit-code", action="store_true", help="exit with 1 if a package changed")
    shape = parser.add_mutually_exclusive_group()
    shape.add_argument("--json", action="store_true", help="print the result as JSON")
    shape.add_argument("--markdown", action="store_true", help="print a table for a pull request")


def run(arguments: argparse.Namespace) -> int:
    from lockgen.cli.diff_output import as_json, show_changes, show_markdown, show_settings, tally
    from lockgen.lock.diff import changes, setting_changes, targets_in

    old, new = _locks(arguments)
    known = {*targets_in(old), *targets_in(new)}
    for name in sorted(set(arguments.target) - known):
        raise lockgen.InputError(f'neither lock has a target "{name}"', hint=suggestion(name, known))
    found = [change for change in changes(old, new) if change.target in (arguments.target or known)]
    settings = [change for change in setting_changes(old, new) if change.target in (arguments.target or known)]
    if arguments.json:
        kinds = ("variables", "settings", "build_requirements")
        others = {kind: [asdict(change) for change in settings if change.kind == kind] for kind in kinds}
        output.show_json({"changes": as_json(found), **others})
    elif arguments.markdown:
        show_markdown(found)
        show_settings(settings, markdown=True)
    else:
        show_changes(found)
        show_settings(settings, markdown=False)
        output.remark("changes", tally(found) + (f"; {len(settings)} besides packages" if settings else ""))
    return 1 if found and arguments.exit_code else 0


def _locks(arguments: argparse.Namespace) -> tuple[lockgen.Lock | None, lockgen.Lock]:
    from lockgen.lock.revisions import lock_at

    path = _lock_path(arguments.first or find_spec())
    first = lockgen.read_lock(path)
    if arguments.second is None:
        revision = "HEAD" if arguments.rev is None else arguments.rev
        if (old := lock_at(path, revision)) is None:
            output.remark("note", f"{revision} has no {path}, so every package counts as added")
        return old, first
    if not arguments.second.exists():
        raise lockgen.InputError(f"{arguments.second} does not exist", hint="a git revision goes after --rev")
    return first, lockgen.read_lock(_lock_path(arguments.second))


def _lock_path(path: Path) -> Path:
    from lockgen.spec.model import lock_path_of

    return lock_path_of(path) if path.suffix.lower() == ".toml" else path
