"""Run a command in the activated environment, installing that first if needed."""

from __future__ import annotations

import argparse
import os
from pathlib import Path
from typing import Any

from lockgen.cli import installing
from lockgen.spec.discovery import names_a_spec


class _Words(argparse.Action):
    """The first word may be the spec, and then lockgen's own options may follow it."""

    def __call__(self, parser: argparse.ArgumentParser, namespace: argparse.Namespace, words: Any, *_: object) -> None:
        ended = words[:1] if words[0] == "--" and words[1:] else []
        first, *rest = words[len(ended) :]
        # Some file systems make every file executable.
        is_program = os.access(first, os.X_OK) and not first.endswith((".toml", ".yml", ".yaml", ".zip"))
        if namespace.source is None and (names_a_spec(first) or first.endswith("-lock.yml")) and not is_program:
            namespace.source = Path(first)
            parser.parse_args(rest if rest[:1] == ["--"] else [*ended, *rest], namespace)
        else:
            namespace.words = [first, *rest]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "lockgen run [options] [SPEC_OR_LOCK] [--] COMMAND [ARGUMENT ...]"
    parser.set_defaults(source=None)
    installing.add_environment_options(parser, positional=False)
    # Unlike "+", this keeps a "--" among the command's own arguments.
    parser.add_argument(
        "words", metavar="COMMAND", nargs=argparse.PARSER, action=_Words, help="a program and its arguments"
    )


def run(arguments: argparse.Namespace) -> int:
    return installing.become(arguments.words, *installing.entered(arguments))
