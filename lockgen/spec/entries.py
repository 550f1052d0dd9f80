"""Reading the dependency tables, the constraints and the overrides."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import cast

from packaging.markers import Marker
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import InvalidName, canonicalize_name

from lockgen.base.toml import Value
from lockgen.spec.addresses import DIRECT_KEYS, read_direct
from lockgen.spec.interpreter import marker_environment
from lockgen.spec.model import MAIN_GROUP, OLDEST_PYTHON, CondaEntry, Index, PythonEntry, Source
from lockgen.spec.targets import PLATFORMS, Target

TABLES = ("dependencies", "conda-dependencies", "pypi-dependencies")

_CONDA_KEYS = ("version", "build", "channel", "marker")
_PYPI_KEYS = ("version", "extras", "marker", "index", *DIRECT_KEYS)
ENTRY_KEYS = {*_CONDA_KEYS, *_PYPI_KEYS, "source"}
_MISPLACED = {
    "build": "only an entry of [conda-dependencies] has a build",
    "channel": "only an entry of [conda-dependencies] has a channel",
    "extras": "name the package in [dependencies] or [pypi-dependencies] too, and give the extras there",
    **dict.fromkeys(("branch", "tag", "rev"), 'did you mean "ref"?'),
    "source": "only an entry of [dependencies] has a source",
}
_GROUP_HINT = "a group's packages go in a table such as [groups.{}.dependencies]"
# A key written below a table header belongs to that table, which is easy to miss.
_TOP_LEVEL_KEYS = (
    "channels",
    "exclude-newer",
    "as-of",
    "find-links",
    "indexes",
    "prefer",
    "align",
    "exclude",
    "allow-build",
)


@dataclass(frozen=True)
class Repositories:
    """The spec's channels and indexes, which an entry may refer to by name."""

    channels: tuple[str, ...] = ()
    indexes: tuple[Index, ...] = ()


def read_scope(
    scope: Value, repositories: Repositories, *, per_target: bool
) -> tuple[list[PythonEntry], list[CondaEntry]]:
    """The entries of the top level or of one target, with those of its groups."""
    python: list[PythonEntry] = []
    conda: list[CondaEntry] = []
    groups = scope["groups"].table()
    for name, table in groups.items():
        table.allow_only(
            TABLES, dict.fromkeys(table.raw if isinstance(table.raw, dict) else (), _GROUP_HINT.format(name))
        )
        if name == MAIN_GROUP or not re.fullmatch(r"[a-z0-9][a-z0-9_-]*", name):
            table.report(f"a group's name has only lower-case letters, digits, '_' and '-', and is not {MAIN_GROUP}")
    for group, tables in [(MAIN_GROUP, scope), *sorted(groups.items())]:
        either = _python_table(tables["dependencies"], (*_PYPI_KEYS, "source"), repositories)
        pypi = _python_table(tables["pypi-dependencies"], _PYPI_KEYS, repositories)
        python += [replace(entry, per_target=per_target, group=group) for entry in either]
        python += [replace(entry, per_target=per_target, group=group, index_first=True) for entry in pypi]
        conda += [
            replace(entry, per_target=per_target, group=group)
            for entry in _conda_table(tables["conda-dependencies"], repositories)
        ]
    return python, conda


def bounds(table: Value) -> tuple[PythonEntry, ...]:
    """`[constraints]` or `[overrides]`."""
    return tuple(sorted(_python_table(table, ("version",), Repositories()), key=str))


def names(value: Value) -> frozenset[str]:
    return frozenset(filter(None, (item.parsed(_python_name) for item in value.items())))


def _conda_table(table: Value, repositories: Repositories) -> Iterator[CondaEntry]:
    for name, value in (pair for layer in table.layers for pair in _named(layer, _conda_name)):
        bound = _version_of(value, _CONDA_KEYS).parsed(
            _conda_bound, 'write a match spec such as "1.14.*", ">=1.14,<2" or "*"'
        )
        version, build = bound or ("*", None)
        build = value["build"].parsed(_build_pattern) or build
        channel = value["channel"].choice(repositories.channels)
        yield CondaEntry(name, value.origin, version, build, channel, marker=value["marker"].parsed(_marker))


