"""Adds entries to a spec's text and removes them, for `lockgen add` and `lockgen remove`."""

from __future__ import annotations

import asyncio
import datetime
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

import tomli
from packaging.utils import canonicalize_name

from lockgen.base import secrets
from lockgen.base.errors import InputError
from lockgen.base.files import read_text
from lockgen.base.locations import is_url
from lockgen.base.names import MAIN_GROUP
from lockgen.base.toml import Document
from lockgen.base.wording import Note, command_line, did_you_mean, listed
from lockgen.edit.entry import CONDA, EITHER, PYPI, Entry, Fields, Table, WrittenEntry, written_entries
from lockgen.edit.project_tables import Listed, list_for, listed_requirements, with_requirement, without_requirement
from lockgen.edit.saving import SpecChange, encode_like
from lockgen.edit.spec_text import (
    UneditableError,
    entry_value,
    has_own_lines,
    index_name,
    index_value,
    value_at,
    value_of,
    with_item,
    with_table,
    with_value,
    without,
)
from lockgen.sources.fetcher import Fetcher
from lockgen.sources.pypi.releases import upload_time
from lockgen.spec.discovery import DEFAULT_ENVIRONMENT, PYPROJECT
from lockgen.spec.load import load_environments, load_spec, open_spec
from lockgen.spec.model import Index, Spec
from lockgen.spec.schema import DIRECT_KEYS

_ABANDONED_AFTER = datetime.timedelta(days=3 * 365)


@dataclass(frozen=True)
class Scope:
    """The tables that an edit applies to. A field that is None or empty does not narrow the choice."""

    kind: str | None = None
    group: str | None = None
    targets: tuple[str, ...] = ()


