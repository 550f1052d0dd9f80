"""This module reads TOML files, knows the line of every key, and gathers all of a file's mistakes into one error."""

from __future__ import annotations

import datetime
import re
import sys
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from types import MappingProxyType
from typing import Any, TypeVar

import tomli

from lockgen.base import limits
from lockgen.base.errors import InputError, Problem
from lockgen.base.files import read_text
from lockgen.base.variables import VARIABLE_NAME, Expanded
from lockgen.base.wording import suggestion

# Strings and comments are matched only to be skipped. An unclosed string matches too, so no text is scanned twice.
_TOKEN = re.compile(
    r'''"""(?:[^"\\]++|\\[\s\S]|"(?!""))*+"{0,5}'''
    r"""|'''(?:[^']++|'(?!''))*+'{0,5}"""
    r"""|"(?:[^"\\\n]++|\\.)*+"?|'[^'\n]*+'?|#.*|([\[\]{}.,=\n])"""
)


def _punctuation(text: str) -> Iterator[tuple[str, int, int]]:
    """Yield each line end and punctuation mark, with the offset after it and the number of open brackets there."""
    depth = 0
    for token in _TOKEN.finditer(text):
        if mark := token[1]:
            if mark in "[{":
                depth += 1
            elif mark in "]}":
                depth -= 1
            yield mark, token.end(), depth


def parse_toml(text: str, parse_float: Callable[[str], Any] = float) -> dict[str, Any]:
    """Parse TOML text. Raises LimitError if it nests too deeply, and ValueError if it is not valid."""
    dots = 0
    for mark, _, depth in _punctuation(text):
        dots = dots + 1 if mark == "." else 0
        limits.NESTING.check(depth + dots)
    try:
        return tomli.loads(text, parse_float=parse_float)
    except tomli.TOMLDecodeError:
        raise
    except (ValueError, ArithmeticError) as error:
        raise ValueError("a number is too large") from error


KeyPath = tuple[str | int, ...]

# A key or string that is written with escapes is found on no line, so the search for it has to stop somewhere.
_LINES_AHEAD = 200


def key_lines(text: str) -> dict[KeyPath, int]:
    """Return the line number of every table, key and list item in valid TOML text."""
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
            written = path[-1] if isinstance(path[-1], str) else value
            word = written if isinstance(written, str) else ""
            ahead = range(offset, min(offset + _LINES_AHEAD, len(statement)))
            offset = next((at for at in ahead if word in statement[at]), offset)
            lines.setdefault(path, first + offset)
    return lines


def _statements(text: str) -> Iterator[tuple[int, list[str], dict[str, object]]]:
    """Yield each table header or assignment as its first line's number, its lines and its parsed value."""
    number, start = 1, 0
    for mark, end, depth in _punctuation(text + "\n"):
        if mark == "\n" and depth == 0:
            statement = text[start:end]
            if parsed := tomli.loads(statement):
                yield number, statement.split("\n"), parsed
            number, start = number + statement.count("\n"), end


def _header_path(parsed: object, array_lengths: dict[KeyPath, int]) -> KeyPath:
    """Return the key path of a parsed table header, and count it in `array_lengths` if it is an `[[array]]`."""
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
    """Yield the path and value of everything inside a table or list, in the order that it was written."""
    if not isinstance(value, dict | list):
        return
    for key, child in value.items() if isinstance(value, dict) else enumerate(value):
        yield (*path, key), child
        yield from _walk(child, (*path, key))


T = TypeVar("T")

_TYPE_NAMES: dict[type, str] = {
    str: "a string",
    bool: "true or false",
    int: "a number",
    Decimal: "a number",
    list: "a list",
    dict: "a table",
}


@dataclass(frozen=True)
class Origin:
    """An origin is the file and line where something was written."""

    file: str
    line: int | None = None
    # One line of another tool's file may become several keys of a spec, which this tells apart.
    key: KeyPath = ()

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file


