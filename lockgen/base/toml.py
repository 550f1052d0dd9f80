"""Reading TOML with the line of every key, and gathering every mistake before one is raised."""

from __future__ import annotations

import datetime
import re
import sys
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import tomli

from lockgen.base import limits
from lockgen.base.errors import InputError, Problem
from lockgen.base.files import read_text
from lockgen.base.variables import VARIABLE_NAME, Expanded
from lockgen.base.wording import suggestion

# Strings and comments are matched only to be skipped. One that is never closed runs on, so nothing is scanned twice.
_TOKEN = re.compile(
    r'''"""(?:[^"\\]++|\\[\s\S]|"(?!""))*+"{0,5}'''
    r"""|'''(?:[^']++|'(?!''))*+'{0,5}"""
    r"""|"(?:[^"\\\n]++|\\.)*+"?|'[^'\n]*+'?|#.*|([\[\]{}.,=\n])"""
)


def marks(text: str) -> Iterator[tuple[str, int, int]]:
    """Each line end and piece of punctuation, with the offset after it and the brackets that are open there."""
    depth = 0
    for token in _TOKEN.finditer(text):
        if mark := token[1]:
            depth += (mark in "[{") - (mark in "]}")
            yield mark, token.end(), depth


def parse_toml(text: str, parse_float: Callable[[str], Any] = float) -> dict[str, Any]:
    """Raises LimitError, or a ValueError such as TOMLDecodeError."""
    dots = 0
    for mark, _, depth in marks(text):
        dots = dots + 1 if mark == "." else 0
        limits.NESTING.check(depth + dots)
    try:
        return tomli.loads(text, parse_float=parse_float)
    except tomli.TOMLDecodeError:
        raise
    except (ValueError, ArithmeticError) as error:
        raise ValueError("a number is too large") from error


KeyPath = tuple[str | int, ...]

# A word that is written with escapes is on no line, and must not cost a search of the whole statement.
_LINES_AHEAD = 200


def key_lines(text: str) -> dict[KeyPath, int]:
    lines: dict[KeyPath, int] = {}
    array_lengths: dict[KeyPath, int] = {}
    table: KeyPath = ()
    for first, statement, parsed in _statements(text):
        if statement[0].lstrip().startswith("["):
            table = _header_path(parsed, array_lengths)
            for length in range(1, len(table) + 1):
                lines.setdefault(table[:length], first)
            continue
        offset = 0
        for path, value in _walk(parsed, table):
            # Within a statement of several lines, the parts appear in the order that they parse in.
            word = path[-1] if isinstance(path[-1], str) else value if isinstance(value, str) else ""
            ahead = range(offset, min(offset + _LINES_AHEAD, len(statement)))
            offset = next((at for at in ahead if word in statement[at]), offset)
            lines.setdefault(path, first + offset)
    return lines


def _statements(text: str) -> Iterator[tuple[int, list[str], dict[str, object]]]:
    """Each header or assignment, with its first line's number, its lines and its value."""
    number, start = 1, 0
    for mark, end, depth in marks(text + "\n"):
        if mark == "\n" and depth == 0:
            statement = text[start:end]
            if parsed := tomli.loads(statement):
                yield number, statement.split("\n"), parsed
            number, start = number + statement.count("\n"), end


def _header_path(parsed: object, array_lengths: dict[KeyPath, int]) -> KeyPath:
    path: KeyPath = ()
    while isinstance(parsed, dict) and parsed:
        ((key, parsed),) = parsed.items()
        path += (key,)
        if isinstance(parsed, list):
            array_lengths[path] = array_lengths.get(path, 0) + 1
        if path in array_lengths:
            path += (array_lengths[path] - 1,)
    return path


def _walk(value: object, path: KeyPath) -> Iterator[tuple[KeyPath, object]]:
    if not isinstance(value, dict | list):
        return
    for key, child in value.items() if isinstance(value, dict) else enumerate(value):
        yield (*path, key), child
        yield from _walk(child, (*path, key))


T = TypeVar("T")

_KINDS: dict[type, str] = {
    str: "a string",
    bool: "true or false",
    int: "a number",
    Decimal: "a number",
    list: "a list",
    dict: "a table",
}


@dataclass(frozen=True)
class Origin:
    """Where something was written."""

    file: str
    line: int | None = None

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file


