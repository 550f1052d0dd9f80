"""From the files of a project to a spec and the pins for its first solve. Nothing is written here."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from packaging.specifiers import SpecifierSet

from lockgen.base.errors import InputError, LockgenError, Problem
from lockgen.base.files import read_text
from lockgen.base.toml import Document, Origin
from lockgen.base.wording import Note, command_line, listed, suggestion
from lockgen.edit import credentials
from lockgen.edit.importers import foreign_locks, seeds
from lockgen.edit.importers.conda_export import ExportConverter, is_conda_list, read_conda_list
from lockgen.edit.importers.draft import DEFAULT_CHANNEL, Draft, group_name
from lockgen.edit.importers.environment import read_environment
from lockgen.edit.importers.foreign_locks import ForeignLock
from lockgen.edit.importers.gpu import assign_gpu_packages
from lockgen.edit.importers.layout import Placement, allowed_minors, spec_text
from lockgen.edit.importers.meta_yaml import read_meta_yaml
from lockgen.edit.importers.pixi import read_pixi
from lockgen.edit.importers.pyproject import read_pyproject
from lockgen.edit.importers.requirements import PipReader, source_text
from lockgen.edit.importers.yaml_document import YamlDocument
from lockgen.edit.spec_text import value_of
from lockgen.edit.starter import DEFAULT_PYTHON, default_platforms, fit_to_host, known_platforms, lowered_floor_note
from lockgen.host.probe import Host
from lockgen.lock.model import Lock
from lockgen.solver.explain.notes import merge_notes
from lockgen.spec.interpreter import minor_of
from lockgen.spec.load import load_spec
from lockgen.spec.model import LOCK_SUFFIX, MAIN_GROUP, Spec
from lockgen.spec.targets import Target

_SUPPORTED = "environment.yml, requirements.in or .txt, pixi.toml, pyproject.toml and meta.yaml"
_UNSUPPORTED = re.compile(r"setup\.(py|cfg)|pipfile(\.lock)?|recipe\.yaml")


@dataclass(frozen=True)
class Choices:
    """The options of `lockgen import`. They win over what the files say."""

    python: str | None = None
    cuda: str | None = None
    platforms: Sequence[str] = ()
    pixi_environment: str | None = None
    without_groups: Collection[str] = ()
    # Use a lock that lies beside the first file.
    find_lock: bool = True
    will_lock: bool = True
    # For the name that the files give, so that each spec of one project has an environment of its own.
    name_suffix: str = ""
    offline: bool = False


@dataclass
class ImportedProject:
    """`read` fills in the text of the spec, and the lock that seeds its pins."""

    path: Path
    host: Host
    choices: Choices = field(default_factory=Choices)
    text: str = ""
    seed: Lock | None = None

    def __post_init__(self) -> None:
        self._draft = Draft(self.path.parent, self.choices.offline)
        self._origins: dict[int, Origin] = {}
        self._seed_name = ""
        self._foreign: ForeignLock | None = None
        # The platforms for which the seed is a whole environment.
        self._fully_pinned: Collection[str] = ()

    @property
    def notes(self) -> list[Note]:
        return self._draft.notes

    @property
    def exclusive(self) -> list[str]:
        """The environments that need specs of their own."""
        return self._draft.exclusive

    def read(self, files: Sequence[tuple[Path, str | None]]) -> Spec:
        """Each file comes with the group that its packages go to, or None for what the file says."""
        draft = self._draft
        with self.in_terms_of_the_files():
            locks = [path for path, _ in files if _is_lock(path)]
            sources = [(path, group) for path, group in files if path not in locks]
            if not sources or locks[1:]:
                raise InputError(
                    "a lock gives versions only", hint="name one lock, and the files that it was made from"
                )
            for path, group in sources:
                try:
                    _read_source(draft, path, group and group_name(group), self.choices.pixi_environment)
                except InputError as error:
                    draft.problems += error.problems
            self._raise_problems()
            first = sources[0][0]
            if self.choices.pixi_environment and all(path.suffix.lower() != ".toml" for path, _ in sources):
                raise InputError("--environment names an environment of pixi's, and no file is a pixi manifest")
            locks = locks or (seeds.locks_beside(first) if self.choices.find_lock else [])
            self._seed_from(next(iter(locks), None))
            for other in locks[1:]:
                draft.warn(
                    Origin(str(other)),
                    f"its versions are not used, since those of {locks[0]} are; name it to swap them",
                )
            self._drop_groups()
            if not (draft.lists_channels and draft.channels):
                draft.channels = list(dict.fromkeys([DEFAULT_CHANNEL, *draft.channels]))
            platforms = self._platforms()
            assign_gpu_packages(draft, platforms, self.choices.cuda)
            in_use = self._python_in_use(first)
            python = self._python(in_use)
            if self._foreign:
                minors = allowed_minors(python)
                minor = next((minor for minor in minors if in_use == f"3.{minor}"), None) or self._foreign.minor_among(
                    minors
                )
                in_use, self.seed = f"3.{minor}", self._foreign.as_lock(platforms, minor)
            targets = [self._target(platform) for platform in platforms]
            placement = Placement(draft, targets)
            python = placement.narrowed(python, in_use)
            placed = placement.tables(allowed_minors(python)[0])
            self._raise_problems()
            if not placed:
                draft.warn(None, f"{listed(str(path) for path, _ in sources)} named no packages")
            if draft.hashes and not self.choices.will_lock:
                draft.warn(
                    None, "the hashes were not carried over: without a solve there is no lock to compare them with"
                )
            draft.name = draft.name and draft.name + self.choices.name_suffix
            self.text, self._origins = spec_text(draft, [path for path, _ in sources], python, targets, placed)
            return load_spec(self.path, text=self.text)

    def review(self, lock: Lock) -> Sequence[Note]:
        """How the first lock differs from what the files had pinned."""
        moved = seeds.changed_pins(self.seed, lock, self._seed_name, self._fully_pinned) if self.seed else ()
        return merge_notes([*moved, *seeds.hash_mismatches(self._draft.hashes, lock)])

    @contextmanager
    def in_terms_of_the_files(self) -> Iterator[None]:
        """Make errors in the block cite the imported file instead of the unwritten spec, and show no credential."""

        def reworded(text: str) -> str:
            spec_line = rf"(?<![\w./-]){re.escape(str(self.path))}:(\d+)"
            return credentials.scrubbed(re.sub(spec_line, lambda at: str(self._origins.get(int(at[1]), at[0])), text))

        try:
            yield
        except LockgenError as error:
            problems = (
                Problem(
                    reworded(problem.message),
                    tuple(map(reworded, problem.details)),
                    tuple(map(reworded, problem.hints)),
                )
                for problem in error.problems
            )
            error.problems = tuple(dict.fromkeys(problems))
            error.args = ("\n".join(map(str, error.problems)),)
            raise error from None

    def _raise_problems(self) -> None:
        if self._draft.problems:
            raise InputError(self._draft.problems)

    def _seed_from(self, path: Path | None) -> None:
        if path is None:
            return
        draft, origin = self._draft, Origin(str(path))
        self._seed_name = str(path)
        if foreign_locks.NAMES.fullmatch(path.name):
            self._foreign = foreign_locks.read_foreign_lock(path, self.choices.pixi_environment)
            if self._foreign.unpinned:
                draft.not_carried(
                    origin,
                    f"the commit or file of {listed(self._foreign.unpinned)}",
                    "the entry's own ref or URL counts",
                )
            if self.choices.will_lock:
                draft.note(origin, "its versions are kept where they fit")
            else:
                draft.warn(origin, "its versions are kept only by an import without --no-solve")
            return
        self.seed = seeds.read_seed(path)
        self._fully_pinned = [locked.target.platform for locked in self.seed.targets]
        for channel in () if draft.lists_channels else self.seed.channels:
            with draft.reading(origin):
                draft.add_channel(channel, origin)
        if self.choices.will_lock:
            draft.note(origin, "its versions are kept where they fit")
        else:
            draft.warn(origin, f"to keep its versions, copy it to {self.path.stem}{LOCK_SUFFIX} before the first solve")

    def _drop_groups(self) -> None:
        draft = self._draft
        groups = {dep.group for dep in draft.deps}
        for name in map(group_name, self.choices.without_groups):
            if name not in groups:
                raise InputError(f'the files have no group "{name}"', hint=suggestion(name, groups))
            draft.deps = [dep for dep in draft.deps if dep.group != name]

    def _platforms(self) -> list[str]:
        """The platforms to lock for. An export is converted here, since it may add the platform that it was made on."""
        draft = self._draft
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

    def _target(self, platform: str) -> Target:
        target = fit_to_host(self.host, Target.default(platform))
        if remark := lowered_floor_note(target):
            self._draft.note(None, remark)
        floors = {**self._draft.floors, **self._draft.own_floors.get(platform, {})}
        stated = replace(
            target,
            glibc=target.glibc and floors.get("glibc", target.glibc),
            macos=target.macos and floors.get("macos", target.macos),
            cuda=None if target.macos else floors.get("cuda"),
        )
        raised = seeds.with_locked_floors(stated, self.seed.target(platform) if self.seed else None)
        for key in ("glibc", "macos", "cuda"):
            if getattr(raised, key) != getattr(stated, key):
                self._draft.note(
                    None, f"{platform} has {key} {getattr(raised, key)}, which the builds in {self._seed_name} need"
                )
        return raised

    def _python_in_use(self, first: Path) -> str | None:
        locked = next((pins.python for pins in self.seed.targets if pins.python), None) if self.seed else None
        pyenv = first.with_name(".python-version")
        chosen = re.search(r"3\.\d+", read_text(pyenv)) if pyenv.is_file() else None
        return minor_of(locked) if locked else chosen[0] if chosen else self._draft.python_in_use

    def _python(self, in_use: str | None) -> SpecifierSet:
        draft = self._draft
        if self.choices.python:
            draft.python.clear()
            text = f"python = {value_of(self.choices.python).as_string()}"
            return load_spec(Path("--python"), text=text).python
        if not draft.python:
            python = f"=={in_use}.*" if in_use else DEFAULT_PYTHON
            draft.note(None, f"no file bounds Python, so the spec has {in_use or python}; --python picks another")
            return SpecifierSet(python)
        allowed = SpecifierSet(",".join(str(bound) for bound, _ in draft.python))
        if not allowed_minors(allowed):
            bounds = tuple(f"{origin}: python {bound}" for bound, origin in draft.python)
            raise InputError([Problem("no Python from 3.8 on meets these bounds", bounds, ("pick one with --python",))])
        return allowed


def _is_lock(path: Path) -> bool:
    return bool(foreign_locks.NAMES.fullmatch(path.name)) or {"metadata", "package", "version"} <= _yaml_keys(
        source_text(path)
    )


def _read_source(draft: Draft, path: Path, group: str | None, pixi_environment: str | None) -> None:
    """Hand a file to its reader, chosen by the file's name where that tells, and else by its contents."""
    text, suffix = source_text(path), path.suffix.lower()
    keys = _yaml_keys(text)
    if _UNSUPPORTED.fullmatch(path.name.lower()):
        raise InputError(f"{path}: this kind of file cannot be imported", hint=f"lockgen reads {_SUPPORTED}")
    if re.search(r"^[ \t]*@EXPLICIT", text, re.MULTILINE):
        hint = "import the environment.yml that it came from, or the output of `conda env export`"
        raise InputError(f"{path}: an @EXPLICIT file lists one platform's files, not what was asked for", hint=hint)
    if suffix == ".toml":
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
        raise InputError(replace(problem, details=()) for problem in error.problems) from None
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
