"""Print a completion script for bash, zsh or fish."""

from __future__ import annotations

import argparse
from pathlib import Path

_PATH_WORDS = ("SPEC", "LOCK", "FILE", "PATH", "DIR", "FOLDER")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", metavar="SHELL", choices=["bash", "zsh", "fish"], help="bash, zsh or fish")
    parser.epilog = (
        'In ~/.bashrc or ~/.zshrc: eval "$(lockgen completion SHELL)". In fish: lockgen completion fish | source'
    )


def run(arguments: argparse.Namespace) -> None:
    from lockgen.cli.main import build_parser

    print(script_for(build_parser(), arguments.shell))


def script_for(parser: argparse.ArgumentParser, shell: str) -> str:
    """Return the shell's completion script, with platforms and file names as the values to complete."""
    import shtab

    from lockgen.cli.main import commands_of
    from lockgen.spec.targets import PLATFORMS

    for _, command in commands_of(parser):
        for action in command._actions:
            # Most targets are named after their platform.
            if {"--platform", "--target"} & set(action.option_strings):
                action.choices = list(PLATFORMS)
            elif action.type is Path or any(word in str(action.metavar) for word in _PATH_WORDS):
                action.complete = shtab.FILE  # type: ignore[attr-defined]
    # shtab's zsh script registers itself only under `eval`, and people also `source` it.
    return shtab.complete(parser, shell).replace(
        "$zsh_eval_context[-1] == eval", "$zsh_eval_context[-1] == (eval|file)"
    )
