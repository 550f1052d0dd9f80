"""Shows the result of a solve, as a table with notes or as JSON."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from lockgen.base.wording import counted, listed
from lockgen.cli import output
from lockgen.lock.model import named_versions, summary

if TYPE_CHECKING:
    from lockgen import Lock, Resolution, Spec


def report_solve(
    spec: Spec,
    resolution: Resolution,
    previous: Lock | None,
    files: list[Path],
    *,
    as_json: bool,
    about: Collection[str] | None = (),
) -> None:
    """Show a new lock, what has changed since the `previous` one, and the `files` that were written, if any.

    Notes that the previous solve gave are left out, unless they are `about` these packages. None means any package.
    """
    from lockgen.cli import diff_output
    from lockgen.lock.diff import changes
    from lockgen.solver.explain.day_effects import HELD_BACK

    lock = resolution.lock
    changed = lock != previous
    moved = changes(previous, lock) if previous else []
    if as_json:
        output.show_json(
            {
                "files": [str(file) for file in files],
                "changed": changed,
                "changes": diff_output.as_json(moved),
                "targets": {locked.target.name: summary(locked) for locked in lock.targets},
                "notes": [note.as_json() for note in resolution.notes],
                "downloads": {name: asdict(download) for name, download in resolution.downloads.items()},
                "rules": [
                    {"id": rule.id, "reason": rule.reason, "targets": rule.targets, "text": rule.text}
                    for rule in resolution.rules
                ],
                **({"proof": asdict(resolution.proof)} if resolution.proof else {}),
            }
        )
    elif output.verbosity() >= 0:
        _show_named(lock)
        if moved:
            output.show()
            diff_output.show_changes(moved)

    def scope(targets: tuple[str, ...]) -> str:
        """Return a prefix that names these targets, unless they are all of the lock's."""
        return f"[{', '.join(targets)}] " if 0 < len(targets) < len(lock.targets) else ""

    if resolution.downloads and (changed or output.verbosity() > 0):
        output.remark("download", "; ".join(f"{size} for {name}" for name, size in resolution.downloads.items()))
    shown = resolution if output.verbosity() > 0 else resolution.since(previous, about)
    # The proof's own report tells of the rules that it has just learnt, and of the packages that they hold.
    mends = resolution.proof.mends if resolution.proof else ()
    for rule in shown.rules:
        if not any(mend.rule == rule.id for mend in mends):
            output.remark("note", f"{scope(rule.targets)}{rule.text}")
    for note in shown.notes:
        if not (note.id == HELD_BACK and any(mend.package in note.about for mend in mends)):
            output.remark(note.level, f"{scope(note.targets)}{note.text}")
    if resolution.proof:
        from lockgen.cli.proof_report import show_proof

        show_proof(resolution.proof)
    if files:
        output.remark("wrote" if changed else "unchanged", listed(map(str, files)))
    else:
        output.remark("dry run", f"{spec.lock_path} would {'change' if changed else 'stay as it is'}")


def report_unchanged(spec: Spec, lock: Lock, files: list[Path]) -> None:
    """Show a lock that needed no solve."""
    if output.verbosity() >= 0:
        _show_named(lock)
    if files:
        output.remark("unchanged", listed(map(str, files)))
    else:
        output.remark("dry run", f"{spec.lock_path} would stay as it is")


def _show_named(lock: Lock) -> None:
    """Show the version and source of Python and of each of the spec's packages, with one column for each target."""
    columns = [named_versions(locked) for locked in lock.targets]
    names = sorted({name for column in columns for name in column}, key=lambda name: (name != "python", name))
    rows = [[name, *(" ".join(column.get(name, "-")) for column in columns)] for name in names]
    totals = ["(all)", *(counted(len(locked.packages), "package") for locked in lock.targets)]
    output.show_table(["package", *(locked.target.name for locked in lock.targets)], [*rows, totals])
