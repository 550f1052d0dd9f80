"""These classes hold a spec after `load_spec` has read it and found it valid."""

from __future__ import annotations

import datetime
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

from packaging.markers import Marker
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from lockgen.base.errors import InputError
from lockgen.base.locations import is_url
from lockgen.base.names import MAIN_GROUP
from lockgen.base.toml import Origin
from lockgen.base.wording import suggestion
from lockgen.spec.discovery import DEFAULT_ENVIRONMENT, lock_path_of
from lockgen.spec.interpreter import marker_environment
from lockgen.spec.rules.model import Rule
from lockgen.spec.targets import DEFAULT_PLATFORMS, Target, platforms_meant_by

Source = Literal["conda", "pypi", "recipe"]

OLDEST_PYTHON = (3, 8)


@dataclass(frozen=True)
class Index:
    """An index is a server or folder of wheels and sdists. An `explicit` one serves only the entries that name it."""

    location: str
    name: str | None = None
    explicit: bool = False
    # Besides 404 and 410, the HTTP statuses by which the index says that it lacks a project.
    missing_status: tuple[int, ...] = ()
    # The spec's `exclude-newer` does not apply to this index's files.
    is_exempt: bool = False

    def __str__(self) -> str:
        """Return the index as a lock's digest counts it. Changing this text would make stored locks stale."""
        explicit = ["explicit"] if self.explicit else []
        exempt = ["exempt"] if self.is_exempt else []
        return " ".join([self.location, *explicit, *map(str, self.missing_status), *exempt])


@dataclass(frozen=True)
class Direct:
    """A direct source is a git repository, the URL of a file, or a path relative to the spec.

    A lock's digest counts the `repr` of this class, so changing its fields would make stored locks stale.
    """

    kind: Literal["git", "url", "path"]
    location: str
    ref: str | None = None
    subdirectory: str | None = None
    editable: bool = False
    # The project's requirements, if the spec lists them because the project computes its own.
    requires: tuple[str, ...] | None = None


@dataclass(frozen=True)
class PythonEntry:
    """This is one line of `[dependencies]`, `[pypi-dependencies]`, `[constraints]` or `[overrides]`."""

    name: str
    specifier: SpecifierSet
    origin: Origin
    extras: frozenset[str] = frozenset()
    source: Source | None = None
    # The entry is in `[pypi-dependencies]`, so a wheel is preferred to a conda package.
    index_first: bool = False
    # The entry is written under one target, and not at the top level.
    per_target: bool = False
    group: str = MAIN_GROUP
    marker: Marker | None = None
    index: Index | None = None
    direct: Direct | None = None
    # The spec's `exclude-newer` does not apply to this package.
    is_exempt: bool = False

    def __str__(self) -> str:
        extras = f"[{','.join(sorted(self.extras))}]" if self.extras else ""
        return f"{self.name}{extras} {self.specifier}".strip()


@dataclass(frozen=True)
class CondaEntry:
    """This is one line of `[conda-dependencies]`."""

    name: str
    origin: Origin
    version: str = "*"
    build: str | None = None
    channel: str | None = None
    per_target: bool = False
    group: str = MAIN_GROUP
    marker: Marker | None = None
    is_exempt: bool = False

    def __str__(self) -> str:
        """Return the entry as a conda match spec."""
        if self.build:
            return f"{self.name} {self.version} {self.build}"
        return self.name if self.version == "*" else f"{self.name} {self.version}"


@dataclass(frozen=True)
class Check:
    """A check is an entry of `[verify]`: a command that must succeed, or a folder whose imports must work."""

    name: str
    # The program and its arguments, which no shell reads. It is empty for an `imports` check.
    command: tuple[str, ...]
    origin: Origin
    # For an `imports` check, the folder of code, relative to the spec's folder.
    imports: str | None = None
    # The paths that a proof's copy of the project links to, relative to the spec's folder.
    shared: tuple[str, ...] = ()


