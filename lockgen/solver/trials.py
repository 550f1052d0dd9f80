"""Many solves of one target under extra bounds, for experiments. They share what they read, and explain nothing."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from lockgen.lock.model import LockedTarget
from lockgen.solver.engine.candidates import Candidate
from lockgen.solver.engine.needs import AnyNeed, CondaNeed, Need
from lockgen.solver.engine.request import Pins, Request
from lockgen.solver.engine.rounds import solve_target
from lockgen.solver.engine.solution import Solution
from lockgen.solver.engine.state import SolveState
from lockgen.solver.locking import locked_target
from lockgen.solver.provider import Sources
from lockgen.sources.conda.package import CondaPackage
from lockgen.spec.interpreter import minor_of
from lockgen.spec.model import Spec, TargetSpec
from lockgen.spec.targets import numbers

# Compiling a larger one, such as an old SciPy, could take hours.
_LARGE_SDIST = 500_000


class Package(NamedTuple):
    """A distribution from any source or, if `native`, a conda package that holds none."""

    name: str
    native: bool = False


PYTHON = Package("python", native=True)


class Dated(NamedTuple):
    version: str
    # In seconds since 1970; None where the source does not say.
    time: float | None
    needs_compiler: bool = False


class Hold(NamedTuple):
    """A cap on a package; or, with no version, a request for a distribution."""

    package: Package
    below: str | None = None

    def __str__(self) -> str:
        return f"{self.package.name} <{self.below}" if self.below else self.package.name


def versions_in(locked: LockedTarget) -> dict[Package, str]:
    """Python counts by its minor version, since it is for those that packages are written."""
    found = {Package(name): version for package in locked.packages for name, version in package.distributions.items()}
    found.update(
        (Package(package.name, True), package.version) for package in locked.packages if not package.distributions
    )
    return {**found, PYTHON: minor_of(found[PYTHON])}


@contextlib.contextmanager
def trial_solver(spec: Spec, *, offline: bool = False) -> Iterator[TrialSolver]:
    """For this spec, and for others with the same channels and indexes."""
    with asyncio.Runner() as runner:
        sources = Sources(spec, offline=offline)
        try:
            yield TrialSolver(runner, sources)
        finally:
            runner.run(sources.__aexit__())


class TrialSolver:
    def __init__(self, runner: asyncio.Runner, sources: Sources) -> None:
        self._runner, self._sources = runner, sources
        self._states: dict[Package, SolveState] = {}

    def solve(
        self,
        spec: Spec,
        wanted: TargetSpec,
        pythons: Sequence[str],
        holds: Sequence[Hold] = (),
        near: LockedTarget | None = None,
        seconds: float | None = None,
    ) -> LockedTarget | None:
        """With the first of `pythons` that solves, preferring the packages of `near`. None if none does in time."""
        pins, imposed = Pins.of(near.packages if near else ()), tuple(map(_need, holds))

        async def first() -> LockedTarget | None:
            for minor in pythons:
                request = Request(spec, wanted, minor, pins, imposed, thorough=False)
                solution = await solve_target(self._sources, request)
                if isinstance(solution, Solution) and all(_may_build(solution, name) for name in solution.fallbacks):
                    locked = await locked_target(solution)
                    self._states.update(dict.fromkeys(versions_in(locked), solution.state))
                    return locked
            return None

        with contextlib.suppress(TimeoutError):
            return self._runner.run(asyncio.wait_for(first(), seconds))
        return None

    def releases(self, package: Package) -> list[Dated]:
        """Oldest first, for a package of an earlier solution: those that the spec allows and are quick to get."""
        state = self._states.get(package)
        return self._runner.run(_releases(state, package)) if state else []

    def published(self, name: str) -> list[Dated]:
        """Oldest first: all that the indexes list, whatever the target."""
        releases = self._runner.run(self._sources.releases(name))
        kept = (release for release in releases if not all(form.is_yanked for form in release.shape.forms))
        return [Dated(str(release.version), _known(release.first_upload)) for release in kept][::-1]


def _may_build(solution: Solution, name: str) -> bool:
    """What the lock builds anyway; or a small sdist, if a hold asks for that."""
    pinned = solution.request.pins.distributions.get(name)
    is_held = any(isinstance(need, Need) and need.name == name for need in solution.request.imposed)
    return bool(pinned and pinned.recipe) or (is_held and _is_small(solution.chosen[name]))


def _is_small(recipe: Candidate) -> bool:
    return recipe.file is not None and (recipe.file.size or _LARGE_SDIST) < _LARGE_SDIST


def _need(hold: Hold) -> AnyNeed:
    why = "the trial"
    if hold.package.native:
        return CondaNeed(str(hold), optional=True, why=why)
    return Need(
        hold.package.name, SpecifierSet(f"<{hold.below}" if hold.below else ""), optional=bool(hold.below), why=why
    )


async def _releases(state: SolveState, package: Package) -> list[Dated]:
    entries = [entry for entry in state.request.wanted.conda_entries if not entry.channel or entry.name == package.name]

    def allowed(build: CondaPackage) -> bool:
        return all(build.matches(str(entry)) for entry in entries if entry.name == build.name)

    built = _first_built(state.pool.everything("python"))
    minors = {minor_of(version): time for version, time in built.items() if state.request.spec.python.contains(version)}
    if package == PYTHON:
        return [Dated(minor, minors[minor]) for minor in sorted(minors, key=numbers)]
    if package.native:
        return [Dated(*pair) for pair in _first_built(list(filter(allowed, state.pool.usable(package.name)))).items()][
            ::-1
        ]
    project = await state.project(package.name)
    allowed_ranks = state.root_mask(project)
    usable = allowed_ranks & ~project.ranking.refused
    times: dict[Version, float | None] = {}
    for rank, candidate in enumerate(project.ranking.candidates):
        builds = list(filter(allowed, project.builds.get(candidate, ())))
        is_ready = usable >> rank & 1 and (builds or candidate.kind in ("wheel", "sdist"))
        # Under a range of Pythons, a trial may end up with a release that only another of them has.
        suits_another = (
            len(minors) > 1 and allowed_ranks >> rank & 1 and candidate.refusal and candidate.refusal.is_about_python
        )
        if candidate.version and (is_ready or suits_another):
            listed = project.listed.at(candidate.version)
            uploaded = _known(listed.release.first_upload) if listed and listed.release else None
            times[Version(candidate.version.public)] = uploaded or next(iter(_first_built(builds).values()), None)
    found = {version: Dated(str(version), time) for version, time in times.items()}
    bounds = [need.specifier for need in state.root_needs(package.name)]
    for recipe in filter(_is_small, project.buildable.candidates):
        if (
            (release := recipe.release)
            and all(bound.contains(release.version) for bound in bounds)
            and not recipe.is_yanked
        ):
            found.setdefault(release.version, Dated(str(release.version), _known(release.first_upload), True))
    return [found[version] for version in sorted(found)]


def _first_built(builds: Sequence[CondaPackage]) -> dict[str, float | None]:
    """By version, in the order of the builds."""
    times: dict[str, list[float]] = {}
    for build in builds:
        times.setdefault(build.version, []).extend([built.timestamp()] if (built := build.record.timestamp) else [])
    return {version: min(found, default=None) for version, found in times.items()}


def _known(time: float) -> float | None:
    return time if time > 0 else None
