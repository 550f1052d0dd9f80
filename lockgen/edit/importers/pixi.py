"""Reads pixi's manifest: pixi.toml, or the [tool.pixi] table of a pyproject.toml."""

from __future__ import annotations

import re
from dataclasses import replace
from itertools import chain

from packaging.utils import canonicalize_name
from rattler import Version, VersionSpec
from rattler.exceptions import InvalidVersionError, InvalidVersionSpecError

from lockgen.base.errors import InputError
from lockgen.base.names import MAIN_GROUP
from lockgen.base.toml import Value
from lockgen.base.variables import Expanded
from lockgen.base.wording import suggestion
from lockgen.edit.entry import CONDA, PYPI, Entry
from lockgen.edit.importers.draft import CONSTRAINTS, EVERYWHERE, OVERRIDES, Dependency, Draft, group_name
from lockgen.edit.importers.packages import (
    add_dependency,
    conda_to_pep_440,
    read_conda,
    read_exclude_newer,
    read_index_options,
    read_table_entry,
    text_list,
    warn_of_unknown_keys,
)
from lockgen.edit.importers.pixi_tasks import read_pixi_tasks

_CONDA_TABLES = ("build-dependencies", "host-dependencies", "dependencies")
_TARGET_KEYS = (*_CONDA_TABLES, "pypi-dependencies", "constraints", "activation", "tasks")
_FEATURE_KEYS = (*_TARGET_KEYS, "target", "system-requirements", "pypi-options", "channels", "platforms")
_ENVIRONMENT_KEYS = ("features", "solve-group", "no-default-feature")
_WORKSPACE_KEYS = ("name", "channels", "platforms", "exclude-newer", "pypi-options", "requires-pixi")
# These describe the project, not its environment, so they are dropped without a warning.
_METADATA_KEYS = (
    *("version", "description", "authors", "license", "license-file"),
    *("readme", "homepage", "repository", "documentation"),
)


def read_pixi(draft: Draft, root: Value, group: str | None, environment: str | None) -> None:
    """Add a manifest to the draft. One environment gives the main packages, and other features become groups."""
    workspace = root["workspace"] if root["workspace"].given else root["project"]
    warn_of_unknown_keys(draft, root, (*_FEATURE_KEYS, "workspace", "project", "feature", "environments", "$schema"))
    warn_of_unknown_keys(draft, workspace, (*_WORKSPACE_KEYS, *_METADATA_KEYS))
    draft.set_name(workspace["name"].text())
    read_exclude_newer(draft, workspace["exclude-newer"])
    environments = root["environments"].table()
    if environment not in (None, "default", *environments):
        hint = suggestion(environment or "", {"default", *environments})
        raise InputError(f'{root.origin.file} has no environment "{environment}"', hint=hint)
    features = root["feature"].table()
    for feature in features.values():
        warn_of_unknown_keys(draft, feature, _FEATURE_KEYS)
    members = {}
    for name, value in environments.items():
        members[name] = text_list(value["features"] if isinstance(value.raw, dict) else value)
        if isinstance(value.raw, dict):
            warn_of_unknown_keys(draft, value, (*_FEATURE_KEYS, *_ENVIRONMENT_KEYS))
            # What is written inside an environment is a feature that only it has.
            if any(value[key].given for key in _FEATURE_KEYS):
                own = f"{name}-environment" if name in features else name
                members[name].append(own)
                features[own] = value
    chosen, included = root["environments"][environment or "default"], members.get(environment or "default", [])
    main = [features[name] for name in included if name in features]
    # The channels of an environment's features come before the workspace's.
    _read_channels(draft, [*main, workspace])
    _read_pypi_options(draft, workspace["pypi-options"])
    if chosen["no-default-feature"].flag(False):
        draft.note(chosen.origin, "the top-level dependencies are left out, as this environment asks")
    else:
        main.insert(0, root)
    aliases = _read_platforms(draft, workspace, main)
    for feature in main:
        _read_feature(draft, feature, group or MAIN_GROUP, aliases, is_main=True)
    others = {name: feature for name, feature in features.items() if name not in included}
    if environment:
        read_pixi_tasks(draft, main)
        for name, feature in others.items():
            draft.note(feature.origin, f"the feature {name} is left out, as the environment {environment} lacks it")
        return
    machines = {item["name"].text() or "" for item in workspace["platforms"].items()} - EVERYWHERE
    apart = {
        name for name, feature in others.items() if _needs_own_environment(feature, [*main, *others.values()], machines)
    }
    read_pixi_tasks(draft, [*main, *(feature for name, feature in others.items() if name not in apart)])
    for name, feature in others.items():
        if name not in apart:
            _read_channels(draft, [feature])
            _read_feature(draft, feature, group_name(name), aliases, is_main=False)
        elif not any(name in names for names in members.values()):
            draft.not_carried(
                feature.origin, f"the feature {name}", "it cannot go with the rest, and no environment has it"
            )
    for name in sorted(environments.keys() - {"default"}):
        if apart.intersection(members[name]):
            draft.exclusive.append(name)
        else:
            draft.note(
                environments[name].origin,
                f"the environment {name} is not kept: `lockgen install --group` picks features",
            )