class Document:
    """A document is a parsed TOML file. Readers start at `root`, report mistakes, and then call `raise_problems`."""

    # The folders of code that the document names need not exist, as in an image that has only the dependencies so far.
    may_lack_code = False
    # For a document that is made of data, where some of its keys came from.
    _origins: Mapping[KeyPath, Origin] = MappingProxyType({})

    @classmethod
    def of_data(
        cls, path: Path, data: dict[str, Any], origins: Mapping[KeyPath, Origin], *, top: Document | None = None
    ) -> Document:
        """Return the document that would be at `path` if this data were written there."""
        document = cls(path, "", top=top)
        document.root, document._origins = Value(document, (), data), origins
        return document

    def __init__(self, path: Path, text: str | None = None, *, top: Document | None = None) -> None:
        """Parse the file, or `text` in its place. If another document extends this one, `top` gathers the problems."""
        self.path = path
        self.top: Document = top or self
        # These are the other files that were read for this document.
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
        self.text = text
        self._problems: list[tuple[int, Problem]] = top._problems if top else []
        self.root = Value(self, (), data)

    @cached_property
    def _lines(self) -> dict[KeyPath, int]:
        return key_lines(self.text)

    def origin(self, key: KeyPath) -> Origin:
        """Return where a key was written or, if it is absent, where the nearest table around it was."""
        while key and key not in self._lines:
            if key in self._origins:
                return replace(self._origins[key], key=key)
            key = key[:-1]
        return Origin(str(self.path), self._lines.get(key))

    def report(self, key: KeyPath, message: str, hint: str | None) -> None:
        """Record a problem with a key."""
        origin = self.origin(key)
        dotted = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in key)[1:]
        problem = Problem(f"{origin}: {dotted}: {message}", hints=(hint,) if hint else ())
        self._problems.append((origin.line or 0, problem))

    def report_at(self, origin: Origin, message: str) -> None:
        """Record a problem at a given file and line."""
        self._problems.append((origin.line or 0, Problem(f"{origin}: {message}")))

    def including(self, path: Path, read: Callable[[Path], T]) -> T | None:
        """Return `read(path)` for a file that this one names. If that fails, record its problems and return None."""
        self.top.included.append(path)
        try:
            return read(path)
        except InputError as error:
            self._problems.extend([(sys.maxsize, problem) for problem in error.problems])
            return None

    def raise_problems(self) -> None:
        """Raise one InputError with all recorded problems in the order of their lines, if there are any."""
        if self._problems:
            raise InputError(dict.fromkeys(problem for _, problem in sorted(self._problems, key=lambda item: item[0])))


def _syntax_problem(path: Path, text: str, error: tomli.TOMLDecodeError) -> Problem:
    """Describe a syntax error with its line, and with a hint if it is a common mistake."""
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


