"""The options and the steps that `init`, `add`, `remove` and `import` share."""

from __future__ import annotations

import argparse
import contextlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from lockgen.base.errors import InputError, LockgenError
from lockgen.base.locations import ARCHIVE_SUFFIXES
from lockgen.base.wording import command_line, listed
from lockgen.cli import output
from lockgen.cli.choosing import for_each_environment
from lockgen.cli.process import tune_for_solving, unwinding_on_signals
from lockgen.spec.discovery import find_spec, names_a_spec

if TYPE_CHECKING:
    from lockgen.edit.editor import Scope, SpecEditor
    from lockgen.edit.saving import SpecChange
    from lockgen.lock.model import Lock
    from lockgen.solver.explain.outcome import Resolution
    from lockgen.spec.model import Spec


def add_prove_option(parser: argparse._ActionsContainer) -> None:
    """Add `--prove` to a command."""
    parser.add_argument(
        "--prove",
        action="store_true",
        help="run the built-in checks and yours from [verify], and find versions that pass; this runs packages' code",
    )


def add_solve_options(parser: argparse.ArgumentParser, *, provable: bool = False) -> None:
    """Add the options that say whether and how the changed spec is solved."""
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
    """Add the options of the commands that write a new spec."""
    parser.add_argument("--python", metavar="V", help='a minor version such as 3.12, or a range such as ">=3.11"')
    parser.add_argument(
        "--platform", metavar="P", action="append", default=[], help="lock for this conda platform (repeatable)"
    )
    parser.add_argument(
        "--without-group",
        metavar="NAME",
        action="append",
        default=[],
        help="leave out one of the project's extras or groups (repeatable)",
    )
    parser.add_argument("--force", action="store_true", help="replace the spec and its lock if they exist")


def add_scope_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that choose which of a spec's tables an edit applies to."""
    tables = parser.add_mutually_exclusive_group()
    for source, meaning in (("conda", "takes only conda packages"), ("pypi", "prefers PyPI to conda")):
        table = f"{source}-dependencies"
        tables.add_argument(
            f"--{source}",
            dest="table",
            action="store_const",
            const=table,
            help=f"edit the table [{table}], which {meaning}",
        )
    parser.add_argument("--environment", metavar="NAME", help="use the tables of this one of the spec's environments")
    parser.add_argument("--group", metavar="NAME", help="use this group's tables, such as dev")
    parser.add_argument(
        "--target", metavar="T", action="append", default=[], help="use this target's tables (repeatable)"
    )


def add_spec_and_packages(parser: argparse.ArgumentParser, metavar: str, meaning: str) -> None:
    """Add the arguments `[SPEC] PACKAGE...`, which `spec_and_packages` tells apart.

    The spec is not declared with nargs="?", because argparse would then treat it as absent when an option follows it.
    """
    parser.add_argument("first", metavar="[SPEC]", help="the spec, a TOML file")
    parser.add_argument("words", metavar=metavar, nargs="+", default=[], help=meaning).required = False


def spec_and_packages(arguments: argparse.Namespace) -> tuple[Path, list[str]]:
    """Return the spec that the command line names, or else the current folder's, and the packages."""
    first, words = arguments.first, arguments.words
    could_be_spec = names_a_spec(first) and not first.endswith(ARCHIVE_SUFFIXES)
    if not (could_be_spec and (words or first.endswith(".toml"))):
        return find_spec(), [first, *words]
    if not words:
        raise InputError(f"name a package after {first}")
    return Path(first), words


def chosen_scope(arguments: argparse.Namespace) -> Scope:
    """Return the tables that the options of `add_scope_options` chose."""
    from lockgen.edit.editor import Scope

    return Scope(arguments.table, arguments.group, tuple(dict.fromkeys(arguments.target)))


def finish_edit(editor: SpecEditor, arguments: argparse.Namespace) -> None:
    """Solve and save an edited spec. If that fails, tell the user that no file has changed."""
    try:
        solve_and_save(editor.change(), arguments)
    except LockgenError:
        output.remark("note", f"{editor.spec.path} and its lock are as they were")
        raise


def solve_and_save(change: SpecChange, arguments: argparse.Namespace) -> None:
    """Solve a new or edited spec as the options say, write it with its locks, and report the result.

    Nothing is written unless every environment solves. A proof runs in the first one.
    """
    from lockgen.cli.report import report_solve

    spec, is_changed = change.spec, change.data != change.replaces
    if arguments.no_solve:
        if not arguments.dry_run:
            change.save(None)
        for note in change.notes:
            output.remark(note.level, note.text)
        if arguments.json:
            files = [] if arguments.dry_run else [str(spec.path)]
            output.show_json(
                {"files": files, "changed": is_changed, "notes": [note.as_json() for note in change.notes]}
            )
    else:
        # The first is proved and saved last, since it may write the rules that the others have read.
        solved = [(each, *_solve(each, arguments, is_first=each is change)) for each in (*change.others, change)]
        with sharing_learnt_rules(spec, arguments):
            work = {}
            for each, resolution, previous in solved:
                locks = [] if arguments.dry_run else each.save(resolution.lock)
                work[each.spec.environment] = partial(
                    report_solve, each.spec, resolution, previous, locks, as_json=arguments.json, about=each.about
                )
            for_each_environment({spec.environment: work[spec.environment], **work}, as_json=arguments.json)
    if arguments.dry_run:
        output.remark("dry run", f"{spec.path} would {'be written' if is_changed else 'stay as it is'}")
    else:
        output.remark("wrote" if is_changed else "unchanged", str(spec.path))


def _solve(change: SpecChange, arguments: argparse.Namespace, *, is_first: bool) -> tuple[Resolution, Lock | None]:
    try:
        with unwinding_on_signals(), output.progress() as progress:
            return change.solve(offline=arguments.offline, prove=arguments.prove and is_first, progress=progress)
    except LockgenError:
        if len(change.spec.environments) > 1:
            output.remark("note", f"the error below is in the environment {change.spec.environment}")
        raise


@contextlib.contextmanager
def while_solving() -> Iterator[Callable[[str], None]]:
    """Prepare the process for a solve, and yield the function that shows its progress."""
    tune_for_solving()
    with unwinding_on_signals(), output.progress() as progress:
        yield progress


@contextlib.contextmanager
def sharing_learnt_rules(spec: Spec, arguments: argparse.Namespace) -> Iterator[None]:
    """If a proof in the block changes the learnt rules, bring the locks of the spec's other environments into line."""
    yield
    if not arguments.prove or arguments.dry_run or len(spec.environments) == 1:
        return
    from lockgen.project.freshness import earlier_locks
    from lockgen.project.records import has_other_rules
    from lockgen.solving import update_lock
    from lockgen.spec.load import load_environments

    for each in load_environments(spec.path):
        earlier = earlier_locks(each, replacing=True)
        if len(earlier) == 1 and has_other_rules(each, earlier[0]):
            update = update_lock(each, offline=arguments.offline, while_solving=while_solving)
            output.remark("wrote", f"{listed(map(str, update.files))}, for the rules that all environments share")
            before, after = earlier[0], update.resolution.lock if update.resolution else earlier[0]
            if any(locked.proof for locked in before.targets) and not any(locked.proof for locked in after.targets):
                again = command_line("solve", each.path, "--prove", "--environment", each.environment)
                output.remark("warning", f"those rules changed the packages of {each.title}; `{again}` proves them")
