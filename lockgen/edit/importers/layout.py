"""Lays out a draft as the text of a spec: it chooses each entry's table, and writes the tables."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import tomlkit
from packaging.ranges import VersionRange
from packaging.specifiers import SpecifierSet
from tomlkit.items import Item

from lockgen.base.names import MAIN_GROUP
from lockgen.base.toml import Document, KeyPath, Origin
from lockgen.base.variables import Expanded
from lockgen.base.wording import listed
from lockgen.edit.entry import Table
from lockgen.edit.importers.conditions import MINORS, marker_holds
from lockgen.edit.importers.draft import CONSTRAINTS, OVERRIDES, Dependency, Draft
from lockgen.edit.spec_text import entry_value, index_value, value_of
from lockgen.edit.starter import target_settings
from lockgen.spec.entries import TABLES
from lockgen.spec.model import Index
from lockgen.spec.targets import Target

Placed = dict[Table, list[Dependency]]
_ORDER = (*TABLES, CONSTRAINTS, OVERRIDES)


def allowed_minors(python: SpecifierSet) -> list[int]:
    """Return the minor versions of Python 3 of which the bound allows at least one release."""
    allowed = python.to_range()
    return [minor for minor in MINORS if not allowed.is_disjoint(_releases_of(minor))]


def _releases_of(minor: int) -> VersionRange:
    return SpecifierSet(f">=3.{minor},<3.{minor + 1}").to_range()


class Placement:
    """Chooses each entry's table. A table holds a name once, so duplicates are merged or split by target."""

    def __init__(self, draft: Draft, targets: Sequence[Target]) -> None:
        self._draft, self._targets = draft, targets
        self._by_name: dict[tuple[str, str, str], list[Dependency]] = {}
        editable = {(dep.entry.name, dep.entry.text("path")) for dep in draft.deps if dep.entry.fields.get("editable")}
        for written in draft.deps:
            dep = written
            if (dep.entry.name, dep.entry.text("path")) in editable and not dep.entry.fields.get("editable"):
                draft.note(dep.origin, f"{dep.entry.name} is editable here too, since a lock has it only once")
                dep = replace(dep, entry=dep.entry.changed(editable=True))
            group = MAIN_GROUP if dep.table in (CONSTRAINTS, OVERRIDES) else dep.group
            self._by_name.setdefault((dep.table, group, dep.entry.name), []).append(dep)

    def narrowed(self, python: SpecifierSet, in_use: str | None) -> SpecifierSet:
        """Narrow the Python range until every package has one bound throughout it, as a spec can hold only one.

        Of the possible ranges, the one with the version `in_use` wins, or else the newest.
        """
        conditional: list[Dependency] = []
        for found in self._by_name.values():
            if _must_evaluate_markers(found):
                conditional += found

        def where_applies(dep: Dependency, minor: int) -> list[bool]:
            return [marker_holds(dep.entry.text("marker"), target, minor) for target in self._targets]

        def all_answers(minor: int) -> list[list[bool]]:
            return [where_applies(dep, minor) for dep in conditional]

        # Within one run of consecutive Pythons, every marker gives the same answer.
        runs = [list(run) for _, run in groupby(allowed_minors(python), all_answers)]
        if len(runs) < 2:
            return python
        chosen = next((run for run in runs if in_use in [f"3.{minor}" for minor in run]), runs[-1])
        lower = [f">=3.{chosen[0]}"] if chosen is not runs[0] else []
        upper = [f"<3.{chosen[-1] + 1}"] if chosen is not runs[-1] else []
        kept = []
        for bound in python:
            is_replaced = (lower and ">" in bound.operator) or (upper and "<" in bound.operator)
            if not is_replaced:
                kept.append(str(bound))
        varying = []
        for dep in conditional:
            if any(where_applies(dep, run[0]) != where_applies(dep, chosen[0]) for run in runs):
                varying.append(dep.entry.name)
        names = listed(dict.fromkeys(varying))
        range_ = ",".join([*lower, *upper])
        self._draft.warn(
            None, f"python is narrowed to {range_}, since the bounds on {names} depend on it; --python picks another"
        )
        return SpecifierSet(",".join([*kept, *lower, *upper]))

    def tables(self, minor: int) -> Placed:
        """Return each table's entries. Markers are evaluated for `minor`, any Python of the narrowed range."""
        placed: Placed = {}
        for (kind, group, _), found in self._by_name.items():
            table = Table(kind, None if group == MAIN_GROUP else group)
            chosen = (
                self._place_bound(found, minor) if kind in (CONSTRAINTS, OVERRIDES) else self._place_entry(found, minor)
            )
            for target, dep in chosen.items():
                placed.setdefault(replace(table, target=target), []).append(dep)
        return placed

    def _place_entry(self, found: list[Dependency], minor: int) -> dict[str | None, Dependency]:
        """Return one package's entry for each target, or under the key None if all targets have the same."""
        evaluate = _must_evaluate_markers(found)

        def applies(dep: Dependency, target: Target) -> bool:
            return dep.is_for(target) and (not evaluate or marker_holds(dep.entry.text("marker"), target, minor))

        for dep in found:
            if not any(applies(dep, target) for target in self._targets):
                self._draft.not_carried(
                    dep.origin, dep.entry.name, "it is for a platform or a Python that the spec lacks"
                )
        chosen: dict[str | None, Dependency] = {}
        for target in self._targets:
            own = [dep for dep in found if applies(dep, target)]
            if own:
                chosen[target.name] = self._merged(map(_without_marker, own) if evaluate else own)
        first = next(iter(chosen.values()), None)
        if first and [dep.entry for dep in chosen.values()] == [first.entry] * len(self._targets):
            return {None: first}
        return chosen

    def _place_bound(self, found: list[Dependency], minor: int) -> dict[str | None, Dependency]:
        """Return one package's constraint or override, which a spec holds as one bound for all targets."""
        kept = []
        for dep in found:
            what = f"this line of {dep.entry.name}"
            if not all(marker_holds(dep.entry.text("marker"), target, minor) for target in self._targets):
                self._draft.not_carried(
                    dep.origin, what, f"[{dep.table}] apply to every target, and its marker does not"
                )
            elif dep.entry.is_direct or not dep.entry.text("version"):
                self._draft.not_carried(dep.origin, what, f"[{dep.table}] hold version bounds only")
            else:
                kept.append(replace(dep, entry=_without_marker(dep).entry.changed(extras=None)))
        return {None: self._merged(kept)} if kept else {}

    def _merged(self, found: Iterable[Dependency]) -> Dependency:
        """Join several lines about one package into one entry that meets all of their bounds."""
        first, *others = found
        entry = first.entry
        for other in others:
            for key in (entry.fields.keys() & other.entry.fields.keys()) - {"version", "extras"}:
                if entry.fields[key] != other.entry.fields[key]:
                    message = f"{entry.name} has another {key} at {first.origin}"
                    self._draft.fail(other.origin, message, "keep one of the two")
            if other.entry != entry:
                self._draft.note(other.origin, f"{entry.name} is also at {first.origin}; both apply")
            bounds = list(dict.fromkeys(filter(None, (entry.text("version"), other.entry.text("version")))))
            version = ",".join(f"({bound})" if "|" in bound and bounds[1:] else bound for bound in bounds)
            extras = tuple(sorted({*entry.extras, *other.entry.extras}))
            entry = entry.changed(**{**other.entry.fields, "version": version, "extras": extras})
        comment = next(filter(None, (dep.comment for dep in (first, *others))), "")
        return replace(first, entry=entry, comment=comment)


