"""Reads pyproject.toml: the standard tables, and those of Poetry, uv, setuptools, Flit, PDM, Hatch and conda-lock."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from lockgen.base.errors import InputError
from lockgen.base.names import MAIN_GROUP
from lockgen.base.toml import Value
from lockgen.base.wording import listed, suggestion
from lockgen.declared.poetry import poetry_bound, poetry_markers
from lockgen.edit.entry import CONDA, EITHER, PYPI, Entry
from lockgen.edit.importers.conditions import ALWAYS, Condition, all_of, marker_holds
from lockgen.edit.importers.draft import CONSTRAINTS, OVERRIDES, Dependency, Draft, group_name
from lockgen.edit.importers.packages import (
    add_dependency,
    read_conda,
    read_exclude_newer,
    read_index_options,
    read_pip,
    read_table_entry,
    text_list,
    warn_of_unknown_keys,
)
from lockgen.edit.importers.pixi import read_pixi
from lockgen.edit.importers.requirements import PipReader
from lockgen.edit.importers.setup_files import SETUP_FILES, read_setup_files
from lockgen.edit.parsing import local_location
from lockgen.sources.direct.tree import read_folder
from lockgen.spec.local_sources import workspace_member
from lockgen.spec.own_project import dependency_groups
from lockgen.spec.targets import Target

_CONDA_LOCK_KEYS = (
    *("channels", "platforms", "dependencies", "pip-repositories", "allow-pypi-requests"),
    *("default-non-conda-source", "skip-non-conda-lock"),
)
_UV_BOUNDS = {"constraint-dependencies": CONSTRAINTS, "override-dependencies": OVERRIDES}
_UV_KEYS = (
    *("sources", "index", "index-url", "extra-index-url", "find-links", "no-index", "exclude-newer"),
    *("dev-dependencies", "exclude-dependencies", "workspace", "package", "required-version", "conflicts", *_UV_BOUNDS),
)


def read_pyproject(draft: Draft, root: Value, group: str | None, environment: str | None) -> None:
    """Add a pyproject.toml to the draft. `environment` chooses among pixi's or uv's exclusive environments."""
    tool, first = root["tool"], len(draft.deps)
    conda_lock = tool["conda-lock"]
    # Keep the source that the project's own tool used: conda-lock looks in the channels, and the others on PyPI.
    table = EITHER if conda_lock.given and conda_lock["default-non-conda-source"].text() != "pip" else PYPI
    main = group or MAIN_GROUP
    if conda_lock["skip-non-conda-lock"].flag(False):
        draft.note(conda_lock.origin, "only [tool.conda-lock] is read, as skip-non-conda-lock asks")
    else:
        _StandardTables(draft, root, table).read(main)
        if tool["poetry"].given:
            _read_poetry(draft, tool["poetry"], table, main)
        _read_uv(draft, tool["uv"], first)
        if not tool["pixi"].given:
            _read_uv_conflicts(draft, tool["uv"]["conflicts"], environment, main, first)
    _read_conda_lock(draft, conda_lock, main, first)
    if tool["pixi"].given:
        read_pixi(draft, tool["pixi"], group, environment)
    for value in (tool["hatch"]["envs"], tool["pdm"]["resolution"]):
        if value.given:
            draft.not_carried(value.origin, ".".join(map(str, value.key)), "lockgen does not read it")
    tools = (tool[name] for name in ("poetry", "pixi", "flit", "conda-lock"))
    is_declared = root["project"].given or any(value.given for value in tools)
    has_setup_files = any(root.document.path.with_name(name).is_file() for name in SETUP_FILES)
    if has_setup_files and not is_declared:
        read_setup_files(draft, root.document.path.parent, main)
    elif not (is_declared or root["dependency-groups"].given):
        hint = "name the files that do, such as requirements.txt"
        draft.fail(root.origin, "it declares no project and no dependencies", hint)


class _StandardTables:
    """Reads `[project]` and `[dependency-groups]`, and the tools' tables that list requirements in the same way."""

    def __init__(self, draft: Draft, root: Value, table: str) -> None:
        self._draft, self._root, self._table = draft, root, table
        self._name = canonicalize_name(root["project"]["name"].text() or "")
        flit = root["tool"]["flit"]["metadata"]
        extras = {**flit["requires-extra"].table(), **root["project"]["optional-dependencies"].table()}
        self._extras = {group_name(name): value for name, value in extras.items()}

    def read(self, main: str) -> None:
        draft, project, tool = self._draft, self._root["project"], self._root["tool"]
        draft.set_name(project["name"].text())
        for value in (project["requires-python"], tool["flit"]["metadata"]["requires-python"]):
            if (bound := value.parsed(SpecifierSet)) is not None:
                draft.python.append((bound, value.origin))
        for source in tool["pdm"]["source"].items():
            warn_of_unknown_keys(draft, source, ("name", "url"))
            with draft.reading(source.origin):
                draft.add_index(source["url"].text() or "", source.origin, default=source["name"].text() == "pypi")
        lists = [
            *((main, value) for value in (project["dependencies"], tool["flit"]["metadata"]["requires"])),
            *self._extras.items(),
            *((group_name(name), value) for name, value in tool["pdm"]["dev-dependencies"].table().items()),
            ("dev", tool["uv"]["dev-dependencies"]),
        ]
        for group, value in lists:
            self._read_list(value.items(), group)
        for name, items in dependency_groups(self._root["dependency-groups"]).items():
            self._read_list(items, group_name(name))
        self._read_dynamic(main)
        if self._name and self._root["build-system"].given and not (tool["pixi"].given or draft.of_folder):
            draft.note(
                project.origin,
                f"{self._name} itself is not in the spec; `lockgen init` would make this file one that has it",
            )

    def _read_list(self, items: list[Value], group: str, marker: str | None = None, seen: tuple[str, ...] = ()) -> None:
        """Read requirements. One that names the project stands for its extras; `seen` stops a cycle of those."""
        for item in items:
            text = item.text()
            if text is None:
                continue
            with self._draft.reading(item.origin):
                entry = read_pip(self._draft, text.removeprefix("-e "), item.origin, editable=text.startswith("-e "))
                entry = entry.changed(marker=all_of(marker, entry.text("marker")))
                if entry.name != self._name or entry.is_direct:
                    add_dependency(self._draft, Dependency(self._table, entry, item.origin, group))
                    continue
                for extra in map(group_name, entry.extras):
                    if extra not in self._extras:
                        raise ValueError(f'this file has no extra "{extra}"')
                    if extra not in seen and self._extras[extra].key != item.key[:-1]:
                        self._read_list(self._extras[extra].items(), group, entry.text("marker"), (*seen, extra))

    def _read_dynamic(self, main: str) -> None:
        """Read the requirements files that setuptools or Hatch is told to take dependencies from."""
        dynamic, tool = self._root["project"]["dynamic"], self._root["tool"]
        setuptools, hatch = tool["setuptools"]["dynamic"], tool["hatch"]["metadata"]["hooks"]["requirements_txt"]
        extras = {name: value["file"] for name, value in setuptools["optional-dependencies"].table().items()}
        files = {
            "dependencies": [
                (main, value)
                for value in (setuptools["dependencies"]["file"], hatch["files"], hatch["filename"])
                if value.given
            ],
            "optional-dependencies": [
                (group_name(name), value)
                for name, value in {**extras, **hatch["optional-dependencies"].table()}.items()
            ],
        }
        for key in filter(files.__contains__, text_list(dynamic)):
            folder = self._root.document.path.parent
            if not files[key] and key == "dependencies" and _has_plain_setup(folder):
                read_setup_files(self._draft, folder, main)
                return
            if not files[key] and not tool["poetry"].given:
                why = "only running the project's code would give them; import the files that list them too"
                self._draft.not_carried(dynamic.origin, f"the dynamic {key}", why)
            for group, value in files[key]:
                for name in text_list(value):
                    with self._draft.reading(value.origin):
                        PipReader(self._draft, group).include(name, value.origin, self._table)


