"""The options and the steps that `init`, `add`, `remove` and `import` share."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from typing import TYPE_CHECKING

import lockgen
from lockgen.base.errors import LockgenError
from lockgen.cli import output
from lockgen.cli.process import unwinding_on_signals

if TYPE_CHECKING:
    from lockgen import Lock, Spec
    from lockgen.base.wording import Note
    from lockgen.edit.editor import Scope, SpecEditor


def add_prove_option(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--prove", action="store_true", help="run the packages' code to check the lock, and mend it if it fails"
    )


def add_solve_options(parser: argparse.ArgumentParser, *, provable: bool = False) -> None:
    how = parser.add_mutually_exclusive_group()
    how.add_argument("--no-solve", action="store_true", help="write the spec without solving it")
    if provable:
        add_prove_option(how)
    else:
        parser.set_defaults(prove=False)
    parser.add_argument("--dry-run", action="store_true", help="show the result and write nothing")
    parser.add_argument("--offline", action="store_true", help="use only the cache")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def add_new_spec_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--python", metavar="V", help='a minor version such as 3.12, or a range such as ">=3.11"')
    parser.add_argument(
        "--platform", metavar="P", action="append", default=[], help="lock for this conda platform (repeatable)"
    )
    parser.add_argument("--force", action="store_true", help="replace the spec and its lock if they exist")


def add_scope_options(parser: argparse.ArgumentParser) -> None:
    tables = parser.add_mutually_exclusive_group()
    for source in ("conda", "pypi"):
        table = f"{source}-dependencies"
        tables.add_argument(f"--{source}", dest="table", action="store_const", const=table, help=f"use [{table}]")
    parser.add_argument("--group", metavar="NAME", help="use this group's tables, such as dev")
    parser.add_argument(
        "--target", metavar="T", action="append", default=[], help="use this target's tables (repeatable)"
    )


def chosen_scope(arguments: argparse.Namespace) -> Scope:
    from lockgen.edit.editor import Scope

    return Scope(arguments.table, arguments.group, tuple(dict.fromkeys(arguments.target)))


def finish_edit(editor: SpecEditor, arguments: argparse.Namespace) -> None:
    from lockgen.base.wording import Note
    from lockgen.edit.saved_form import saved_like
    from lockgen.lock.merge import read_sides

    try:
        spec = lockgen.load_spec(editor.spec.path, text=editor.text)
        earlier = read_sides(spec.lock_path) if spec.lock_path.exists() and not arguments.no_solve else []
        notes = [Note("note", remark) for remark in editor.remarks]
        solve_and_save(
            spec, saved_like(editor.original, editor.text), editor.original, notes, arguments, earlier=earlier
        )
    except LockgenError:
        output.remark("note", f"{editor.spec.path} and its lock are as they were")
        raise


def solve_and_save(
    spec: Spec,
    data: bytes,
    over: bytes | None,
    notes: Sequence[Note],
    arguments: argparse.Namespace,
    *,
    earlier: Sequence[Lock] = (),
    seed: Lock | None = None,
    review: Callable[[Lock], Sequence[Note]] = lambda lock: (),
) -> None:
    """Write `data` in place of `over`, but only with a lock for it. `review` adds notes on that lock.

    The pins come from the spec's `earlier` lock, against which changes are shown, or from another tool's `seed`.
    """
    from lockgen.cli.report import report_solve
    from lockgen.edit.saving import save

    if arguments.no_solve:
        if not arguments.dry_run:
            save(spec, data, None, over=over)
        for note in notes:
            output.remark(note.level, note.text)
        if arguments.json:
            files = [] if arguments.dry_run else [str(spec.path)]
            output.show_json({"files": files, "changed": data != over, "notes": list(map(asdict, notes))})
    else:
        with unwinding_on_signals(), output.progress() as progress:
            resolution = lockgen.solve(
                spec, previous=seed or earlier, offline=arguments.offline, progress=progress, prove=arguments.prove
            )
        resolution = replace(resolution, notes=(*notes, *review(resolution.lock), *resolution.notes))
        locks = [] if arguments.dry_run else save(spec, data, resolution.lock, over=over)
        report_solve(spec, resolution, next(iter(earlier), None), locks, as_json=arguments.json)
    if arguments.dry_run:
        output.remark("dry run", f"{spec.path} would {'stay as it is' if data == over else 'be written'}")
    else:
        output.remark("unchanged" if data == over else "wrote", str(spec.path))