class Document:
    """A parsed file, and the problems found in it so far."""

    def __init__(self, path: Path, text: str | None = None, *, top: Document | None = None) -> None:
        """`top` is the document that this one is a base of. That gathers the problems of both."""
        self.path = path
        self.top: Document = top or self
        # Every other file that went into it.
        self.included: list[Path] = []
        text = read_text(path) if text is None else text.removeprefix("\ufeff").replace("\r\n", "\n")
        limits.DOCUMENT.check(len(text), path)
        try:
            # Decimal keeps the zero of `3.10`, so that a message can quote it.
            data = parse_toml(text, parse_float=Decimal)
        except tomli.TOMLDecodeError as error:
            raise InputError([_syntax_problem(path, text, error)]) from error
        except ValueError as error:
            raise InputError(f"{path}: not valid TOML: {error}") from error
        except limits.LimitError as error:
            raise limits.LimitError(error.cause, path) from error
        self._text = text
        self._problems: list[tuple[int, Problem]] = top._problems if top else []
        self.root = Value(self, (), data)

    @cached_property
    def _lines(self) -> dict[KeyPath, int]:
        return key_lines(self._text)

    def origin(self, key: KeyPath) -> Origin:
        while key and key not in self._lines:
            key = key[:-1]
        return Origin(str(self.path), self._lines.get(key))

    def report(self, key: KeyPath, message: str, hint: str | None) -> None:
        origin = self.origin(key)
        dotted = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in key)[1:]
        problem = Problem(f"{origin}: {dotted}: {message}", hints=(hint,) if hint else ())
        self._problems.append((origin.line or 0, problem))

    def report_at(self, origin: Origin, message: str) -> None:
        self._problems.append((origin.line or 0, Problem(f"{origin}: {message}")))

    def including(self, path: Path, read: Callable[[Path], T]) -> T | None:
        """Read another file, and gather its problems after this one's."""
        self.top.included.append(path)
        try:
            return read(path)
        except InputError as error:
            self._problems.extend([(sys.maxsize, problem) for problem in error.problems])
            return None

    def raise_problems(self) -> None:
        if self._problems:
            raise InputError(problem for _, problem in sorted(self._problems, key=lambda item: item[0]))


def _syntax_problem(path: Path, text: str, error: tomli.TOMLDecodeError) -> Problem:
    lines = text.rstrip("\n").split("\n")
    place = re.search(r"\(at line (\d+),", str(error))
    number = min(int(place[1]), len(lines)) if place else len(lines)
    line = lines[number - 1].strip()
    cause = str(error).rpartition(" (at ")[0] or str(error)
    hints: tuple[str, ...] = ()
    if re.search("[\u2018\u2019\u201c\u201d]", line):
        hints = ("use straight quotes, not curly ones",)
    elif "\u00a0" in line:
        hints = ("replace the non-breaking spaces with plain ones",)
    elif "overwrite" in cause or "twice" in cause:
        hints = ("this key or table appears twice; keep one",)
    elif re.match(r"[\w.-]+(\[.*\])?\s*($|[<>!~:]|==|=\s*[<>!~*\d])", line):
        hints = ('write an entry as name = "bound", for example h5py = ">=3.10" or chex = "*"',)
    shown = re.sub(r"://[^/\s]*@", "://***@", line)[:120]
    return Problem(f"{path}:{number}: not valid TOML: {cause}", (shown,), hints)