class SpecEditor:
    """Holds the text of a valid spec while it is edited, and a remark for the user about each change."""

    def __init__(self, path: Path, environment: str | None = None) -> None:
        """With `environment`, only that one's own tables are edited."""
        open_spec(path)  # Another tool's file is refused.
        self.text = read_text(path)
        self.original = path.read_bytes()
        self.spec = load_spec(path, text=self.text, environment=environment or DEFAULT_ENVIRONMENT)
        self._top: tuple[str, ...] = ("tool", "lockgen") if path.name == PYPROJECT else ()
        self._root = (*self._top, "environments", environment) if environment else self._top
        self._edits_project = bool(self._top) and not environment
        self.remarks: list[str] = []
        self._names: list[str] = []

    def add(self, entry: Entry, scope: Scope, *, check_sources: bool = False, offline: bool = False) -> None:
        """Add an entry. If it exists, it stays in its table and keeps the keys that the new entry does not give.

        With `check_sources`, the channels and indexes are asked whether a new name means a program from conda.
        """
        self._require_targets(scope.targets)
        self._names.append(entry.name)
        is_known = self._entries_named(entry.name) or self._listed(entry.name)
        is_bare = scope.kind is None and entry.fields.keys() <= {"version"} and not is_known
        if check_sources and is_bare and _means_conda_program(self.spec, entry.name, scope.targets, offline=offline):
            scope = replace(scope, kind=CONDA)
            self.remarks.append(
                f"{entry.name} is taken to mean conda's program; --pypi asks for the index's package of that name"
            )
        if scope.targets and not self.spec.names_targets:
            # A spec with any target table no longer has the default targets, so write a table for each of them.
            for wanted in self.spec.targets:
                self.text = with_table(self.text, [*self._top, "targets", wanted.target.name])
            self._reload()
        try:
            if channel := entry.text("channel"):
                self._require_channel(channel)
            if self._add_to_project(entry, scope):
                if entry.is_direct or not (scope.kind or entry.text("index")):
                    return
                # Only lockgen has a way to say these two things.
                entry = Entry.of(entry.name, index=entry.text("index"), marker=entry.text("marker"))
            for target in scope.targets or (None,):
                self._add(entry, scope.kind, None if scope.group == MAIN_GROUP else scope.group, target)
        except UneditableError as error:
            raise self._cannot_edit_error(entry.name, error) from error

    def list_index(self, name_or_url: str) -> str:
        """Return the name by which an entry is tied to an index. A URL that the spec lacks is added to `indexes`."""
        if secrets.without_credentials(name_or_url) != name_or_url:
            message = (
                f"{secrets.without_credentials(name_or_url)}: the URL holds a credential, which would be committed"
            )
            raise InputError(message, hint=secrets.ADVICE)
        names = [index.name or index.location for index in self.spec.indexes]
        for name, index in zip(names, self.spec.indexes, strict=True):
            if name_or_url.rstrip("/") in (index.name, index.location.rstrip("/")):
                return name
        if not is_url(name_or_url):
            hint = did_you_mean(name_or_url, set(names) - {"pypi"}) or "give its URL, and it is added to `indexes`"
            raise InputError(f'{self.spec.path} has no index "{name_or_url}"', hint=hint)
        name = index_name(name_or_url)
        while name in names:
            name += "-2"
        new = index_value(Index(name_or_url, name, explicit=True))
        try:
            self.text = with_item(
                self.text, (*self._root, "indexes"), new, default=list(map(index_value, self.spec.indexes))
            )
        except UneditableError as error:
            raise self._cannot_edit_error("indexes", error) from error
        self._reload()
        self.remarks.append(f'added the index "{name}", which serves only the entries that name it')
        return name

    def explain_groups_of(self, entry: Entry) -> None:
        """Say that installing a local project does not bring in its `[dependency-groups]`, and what does."""
        file = self.spec.folder / (entry.text("path") or "") / PYPROJECT
        if self._top or not file.is_file() or not (groups := Document(file).root["dependency-groups"].table()):
            return
        self.remarks.append(
            f"the [dependency-groups] of {file} are left out ({listed(groups)}); "
            f"`{command_line('init', file)}` makes that file a spec, which has them"
        )

    def remove(self, name: str, scope: Scope) -> None:
        """Remove a package from every table in the scope that has it."""
        self._require_targets(scope.targets)
        self._names.append(name)
        named = self._entries_named(name)
        found = [
            written
            for written in named
            if scope.kind in (None, written.table.kind)
            and scope.group in (None, written.table.group or MAIN_GROUP)
            and (not scope.targets or written.table.target in scope.targets)
        ]
        in_lists = [] if scope.kind == CONDA or scope.targets else self._listed(name)
        in_lists = [each for each in in_lists if scope.group is None or each.group == canonicalize_name(scope.group)]
        if not found and not in_lists:
            places = [*(str(each.table) for each in named), *(".".join(each.path) for each in self._listed(name))]
            raise self._not_found_error(name, places)
        try:
            for each in reversed(in_lists):
                self.text = without_requirement(self.text, each)
                self.remarks.append(f"removed {each.requirement.name} from {'.'.join(each.path)}")
            for written in found:
                self.text = without(self.text, written.path)
                self.remarks.append(f"removed {written.name} from {written.table}")
        except UneditableError as error:
            raise self._cannot_edit_error(name, error) from error

    def change(self) -> SpecChange:
        """Return the edits so far, ready to be solved and saved."""
        data = encode_like(self.original, self.text)
        changes = [
            SpecChange(spec, data, self.original, is_edit=True, about=self._names)
            for spec in load_environments(self.spec.path, text=self.text)
        ]
        own = next(change for change in changes if change.spec.environment == self.spec.environment)
        others = [change for change in changes if change is not own and not change.is_current]
        return replace(own, notes=[Note("note", remark) for remark in self.remarks], others=others)

    def _reload(self) -> None:
        self.spec = load_spec(self.spec.path, text=self.text, environment=self.spec.environment)

    def _require_targets(self, names: Collection[str]) -> None:
        """Refuse a target that no environment has."""
        specs = load_environments(self.spec.path, text=self.text) if names else []
        self.spec.select(set(names) - {wanted.target.name for spec in specs for wanted in spec.targets})

    def _listed(self, name: str | None) -> list[Listed]:
        return listed_requirements(self.text, name) if self._edits_project else []

    def _add_to_project(self, entry: Entry, scope: Scope) -> bool:
        """Put an entry into a standard list of pyproject.toml if one can hold it, and return whether one could."""
        group = scope.group or MAIN_GROUP
        is_own = any((each.table.group or MAIN_GROUP) == group for each in self._entries_named(entry.name))
        if not self._edits_project or scope.kind == CONDA or scope.targets or (is_own and not self._listed(entry.name)):
            return False
        if entry.text("path") in (".", "./"):
            self.remarks.append(f"{entry.name} is the project itself, which the spec has already, with its extras")
            return True
        path = list_for(self.text, group)
        if path is None:
            self.remarks.append(
                f"the project's own requirements are not in [project], so only lockgen has {entry.name}"
            )
            return False
        self.text, remark = with_requirement(self.text, path, entry)
        self.remarks.append(remark)
        return True

    def _not_found_error(self, name: str, elsewhere: list[str]) -> InputError:
        """Explain why there is no entry to remove. `elsewhere` are the other tables that have it."""
        path = self.spec.path
        if elsewhere:
            return InputError(f'{path} has "{name}" only in {listed(elsewhere)}', hint="leave out the options")
        for wanted in self.spec.targets:
            for entry in wanted.entries:
                if canonicalize_name(entry.name) == canonicalize_name(name) and entry.origin.file != str(path):
                    hint = f"run `{command_line('remove', Path(entry.origin.file), name)}`, then solve this spec"
                    return InputError(f'"{name}" comes from {entry.origin}, which {path} extends', hint=hint)
        names = [written.name for written in written_entries(tomli.loads(self.text), self._root)]
        names += (each.requirement.name for each in self._listed(None))
        why = f"if another package brings it in, `{command_line('why', path, name)}` says which"
        return InputError(f'{path} has no entry "{name}"', hint=did_you_mean(name, names) or why)

    def _entries_named(self, name: str) -> list[WrittenEntry]:
        return [written for written in written_entries(tomli.loads(self.text), self._root) if written.is_named(name)]

    def _add(self, entry: Entry, kind: str | None, group: str | None, target: str | None) -> None:
        here = {
            written.table.kind: written
            for written in self._entries_named(entry.name)
            if (written.table.group, written.table.target, written.table.root) == (group, target, self._root)
        }
        if kind is None:
            fits_conda = entry.fields.keys() <= {"version", "marker"} and "===" not in (entry.text("version") or "")
            if EITHER not in here and PYPI in here:
                kind = PYPI
            else:
                kind = CONDA if EITHER not in here and CONDA in here and fits_conda else EITHER
        elif EITHER in here:
            # The entry moves out of [dependencies], where it would still allow the other source.
            old = self._fields(here[EITHER])
            kept = {key: old[key] for key in old if key in ("version", "marker") or (kind == PYPI and key != "source")}
            entry = Entry(entry.name, _merge_fields(kept, entry))
            self.text = without(self.text, here[EITHER].path)
            self.remarks.append(f"removed {here[EITHER].name} from {here[EITHER].table}")
        written = here.get(kind) or WrittenEntry(Table(kind, group, target, self._root), (entry.name,))
        if kind not in here:
            self.text = with_value(self.text, written.path, entry_value(entry.fields))
        elif not self._update(written, entry):
            self.remarks.append(f"{written.table} has {written.name} already")
            return
        value = entry_value(self._fields(written)).as_string()
        if kind in here:
            self.remarks.append(f"changed {written.name} to {value} in {written.table}")
        else:
            self.remarks.append(f"added {written.name} = {value} to {written.table}")

    def _update(self, written: WrittenEntry, entry: Entry) -> bool:
        """Merge an entry into the one that the file has, and return whether that changed anything."""
        old = self._fields(written)
        new = _merge_fields(old, entry)
        if new == old:
            return False
        if has_own_lines(self.text, written.path):
            for key, value in new.items():
                if value != old.get(key):
                    self.text = with_value(self.text, (*written.path, key), value_of(value))
            for key in old.keys() - new.keys():
                self.text = without(self.text, (*written.path, key))
        else:
            self.text = with_value(self.text, written.path, entry_value(new))
        return True

    def _fields(self, written: WrittenEntry) -> Fields:
        value = value_at(self.text, written.path)
        fields = value if isinstance(value, dict) else {"version": value}
        return {key: tuple(item) if isinstance(item, list) else item for key, item in fields.items()}

    def _require_channel(self, channel: str) -> None:
        written = value_at(self.text, [*self._root, "channels"]) or list(self.spec.channels)
        if channel not in (*written, *self.spec.channels):
            raise InputError(
                f'{self.spec.path} does not list the channel "{channel}"',
                hint=f"the order sets the priority; for the lowest, write channels = "
                f"{value_of([*written, channel]).as_string()}",
            )

    def _cannot_edit_error(self, name: str, error: UneditableError) -> InputError:
        return InputError(f"{self.spec.path}: {name} cannot be edited: {error}", hint="edit it by hand, then solve")


