"""One target's solve: guess well about what is unread, solve, read what was chosen, and repeat."""

from __future__ import annotations

import asyncio
import contextlib
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice

from packaging.specifiers import SpecifierSet

from lockgen.base.errors import LockgenError
from lockgen.base.names import name_in
from lockgen.lock.model import BuildRequirement, LockedPackage
from lockgen.recipe.hints import cap_for
from lockgen.solver.engine.candidates import Candidate
from lockgen.solver.engine.encoding import Encoding, solve_conda_alone
from lockgen.solver.engine.graph import Graph, MissingFacts
from lockgen.solver.engine.needs import AnyNeed, CondaNeed, Need, Reason, Refusal
from lockgen.solver.engine.order import Priorities
from lockgen.solver.engine.preference import is_pinned
from lockgen.solver.engine.prereleases import ban_unjustified
from lockgen.solver.engine.provider import Provider
from lockgen.solver.engine.pythons import Pythons, python_builds
from lockgen.solver.engine.ranking import ranks_in
from lockgen.solver.engine.reading import LookAhead, Reading
from lockgen.solver.engine.request import Pins, Request
from lockgen.solver.engine.solution import Solution
from lockgen.solver.engine.state import SolveState, python_needs
from lockgen.sources.pypi.releases import upload_time
from lockgen.spec.interpreter import minor_of
from lockgen.spec.model import TargetSpec


@dataclass(frozen=True)
class Conflict:
    """There is no solution, whatever the unread candidates turn out to need."""

    graph: Graph
    encoding: Encoding


@dataclass(frozen=True)
class NoPython:
    """The channels have no such Python for the target."""


async def solve_target(provider: Provider, request: Request) -> Solution | Conflict | NoPython:
    request = replace(request, wanted=request.wanted.for_python(request.python_minor))
    builds = [
        package
        for package in await python_builds(provider, request.spec, request.target)
        if minor_of(package.version) == request.python_minor
        and request.build_python in (None, package.version)
        and request.spec.python.contains(package.version)
    ]
    if not builds:
        return NoPython()
    pythons = provider.shared((request.target, *builds), lambda: Pythons(request.target, request.python_minor, builds))
    state = SolveState(provider, request, await provider.catalogue(request.target.platform), pythons)
    return await _Rounds(state).run()


