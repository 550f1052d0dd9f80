"""Describes an entry that is about to be written into a spec, and the tables and entries that a spec already has."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

from packaging.utils import canonicalize_name

from lockgen.spec.entries import ENTRY_KEYS, TABLES

EITHER, CONDA, PYPI = "dependencies", "conda-dependencies", "pypi-dependencies"

Fields = Mapping[str, str | bool | tuple[str, ...]]


@dataclass(frozen=True)
class Entry:
    """A package's name and the keys that a spec will give it."""

    name: str
    # The keys of the entry's inline table, such as version, extras and git. With no version, any will do.
    fields: Fields = field(default_factory=dict)

    @classmethod
    def of(cls, name: str, **fields: str | bool | tuple[str, ...] | None) -> Entry:
        """Make an entry, leaving out empty fields and the version "*"."""
        return cls(name, {key: value for key, value in fields.items() if value and (key, value) != ("version", "*")})

    def changed(self, **fields: str | bool | tuple[str, ...] | None) -> Entry:
        """Return a copy with these fields replaced. A field that is given as None is removed."""
        return Entry.of(self.name, **{**self.fields, **fields})

    def text(self, key: str) -> str | None:
        """Return a field's value if it is a string."""
        value = self.fields.get(key)
        return value if isinstance(value, str) else None

    @property
    def extras(self) -> tuple[str, ...]:
        value = self.fields.get("extras")
        return value if isinstance(value, tuple) else ()

    @property
    def is_direct(self) -> bool:
        """Tell whether the package comes from git, a URL or a folder instead of an index."""
        return not self.fields.keys().isdisjoint(("git", "url", "path"))


@dataclass(frozen=True)
class Table:
    """One table of a spec, such as `[targets.linux-64.groups.dev.dependencies]`."""

    kind: str
    group: str | None = None
    target: str | None = None
    # The path of the table that it stands in, such as `[tool.lockgen]` or an environment's.
    root: tuple[str, ...] = ()

    @property
    def path(self) -> tuple[str, ...]:
        target = ("targets", self.target) if self.target else ()
        return (*self.root, *target, *(("groups", self.group) if self.group else ()), self.kind)

    def __str__(self) -> str:
        return f"[{'.'.join(self.path)}]"

    def normalised(self, name: str) -> str:
        """Return the form in which this table compares a package's name with others."""
        # To conda, `_`, `.` and `-` are different characters.
        return name.strip().lower() if self.kind == CONDA else canonicalize_name(name.strip())


@dataclass(frozen=True)
class WrittenEntry:
    """An entry where the file has it. To TOML, an unquoted name with a dot in it is several keys."""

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


def written_entries(data: Mapping[str, Any], root: tuple[str, ...]) -> Iterator[WrittenEntry]:
    """Yield every entry in the parsed TOML of a valid spec, which stands at `root`, and in its environments."""
    own = reduce(lambda table, key: table.get(key, {}), root, data)
    for target, scope in [(None, own), *_tables_in(own, "targets")]:
        for group, tables in [(None, scope), *_tables_in(scope, "groups")]:
            for kind in TABLES:
                for keys in _entry_keys(tables.get(kind, {})):
                    yield WrittenEntry(Table(kind, group, target, root), keys)
    for name in own.get("environments", ()):
        yield from written_entries(data, (*root, "environments", name))


def _tables_in(table: Mapping[str, Any], key: str) -> list[tuple[str, Any]]:
    """Return the groups or the targets of a table. An environment may have a mere list of names there."""
    return list(table[key].items()) if isinstance(table.get(key), dict) else []


def _entry_keys(table: Mapping[str, Any]) -> Iterator[tuple[str, ...]]:
    for key, value in table.items():
        is_part_of_dotted_name = isinstance(value, dict) and value and ENTRY_KEYS.isdisjoint(value)
        if is_part_of_dotted_name:
            yield from ((key, *rest) for rest in _entry_keys(value))
        else:
            yield (key,)
