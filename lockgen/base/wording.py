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


def sized(size: int) -> str:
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


@dataclass(frozen=True)
class Note:
    level: Literal["note", "warning"]
    text: str
    targets: tuple[str, ...] = ()