@dataclass(slots=True)  # It is never changed, but a frozen class is slower to create, and rules need thousands.
class Value:
    """A value is what a document has at one key.

    The methods that read it report a wrong type to the document. They return None, or an empty list or table, if the
    value is wrong or absent.
    """

    document: Document
    key: KeyPath
    raw: object
    # These are the tables at the same key in the documents that this one extends, with the farthest base first.
    below: tuple[Value, ...] = ()

    @classmethod
    def merged(cls, layers: Sequence[Value]) -> Value:
        """Combine the values of one key in several documents. Tables merge, and otherwise the last value wins."""
        *below, top = [layer for layer in layers if layer.given] or layers[-1:]
        tables_below = tuple(layer for layer in below if isinstance(layer.raw, dict))
        return replace(top, below=tables_below if isinstance(top.raw, dict) else ())

    @property
    def layers(self) -> list[Value]:
        """Return each document's own value at this key, unmerged, with the farthest base first."""
        return [*self.below, replace(self, below=()) if self.below else self]

    @property
    def origin(self) -> Origin:
        """Return where this value was written."""
        return self.document.origin(self.key)

    @property
    def given(self) -> bool:
        """Return whether the document has this key."""
        return self.raw is not None

    def __getitem__(self, key: str) -> Value:
        if self.below:
            return Value.merged([layer[key] for layer in self.layers])
        return Value(self.document, (*self.key, key), self.raw.get(key) if isinstance(self.raw, dict) else None)

    def report(self, message: str, hint: str | None = None) -> None:
        """Record a problem with this value."""
        self.document.report(self.key, message, hint)

    def _expect_type(self, kind: type[T], hint: str | None = None) -> T | None:
        if isinstance(self.raw, kind):
            return self.raw
        if self.given:
            self.report(f"expected {_TYPE_NAMES[kind]}, found {_TYPE_NAMES.get(type(self.raw), 'a date')}", hint)
        return None

    def text(self, *, free: bool = False) -> str | None:
        """Return a string.

        Pass `free` if it will never be parsed as a version, and so may hold numbers of any length.
        """
        if type(self.raw) in (int, Decimal):
            self.report(
                f"{self.raw} is a number, and as a number 3.10 is the same as 3.1",
                f'put it in quotes: "{self.raw}"',
            )
            return None
        text = self._expect_type(str)
        check_limits = limits.check_parentheses if free else limits.check_expression
        try:
            check_limits(text or "")
        except limits.LimitError as error:
            self.report(error.cause)
            return None
        return text

    def flag(self, default: bool) -> bool:
        """Return a boolean, or `default`."""
        value = self._expect_type(bool)
        return default if value is None else value

    def choice(self, choices: Collection[str]) -> str | None:
        """Return a string that must be one of `choices`."""
        text = self.text()
        if text is None or text in choices:
            return text
        self.report(f'"{text}" is not known', suggestion(text, choices))
        return None

    def parsed(self, parse: Callable[[str], T], hint: str | None = None) -> T | None:
        """Return a string as `parse` converts it. A ValueError from `parse` is reported as the problem."""
        text = self.text()
        try:
            return None if text is None else parse(text.strip())
        except ValueError as error:
            self.report(str(error).split("\n")[0], hint)
        except OSError as error:
            self.report(f"this path cannot be used: {error.strerror}")
        return None

    def moment(self) -> datetime.datetime | None:
        """Return a date or time, in UTC unless it names a zone. A date means the start of that day."""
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
        """Return the items of a list."""
        hint = f'write ["{self.raw}"]' if isinstance(self.raw, str) and "@" not in self.raw else None
        values = self._expect_type(list, hint) or []
        return [Value(self.document, (*self.key, index), item) for index, item in enumerate(values)]

    def one_or_more(self) -> list[Value]:
        """Return the items of a list, and accept a single string as a list of one."""
        return [self] if isinstance(self.raw, str) else self.items()

    def table(self) -> dict[str, Value]:
        """Return the entries of a table."""
        return {key: self[key] for layer in self.layers for key in layer._expect_type(dict) or {}}

    def allow_only(self, keys: Collection[str], hints: Mapping[str, str] | None = None) -> None:
        """Report each key of this table that is not in `keys`. `hints` has advice for particular wrong keys."""
        for key, value in self.table().items():
            if key not in keys:
                value.report("unknown key", (hints or {}).get(key) or suggestion(key, keys))


def read_variables(table: Value) -> dict[str, str]:
    """Return the environment variables of an `[env]` table. A value written `{ expand = ... }` is `Expanded`."""
    variables = {}
    for name, value in table.table().items():
        text = _read_variable(value)
        if not VARIABLE_NAME.fullmatch(name):
            value.report("a variable's name may hold only letters, digits and '_', and no digit first")
        elif text is not None and "\0" in text:
            value.report("a variable cannot hold a NUL character")
        elif text is not None:
            variables[name] = text
    return variables


def _read_variable(value: Value) -> str | None:
    if not isinstance(value.raw, dict):
        return str(value.raw) if type(value.raw) is int else value.text(free=True)
    value.allow_only(("expand",))
    if not value.raw:
        value.report("this table is empty", 'write a string, or { expand = "${HOME}/data" }')
    text = value["expand"].text(free=True)
    if text is not None and not Expanded(text).is_valid:
        value["expand"].report("only ${NAME} and $NAME are expanded", "write $$ for a dollar sign")
    return None if text is None else Expanded(text)
