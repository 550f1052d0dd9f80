"""These classes hold a lock in memory. The modules `read` and `write` convert them from and to a lock file."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

from packaging.utils import canonicalize_name, canonicalize_version

from lockgen.base.locations import file_name, is_url
from lockgen.base.names import name_in
from lockgen.spec.discovery import DEFAULT_ENVIRONMENT
from lockgen.spec.targets import Target

Manager = Literal["conda", "pip"]


@dataclass(frozen=True)
class BuildRequirement:
    """A wheel that must be installed before an sdist or a project can be built."""

    name: str
    version: str
    url: str
    sha256: str


@dataclass(frozen=True)
class RuleBound:
    """A requirement that a rule added. An `optional` one limits a package's version without installing it."""

    rule: str
    requirement: str
    optional: bool = False


@dataclass(frozen=True)
class LockedDay:
    """A day that keeps some distributions below their newest releases."""

    # The day in ISO format.
    day: str
    holds: tuple[str, ...]
    # The entry that gives the day, with its version. It is empty for `as-of`.
    entry: str = ""
    # That is the entry's newest release, and the day is half a year after it.
    is_quiet: bool = False

    def __str__(self) -> str:
        if not self.entry:
            return f"as-of = {self.day}"
        return f"{self.day}, {'half a year after the release' if self.is_quiet else 'the day'} of {self.entry}"


@dataclass(frozen=True)
class LockedPackage:
    """One locked file or source tree. Its `url` is a URL, or a path relative to the lock's folder."""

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
    # A conda package's version constraints on other locked packages, which it does not itself install.
    constrains: tuple[str, ...] = ()
    # The extras in use, as "distribution[extra]", with the requirements that each adds.
    extras: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    # The extras of other distributions that this package's requirements ask for.
    needs_extras: tuple[str, ...] = ()
    requires_python: str | None = None
    build_requires: tuple[BuildRequirement, ...] = ()
    rule_bounds: tuple[RuleBound, ...] = ()
    # The conda packages, as match specs, that rules make a wheel or a recipe need for the libraries that it loads.
    needs_conda: tuple[RuleBound, ...] = ()
    # The distributions that this conda package supplies because the target has no wheel for them.
    stands_in_for: tuple[str, ...] = ()
    # The distributions that write the same module, and that this package replaces, with their versions.
    stands_for: Mapping[str, str] = field(default_factory=dict)
    # Whether a local project is installed in place.
    editable: bool = False
    # A digest of the requirements that a local project declared when it was locked.
    declared: str | None = None
    # The build settings of a conda package that is built from a recipe at install time.
    recipe: Mapping[str, str] = field(default_factory=dict)
    # A recipe package's PEP 508 requirements, which a wheel or a conda package may meet.
    requires: tuple[str, ...] = ()

    @property
    def file_name(self) -> str:
        """Return the last part of the package's URL or path."""
        return file_name(self.url)

    @property
    def kind(self) -> Literal["conda", "recipe", "wheel", "sdist", "git", "path"]:
        """Return the form in which the package is locked. `path` means a project in a local folder."""
        if self.manager == "conda":
            return "recipe" if self.recipe else "conda"
        if self.url.startswith("git+"):
            return "git"
        if self.declared:
            return "path"
        return "wheel" if self.file_name.endswith(".whl") else "sdist"

    @property
    def source(self) -> Literal["conda", "pypi", "recipe"]:
        """Return the value of `source` with which a spec would ask for this kind of package."""
        if self.manager == "pip":
            return "pypi"
        return "recipe" if self.recipe else "conda"

    @property
    def build(self) -> str:
        """Return a conda package's build string."""
        return self.file_name.removesuffix(".conda").removesuffix(".tar.bz2").rpartition("-")[2]

    @property
    def wheel_tag(self) -> str:
        """Return a wheel's tags, such as `py3-none-any`, or an empty string if this is not a wheel."""
        return "-".join(self.file_name.removesuffix(".whl").split("-")[2:]) if self.kind == "wheel" else ""

    @property
    def distributions(self) -> Mapping[str, str]:
        """Return the version of each Python distribution that this package installs, or stands for."""
        own = self.provides if self.manager == "conda" else {self.name: self.version}
        return {**own, **self.stands_for} if self.stands_for else own

    @property
    def is_compiled_wheel(self) -> bool:
        """Return whether this is a wheel for one platform."""
        return self.kind == "wheel" and not self.file_name.endswith("-any.whl")

    @property
    def names(self) -> set[str]:
        """Return every normalised name by which a user may refer to this package."""
        return {canonicalize_name(self.name), *self.distributions}


