"""pyproject.toml: the standard tables, and those of setuptools, Flit, PDM, Hatch and conda-lock."""

from __future__ import annotations

from dataclasses import replace

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from lockgen.base.toml import Value
from lockgen.edit.entry import CONDA, EITHER, PYPI
from lockgen.edit.importers import addresses
from lockgen.edit.importers.conditions import both
from lockgen.edit.importers.draft import Draft, Wanted, group_name
from lockgen.edit.importers.packages import read_conda, read_pip, want
from lockgen.edit.importers.pixi import read_pixi
from lockgen.edit.importers.poetry import read_poetry
from lockgen.edit.importers.requirements import PipReader
from lockgen.edit.importers.table_entries import others_not_carried, texts
from lockgen.edit.importers.uv_settings import read_uv
from lockgen.spec.model import MAIN_GROUP

_CONDA_LOCK_KEYS = (
    *("channels", "platforms", "dependencies", "pip-repositories", "allow-pypi-requests"),
    *("default-non-conda-source", "skip-non-conda-lock"),
)


def read_pyproject(draft: Draft, root: Value, group: str | None, environment: str | None) -> None:
    tool, first = root["tool"], len(draft.wanted)
    conda_lock = tool["conda-lock"]
    # Packages go on coming from where the project's own tool took them: conda-lock looks in the channels.
    table = EITHER if conda_lock.given and conda_lock["default-non-conda-source"].text() != "pip" else PYPI
    main = group or MAIN_GROUP
    if conda_lock["skip-non-conda-lock"].flag(False):
        draft.note(conda_lock.origin, "only [tool.conda-lock] is read, as skip-non-conda-lock asks")
    else:
        _Project(draft, root, table).read(main)
        if tool["poetry"].given:
            read_poetry(draft, tool["poetry"], table, main)
        read_uv(draft, tool["uv"], first)
    _conda_lock(draft, conda_lock, main, first)
    if tool["pixi"].given:
        read_pixi(draft, tool["pixi"], group, environment)
    for value in (tool["hatch"]["envs"], tool["pdm"]["resolution"]):
        if value.given:
            draft.not_carried(value.origin, ".".join(map(str, value.key)), "lockgen does not read it")
    if not any(
        value.given
        for value in (
            root["project"],
            root["dependency-groups"],
            *(tool[name] for name in ("poetry", "pixi", "flit", "conda-lock")),
        )
    ):
        draft.fail(
            root.origin,
            "it declares no project and no dependencies",
            "name the files that do, such as requirements.txt",
        )


class _Project:
    def __init__(self, draft: Draft, root: Value, table: str) -> None:
        self._draft, self._root, self._table = draft, root, table
        self._name = canonicalize_name(root["project"]["name"].text() or "")
        flit = root["tool"]["flit"]["metadata"]
        extras = {**flit["requires-extra"].table(), **root["project"]["optional-dependencies"].table()}
        self._extras = {group_name(name): value for name, value in extras.items()}
        self._groups = {group_name(name): value for name, value in root["dependency-groups"].table().items()}

    def read(self, main: str) -> None:
        draft, project, tool = self._draft, self._root["project"], self._root["tool"]
        draft.set_name(project["name"].text())
        for value in (project["requires-python"], tool["flit"]["metadata"]["requires-python"]):
            if (bound := value.parsed(SpecifierSet)) is not None:
                draft.python.append((bound, value.origin))
        for source in tool["pdm"]["source"].items():
            others_not_carried(draft, source, ("name", "url"))
            with draft.reading(source.origin):
                addresses.add_index(
                    draft, source["url"].text() or "", source.origin, default=source["name"].text() == "pypi"
                )
        lists = [
            *((main, value) for value in (project["dependencies"], tool["flit"]["metadata"]["requires"])),
            *self._extras.items(),
            *self._groups.items(),
            *((group_name(name), value) for name, value in tool["pdm"]["dev-dependencies"].table().items()),
            ("dev", tool["uv"]["dev-dependencies"]),
        ]
        for group, value in lists:
            self._list(value, group, None, ())
        self._dynamic(main)
        if self._name and self._root["build-system"].given and not tool["pixi"].given:
            draft.note(project.origin, f"{self._name} itself is not in the spec; `lockgen add SPEC -e FOLDER` adds it")

    def _list(self, value: Value, group: str, marker: str | None, opened: tuple[Value, ...]) -> None:
        """`opened` are the lists that led here, through `include-group` or an extra of the project itself."""
        if any(value.key == outer.key for outer in opened):
            return
        opened = (*opened, value)
        for item in value.items():
            with self._draft.reading(item.origin):
                if isinstance(item.raw, dict):
                    included = item["include-group"].text() or ""
                    self._list(_named(self._groups, included, "dependency group"), group, marker, opened)
                    continue
                text = item.text()
                if text is None:
                    continue
                entry = read_pip(self._draft, text.removeprefix("-e "), item.origin, editable=text.startswith("-e "))
                entry = entry.changed(marker=both(marker, entry.text("marker")))
                if entry.name == self._name and not entry.is_direct:
                    for extra in entry.extras:
                        self._list(_named(self._extras, extra, "extra"), group, entry.text("marker"), opened)
                else:
                    want(self._draft, Wanted(self._table, entry, item.origin, group))

    def _dynamic(self, main: str) -> None:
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
        for key in (key for key in texts(dynamic) if key in files):
            if not files[key] and not tool["poetry"].given:
                why = "only running the project's code would give them; import the files that list them too"
                self._draft.not_carried(dynamic.origin, f"the dynamic {key}", why)
            for group, value in files[key]:
                for name in texts(value):
                    with self._draft.reading(value.origin):
                        PipReader(self._draft, group).include(name, value.origin, self._table)


def _named(lists: dict[str, Value], name: str, kind: str) -> Value:
    if group_name(name) not in lists:
        raise ValueError(f'this file has no {kind} "{name}"')
    return lists[group_name(name)]


def _conda_lock(draft: Draft, table: Value, main: str, first: int) -> None:
    others_not_carried(draft, table, _CONDA_LOCK_KEYS)
    for item in table["platforms"].items():
        draft.add_platform(item.text() or "", item.origin)
    for key, add in (("channels", addresses.add_channel), ("pip-repositories", addresses.add_index)):
        for item in table[key].items():
            with draft.reading(item.origin):
                add(draft, item.text() or "", item.origin)
    if not table["allow-pypi-requests"].flag(True):
        draft.default_index = None
    for name, value in table["dependencies"].table().items():
        if not isinstance(value.raw, dict):
            with draft.reading(value.origin):
                entry = read_conda(draft, f"{name} {value.text() or ''}", value.origin)
                want(draft, Wanted(CONDA, entry, value.origin, main))
            continue
        others_not_carried(draft, value, ("source",))
        if value["source"].choice(("pypi",)):
            draft.wanted[first:] = [
                replace(wanted, table=PYPI)
                if (wanted.table, wanted.entry.name) == (EITHER, canonicalize_name(name))
                else wanted
                for wanted in draft.wanted[first:]
            ]