def _python_table(table: Value, keys: Collection[str], repositories: Repositories) -> Iterator[PythonEntry]:
    indexes = {index.name or index.location: index for index in repositories.indexes}
    for name, value in (pair for layer in table.layers for pair in _named(layer, _python_name)):
        entry = PythonEntry(name, _specifier(_version_of(value, keys)), value.origin)
        if "extras" not in keys:
            yield entry
            continue
        source = value["source"].choice(("conda", "pypi", "recipe")) if "source" in keys else None
        index = indexes.get(value["index"].choice(indexes) or "")
        direct = read_direct(value)
        if (direct and (index or source)) or (index and source == "conda"):
            value.report("these keys name two different sources", "keep one of them")
        yield replace(
            entry,
            extras=names(value["extras"]),
            # Tying a package to an index or an address means that no conda namesake may stand in.
            source=cast("Source | None", source or ("pypi" if index or direct else None)),
            marker=value["marker"].parsed(_marker),
            index=index,
            direct=direct,
        )


def mentions_extra(marker: str) -> bool:
    return bool(re.search(r"\b(extras?|dependency_groups)\b", re.sub(r'"[^"]*"', "", marker)))


def _marker(text: str) -> Marker:
    """A marker that gives one answer for a whole minor version of Python, since the solve picks the patch."""
    marker = Marker(text)
    if mentions_extra(str(marker)):
        raise ValueError("a marker here cannot depend on an extra; use a group")
    for platform, minor in product(PLATFORMS, range(OLDEST_PYTHON[1], 20)):
        target = Target.default(platform)
        if len({marker.evaluate(marker_environment(target, f"3.{minor}.{patch}")) for patch in (0, 99)}) > 1:
            raise ValueError("a marker here cannot tell patch releases of Python apart; use python_version")
    return marker


def _named(table: Value, normalise: Callable[[str], str]) -> Iterator[tuple[str, Value]]:
    seen: dict[str, Value] = {}
    for key, value in _undotted(table):
        if key in _TOP_LEVEL_KEYS and not isinstance(value.raw, str | dict):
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


def _undotted(table: Value) -> Iterator[tuple[str, Value]]:
    """The entries, with `ruamel.yaml = "*"` read as one name although TOML makes it a nested table."""
    for key, value in table.table().items():
        if isinstance(value.raw, dict) and value.raw and not any(map(_is_entry_key, value.raw)):
            yield from ((f"{key}.{rest}", inner) for rest, inner in _undotted(value))
        else:
            yield key, value


def _is_entry_key(key: str) -> bool:
    import difflib

    return key in ("branch", "tag", "rev", "optional") or bool(
        difflib.get_close_matches(key.lower(), ENTRY_KEYS, cutoff=0.8)
    )


def _name_hint(key: str) -> str | None:
    if match := re.fullmatch(r"([\w.-]+)\[(.+)\]", key.strip()):
        extras = ", ".join(f'"{extra.strip()}"' for extra in match[2].split(","))
        return f'write {match[1]} = {{ version = "*", extras = [{extras}] }}'
    if match := re.fullmatch(r"(.+)::(.+)", key.strip()):
        return f'write {match[2]} = {{ channel = "{match[1]}" }} in [conda-dependencies]'
    return None


def _version_of(entry: Value, keys: Collection[str]) -> Value:
    if not isinstance(entry.raw, dict):
        return entry
    entry.allow_only(keys, _MISPLACED)
    return entry["version"]


def _python_name(text: str) -> str:
    try:
        return canonicalize_name(text, validate=True)
    except InvalidName:
        raise ValueError(f'"{text}" is not a valid name') from None


def _conda_name(text: str) -> str:
    if text.startswith("__"):
        raise ValueError("virtual packages come from the target: set glibc, macos or cuda there")
    if not re.fullmatch(r"[a-z0-9_][a-z0-9_.-]*", text.lower()):
        raise ValueError(f'"{text}" is not a valid conda package name')
    return text.lower()


def _specifier(value: Value) -> SpecifierSet:
    text = (value.text() or "").strip()
    try:
        return SpecifierSet("" if text == "*" else text)
    except InvalidSpecifier:
        bare = re.fullmatch(r"=?\s*(v?\d[\w.+!*]*)", text)
        hint = f'did you mean "=={bare[1]}"?' if bare else 'write a bound such as ">=1.2,<2", "==1.2.*" or "*"'
        value.report(f'"{text}" is not a PEP 440 version bound', hint)
        return SpecifierSet()


def _conda_bound(text: str) -> tuple[str, str | None]:
    """The version and the build of a match spec without its name."""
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


def _build_pattern(text: str) -> str:
    if not re.fullmatch(r"[\w.+*]+", text):
        raise ValueError(f'"{text}" is not a build string or a pattern such as "nompi*"')
    return text
