"""Writes TOML values as people do, and changes one key of a spec's text while the rest stays as it is."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import reduce
from operator import getitem
from typing import Any, cast
from urllib.parse import urlsplit

import tomli
import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import Array, InlineTable, Item

from lockgen.base.toml import key_lines
from lockgen.edit.entry import Fields
from lockgen.spec.model import Index


class UneditableError(ValueError):
    """The edit would have changed the meaning of some other part of the file."""


def value_at(text: str, path: Sequence[str]) -> Any:
    """Return the value at a path of keys, or None if there is none."""
    value: Any = tomli.loads(text)
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def has_own_lines(text: str, path: Sequence[str]) -> bool:
    """Tell whether a value is a table with a line for each key, where a comment may stand beside each."""
    value: Any = tomlkit.parse(text)
    for key in path:
        value = value[key]
    return isinstance(value, dict) and not isinstance(value, InlineTable)


def with_value(text: str, path: tuple[str, ...], value: Item) -> str:
    """Return the text with one key set. Raises UneditableError if that would change anything else."""
    expected = tomli.loads(text)
    parent = expected
    for key in path[:-1]:
        parent = parent.setdefault(key, {})
        if not isinstance(parent, dict):
            raise UneditableError(f"{key} is not a table there")
    is_new = path[-1] not in parent
    parent[path[-1]] = value.unwrap()
    if is_new and value_at(text, path[:-1]) is None:
        # A new table at the end of the file disturbs no comment. That cannot extend an inline table, so check it.
        appended = with_table(text, path[:-1]) + f"{tomlkit.key(path[-1]).as_string()} = {value.as_string()}\n"
        if _parses_to(appended, expected):
            return appended
    try:
        document = tomlkit.parse(text if text.endswith("\n") else text + "\n")
        table: Any = document
        for key in path[:-1]:
            if key not in table:
                table[key] = tomlkit.inline_table()
            table = table[key]
        table[path[-1]] = value
    except TOMLKitError as error:
        raise UneditableError(str(error)) from error
    edited = _validated(document.as_string(), expected)
    if is_new and not isinstance(table, InlineTable):
        return _validated(_move_above_trailing_comments(edited, path), expected)
    return edited


def with_item(text: str, path: tuple[str, ...], item: object, *, default: Sequence[object] = ()) -> str:
    """Return the text with an item appended to a list. If the text lacks the list, it starts as `default`."""
    items = _list_at(text, path, default)
    items.append(value_of(item))
    return with_value(text, path, items)


def with_item_replaced(text: str, path: tuple[str, ...], at: int, item: object | None) -> str:
    """Return the text with another item at one place of a list, or with None without the item there."""
    items = _list_at(text, path, ())
    if item is None:
        del items[at]
    else:
        items[at] = value_of(item)
    return with_value(text, path, items)


def _list_at(text: str, path: Sequence[str], default: Sequence[object]) -> Array:
    is_there = value_at(text, path) is not None
    items: Any = reduce(getitem, path, cast(Any, tomlkit.parse(text))) if is_there else value_of(default)
    if not isinstance(items, Array):
        raise UneditableError("it is not written as a list in brackets")
    return items


def with_table(text: str, path: Sequence[str]) -> str:
    """Return the text with an empty table appended."""
    gap = "\n" * max(0, 2 - (len(text) - len(text.rstrip("\n"))))
    return f"{text}{gap}[{tomlkit.key(path).as_string()}]\n"


def without(text: str, path: Sequence[str]) -> str:
    """Return the text with one key removed. Raises UneditableError if that would change anything else."""
    expected = tomli.loads(text)
    try:
        document = tomlkit.parse(text)
        for root in (expected, document):
            table: Any = root
            for key in path[:-1]:
                table = table[key]
            del table[path[-1]]
    except TOMLKitError as error:
        raise UneditableError(str(error)) from error
    edited = document.as_string()
    # A target, an environment or a whole spec that was only implied by this key must not vanish with it.
    for end in range(len(path) - 1, 1, -1):
        if path[end - 2] in ("tool", "targets", "environments") and value_at(edited, path[:end]) is None:
            edited = with_table(edited, path[:end])
    return _validated(edited, expected)


def _move_above_trailing_comments(text: str, path: tuple[str, ...]) -> str:
    """Move a new key above the comments that end its table, since they introduce the next table."""
    lines = text.split("\n")
    places = key_lines(text)
    at = top = places[path] - 1
    while top and (not lines[top - 1].strip() or lines[top - 1].lstrip().startswith("#")):
        top -= 1
    # Comments directly below the last entry, such as an entry that is commented out, stay with that entry.
    top = next((number for number in range(top, at) if not lines[number].strip()), at)
    lines.insert(top, lines.pop(at))
    return "\n".join(lines)


def _validated(text: str, expected: dict[str, Any]) -> str:
    if not _parses_to(text, expected):
        raise UneditableError("the tables around it are written in a way that the edit would break")
    return text


def _parses_to(text: str, expected: dict[str, Any]) -> bool:
    try:
        return _without_empty_tables(tomli.loads(text)) == _without_empty_tables(expected)
    except tomli.TOMLDecodeError:
        return False


def _without_empty_tables(value: object) -> object:
    """Drop empty tables before a comparison, because a table of dotted keys vanishes with its last key."""
    if not isinstance(value, dict):
        return value
    pruned = {key: _without_empty_tables(item) for key, item in value.items()}
    return {key: item for key, item in pruned.items() if item != {}}


def entry_value(fields: Fields) -> Item:
    """Return an entry's TOML value: a bare bound if it has only a version, and else an inline table."""
    if fields.keys() <= {"version"}:
        return value_of(fields.get("version", "*"))
    return value_of(dict(sorted(fields.items(), key=lambda item: item[0] != "version")))


def index_value(index: Index) -> object:
    """Return an index as the spec's `indexes` lists it: a bare URL, or a table if it has more to say."""
    if not index.name and not index.explicit:
        return index.location
    keys = {"name": index.name, "url": index.location, "explicit": index.explicit}
    return {key: value for key, value in keys.items() if value}


def index_name(url: str) -> str:
    """Return a name for an index, made from the host and the path of its URL."""
    parts = urlsplit(url)
    return "-".join(filter(None, [parts.hostname, *parts.path.split("/")])).removesuffix("-simple")


def value_of(value: object) -> Item:
    """Return a Python value as a TOML value that fits on one line."""
    return tomlkit.value(_toml_text(value))


def _toml_text(value: Any) -> str:
    if isinstance(value, Mapping):
        pairs = (f"{tomlkit.key(key).as_string()} = {_toml_text(item)}" for key, item in value.items())
        return f"{{ {', '.join(pairs)} }}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_toml_text, value))}]"
    if isinstance(value, str):
        # Markers are full of double quotes, and read better without the backslashes.
        literal = '"' in value and "'" not in value and value.isprintable()
        # tomlkit spells the escape character in a way that only TOML 1.1 knows.
        parts = (tomlkit.string(part, literal=literal).as_string() for part in value.split("\x1b"))
        return next(parts) if literal else '"' + "\\u001b".join(part[1:-1] for part in parts) + '"'
    return str(tomlkit.item(value).as_string())
