"""One target's solve: guess well about what is unread, solve, read what was chosen, and repeat."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace

from lockgen.interpreter import minor_of
from lockgen.lock.model import BuildRequirement
from lockgen.names import name_in
from lockgen.solver.build_environment import build_environment
from lockgen.solver.candidates import Candidate
from lockgen.solver.encoding import Encoding, solve_conda_alone
from lockgen.solver.graph import Graph, MissingFacts
from lockgen.solver.knowledge import Knowledge, python_needs
from lockgen.solver.look_ahead import LookAhead
from lockgen.solver.needs import AnyNeed, CondaNeed, Refusal
from lockgen.solver.order import Priorities
from lockgen.solver.preference import is_pinned
from lockgen.solver.pythons import Pythons, python_builds
from lockgen.solver.reading import Reading
from lockgen.solver.reluctance import ban_unjustified
from lockgen.solver.request import Request
from lockgen.solver.solution import Solution
from lockgen.sources.hub import Sources


@dataclass(frozen=True)
class Conflict:
    """There is no solution, whatever the unread candidates turn out to need."""

    graph: Graph
    encoding: Encoding


@dataclass(frozen=True)
class NoPython:
    """The channels have no such Python for the target."""


async def solve_target(sources: Sources, request: Request) -> Solution | Conflict | NoPython:
    request = replace(request, wanted=request.wanted.for_python(request.python_minor))
    builds = [
        package
        for package in await python_builds(sources, request.spec, request.target)
        if minor_of(package.version) == request.python_minor
        and request.build_python in (None, package.version)
        and request.spec.python.contains(package.version)
    ]
    if not builds:
        return NoPython()
    pythons = sources.shared((request.target, *builds), lambda: Pythons(request.target, request.python_minor, builds))
    knowledge = Knowledge(sources, request, await sources.catalogue(request.target.platform), pythons)
    return await _Rounds(knowledge).run()


class _Rounds:
    def __init__(self, knowledge: Knowledge) -> None:
        self._knowledge = knowledge
        self._request = knowledge.request
        # mamba installs a lock's wheels with the environment's own pip.
        implicit = () if self._request.build_python else (CondaNeed("python"), CondaNeed("pip"))
        self._roots: list[AnyNeed] = [*knowledge.roots, *implicit]
        self._contested: list[str] = []
        self._look_ahead = LookAhead(knowledge)
        self._reading = Reading(knowledge, self._look_ahead)
        self._build_requirements: dict[Candidate, tuple[BuildRequirement, ...]] = {}

    async def run(self) -> Solution | Conflict:
        await self._begin()
        providers = self._knowledge.providers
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
                providers.presuming = True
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
        knowledge = self._knowledge
        if self._request.thorough and knowledge.providers.presuming:
            knowledge.providers.presuming = False
            return True
        if not knowledge.last_resort and any(each.buildable.candidates for each in knowledge.projects.values()):
            knowledge.last_resort = knowledge.providers.presuming = True
            return True
        return False

    async def _begin(self) -> None:
        knowledge = self._knowledge
        if not self._request.build_python:
            conda = [need.spec for need in self._roots if isinstance(need, CondaNeed) and not need.optional]
            pinned = {
                name: each.name for name, each in self._request.pins.distributions.items() if each.kind == "conda"
            }
            named = [
                need.name for need in python_needs(self._roots) if knowledge.tie(need.name) or need.source == "conda"
            ]
            await knowledge.pool.load([*map(name_in, conda), *pinned.values()])
            await knowledge.providers.search([*named, *pinned], pinned.items())
            knowledge.supplied.update(await self._conda_would_supply(conda))
        await self._look_ahead.explore(self._roots)

    async def _conda_would_supply(self, specs: list[str], anchors: Iterable[str] = ()) -> dict[str, tuple[str, str]]:
        """The distributions in a solve of conda alone, apart from those that are only there as anchors."""
        providers = self._knowledge.providers
        chosen = await solve_conda_alone(self._knowledge, [*specs, *anchors]) or {}
        await providers.learn(chosen.values())
        needed = {*map(name_in, specs), *(name for package in chosen.values() for name in package.needs)}
        return {
            distribution: (package.name, package.version)
            for package in chosen.values()
            if package.name in needed
            for distribution in providers.read.get(package, ())
        }

    async def _graph(self) -> Graph:
        knowledge = self._knowledge
        while True:
            names = {name for each in knowledge.projects for name in knowledge.providers.names(each)}
            await knowledge.pool.load(names, recursive=False)
            for project in knowledge.projects.values():
                knowledge.rank(project)
            try:
                graph = Graph(knowledge, self._roots, self._contested)
            except MissingFacts as missing:
                await knowledge.load(missing.needs)
                continue
            # Opening a name gives its conda candidates their dependencies.
            if names.isdisjoint(await knowledge.pool.load(graph.conda_names)):
                return graph

    async def _contest(self, solution: Solution) -> bool:
        """Make the solver choose between conda packages that hold the same distribution."""
        read = self._knowledge.providers.read
        counts = Counter(name for package in solution.conda.values() for name in read.get(package, ()))
        new = sorted(name for name, count in counts.items() if count > 1 and not solution.graph.base(name))
        await asyncio.gather(*map(self._knowledge.project, new))
        self._contested += new
        return bool(new)

    def _ban_reluctant(self, solution: Solution) -> bool:
        pins = self._request.pins.distributions
        banned = [
            ban_unjustified(
                self._knowledge.projects[name],
                candidate,
                [need for _, need in solution.demands_on(name)],
                solution.graph.known_needs.get(name, []),
            )
            for name, candidate in solution.chosen.items()
            if candidate.source != "conda"
            and not self._knowledge.projects[name].direct
            and (candidate.is_yanked or candidate.is_prerelease)
            and not is_pinned(candidate, pins.get(name))
        ]
        return any(banned)

    async def _defer_to_conda(self, solution: Solution) -> bool:
        """Undo a wheel's win where it made the solver take an old conda package that does not need conda's."""
        knowledge = self._knowledge
        needed = solution.needed_by_conda
        anchors = sorted(
            {
                f"{candidate.conda_name} =={candidate.conda_version}"
                for name, candidate in solution.chosen.items()
                if candidate.kind == "conda" and candidate.conda_name not in needed and name not in knowledge.supplied
            }
        )
        if not anchors:
            return False
        specs = [need.spec for need in self._roots if isinstance(need, CondaNeed) and not need.optional]
        changed = False
        for name, provider in (await self._conda_would_supply(specs, anchors)).items():
            chosen = solution.chosen.get(name)
            if chosen is None or name in knowledge.supplied or provider == (chosen.conda_name, chosen.conda_version):
                continue
            # A named package keeps the newest conda version that works.
            if chosen.kind != "conda" or not knowledge.root_needs(name):
                knowledge.supplied[name] = provider
                changed = True
        return changed

    async def _lock_build_requirements(self, solution: Solution) -> bool:
        """Solve each chosen sdist's build environment, and ban an sdist that has none."""
        sdists = [(name, each) for name, each in solution.chosen.items() if each.kind in ("sdist", "tree")]
        results = await asyncio.gather(*(self._build_environment(solution, *each) for each in sdists))
        for (name, candidate), result in zip(sdists, results, strict=True):
            project = self._knowledge.projects[name]
            if result is None:
                wanted = ", ".join(project.metadata[candidate].build_requires)
                text = f"has no wheel, and what builds it cannot be had as wheels: {wanted}"
                project.bans[candidate] = Refusal(text, no_binary=True)
            else:
                self._build_requirements[candidate] = result
        return None in results

    async def _build_environment(
        self, solution: Solution, name: str, candidate: Candidate
    ) -> tuple[BuildRequirement, ...] | None:
        knowledge = self._knowledge
        needs = knowledge.reader.build_requirements(knowledge.projects[name].metadata[candidate])
        if needs is None:
            return None
        python = solution.conda["python"].version
        return await build_environment(solve_target, knowledge.sources, self._request, name, needs, python)
