"""A dependency on its way into a spec, and the tables and entries that a spec's file already has."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from packaging.utils import canonicalize_name

from lockgen.spec.entries import ENTRY_KEYS, TABLES

EITHER, CONDA, PYPI = "dependencies", "conda-dependencies", "pypi-dependencies"

Fields = Mapping[str, str | bool | tuple[str, ...]]


@dataclass(frozen=True)
class Entry:
    name: str
    # The keys of the entry's inline table, such as version, extras and git. With no version, any will do.
    fields: Fields = field(default_factory=dict)

    @classmethod
    def of(cls, name: str, **fields: str | bool | tuple[str, ...] | None) -> Entry:
        """Without the fields that say nothing."""
        return cls(name, {key: value for key, value in fields.items() if value and (key, value) != ("version", "*")})

    def changed(self, **fields: str | bool | tuple[str, ...] | None) -> Entry:
        return Entry.of(self.name, **{**self.fields, **fields})

    def text(self, key: str) -> str | None:
        value = self.fields.get(key)
        return value if isinstance(value, str) else None

    @property
    def extras(self) -> tuple[str, ...]:
        value = self.fields.get("extras")
        return value if isinstance(value, tuple) else ()

    @property
    def is_direct(self) -> bool:
        return not self.fields.keys().isdisjoint(("git", "url", "path"))


@dataclass(frozen=True)
class Table:
    kind: str
    group: str | None = None
    target: str | None = None

    @property
    def path(self) -> tuple[str, ...]:
        target = ("targets", self.target) if self.target else ()
        return (*target, *(("groups", self.group) if self.group else ()), self.kind)

    def __str__(self) -> str:
        return f"[{'.'.join(self.path)}]"

    def normalised(self, name: str) -> str:
        # To conda, `_`, `.` and `-` are different characters.
        return name.strip().lower() if self.kind == CONDA else canonicalize_name(name.strip())


@dataclass(frozen=True)
class Written:
    """An entry as the file has it. An unquoted name with a dot in it is several keys."""

    table: Table
    keys: tuple[str, ...]

    @property
    def name(self) -> str:
        return ".".join(self.keys)

    @property
    def path(self) -> tuple[str, ...]:
        return (*self.table.path, *self.keys)

    def is_named(self, name: str) -> bool:
        return self.table.normalised(self.name) == self.table.normalised(name)


def written_entries(data: Mapping[str, Any]) -> Iterator[Written]:
    """Every entry of a valid spec."""

    def names(table: Mapping[str, Any]) -> Iterator[tuple[str, ...]]:
        for key, value in table.items():
            if isinstance(value, dict) and value and ENTRY_KEYS.isdisjoint(value):
                yield from ((key, *rest) for rest in names(value))
            else:
                yield (key,)

    for target, scope in [(None, data), *data.get("targets", {}).items()]:
        for group, tables in [(None, scope), *scope.get("groups", {}).items()]:
            for kind in TABLES:
                yield from (Written(Table(kind, group, target), keys) for keys in names(tables.get(kind, {})))
