"""Print a completion script for bash, zsh or fish."""

from __future__ import annotations

import argparse

from lockgen.cli.completion_scripts import SCRIPTS


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", metavar="SHELL", choices=list(SCRIPTS), help="bash, zsh or fish")
    parser.epilog = (
        'In ~/.bashrc or ~/.zshrc: eval "$(lockgen completion SHELL)". In fish: lockgen completion fish | source'
    )


def run(arguments: argparse.Namespace) -> None:
    from lockgen.cli.command_tree import command_tree
    from lockgen.cli.main import build_parser

    print(SCRIPTS[arguments.shell](command_tree(build_parser())))
