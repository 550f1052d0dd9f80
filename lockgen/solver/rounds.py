"""One target's solve: guess well about what is unread, solve, read what was chosen, and repeat."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import islice

from lockgen.interpreter import minor_of
from lockgen.lock.model import BuildRequirement
from lockgen.names import name_in
from lockgen.solver.build_environment import build_environment
from lockgen.solver.candidates import SOME_CONDA, Candidate
from lockgen.solver.encoding import Encoding, solve_conda_alone
from lockgen.solver.graph import Graph, MissingFacts
from lockgen.solver.knowledge import Knowledge, Read, python_needs
from lockgen.solver.needs import AnyNeed, CondaNeed, Refusal
from lockgen.solver.order import Priorities
from lockgen.solver.project import Project
from lockgen.solver.pythons import Pythons, python_builds
from lockgen.solver.ranking import is_pinned, mask_of, ranks_in
from lockgen.solver.reluctance import ban_unjustified
from lockgen.solver.request import Request
from lockgen.solver.solution import Solution
from lockgen.sources.conda_package import CondaPackage
from lockgen.sources.hub import Sources

_BATCH_SIZES = (1, 2, 4, 16, 64, 256, 512)
# An sdist has to be downloaded whole.
_SDISTS_IN_A_BATCH = 4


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
        self._visits: Counter[object] = Counter()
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
            if not enforcing and await self._read_chosen(Solution(graph, assignment)):
                continue
            enforcing = True
            solution = Solution(graph, await priorities.enforce(encoding, assignment))
            if not (
                await self._read_chosen(solution)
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
        await knowledge.explore(self._roots)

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

    async def _read_chosen(self, solution: Solution) -> bool:
        knowledge = self._knowledge
        providers = knowledge.providers
        reads: list[Read] = []
        searches, unopened = [], []
        for name, candidate in solution.chosen.items():
            project = knowledge.projects[name]
            extras = solution.extras.get(name, [])
            if providers.is_searchable(name) and not self._request.build_python and _wants_conda(solution, project):
                searches.append(name)
            elif candidate.kind == "conda" and not knowledge.pool.is_open(candidate.conda_name):
                unopened.append(candidate.conda_name)
            elif project.is_unread(candidate):
                reads += [(project, each, extras) for each in self._batch(solution, project)]
            elif (
                extras and candidate not in project.metadata and solution.conda[candidate.conda_name] in providers.read
            ):
                reads.append((project, candidate, extras))
        builds = [each for package in solution.conda.values() for each in self._conda_batch(package)]
        if not (reads or searches or builds or unopened):
            return False
        # Conda facts change the rankings that the look-ahead uses, so they are applied only after it.
        await asyncio.gather(knowledge.read(reads), *map(knowledge.sources.distributions, builds))
        await knowledge.pool.load(unopened)
        await providers.learn(builds)
        await providers.search(searches)
        return True

    def _batch_size(self, key: object) -> int:
        """A package that the solver keeps stepping back through is read in ever larger bites."""
        self._visits[key] += 1
        return _BATCH_SIZES[min(self._visits[key], len(_BATCH_SIZES)) - 1]

    def _batch(self, solution: Solution, project: Project) -> list[Candidate]:
        ranking = project.ranking
        chosen = solution.chosen[project.name]
        later = self._knowledge.root_mask(project) >> ranking.rank[chosen] << ranking.rank[chosen]
        allowed = solution.allowed(project.name)
        ranks = [*ranks_in(later & allowed), *ranks_in(later & ~allowed)]
        unread = (
            each
            for each in (ranking.candidates[rank] for rank in ranks)
            if each is chosen
            or (project.is_unread(each) and not (project.terms(each).refusal or each.is_yanked or each.is_prerelease))
        )
        batch = list(islice(unread, self._batch_size(project)))
        sdists = [each for each in batch if each.kind != "wheel"]
        return [each for each in batch if each not in sdists[_SDISTS_IN_A_BATCH:]]

    def _conda_batch(self, package: CondaPackage) -> list[CondaPackage]:
        providers = self._knowledge.providers
        if not providers.is_unread(package):
            return []
        siblings = self._knowledge.pool.usable(package.name)
        unread = filter(providers.is_unread, siblings[siblings.index(package) :])
        return list(islice(unread, max(1, self._batch_size(package.name) // 2)))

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


def _wants_conda(solution: Solution, project: Project) -> bool:
    """Is the index's offer poor enough that conda's should be looked at?"""
    chosen = solution.chosen[project.name]
    if chosen is SOME_CONDA or chosen.kind in ("sdist", "recipe") or chosen.is_yanked or chosen.is_prerelease:
        return True
    rank = project.ranking.rank[chosen]
    node = solution.graph.base(project.name)
    assert node
    lacking = [each for each, refusal in node.refusals.items() if each < rank and refusal.no_binary]
    return bool(lacking) and bool(mask_of(lacking) & solution.allowed(project.name))
