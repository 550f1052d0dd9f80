"""Imports files as one spec, which has several environments if the files have some that exclude each other."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import tomli
import tomlkit

from lockgen.base.wording import listed
from lockgen.edit.importers.draft import group_name
from lockgen.edit.importers.project import Choices, ImportedProject
from lockgen.edit.saving import SpecChange, check_new_spec_path
from lockgen.edit.starter import settings_text
from lockgen.host.probe import Host
from lockgen.spec.discovery import DEFAULT_ENVIRONMENT
from lockgen.spec.entries import TABLES
from lockgen.spec.load import load_environments

# The keys and values of each table of a spec, by the table's path. The top level has the empty path.
_Tables = dict[tuple[str, ...], dict[str, Any]]
_TABLES_OF_ENTRIES = (*TABLES, "constraints", "overrides", "env", "tasks", "verify")


def import_files(
    path: Path, files: Sequence[tuple[Path, str | None]], host: Host, choices: Choices, *, force: bool
) -> list[SpecChange]:
    """Return the spec that the files become, as each of its environments sees it. Nothing is written."""
    replaced = check_new_spec_path(path, force=force)

    def import_one(choices: Choices) -> tuple[ImportedProject, SpecChange]:
        project = ImportedProject(path, host, choices)
        spec = project.read(files)
        return project, SpecChange(
            spec, project.text.encode(), replaced, project.draft.notes, seed=project.seed, review=project.review
        )

    found = {DEFAULT_ENVIRONMENT: import_one(choices)}
    first, change = found[DEFAULT_ENVIRONMENT]
    if not first.draft.exclusive:
        return [change]
    for name in first.draft.exclusive:
        found[group_name(name)] = import_one(replace(choices, pixi_environment=name, without_groups=()))
    names = listed(list(found)[1:])
    first.draft.note(None, f"{names} cannot share a lock with the rest; `--environment NAME` chooses among them")
    text = _as_environments({name: project.text for name, (project, _) in found.items()})
    specs = {spec.environment: spec for spec in load_environments(path, text=text)}
    return [replace(change, spec=specs[name], data=text.encode(), stored={}) for name, (_, change) in found.items()]


def _as_environments(texts: Mapping[str, str]) -> str:
    """Join whole specs into one. What they have in common stands at the top, and the rest in their environments."""
    specs = {name: _flatten(tomli.loads(text), ()) for name, text in texts.items()}
    default = specs[DEFAULT_ENVIRONMENT]
    top: _Tables = {
        path: {
            key: value for key, value in table.items() if all(spec[path].get(key) == value for spec in specs.values())
        }
        for path, table in default.items()
        if all(path in spec for spec in specs.values())
    }
    # The default Python and groups stand at the top too, where people and `lockgen add` look for them.
    top[()] = {key: value for key, value in default[()].items() if key in top[()] or key == "python"}
    has_groups = {name for name, spec in specs.items() if any("groups" in path for path in spec)}
    if has_groups == {DEFAULT_ENVIRONMENT}:
        top.update((path, table) for path, table in default.items() if path[:1] == ("groups",))
    text = f"{texts[DEFAULT_ENVIRONMENT].splitlines()[0]}\n{_text_without(top, {}, ())}"
    for name, spec in specs.items():
        if name not in has_groups and ("groups",) in top:
            spec[()]["groups"] = []
        own = _text_without(spec, top, ("environments", name))
        text += own if own or name == DEFAULT_ENVIRONMENT else f"\n[environments.{name}]\n"
    return text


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


def _text_without(tables: _Tables, inherited: _Tables, root: tuple[str, ...]) -> str:
    text = ""
    for path, table in tables.items():
        own = {key: value for key, value in table.items() if inherited.get(path, {}).get(key) != value}
        is_new_target = len(path) == 2 and path[0] == "targets" and path not in inherited
        if (root or path) and (own or is_new_target):
            text += f"\n[{tomlkit.key((*root, *path)).as_string()}]\n"
        text += settings_text(own)
    return text
