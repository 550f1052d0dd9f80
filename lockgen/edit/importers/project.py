"""Turns the files of a project into the text of a spec, and the pins for its first solve. Nothing is written here."""

from __future__ import annotations

import datetime
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from packaging.specifiers import SpecifierSet

from lockgen.base.errors import InputError, Problem
from lockgen.base.files import read_text
from lockgen.base.names import MAIN_GROUP
from lockgen.base.toml import Document, Origin
from lockgen.base.wording import Note, command_line, listed, suggestion
from lockgen.edit.importers import foreign_locks, seeds
from lockgen.edit.importers.conda_export import ExportConverter, is_conda_list, read_conda_list
from lockgen.edit.importers.conditions import MINORS
from lockgen.edit.importers.draft import DEFAULT_CHANNEL, Draft, group_name
from lockgen.edit.importers.environment import read_environment
from lockgen.edit.importers.foreign_locks import ForeignLock
from lockgen.edit.importers.gpu import GPU_TARGET, assign_gpu_packages
from lockgen.edit.importers.layout import Placement, allowed_minors, spec_document, spec_tables, spec_text
from lockgen.edit.importers.meta_yaml import read_meta_yaml
from lockgen.edit.importers.pixi import read_pixi
from lockgen.edit.importers.pyproject import read_pyproject, read_script
from lockgen.edit.importers.requirements import PipReader, source_text
from lockgen.edit.importers.setup_files import SETUP_FILES, read_setup_files, script_metadata
from lockgen.edit.importers.yaml_document import YamlDocument
from lockgen.edit.parsing import local_location
from lockgen.edit.spec_text import value_of
from lockgen.edit.starter import DEFAULT_PYTHON, default_platforms, known_platforms, lowered_floor_note, new_target
from lockgen.host.probe import Host
from lockgen.lock.model import Lock
from lockgen.solver.explain.notes import merge_notes
from lockgen.spec.discovery import LOCK_SUFFIX
from lockgen.spec.interpreter import minor_of
from lockgen.spec.load import load_spec, read_spec
from lockgen.spec.model import Spec
from lockgen.spec.targets import Target, numbers

_SUPPORTED = (
    "environment.yml, requirements.in or .txt, pixi.toml, pyproject.toml, setup.py, setup.cfg, meta.yaml, "
    "a script with inline metadata, or a whole folder"
)
_UNSUPPORTED = re.compile(r"pipfile(\.lock)?|recipe\.yaml|.*\.ipynb")


@dataclass(frozen=True)
class Choices:
    """The options of `lockgen import`. They win over what the files say."""

    python: str | None = None
    cuda: str | None = None
    platforms: Sequence[str] = ()
    pixi_environment: str | None = None
    without_groups: Collection[str] = ()
    # Whether to use a lock that lies beside the first file.
    find_lock: bool = True
    will_lock: bool = True
    offline: bool = False
    # The day for `as-of`. "today" asks for none, while None leaves the choice to lockgen.
    as_of: datetime.date | Literal["today"] | None = None
    # The words of a command to write into `[verify]`.
    check: Sequence[str] = ()
    # The paths that a proof links to, relative to the current folder.
    shared: Sequence[str] = ()