def _read_platforms(draft: Draft, workspace: Value, features: list[Value]) -> dict[str, str]:
    """Add the platforms that these features allow. Return the conda platform behind each of pixi's names."""
    aliases: dict[str, str] = {}
    for item in workspace["platforms"].items():
        is_table = isinstance(item.raw, dict)
        platform = (item["platform"].text() or item["name"].text() if is_table else item.text()) or ""
        name = item["name"].text() or platform
        restrictions = [_platform_names(feature) for feature in features if feature["platforms"].given]
        if is_table and any(name not in allowed and platform not in allowed for allowed in restrictions):
            continue
        if platform in aliases.values():
            draft.not_carried(
                item.origin, f"the platform {name}", f"an import has one target for {platform}; add the other by hand"
            )
            continue
        aliases[name] = platform
        draft.add_platform(platform, item.origin)
        if is_table:
            warn_of_unknown_keys(draft, item, ("name", "platform", "glibc", "macos", "cuda"))
            draft.own_floors[platform] = _floors({key: item[key] for key in ("glibc", "macos", "cuda")})
    return aliases


def _platform_names(feature: Value) -> list[str]:
    items = feature["platforms"].one_or_more()
    return [(item["platform"] if isinstance(item.raw, dict) else item).text() or "" for item in items]


def _needs_own_environment(feature: Value, others: list[Value], named_machines: set[str]) -> bool:
    """Tell whether a feature cannot be a group, because all groups share one Python, system and lock."""

    if feature["dependencies"]["python"].given or feature["system-requirements"].given:
        return True
    if not named_machines.isdisjoint(_platform_names(feature)):
        return True
    own = _packages_of(feature)
    for other in others:
        shared = {key: value for key, value in _packages_of(other).items() if key in own}
        if other is not feature and any(_entries_conflict(own[key], value) for key, value in shared.items()):
            return True
    return False


def _packages_of(feature: Value) -> dict[tuple[bool, str], Value]:
    """Return a feature's entries and constraints, keyed by whether each is from PyPI and by its name."""
    found = {}
    for key in ("dependencies", "pypi-dependencies", "constraints"):
        for name, value in feature[key].table().items():
            found[key == "pypi-dependencies", name] = value
    return found


def _entries_conflict(first: Value, second: Value) -> bool:
    for key in ("build", "channel", "index", "git", "url", "path"):
        if first[key].raw and second[key].raw and first[key].raw != second[key].raw:
            return True
    return _are_disjoint(_version(first), _version(second))


def _are_disjoint(first: str, second: str) -> bool:
    """Tell whether no version meets two bounds. They may use conda's syntax, which `packaging.ranges` cannot read.

    If two ranges overlap, they do so at or just above a version that one of them names, so only those are tried.
    """
    named = re.findall(r"\d+(?:\.\d+)*", f"{first} {second} 0")
    try:
        first_bound, second_bound = VersionSpec(first), VersionSpec(second)
        probes = [Version(version + step) for version in named for step in ("", ".0.0.1", ".9999")]
    except (InvalidVersionSpecError, InvalidVersionError):
        return False
    return not any(first_bound.matches(probe) and second_bound.matches(probe) for probe in probes)


def _read_channels(draft: Draft, tables: list[Value]) -> None:
    def priority(item: Value) -> int:
        return -item["priority"].raw if isinstance(item["priority"].raw, int) else 0

    for item in sorted(chain.from_iterable(table["channels"].items() for table in tables), key=priority):
        with draft.reading(item.origin):
            draft.add_channel((item["channel"] if isinstance(item.raw, dict) else item).text() or "", item.origin)


def _read_pypi_options(draft: Draft, options: Value) -> None:
    warn_of_unknown_keys(draft, options, ("index-url", "extra-index-urls", "find-links", "dependency-overrides"))
    read_index_options(draft, options, "extra-index-urls")
    for name, value in options["dependency-overrides"].table().items():
        with draft.reading(value.origin):
            add_dependency(
                draft, Dependency(OVERRIDES, read_table_entry(draft, name, value, _version(value)), value.origin)
            )