def _must_evaluate_markers(found: Sequence[Dependency]) -> bool:
    """Tell whether a spec cannot keep one package's markers: they differ, or are on a constraint."""
    markers = {dep.entry.text("marker") for dep in found}
    return len(markers) > 1 or (found[0].table in (CONSTRAINTS, OVERRIDES) and markers != {None})


def _without_marker(dep: Dependency) -> Dependency:
    return replace(dep, entry=dep.entry.changed(marker=None))


class Line(NamedTuple):
    """One key of an imported spec, with where it came from and its comment."""

    value: Item
    origin: Origin | None = None
    comment: str = ""


# The tables of a spec by their paths, in the order in which they are written. The top level's path is empty.
Tables = dict[tuple[str, ...], dict[str, Line]]


def spec_tables(draft: Draft, python: SpecifierSet, targets: Sequence[Target], placed: Placed) -> Tables:
    """Return all that the spec says, from which both `spec_document` and `spec_text` start."""
    tables: Tables = {(): {}}
    for key, value in _settings(draft, python).items():
        origin = draft.python[0][1] if key == "python" and draft.python else None
        if value is not None:
            tables[()][key] = Line(value_of(value), origin, draft.setting_comments.get(key, ""))
    for target in targets:
        settings = target_settings(target).items()
        tables["targets", target.name] = {
            key: Line(value_of(value), None, comment) for key, (value, comment) in settings
        }
    for table in sorted(placed, key=lambda table: (table.target or "", table.group or "", _ORDER.index(table.kind))):
        tables[tuple(table.path)] = {
            dep.entry.name: Line(entry_value(dep.entry.fields), dep.origin, dep.comment) for dep in placed[table]
        }
    own = {target.name: draft.env[target.platform] for target in targets}
    first = own[targets[0].name]
    shared = {name: value for name, value in first.items() if all(env.get(name) == value for env in own.values())}
    optional: Tables = {("env",): _variables(shared)}
    for name, variables in own.items():
        optional["targets", name, "env"] = _variables({key: variables[key] for key in variables if key not in shared})
    optional["tasks",] = _lines(draft.tasks)
    optional["verify",] = _lines(draft.checks)
    return tables | {path: lines for path, lines in optional.items() if lines}


