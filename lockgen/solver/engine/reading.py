"""Reading metadata: ahead of a round for the likeliest candidates, and after it for what the solver chose unread."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice

from lockgen.solver.engine.candidates import SOME_CONDA, Candidate
from lockgen.solver.engine.needs import AnyNeed, Need, Reason, Refusal
from lockgen.solver.engine.project import Project
from lockgen.solver.engine.ranking import mask_of, ranks_in
from lockgen.solver.engine.solution import Solution
from lockgen.solver.engine.state import SolveState, python_needs
from lockgen.sources.conda.package import CondaPackage
from lockgen.sources.pypi.metadata import Metadata

# How many unusable releases in a row the look-ahead reads before it leaves the rest to the solver.
_LOOK_AHEAD_TRIES = 3
# Above this size, a conda package's extras are read from the index's wheel of the same version.
_LARGE_CONDA_PACKAGE = 20 * 1024 * 1024

# A candidate to read, and the extras that are asked of it.
Read = tuple[Project, Candidate, Iterable[str]]


class LookAhead:
    def __init__(self, state: SolveState) -> None:
        self._state, self._provider, self._request = state, state.provider, state.request
        self._explored: set[Need] = set()

    async def explore(self, needs: Iterable[AnyNeed]) -> None:
        """Read the likeliest candidate of each need, and of its needs in turn, so that few rounds are needed.

        Only a need that has to wait for a server gets a task of its own.
        """
        pending, waiting = self._unexplored(needs), []
        for need in pending:
            name = need.name
            if name not in self._state.projects and self._is_at_hand(name):
                await self._state.project(name)
            if name in self._state.projects and (further := self._further_needs(need)) is not None:
                pending += self._unexplored(further)
            else:
                waiting.append(need)
        if waiting:
            await asyncio.gather(*map(self._explore_slowly, waiting))

    def _unexplored(self, needs: Iterable[AnyNeed]) -> list[Need]:
        new = [need for need in dict.fromkeys(python_needs(needs)) if need not in self._explored]
        self._explored.update(new)
        return new

    def _is_at_hand(self, name: str) -> bool:
        wanted = self._request.wanted
        is_direct = any(entry.direct for entry in wanted.python_entries if entry.name == name)
        return not is_direct and self._provider.cached_releases(name, wanted.index_of(name)) is not None

    def _further_needs(self, need: Need) -> list[AnyNeed] | None:
        """What the need's likeliest candidates need in turn, or None if they are not at hand."""
        project, further = self._state.projects[need.name], []
        for candidate in self._likeliest(project, need):
            if not self._read_at_hand(project, candidate):
                return None
            further += project.needs(candidate, need.extras)
        return further

    async def _explore_slowly(self, need: Need) -> None:
        project = await self._state.project(need.name)
        for candidate in self._likeliest(project, need):
            await self.read([(project, candidate, need.extras)])

    def _likeliest(self, project: Project, need: Need) -> Iterator[Candidate]:
        """Each must be read before the next is asked for. The last is the first that turns out usable."""
        ranking, tries = project.ranking, 0
        for rank in ranks_in(
            0 if need.optional else ranking.mask(need) & self._state.root_mask(project) & ~ranking.refused
        ):
            candidate = ranking.candidates[rank]
            if candidate.source != "pypi" and candidate not in project.bans:
                return
            # Judged without its metadata, which another branch of the walk may or may not have read yet.
            if candidate in project.bans or self._state.reader.of_file(need.name, candidate, None).refusal:
                continue
            yield candidate
            tries += 1
            if not project.terms(candidate).refusal or tries == _LOOK_AHEAD_TRIES:
                return

    async def read(self, reads: Iterable[Read]) -> None:
        """Read these candidates, and look ahead from them."""
        needs, waiting = [], []
        for project, candidate, extras in reads:
            if self._read_at_hand(project, candidate):
                needs += project.needs(candidate, extras)
            else:
                waiting.append(self._read_slowly(project, candidate, extras))
        await asyncio.gather(self.explore(needs), *waiting)

    def _read_at_hand(self, project: Project, candidate: Candidate) -> bool:
        if candidate not in project.metadata and candidate.source == "pypi":
            assert candidate.file
            metadata = self._provider.cached_metadata(candidate.file)
            if metadata and project.name not in self._request.spec.allow_build:
                project.metadata[candidate] = metadata
        return candidate in project.metadata

    async def _read_slowly(self, project: Project, candidate: Candidate, extras: Iterable[str]) -> None:
        if candidate.kind == "conda":
            metadata = await self._conda_metadata(project, candidate)
        elif candidate.kind == "recipe":
            metadata = await self._recipe_metadata(project, candidate)
        else:
            assert candidate.file
            metadata = await self._provider.metadata(candidate.file)
            if project.name in self._request.spec.allow_build:
                from lockgen.sources.direct.source import DirectSource

                metadata = await self._state.with_build(project.name, DirectSource(candidate.file, metadata))
        project.metadata[candidate] = metadata
        await self.explore(project.needs(candidate, extras))

    async def _recipe_metadata(self, project: Project, candidate: Candidate) -> Metadata:
        buildable = project.buildable
        assert candidate.release
        offer = await self._provider.recipe_offer(
            buildable.main, candidate.release, self._request.target, self._state.pythons.minor
        )
        if isinstance(offer, str):
            project.bans[candidate] = Refusal(Reason.DEFECT, offer)
            return Metadata()
        buildable.offers[candidate] = offer
        return offer.metadata[project.name]

    async def _conda_metadata(self, project: Project, candidate: Candidate) -> Metadata:
        package = next(package for package in project.builds[candidate] if package in self._state.provisions.read)
        wheel = project.listed.wheel_at(candidate.version)
        if wheel and wheel.file and (package.record.size or 0) > _LARGE_CONDA_PACKAGE:
            return await self._provider.metadata(wheel.file)
        metadata = await self._provider.conda_metadata(package, project.name)
        return Metadata(extras=metadata.extras) if metadata.defect else metadata


