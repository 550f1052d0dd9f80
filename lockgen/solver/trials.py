"""Many solves of one target under extra bounds, for experiments. They share what they fetch, and explain nothing."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from lockgen.lock.model import LockedPackage, LockedTarget
from lockgen.solver.engine.candidates import Candidate
from lockgen.solver.engine.dates import python_release_day
from lockgen.solver.engine.needs import AnyNeed, CondaNeed, Need, Reason, Trial
from lockgen.solver.engine.request import Pins, Request
from lockgen.solver.engine.rounds import solve_target
from lockgen.solver.engine.solution import Solution
from lockgen.solver.engine.state import SolveState
from lockgen.solver.locking import locked_target
from lockgen.solver.provider import Sources
from lockgen.sources.conda.package import CondaPackage
from lockgen.spec.interpreter import minor_of
from lockgen.spec.model import Spec, TargetSpec

# Compiling an sdist of this many bytes or more, such as an old SciPy, could take hours.
_LARGE_SDIST = 2_000_000


class Package(NamedTuple):
    """A distribution from any source or, if it is `native`, a conda package that holds no distribution."""

    name: str
    native: bool = False


PYTHON = Package("python", native=True)


class Release(NamedTuple):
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


@contextlib.contextmanager
def trial_solver(spec: Spec, *, offline: bool = False) -> Iterator[TrialSolver]:
    """Open a solver for this spec, and for other specs with the same channels and indexes."""
    with asyncio.Runner() as runner:
        sources = Sources(spec, offline=offline)
        try:
            yield TrialSolver(runner, sources)
        finally:
            runner.run(sources.__aexit__())


class TrialSolver:
    """Solves one target at a time, and lists the releases of the packages that it has met."""

    def __init__(self, runner: asyncio.Runner, sources: Sources) -> None:
        self._runner, self._sources = runner, sources
        # For each package, the state of the latest solve that chose it.
        self._states: dict[Package, SolveState] = {}

    def solve(
        self,
        spec: Spec,
        wanted: TargetSpec,
        pythons: Sequence[str],
        bounds: Sequence[Bound] = (),
        preferred: Sequence[LockedPackage] = (),
        seconds: float | None = None,
    ) -> LockedTarget | None:
        """Solve with the first of `pythons` that has a solution. Return None if none has one within `seconds`."""
        pins, imposed = Pins.of(preferred), tuple(map(_need_for, bounds))

        async def first_solution() -> LockedTarget | None:
            for minor in pythons:
                request = Request(spec, wanted, minor, pins, imposed, thorough=False)
                solution = await solve_target(self._sources, request)
                if isinstance(solution, Solution) and all(_may_build(solution, name) for name in solution.fallbacks):
                    locked = await locked_target(solution, self._sources)
                    self._states.update(dict.fromkeys(versions_in(locked), solution.state))
                    return locked
            return None

        with contextlib.suppress(TimeoutError):
            return self._runner.run(asyncio.wait_for(first_solution(), seconds))
        return None

    def releases(self, package: Package) -> list[Release]:
        """List the releases of a package of an earlier solution that the spec allows, whatever its `as-of` says."""
        state = self._states.get(package)
        if state is None:
            return []
        if package == PYTHON:
            return _pythons(state)
        if package.native:
            builds = [build for build in state.pool.usable(package.name) if _spec_allows(state, build)]
            return [Release(version, time) for version, time in _first_built(builds).items()]
        return self._runner.run(_distribution_releases(state, package.name))

    def published(self, name: str) -> list[Release]:
        """List every release that the indexes have, whatever the target, oldest first."""
        releases = self._runner.run(self._sources.releases(name))
        kept = [release for release in releases if not all(form.is_yanked for form in release.shape.forms)]
        return [Release(str(release.version), max(release.first_upload, 0) or None) for release in reversed(kept)]


def _may_build(solution: Solution, name: str) -> bool:
    """Say whether a trial may compile this distribution: the lock does so anyway, or a bound asks for a small one."""
    pinned = solution.request.pins.distributions.get(name)
    is_bounded = any(isinstance(need, Need) and need.name == name for need in solution.request.imposed)
    return bool(pinned and pinned.recipe) or (is_bounded and _is_small(solution.chosen[name]))


def _is_small(recipe: Candidate) -> bool:
    return recipe.file is not None and (recipe.file.size or _LARGE_SDIST) < _LARGE_SDIST


def _need_for(bound: Bound) -> AnyNeed:
    is_optional = bool(bound.operator)
    if bound.package.native:
        return CondaNeed(str(bound), optional=is_optional, why=Trial())
    return Need(bound.package.name, SpecifierSet(bound.operator + bound.version), optional=is_optional, why=Trial())


def _spec_allows(state: SolveState, build: CondaPackage) -> bool:
    entries = state.request.wanted.conda_entries
    return all(build.matches(str(entry)) for entry in entries if entry.name == build.name)


def _pythons(state: SolveState) -> list[Release]:
    """List the minor versions of Python that the channels have and the spec allows."""
    versions = {build.version for build in state.pool.everything("python")}
    minors = {minor_of(version) for version in versions if state.request.spec.python.contains(version)}
    return [Release(minor, python_release_day(minor).timestamp()) for minor in minors]


async def _distribution_releases(state: SolveState, name: str) -> list[Release]:
    project = await state.project(name)
    await state.dates.load([name])
    bounds = [need.specifier for need in state.root_needs(name) if not isinstance(need.why, Trial)]
    has_other_pythons = len(_pythons(state)) > 1
    found: list[Release] = []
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
            is_ready = refusal.reason is Reason.AFTER_AS_OF or (has_other_pythons and refusal.is_about_python)
        else:
            is_ready = bool(builds) or candidate.kind == "wheel" or (candidate.kind == "sdist" and not is_compiled)
        is_available = (is_ready or version in buildable) and not candidate.is_yanked
        time = state.dates.released(name, version, next(iter(builds), None))
        found.append(Release(version.public, time, needs_compiler=not is_ready, is_available=is_available))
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
