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
from lockgen.base.toml import Document
from lockgen.base.wording import Note, command_line, did_you_mean, listed
from lockgen.edit.entry import CONDA, EITHER, PYPI, Entry, Fields, Table, WrittenEntry, written_entries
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
from lockgen.spec.load import load_spec
from lockgen.spec.model import MAIN_GROUP, Index, Spec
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

    def __init__(self, path: Path) -> None:
        self.text = read_text(path)
        self.original = path.read_bytes()
        self.spec = load_spec(path, text=self.text)
        self.remarks: list[str] = []
        self._names: list[str] = []

    def add(self, entry: Entry, scope: Scope, *, check_sources: bool = False, offline: bool = False) -> None:
        """Add an entry. If it exists, it stays in its table and keeps the keys that the new entry does not give.

        With `check_sources`, the channels and indexes are asked whether a new name means a program from conda.
        """
        self.spec.select(scope.targets)
        self._names.append(entry.name)
        is_bare = scope.kind is None and entry.fields.keys() <= {"version"} and not self._entries_named(entry.name)
        if check_sources and is_bare and _means_conda_program(self.spec, entry.name, scope.targets, offline=offline):
            scope = replace(scope, kind=CONDA)
            self.remarks.append(
                f"{entry.name} is taken to mean conda's program; --pypi asks for the index's package of that name"
            )
        if scope.targets and not self.spec.names_targets:
            # A spec with any target table no longer has the default targets, so write a table for each of them.
            for wanted in self.spec.targets:
                self.text = with_table(self.text, ["targets", wanted.target.name])
            self.spec = load_spec(self.spec.path, text=self.text)
        try:
            if channel := entry.text("channel"):
                self._require_channel(channel)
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
            self.text = with_item(self.text, "indexes", new, default=list(map(index_value, self.spec.indexes)))
        except UneditableError as error:
            raise self._cannot_edit_error("indexes", error) from error
        self.spec = load_spec(self.spec.path, text=self.text)
        self.remarks.append(f'added the index "{name}", which serves only the entries that name it')
        return name

    def explain_groups_of(self, entry: Entry) -> None:
        """Say how to add a local project's `[dependency-groups]`, which installing the project does not bring in."""
        from lockgen.edit.importers.draft import Draft, group_name
        from lockgen.edit.importers.pyproject import dependency_groups

        file = self.spec.folder / (entry.text("path") or "") / "pyproject.toml"
        if not file.is_file():
            return
        groups = dependency_groups(Draft(self.spec.folder), Document(file, read_text(file)).root["dependency-groups"])
        for name, items in groups.items():
            requirements = [secrets.without_credentials(item.raw) for item in items if isinstance(item.raw, str)]
            if requirements:
                command = command_line("add", self.spec.path, "--group", group_name(name), *requirements)
                self.remarks.append(
                    f"the group {name} in [dependency-groups] of {file} is left out; `{command}` adds it"
                )

    def remove(self, name: str, scope: Scope) -> None:
        """Remove a package from every table in the scope that has it."""
        self.spec.select(scope.targets)
        self._names.append(name)
        named = self._entries_named(name)
        found = [
            written
            for written in named
            if scope.kind in (None, written.table.kind)
            and scope.group in (None, written.table.group or MAIN_GROUP)
            and (not scope.targets or written.table.target in scope.targets)
        ]
        if not found:
            raise self._not_found_error(name, named)
        for written in found:
            try:
                self.text = without(self.text, written.path)
            except UneditableError as error:
                raise self._cannot_edit_error(name, error) from error
            self.remarks.append(f"removed {written.name} from {written.table}")

    def change(self) -> SpecChange:
        """Return the edits so far, ready to be solved and saved."""
        spec = load_spec(self.spec.path, text=self.text)
        notes = [Note("note", remark) for remark in self.remarks]
        return SpecChange(
            spec, encode_like(self.original, self.text), self.original, notes, is_edit=True, about=self._names
        )

    def _not_found_error(self, name: str, elsewhere: list[WrittenEntry]) -> InputError:
        """Explain why there is no entry to remove. `elsewhere` are those of that name outside the chosen tables."""
        path = self.spec.path
        if elsewhere:
            places = listed(str(written.table) for written in elsewhere)
            return InputError(f'{path} has "{name}" only in {places}', hint="leave out the options")
        for wanted in self.spec.targets:
            for entry in wanted.entries:
                if canonicalize_name(entry.name) == canonicalize_name(name) and entry.origin.file != str(path):
                    hint = f"run `{command_line('remove', Path(entry.origin.file), name)}`, then solve this spec"
                    return InputError(f'"{name}" comes from {entry.origin}, which {path} extends', hint=hint)
        names = [written.name for written in written_entries(tomli.loads(self.text))]
        why = f"if another package brings it in, `{command_line('why', path, name)}` says which"
        return InputError(f'{path} has no entry "{name}"', hint=did_you_mean(name, names) or why)

    def _entries_named(self, name: str) -> list[WrittenEntry]:
        return [written for written in written_entries(tomli.loads(self.text)) if written.is_named(name)]

    def _add(self, entry: Entry, kind: str | None, group: str | None, target: str | None) -> None:
        here = {
            written.table.kind: written
            for written in self._entries_named(entry.name)
            if (written.table.group, written.table.target) == (group, target)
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
        written = here.get(kind) or WrittenEntry(Table(kind, group, target), (entry.name,))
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
        written = value_at(self.text, ["channels"]) or list(self.spec.channels)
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
            for platform in {wanted.target.platform for wanted in spec.select(targets)}:
                builds += (await sources.conda_packages(platform, [name]))[name]
            return bool(builds) and not max(builds, key=lambda build: build.record.version).uses_python

    return asyncio.run(ask())
