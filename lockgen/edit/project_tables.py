"""Edits the standard lists of requirements in a pyproject.toml, so that pip and uv see the same project as lockgen."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from lockgen.base.names import MAIN_GROUP
from lockgen.edit.entry import Entry
from lockgen.edit.spec_text import value_at, value_of, with_item, with_item_replaced, with_value, without

_MAIN = ("project", "dependencies")
_GROUPS = (("dependency-groups",), ("project", "optional-dependencies"))
_SOURCE_KEYS = ("git", "ref", "subdirectory", "url", "path", "editable")
_SOURCES = ("tool", "uv", "sources")


class Listed(NamedTuple):
    """One requirement in a standard list."""

    path: tuple[str, ...]
    at: int
    requirement: Requirement

    @property
    def group(self) -> str:
        """Return the group that lockgen makes of the list."""
        if self.path == _MAIN:
            return MAIN_GROUP
        return "dev" if self.path[0] == "tool" else canonicalize_name(self.path[-1])


def _lists(text: str) -> Iterator[tuple[str, ...]]:
    yield _MAIN
    for table in _GROUPS:
        yield from ((*table, name) for name in value_at(text, table) or ())
    yield "tool", "uv", "dev-dependencies"


def listed_requirements(text: str, name: str | None = None) -> list[Listed]:
    """Return the requirements on the package of this name, or all of them."""
    found = [
        Listed(path, at, Requirement(item))
        for path in _lists(text)
        for at, item in enumerate(value_at(text, path) or ())
        if isinstance(item, str)
    ]
    return [
        each for each in found if name is None or canonicalize_name(each.requirement.name) == canonicalize_name(name)
    ]


def list_for(text: str, group: str) -> tuple[str, ...] | None:
    """Return the list that a group's requirements go into, or None if the project computes that list."""
    if group == MAIN_GROUP:
        is_computed = "dependencies" in (value_at(text, ("project", "dynamic")) or ())
        return None if is_computed or value_at(text, ("project", "name")) is None else _MAIN
    existing = (
        path for path in _lists(text) if path != _MAIN and canonicalize_name(path[-1]) == canonicalize_name(group)
    )
    return next(existing, ("dependency-groups", group))


def with_requirement(text: str, path: tuple[str, ...], entry: Entry) -> tuple[str, str]:
    """Return the text with the entry in a list, and a remark. What the entry does not give stays as it was."""
    marker, where = entry.text("marker"), ".".join(path)
    here = [each for each in listed_requirements(text, entry.name) if each.path == path]
    same = [each for each in here if marker is None or str(each.requirement.marker) == marker]
    if entry.is_direct:
        source = {"rev" if key == "ref" else key: value for key, value in entry.fields.items() if key in _SOURCE_KEYS}
        text = with_value(_without_source(text, entry.name), (*_SOURCES, entry.name), value_of(source))
    if not same:
        new = _requirement_text(entry, None)
        return with_item(text, path, new), f'added "{new}" to {where}'
    changed = []
    for each in same:
        new = _requirement_text(entry, each.requirement)
        if Requirement(new) != each.requirement:
            text = with_item_replaced(text, path, each.at, new)
            changed.append(f'"{new}"')
    if entry.is_direct:
        return text, f"set the source of {entry.name} in [tool.uv.sources]"
    return (
        text,
        f"changed {entry.name} to {' and '.join(changed)} in {where}"
        if changed
        else f"{where} has {entry.name} already",
    )


def without_requirement(text: str, listed: Listed) -> str:
    """Return the text without a requirement, and without its source if nothing else names that package."""
    text = with_item_replaced(text, listed.path, listed.at, None)
    name = listed.requirement.name
    return text if listed_requirements(text, name) else _without_source(text, name)


def _without_source(text: str, name: str) -> str:
    for key in value_at(text, _SOURCES) or ():
        if canonicalize_name(key) == canonicalize_name(name):
            text = without(text, (*_SOURCES, key))
    return text


def _requirement_text(entry: Entry, old: Requirement | None) -> str:
    extras = ",".join(sorted({*entry.extras, *(old.extras if old else ())}))
    kept = "" if old is None or entry.is_direct else f" @ {old.url} " if old.url else str(old.specifier)
    marker = entry.text("marker") or (old and old.marker)
    name = (old.name if old else entry.name) + (f"[{extras}]" if extras else "")
    return f"{name}{entry.text('version') or kept}{f'; {marker}' if marker else ''}".strip()
