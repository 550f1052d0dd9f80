"""The text of an imported spec."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import tomlkit
from packaging.specifiers import SpecifierSet

from lockgen.base.toml import Origin
from lockgen.base.wording import listed
from lockgen.edit.importers.draft import CONSTRAINTS, OVERRIDES, Draft
from lockgen.edit.importers.placement import Placed, allowed_minors
from lockgen.edit.spec_text import entry_value
from lockgen.edit.starter import settings_text, target_table
from lockgen.spec.entries import TABLES
from lockgen.spec.model import Index
from lockgen.spec.targets import Target

_ORDER = (*TABLES, CONSTRAINTS, OVERRIDES)


def spec_text(
    draft: Draft, sources: Sequence[Path], python: SpecifierSet, targets: Sequence[Target], placed: Placed
) -> tuple[str, dict[int, Origin]]:
    """The spec, and for the lines that came from an imported file, where."""
    origins: dict[int, Origin] = {}
    names = re.sub(r"[^\w .,+-]", "?", listed(dict.fromkeys(path.name for path in sources)))
    text = f"# Imported from {names}, without the comments.\n" + settings_text({"name": draft.name})
    if draft.python:
        origins[text.count("\n") + 1] = draft.python[0][1]
    text += settings_text(_settings(draft, python))
    text += "".join(f"\n{target_table(target)}" for target in targets)
    for table in sorted(placed, key=lambda table: (table.target or "", table.group or "", _ORDER.index(table.kind))):
        text += _header(table.path)
        for wanted in placed[table]:
            origins[text.count("\n") + 1] = wanted.origin
            text += f"{tomlkit.key(wanted.entry.name).as_string()} = {entry_value(wanted.entry.fields).as_string()}\n"
    own = {target.name: draft.env[target.platform] for target in targets}
    shared = {
        name: value
        for name, value in own[targets[0].name].items()
        if all(env.get(name) == value for env in own.values())
    }
    text += _variables(("env",), shared)
    for name, variables in own.items():
        text += _variables(("targets", name, "env"), {key: variables[key] for key in variables if key not in shared})
    return text, origins


def _settings(draft: Draft, python: SpecifierSet) -> dict[str, object]:
    indexes = list(draft.indexes)
    if (last := draft.default_index) and not any(
        index.location == last.location and not last.name for index in indexes
    ):
        indexes.append(last)
    return {
        "python": _python(python),
        "channels": draft.channels,
        "indexes": None if indexes == [Index("pypi")] else [_index(index) for index in indexes],
        "find-links": draft.find_links or None,
        "exclude-newer": draft.exclude_newer,
        "exclude": draft.exclude or None,
    }


def _python(python: SpecifierSet) -> str:
    minors = allowed_minors(python)
    if len(minors) == 1 and all(python.contains(f"3.{minors[0]}.{patch}") for patch in range(40)):
        return f"3.{minors[0]}"
    return ",".join(sorted(map(str, python), key=lambda bound: (not bound.startswith(">"), bound))) or "*"


def _index(index: Index) -> object:
    if not index.name and not index.explicit:
        return index.location
    return {
        key: value
        for key, value in (("name", index.name), ("url", index.location), ("explicit", index.explicit))
        if value
    }


def _header(path: Sequence[str]) -> str:
    return f"\n[{tomlkit.key(path).as_string()}]\n"


def _variables(path: Sequence[str], variables: Mapping[str, str]) -> str:
    return _header(path) + settings_text(variables) if variables else ""