class _Rounds:
    def __init__(self, state: SolveState) -> None:
        self._state = state
        self._request = state.request
        # mamba installs a lock's wheels with the environment's own pip.
        implicit = () if self._request.build_python else (CondaNeed("python"), CondaNeed("pip"))
        self._roots: list[AnyNeed] = [*state.roots, *implicit]
        self._contested: list[str] = []
        self._look_ahead = LookAhead(state)
        self._reading = Reading(state, self._look_ahead)
        self._build_requirements: dict[Candidate, tuple[BuildRequirement, ...]] = {}

    async def run(self) -> Solution | Conflict:
        await self._begin()
        provisions = self._state.provisions
        # Enforcing the priorities costs further solves, so it waits until there is little left to read.
        enforcing = False
        while True:
            graph = await self._graph()
            priorities = Priorities(graph)
            encoding = Encoding(graph, priorities.roots)
            assignment = await encoding.solve(priorities.roots)
            if assignment is None:
                if self._widen():
                    continue
                # It is proven now, and with the presumptions back it is shorter to explain.
                provisions.presuming = True
                graph = await self._graph()
                return Conflict(graph, Encoding(graph))
            if not enforcing and await self._reading.catch_up(Solution(graph, assignment)):
                continue
            enforcing = True
            solution = Solution(graph, await priorities.enforce(encoding, assignment))
            if not (
                await self._reading.catch_up(solution)
                or await self._contest(solution)
                or self._ban_reluctant(solution)
                or await self._defer_to_conda(solution)
                or await self._lock_build_requirements(solution)
            ):
                solution.build_requirements = self._build_requirements
                return solution

    def _widen(self) -> bool:
        """After a failure, stop presuming what unread conda builds provide, and then allow every recipe."""
        state = self._state
        if self._request.thorough and state.provisions.presuming:
            state.provisions.presuming = False
            return True
        if not state.last_resort and any(project.buildable.candidates for project in state.projects.values()):
            state.last_resort = state.provisions.presuming = True
            return True
        return False

    async def _begin(self) -> None:
        state = self._state
        named: list[str] = []
        if not self._request.build_python:
            conda = [need.spec for need in self._roots if isinstance(need, CondaNeed) and not need.optional]
            pinned = {
                name: package.name
                for name, package in self._request.pins.distributions.items()
                if package.kind == "conda"
            }
            named = [need.name for need in python_needs(self._roots) if state.tie(need.name) or need.source == "conda"]
            with self._scouting(lambda scratch: LookAhead(scratch).explore(self._roots)):
                await state.pool.load([*map(name_in, conda), *pinned.values()])
                # A pin's name is known, and other spellings of it may not be in the cache.
                await state.provisions.search(named, pinned.items())
                state.supplied.update(await self._conda_would_supply(conda))
        with self._scouting(lambda scratch: self._load_likeliest_conda(scratch, named)):
            await self._look_ahead.explore(self._roots)

    @contextlib.contextmanager
    def _scouting(self, work: Callable[[SolveState], Awaitable[None]]) -> Iterator[None]:
        """While the index or conda's side is read, ask the other for what is likely, on a state that is thrown away."""
        state = self._state

        async def scout() -> None:
            if state.provider.has_fetched():
                with contextlib.suppress(LockgenError):
                    await work(SolveState(state.provider, self._request, state.pool.catalogue, state.pythons))

        task = asyncio.ensure_future(scout())
        try:
            yield
        finally:
            task.cancel()

    async def _load_likeliest_conda(self, scratch: SolveState, entries: list[str]) -> None:
        state = self._state
        await scratch.pool.load(
            project.ranking.candidates[rank].conda_name
            for project in await asyncio.gather(*map(state.project, entries))
            for rank in islice(ranks_in(state.root_mask(project) & ~project.ranking.refused), 1)
        )

    async def _conda_would_supply(self, specs: list[str], anchors: Iterable[str] = ()) -> dict[str, tuple[str, str]]:
        """The distributions in a solve of conda alone, apart from those that are only there as anchors."""
        provisions = self._state.provisions
        chosen = await solve_conda_alone(self._state, [*specs, *anchors]) or {}
        await provisions.learn(chosen.values())
        needed = {*map(name_in, specs), *(name for package in chosen.values() for name in package.needs)}
        return {
            distribution: (package.name, package.version)
            for package in chosen.values()
            if package.name in needed
            for distribution in provisions.read.get(package, ())
        }

    async def _graph(self) -> Graph:
        state = self._state
        while True:
            names = {name for project in state.projects for name in state.provisions.names(project)}
            await state.pool.load(names, recursive=False)
            if self._request.spec.as_of:
                await state.dates.load(state.provisions.distributions())
            for project in state.projects.values():
                state.rank(project)
            try:
                graph = Graph(state, self._roots, self._contested)
            except MissingFacts as missing:
                await state.load(missing.needs)
                continue
            # Opening a name gives its conda candidates their dependencies.
            if names.isdisjoint(await state.pool.load(graph.conda_names)):
                return graph

    async def _contest(self, solution: Solution) -> bool:
        """Make the solver choose between conda packages that hold the same distribution."""
        read = self._state.provisions.read
        counts = Counter(name for package in solution.conda.values() for name in read.get(package, ()))
        new = sorted(name for name, count in counts.items() if count > 1 and not solution.graph.base(name))
        await asyncio.gather(*map(self._state.project, new))
        self._contested += new
        return bool(new)

    def _ban_reluctant(self, solution: Solution) -> bool:
        pins = self._request.pins.distributions
        banned = [
            ban_unjustified(
                self._state.projects[name],
                candidate,
                [need for _, need in solution.demands_on(name)],
                solution.graph.known_needs.get(name, []),
            )
            for name, candidate in solution.chosen.items()
            if candidate.source != "conda"
            and not self._state.projects[name].direct
            and (candidate.is_yanked or candidate.is_prerelease)
            and not is_pinned(candidate, pins.get(name))
        ]
        return any(banned)

    async def _defer_to_conda(self, solution: Solution) -> bool:
        """Undo a wheel's win where it made the solver take an old conda package that does not need conda's."""
        state = self._state
        needed = solution.needed_by_conda
        anchors = sorted(
            {
                f"{candidate.conda_name} =={candidate.conda_version}"
                for name, candidate in solution.chosen.items()
                if candidate.kind == "conda" and candidate.conda_name not in needed and name not in state.supplied
            }
        )
        if not anchors:
            return False
        specs = [need.spec for need in self._roots if isinstance(need, CondaNeed) and not need.optional]
        changed = False
        for name, provider in (await self._conda_would_supply(specs, anchors)).items():
            chosen = solution.chosen.get(name)
            if chosen is None or name in state.supplied or provider == (chosen.conda_name, chosen.conda_version):
                continue
            # A named package keeps the newest conda version that works.
            if chosen.kind != "conda" or not state.root_needs(name):
                state.supplied[name] = provider
                changed = True
        return changed

    async def _lock_build_requirements(self, solution: Solution) -> bool:
        """Solve each chosen sdist's build environment, and ban an sdist that has none."""
        sdists = [
            (name, candidate) for name, candidate in solution.chosen.items() if candidate.kind in ("sdist", "tree")
        ]
        results = await asyncio.gather(*(self._build_environment(solution, *sdist) for sdist in sdists))
        for (name, candidate), result in zip(sdists, results, strict=True):
            project = self._state.projects[name]
            if result is None:
                wanted = ", ".join(project.metadata[candidate].build_requires)
                project.bans[candidate] = Refusal(Reason.BUILD_REQUIREMENTS, wanted, no_binary=True)
            else:
                self._build_requirements[candidate] = result
        return None in results

    async def _build_environment(
        self, solution: Solution, name: str, candidate: Candidate
    ) -> tuple[BuildRequirement, ...] | None:
        state = self._state
        needs = state.reader.build_requirements(state.projects[name].metadata[candidate])
        if needs is None:
            return None
        python = solution.conda["python"].version
        day = upload_time(candidate.file) if candidate.file else None
        caps = [(need.name, cap_for(need.name, day, await state.provider.releases(need.name))) for need in needs if day]
        of_its_day = [Need(tool, SpecifierSet(f"<{cap}"), optional=True) for tool, cap in caps if cap]
        found = of_its_day and await build_environment(
            state.provider, self._request, name, [*needs, *of_its_day], python
        )
        return found or await build_environment(state.provider, self._request, name, needs, python)


