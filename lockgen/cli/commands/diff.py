"""Show what changed between two locks, or since a git revision."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from lockgen.base.errors import InputError
from lockgen.base.wording import suggestion
from lockgen.cli import output
from lockgen.spec.discovery import find_spec

if TYPE_CHECKING:
    from lockgen.lock.revisions import LockAtRevision


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("first", metavar="SPEC_OR_LOCK", type=Path, nargs="?", help="a lock, or its spec")
    other = parser.add_mutually_exclusive_group()
    other.add_argument("second", metavar="NEWER", type=Path, nargs="?", help="the lock to compare the first with")
    other.add_argument(
        "--rev",
        metavar="REVISION",
        help="compare with this git revision (default: HEAD); `main...` means where this branch left main",
    )
    parser.add_argument("--target", metavar="T", action="append", default=[], help="only this target (repeatable)")
    parser.add_argument("--exit-code", action="store_true", help="exit with 1 if a package changed")
    shape = parser.add_mutually_exclusive_group()
    shape.add_argument("--json", action="store_true", help="print the result as JSON")
    shape.add_argument("--markdown", action="store_true", help="print the text for a pull request")


def run(arguments: argparse.Namespace) -> int:
    from lockgen.cli import diff_output
    from lockgen.lock.diff import changes, rule_changes, setting_changes, targets_in
    from lockgen.lock.model import differences_from

    old, new = _snapshots(arguments)
    assert new.lock
    old_targets, new_targets = targets_in(old.lock), targets_in(new.lock)
    known = {*old_targets, *new_targets}
    for name in sorted(set(arguments.target) - known):
        raise InputError(f'neither lock has a target "{name}"', hint=suggestion(name, known))
    chosen = arguments.target or known
    # The target that a proof ran on is the one whose versions are known to work.
    model = max(new_targets.values(), key=lambda locked: bool(locked.proof), default=None)
    comparison = diff_output.Comparison(
        packages=[change for change in changes(old.lock, new.lock, for_review=True) if change.target in chosen],
        settings=[change for change in setting_changes(old.lock, new.lock) if change.target in chosen],
        rules=rule_changes(old.rules, new.rules),
        proofs={
            name: diff_output.ProofChange(old_targets[name].proof if name in old_targets else (), locked.proof)
            for name, locked in new_targets.items()
            if name in chosen
        },
        differences={
            name: differences
            for name, locked in new_targets.items()
            if model and name in chosen and (differences := differences_from(model, locked))
        },
        model=model.target.name if model else "",
    )
    if arguments.json:
        diff_output.show_json(comparison)
    elif arguments.markdown:
        diff_output.show_markdown(comparison)
    else:
        diff_output.show_text(comparison)
    return 1 if comparison.packages and arguments.exit_code else 0


def _snapshots(arguments: argparse.Namespace) -> tuple[LockAtRevision, LockAtRevision]:
    """Return the old and the new side of the comparison. The new side always has a lock."""
    from lockgen.lock.revisions import current_snapshot, merge_base, snapshot_at

    path = _lock_path(arguments.first or find_spec())
    if arguments.second is not None:
        old = current_snapshot(path)
        if not arguments.second.exists():
            raise InputError(f"{arguments.second} does not exist", hint="a git revision goes after --rev")
        return old, current_snapshot(_lock_path(arguments.second))
    revision = "HEAD" if arguments.rev is None else arguments.rev
    # As in git, A...B means the changes that B made since it left A. With no B, the working tree is the new side.
    base, dots, branch = revision.partition("...")
    new = snapshot_at(path, branch) if branch else current_snapshot(path)
    if new.lock is None:
        raise InputError(f"{branch} has no {path}")
    old = snapshot_at(path, merge_base(path.parent, base or "HEAD", branch or "HEAD") if dots else revision)
    if old.lock is None:
        output.remark("note", f"{revision} has no {path}, so every package counts as added")
    return old, new


def _lock_path(path: Path) -> Path:
    from lockgen.spec.model import lock_path_of

    return lock_path_of(path) if path.suffix.lower() == ".toml" else path
