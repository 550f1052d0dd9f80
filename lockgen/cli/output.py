"""Everything that reaches the terminal. Data goes to stdout; progress and remarks go to stderr."""

from __future__ import annotations

import contextlib
import json
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TextIO

from lockgen.base.errors import Problem

_COLOURS = {"error": "1;31", "warning": "1;33", "hint": "1;36", "note": "1", "rule": "1"}


def plain(text: str) -> str:
    """Text from an index or a file must not be able to steer the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], text)


def is_terminal(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"


def _styled(text: str, code: str, stream: TextIO) -> str:
    return f"\x1b[{code}m{text}\x1b[0m" if is_terminal(stream) and not os.environ.get("NO_COLOR") else text


def remark(label: str, text: str) -> None:
    print(_styled(f"{label}:", _COLOURS.get(label, "1"), sys.stderr), plain(text), file=sys.stderr)


def show_problems(problems: Iterable[Problem]) -> None:
    for problem in problems:
        remark("error", problem.message)
        for line in problem.details:
            print(f"  {plain(line)}", file=sys.stderr)
        for hint in problem.hints:
            remark("hint", hint)


def show(text: str = "") -> None:
    print(plain(text))


def show_json(data: object) -> None:
    print(json.dumps(data, indent=2))


def show_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Plain columns that are never wrapped or cut, so that they can be searched and pasted."""
    table = [[plain(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = ["  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in table]
    print(_styled(lines[0], "1", sys.stdout), *lines[1:], sep="\n")


@contextlib.contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """A spinner on a terminal. Elsewhere, one line for each stage, without the counts in brackets."""
    if is_terminal(sys.stderr):
        from rich.console import Console
        from rich.text import Text

        with Console(stderr=True).status("") as status:
            yield lambda text: status.update(Text(plain(text)))
        return
    last = ""

    def report(text: str) -> None:
        nonlocal last
        stage = text.partition(" (")[0]
        if stage != last:
            last = stage
            print(plain(stage), file=sys.stderr, flush=True)

    yield report