async def build_environment(
    provider: Provider,
    request: Request,
    name: str,
    needs: list[Need],
    python: str,
) -> tuple[BuildRequirement, ...] | None:
    """A solve of its own, apart from the environment's, or None if it fails."""
    earlier = request.pins.distributions.get(name)
    pinned = {
        wheel.name: LockedPackage(wheel.name, wheel.version, "pip", wheel.url, wheel.sha256)
        for wheel in (earlier.build_requires if earlier else ())
        if wheel.name not in request.pins.released
    }
    imposed = tuple(replace(need, pythons=None) for need in needs if python in (need.pythons or [python]))
    own = Request(
        replace(request.spec, constraints=(), overrides=(), exclude=frozenset(), python=SpecifierSet(), as_of=None),
        TargetSpec(replace(request.target, metal=False, require_gpu=False)),
        request.python_minor,
        Pins(distributions=pinned),
        imposed=imposed,
        build_python=python,
        thorough=False,
    )
    # Most sdists ask for the same tools, and each round asks again. A trial of a fix may differ in the spec.
    settings = own.spec.exclude_newer, *(rule.id for rule in own.spec.rules), own.spec.rules_off, own.spec.allow_build
    key = ("build", own.target, python, imposed, *(package.url for package in pinned.values()), settings)
    result = await provider.once(key, lambda: solve_target(provider, own))
    if not isinstance(result, Solution):
        return None
    wheels = [(tool, wheel, wheel.file) for tool, wheel in sorted(result.chosen.items()) if wheel.file]
    return tuple(
        [
            BuildRequirement(tool, str(wheel.version), file.url, await provider.sha256(file))
            for tool, wheel, file in wheels
        ]
    )
