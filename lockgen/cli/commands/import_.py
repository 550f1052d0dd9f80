"""Make a spec and its lock from a folder of code, or from the files of conda, pip, pixi, Poetry or uv."""

from __future__ import annotations

import argparse
import contextlib
import datetime
import re
import shlex
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from lockgen.base.errors import CheckError, InputError, LockgenError, NoSolutionError
from lockgen.base.wording import Note, command_line, listed
from lockgen.cli import editing, output
from lockgen.cli.process import unwinding_on_signals

if TYPE_CHECKING:
    from lockgen.edit.importers.project import Choices
    from lockgen.edit.saving import SpecChange


def configure(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    parser.add_argument(
        "files",
        metavar="PATH",
        type=Path,
        nargs="+",
        help="a folder of code; or environment.yml, requirements.in or .txt, pixi.toml, pyproject.toml, setup.py, "
        "setup.cfg, meta.yaml, a script with inline metadata, or a lock",
    )
    parser.add_argument(
        "--output",
        "-o",
        metavar="SPEC",
        type=Path,
        help="the spec to write (default: environment.toml in the folder, or beside the first file)",
    )
    parser.add_argument(
        "--group",
        metavar=("NAME", "FILE"),
        nargs=2,
        action="append",
        default=[],
        help="import a file as this group (repeatable)",
    )
    parser.add_argument("--environment", metavar="NAME", help="import this pixi environment alone")
    parser.add_argument("--no-pins", action="store_true", help="ignore another tool's lock beside the first file")
    parser.add_argument("--cuda", metavar="V", help='for linux-64: the "CUDA Version" that nvidia-smi prints')
    parser.add_argument(
        "--check", metavar="COMMAND", type=_command_words, help="a command that must succeed; it goes into [verify]"
    )
    parser.add_argument(
        "--shared",
        metavar="PATH",
        action="append",
        default=[],
        help="a data set that a proof's copy of the project links to; it goes into the check (repeatable)",
    )
    parser.add_argument(
        "--as-of",
        metavar="DATE",
        type=_day,
        help='take the versions of this day, such as 2023-10-11, or "today" (a folder is dated by its code)',
    )
    editing.add_new_spec_options(parser)
    editing.add_solve_options(parser, provable=True)


def _command_words(text: str) -> list[str]:
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"it cannot be split into words: {str(error).lower()}") from None
    if not words:
        raise argparse.ArgumentTypeError("it is empty")
    if {"&&", "||", "|", ";", ">", ">>", "<"}.intersection(words) or re.match(r"\w+=", words[0]):
        raise argparse.ArgumentTypeError(f"no shell runs it; write {shlex.quote(shlex.join(['sh', '-c', text]))}")
    return words


def _day(text: str) -> datetime.date | str:
    if text.lower() == "today":
        return "today"
    try:
        return datetime.date.fromisoformat(text.strip())
    except ValueError:
        raise argparse.ArgumentTypeError(f'"{text}" is neither a day such as 2023-10-11 nor "today"') from None


def run(arguments: argparse.Namespace) -> int:
    """Run the command."""
    from lockgen.edit.importers.importing import import_files
    from lockgen.edit.importers.project import Choices
    from lockgen.host.probe import probe_host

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
        as_of=arguments.as_of,
        check=arguments.check or (),
        shared=arguments.shared,
    )
    if any(file.is_dir() for file, _ in files):
        if len(files) > 1:
            raise InputError("a folder is imported alone", hint="name one folder, or only files")
        _import_folder(arguments.files[0], choices, arguments)
        return 0
    path = arguments.output or arguments.files[0].parent / "environment.toml"
    change, *others = import_files(path, files, probe_host(), choices, force=arguments.force)
    with _explaining_failure(change.notes, arguments):
        _solve_and_save(change, arguments)
    return max((_solve_and_save_another(other, arguments) for other in others if not arguments.no_solve), default=0)


