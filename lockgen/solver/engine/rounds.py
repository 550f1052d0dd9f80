"""Solves one target in rounds: assume the best of what is unread, solve, read what was chosen, and repeat."""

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
from lockgen.lock.model import LockedPackage
from lockgen.recipe.hints import cap_for
from lockgen.solver.engine.candidates import Candidate
from lockgen.solver.engine.encoding import Encoding, solve_conda_alone
from lockgen.solver.engine.entry_days import EntryDays
from lockgen.solver.engine.family import FamilyChoice
from lockgen.solver.engine.graph import Graph, NotLoadedError
from lockgen.solver.engine.needs import AnyNeed, CondaNeed, Need, Reason, Refusal, python_needs
from lockgen.solver.engine.order import Priorities
from lockgen.solver.engine.preference import is_pinned
from lockgen.solver.engine.prereleases import ban_unjustified
from lockgen.solver.engine.provider import Provider
from lockgen.solver.engine.pythons import Pythons, python_builds
from lockgen.solver.engine.reading import ChoiceReader, LookAhead
from lockgen.solver.engine.request import Pins, Request
from lockgen.solver.engine.slides import ban_long_slides
from lockgen.solver.engine.solution import Conflict, Solution
from lockgen.solver.engine.state import SolveState
from lockgen.spec.interpreter import minor_of
from lockgen.spec.model import TargetSpec


@dataclass(frozen=True)
class NoPython:
    """This result says that the channels do not have the requested Python for the target."""


Result = Solution | Conflict | NoPython


