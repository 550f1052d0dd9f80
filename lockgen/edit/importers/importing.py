"""Imports files as one spec, or as several that extend one base if the files' environments exclude each other."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import tomli
import tomlkit

from lockgen.base.wording import Note, listed
from lockgen.edit.importers.draft import group_name
from lockgen.edit.importers.project import Choices, ImportedProject
from lockgen.edit.saving import SpecChange, check_new_spec_path
from lockgen.edit.starter import settings_text
from lockgen.host.probe import Host
from lockgen.spec.entries import TABLES

# The keys and values of each table of a spec, by the table's path. The top level has the empty path.
_Tables = dict[tuple[str, ...], dict[str, Any]]
_TABLES_OF_ENTRIES = (*TABLES, "constraints", "overrides", "env")


def import_files(
    path: Path, files: Sequence[tuple[Path, str | None]], host: Host, choices: Choices, *, force: bool
) -> list[tuple[ImportedProject, SpecChange]]:
    """Return the specs that the files become, with the one at `path` first. Nothing is written."""

    def import_one(path: Path, choices: Choices) -> tuple[ImportedProject, SpecChange]:
        replaced = check_new_spec_path(path, force=force)
        project = ImportedProject(path, host, choices)
        spec = project.read(files)
        return project, SpecChange(
            spec, project.text.encode(), replaced, project.draft.notes, seed=project.seed, review=project.review
        )

    found = [import_one(path, choices)]
    names = found[0][0].draft.exclusive
    if not names:
        return found
    for name in names:
        own = replace(choices, pixi_environment=name, without_groups=(), name_suffix=f"-{group_name(name)}")
        found.append(import_one(path.with_stem(path.stem + own.name_suffix), own))
    base = path.with_stem(f"{path.stem}-base")
    while any(base == project.path for project, _ in found):
        base = base.with_stem(f"{base.stem}-shared")
    check_new_spec_path(base, force=force)
    shared, texts = _extract_base(base, [project.text for project, _ in found])
    specs = listed(str(project.path) for project, _ in found[1:])
    found[0][0].draft.notes.append(
        Note("note", f"{listed(names)} cannot share a lock with the rest, so there are also {specs}; all extend {base}")
    )
    return [
        (project, replace(change, data=text.encode(), others={base: shared.encode()}))
        for (project, change), text in zip(found, texts, strict=True)
    ]


def _extract_base(base: Path, texts: Sequence[str]) -> tuple[str, list[str]]:
    """Return the text of a base spec with all that the specs have in common, and each spec's text without that."""
    specs = [_flatten(tomli.loads(text), ()) for text in texts]
    common: _Tables = {}
    for path, table in specs[0].items():
        if all(path in spec for spec in specs):
            common[path] = {
                key: table[key] for key in table if all(spec[path].get(key) == table[key] for spec in specs)
            }
    common[()].pop("name", None)
    heading = texts[0].partition("\n")[0]
    extends = settings_text({"extends": base.name})
    own_texts = [f"{heading}\n{extends}{_text_without(spec, common)}" for spec in specs]
    return f"{heading}\n{_text_without(common, {})}", own_texts


def _flatten(data: Mapping[str, Any], path: tuple[str, ...]) -> _Tables:
    # In a table of entries, an inner table is an entry's value. A group may also be named like such a table.
    holds_entries = bool(path) and path[-1] in _TABLES_OF_ENTRIES and path[-2:-1] != ("groups",)
    tables: _Tables = {path: {}}
    for key, value in data.items():
        if isinstance(value, dict) and not holds_entries:
            tables.update(_flatten(value, (*path, key)))
        else:
            tables[path][key] = value
    return tables


def _text_without(tables: _Tables, inherited: _Tables) -> str:
    text = ""
    for path, table in tables.items():
        own = {key: value for key, value in table.items() if key not in inherited.get(path, ())}
        is_new_target = len(path) == 2 and path[0] == "targets" and path not in inherited
        if path and (own or is_new_target):
            text += f"\n[{tomlkit.key(path).as_string()}]\n"
        text += settings_text(own)
    return text
