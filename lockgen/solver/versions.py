"""Packages, their releases and bounds on them, in the terms of a search that does not mind where they come from."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from lockgen.lock.model import LockedPackage, LockedTarget
from lockgen.solver.engine.candidates import Candidate
from lockgen.solver.engine.dates import python_release_day
from lockgen.solver.engine.needs import AnyNeed, CondaNeed, Experiment, Need
from lockgen.solver.engine.solution import Solution
from lockgen.solver.engine.state import SolveState
from lockgen.sources.conda.package import CondaPackage
from lockgen.spec.interpreter import minor_of

# Compiling an sdist of this many bytes or more, such as an old SciPy, could take hours.
_LARGE_SDIST = 2_000_000


class Package(NamedTuple):
    """A distribution from any source or, if it is `native`, a conda package that holds no distribution."""

    name: str
    native: bool = False


PYTHON = Package("python", native=True)


class ListedVersion(NamedTuple):
    """One version of a package."""

    version: str
    # When it was released, in seconds since 1970, as `as-of` dates it. None means that the source does not say.
    time: float | None
    needs_compiler: bool = False
    # False if it is yanked, or if this target cannot have it. Another target still may, so a cap must rule it out.
    is_available: bool = True


class Bound(NamedTuple):
    """A bound on a package's version. With no operator, it asks for the package to be installed."""

    package: Package
    operator: Literal["", "==", "<", ">="] = ""
    version: str = ""

    def __str__(self) -> str:
        return f"{self.package.name} {self.operator}{self.version}".strip()


def packages_in(locked: LockedPackage) -> list[Package]:
    """Return the distributions that a locked file holds, or else the native package that it is."""
    return [Package(name) for name in locked.distributions] or [Package(locked.name, native=True)]


def versions_in(locked: LockedTarget) -> dict[Package, str]:
    """Return the version of every package. Python has only its minor version, since packages are written for those."""
    versions = {
        package: file.distributions.get(package.name, file.version)
        for file in locked.packages
        for package in packages_in(file)
    }
    return {**versions, PYTHON: minor_of(versions[PYTHON])}


async def releases_of(state: SolveState, package: Package) -> list[ListedVersion]:
    """List the releases of a package that a solve has chosen, as far as the spec allows them."""
    if package == PYTHON:
        return _pythons(state)
    if package.native:
        builds = [build for build in state.pool.usable(package.name) if _spec_allows(state, build)]
        return [ListedVersion(version, time) for version, time in _first_built(builds).items()]
    return await _distribution_releases(state, package.name)


def may_build(solution: Solution, name: str) -> bool:
    """Say whether a trial may compile this distribution: the lock does so anyway, or a bound asks for a small one."""
    pinned = solution.request.pins.distributions.get(name)
    is_bounded = any(isinstance(need, Need) and need.name == name for need in solution.request.imposed)
    return bool(pinned and pinned.recipe) or (is_bounded and _is_small(solution.chosen[name]))


def _is_small(recipe: Candidate) -> bool:
    return recipe.file is not None and (recipe.file.size or _LARGE_SDIST) < _LARGE_SDIST


def need_for(bound: Bound) -> AnyNeed:
    """Return a bound as the engine takes it."""
    is_optional = bool(bound.operator)
    if bound.package.native:
        return CondaNeed(str(bound), optional=is_optional, why=Experiment())
    return Need(
        bound.package.name, SpecifierSet(bound.operator + bound.version), optional=is_optional, why=Experiment()
    )


def _spec_allows(state: SolveState, build: CondaPackage) -> bool:
    entries = state.request.wanted.conda_entries
    return all(build.matches(str(entry)) for entry in entries if entry.name == build.name)


def _pythons(state: SolveState) -> list[ListedVersion]:
    """List the minor versions of Python that the channels have and the spec allows."""
    versions = {build.version for build in state.pool.everything("python")}
    minors = {minor_of(version) for version in versions if state.request.spec.python.contains(version)}
    return [ListedVersion(minor, python_release_day(minor).timestamp()) for minor in minors]


async def _distribution_releases(state: SolveState, name: str) -> list[ListedVersion]:
    project = await state.project(name)
    await state.dates.load([name])
    bounds = [need.specifier for need in state.root_needs(name) if not isinstance(need.why, Experiment)]
    bounds += [own.need.specifier for own in state.own_needs.get(name, ()) if not own.need.pythons]
    has_other_pythons = len(_pythons(state)) > 1
    found: list[ListedVersion] = []
    # Until an sdist is read it looks ready to install, but beside compiled wheels it is sure to need a compiler.
    is_compiled = any(candidate.is_compiled_wheel for candidate in project.ranking.candidates)
    buildable = {recipe.version for recipe in project.buildable.candidates if _is_small(recipe)}
    for candidate in project.ranking.candidates:
        version, refusal = candidate.version, candidate.refusal
        if version is None or not all(bound.contains(version, prereleases=True) for bound in bounds):
            continue
        builds = [build for build in project.builds.get(candidate, ()) if _spec_allows(state, build)]
        if refusal:
            # Under a range of Pythons, a trial may end up with a release that only another of them has.
            is_ready = has_other_pythons and refusal.is_about_python
        else:
            is_ready = bool(builds) or candidate.kind == "wheel" or (candidate.kind == "sdist" and not is_compiled)
        is_available = (is_ready or version in buildable) and not candidate.is_yanked
        time = state.dates.released(name, version, next(iter(builds), None))
        found.append(ListedVersion(version.public, time, needs_compiler=not is_ready, is_available=is_available))
    # Where several sources have one version, the easiest to install comes last and so stands for it.
    found.sort(key=lambda release: (release.is_available, not release.needs_compiler))
    return list({Version(release.version): release for release in found}.values())


def _first_built(builds: Sequence[CondaPackage]) -> dict[str, float | None]:
    """Return when each version among these builds was first built."""
    times: dict[str, list[float]] = {}
    for build in builds:
        built = build.record.timestamp
        times.setdefault(build.version, []).extend([built.timestamp()] if built else [])
    return {version: min(found, default=None) for version, found in times.items()}
