"""Prints everything that the user sees. Data goes to stdout, while progress and remarks go to stderr."""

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
# A message puts a command in backticks, or after "run:" or "next:".
_COMMAND_START = r"(?:(?<=`)|(?<=\brun: )|(?<=\bnext: ))lockgen(?= [a-z-])"


_verbosity = 0


def set_verbosity(level: int) -> None:
    """Set how much is printed: -1 for --quiet, 0 as usual, and 1 for --verbose."""
    global _verbosity
    _verbosity = level


def verbosity() -> int:
    """Return the level that `set_verbosity` set."""
    return _verbosity


def plain(text: str) -> str:
    """Escape control characters, so that text from an index or a file cannot control the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], text)


def program_name() -> str:
    """Return the command that started lockgen. The wrapper passes its own path as an -X option to Python."""
    script = str(sys._xoptions.get("lockgen_command") or "")
    if not script:
        return "lockgen"
    import shlex

    return shlex.quote(script if "/" in script else f"./{script}")


def with_program_name(text: str) -> str:
    """Make each lockgen command in a message start with the wrapper, if that started lockgen."""
    name = program_name()
    return text if name == "lockgen" else re.sub(_COMMAND_START, lambda _: name, text)


def is_terminal(stream: TextIO) -> bool:
    """Return whether the stream is a terminal that understands colours and cursor movement."""
    return stream.isatty() and os.environ.get("TERM") != "dumb"


def is_animated() -> bool:
    """Return whether progress should be shown as spinners and bars."""
    return _verbosity == 0 and is_terminal(sys.stderr)


def _styled(text: str, code: str, stream: TextIO) -> str:
    return f"\x1b[{code}m{text}\x1b[0m" if is_terminal(stream) and not os.environ.get("NO_COLOR") else text


def remark(label: str, text: str) -> None:
    """Print `label: text` to stderr. With --quiet, only errors and warnings are printed."""
    if _verbosity >= 0 or label in ("error", "warning"):
        _print_labelled(label, text)


def _print_labelled(label: str, text: str) -> None:
    rest = _wrapped(plain(with_program_name(f"{label}: {text}")), "  ").removeprefix(f"{label}:")
    print(_styled(f"{label}:", _COLOURS.get(label, "1"), sys.stderr) + rest, file=sys.stderr)


def _wrapped(line: str, indent: str) -> str:
    """Wrap a line for a terminal, keeping each command in backticks whole. A log is not wrapped, so grep works."""
    if not is_terminal(sys.stderr):
        return line
    import textwrap

    whole = re.sub(r"`[^`]*`", lambda command: command[0].replace(" ", "\0"), line)
    width = int(os.environ["COLUMNS"]) if os.environ.get("COLUMNS", "").isdecimal() else os.get_terminal_size(2).columns
    lines = textwrap.wrap(whole, width or 80, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False)
    return "\n".join(lines).replace("\0", " ")


def status(text: str) -> None:
    """Print what the command is doing now, unless --quiet is given."""
    if _verbosity >= 0:
        print(plain(text), file=sys.stderr, flush=True)


def show_problems(problems: Iterable[Problem]) -> None:
    """Print each problem as an error with its details and hints."""
    for problem in problems:
        remark("error", problem.message)
        for line in problem.details:
            print(_wrapped(f"  {plain(with_program_name(line))}", "    "), file=sys.stderr)
        for hint in problem.hints:
            _print_labelled("hint", hint)


def show(text: str = "") -> None:
    """Print one line of data to stdout."""
    print(plain(with_program_name(text)))


def heading(text: str, *, to_stdout: bool) -> None:
    """Print the line that opens one of several parts of a command's output."""
    if _verbosity >= 0:
        stream = sys.stdout if to_stdout else sys.stderr
        print(_styled(f"## {plain(text)}", "1", stream), file=stream, flush=True)


def show_json(data: object) -> None:
    """Print data to stdout as JSON."""
    print(json.dumps(data, indent=2))


def show_table(header: Sequence[str], rows: Iterable[Iterable[str]]) -> None:
    """Print aligned columns to stdout. They are never wrapped or cut, so they can be searched and pasted."""
    table = [[plain(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = ["  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in table]
    print(_styled(lines[0], "1", sys.stdout), *lines[1:], sep="\n")


@contextlib.contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """Yield a function that reports the current stage.

    A terminal shows a spinner. Elsewhere each stage is printed once, without the counts in parentheses.
    """
    if is_animated():
        from rich.console import Console
        from rich.text import Text

        with Console(stderr=True).status("") as spinner:
            yield lambda text: spinner.update(Text(plain(text)))
        return
    last = ""

    def report(text: str) -> None:
        nonlocal last
        stage = text.partition(" (")[0]
        if stage != last:
            last = stage
            status(stage)

    yield report