def _merge_fields(old: Fields, entry: Entry) -> Fields:
    """Return the old fields updated with the entry's. A new source replaces the old source and its bound."""
    if entry.is_direct or "index" in entry.fields:
        gone = {*DIRECT_KEYS, "index", "source", *(("version",) if entry.is_direct else ())}
        old = {key: value for key, value in old.items() if key not in gone}
    extras = tuple(dict.fromkeys((*Entry(entry.name, old).extras, *entry.extras)))
    return {**old, **entry.fields, **({"extras": extras} if extras else {})}


def _means_conda_program(spec: Spec, name: str, targets: Collection[str], *, offline: bool) -> bool:
    """Tell whether a name such as ffmpeg is a program on conda, and only an abandoned upload on the index."""

    async def is_abandoned(sources: Fetcher) -> bool:
        releases = await sources.releases(name)
        files = releases[0].files if releases else []
        times = list(filter(None, map(upload_time, files)))
        if times:
            return datetime.datetime.now(datetime.UTC) - max(times) >= _ABANDONED_AFTER
        return bool(files) and not any(file.is_wheel for file in files)

    async def ask() -> bool:
        async with Fetcher(spec, offline=offline) as sources:
            if not await is_abandoned(sources):
                return False
            builds = []
            chosen = [wanted for wanted in spec.targets if wanted.target.name in targets] or spec.targets
            for platform in {wanted.target.platform for wanted in chosen}:
                builds += (await sources.conda_packages(platform, [name]))[name]
            return bool(builds) and not max(builds, key=lambda build: build.record.version).uses_python

    return asyncio.run(ask())
