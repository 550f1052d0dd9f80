"""pixi's manifest: pixi.toml, or the [tool.pixi] table of a pyproject.toml."""

from __future__ import annotations

import re
from dataclasses import replace

from lockgen.base.errors import InputError
from lockgen.base.toml import Value
from lockgen.base.wording import suggestion
from lockgen.edit.entry import CONDA, PYPI
from lockgen.edit.importers.draft import EVERYWHERE, OVERRIDES, Dependency, Draft, group_name
from lockgen.edit.importers.packages import (
    add_dependency,
    read_conda,
    read_exclude_newer,
    read_index_options,
    table_entry,
    texts,
    warn_of_unknown_keys,
)
from lockgen.spec.model import MAIN_GROUP

_CONDA_TABLES = ("build-dependencies", "host-dependencies", "dependencies")
_TARGET_KEYS = (*_CONDA_TABLES, "pypi-dependencies", "activation")
_FEATURE_KEYS = (*_TARGET_KEYS, "target", "system-requirements", "pypi-options", "channels", "platforms")
_WORKSPACE_KEYS = ("name", "channels", "platforms", "exclude-newer", "pypi-options", "requires-pixi")
# These describe the project, not its environment, so they are dropped without a warning.
_METADATA_KEYS = (
    *("version", "description", "authors", "license", "license-file"),
    *("readme", "homepage", "repository", "documentation"),
)


def read_pixi(draft: Draft, root: Value, group: str | None, environment: str | None) -> None:
    """The features of one environment are the main packages. The others become groups, where they can."""
    workspace = root["workspace"] if root["workspace"].given else root["project"]
    warn_of_unknown_keys(draft, root, (*_FEATURE_KEYS, "workspace", "project", "feature", "environments", "$schema"))
    warn_of_unknown_keys(draft, workspace, (*_WORKSPACE_KEYS, *_METADATA_KEYS))
    draft.set_name(workspace["name"].text())
    read_exclude_newer(draft, workspace["exclude-newer"])
    for item in workspace["platforms"].items():
        draft.add_platform(item.text() or "", item.origin)
    environments = root["environments"].table()
    if environment not in (None, "default", *environments):
        hint = suggestion(environment or "", {"default", *environments})
        raise InputError(f'{root.origin.file} has no environment "{environment}"', hint=hint)
    chosen = root["environments"][environment or "default"]
    included = texts(chosen["features"] if isinstance(chosen.raw, dict) else chosen)
    features = root["feature"].table()
    # The channels of an environment's features come before the workspace's.
    _channels(draft, [*(features[name] for name in included if name in features), workspace])
    _pypi_options(draft, workspace["pypi-options"])
    if chosen["no-default-feature"].flag(False):
        draft.note(chosen.origin, "the top-level dependencies are left out, as this environment asks")
    else:
        _feature(draft, root, group or MAIN_GROUP, is_main=True)
    for name, feature in features.items():
        warn_of_unknown_keys(draft, feature, _FEATURE_KEYS)
        if name in included:
            _feature(draft, feature, group or MAIN_GROUP, is_main=True)
        elif environment:
            draft.note(feature.origin, f"the feature {name} is left out, as the environment {environment} lacks it")
        elif feature["dependencies"]["python"].given or feature["system-requirements"].given:
            why = "it has its own Python or system; import an environment that has it with --environment"
            draft.not_carried(feature.origin, f"the feature {name}", why)
        else:
            _channels(draft, [feature])
            _feature(draft, feature, group_name(name), is_main=False)
    for name in () if environment else sorted(environments.keys() - {"default"}):
        draft.note(
            environments[name].origin, f"the environment {name} is not kept: `lockgen install --group` picks features"
        )


def _channels(draft: Draft, tables: list[Value]) -> None:
    def priority(item: Value) -> int:
        return -item["priority"].raw if isinstance(item["priority"].raw, int) else 0

    for item in sorted((item for table in tables for item in table["channels"].items()), key=priority):
        with draft.reading(item.origin):
            draft.add_channel((item["channel"] if isinstance(item.raw, dict) else item).text() or "", item.origin)


def _pypi_options(draft: Draft, options: Value) -> None:
    warn_of_unknown_keys(draft, options, ("index-url", "extra-index-urls", "find-links", "dependency-overrides"))
    read_index_options(draft, options, "extra-index-urls")
    for name, value in options["dependency-overrides"].table().items():
        with draft.reading(value.origin):
            add_dependency(draft, Dependency(OVERRIDES, table_entry(draft, name, value, _version(value)), value.origin))


def _feature(draft: Draft, feature: Value, group: str, *, is_main: bool) -> None:
    own = frozenset(texts(feature["platforms"])) or EVERYWHERE
    if is_main and own != EVERYWHERE:
        draft.platforms = [platform for platform in draft.platforms or sorted(own & EVERYWHERE) if platform in own]
    _pypi_options(draft, feature["pypi-options"])
    _system_requirements(draft, feature["system-requirements"])
    layers = [(feature, own & EVERYWHERE)]
    for selector, table in feature["target"].table().items():
        warn_of_unknown_keys(draft, table, _TARGET_KEYS)
        layers.append((table, own & _platforms_of(selector)))
    # In pixi a target's entry replaces the general one, but in a spec both apply. So the general one loses platforms.
    found: dict[tuple[str, str], list[Dependency]] = {}
    for table, platforms in sorted(layers, key=lambda layer: -len(layer[1])):
        for dep in _entries(draft, table, group):
            earlier = found.get((dep.table, dep.entry.name), [])
            narrowed = [replace(old, platforms=old.platforms - platforms) for old in earlier]
            found[dep.table, dep.entry.name] = [
                *(old for old in narrowed if old.platforms),
                replace(dep, platforms=platforms),
            ]
        activation = table["activation"]
        warn_of_unknown_keys(draft, activation, ("env",) if is_main else ())
        for name, value in activation["env"].table().items() if is_main else ():
            draft.set_variable(name, value.text() or "", value.origin, platforms)
    for dep in (dep for entries in found.values() for dep in entries):
        with draft.reading(dep.origin):
            add_dependency(draft, dep)


def _platforms_of(selector: str) -> frozenset[str]:
    families = {"unix": ("linux-", "osx-"), "macos": ("osx-",)}.get(selector, (f"{selector}-",))
    return frozenset(platform for platform in EVERYWHERE if platform == selector or platform.startswith(families))


def _entries(draft: Draft, table: Value, group: str) -> list[Dependency]:
    found = []
    for name, value in (pair for key in _CONDA_TABLES for pair in table[key].table().items()):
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
            entry = table_entry(draft, name, value, _version(value), ("index",))
            if url := value["index"].text():
                entry = entry.changed(index=draft.add_explicit_index(url, value.origin))
            found.append(Dependency(PYPI, entry, value.origin, group))
    return found


def _version(value: Value) -> str:
    return (value["version"] if isinstance(value.raw, dict) else value).text() or "*"


def _system_requirements(draft: Draft, table: Value) -> None:
    warn_of_unknown_keys(draft, table, ("libc", "macos", "cuda"))
    libc = table["libc"]["version"] if isinstance(table["libc"].raw, dict) else table["libc"]
    if table["libc"]["family"].text() not in (None, "glibc"):
        draft.not_carried(libc.origin, "system-requirements.libc", "lockgen locks for glibc only")
        libc = table["libc"]["none"]
    for floor, value in (("glibc", libc), ("macos", table["macos"]), ("cuda", table["cuda"])):
        if value.given:
            draft.floors[floor] = re.sub(r"^\d+$", r"\g<0>.0", str(value.raw))