def _read_feature(draft: Draft, feature: Value, group: str, aliases: dict[str, str], *, is_main: bool) -> None:
    own = frozenset(aliases.get(name, name) for name in _platform_names(feature)) or EVERYWHERE
    if is_main and own != EVERYWHERE:
        draft.platforms = [platform for platform in draft.platforms or sorted(own & EVERYWHERE) if platform in own]
    _read_pypi_options(draft, feature["pypi-options"])
    _read_system_requirements(draft, feature["system-requirements"])
    layers = [(feature, own & EVERYWHERE)]
    for selector, table in feature["target"].table().items():
        warn_of_unknown_keys(draft, table, _TARGET_KEYS)
        layers.append((table, own & _platforms_of(aliases.get(selector, selector))))
    # In pixi a target's entry replaces the general one, but in a spec both apply. So the general one loses platforms.
    found: dict[tuple[str, str], list[Dependency]] = {}
    for table, platforms in sorted(layers, key=lambda layer: -len(layer[1])):
        for dep in _read_entries(draft, table, group):
            earlier = found.get((dep.table, dep.entry.name), [])
            narrowed = [replace(old, platforms=old.platforms - platforms) for old in earlier]
            found[dep.table, dep.entry.name] = [
                *(old for old in narrowed if old.platforms),
                replace(dep, platforms=platforms),
            ]
        activation = table["activation"]
        warn_of_unknown_keys(draft, activation, ("env",) if is_main else ())
        for name, value in activation["env"].table().items() if is_main else ():
            text = value.text() or ""
            # pixi lets the shell fill in variables, but its own are not set here.
            expands = "$" in text and "PIXI_" not in text and Expanded(text).is_valid
            draft.set_variable(name, Expanded(text) if expands else text, value.origin, platforms)
    for dep in chain.from_iterable(found.values()):
        with draft.reading(dep.origin):
            add_dependency(draft, dep)
    for table, platforms in layers:
        for name, value in table["constraints"].table().items():
            with draft.reading(value.origin):
                _add_constraint(draft, read_conda(draft, f"{name} {_version(value)}", value.origin), value, platforms)


def _add_constraint(draft: Draft, entry: Entry, value: Value, platforms: frozenset[str]) -> None:
    """Add pixi's constraint on a conda package to the entry of that name, or else to `[constraints]`."""
    named = [dep for dep in draft.deps if (dep.table, dep.entry.name) == (CONDA, entry.name)]
    bound = entry.text("version") or ""
    if named or entry.name == "python":
        for group in {dep.group for dep in named} or [MAIN_GROUP]:
            where = platforms & frozenset().union(*(dep.platforms for dep in named if dep.group == group))
            add_dependency(draft, Dependency(CONDA, entry, value.origin, group, where))
    elif platforms != EVERYWHERE or re.search(r"[|(]", bound) or not bound:
        draft.not_carried(
            value.origin, f"the constraint on {entry.name}", "[constraints] hold one range, for all targets"
        )
    else:
        draft.note(value.origin, f"this holds only if {entry.name} is also the name of a Python distribution")
        as_distribution = Entry.of(canonicalize_name(entry.name), version=str(conda_to_pep_440(bound)))
        add_dependency(draft, Dependency(CONSTRAINTS, as_distribution, value.origin))


def _platforms_of(selector: str) -> frozenset[str]:
    families = {"unix": ("linux-", "osx-"), "macos": ("osx-",)}.get(selector, (f"{selector}-",))
    return frozenset(platform for platform in EVERYWHERE if platform == selector or platform.startswith(families))


def _read_entries(draft: Draft, table: Value, group: str) -> list[Dependency]:
    found = []
    for name, value in chain.from_iterable(table[key].table().items() for key in _CONDA_TABLES):
        with draft.reading(value.origin):
            if any(value[key].given for key in ("path", "git", "url")):
                raise ValueError(
                    f"{name} is a conda package from a file or from source; put it in a channel, or write a recipe"
                )
            if isinstance(value.raw, dict):
                warn_of_unknown_keys(draft, value, ("version", "build", "channel"))
            entry = read_conda(draft, f"{name} {_version(value)}", value.origin)
            entry = entry.changed(build=value["build"].text() or entry.text("build"), channel=value["channel"].text())
            found.append(Dependency(CONDA, entry, value.origin, group))
    for name, value in table["pypi-dependencies"].table().items():
        with draft.reading(value.origin):
            entry = read_table_entry(draft, name, value, _version(value), ("index",))
            if url := value["index"].text():
                entry = entry.changed(index=draft.add_explicit_index(url, value.origin))
            found.append(Dependency(PYPI, entry, value.origin, group))
    return found


def _version(value: Value) -> str:
    return (value["version"] if isinstance(value.raw, dict) else value).text() or "*"


def _read_system_requirements(draft: Draft, table: Value) -> None:
    warn_of_unknown_keys(draft, table, ("libc", "macos", "cuda"))
    libc = table["libc"]["version"] if isinstance(table["libc"].raw, dict) else table["libc"]
    if table["libc"]["family"].text() not in (None, "glibc"):
        draft.not_carried(libc.origin, "system-requirements.libc", "lockgen locks for glibc only")
        libc = table["libc"]["none"]
    draft.floors.update(_floors({"glibc": libc, "macos": table["macos"], "cuda": table["cuda"]}))


def _floors(values: dict[str, Value]) -> dict[str, str]:
    versions = {key: value["driver"] if isinstance(value.raw, dict) else value for key, value in values.items()}
    return {key: re.sub(r"^\d+$", r"\g<0>.0", str(value.raw)) for key, value in versions.items() if value.given}
