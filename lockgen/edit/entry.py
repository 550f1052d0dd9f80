"""A dependency on its way into a spec."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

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
