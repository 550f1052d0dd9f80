"""Run a command or a task in the activated environment, and install the environment first if needed."""

from __future__ import annotations

import argparse
import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lockgen.cli import installing
from lockgen.spec.discovery import names_a_spec

if TYPE_CHECKING:
    from lockgen.prefix.readiness import ReadyTask


class _SpecOrCommand(argparse.Action):
    """This splits the words after `run`. The first may be the spec, and then lockgen's own options may follow it."""

    def __call__(self, parser: argparse.ArgumentParser, namespace: argparse.Namespace, words: Any, *_: object) -> None:
        # After a "--", no later word is one of lockgen's options.
        separator = ["--"] if words[0] == "--" and words[1:] else []
        first, *rest = words[len(separator) :]
        if namespace.source is None and _is_spec_or_lock(first):
            namespace.source = Path(first)
            parser.parse_args(rest if rest[:1] == ["--"] else [*separator, *rest], namespace)
        else:
            namespace.words = [first, *rest]


def _is_spec_or_lock(word: str) -> bool:
    # Some file systems make every file executable, so the suffix counts too.
    is_program = os.access(word, os.X_OK) and not word.endswith((".toml", ".yml", ".yaml", ".zip"))
    return (names_a_spec(word) or word.endswith("-lock.yml")) and not is_program


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `lockgen run`."""
    parser.usage = "%(prog)s [options] [SPEC_OR_LOCK] [--] COMMAND [ARGUMENT ...]"
    parser.set_defaults(source=None)
    installing.add_place_options(parser, positional=False)
    # Unlike "+", this keeps a "--" among the command's own arguments.
    parser.add_argument(
        "words",
        metavar="COMMAND",
        nargs=argparse.PARSER,
        action=_SpecOrCommand,
        help="a task or a program, and its arguments",
    )


def run(arguments: argparse.Namespace) -> int:
    """Hand this process over to the command, or return an exit code if it cannot be started."""
    with installing.entered(arguments) as (prefix, variables, tasks):
        name, *rest = words = arguments.words
        if name in tasks:
            *first, last = steps = _in_order(name, tasks)
            for step in steps:
                if code := installing.check_program(step.program, prefix, variables):
                    return code
            script = " && ".join([*(f"(set -- && {step.script})" for step in first), last.script])
            words = ["/bin/sh", "-c", script, name, *rest]
        return installing.become(words, prefix, variables, tasks)


def _in_order(name: str, tasks: Mapping[str, ReadyTask]) -> list[ReadyTask]:
    """Return a task after those that it depends on, directly or not. Each runs once."""
    done: dict[str, ReadyTask] = {}
    pending = [name]
    while pending:
        waiting = [other for other in tasks[pending[-1]].depends_on if other not in done]
        if waiting:
            pending.append(waiting[0])
        else:
            done[pending[-1]] = tasks[pending[-1]]
            pending.pop()
    return [task for task in done.values() if task.script]
