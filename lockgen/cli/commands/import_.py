"""Make a spec and its lock from the files of conda, pip, pixi, Poetry or uv."""

from __future__ import annotations

import argparse
import contextlib
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from lockgen.base.errors import LockgenError, NoSolutionError
from lockgen.base.wording import command_line, listed
from lockgen.cli import editing, output

if TYPE_CHECKING:
    from lockgen.edit.saving import SpecChange


def configure(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    parser.add_argument(
        "files",
        metavar="FILE",
        type=Path,
        nargs="+",
        help="environment.yml, requirements.in or .txt, pixi.toml, pyproject.toml, meta.yaml, or a lock",
    )
    parser.add_argument(
        "--output", "-o", metavar="SPEC", type=Path, help="default: environment.toml beside the first FILE"
    )
    parser.add_argument(
        "--group",
        metavar=("NAME", "FILE"),
        nargs=2,
        action="append",
        default=[],
        help="import a file as this group (repeatable)",
    )
    parser.add_argument(
        "--without-group",
        metavar="NAME",
        action="append",
        default=[],
        help="leave out an extra or a group (repeatable)",
    )
    parser.add_argument("--environment", metavar="NAME", help="import this pixi environment alone")
    parser.add_argument("--no-pins", action="store_true", help="ignore another tool's lock beside the first FILE")
    parser.add_argument("--cuda", metavar="V", help='for linux-64: the "CUDA Version" that nvidia-smi prints')
    editing.add_new_spec_options(parser)
    editing.add_solve_options(parser, provable=True)


def run(arguments: argparse.Namespace) -> int:
    """Run the command."""
    from lockgen.edit.importers.importing import import_files
    from lockgen.edit.importers.project import Choices
    from lockgen.host.probe import probe_host

    path = arguments.output or arguments.files[0].parent / "environment.toml"
    files = [*((file, None) for file in arguments.files), *((Path(file), name) for name, file in arguments.group)]
    choices = Choices(
        python=arguments.python,
        cuda=arguments.cuda,
        platforms=arguments.platform,
        pixi_environment=arguments.environment,
        without_groups=arguments.without_group,
        find_lock=not arguments.no_pins,
        will_lock=not arguments.no_solve,
        offline=arguments.offline,
    )
    (project, change), *others = import_files(path, files, probe_host(), choices, force=arguments.force)
    if arguments.dry_run and not arguments.json:
        for line in project.text.splitlines():
            output.show(line)
    try:
        with project.in_terms_of_the_files():
            editing.solve_and_save(change, arguments)
    except LockgenError as error:
        for note in project.notes:
            output.remark(note.level, note.text)
        ways = "--no-solve writes the spec for you to edit"
        if isinstance(error, NoSolutionError):
            ways += "; --platform, --python and --without-group narrow it"
        output.remark("note", f"nothing was written; {ways}")
        if isinstance(error, NoSolutionError) and error.solvable:
            hint = f"it locks on {listed(error.solvable)}; for that, run `{_command_for_platforms(arguments, error.solvable)}`"
            *first, last = error.problems
            raise NoSolutionError([*first, replace(last, hints=(*last.hints, hint))]) from error
        raise
    return max((_solve_and_save_another(change, arguments) for _, change in others), default=0)


def _solve_and_save_another(change: SpecChange, arguments: argparse.Namespace) -> int:
    """The first spec is written by now, so this one is written even if it does not solve."""
    warnings = [note for note in change.notes if note.level == "warning"]
    try:
        # With --json, stdout holds the first spec's result alone.
        with contextlib.redirect_stdout(sys.stderr):
            editing.solve_and_save(
                replace(change, notes=warnings), argparse.Namespace(**{**vars(arguments), "json": False})
            )
    except LockgenError as error:
        output.show_problems(error.problems)
        if not arguments.dry_run:
            change.save(None)
            output.remark("warning", f"{change.spec.path} was written without a lock")
        return error.exit_code
    return 0


def _command_for_platforms(arguments: argparse.Namespace, platforms: Sequence[str]) -> str:
    """This command, for other platforms."""
    words = [str(file) for file in arguments.files[1:]]
    for key in ("output", "python", "cuda", "environment"):
        words += [f"--{key}", str(value)] if (value := getattr(arguments, key)) else []
    words += (word for name, file in arguments.group for word in ("--group", name, file))
    words += (word for name in arguments.without_group for word in ("--without-group", name))
    words += (
        f"--{key.replace('_', '-')}" for key in ("no_pins", "force", "offline", "prove") if getattr(arguments, key)
    )
    return command_line(
        "import", arguments.files[0], *words, *(word for name in platforms for word in ("--platform", name))
    )
