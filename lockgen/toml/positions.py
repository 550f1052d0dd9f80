"""The line of each key in a valid TOML document, which `tomllib` does not keep."""

from __future__ import annotations

import tomllib
from collections.abc import Iterator

KeyPath = tuple[str | int, ...]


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
            offset = next((at for at in range(offset, len(statement)) if word in statement[at]), offset)
            lines.setdefault(path, first + offset)
    return lines


def _statements(text: str) -> Iterator[tuple[int, list[str], dict[str, object]]]:
    """Each header or assignment: the shortest run of lines that parses alone."""
    pending: list[str] = []
    for number, line in enumerate(text.split("\n"), start=1):
        pending.append(line)
        if len(pending) > 1 and not any(end in line for end in ("]", "}", '"""', "'''")):
            continue
        try:
            parsed = tomllib.loads("\n".join(pending))
        except tomllib.TOMLDecodeError:
            continue
        if parsed:
            yield number - len(pending) + 1, pending, parsed
        pending = []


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
