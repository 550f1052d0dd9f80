"""Adding and removing the entries of a spec."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

import tomli
from packaging.utils import canonicalize_name

from lockgen.base.errors import InputError
from lockgen.base.files import read_text
from lockgen.base.wording import Note, command_line, did_you_mean, listed
from lockgen.edit.entry import CONDA, EITHER, PYPI, Entry, Fields, Table, Written, written_entries
from lockgen.edit.namesakes import means_conda_program
from lockgen.edit.saving import SpecChange, saved_like
from lockgen.edit.spec_text import (
    UneditableError,
    entry_value,
    has_own_lines,
    value_at,
    value_of,
    with_table,
    with_value,
    without,
)
from lockgen.spec.addresses import DIRECT_KEYS
from lockgen.spec.load import load_spec
from lockgen.spec.model import MAIN_GROUP


@dataclass(frozen=True)
class Scope:
    """Which tables a command is about. What is None or empty was not asked for."""

    kind: str | None = None
    group: str | None = None
    targets: tuple[str, ...] = ()


class SpecEditor:
    """The text of a valid spec as it is being changed, and a line about each change."""

    def __init__(self, path: Path) -> None:
        self.text = read_text(path)
        self.original = path.read_bytes()
        self.spec = load_spec(path, text=self.text)
        self.remarks: list[str] = []
        self._names: list[str] = []

    def add(self, entry: Entry, scope: Scope, *, looking: bool = False, offline: bool = False) -> None:
        """An entry that is there already stays in its table, and keeps the keys that the new one leaves out.

        If `looking`, the sources are asked whether a new name means a program from conda.
        """
        self.spec.select(scope.targets)
        self._names.append(entry.name)
        is_bare = scope.kind is None and entry.fields.keys() <= {"version"} and not self._named(entry.name)
        if looking and is_bare and means_conda_program(self.spec, entry.name, scope.targets, offline=offline):
            scope = replace(scope, kind=CONDA)
            self.remarks.append(
                f"{entry.name} is taken to mean conda's program; --pypi asks for the index's package of that name"
            )
        if scope.targets and not self.spec.names_targets:
            # The first target table ends the default targets, so all of them are written down.
            for wanted in self.spec.targets:
                self.text = with_table(self.text, ["targets", wanted.target.name])
            self.spec = load_spec(self.spec.path, text=self.text)
        try:
            if channel := entry.text("channel"):
                self._require_channel(channel)
            for target in scope.targets or (None,):
                self._add(entry, scope.kind, None if scope.group == MAIN_GROUP else scope.group, target)
        except UneditableError as error:
            raise self._by_hand(entry.name, error) from error

    def remove(self, name: str, scope: Scope) -> None:
        """From every table in the scope that has it."""
        self.spec.select(scope.targets)
        self._names.append(name)
        named = self._named(name)
        found = [
            written
            for written in named
            if scope.kind in (None, written.table.kind)
            and scope.group in (None, written.table.group or MAIN_GROUP)
            and (not scope.targets or written.table.target in scope.targets)
        ]
        if not found:
            if named:
                places = listed(str(written.table) for written in named)
                raise InputError(f'{self.spec.path} has "{name}" only in {places}', hint="leave out the options")
            for entry in (entry for wanted in self.spec.targets for entry in wanted.entries):
                if canonicalize_name(entry.name) == canonicalize_name(name) and entry.origin.file != str(
                    self.spec.path
                ):
                    way = f"run `{command_line('remove', Path(entry.origin.file), name)}`, then solve this spec"
                    raise InputError(f'"{name}" comes from {entry.origin}, which {self.spec.path} extends', hint=way)
            hint = did_you_mean(name, (written.name for written in written_entries(tomli.loads(self.text))))
            hint = hint or f"if another package brings it in, `{command_line('why', self.spec.path, name)}` says which"
            raise InputError(f'{self.spec.path} has no entry "{name}"', hint=hint)
        for written in found:
            try:
                self.text = without(self.text, written.path)
            except UneditableError as error:
                raise self._by_hand(name, error) from error
            self.remarks.append(f"removed {written.name} from {written.table}")

    def change(self) -> SpecChange:
        spec, notes = load_spec(self.spec.path, text=self.text), [Note("note", remark) for remark in self.remarks]
        return SpecChange(
            spec, saved_like(self.original, self.text), self.original, notes, is_edit=True, about=self._names
        )

    def _named(self, name: str) -> list[Written]:
        return [written for written in written_entries(tomli.loads(self.text)) if written.is_named(name)]

    def _add(self, entry: Entry, kind: str | None, group: str | None, target: str | None) -> None:
        here = {
            written.table.kind: written
            for written in self._named(entry.name)
            if (written.table.group, written.table.target) == (group, target)
        }
        if kind is None:
            fits_conda = entry.fields.keys() <= {"version", "marker"} and "===" not in (entry.text("version") or "")
            kind = next((table for table in (EITHER, PYPI) if table in here), CONDA if here and fits_conda else EITHER)
        elif EITHER in here:
            # Asking for one source moves the entry, or the old one would go on allowing the other.
            old = self._fields(here[EITHER])
            kept = {key: old[key] for key in old if key in ("version", "marker") or (kind == PYPI and key != "source")}
            entry = Entry(entry.name, _updated(kept, entry))
            self.text = without(self.text, here[EITHER].path)
            self.remarks.append(f"removed {here[EITHER].name} from {here[EITHER].table}")
        written = here.get(kind) or Written(Table(kind, group, target), (entry.name,))
        if kind not in here:
            self.text = with_value(self.text, written.path, entry_value(entry.fields))
        elif not self._update(written, entry):
            self.remarks.append(f"{written.table} has {written.name} already")
            return
        value = entry_value(self._fields(written)).as_string()
        self.remarks.append(f"set {written.name} = {value} in {written.table}")

    def _update(self, written: Written, entry: Entry) -> bool:
        old = self._fields(written)
        new = _updated(old, entry)
        if new == old:
            return False
        if has_own_lines(self.text, written.path):
            for key in (key for key in new if new[key] != old.get(key)):
                self.text = with_value(self.text, (*written.path, key), value_of(new[key]))
            for key in old.keys() - new.keys():
                self.text = without(self.text, (*written.path, key))
        else:
            self.text = with_value(self.text, written.path, entry_value(new))
        return True

    def _fields(self, written: Written) -> Fields:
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

    def _by_hand(self, name: str, error: UneditableError) -> InputError:
        return InputError(f"{self.spec.path}: {name} cannot be edited: {error}", hint="edit it by hand, then solve")


def _updated(old: Fields, entry: Entry) -> Fields:
    """A new source replaces the old one whole, with the bound that went with it."""
    if entry.is_direct or "index" in entry.fields:
        gone = {*DIRECT_KEYS, "index", "source", *(("version",) if entry.is_direct else ())}
        old = {key: value for key, value in old.items() if key not in gone}
    extras = tuple(dict.fromkeys((*Entry(entry.name, old).extras, *entry.extras)))
    return {**old, **entry.fields, **({"extras": extras} if extras else {})}