class ImportedProject:
    """Makes the text of one spec from a draft, and keeps the lock whose versions its first solve prefers."""

    def __init__(self, path: Path, host: Host, choices: Choices) -> None:
        self.path, self.host, self.choices = path, host, choices
        self.draft = Draft(path.parent, choices.offline)
        self.text = ""
        self.seed: Lock | None = None
        # `choose_settings` sets these three.
        self.targets: list[Target] = []
        self.python = SpecifierSet()
        self.python_in_use: str | None = None
        self._seed_name = ""
        self._foreign: ForeignLock | None = None
        # The platforms for which the seed is a whole environment.
        self._fully_pinned: Collection[str] = ()

    def read(self, files: Sequence[tuple[Path, str | None]]) -> Spec:
        """Import the files that the user named. Each comes with a group for its packages, or None to keep its own."""
        draft, choices = self.draft, self.choices
        locks = [path for path, _ in files if _is_lock(path)]
        sources = [(path, group) for path, group in files if path not in locks]
        if not sources or locks[1:]:
            raise InputError("a lock gives versions only", hint="name one lock, and the files that it was made from")
        for path, group in sources:
            try:
                read_source(draft, path, group and group_name(group), choices.pixi_environment)
            except InputError as error:
                draft.problems += error.problems
        _raise_problems(draft)
        first = sources[0][0]
        if choices.pixi_environment and all(path.suffix.lower() != ".toml" for path, _ in sources):
            raise InputError("--environment names an environment of pixi's, and no file is a pixi manifest")
        locks = locks or (seeds.locks_beside(first) if choices.find_lock else [])
        if locks:
            self.seed_from_lock(locks[0])
        for other in locks[1:]:
            text = f"its versions are not used, since those of {locks[0]} are; name it to swap them"
            draft.warn(Origin(str(other)), text)
        self.choose_settings(first.parent)
        if not (choices.python or draft.python):
            shown = self.python_in_use or self.python
            draft.note(None, f"no file bounds Python, so the spec has {shown}; --python picks another")
        if not draft.deps:
            draft.warn(None, f"{listed(str(path) for path, _ in sources)} named no packages")
        if draft.hashes and not choices.will_lock:
            text = "the hashes were not carried over: without a solve there is no lock to compare them with"
            draft.warn(None, text)
        return self.lay_out(draft, self.python, self.targets, [path.name for path, _ in sources])

    def set_check(self, name: str, kind: str, value: object) -> None:
        """Give the spec its one check."""
        shared = [local_location(path, Path(), self.draft.folder) for path in self.choices.shared]
        self.draft.checks = {name: {kind: value, **({"shared": shared} if shared else {})}}

    def choose_settings(self, folder: Path) -> None:
        """Decide the channels, the targets and the Python range, once all files from `folder` are in the draft."""
        draft, choices = self.draft, self.choices
        self._drop_groups()
        if not (draft.lists_channels and draft.channels):
            draft.channels = list(dict.fromkeys([DEFAULT_CHANNEL, *draft.channels]))
        if isinstance(choices.as_of, datetime.date):
            draft.as_of = choices.as_of
        if choices.check:
            self.set_check("check", "command", list(choices.check))
        platforms = self._choose_platforms()
        assign_gpu_packages(draft, platforms, choices.cuda, keeps_cpu=draft.of_folder and not self.host.cuda)
        self.python_in_use = self._find_python_in_use(folder)
        self.python = self._choose_python()
        if self._foreign:
            minors = allowed_minors(self.python)
            if self.python_in_use not in [f"3.{minor}" for minor in minors] and not draft.of_folder:
                self.python_in_use = f"3.{self._foreign.minor_among(minors)}"
            minor = numbers(self.python_in_use)[1] if self.python_in_use else self._foreign.minor_among(minors)
            self.seed = self._foreign.as_lock(platforms, minor)
        self.targets = [self._make_target(platform) for platform in platforms]
        if draft.second_target:
            platform, cuda = draft.second_target
            self.targets.append(replace(self._make_target(platform), name=GPU_TARGET.format(platform), cuda=cuda))

    def lay_out(
        self, draft: Draft, python: SpecifierSet, targets: Sequence[Target], sources: Sequence[str] = ()
    ) -> Spec:
        """Return the spec that a draft becomes. With `sources` for its first line, also render it as `text`."""
        placement = Placement(draft, targets)
        python = placement.narrowed(python, self.python_in_use)
        tables = spec_tables(draft, python, targets, placement.tables(allowed_minors(python)[0]))
        _raise_problems(draft)
        if sources:
            self.text = spec_text(draft, sources, tables)
        return read_spec(spec_document(self.path, tables))

    def review(self, lock: Lock) -> Sequence[Note]:
        """Return notes on how the first lock differs from what the files had pinned."""
        moved = seeds.changed_pins(self.seed, lock, self._seed_name, self._fully_pinned) if self.seed else ()
        return merge_notes([*moved, *seeds.hash_mismatches(self.draft.hashes, lock)])

    def seed_from_lock(self, path: Path) -> None:
        """Prefer the versions in a lock of conda-lock's format, or in another tool's lock."""
        draft, origin = self.draft, Origin(str(path))
        if foreign_locks.NAMES.fullmatch(path.name):
            self.seed_from_pins(path, foreign_locks.read_foreign_lock(path, self.choices.pixi_environment))
            return
        self.seed, self._seed_name = seeds.read_seed(path), str(path)
        self._fully_pinned = [locked.target.platform for locked in self.seed.targets]
        for channel in () if draft.lists_channels else self.seed.channels:
            with draft.reading(origin):
                draft.add_channel(channel, origin)
        if self.choices.will_lock:
            draft.note(origin, "its versions are kept where they fit")
        else:
            draft.warn(origin, f"to keep its versions, copy it to {self.path.stem}{LOCK_SUFFIX} before the first solve")

    def seed_from_pins(self, path: Path, pins: ForeignLock) -> None:
        """Prefer the versions that were read from `path`."""
        draft, origin = self.draft, Origin(str(path))
        self._foreign, self._seed_name = pins, str(path)
        if pins.unpinned:
            what = f"the commit or file of {listed(pins.unpinned)}"
            draft.not_carried(origin, what, "the entry's own ref or URL counts")
        if not pins.pins:
            draft.warn(origin, "lockgen found no versions in it to keep")
        elif self.choices.will_lock:
            draft.note(origin, "its versions are kept where they fit")
        else:
            draft.warn(origin, "its versions are kept only by an import without --no-solve")

    def _drop_groups(self) -> None:
        draft = self.draft
        groups = {dep.group for dep in draft.deps}
        for name in map(group_name, self.choices.without_groups):
            if name not in groups:
                raise InputError(f'the files have no group "{name}"', hint=suggestion(name, groups))
            draft.deps = [dep for dep in draft.deps if dep.group != name]

    def _choose_platforms(self) -> list[str]:
        """Return the platforms to lock for. This converts an export, which may add the platform that it is from."""
        draft = self.draft
        stated = known_platforms(self.choices.platforms) or draft.platforms or list(self._fully_pinned)
        if others := [platform for platform in draft.platforms if platform not in stated]:
            draft.note(None, f"--platform leaves out {listed(others)}")
        platforms = stated or default_platforms(self.host)
        if draft.export:
            converter = ExportConverter(draft, draft.export, offline=self.choices.offline)
            home = converter.home(platforms)
            platforms = stated or sorted({*platforms, home})
            pins = converter.convert(home, platforms, will_lock=self.choices.will_lock)
            if self.seed is None:
                self.seed, self._seed_name, self._fully_pinned = pins, draft.export.origin.file, [home]
        return sorted(platforms)

    def _make_target(self, platform: str) -> Target:
        target = new_target(self.host, platform)
        if remark := lowered_floor_note(target):
            self.draft.note(None, remark)
        locked = self.seed.target(platform) if self.seed else None
        target = replace(target, macos=seeds.highest_macos(target, locked))
        floors = {**self.draft.floors, **self.draft.own_floors.get(platform, {})}
        stated = replace(
            target,
            glibc=target.glibc and floors.get("glibc", target.glibc),
            macos=target.macos and floors.get("macos", target.macos),
            cuda=None if target.macos else floors.get("cuda"),
        )
        raised = seeds.with_locked_floors(stated, locked)
        for key in ("glibc", "macos", "cuda"):
            if getattr(raised, key) != getattr(stated, key):
                self.draft.note(
                    None, f"{platform} has {key} {getattr(raised, key)}, which the builds in {self._seed_name} need"
                )
        return raised

    def _find_python_in_use(self, folder: Path) -> str | None:
        """Return the minor version that the project is known to be used with, from a lock or a `.python-version`."""
        for locked in self.seed.targets if self.seed else ():
            if locked.python:
                return minor_of(locked.python)
        pyenv = folder / ".python-version"
        chosen = re.search(r"3\.\d+", read_text(pyenv)) if pyenv.is_file() else None
        if chosen:
            return chosen[0]
        return self.draft.python_in_use or (self._foreign.python if self._foreign else None)

    def _choose_python(self) -> SpecifierSet:
        draft = self.draft
        if self.choices.python:
            draft.python.clear()
            text = f"python = {value_of(self.choices.python).as_string()}"
            return load_spec(Path("--python"), text=text).python
        if not draft.python and not draft.of_folder:
            if self.python_in_use:
                return SpecifierSet(f"=={self.python_in_use}.*")
            # Packages of an earlier day may need an earlier Python than a new spec allows.
            return SpecifierSet(f">=3.{MINORS[0]}" if draft.as_of else DEFAULT_PYTHON)
        allowed = SpecifierSet(",".join(str(bound) for bound, _ in draft.python))
        if allowed_minors(allowed):
            return allowed
        bounds = tuple(f"{origin}: python {bound}" for bound, origin in draft.python)
        if not draft.of_folder:
            raise InputError([Problem("no Python from 3.8 on meets these bounds", bounds, ("pick one with --python",))])
        draft.warn(None, f"lockgen needs Python 3.8 or newer, so it does not keep to {listed(bounds)}")
        return SpecifierSet()


