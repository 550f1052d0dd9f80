"""What the rest of a pyproject.toml adds to `[tool.lockgen]`: the project, its extras, its groups and its indexes."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from packaging.dependency_groups import DependencyGroupResolver
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from lockgen.base.locations import absolute_url, portable_location
from lockgen.base.names import MAIN_GROUP
from lockgen.base.toml import Document, KeyPath, Origin, Value
from lockgen.declared.files import ProjectFiles
from lockgen.declared.project import read_project
from lockgen.spec.entries import parse_marker
from lockgen.spec.local_sources import project_requirements, sourced_entries
from lockgen.spec.model import Direct, PythonEntry


class OwnProject:
    """The project of a pyproject.toml that is a spec."""

    def __init__(self, pyproject: Document) -> None:
        self._root, self._folder = pyproject.root, pyproject.path.parent
        self._metadata = read_project(ProjectFiles.in_folder(self._folder, pyproject.text)).metadata
        self._is_valid = self._check()

    def _check(self) -> bool:
        """Report what is wrong with `[project]`, and return whether it can be used."""
        project = self._root["project"]
        extras = project["optional-dependencies"].table()
        names = {self.name: project["name"], **dict.fromkeys(self._metadata.extras, project), **extras}
        wrong = [
            name for name in names if name and not re.fullmatch(r"[A-Za-z0-9]([\w.-]*[A-Za-z0-9])?", name, re.ASCII)
        ]
        for name in wrong:
            names[name].report(f'"{name}" is not a valid name')
        for item in (item for value in (project["dependencies"], *extras.values()) for item in value.items()):
            item.parsed(Requirement)
        if project.given and not self.name:
            if project["name"].text():
                project.report("this table, or [build-system], has a value of the wrong type")
            else:
                project["name"].report("this key is required")
        return bool(self.name) and not wrong

    @cached_property
    def _is_package(self) -> bool:
        """As in uv, a project with no way to be built is an application, of which only the requirements are wanted."""
        project = self._root["project"]
        if not project.given or "dependencies" in (item.raw for item in project["dynamic"].items()):
            return True  # Only the solver's reader of projects can follow such requirements.
        has_setup = any(os.path.isfile(self._folder / name) for name in ("setup.py", "setup.cfg"))  # noqa: PTH113
        return self._root["tool"]["uv"]["package"].flag(self._root["build-system"].given or has_setup)

    def defaults(self) -> Value:
        """Return the settings that the project implies, as a base of the spec."""
        root, uv = self._root, self._root["tool"]["uv"]
        found: dict[str, tuple[Any, Value]] = {
            "python": (self._metadata.requires_python, root["project"]["requires-python"]),
            "indexes": (self._indexes(), root["tool"]),
            **{key: (uv[key].raw, uv[key]) for key in ("find-links", "exclude-newer")},
        }
        data = {key: raw for key, (raw, _) in found.items() if raw is not None}
        origins: dict[KeyPath, Origin] = {(key,): found[key][1].origin for key in data}
        return Document.of_data(root.document.path, data, origins, top=root.document.top).root

    @property
    def name(self) -> str:
        """Return the project's normalised name, which is empty if no file states it."""
        return self._metadata.name

    @property
    def groups(self) -> set[str]:
        """Return the names of the project's `[dependency-groups]`, including the empty ones."""
        return set(map(canonicalize_name, self._root["dependency-groups"].table()))

    def _indexes(self) -> list[object] | None:
        """Return the indexes of uv, Poetry or PDM, so that no private name is asked of a public index."""
        tool, uv = self._root["tool"], self._root["tool"]["uv"]
        indexes: list[object] = [item.raw for item in uv["extra-index-url"].items()]
        main = uv["index-url"].raw or "pypi"
        for table in (*uv["index"].items(), *tool["poetry"]["source"].items(), *tool["pdm"]["source"].items()):
            is_explicit = table["explicit"].flag(False) or table["priority"].raw == "explicit"
            index = {"name": table["name"].raw, "url": table["url"].raw or "pypi", "explicit": is_explicit}
            if table["default"].flag(False):
                main = index
            else:
                indexes.append(index)
        if uv["no-index"].flag(False):
            return []
        return [*indexes, main] if indexes or main != "pypi" else None

    def entries(self, written: Sequence[PythonEntry]) -> Iterator[PythonEntry]:
        """Yield the project's entries. A source that one of the `written` entries gives wins."""
        top, project = self._root.document.top, self._root["project"]
        here = portable_location(absolute_url(".", self._folder), top.path.parent)
        usual = Direct("path", here, editable=self._metadata.can_be_editable)
        direct = next((entry.direct for entry in written if entry.name == self.name and entry.direct), usual)
        has_source = {entry.name for entry in written if entry.source}
        extras = {canonicalize_name(name): value for name, value in project["optional-dependencies"].table().items()}

        def entries_for(requirement: Requirement, item: Value, group: str, extra: str = "") -> Iterator[PythonEntry]:
            name, wanted = canonicalize_name(requirement.name), frozenset(map(canonicalize_name, requirement.extras))
            marker = replace(item, raw=requirement.marker and str(requirement.marker)).parsed(parse_marker)
            entry = PythonEntry(name, requirement.specifier, item.origin, wanted, group=group, marker=marker)
            if name != self.name:
                yield entry
                if name not in has_source:
                    yield from sourced_entries(entry, requirement, item, self._root, extra=extra, group=group)
            elif self._is_package:
                yield replace(entry, source="pypi", direct=direct)
            else:
                for needed, its_item, its_extra in project_requirements(project, wanted):
                    if its_extra or not wanted:
                        yield from entries_for(needed, its_item, group, its_extra)

        if self._is_valid:
            yield from entries_for(Requirement(self.name), project["name"], MAIN_GROUP)
        for extra in map(canonicalize_name, self._metadata.extras if self._is_valid else ()):
            yield from entries_for(Requirement(f"{self.name}[{extra}]"), extras.get(extra, project), extra)
        groups = dependency_groups(self._root["dependency-groups"])
        for group, items in (*groups.items(), ("dev", self._root["tool"]["uv"]["dev-dependencies"].items())):
            for item in items:
                if requirement := item.parsed(Requirement):
                    yield from entries_for(requirement, item, canonicalize_name(group))


def dependency_groups(table: Value) -> dict[str, list[Value]]:
    """Return the requirements of each group in `[dependency-groups]`, with those of the groups that it includes."""
    # The resolver is given a number in place of each requirement, so that the requirement keeps its line.
    items: list[Value] = []
    numbered: dict[str, list[Any]] = {}
    for name, value in table.table().items():
        numbered[name] = []
        for item in value.items():
            numbered[name].append(item.raw if isinstance(item.raw, dict) else str(len(items)))
            items.append(item)
    groups, current = {}, table
    try:
        resolver = DependencyGroupResolver(numbered)
        for name in numbered:
            current = table[name]
            groups[name] = [items[int(number.name)] for number in dict.fromkeys(resolver.resolve(name))]
    except ExceptionGroup as errors:
        current.report(str(errors.exceptions[0]))
    return groups
