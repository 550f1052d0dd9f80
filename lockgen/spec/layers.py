"""This module finds the tables that a spec is made of: those of its bases, its own, and one environment's."""

from __future__ import annotations

import os
import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from lockgen.base.errors import InputError
from lockgen.base.toml import Document, Value
from lockgen.base.wording import suggestion
from lockgen.spec.discovery import DEFAULT_ENVIRONMENT, PYPROJECT
from lockgen.spec.schema import ENVIRONMENT_KEYS, GROUP_NAME, KEPT_BY_NAME, TOP_LEVEL_KEYS

if TYPE_CHECKING:
    from lockgen.spec.own_project import OwnProject

_MAX_BASES = 100
# Hints for keys that people write at the top level, though they belong elsewhere.
HINTS = {
    "platforms": "name each platform in a table of its own, such as [targets.osx-arm64]",
    **dict.fromkeys(
        ("cuda", "compute-capability", "glibc", "macos", "metal"), "set it on a target, such as [targets.linux-64]"
    ),
}


def spec_table(document: Document) -> Value:
    """Return the table that holds a file's spec."""
    return document.root["tool"]["lockgen"] if document.path.name == PYPROJECT else document.root


@dataclass
class Layers:
    """The tables of a spec and of its bases, with the farthest base first. A base that several share counts once."""

    document: Document
    tables: list[Value] = field(default_factory=list)
    # The projects of those files that are a pyproject.toml.
    projects: list[OwnProject] = field(default_factory=list)
    has_unread_base: bool = False
    _seen: set[Path] = field(default_factory=set)

    def __post_init__(self) -> None:
        self._add(self.document, descendants=())
        self._merged = Value.merged(self.tables)
        self._merged.allow_only(TOP_LEVEL_KEYS, HINTS)
        for name, table in self._merged["environments"].table().items():
            table.allow_only(ENVIRONMENT_KEYS, HINTS)
            if not re.fullmatch(GROUP_NAME, name):
                table.report("an environment's name has only lower-case letters, digits, '_' and '-'")

    def _add(self, document: Document, descendants: tuple[Path, ...]) -> None:
        """Add the bases of a document, and then its own table. `descendants` are the specs that extend it."""
        descendants, table = (*descendants, document.path.resolve()), spec_table(document)
        for item in table["extends"].one_or_more():
            count, name = len(self.tables), item.text()
            if name is None:
                continue
            path = document.path.parent / name
            if not (name.isprintable() and os.path.isfile(path)):  # noqa: PTH113
                item.report(f'"{name}" is not a file (paths are relative to the file that they are written in)')
            elif path.resolve() in descendants:
                item.report(f"{name} extends this file, directly or not, so they go in a circle")
            elif path.resolve() in self._seen:
                # This path to it must still exist when `run` asks whether anything has changed.
                document.top.included.append(path)
                continue
            elif len(self._seen) >= _MAX_BASES:
                item.report(f"a spec may have at most {_MAX_BASES} bases")
            else:
                self._seen.add(path.resolve())
                if base := document.including(path, partial(Document, top=document.top)):
                    self._add(base, descendants)
            self.has_unread_base |= len(self.tables) == count
        if document.path.name == PYPROJECT:
            from lockgen.spec.own_project import OwnProject

            self.projects.append(OwnProject(document))
            self.tables.insert(0, self.projects[-1].defaults())
        self.tables.append(table if table.given else replace(table, raw={}))

    @property
    def environments(self) -> tuple[str, ...]:
        """Return the names of the spec's environments, with the default one first."""
        return tuple(dict.fromkeys([DEFAULT_ENVIRONMENT, *self._merged["environments"].table()]))

    def own_table(self, environment: str) -> Value:
        """Return `[environments.NAME]`."""
        if environment not in self.environments:
            hint = suggestion(environment, self.environments)
            raise InputError(f'{self.document.path} has no environment "{environment}"', hint=hint)
        return self._merged["environments"][environment]

    def root(self, environment: str) -> Value:
        """Return all the tables as one, with those of an environment on top."""
        on_top = []
        for layer in self.own_table(environment).layers:
            if isinstance(layer.raw, dict):
                lists = [key for key in KEPT_BY_NAME if isinstance(layer.raw.get(key), list)]
                on_top.append(replace(layer, raw={key: raw for key, raw in layer.raw.items() if key not in lists}))
        return Value.merged([*self.tables, *on_top])

    def kept(self, environment: str, key: str, known: Collection[str]) -> Collection[str]:
        """Return those of the `known` groups or targets that an environment keeps."""
        listing = self.own_table(environment)[key]
        if not isinstance(listing.raw, list):
            return known
        if key == "targets" and not listing.raw:
            listing.report("an environment needs a target")
        return {name for item in listing.items() if (name := item.choice(known))}