def _raise_problems(draft: Draft) -> None:
    if draft.problems:
        raise InputError(draft.problems)


def _is_lock(path: Path) -> bool:
    if foreign_locks.NAMES.fullmatch(path.name):
        return True
    return path.suffix != ".py" and {"metadata", "package", "version"} <= _yaml_keys(source_text(path))


def read_source(draft: Draft, path: Path, group: str | None, pixi_environment: str | None) -> None:
    """Add a file to the draft with the reader that its name calls for, or else its contents."""
    if path.name in SETUP_FILES and path.is_file():
        read_setup_files(draft, path.parent, group or MAIN_GROUP)
        return
    text, suffix = source_text(path), path.suffix.lower()
    keys = _yaml_keys(text)
    if _UNSUPPORTED.fullmatch(path.name.lower()):
        raise InputError(f"{path}: this kind of file cannot be imported", hint=f"lockgen reads {_SUPPORTED}")
    if re.search(r"^[ \t]*@EXPLICIT", text, re.MULTILINE):
        hint = "import the environment.yml that it came from, or the output of `conda env export`"
        raise InputError(f"{path}: an @EXPLICIT file lists one platform's files, not what was asked for", hint=hint)
    script = script_metadata(path, text)
    if script:
        read_script(draft, script.root, group or MAIN_GROUP)
        script.raise_problems()
    elif suffix == ".py":
        hint = f"`{command_line('import', path.parent)}` finds what the code in its folder imports"
        raise InputError(f"{path}: this script has no inline metadata (`# /// script`)", hint=hint)
    elif suffix == ".toml":
        _read_toml(draft, path, text, group, pixi_environment)
    elif "dependencies" not in keys and (path.name.lower() == "meta.yaml" or keys & {"package", "requirements"}):
        read_meta_yaml(draft, path, text, group)
    elif suffix in (".yml", ".yaml") or "dependencies" in keys:
        document = YamlDocument(path, text)
        read_environment(draft, document, group)
        document.raise_problems()
    elif is_conda_list(text):
        read_conda_list(draft, path, text, group or MAIN_GROUP)
    else:
        PipReader(draft, group or MAIN_GROUP).read_file(path)


def _read_toml(draft: Draft, path: Path, text: str, group: str | None, pixi_environment: str | None) -> None:
    try:
        document = Document(path, text)
    except InputError as error:
        # The details quote the line, which may hold a secret.
        raise InputError(problem._replace(details=()) for problem in error.problems) from None
    root = document.root
    if path.name.lower() == "pixi.toml" or root["workspace"].given or root["project"]["channels"].given:
        read_pixi(draft, root, group, pixi_environment)
    elif root["python"].given:
        raise InputError(f"{path} is a lockgen spec already", hint=f"run: {command_line('solve', path)}")
    else:
        read_pyproject(draft, root, group, pixi_environment)
    document.raise_problems()


def _yaml_keys(text: str) -> set[str]:
    return {key.lower() for key in re.findall(r"^[\"']?([\w-]+)[\"']?\s*:(?:\s|$)", text, re.MULTILINE)}