@dataclass(slots=True)  # Never changed, but a frozen one is slower to make, and rules need thousands.
class Value:
    """A place in a document. It may be absent; readers then return None or nothing."""

    document: Document
    key: KeyPath
    raw: object
    # The same place in the documents that this one extends, the farthest first.
    below: tuple[Value, ...] = ()

    @classmethod
    def merged(cls, layers: Sequence[Value]) -> Value:
        """Tables merge key by key, and anything else replaces what is below it."""
        *below, top = [layer for layer in layers if layer.given] or layers[-1:]
        return replace(
            top, below=tuple(layer for layer in below if isinstance(layer.raw, dict) and isinstance(top.raw, dict))
        )

    @property
    def layers(self) -> list[Value]:
        """What each document has here, by itself."""
        return [*self.below, replace(self, below=()) if self.below else self]

    @property
    def origin(self) -> Origin:
        return self.document.origin(self.key)

    @property
    def given(self) -> bool:
        return self.raw is not None

    def __getitem__(self, key: str) -> Value:
        if self.below:
            return Value.merged([layer[key] for layer in self.layers])
        return Value(self.document, (*self.key, key), self.raw.get(key) if isinstance(self.raw, dict) else None)

    def report(self, message: str, hint: str | None = None) -> None:
        self.document.report(self.key, message, hint)

    def _typed(self, kind: type[T], hint: str | None = None) -> T | None:
        if isinstance(self.raw, kind):
            return self.raw
        if self.given:
            self.report(f"expected {_KINDS[kind]}, found {_KINDS.get(type(self.raw), 'a date')}", hint)
        return None

    def text(self, *, free: bool = False) -> str | None:
        """`free` text is never parsed for a version."""
        if type(self.raw) in (int, Decimal):
            self.report(
                f"{self.raw} is a number, and as a number 3.10 is the same as 3.1",
                f'put it in quotes: "{self.raw}"',
            )
            return None
        text = self._typed(str)
        try:
            (limits.check_parentheses if free else limits.check_expression)(text or "")
        except limits.LimitError as error:
            self.report(error.cause)
            return None
        return text

    def flag(self, default: bool) -> bool:
        value = self._typed(bool)
        return default if value is None else value

    def choice(self, choices: Collection[str]) -> str | None:
        text = self.text()
        if text is None or text in choices:
            return text
        self.report(f'"{text}" is not known', suggestion(text, choices))
        return None

    def parsed(self, parse: Callable[[str], T], hint: str | None = None) -> T | None:
        """The string here through `parse`, whose ValueError becomes the message."""
        text = self.text()
        try:
            return None if text is None else parse(text.strip())
        except ValueError as error:
            self.report(str(error).split("\n")[0], hint)
        except OSError as error:
            self.report(f"this path cannot be used: {error.strerror}")
        return None

    def moment(self) -> datetime.datetime | None:
        """A date or a time, in UTC unless it says otherwise. A date is its first instant."""
        value = self.raw
        if isinstance(value, str):
            try:
                value = datetime.datetime.fromisoformat(value.strip())
            except ValueError:
                value = None
        if isinstance(value, datetime.datetime):
            return value if value.tzinfo else value.replace(tzinfo=datetime.UTC)
        if isinstance(value, datetime.date):
            return datetime.datetime.combine(value, datetime.time(), datetime.UTC)
        if self.given:
            self.report(f'"{self.raw}" is not a date', "write it as 2026-12-01 or 2026-12-01T12:00:00Z")
        return None

    def items(self) -> list[Value]:
        hint = f'write ["{self.raw}"]' if isinstance(self.raw, str) and "@" not in self.raw else None
        values = self._typed(list, hint) or []
        return [Value(self.document, (*self.key, index), item) for index, item in enumerate(values)]

    def one_or_more(self) -> list[Value]:
        return [self] if isinstance(self.raw, str) else self.items()

    def table(self) -> dict[str, Value]:
        return {key: self[key] for layer in self.layers for key in layer._typed(dict) or {}}

    def allow_only(self, keys: Collection[str], hints: Mapping[str, str] | None = None) -> None:
        for key, value in self.table().items():
            if key not in keys:
                value.report("unknown key", (hints or {}).get(key) or suggestion(key, keys))


def read_variables(table: Value) -> dict[str, str]:
    variables = {}
    for name, value in table.table().items():
        text = _variable(value)
        if not VARIABLE_NAME.fullmatch(name):
            value.report("a variable's name may hold only letters, digits and '_', and no digit first")
        elif text is not None and "\0" in text:
            value.report("a variable cannot hold a NUL character")
        elif text is not None:
            variables[name] = text
    return variables


def _variable(value: Value) -> str | None:
    if not isinstance(value.raw, dict):
        return str(value.raw) if type(value.raw) is int else value.text(free=True)
    value.allow_only(("expand",))
    if not value.raw:
        value.report("this table is empty", 'write a string, or { expand = "${HOME}/data" }')
    text = value["expand"].text(free=True)
    if text is not None and not Expanded(text).is_valid:
        value["expand"].report("only ${NAME} and $NAME are expanded", "write $$ for a dollar sign")
    return None if text is None else Expanded(text)
