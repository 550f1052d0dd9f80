"""Start a shell in the activated environment, which is installed first if needed."""

from __future__ import annotations

import argparse
import os
import sys

from lockgen.cli import installing, output


def configure(parser: argparse.ArgumentParser) -> None:
    installing.add_place_options(parser)
    parser.add_argument("--shell", metavar="NAME", help="bash, zsh or fish (default: $SHELL)")


def run(arguments: argparse.Namespace) -> int:
    from lockgen.prefix.shells import shell_command

    program = arguments.shell or os.environ.get("SHELL") or "/bin/sh"
    interactive = bool(sys.stdin and sys.stdin.isatty())
    with installing.entered(arguments) as (prefix, variables, _):
        words, variables = shell_command(program, prefix, variables, interactive=interactive)
        if interactive:
            output.remark("entered", f"{prefix}; `exit` leaves it")
        return installing.become(words, prefix, variables)
