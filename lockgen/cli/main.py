"""Choosing the command, and turning its errors into messages and exit codes."""

from __future__ import annotations

import argparse
import contextlib
import io
import os
import pkgutil
import sys
from collections.abc import Sequence
from dataclasses import asdict
from importlib import import_module
from typing import NoReturn

from lockgen.base.errors import LockgenError, SystemFault
from lockgen.base.settings import certificate_file
from lockgen.cli import commands, output

_INTERRUPTED = 130


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *rest: object, **more: object) -> NoReturn:
        from importlib.metadata import version

        print(f"lockgen {version('lockgen')}")
        parser.exit()


def build_parser(only: str = "") -> argparse.ArgumentParser:
    """If `only` names a command, the others are not imported."""
    parser = argparse.ArgumentParser(
        prog="lockgen",
        description="Lock conda packages and wheels together, for every machine that you use.",
        epilog="exit codes: 0 done; 1 no solution or a failed check; 2 bad input; 3 network or system fault",
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version")
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    # A trailing underscore lets a command be named after a keyword.
    modules = {module.name.rstrip("_"): module.name for module in pkgutil.iter_modules(commands.__path__)}
    for name in [only] if only in modules else modules:
        module = import_module(f"{commands.__name__}.{modules[name]}")
        command = subparsers.add_parser(name, help=module.__doc__, description=module.__doc__, allow_abbrev=False)
        module.configure(command)
        command.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    argv = list(sys.argv[1:] if argv is None else argv)
    try:
        arguments = build_parser(only=argv[0] if argv else "").parse_args(argv)
    except SystemExit as stop:
        return int(stop.code or 0)
    try:
        try:
            return int(arguments.run(arguments) or 0)
        except BrokenPipeError:
            return SystemFault.exit_code
        except OSError as error:
            raise SystemFault(f"{error.filename or 'the system'}: {error.strerror or error}") from error
    except LockgenError as error:
        output.show_problems(error.problems)
        if getattr(arguments, "json", False):
            output.show_json({"errors": [asdict(problem) for problem in error.problems]})
        return error.exit_code
    except KeyboardInterrupt:
        output.remark("error", "interrupted")
        return _INTERRUPTED


def entry_point() -> NoReturn:
    if bundle := certificate_file():
        os.environ["SSL_CERT_FILE"] = bundle  # The only one of its kind that rattler reads.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # As stderr does, for a locale that lacks a character.
    code = main()
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError):
            stream.flush()
    # py-rattler's threads sometimes crash the interpreter's shutdown, which would change the exit code.
    os._exit(code)
