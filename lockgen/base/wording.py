"""This module has the helpers that word lockgen's messages, and the type of a note or warning."""

from __future__ import annotations

import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal


def listed(items: Iterable[str], conjunction: str = "and") -> str:
    """Join one or more items as a sentence does: "a, b and c"."""
    *most, last = items
    return f"{', '.join(most)} {conjunction} {last}" if most else last


def counted(number: int, noun: str) -> str:
    """Return a number with its noun in the singular or plural, such as "2 jobs"."""
    return f"{number} {noun}{'' if number == 1 else 's'}"


def format_size(size: int) -> str:
    """Return a number of bytes in kB, MB or GB."""
    if size >= 1e9:
        return f"{size / 1e9:,.1f} GB"
    if size >= 1e6:
        return f"{size / 1e6:.1f} MB"
    return f"{size / 1e3:.0f} kB"


def command_line(command: str, path: Path, *options: str) -> str:
    """Return a lockgen command for a file, quoted so that it can be pasted into a shell."""
    argument = f"./{path}" if str(path).startswith("-") else str(path)
    return shlex.join(["lockgen", command, argument, *options])


def did_you_mean(word: str, choices: Iterable[str]) -> str | None:
    """Return a hint that names the choice closest to a mistyped word, or None if no choice is close."""
    import difflib

    close = difflib.get_close_matches(word.strip().lower().replace("_", "-"), sorted(choices), n=1)
    return f'did you mean "{close[0]}"?' if close else None


def suggestion(word: str, choices: Iterable[str]) -> str:
    """Return a hint that names the choice closest to a mistyped word, or lists all choices if none is close."""
    choices = sorted(choices)
    return did_you_mean(word, choices) or (f"use {listed(choices, 'or')}" if choices else "remove it")


# An error stops an environment from installing or running, a warning may stop it, and a note is good to know.
Level = Literal["error", "warning", "note"]


@dataclass(frozen=True)
class Note:
    """A note is what a command tells the user without stopping: a remark, a warning, or a finding of `doctor`."""

    level: Level
    text: str
    # These are the targets that it concerns. If there are none, it concerns all of them.
    targets: tuple[str, ...] = ()
    # Programs can match `id`, and `fix` says what the user should do. Only `doctor` shows these two.
    id: str = ""
    fix: str = ""
    # These are the packages that it is about. A solve repeats such a note only when one of them has changed.
    about: frozenset[str] = frozenset()

    def as_json(self, keys: Iterable[str] = ("level", "text", "targets")) -> dict[str, object]:
        """Return the fields that a command's JSON output has."""
        return {key: getattr(self, key) for key in keys}


def some_names(names: Iterable[str], most: int = 5) -> str:
    """List the first few names, and count the rest."""
    names = list(names)
    return listed([*names[:most], counted(len(names) - most, "other")] if len(names) > most else names)
