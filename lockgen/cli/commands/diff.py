"""Show what changed between two locks, or since a git revision."""

from __future__ import annotations

import argparse
from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from lockgen.base.errors import InputError
from lockgen.base.wording import suggestion
from lockgen.cli import output
from lockgen.cli.choosing import Json, add_environments_option, for_each_environment
from lockgen.spec.discovery import DEFAULT_ENVIRONMENT, find_spec, lock_path_of

if TYPE_CHECKING:
    from lockgen.cli.diff_output import Comparison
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
    add_environments_option(parser)
    parser.add_argument("--target", metavar="T", action="append", default=[], help="only this target (repeatable)")
    parser.add_argument("--exit-code", action="store_true", help="exit with 1 if a package changed")
    shape = parser.add_mutually_exclusive_group()
    shape.add_argument("--json", action="store_true", help="print the result as JSON")
    shape.add_argument("--markdown", action="store_true", help="print the text for a pull request")


def run(arguments: argparse.Namespace) -> int:
    from lockgen.lock.diff import targets_in

    pairs = {name: _snapshots(name, arguments) for name in _environments(arguments)}
    known = {target for pair in pairs.values() for side in pair for target in targets_in(side.lock)}
    for name in sorted(set(arguments.target) - known):
        raise InputError(f'neither lock has a target "{name}"', hint=suggestion(name, known))
    comparisons = {name: _compare(*pair, arguments.target or known) for name, pair in pairs.items()}
    work = {name: partial(_show, comparison, arguments) for name, comparison in comparisons.items()}
    for_each_environment(work, as_json=arguments.json)
    return 1 if arguments.exit_code and any(comparison.packages for comparison in comparisons.values()) else 0


def _environments(arguments: argparse.Namespace) -> Sequence[str]:
    """Return the names of the environments to compare. A lock holds only one, and its spec need not be here."""
    from lockgen.spec.layers import Layers
    from lockgen.spec.load import open_spec

    paths = [arguments.first or find_spec(), *filter(None, [arguments.second])]
    if arguments.environments or not all(path.suffix.lower() == ".toml" and path.is_file() for path in paths):
        return list(dict.fromkeys(arguments.environments)) or [DEFAULT_ENVIRONMENT]
    first, last = (Layers(open_spec(path)).environments for path in (paths[0], paths[-1]))
    return [name for name in first if name in last]


def _compare(old: LockAtRevision, new: LockAtRevision, chosen: Collection[str]) -> Comparison:
    from lockgen.cli import diff_output
    from lockgen.lock.diff import changes, rule_changes, setting_changes, targets_in
    from lockgen.lock.model import differences_from

    assert new.lock
    old_targets, new_targets = targets_in(old.lock), targets_in(new.lock)
    # The target that a proof ran on is the one whose versions are known to work.
    model = max(new_targets.values(), key=lambda locked: bool(locked.proof), default=None)
    return diff_output.Comparison(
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


def _show(comparison: Comparison, arguments: argparse.Namespace) -> Json | None:
    from lockgen.cli import diff_output

    if arguments.json:
        return diff_output.comparison_as_json(comparison)
    if arguments.markdown:
        diff_output.show_markdown(comparison)
    else:
        diff_output.show_text(comparison)
    return None


def _snapshots(environment: str, arguments: argparse.Namespace) -> tuple[LockAtRevision, LockAtRevision]:
    """Return the old and the new side of the comparison. The new side always has a lock."""
    from lockgen.lock.revisions import current_snapshot, merge_base, snapshot_at

    path = _lock_path(arguments.first or find_spec(), environment)
    if arguments.second is not None:
        old = current_snapshot(path)
        if not arguments.second.exists():
            raise InputError(f"{arguments.second} does not exist", hint="a git revision goes after --rev")
        return old, current_snapshot(_lock_path(arguments.second, environment))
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


def _lock_path(path: Path, environment: str) -> Path:
    return lock_path_of(path, environment) if path.suffix.lower() == ".toml" else path
