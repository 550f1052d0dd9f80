"""Shows the result of a solve, as a table with notes or as JSON."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from lockgen.base.names import MAIN_GROUP
from lockgen.base.wording import Note, counted, listed
from lockgen.cli import output
from lockgen.lock.model import named_versions, summary

if TYPE_CHECKING:
    from lockgen import Lock, Resolution, Spec
    from lockgen.cli.choosing import Json

# Without --verbose, more than these are summed up, so that a command's output fits one screen.
_MOST_ROWS, _MOST_NOTES, _MOST_OF_A_KIND = 14, 6, 3


def report_solve(
    spec: Spec,
    resolution: Resolution,
    previous: Lock | None,
    files: list[Path],
    *,
    as_json: bool,
    about: Collection[str] | None = (),
) -> Json | None:
    """Show a new lock, what has changed since the `previous` one, and the `files` that were written, if any.

    Notes that the previous solve gave are left out, unless they are `about` these packages. None means any package.
    With `as_json`, the result is returned in place of the tables.
    """
    from lockgen.cli import diff_output
    from lockgen.lock.diff import changes
    from lockgen.solver.explain.day_effects import HELD_BACK

    lock = resolution.lock
    changed = lock != previous
    moved = changes(previous, lock) if previous else []
    result = None
    if as_json:
        result = {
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
    notes = [
        Note("note", rule.text, rule.targets, about=rule.about)
        for rule in shown.rules
        if not any(mend.rule == rule.id for mend in mends)
    ]
    notes += (
        note for note in shown.notes if not (note.id == HELD_BACK and any(mend.package in note.about for mend in mends))
    )
    for note in notes if output.verbosity() > 0 else _shortened(notes, lock):
        output.remark(note.level, f"{scope(note.targets)}{note.text}")
    if resolution.proof:
        from lockgen.cli.proof_report import show_proof

        show_proof(resolution.proof)
    if files:
        output.remark("wrote" if changed else "unchanged", listed(map(str, files)))
    else:
        output.remark("dry run", f"{spec.lock_path} would {'change' if changed else 'stay as it is'}")
    return result


def _shortened(notes: list[Note], lock: Lock) -> list[Note]:
    """Sum up the notes that matter least if there are many, and put the warnings last."""
    from lockgen.solver.explain.notes import PINNED

    pinned = [note for note in notes if note.id == PINNED]
    if len(names := {name for note in pinned for name in note.about}) > _MOST_OF_A_KIND:
        main = names - _only_in_groups(lock)
        text = f"the lock keeps {counted(len(names), 'package')} below their newest releases"
        text += f", such as {listed(sorted(main)[:_MOST_OF_A_KIND])}" if main else ""
        notes = [*(note for note in notes if note.id != PINNED), Note("note", f"{text}; `lockgen outdated` lists them")]
    of_groups = _only_in_groups(lock)
    minor = [note for note in notes if note.level != "warning" and note.about and note.about <= of_groups]
    if len(notes) > _MOST_NOTES and len(minor) > 1:
        text = f"-v shows {len(minor)} more notes, about packages that only groups need"
        notes = [*(note for note in notes if note not in minor), Note("note", text)]
    return sorted(notes, key=lambda note: note.level == "warning")


def _only_in_groups(lock: Lock) -> set[str]:
    """Return the names of the packages that the main group has on no target."""
    names: dict[bool, set[str]] = {True: set(), False: set()}
    for locked in lock.targets:
        for package in locked.packages:
            names[MAIN_GROUP in package.categories].update(package.names, [package.name])
    return names[False] - names[True]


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
    of_groups = _only_in_groups(lock).intersection(names)
    is_folded = len(names) > _MOST_ROWS and len(of_groups) > 1 and output.verbosity() <= 0
    names = [name for name in names if not (is_folded and name in of_groups)]
    rows = [[name, *(" ".join(column.get(name, "-")) for column in columns)] for name in names]
    if is_folded:
        rows.append(["(in groups)", *(f"{len(of_groups & column.keys())} named" for column in columns)])
    totals = ["(all)", *(counted(len(locked.packages), "package") for locked in lock.targets)]
    output.show_table(["package", *(locked.target.name for locked in lock.targets)], [*rows, totals])
