"""Reading the three dependency tables and the constraints."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from typing import cast

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import InvalidName, canonicalize_name

from lockgen.spec.model import CondaEntry, PythonEntry, Source
from lockgen.toml.document import Value

TABLES = ("dependencies", "conda-dependencies", "pypi-dependencies")

_CONDA_KEYS = ("version", "build", "channel")
_PYPI_KEYS = ("version", "extras")
_ENTRY_KEYS = {*_CONDA_KEYS, *_PYPI_KEYS, "source"}
_MISPLACED = {
    "build": "only an entry of [conda-dependencies] has a build",
    "channel": "only an entry of [conda-dependencies] has a channel",
    "extras": "name the package in [dependencies] or [pypi-dependencies] too, and give the extras there",
    "source": "only an entry of [dependencies] has a source",
}
# A key written below a table header belongs to that table, which is easy to miss.
_TOP_LEVEL_KEYS = ("channels", "exclude-newer", "find-links", "indexes", "prefer", "align")


def python_entries(scope: Value, *, per_target: bool) -> list[PythonEntry]:
    either = _python_table(scope["dependencies"], (*_PYPI_KEYS, "source"))
    index = _python_table(scope["pypi-dependencies"], _PYPI_KEYS)
    return [
        *(replace(entry, per_target=per_target) for entry in either),
        *(replace(entry, per_target=per_target, index_first=True) for entry in index),
    ]


def constraints(table: Value) -> list[PythonEntry]:
    return list(_python_table(table, ("version",)))


def conda_entries(scope: Value, channels: Collection[str], *, per_target: bool) -> list[CondaEntry]:
    entries = []
    for name, value in _named(scope["conda-dependencies"], _conda_name):
        bound = _version_of(value, _CONDA_KEYS).parsed(
            _conda_bound, 'write a match spec such as "1.14.*", ">=1.14,<2" or "*"'
        )
        version, build = bound or ("*", None)
        build = value["build"].parsed(_build_pattern) or build
        entries.append(CondaEntry(name, value.origin, version, build, value["channel"].choice(channels), per_target))
    return entries


def _python_table(table: Value, keys: Collection[str]) -> Iterator[PythonEntry]:
    for name, value in _named(table, _python_name):
        specifier = _specifier(_version_of(value, keys))
        extras = (item.parsed(_python_name) for item in value["extras"].items())
        source = value["source"].choice(("conda", "pypi")) if "source" in keys else None
        yield PythonEntry(name, specifier, value.origin, frozenset(filter(None, extras)), cast("Source | None", source))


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

    other_tools = ("path", "git", "url", "editable", "index", "marker", "markers", "optional")
    return key in other_tools or bool(difflib.get_close_matches(key.lower(), _ENTRY_KEYS, cutoff=0.8))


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