def spec_document(path: Path, tables: Tables) -> Document:
    """Return the spec as the loader takes it. Each entry's origin is its line in the imported files."""
    data: dict[str, Any] = {}
    origins: dict[KeyPath, Origin] = {}
    for table_path, lines in tables.items():
        table = reduce(lambda parent, key: parent.setdefault(key, {}), table_path, data)
        table.update((key, line.value.unwrap()) for key, line in lines.items())
        origins.update(((*table_path, key), line.origin) for key, line in lines.items() if line.origin)
    return Document.of_data(path, data, origins)


def spec_text(draft: Draft, sources: Sequence[str], tables: Tables) -> str:
    """Return the spec as TOML. `sources` are named in its first line."""
    names = re.sub(r"[^\w .,+/'-]", "?", listed(dict.fromkeys(sources)))
    text = f"# Imported from {names}{'' if draft.of_folder else ', without the comments'}.\n"
    for path, lines in tables.items():
        text += f"\n[{tomlkit.key(path).as_string()}]\n" if path else ""
        for key, line in lines.items():
            text += _with_comment(f"{tomlkit.key(key).as_string()} = {line.value.as_string()}", line.comment)
    if draft.closing_comments:
        text += "\n" + "".join(_with_comment("", comment) for comment in draft.closing_comments)
    return text


def _with_comment(line: str, comment: str) -> str:
    """End a line of TOML. A comment may quote a file's name, so anything that could end the comment is replaced."""
    if not comment:
        return f"{line}\n"
    printable = "".join(character if character.isprintable() else "?" for character in comment)
    return f"{line}  # {printable}\n".lstrip()


def _settings(draft: Draft, python: SpecifierSet) -> dict[str, object]:
    indexes = list(draft.indexes)
    main = draft.default_index
    if main and (main.name or all(index.location != main.location for index in indexes)):
        indexes.append(main)
    return {
        "name": draft.name,
        "python": _python_text(python),
        "as-of": draft.as_of,
        "channels": draft.channels,
        "indexes": None if indexes == [Index("pypi")] else [index_value(index) for index in indexes],
        "find-links": list(draft.find_links) or None,
        "exclude-newer": draft.exclude_newer,
        "exclude": draft.exclude or None,
    }


def _python_text(python: SpecifierSet) -> str:
    minors = allowed_minors(python)
    if len(minors) == 1 and _releases_of(minors[0]).is_subset(python.to_range()):
        return f"3.{minors[0]}"
    return ",".join(sorted(map(str, python), key=lambda bound: (not bound.startswith(">"), bound))) or "*"


def _lines(values: Mapping[str, object]) -> dict[str, Line]:
    return {key: Line(value_of(value)) for key, value in values.items()}


def _variables(variables: Mapping[str, str]) -> dict[str, Line]:
    return _lines(
        {name: {"expand": str(value)} if isinstance(value, Expanded) else value for name, value in variables.items()}
    )
