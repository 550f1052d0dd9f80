"""A spec after it has been read and found valid."""

from __future__ import annotations

import datetime
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from packaging.markers import Marker
from packaging.specifiers import SpecifierSet

from lockgen.base.errors import InputError
from lockgen.base.toml import Origin
from lockgen.base.wording import suggestion
from lockgen.spec.interpreter import marker_environment
from lockgen.spec.rules.model import Rule
from lockgen.spec.targets import DEFAULT_PLATFORMS, Target, platforms_meant_by

Source = Literal["conda", "pypi", "recipe"]

MAIN_GROUP = "main"

OLDEST_PYTHON = (3, 8)

LOCK_SUFFIX = ".conda-lock.yml"


@dataclass(frozen=True)
class Index:
    """A package index. An `explicit` one serves only the entries that name it."""

    location: str
    name: str | None = None
    explicit: bool = False
    # Besides 404 and 410, the statuses by which it says that it lacks a project.
    missing_status: tuple[int, ...] = ()

    def __str__(self) -> str:
        return (
            self.location
            + (" explicit" if self.explicit else "")
            + "".join(f" {status}" for status in self.missing_status)
        )


@dataclass(frozen=True)
class Direct:
    """A source other than an index: a git repository, the URL of a file, or a path relative to the spec."""

    kind: Literal["git", "url", "path"]
    location: str
    ref: str | None = None
    subdirectory: str | None = None
    editable: bool = False
    # The project's requirements, where the spec declares them because its own are dynamic.
    requires: tuple[str, ...] | None = None


@dataclass(frozen=True)
class PythonEntry:
    """A line of `[dependencies]` or `[pypi-dependencies]`, or a constraint."""

    name: str
    specifier: SpecifierSet
    origin: Origin
    extras: frozenset[str] = frozenset()
    source: Source | None = None
    # It is in `[pypi-dependencies]`, so a wheel is preferred to a conda package.
    index_first: bool = False
    per_target: bool = False
    group: str = MAIN_GROUP
    marker: Marker | None = None
    index: Index | None = None
    direct: Direct | None = None

    def __str__(self) -> str:
        extras = f"[{','.join(sorted(self.extras))}]" if self.extras else ""
        return f"{self.name}{extras} {self.specifier}".strip()


@dataclass(frozen=True)
class CondaEntry:
    """A line of `[conda-dependencies]`."""

    name: str
    origin: Origin
    version: str = "*"
    build: str | None = None
    channel: str | None = None
    per_target: bool = False
    group: str = MAIN_GROUP
    marker: Marker | None = None

    def __str__(self) -> str:
        """The entry as a match spec."""
        if self.build:
            return f"{self.name} {self.version} {self.build}"
        return self.name if self.version == "*" else f"{self.name} {self.version}"


@dataclass(frozen=True)
class Check:
    """An entry of `[verify]`: a command that must succeed, or a folder whose imports must work."""

    name: str
    # The program and its arguments, which no shell reads. It is empty for an `imports` check.
    command: tuple[str, ...]
    origin: Origin
    # For an `imports` check, the folder of code, relative to the spec's folder.
    imports: str | None = None


@dataclass(frozen=True)
class RecipeOptions:
    """What a spec adds to one package's recipe. Paths are relative to the spec."""

    patches: tuple[str, ...] = ()
    # The user's own checkouts, by the name under which the recipe asks for them.
    checkouts: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class RecipeSettings:
    """The `[recipes]` table."""

    # The project's recipe folders, relative to the spec; None if it names none.
    folders: tuple[str, ...] | None = None
    options: Mapping[str, RecipeOptions] = field(default_factory=dict)

    def options_of(self, name: str) -> RecipeOptions:
        return self.options.get(name, RecipeOptions())


@dataclass(frozen=True)
class TargetSpec:
    """All that the spec asks of one target: the shared tables and the target's own."""

    target: Target
    python_entries: tuple[PythonEntry, ...] = ()
    conda_entries: tuple[CondaEntry, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    checks: tuple[Check, ...] = ()

    @property
    def entries(self) -> tuple[PythonEntry | CondaEntry, ...]:
        return (*self.python_entries, *self.conda_entries)

    def index_of(self, name: str) -> Index | None:
        """The index that an entry ties this distribution to."""
        return next((entry.index for entry in self.python_entries if entry.name == name and entry.index), None)

    def for_python(self, minor: str) -> TargetSpec:
        """Without the entries whose markers exclude this target and Python."""

        def applies(entry: PythonEntry | CondaEntry) -> bool:
            return entry.marker is None or entry.marker.evaluate(marker_environment(self.target, f"{minor}.0"))

        return replace(
            self,
            python_entries=tuple(filter(applies, self.python_entries)),
            conda_entries=tuple(filter(applies, self.conda_entries)),
        )


@dataclass(frozen=True)
class Spec:
    """A valid spec. Locations are URLs, channel names, or paths relative to `folder`."""

    path: Path
    name: str
    python: SpecifierSet
    python_origin: Origin
    targets: tuple[TargetSpec, ...]
    channels: tuple[str, ...] = ("conda-forge",)
    indexes: tuple[Index, ...] = (Index("pypi"),)
    find_links: tuple[str, ...] = ()
    exclude_newer: datetime.datetime | None = None
    # Python distributions take only versions that were released before this moment, which is the end of a day.
    as_of: datetime.datetime | None = None
    constraints: tuple[PythonEntry, ...] = ()
    overrides: tuple[PythonEntry, ...] = ()
    exclude: frozenset[str] = frozenset()
    allow_build: frozenset[str] = frozenset()
    recipes: RecipeSettings = field(default_factory=RecipeSettings)
    prefer: Source = "conda"
    align: bool = True
    rules: tuple[Rule, ...] = ()
    rules_off: tuple[str, ...] = ()
    # conda's package wherever one fits, even if a wheel is newer.
    conda_first: bool = False
    # False if it has the default targets.
    names_targets: bool = True
    # The files that it was read from, and those that would count if they existed.
    files: tuple[Path, ...] = field(default=(), compare=False)

    @classmethod
    def default(cls) -> Spec:
        """What an empty spec in the current folder would mean."""
        targets = tuple(TargetSpec(Target.default(platform)) for platform in DEFAULT_PLATFORMS)
        return cls(Path("the default spec"), "default", SpecifierSet(), Origin("the default spec"), targets)

    @property
    def folder(self) -> Path:
        return self.path.parent

    @property
    def lock_path(self) -> Path:
        return lock_path_of(self.path)

    def select(self, names: Iterable[str]) -> tuple[TargetSpec, ...]:
        """The targets with these names, or all of them for none."""
        wanted = set(names)
        known = [target_spec.target.name for target_spec in self.targets]
        for name in sorted(wanted.difference(known)):
            meant = [platform for platform in platforms_meant_by(name) if platform in known]
            hint = f'did you mean "{meant[0]}"?' if len(meant) == 1 else suggestion(name, known)
            raise InputError(f'{self.path} has no target "{name}"', hint=hint)
        return tuple(target_spec for target_spec in self.targets if not wanted or target_spec.target.name in wanted)


def lock_path_of(spec_path: Path) -> Path:
    return spec_path.with_name(spec_path.stem + LOCK_SUFFIX)
