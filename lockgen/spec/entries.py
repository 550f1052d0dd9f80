"""This module reads a spec's dependency tables, its constraints and its overrides."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import cast

from packaging.markers import Marker
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import InvalidName, canonicalize_name

from lockgen.base.names import MAIN_GROUP
from lockgen.base.toml import Value
from lockgen.spec.addresses import is_exempt, read_direct
from lockgen.spec.interpreter import marker_environment
from lockgen.spec.model import OLDEST_PYTHON, CondaEntry, Index, PythonEntry, Source
from lockgen.spec.schema import (
    ANY_SOURCE_ENTRY_KEYS,
    BOUND_KEYS,
    CONDA_ENTRY_KEYS,
    GROUP_KEYS,
    GROUP_NAME,
    PYPI_ENTRY_KEYS,
    SOURCES,
    TOP_LEVEL_KEYS,
)
from lockgen.spec.targets import PLATFORMS, Target

# The names of the dependency tables, and every key that an entry in one of them may have.
TABLES = tuple(GROUP_KEYS)
ENTRY_KEYS = {*CONDA_ENTRY_KEYS, *ANY_SOURCE_ENTRY_KEYS}

_MISPLACED_KEY_HINTS = {
    "build": "only an entry of [conda-dependencies] has a build",
    "channel": "only an entry of [conda-dependencies] has a channel",
    "extras": "name the package in [dependencies] or [pypi-dependencies] too, and give the extras there",
    **dict.fromkeys(("branch", "tag", "rev"), 'did you mean "ref"?'),
    "source": "only an entry of [dependencies] has a source",
}


@dataclass(frozen=True)
class Repositories:
    """These are the spec's channels and indexes, which an entry may refer to by name."""

    channels: tuple[str, ...] = ()
    indexes: tuple[Index, ...] = ()


def read_entries(
    scope: Value, repositories: Repositories, *, per_target: bool
) -> tuple[list[PythonEntry], list[CondaEntry]]:
    """Return the Python and the conda entries of the top level or of one target, including its groups."""
    groups = scope["groups"].table()
    for name, table in groups.items():
        hint = f"a group's packages go in a table such as [groups.{name}.dependencies]"
        table.allow_only(GROUP_KEYS, dict.fromkeys(table.raw if isinstance(table.raw, dict) else (), hint))
        if name == MAIN_GROUP or not re.fullmatch(GROUP_NAME, name):
            table.report(f"a group's name has only lower-case letters, digits, '_' and '-', and is not {MAIN_GROUP}")
    python: list[PythonEntry] = []
    conda: list[CondaEntry] = []
    for group, tables in [(MAIN_GROUP, scope), *sorted(groups.items())]:
        for entry in _read_python_table(tables["dependencies"], ANY_SOURCE_ENTRY_KEYS, repositories):
            python.append(replace(entry, per_target=per_target, group=group))
        for entry in _read_python_table(tables["pypi-dependencies"], PYPI_ENTRY_KEYS, repositories):
            python.append(replace(entry, per_target=per_target, group=group, index_first=True))
        for conda_entry in _read_conda_table(tables["conda-dependencies"], repositories):
            conda.append(replace(conda_entry, per_target=per_target, group=group))
    return python, conda


def read_bounds(table: Value) -> tuple[PythonEntry, ...]:
    """Return the entries of `[constraints]` or `[overrides]`, which have only a name and a version bound."""
    bounds = []
    for name, value in _items_of_all_layers(table, _parse_python_name):
        specifier = _read_specifier(_version_of(value, BOUND_KEYS))
        bounds.append(PythonEntry(name, specifier, value.origin, is_exempt=is_exempt(value)))
    return tuple(sorted(bounds, key=str))


def read_names(value: Value) -> frozenset[str]:
    """Return a list of names of distributions or extras, normalised."""
    names = (item.parsed(_parse_python_name) for item in value.items())
    return frozenset(name for name in names if name)


def _read_conda_table(table: Value, repositories: Repositories) -> Iterator[CondaEntry]:
    hint = 'write a match spec such as "1.14.*", ">=1.14,<2" or "*"'
    for name, value in _items_of_all_layers(table, _parse_conda_name):
        version, build = _version_of(value, CONDA_ENTRY_KEYS).parsed(_parse_conda_bound, hint) or ("*", None)
        build = value["build"].parsed(_parse_build_pattern) or build
        channel = value["channel"].choice(repositories.channels)
        marker = value["marker"].parsed(parse_marker)
        yield CondaEntry(name, value.origin, version, build, channel, marker=marker, is_exempt=is_exempt(value))


def _read_python_table(table: Value, keys: Collection[str], repositories: Repositories) -> Iterator[PythonEntry]:
    indexes = {index.name or index.location: index for index in repositories.indexes}
    for name, value in _items_of_all_layers(table, _parse_python_name):
        specifier = _read_specifier(_version_of(value, keys))
        source = value["source"].choice(SOURCES) if "source" in keys else None
        index = indexes.get(value["index"].choice(indexes) or "")
        direct = read_direct(value)
        if (direct and (index or source)) or (index and source == "conda"):
            value.report("these keys name two different sources", "keep one of them")
        if (index or direct) and not source:
            # A package that is tied to an index or an address must not be replaced by a conda package of its name.
            source = "pypi"
        yield PythonEntry(
            name,
            specifier,
            value.origin,
            extras=read_names(value["extras"]),
            source=cast("Source | None", source),
            marker=value["marker"].parsed(parse_marker),
            index=index,
            direct=direct,
            is_exempt=is_exempt(value),
        )