_BATCH_SIZES = (1, 2, 4, 16, 64, 256, 512)
# An sdist has to be downloaded whole.
_SDISTS_IN_A_BATCH = 4


class Reading:
    def __init__(self, state: SolveState, look_ahead: LookAhead) -> None:
        self._state, self._request, self._look_ahead = state, state.request, look_ahead
        self._visits: Counter[object] = Counter()

    async def catch_up(self, solution: Solution) -> bool:
        """False if all that was chosen had been read already."""
        state = self._state
        provisions = state.provisions
        reads: list[Read] = []
        searches, unopened = [], []
        for name, candidate in solution.chosen.items():
            project = state.projects[name]
            extras = solution.extras.get(name, [])
            if provisions.is_searchable(name) and not self._request.build_python and _wants_conda(solution, project):
                searches.append(name)
            elif candidate.kind == "conda" and not state.pool.is_open(candidate.conda_name):
                unopened.append(candidate.conda_name)
            elif project.is_unread(candidate):
                reads += [(project, candidate, extras) for candidate in self._batch(solution, project)]
            elif (
                extras and candidate not in project.metadata and solution.conda[candidate.conda_name] in provisions.read
            ):
                reads.append((project, candidate, extras))
        builds = [build for package in solution.conda.values() for build in self._conda_batch(package)]
        if not (reads or searches or builds or unopened):
            return False
        # Conda facts change the rankings that the look-ahead uses, so they are applied only after it.
        await asyncio.gather(self._look_ahead.read(reads), *map(state.provider.distributions, builds))
        await self._look_ahead.read(self._partners(reads))
        await state.pool.load(unopened)
        await provisions.learn(builds)
        await provisions.search(searches)
        return True

    def _batch_size(self, key: object) -> int:
        """A package that the solver keeps stepping back through is read in ever larger bites."""
        self._visits[key] += 1
        return _BATCH_SIZES[min(self._visits[key], len(_BATCH_SIZES)) - 1]

    def _batch(self, solution: Solution, project: Project) -> list[Candidate]:
        ranking = project.ranking
        chosen = solution.chosen[project.name]
        later = self._state.root_mask(project) >> ranking.rank[chosen] << ranking.rank[chosen]
        allowed = solution.allowed(project.name)
        ranks = [*ranks_in(later & allowed), *ranks_in(later & ~allowed)]
        unread = (
            candidate
            for candidate in (ranking.candidates[rank] for rank in ranks)
            if candidate is chosen
            or (
                project.is_unread(candidate)
                and not (project.terms(candidate).refusal or candidate.is_yanked or candidate.is_prerelease)
            )
        )
        batch = list(islice(unread, self._batch_size(project)))
        sdists = [candidate for candidate in batch if candidate.kind != "wheel"]
        return [candidate for candidate in batch if candidate not in sdists[_SDISTS_IN_A_BATCH:]]

    def _partners(self, reads: list[Read]) -> list[Read]:
        """The oldest wheel that each of these allows of a package that the solver is stepping back through as well.

        Two that are released in step, as boto3 and botocore are, then take one round for each batch and not two.
        """
        stepping = {project.name: project for project in self._state.projects.values() if self._visits[project] > 1}
        needs = (
            need
            for project, candidate, extras in reads
            if project.name in stepping
            for need in project.needs(candidate, extras)
        )
        return [
            (partner, partner.ranking.candidates[wheels.bit_length() - 1], need.extras)
            for need in python_needs(needs)
            if (partner := stepping.get(need.name))
            and (wheels := partner.ranking.mask(need) & partner.ranking.ordinary_wheels)
        ]

    def _conda_batch(self, package: CondaPackage) -> list[CondaPackage]:
        provisions = self._state.provisions
        if not provisions.is_unread(package):
            return []
        siblings = self._state.pool.usable(package.name)
        unread = filter(provisions.is_unread, siblings[siblings.index(package) :])
        return list(islice(unread, max(1, self._batch_size(package.name) // 2)))


def _wants_conda(solution: Solution, project: Project) -> bool:
    """Is the index's offer poor enough that conda's should be looked at?"""
    chosen = solution.chosen[project.name]
    if chosen is SOME_CONDA or chosen.kind in ("sdist", "recipe") or chosen.is_yanked or chosen.is_prerelease:
        return True
    rank = project.ranking.rank[chosen]
    node = solution.graph.base(project.name)
    assert node
    lacking = [place for place, refusal in node.refusals.items() if place < rank and refusal.no_binary]
    return bool(lacking) and bool(mask_of(lacking) & solution.allowed(project.name))
