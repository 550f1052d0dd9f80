"""Values in the style of the specs that people write."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import tomlkit
from tomlkit.items import Item

from lockgen.edit.entry import Fields


def entry_value(fields: Fields) -> Item:
    """A bare bound where that says it all, and an inline table otherwise."""
    if fields.keys() <= {"version"}:
        return value_of(fields.get("version", "*"))
    return value_of(dict(sorted(fields.items(), key=lambda item: item[0] != "version")))


def value_of(value: object) -> Item:
    return tomlkit.value(_spelt(value))


def _spelt(value: Any) -> str:
    if isinstance(value, Mapping):
        pairs = (f"{tomlkit.key(key).as_string()} = {_spelt(item)}" for key, item in value.items())
        return f"{{ {', '.join(pairs)} }}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_spelt, value))}]"
    if isinstance(value, str):
        # Markers are full of double quotes, and read better without the backslashes.
        literal = '"' in value and "'" not in value and value.isprintable()
        # tomlkit spells the escape character in a way that only TOML 1.1 knows.
        parts = (tomlkit.string(part, literal=literal).as_string() for part in value.split("\x1b"))
        return next(parts) if literal else '"' + "\\u001b".join(part[1:-1] for part in parts) + '"'
    return str(tomlkit.item(value).as_string())