def mentions_extra(marker: str) -> bool:
    """Return whether a PEP 508 marker depends on an extra or a dependency group."""
    return bool(re.search(r"\b(extras?|dependency_groups)\b", re.sub(r'"[^"]*"', "", marker)))


def parse_marker(text: str) -> Marker:
    """Parse a marker. It must give one answer for a whole minor version of Python, as the solve picks the patch."""
    marker = Marker(text)
    if mentions_extra(str(marker)):
        raise ValueError("a marker here cannot depend on an extra; use a group")
    for platform, minor in product(PLATFORMS, range(OLDEST_PYTHON[1], 20)):
        target = Target.default(platform)
        on_first_patch = marker.evaluate(marker_environment(target, f"3.{minor}.0"))
        on_late_patch = marker.evaluate(marker_environment(target, f"3.{minor}.99"))
        if on_first_patch != on_late_patch:
            raise ValueError("a marker here cannot tell patch releases of Python apart; use python_version")
    return marker


def _items_of_all_layers(table: Value, normalise: Callable[[str], str]) -> Iterator[tuple[str, Value]]:
    """Yield the entries of a table in a spec and in each of its bases. A package that several name has several."""
    for layer in table.layers:
        yield from _items_by_package(layer, normalise)


def _items_by_package(table: Value, normalise: Callable[[str], str]) -> Iterator[tuple[str, Value]]:
    """Yield each entry of one file's table with its normalised name, and report the keys that name no package."""
    seen: dict[str, Value] = {}
    for key, value in _join_dotted_names(table):
        # A key that is written below a table's header belongs to that table, which is easy to miss.
        is_misplaced = key in TOP_LEVEL_KEYS and isinstance(value.raw, list | bool)
        if is_misplaced or key in ("exclude-newer", "as-of"):
            value.report("this key is inside a dependency table", "move it above the first [table]")
            continue
        try:
            name = normalise(key.strip())
        except ValueError as error:
            value.report(str(error), _name_hint(key))
            continue
        if name == "python":
            value.report("Python is not a dependency here", 'set python = "3.11" above the first [table]')
        elif name in seen:
            value.report(f"this is the same package as line {seen[name].origin.line}", "keep one of the two")
        else:
            seen[name] = value
            yield name, value


def _join_dotted_names(table: Value) -> Iterator[tuple[str, Value]]:
    """Yield the entries, with `ruamel.yaml = "*"` read as one name although TOML makes it a nested table."""
    for key, value in table.table().items():
        if isinstance(value.raw, dict) and value.raw and not any(map(_resembles_entry_key, value.raw)):
            yield from ((f"{key}.{rest}", inner) for rest, inner in _join_dotted_names(value))
        else:
            yield key, value


def _resembles_entry_key(key: str) -> bool:
    import difflib

    is_another_tools_key = key in ("branch", "tag", "rev", "optional")
    return is_another_tools_key or bool(difflib.get_close_matches(key.lower(), ENTRY_KEYS, cutoff=0.8))


def _name_hint(key: str) -> str | None:
    """Say how to write a name that is in pip's form `name[extra]` or in conda's form `channel::name`."""
    match = re.fullmatch(r"([\w.-]+)\[(.+)\]", key.strip())
    if match:
        extras = ", ".join(f'"{extra.strip()}"' for extra in match[2].split(","))
        return f'write {match[1]} = {{ version = "*", extras = [{extras}] }}'
    match = re.fullmatch(r"(.+)::(.+)", key.strip())
    if match:
        return f'write {match[2]} = {{ channel = "{match[1]}" }} in [conda-dependencies]'
    return None


def _version_of(entry: Value, keys: Collection[str]) -> Value:
    """Return the version bound of an entry, which is a plain string or a table with only these keys."""
    if not isinstance(entry.raw, dict):
        return entry
    entry.allow_only(keys, _MISPLACED_KEY_HINTS)
    return entry["version"]


def _parse_python_name(text: str) -> str:
    try:
        return canonicalize_name(text, validate=True)
    except InvalidName:
        raise ValueError(f'"{text}" is not a valid name') from None


def _parse_conda_name(text: str) -> str:
    if text.startswith("__"):
        raise ValueError("virtual packages come from the target: set glibc, macos or cuda there")
    if not re.fullmatch(r"[a-z0-9_][a-z0-9_.-]*", text.lower()):
        raise ValueError(f'"{text}" is not a valid conda package name')
    return text.lower()


def _read_specifier(value: Value) -> SpecifierSet:
    text = (value.text() or "").strip()
    try:
        return SpecifierSet("" if text == "*" else text)
    except InvalidSpecifier:
        bare = re.fullmatch(r"=?\s*(v?\d[\w.+!*]*)", text)
        hint = f'did you mean "=={bare[1]}"?' if bare else 'write a bound such as ">=1.2,<2", "==1.2.*" or "*"'
        value.report(f'"{text}" is not a PEP 440 version bound', hint)
        return SpecifierSet()


def _parse_conda_bound(text: str) -> tuple[str, str | None]:
    """Return the version and the build of a match spec that is written without its name."""
    if text in ("", "*"):
        return "*", None
    from rattler import MatchSpec
    from rattler.exceptions import InvalidMatchSpecError

    try:
        if not re.fullmatch(r"[\w.*+!<>=~,|() ]+", text):
            raise InvalidMatchSpecError(text)
        parsed = MatchSpec(f"package {text}")
    except InvalidMatchSpecError:
        raise ValueError(f'"{text}" is not a conda version bound') from None
    return parsed.version or "*", parsed.build


def _parse_build_pattern(text: str) -> str:
    if not re.fullmatch(r"[\w.+*]+", text):
        raise ValueError(f'"{text}" is not a build string or a pattern such as "nompi*"')
    return text