def _has_plain_setup(folder: Path) -> bool:
    setup = read_folder(folder).setup
    return bool(setup.requirements or setup.requirement_files) and "install_requires" not in setup.computed


def read_script(draft: Draft, root: Value, group: str) -> None:
    """Add a script's inline metadata, whose keys are those of `[project]` and `[tool.uv]`."""
    first = len(draft.deps)
    if bound := root["requires-python"].parsed(SpecifierSet):
        draft.python.append((bound, root["requires-python"].origin))
    for item in root["dependencies"].items():
        with draft.reading(item.origin):
            add_dependency(draft, Dependency(PYPI, read_pip(draft, item.text() or "", item.origin), item.origin, group))
    _read_uv(draft, root["tool"]["uv"], first)


def _read_conda_lock(draft: Draft, table: Value, main: str, first: int) -> None:
    warn_of_unknown_keys(draft, table, _CONDA_LOCK_KEYS)
    for item in table["platforms"].items():
        draft.add_platform(item.text() or "", item.origin)
    for key, add in (("channels", draft.add_channel), ("pip-repositories", draft.add_index)):
        for item in table[key].items():
            with draft.reading(item.origin):
                add(item.text() or "", item.origin)
    if not table["allow-pypi-requests"].flag(True):
        draft.default_index = None
    for name, value in table["dependencies"].table().items():
        if not isinstance(value.raw, dict):
            with draft.reading(value.origin):
                entry = read_conda(draft, f"{name} {value.text() or ''}", value.origin)
                add_dependency(draft, Dependency(CONDA, entry, value.origin, main))
            continue
        warn_of_unknown_keys(draft, value, ("source",))
        if value["source"].choice(("pypi",)):
            draft.deps[first:] = [
                replace(dep, table=PYPI) if (dep.table, dep.entry.name) == (EITHER, canonicalize_name(name)) else dep
                for dep in draft.deps[first:]
            ]


