"""A lock in memory. `read` and `write` know the format of its file."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from packaging.utils import canonicalize_name

from lockgen.base.locations import file_name, is_url
from lockgen.base.names import name_in
from lockgen.spec.targets import Target

Manager = Literal["conda", "pip"]

# The version of a project from git or a folder that computes its own. It meets every bound.
UNKNOWN_VERSION = "0"


@dataclass(frozen=True)
class BuildRequirement:
    """A wheel of the environment in which an sdist is built."""

    name: str
    version: str
    url: str
    sha256: str


@dataclass(frozen=True)
class RuleBound:
    """A requirement that a rule added to a package; `optional` if it only caps what is there anyway."""

    rule: str
    requirement: str
    optional: bool = False


@dataclass(frozen=True)
class LockedPackage:
    """One file. `url` is a URL, or a path relative to the lock's folder."""

    name: str
    version: str
    manager: Manager
    url: str
    sha256: str | None
    md5: str | None = None
    # For conda: "version build" match specs by conda name. For pip: PEP 440 bounds by distribution.
    dependencies: Mapping[str, str] = field(default_factory=dict)
    categories: tuple[str, ...] = ("main",)
    # The distributions in a conda package, with their versions.
    provides: Mapping[str, str] = field(default_factory=dict)
    # A conda package's bounds on others, as far as those are in the lock.
    constrains: tuple[str, ...] = ()
    # The extras in use, as "distribution[extra]", with the requirements that each adds.
    extras: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    # The extras of other distributions that this one's own requirements ask for.
    needs_extras: tuple[str, ...] = ()
    requires_python: str | None = None
    build_requires: tuple[BuildRequirement, ...] = ()
    rule_bounds: tuple[RuleBound, ...] = ()
    # The distributions that this conda package supplies because the target has no wheel of them.
    stands_in_for: tuple[str, ...] = ()
    # For a local project: installed in place, and a digest of the requirements that it declared.
    editable: bool = False
    declared: str | None = None
    # For a conda package that is built where it is installed: what the build needs to know.
    recipe: Mapping[str, str] = field(default_factory=dict)
    # A recipe package's PEP 508 requirements, which a wheel or a conda package may meet.
    requires: tuple[str, ...] = ()

    @property
    def file_name(self) -> str:
        return file_name(self.url)

    @property
    def kind(self) -> Literal["conda", "recipe", "wheel", "sdist", "git", "path"]:
        """`path` is a project in a local folder."""
        if self.manager == "conda":
            return "recipe" if self.recipe else "conda"
        if self.url.startswith("git+"):
            return "git"
        return "path" if self.declared else "wheel" if self.file_name.endswith(".whl") else "sdist"

    @property
    def source(self) -> Literal["conda", "pypi", "recipe"]:
        """The kind as a spec's `source` names it."""
        return "pypi" if self.manager == "pip" else "recipe" if self.recipe else "conda"

    @property
    def build(self) -> str:
        """A conda package's build string."""
        return self.file_name.removesuffix(".conda").removesuffix(".tar.bz2").rpartition("-")[2]

    @property
    def wheel_tag(self) -> str:
        """Empty for anything but a wheel."""
        return "-".join(self.file_name.removesuffix(".whl").split("-")[2:]) if self.kind == "wheel" else ""

    @property
    def distributions(self) -> Mapping[str, str]:
        return self.provides if self.manager == "conda" else {self.name: self.version}

    @property
    def names(self) -> set[str]:
        """Every normalised name by which a user may mean this package."""
        return {canonicalize_name(self.name), *self.distributions}


@dataclass(frozen=True)
class LockedTarget:
    target: Target
    packages: tuple[LockedPackage, ...]
    # What the spec named: requirements on distributions, and conda match specs.
    requested: tuple[str, ...] = ()
    requested_conda: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    # Digests of the spec's settings that decide what may be locked, by setting.
    inputs: Mapping[str, str] = field(default_factory=dict)
    # What rules added for the target itself, such as the package behind `metal = true`.
    rule_bounds: tuple[RuleBound, ...] = ()
    # The checks that `--prove` saw pass on exactly these packages.
    proof: tuple[str, ...] = ()
    # A digest of the rules that lockgen shipped when it solved this target.
    shipped_rules: str = ""

    @property
    def packages_digest(self) -> str:
        files = sorted(f"{package.file_name} {package.sha256 or package.url}" for package in self.packages)
        return hashlib.sha256("\n".join(files).encode()).hexdigest()[:16]

    @property
    def python(self) -> str | None:
        package = self.conda_package("python")
        return package.version if package else None

    def conda_package(self, name: str) -> LockedPackage | None:
        return next((package for package in self.packages if package.manager == "conda" and package.name == name), None)

    def provider(self, distribution: str) -> LockedPackage | None:
        return next((package for package in self.packages if distribution in package.distributions), None)

    @property
    def needs_lockgen(self) -> bool:
        """It has a recipe or a relative path, which no other installer can handle."""
        urls = [package.url for package in self.packages]
        urls += [wheel.url for package in self.packages for wheel in package.build_requires]
        return not all(map(is_url, urls)) or any(package.recipe for package in self.packages)


@dataclass(frozen=True)
class Lock:
    name: str
    # The spec's file name; it lies beside the lock.
    source: str
    channels: tuple[str, ...]
    targets: tuple[LockedTarget, ...]
    # False for a file from conda-lock, which has none of the details that only lockgen records.
    by_lockgen: bool = True
    # Those of platforms that lockgen does not lock for, which only another tool's file has.
    other_targets: tuple[LockedTarget, ...] = ()
    # The new text of the spec's learnt rules. The lock is stale without them, so they are written together.
    learnt_rules: str | None = field(default=None, compare=False)

    def target(self, name: str) -> LockedTarget | None:
        return next((locked for locked in self.targets if locked.target.name == name), None)

    def joined(self, companions: Iterable[Lock]) -> Lock:
        """With the targets of its companion files, all sorted by name."""
        targets = (locked for lock in (self, *companions) for locked in lock.targets)
        return replace(self, targets=tuple(sorted(targets, key=lambda locked: locked.target.name)))

    def packages_of(self, locked: LockedTarget) -> list[LockedPackage]:
        """Another tool's lock does not say what a conda package provides, so its name is taken as a guess."""
        return [
            replace(package, provides={canonicalize_name(package.name): package.version})
            if not self.by_lockgen and package.manager == "conda" and "python" in package.dependencies
            else package
            for package in locked.packages
        ]


def named_versions(locked: LockedTarget) -> dict[str, tuple[str, str]]:
    """Version and source of Python and of each package that the spec names."""
    rows: dict[str, tuple[str, str]] = {}
    distributions = list(map(name_in, locked.requested))
    for name in distributions:
        if provider := locked.provider(name):
            rows[name] = (provider.distributions[name], provider.kind)
    for name in ["python", *map(name_in, locked.requested_conda)]:
        if package := locked.conda_package(name):
            namesake = name in distributions and name not in package.provides
            rows[f"{name} (conda)" if namesake else name] = (package.version, package.kind)
    return rows


def summary(locked: LockedTarget) -> dict[str, object]:
    """The target as `--json` shows it."""
    return {
        "platform": locked.target.platform,
        "python": locked.python,
        "named": {
            name: {"version": version, "source": source} for name, (version, source) in named_versions(locked).items()
        },
        "env": dict(locked.env),
        "packages": [
            {
                "name": package.name,
                "version": package.version,
                "source": package.kind,
                "url": package.url,
                "provides": dict(package.distributions),
            }
            for package in locked.packages
        ],
    }
