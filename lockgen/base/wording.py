"""Small pieces of English shared by lockgen's messages."""

from __future__ import annotations

import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal


def listed(items: Iterable[str], conjunction: str = "and") -> str:
    *most, last = items
    return f"{', '.join(most)} {conjunction} {last}" if most else last


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def format_size(size: int) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB" if size >= 1e6 else f"{size / 1e3:.0f} kB"


def command_line(command: str, path: Path, *options: str) -> str:
    """A lockgen command that can be pasted, whatever the file is called."""
    return shlex.join(["lockgen", command, f"./{path}" if str(path).startswith("-") else str(path), *options])


def did_you_mean(word: str, choices: Iterable[str]) -> str | None:
    import difflib

    close = difflib.get_close_matches(word.strip().lower().replace("_", "-"), sorted(choices), n=1)
    return f'did you mean "{close[0]}"?' if close else None


def suggestion(word: str, choices: Iterable[str]) -> str:
    """The nearest choice, or all of them when none is near."""
    choices = sorted(choices)
    return did_you_mean(word, choices) or (f"use {listed(choices, 'or')}" if choices else "remove it")


# An error stops an environment from installing or running, a warning may stop it, and a note is good to know.
Level = Literal["error", "warning", "note"]


@dataclass(frozen=True)
class Note:
    """Something that a command tells the user without stopping: a note, a warning, or one of `doctor`'s findings."""

    level: Level
    text: str
    # The targets that it concerns. If this is empty, it concerns all of them.
    targets: tuple[str, ...] = ()
    # A name that programs can match, and what the user should do. Only `doctor` shows these two.
    id: str = ""
    fix: str = ""

    def as_json(self, keys: Iterable[str] = ("level", "text", "targets")) -> dict[str, object]:
        """Return the fields that a command's JSON output has."""
        return {key: getattr(self, key) for key in keys}