@dataclass(frozen=True)
class Task:
    """A task is a line for the shell, which `run` starts by its name after the tasks that it depends on."""

    command: str
    # The folder to start in, relative to the spec's.
    cwd: str
    depends_on: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class RecipeOptions:
    """These are the patches and checkouts that a spec adds to one package's recipe. Paths are relative to the spec."""

    patches: tuple[str, ...] = ()
    # The user's own checkouts, by the name under which the recipe asks for them.
    checkouts: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class RecipeSettings:
    """This holds the `[recipes]` table."""

    # The project's recipe folders, relative to the spec, or None if the spec names none.
    folders: tuple[str, ...] | None = None
    options: Mapping[str, RecipeOptions] = field(default_factory=dict)

    def options_of(self, name: str) -> RecipeOptions:
        """Return what the spec adds to this package's recipe, which may be nothing."""
        return self.options.get(name, RecipeOptions())


@dataclass(frozen=True)
class TargetSpec:
    """This is all that the spec asks of one target: the shared tables joined with the target's own."""

    target: Target
    python_entries: tuple[PythonEntry, ...] = ()
    conda_entries: tuple[CondaEntry, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    checks: tuple[Check, ...] = ()

    @property
    def entries(self) -> tuple[PythonEntry | CondaEntry, ...]:
        """Return the Python entries and then the conda entries."""
        return (*self.python_entries, *self.conda_entries)

    def index_of(self, name: str) -> Index | None:
        """Return the index that an entry ties this distribution to, if any does."""
        return next((entry.index for entry in self.python_entries if entry.name == name and entry.index), None)

    def for_python(self, minor: str) -> TargetSpec:
        """Return a copy without the entries whose markers exclude this target on this version of Python."""

        def applies(entry: PythonEntry | CondaEntry) -> bool:
            return entry.marker is None or entry.marker.evaluate(marker_environment(self.target, f"{minor}.0"))

        return replace(
            self,
            python_entries=tuple(filter(applies, self.python_entries)),
            conda_entries=tuple(filter(applies, self.conda_entries)),
        )


@dataclass(frozen=True)
class Spec:
    """A spec says what a user wants. Its locations are URLs, channel names, or paths relative to `folder`."""

    path: Path
    name: str
    python: SpecifierSet
    python_origin: Origin
    targets: tuple[TargetSpec, ...]
    channels: tuple[str, ...] = ("conda-forge",)
    indexes: tuple[Index, ...] = (Index("pypi"),)
    find_links: tuple[str, ...] = ()
    exclude_newer: datetime.datetime | None = None
    # If the spec gives `exclude-newer` as an age, this is that age. `exclude_newer` is then the time at which the spec
    # was read, less the age, so that every solve of one command sees the same date.
    minimum_age: datetime.timedelta | None = None
    # Python distributions prefer the versions that were current at this moment, which is the end of a day.
    as_of: datetime.datetime | None = None
    resolution: str = "dated"
    constraints: tuple[PythonEntry, ...] = ()
    overrides: tuple[PythonEntry, ...] = ()
    exclude: frozenset[str] = frozenset()
    allow_build: frozenset[str] = frozenset()
    recipes: RecipeSettings = field(default_factory=RecipeSettings)
    # One of "unmixed", "conda" and "pypi".
    prefer: str = "unmixed"
    align: bool = True
    rules: tuple[Rule, ...] = ()
    rules_off: tuple[str, ...] = ()
    # A conda package is taken wherever one fits, even if a wheel is newer.
    conda_first: bool = False
    # This is false if the spec has no `[targets]` and so gets the default ones.
    names_targets: bool = True
    # Addresses besides the channels' own from which conda packages may come. A channel's `base_url` needs this.
    channel_files: tuple[str, ...] = ()
    # This spec is one environment of its file. `environments` names them all, with the default one first.
    environment: str = DEFAULT_ENVIRONMENT
    environments: tuple[str, ...] = (DEFAULT_ENVIRONMENT,)
    tasks: Mapping[str, Task] = field(default_factory=dict)
    # If the spec is a pyproject.toml, this is its text, which after an edit is newer than the file's.
    pyproject: str | None = field(default=None, compare=False, repr=False)
    # The files that the spec was read from, and the files that would have been read if they existed.
    files: tuple[Path, ...] = field(default=(), compare=False)

    @classmethod
    def default(cls) -> Spec:
        """Return what an empty spec in the current folder would mean."""
        targets = tuple(TargetSpec(Target.default(platform)) for platform in DEFAULT_PLATFORMS)
        return cls(Path("the default spec"), "default", SpecifierSet(), Origin("the default spec"), targets)

    @property
    def folder(self) -> Path:
        """Return the folder that the spec's relative paths start from."""
        return self.path.parent

    @property
    def lock_path(self) -> Path:
        """Return the path of the spec's lock, which need not exist."""
        return lock_path_of(self.path, self.environment)

    @property
    def title(self) -> str:
        """Return what messages call the spec, which tells its environments apart."""
        is_default = self.environment == DEFAULT_ENVIRONMENT
        return str(self.path) if is_default else f"the environment {self.environment} of {self.path}"

    @property
    def groups(self) -> set[str]:
        """Return the names of the groups that have an entry on any target."""
        return {entry.group for wanted in self.targets for entry in wanted.entries} - {MAIN_GROUP}

    @cached_property
    def exempt_names(self) -> frozenset[str]:
        """Return the normalised names of the packages to which `exclude-newer` does not apply."""
        entries: list[PythonEntry | CondaEntry] = [*self.constraints, *self.overrides]
        entries += (entry for wanted in self.targets for entry in wanted.entries)
        return frozenset(canonicalize_name(entry.name) for entry in entries if entry.is_exempt)

    def pyproject_of(self, direct: Direct | None) -> str | None:
        """Return the text of a local project's pyproject.toml if that is this spec, and else None."""
        is_here = self.pyproject and direct and direct.kind == "path" and Path(direct.location) == Path()
        return self.pyproject if is_here else None

    def cutoff_for(self, name: str) -> datetime.datetime | None:
        """Return the time after which `exclude-newer` ignores the files of a distribution or a conda package."""
        return None if self.exempt_names and canonicalize_name(name) in self.exempt_names else self.exclude_newer

    def probed_paths(self) -> list[Path]:
        """Return the paths that the loader did not read, but whose existence decides what the spec means."""
        locations = [*self.channels, *self.channel_files, *self.find_links, *(self.recipes.folders or ())]
        locations += [index.location for index in self.indexes]
        for options in self.recipes.options.values():
            locations += [*options.patches, *options.checkouts.values()]
        for wanted in self.targets:
            locations += [entry.direct.location for entry in wanted.python_entries if entry.direct]
            locations += [check.imports for check in wanted.checks if check.imports]
        paths = []
        for location in dict.fromkeys(locations):
            if location.startswith("."):
                paths += [self.folder / location, self.folder / location / "noarch"]
            elif not is_url(location):
                # A name such as "conda-forge" would mean a folder, if one of that name were laid out as a channel.
                paths += [file.parent / location / "noarch" for file in self.files]
        return list(dict.fromkeys(paths))

    def select(self, names: Iterable[str]) -> tuple[TargetSpec, ...]:
        """Return the targets with these names, or all targets if no name is given."""
        wanted = set(names)
        known = [target_spec.target.name for target_spec in self.targets]
        for name in sorted(wanted.difference(known)):
            meant = [platform for platform in platforms_meant_by(name) if platform in known]
            hint = f'did you mean "{meant[0]}"?' if len(meant) == 1 else suggestion(name, known)
            raise InputError(f'{self.title} has no target "{name}"', hint=hint)
        return tuple(target_spec for target_spec in self.targets if not wanted or target_spec.target.name in wanted)
