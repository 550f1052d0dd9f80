"""Start a shell in the activated environment, installing that first if needed."""

from __future__ import annotations

import argparse
import os
import sys

from lockgen.cli import installing, output


def configure(parser: argparse.ArgumentParser) -> None:
    installing.add_environment_options(parser)
    parser.add_argument("--shell", metavar="NAME", help="bash, zsh or fish (default: $SHELL)")


def run(arguments: argparse.Namespace) -> int:
    from lockgen.prefix.shells import interactive_shell

    prefix, variables = installing.entered(arguments)
    words = [arguments.shell or os.environ.get("SHELL") or "/bin/sh"]
    if sys.stdin and sys.stdin.isatty():
        words, variables = interactive_shell(words[0], prefix, variables)
        output.remark("entered", f"{prefix}; `exit` leaves it")
    return installing.become(words, prefix, variables)
