"""Finding the dependency tables of a spec, and the entries in them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from packaging.utils import canonicalize_name

from lockgen.edit.entry import CONDA
from lockgen.spec.entries import ENTRY_KEYS, TABLES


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
