"""Parses the command line, runs the command, and turns its errors into messages and exit codes."""

from __future__ import annotations

import argparse
import contextlib
import gc
import io
import os
import pkgutil
import sys
from collections.abc import Iterator, Sequence
from importlib import import_module
from typing import NoReturn

from lockgen.base.errors import InputError, LockgenError, Problem, SystemFault, Unreachable
from lockgen.base.settings import certificate_variables
from lockgen.cli import commands, output

_INTERRUPTED = 130
# These are other tools' commands, each with the way to do that here.
_ELSEWHERE = {
    "lock": "`lockgen solve` writes the lock",
    "sync": "`lockgen install` makes the environment match the lock, and `lockgen run` does so by itself",
    **dict.fromkeys(
        ("update", "upgrade"),
        "`lockgen solve --upgrade` takes newer versions, and `lockgen solve --upgrade-package NAME` one of them",
    ),
}


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *rest: object, **more: object) -> NoReturn:
        from importlib.metadata import version

        print(f"lockgen {version('lockgen')}")
        parser.exit()


def build_parser(only: str = "", program: str = "lockgen") -> argparse.ArgumentParser:
    """Build the parser of all commands. If `only` names a command, the others are left out and not imported."""
    parser = argparse.ArgumentParser(
        prog=program,
        description="Lock conda packages and wheels together, for every machine that you use. "
        "A spec is a TOML file that says what you want; its lock lists the exact files for each kind of machine "
        "(target). Start with `%(prog)s init` or `%(prog)s import .`; commands find the spec by themselves.",
        epilog="exit codes: 0 done; 1 no solution or a failed check; 2 bad input; 3 network or system fault",
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version")
    _add_verbosity(parser)
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    # A trailing underscore lets a command be named after a keyword.
    modules = {
        module.name.rstrip("_").replace("_", "-"): module.name for module in pkgutil.iter_modules(commands.__path__)
    }
    for name in [only] if only in modules else modules:
        module = import_module(f"{commands.__name__}.{modules[name]}")
        command = subparsers.add_parser(name, help=module.__doc__, description=module.__doc__, allow_abbrev=False)
        module.configure(command)
        command.set_defaults(run=module.run)
        for _, leaf in commands_of(command):
            _add_verbosity(leaf)
    return parser


def commands_of(parser: argparse.ArgumentParser) -> Iterator[tuple[str, argparse.ArgumentParser]]:
    """Yield the name and the parser of each command that has no subcommands."""
    children: list[argparse.ArgumentParser] = []
    # argparse has no public way to list subcommands.
    for action in parser._actions:
        if isinstance(action.choices, dict):
            children += action.choices.values()
    for child in children:
        yield from commands_of(child)
    if not children:
        yield parser.prog, parser


def _add_verbosity(parser: argparse.ArgumentParser) -> None:
    for flags, level, meaning in (
        (("--quiet", "-q"), -1, "print only errors and warnings"),
        (("--verbose", "-v"), 1, "show what is fetched, and the notes that earlier solves gave"),
    ):
        parser.add_argument(
            *flags, dest="verbosity", action="store_const", const=level, default=argparse.SUPPRESS, help=meaning
        )


@contextlib.contextmanager
def _at_verbosity(level: int) -> Iterator[None]:
    """Set how much is printed within the block. With --verbose, lockgen's log records are printed too."""
    with contextlib.ExitStack() as stack:
        output.set_verbosity(level)
        stack.callback(output.set_verbosity, 0)
        if level > 0:
            import logging

            log, handler = logging.getLogger("lockgen"), logging.Handler()
            handler.emit = lambda record: output.status(record.getMessage())  # type: ignore[method-assign]
            stack.callback(log.setLevel, log.level)
            log.setLevel(logging.DEBUG)
            log.addHandler(handler)
            stack.callback(log.removeHandler, handler)
        yield


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit code."""
    argv = list(sys.argv[1:] if argv is None else argv)
    if argv and argv[0] in _ELSEWHERE:
        problem = Problem(f'there is no command "{argv[0]}"', hints=(_ELSEWHERE[argv[0]],))
        output.show_problems([problem])
        return InputError.exit_code
    try:
        arguments = build_parser(argv[0] if argv else "", output.program_name()).parse_args(argv)
    except SystemExit as stop:
        return int(stop.code or 0)
    try:
        try:
            with _at_verbosity(getattr(arguments, "verbosity", 0)):
                return int(arguments.run(arguments) or 0)
        except Unreachable as error:
            from lockgen.sources.mirrors import with_mirror_hints

            raise SystemFault(with_mirror_hints(error)) from error
        except BrokenPipeError:
            return SystemFault.exit_code
        except OSError as error:
            raise SystemFault(f"{error.filename or 'the system'}: {error.strerror or error}") from error
    except LockgenError as error:
        output.show_problems(error.problems)
        if getattr(arguments, "json", False):
            output.show_json({"errors": [problem._asdict() for problem in error.problems]})
        return error.exit_code
    except KeyboardInterrupt:
        output.remark("error", "interrupted")
        return _INTERRUPTED


def entry_point() -> NoReturn:
    """Run the `lockgen` program: set up the process, run the command, and exit."""
    # Imports and solves make millions of objects and next to no garbage, so frequent collections are wasted.
    gc.set_threshold(1_000_000, 20, 20)
    for name, value in certificate_variables().items():
        # rattler sees this. `os.environ` does not, so it is not passed on to the user's programs.
        os.putenv(name, value)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Escape a character that the locale cannot encode, as stderr does, instead of failing.
        sys.stdout.reconfigure(errors="backslashreplace")
    code = main()
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError):
            stream.flush()
    # py-rattler's threads sometimes crash the interpreter's shutdown, which would change the exit code.
    os._exit(code)