def _import_folder(folder: Path, choices: Choices, arguments: argparse.Namespace) -> None:
    from lockgen.edit.folder.importing import FolderImport
    from lockgen.host.probe import probe_host

    path = arguments.output or folder / "environment.toml"
    with unwinding_on_signals(), output.progress() as progress:
        progress(f"reading {folder}")
        imported = FolderImport(folder, path, probe_host(), choices, force=arguments.force)
    if not arguments.no_solve:
        explaining = _explaining_failure(imported.draft.notes, arguments)
        with explaining, unwinding_on_signals(), output.progress() as progress:
            imported.fit(progress)
    change = imported.change()
    with _explaining_failure(change.notes, arguments):
        if arguments.prove:
            from lockgen.edit.folder.proving import prove_folder

            with unwinding_on_signals(), output.progress() as progress:
                change = prove_folder(imported, progress)
        _solve_and_save(change, arguments)


def _solve_and_save(change: SpecChange, arguments: argparse.Namespace) -> None:
    from lockgen.edit.starter import wrapper_note

    if arguments.dry_run and not arguments.json:
        for line in change.data.decode().splitlines():
            output.show(line)
    editing.solve_and_save(change, arguments)
    for note in () if arguments.dry_run else wrapper_note(change.spec.path):
        output.remark("note", note)


@contextlib.contextmanager
def _explaining_failure(notes: Sequence[Note], arguments: argparse.Namespace) -> Iterator[None]:
    """If the block fails, show the import's notes, and how to go on."""
    try:
        yield
    except LockgenError as error:
        for note in notes:
            output.remark(note.level, note.text)
        ways = "--no-solve writes the spec for you to edit"
        if isinstance(error, NoSolutionError):
            ways += "; --platform, --python and --without-group narrow it"
        elif arguments.prove and isinstance(error, CheckError):
            ways = "without --prove, the spec and its lock are written as they are"
        output.remark("note", f"nothing was written; {ways}")
        if isinstance(error, NoSolutionError) and error.solvable:
            command = _command_for_platforms(arguments, error.solvable)
            hint = f"it locks on {listed(error.solvable)}; for that, run `{command}`"
            *first, last = error.problems
            raise NoSolutionError([*first, last._replace(hints=(*last.hints, hint))]) from error
        raise


def _solve_and_save_another(change: SpecChange, arguments: argparse.Namespace) -> int:
    """Lock one more environment of the same import. The spec is written by now, and stays even if this fails."""
    warnings = [note for note in change.notes if note.level == "warning"]
    without_json = argparse.Namespace(**{**vars(arguments), "json": False})
    try:
        # With --json, stdout holds the first spec's result alone.
        with contextlib.redirect_stdout(sys.stderr):
            output.heading(f"environment {change.spec.environment}", to_stdout=False)
            editing.solve_and_save(replace(change, notes=warnings), without_json)
    except LockgenError as error:
        output.show_problems(error.problems)
        if not arguments.dry_run:
            output.remark("warning", f"{change.spec.title} has no lock")
        return error.exit_code
    return 0


def _command_for_platforms(arguments: argparse.Namespace, platforms: Sequence[str]) -> str:
    """Return the command line that was given, but for these platforms."""
    words = [str(file) for file in arguments.files[1:]]
    for key in ("output", "python", "cuda", "environment", "as_of"):
        if value := getattr(arguments, key):
            words += [f"--{key.replace('_', '-')}", str(value)]
    words += ["--check", shlex.join(arguments.check)] if arguments.check else []
    words += (word for path in arguments.shared for word in ("--shared", path))
    words += (word for name, file in arguments.group for word in ("--group", name, file))
    words += (word for name in arguments.without_group for word in ("--without-group", name))
    words += (
        f"--{key.replace('_', '-')}" for key in ("no_pins", "force", "offline", "prove") if getattr(arguments, key)
    )
    return command_line(
        "import", arguments.files[0], *words, *(word for name in platforms for word in ("--platform", name))
    )