def _read_poetry(draft: Draft, poetry: Value, table: str, main: str) -> None:
    draft.set_name(poetry["name"].text())
    sources = {"pypi": "pypi"}
    for source in poetry["source"].items():
        name, priority = source["name"].text() or "", source["priority"].text()
        if name.lower() != "pypi":
            with draft.reading(source.origin):
                sources[name.lower()] = draft.add_index(
                    source["url"].text() or "", source.origin, name=name, explicit=priority == "explicit"
                )
    primary = [
        source for source in poetry["source"].items() if source["priority"].text() in (None, "primary", "default")
    ]
    # A primary source turns PyPI off, unless PyPI is listed too.
    if primary and not any((source["name"].text() or "").lower() == "pypi" for source in poetry["source"].items()):
        draft.default_index = None
    extras = {
        group_name(extra): set(map(canonicalize_name, text_list(names)))
        for extra, names in poetry["extras"].table().items()
    }
    sections = [(main, poetry["dependencies"]), ("dev", poetry["dev-dependencies"])]
    for name, settings in poetry["group"].table().items():
        sections.append((group_name(name), settings["dependencies"]))
        for included in text_list(settings["include-groups"]):
            sections.append((group_name(name), poetry["group"][included]["dependencies"]))
    for group_of_section, section in sections:
        for name, alternatives in section.table().items():
            for value in alternatives.items() if isinstance(alternatives.raw, list) else [alternatives]:
                groups = [group_of_section]
                if value["optional"].flag(False):
                    groups = [extra for extra, names in extras.items() if canonicalize_name(name) in names]
                    if not groups:
                        draft.not_carried(value.origin, name, "it is optional, and no extra of Poetry's names it")
                for group in groups:
                    with draft.reading(value.origin):
                        _add_poetry_dependency(draft, name, value, table, group, sources)


def _add_poetry_dependency(
    draft: Draft, name: str, value: Value, table: str, group: str, sources: dict[str, str]
) -> None:
    version = (value["version"] if isinstance(value.raw, dict) else value).text()
    for text in (version, value["python"].text()):
        if left_out := poetry_bound(text)[1]:
            what = f"the alternative {listed(left_out)} of {name}"
            draft.not_carried(value.origin, what, "a bound is one range, and the newest was kept")
    entry = read_table_entry(draft, name, value, poetry_bound(version)[0], ("optional", "python", "platform", "source"))
    markers = poetry_markers(value["python"].text(), value["platform"].text())
    entry = entry.changed(marker=all_of(entry.text("marker"), *markers))
    if source := value["source"].text():
        if source.lower() not in sources:
            raise ValueError(f'there is no [[tool.poetry.source]] named "{source}"')
        if source.lower() == "pypi":
            table = "pypi-dependencies"
        else:
            entry = entry.changed(index=sources[source.lower()])
    add_dependency(draft, Dependency(table, entry, value.origin, group))


