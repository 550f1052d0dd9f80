"""The line of each key in a valid TOML document, which `tomllib` does not keep."""

from __future__ import annotations

import tomllib
from collections.abc import Iterator

from lockgen.toml.parsing import marks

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
            if parsed := tomllib.loads(statement):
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
