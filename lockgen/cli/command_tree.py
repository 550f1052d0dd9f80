"""The commands and their options as plain data, read from the parser itself."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from lockgen.spec.targets import PLATFORMS

_PATH_WORDS = ("SPEC", "LOCK", "FILE", "PATH", "DIR", "FOLDER")


@dataclass(frozen=True)
class Argument:
    """An option, or with no flags a positional argument."""

    flags: tuple[str, ...]
    help: str
    takes_value: bool
    choices: tuple[str, ...]
    is_path: bool


@dataclass(frozen=True)
class Command:
    # From the program's name down, such as ("lockgen", "recipe", "new").
    words: tuple[str, ...]
    help: str
    options: tuple[Argument, ...]
    positionals: tuple[Argument, ...]
    children: tuple[Command, ...]

    def walk(self) -> Iterator[Command]:
        yield self
        for child in self.children:
            yield from child.walk()

    @property
    def takes_paths(self) -> bool:
        return any(each.is_path for each in self.positionals)

    @property
    def choices(self) -> list[str]:
        return [choice for each in self.positionals for choice in each.choices]


def command_tree(parser: argparse.ArgumentParser, words: tuple[str, ...] = ("lockgen",)) -> Command:
    children: list[Command] = []
    arguments = []
    # argparse has no public way to list a parser's arguments.
    for action in parser._actions:
        if action.nargs == argparse.PARSER and isinstance(action.choices, dict):
            children += (command_tree(child, (*words, name)) for name, child in action.choices.items())
        elif action.help != argparse.SUPPRESS:
            arguments.append(_argument(action))
    return Command(
        words,
        _one_line(parser.description),
        tuple(each for each in arguments if each.flags),
        tuple(each for each in arguments if not each.flags),
        tuple(children),
    )


def _argument(action: argparse.Action) -> Argument:
    # Most targets are named after their platform.
    usual = PLATFORMS if {"--platform", "--target"} & set(action.option_strings) else ()
    return Argument(
        tuple(action.option_strings),
        _one_line((action.help or "") % vars(action)),
        action.nargs != 0,
        tuple(map(str, action.choices or usual)),
        action.type is Path or any(word in str(action.metavar) for word in _PATH_WORDS),
    )


def _one_line(text: str | None) -> str:
    return " ".join((text or "").split())