def _read_uv(draft: Draft, uv: Value, first: int) -> None:
    """Read [tool.uv]. Its sources apply to `draft.deps[first:]`, the dependencies that this file added."""
    warn_of_unknown_keys(draft, uv, _UV_KEYS)
    indexes = {}
    for item in uv["index"].items():
        warn_of_unknown_keys(draft, item, ("name", "url", "explicit", "default"))
        name = item["name"].text()
        with draft.reading(item.origin):
            explicit, default = item["explicit"].flag(False), item["default"].flag(False)
            indexes[name] = draft.add_index(
                item["url"].text() or "", item.origin, name=name, explicit=explicit, default=default
            )
    read_index_options(draft, uv, "extra-index-url")
    if uv["no-index"].flag(False):
        draft.default_index = None
    read_exclude_newer(draft, uv["exclude-newer"])
    draft.exclude += text_list(uv["exclude-dependencies"])
    sources = {canonicalize_name(name): value for name, value in uv["sources"].table().items()}
    own, draft.deps = draft.deps[first:], draft.deps[:first]
    for dep in own:
        value = sources.get(canonicalize_name(dep.entry.name))
        with draft.reading(value.origin if value else dep.origin):
            for sourced in _with_uv_sources(draft, dep, value, uv, indexes) if value else [dep]:
                add_dependency(draft, sourced)
    for name in sorted(sources.keys() - {dep.entry.name for dep in own}):
        draft.not_carried(sources[name].origin, f"the source of {name}", "no dependency has that name")
    for key, table in _UV_BOUNDS.items():
        for item in uv[key].items():
            with draft.reading(item.origin):
                add_dependency(draft, Dependency(table, read_pip(draft, item.text() or "", item.origin), item.origin))


def _read_uv_conflicts(draft: Draft, conflicts: Value, environment: str | None, main: str, first: int) -> None:
    """Treat extras and groups that exclude each other as environments, and keep only the chosen one."""
    names = set()
    for conflict in conflicts.items():
        names |= {group_name(item["extra"].text() or item["group"].text() or "") for item in conflict.items()}
    names.discard(MAIN_GROUP)
    if environment and environment not in names:
        raise InputError(
            f'{conflicts.origin.file} has no environment "{environment}"', hint=suggestion(environment, names)
        )
    draft.exclusive += [] if environment else sorted(names)
    draft.deps[first:] = [
        replace(dep, group=main) if dep.group == environment else dep
        for dep in draft.deps[first:]
        if dep.group == environment or dep.group not in names
    ]


def _with_uv_sources(
    draft: Draft, dep: Dependency, sources: Value, uv: Value, indexes: dict[str | None, str]
) -> list[Dependency]:
    """Return one entry for each of a package's sources, and one for the machines that no source covers."""
    found = []
    name, uncovered = dep.entry.name, ALWAYS
    for value in sources.items() if isinstance(sources.raw, list) else [sources]:
        only_for = value["extra"].text() or value["group"].text()
        if only_for and group_name(only_for) != dep.group:
            continue
        source = read_table_entry(draft, name, value, "", ("index", "workspace", "extra", "group"))
        if index := value["index"].text():
            if index not in indexes:
                raise ValueError(f'there is no [[tool.uv.index]] named "{index}"')
            source = source.changed(index=indexes[index])
        if value["workspace"].flag(False):
            source = source.changed(**_workspace_member(draft, name, uv).fields)
        marker = source.text("marker")
        covered = {case for case in uncovered.cases if marker_holds(marker, Target.default(case[0]), case[1])}
        uncovered = Condition(uncovered.cases - covered)
        entry = dep.entry.changed(**source.changed(marker=all_of(dep.entry.text("marker"), marker)).fields)
        found.append(replace(dep, entry=entry))
    if uncovered.cases:
        found.append(replace(dep, entry=dep.entry.changed(marker=all_of(dep.entry.text("marker"), uncovered.marker))))
    return found


def _workspace_member(draft: Draft, name: str, uv: Value) -> Entry:
    folder = uv.document.path.parent
    member = workspace_member(name, folder, uv.document)
    if member is None:
        raise ValueError(f"{name} is in none of the workspace members; give it a path")
    return Entry.of(name, path=local_location(str(member.resolve()), folder, draft.folder), editable=True)