@dataclass(frozen=True)
class LockedTarget:
    """The packages and settings that are locked for one target."""

    target: Target
    packages: tuple[LockedPackage, ...]
    # The spec's own entries: requirements on Python distributions, and conda match specs.
    requested: tuple[str, ...] = ()
    requested_conda: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    # Digests of the spec's settings that decide what may be locked, by setting.
    inputs: Mapping[str, str] = field(default_factory=dict)
    # Requirements that rules added for the target itself, such as the package that `metal = true` needs.
    rule_bounds: tuple[RuleBound, ...] = ()
    # The checks that `--prove` saw pass on exactly these packages.
    proof: tuple[str, ...] = ()
    # A digest of the rules that lockgen shipped when it solved this target.
    shipped_rules: str = ""
    # A digest of the text of the checks and of the variables that `proof` covers. Older locks have none.
    proof_inputs: str = ""
    # A digest of the spec's settings that steer a solve but cannot make a lock stale, such as `prefer`.
    preferences: str = ""
    # If `exclude-newer` is an age, the time that it stood for in the solve, such as "2026-12-22T16:00:00Z".
    cutoff: str = ""
    days: tuple[LockedDay, ...] = ()
    # The compiled wheel that made the other compiled packages wheels too, where they could have been conda's.
    wheels_because_of: str = ""

    @property
    def packages_digest(self) -> str:
        """Return a short digest that changes whenever any locked file changes."""
        files = sorted(f"{package.file_name} {package.sha256 or package.url}" for package in self.packages)
        return hashlib.sha256("\n".join(files).encode()).hexdigest()[:16]

    @property
    def own_distributions(self) -> list[str]:
        """Return the names of the distributions that the spec asks for, or that a local project requires."""
        required = (name for package in self.packages if package.kind == "path" for name in package.dependencies)
        return list(dict.fromkeys([*map(name_in, self.requested), *required]))

    @property
    def python(self) -> str | None:
        """Return the locked version of Python, or None if the target has no Python."""
        package = self.conda_package("python")
        return package.version if package else None

    def conda_package(self, name: str) -> LockedPackage | None:
        """Return the conda package with this name, or None."""
        return next((package for package in self.packages if package.manager == "conda" and package.name == name), None)

    @property
    def recipes(self) -> list[LockedPackage]:
        """Return the packages that are built from a recipe."""
        return [package for package in self.packages if package.recipe]

    def provider(self, distribution: str) -> LockedPackage | None:
        """Return the package that installs this Python distribution, or None."""
        return self._providers.get(distribution)

    @cached_property
    def _providers(self) -> dict[str, LockedPackage]:
        providers: dict[str, LockedPackage] = {}
        for package in self.packages:
            for name in package.distributions:
                providers.setdefault(name, package)
        return providers

    @property
    def needs_lockgen(self) -> bool:
        """Return whether the target has a recipe or a relative path, which only lockgen can install."""
        urls = [package.url for package in self.packages]
        urls += [wheel.url for package in self.packages for wheel in package.build_requires]
        return not all(map(is_url, urls)) or any(package.recipe for package in self.packages)


@dataclass(frozen=True)
class Lock:
    """The locked targets of one spec, which may be stored in several files."""

    name: str
    # The file name of the spec, which is in the same folder as the lock.
    source: str
    channels: tuple[str, ...]
    targets: tuple[LockedTarget, ...]
    # False for a file from conda-lock, which has none of the details that only lockgen records.
    by_lockgen: bool = True
    # Targets on platforms that lockgen does not support. Only another tool's lock can have these.
    other_targets: tuple[LockedTarget, ...] = ()
    # The one of the spec's environments that this is the lock of.
    environment: str = DEFAULT_ENVIRONMENT
    # The new text of the spec's learnt rules. The lock is stale without them, so they are written together.
    learnt_rules: str | None = field(default=None, compare=False)

    def target(self, name: str) -> LockedTarget | None:
        """Return the target with this name, or None."""
        return next((locked for locked in self.targets if locked.target.name == name), None)

    def joined(self, companions: Iterable[Lock]) -> Lock:
        """Return this lock with the targets of its companion files added, sorted by name."""
        targets = list(self.targets)
        for companion in companions:
            targets += companion.targets
        return replace(self, targets=tuple(sorted(targets, key=lambda locked: locked.target.name)))

    def packages_of(self, locked: LockedTarget) -> list[LockedPackage]:
        """Return a target's packages, each with the distributions that it provides.

        Another tool's lock does not record those. There, a conda package that depends on Python is assumed to
        provide the distribution of its own name.
        """
        packages = []
        for package in locked.packages:
            if not self.by_lockgen and package.manager == "conda" and "python" in package.dependencies:
                package = replace(package, provides={canonicalize_name(package.name): package.version})
            packages.append(package)
        return packages


def named_versions(locked: LockedTarget) -> dict[str, tuple[str, str]]:
    """Return the version and the kind of Python and of each package that the spec or a local project names."""
    rows: dict[str, tuple[str, str]] = {}
    distributions = locked.own_distributions
    for name in distributions:
        if provider := locked.provider(name):
            rows[name] = (provider.distributions[name], provider.kind)
    for name in ["python", *map(name_in, locked.requested_conda)]:
        if package := locked.conda_package(name):
            # The spec may ask for both a distribution and an unrelated conda package of the same name.
            name_is_taken = name in distributions and name not in package.provides
            rows[f"{name} (conda)" if name_is_taken else name] = (package.version, package.kind)
    return rows


def differences_from(model: LockedTarget, other: LockedTarget) -> list[str]:
    """Describe each distribution of which another target has another version, such as "numpy 2.6.0 (not 2.5.4)"."""
    found = []
    for package in other.packages:
        for name, version in package.distributions.items():
            counterpart = model.provider(name)
            own = counterpart.distributions[name] if counterpart else version
            if canonicalize_version(own.partition("+")[0]) != canonicalize_version(version.partition("+")[0]):
                found.append(f"{name} {version} (not {own})")
    return sorted(set(found))


def summary(locked: LockedTarget) -> dict[str, object]:
    """Return the description of a target that `--json` prints."""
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
