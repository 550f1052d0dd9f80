"""Print the code that activates the environment in this shell. The environment is installed first if needed."""

from __future__ import annotations

import argparse
import os
import sys
from pathlib import Path

from lockgen.cli import installing


def configure(parser: argparse.ArgumentParser) -> None:
    installing.add_place_options(parser)
    parser.add_argument(
        "--shell", metavar="NAME", choices=["bash", "zsh", "fish"], help="bash, zsh or fish (default: $SHELL)"
    )
    parser.epilog = 'In bash or zsh: eval "$(lockgen shell-hook)". In fish: lockgen shell-hook | source'


def run(arguments: argparse.Namespace) -> None:
    from lockgen.prefix.activation import shell_code

    shell = arguments.shell or Path(os.environ.get("SHELL", "")).name
    with installing.entered(arguments) as ready:
        code = shell_code(shell, os.environ, ready.env)
    # The code is written as bytes, since a value that is escaped for the terminal's encoding would be another value.
    sys.stdout.buffer.write(os.fsencode(code))