async def solve_target(provider: Provider, request: Request) -> Result:
    """Solve one target for one minor version of Python."""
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
        # Every environment gets pip, because mamba installs a lock's wheels with it.
        implicit = () if self._request.build_python else (CondaNeed("python"), CondaNeed("pip"))
        self._roots: list[AnyNeed] = [*state.roots, *implicit]
        self._conda_specs = [need.spec for need in self._roots if isinstance(need, CondaNeed) and not need.optional]
        self._duplicated: list[str] = []
        self._entry_days = EntryDays()
        self._family = FamilyChoice()
        self._look_ahead = LookAhead(state)
        self._reader = ChoiceReader(state, self._look_ahead)

    async def run(self) -> Solution | Conflict:
        await self._read_ahead()
        # Enforcing the priorities costs further solves, so it waits until there is little left to read.
        has_enforced = False
        while True:
            graph = await self._graph()
            priorities = Priorities(graph)
            encoding = Encoding(graph, priorities.roots)
            assignment = await encoding.solve(priorities.roots)
            if assignment is None:
                if self._widen_search():
                    continue
                # There is no solution. Assume again that unread conda builds provide what their siblings do: the
                # graph is smaller, so the error is shorter.
                self._state.contents.assuming = True
                graph = await self._graph()
                return Conflict(graph, Encoding(graph))
            first = Solution(graph, assignment)
            if await self._reader.read_chosen(first) or (not has_enforced and await self._update_days(first)):
                continue
            has_enforced = True
            assignment = await priorities.enforce(encoding, assignment)
            solution = Solution(graph, assignment)
            if await self._revise(solution):
                continue
            # This takes a few solves for each dated conda package, which a change of the family would have wasted.
            dated = await priorities.enforce_days(encoding, assignment)
            if dated is not assignment:
                solution = Solution(graph, dated)
                if await self._revise(solution):
                    continue
            if not await self._ban_unbuildable_sdists(solution):
                return solution

    async def _revise(self, solution: Solution) -> bool:
        """Run the checks on a solution until one changes something, and say whether that calls for another round."""
        return (
            await self._reader.read_chosen(solution)
            or await self._resolve_duplicate_providers(solution)
            or self._ban_prereleases_and_yanked(solution)
            or await self._update_days(solution)
            or await ban_long_slides(solution)
            or await self._update_family(solution)
            or await self._defer_to_conda(solution)
        )

    async def _update_days(self, solution: Solution) -> bool:
        return not self._request.build_python and await self._entry_days.update(solution) and await self._rank_anew()

    async def _update_family(self, solution: Solution) -> bool:
        return await self._family.update(solution) and await self._rank_anew()

    async def _rank_anew(self) -> bool:
        """Rank every distribution again, and read the candidates that are now the likeliest."""
        for project in self._state.projects.values():
            self._state.rank(project)
        await self._look_ahead.explore_anew(self._roots)
        return True

    def _widen_search(self) -> bool:
        """After each failure, allow more: last resorts, then other contents of unread conda builds, then recipes."""
        state = self._state
        if state.allow_last_resorts():
            return True
        if self._request.thorough and state.contents.assuming:
            state.contents.assuming = False
            return True
        if state.offers_every_recipe or self._request.compilable == frozenset():
            return False
        if any(project.buildable.candidates for project in state.projects.values()):
            state.offers_every_recipe = state.contents.assuming = True
        return state.offers_every_recipe

    async def _read_ahead(self) -> None:
        """Load conda's side of the roots, and then the index's side."""
        state = self._state
        maybe_conda: list[str] = []
        if not self._request.build_python:
            await state.load_own_needs()
            pins = self._request.pins.distributions
            pinned = {name: package.name for name, package in pins.items() if package.kind == "conda"}
            maybe_conda = [
                need.name
                for need in python_needs(self._roots)
                if state.tie_breaker(need.name) or need.source == "conda"
            ]
            with self._prefetching(lambda scratch: LookAhead(scratch).explore(self._roots)):
                await state.pool.expand([*map(name_in, self._conda_specs), *pinned.values()])
                # A pin's conda name is known, and other spellings of it may not be in the cache.
                await state.contents.search(maybe_conda, pinned.items())
                state.needed_by_conda_entries = await self._condas_own_choices()
                state.condas_choices.update(state.needed_by_conda_entries)
        with self._prefetching(lambda scratch: self._load_likeliest_conda(scratch, maybe_conda)):
            await self._look_ahead.explore(self._roots)

    @contextlib.contextmanager
    def _prefetching(self, work: Callable[[SolveState], Awaitable[None]]) -> Iterator[None]:
        """Run `work` meanwhile to fill the cache. Its state is thrown away, so it cannot change the result."""
        state = self._state

        async def prefetch() -> None:
            if state.provider.has_fetched():
                with contextlib.suppress(LockgenError):
                    await work(SolveState(state.provider, self._request, state.pool.catalogue, state.pythons))

        task = asyncio.ensure_future(prefetch())
        try:
            yield
        finally:
            task.cancel()

    async def _load_likeliest_conda(self, scratch: SolveState, entries: list[str]) -> None:
        state, names = self._state, []
        for project in await asyncio.gather(*map(state.project, entries)):
            usable = project.ranking.candidates_in(state.root_mask(project) & ~project.ranking.refused)
            names += [best.conda_name for best in islice(usable, 1)]
        await scratch.pool.expand(names)

    async def _condas_own_choices(self, also_chosen: Iterable[str] = ()) -> dict[str, tuple[str, str]]:
        """Solve conda's side alone, and return the package and version that it needs for each distribution.

        The match specs in `also_chosen` take part in that solve, but only what they depend on is returned.
        """
        contents = self._state.contents
        chosen = await solve_conda_alone(self._state, [*self._conda_specs, *also_chosen]) or {}
        await contents.read_builds(chosen.values())
        needed = set(map(name_in, self._conda_specs)).union(*(package.needs for package in chosen.values()))
        return {
            distribution: (package.name, package.version)
            for package in chosen.values()
            if package.name in needed
            for distribution in contents.read.get(package, ())
        }

    async def _graph(self) -> Graph:
        """Build the graph, and load whatever it turns out to refer to."""
        state = self._state
        while True:
            names = {name for project in state.projects for name in state.contents.conda_names(project)}
            await state.pool.load(names)
            if self._request.spec.as_of:
                await state.dates.load(state.contents.distributions())
            for project in state.projects.values():
                state.rank(project)
            try:
                graph = Graph(state, self._roots, self._duplicated)
            except NotLoadedError as missing:
                await state.load(missing.needs)
                continue
            # Expanding a name gives its conda candidates their dependencies, which this graph then lacks.
            if names.isdisjoint(await state.pool.expand(graph.conda_names)):
                return graph

    async def _resolve_duplicate_providers(self, solution: Solution) -> bool:
        """Make the solver choose between conda packages that hold the same distribution."""
        read = self._state.contents.read
        counts = Counter(name for package in solution.conda.values() for name in read.get(package, ()))
        new = sorted(name for name, count in counts.items() if count > 1 and not solution.graph.base(name))
        await asyncio.gather(*map(self._state.project, new))
        self._duplicated += new
        return bool(new)

    def _ban_prereleases_and_yanked(self, solution: Solution) -> bool:
        has_banned = False
        for name, candidate in solution.chosen.items():
            project = self._state.projects[name]
            if not (candidate.is_yanked or candidate.is_prerelease) or candidate.source == "conda" or project.direct:
                continue
            if not is_pinned(candidate, self._request.pins.distributions.get(name)):
                active = [need for _, need in solution.needs_on(name)]
                has_banned |= ban_unjustified(project, candidate, active, solution.graph.known_needs.get(name, []))
        return has_banned

    async def _defer_to_conda(self, solution: Solution) -> bool:
        """Prefer conda's build of whatever the chosen conda packages would need by themselves.

        Otherwise the solver could keep a wheel by taking an old conda package that does not depend on conda's build.
        """
        state = self._state
        chosen_from_conda = {
            f"{candidate.conda_name} =={candidate.conda_version}"
            for name, candidate in solution.chosen.items()
            if candidate.kind == "conda"
            and candidate.conda_name not in solution.needed_by_conda
            and name not in state.condas_choices
        }
        if not chosen_from_conda:
            return False
        changed = False
        for name, choice in (await self._condas_own_choices(sorted(chosen_from_conda))).items():
            chosen = solution.chosen.get(name)
            if chosen is None or name in state.condas_choices or choice == (chosen.conda_name, chosen.conda_version):
                continue
            # A package that the spec names keeps the newest conda version that works.
            if chosen.kind != "conda" or not state.root_needs(name):
                state.condas_choices[name] = choice
                changed = True
        return changed

    async def _ban_unbuildable_sdists(self, solution: Solution) -> bool:
        """Solve the build environment of each chosen sdist, and ban an sdist that has none."""
        names = [name for name, candidate in solution.chosen.items() if candidate.kind in ("sdist", "tree")]
        environments = await asyncio.gather(*(self._build_environment(solution, name) for name in names))
        for name, environment in zip(names, environments, strict=True):
            project, candidate = self._state.projects[name], solution.chosen[name]
            if environment is None:
                wanted = ", ".join(project.metadata[candidate].build_requires)
                project.bans[candidate] = Refusal(Reason.BUILD_REQUIREMENTS, wanted, no_binary=True)
            else:
                solution.build_environments[candidate] = environment
        return None in environments

    async def _build_environment(self, solution: Solution, name: str) -> dict[str, Candidate] | None:
        """Choose the wheels that build an sdist. They are of the sdist's own time if that solves, or else current."""
        state, candidate = self._state, solution.chosen[name]
        metadata = state.projects[name].metadata[candidate]
        needs = state.reader.build_requirements(metadata)
        if needs is None:
            return None
        python = solution.conda["python"].version
        day = state.dates.file_time(name, candidate, metadata)
        caps = []
        for need in needs if day else ():
            cap = cap_for(need.name, day, await state.provider.releases(need.name))
            if cap:
                caps.append(Need(need.name, SpecifierSet(f"<{cap}"), optional=True))
        of_its_time = await self._solve_build_tools(name, [*needs, *caps], python) if caps else None
        return of_its_time or await self._solve_build_tools(name, needs, python)

    async def _solve_build_tools(self, name: str, needs: list[Need], python: str) -> dict[str, Candidate] | None:
        """Solve a build environment apart from the target's own. Return None if it has no solution."""
        provider, request = self._state.provider, self._request
        earlier = request.pins.distributions.get(name)
        pinned = {
            wheel.name: LockedPackage(wheel.name, wheel.version, "pip", wheel.url, wheel.sha256)
            for wheel in (earlier.build_requires if earlier else ())
            if wheel.name not in request.pins.released
        }
        imposed = tuple(replace(need, pythons=None) for need in needs if python in (need.pythons or [python]))
        spec = replace(
            request.spec, constraints=(), overrides=(), exclude=frozenset(), python=SpecifierSet(), as_of=None
        )
        target = replace(request.target, metal=False, require_gpu=False)
        own = Request(
            spec,
            TargetSpec(target),
            request.python_minor,
            Pins(distributions=pinned),
            imposed=imposed,
            build_python=python,
            thorough=False,
        )
        # Most sdists ask for the same tools, and each round asks again. The key has what a hint may change.
        settings = spec.exclude_newer, *(rule.id for rule in spec.rules), spec.rules_off, spec.allow_build
        key = ("build", target, python, imposed, *(package.url for package in pinned.values()), settings)
        result = await provider.once(key, lambda: solve_target(provider, own))
        return result.chosen if isinstance(result, Solution) else None
