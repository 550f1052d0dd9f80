"""Environments that exclude each other, as specs that extend one base with all that they have in common."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import tomli
import tomlkit

from lockgen.edit.starter import settings_text
from lockgen.spec.entries import TABLES

# By table, its keys and values. The top level has the empty path.
_Tables = dict[tuple[str, ...], dict[str, Any]]
_OF_ENTRIES = (*TABLES, "constraints", "overrides", "env")


def with_base(base: Path, texts: Sequence[str]) -> tuple[str, list[str]]:
    """The base's text, and each spec's without what the base says."""
    specs = [_tables(tomli.loads(text), ()) for text in texts]
    common = {
        path: {
            key: value
            for key, value in table.items()
            if (path, key) != ((), "name") and all(spec[path].get(key) == value for spec in specs)
        }
        for path, table in specs[0].items()
        if all(path in spec for spec in specs)
    }
    heading = texts[0].partition("\n")[0]
    own = (
        {
            path: {key: value for key, value in table.items() if key not in common.get(path, ())}
            for path, table in spec.items()
        }
        for spec in specs
    )
    extends = settings_text({"extends": base.name})
    return f"{heading}\n{_text(common, {})}", [f"{heading}\n{extends}{_text(tables, common)}" for tables in own]


def _tables(data: Mapping[str, Any], path: tuple[str, ...]) -> _Tables:
    inner = (
        {}
        if path[-1:] and path[-1] in _OF_ENTRIES and path[-2:-1] != ("groups",)
        else {key: value for key, value in data.items() if isinstance(value, dict)}
    )
    found = {path: {key: value for key, value in data.items() if key not in inner}}
    for key, value in inner.items():
        found.update(_tables(value, (*path, key)))
    return found


def _text(tables: _Tables, inherited: _Tables) -> str:
    text = ""
    for path, table in tables.items():
        is_new_target = len(path) == 2 and path[0] == "targets" and path not in inherited
        if table or is_new_target:
            text += (f"\n[{tomlkit.key(path).as_string()}]\n" if path else "") + settings_text(table)
    return text
