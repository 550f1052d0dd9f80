"""Reads metadata: before a round for the likeliest candidates, and after it for the unread ones that were chosen."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice

from lockgen.declared.metadata import Metadata
from lockgen.solver.engine.candidates import SOME_CONDA, Candidate
from lockgen.solver.engine.needs import AnyNeed, Need, Reason, Refusal, python_needs
from lockgen.solver.engine.project import Project
from lockgen.solver.engine.ranking import mask_of, ranks_in
from lockgen.solver.engine.solution import Solution
from lockgen.solver.engine.state import SolveState
from lockgen.sources.conda.package import CondaPackage

# The look-ahead reads this many unusable releases in a row before it leaves the rest to the solver.
_LOOK_AHEAD_TRIES = 3
# Above this size, a conda package's extras are read from the index's wheel of the same version.
_LARGE_CONDA_PACKAGE = 20 * 1024 * 1024
_BATCH_SIZES = (1, 2, 4, 16, 64, 256, 512)
# A batch has only a few sdists, since each has to be downloaded whole.
_SDISTS_IN_A_BATCH = 4

# This is a candidate to read, with the extras that are asked of it.
Read = tuple[Project, Candidate, Iterable[str]]


class LookAhead:
    """Reads the likeliest candidate of each need, and of its needs in turn, so that a solve takes few rounds."""

    def __init__(self, state: SolveState) -> None:
        self._state = state
        self._provider = state.provider
        self._request = state.request
        self._explored: set[Need] = set()

    async def explore(self, needs: Iterable[AnyNeed]) -> None:
        """Look ahead from these needs. Only a need that has to wait for a server gets a task of its own."""
        pending, waiting = self._take_unexplored(needs), []
        for need in pending:
            if need.name not in self._state.projects and self._has_cached_listing(need.name):
                await self._state.project(need.name)
            further = self._cached_further_needs(need) if need.name in self._state.projects else None
            if further is None:
                waiting.append(need)
            else:
                pending += self._take_unexplored(further)
        if waiting:
            await asyncio.gather(*map(self._fetch_and_explore, waiting))

    async def explore_anew(self, needs: Iterable[AnyNeed]) -> None:
        """Look ahead from these needs as if for the first time, since the rankings have changed."""
        self._explored.clear()
        await self.explore(needs)

    async def read(self, reads: Iterable[Read]) -> None:
        """Read these candidates, and look ahead from them."""
        needs, waiting = [], []
        for project, candidate, extras in reads:
            if self._read_from_cache(project, candidate):
                needs += project.needs(candidate, extras)
            else:
                waiting.append(self._fetch_metadata(project, candidate, extras))
        await asyncio.gather(self.explore(needs), *waiting)

    def _take_unexplored(self, needs: Iterable[AnyNeed]) -> list[Need]:
        new = [need for need in dict.fromkeys(python_needs(needs)) if need not in self._explored]
        self._explored.update(new)
        return new

    def _has_cached_listing(self, name: str) -> bool:
        if self._state.direct_entry(name):
            return False
        return self._provider.cached_releases(name, self._request.wanted.index_of(name)) is not None

    def _cached_further_needs(self, need: Need) -> list[AnyNeed] | None:
        """Return what a need's likeliest candidates need in turn, or None if their metadata is not cached."""
        project, further = self._state.projects[need.name], []
        for candidate in self._likeliest(project, need):
            if not self._read_from_cache(project, candidate):
                return None
            further += project.needs(candidate, need.extras)
        return further

    async def _fetch_and_explore(self, need: Need) -> None:
        project = await self._state.project(need.name)
        for candidate in self._likeliest(project, need):
            await self.read([(project, candidate, need.extras)])

    def _likeliest(self, project: Project, need: Need) -> Iterator[Candidate]:
        """Yield candidates until one turns out to be usable. The caller must read each before it asks for the next."""
        if need.optional:
            return
        ranking, tries = project.ranking, 0
        for candidate in ranking.candidates_in(ranking.mask(need) & self._state.root_mask(project) & ~ranking.refused):
            if candidate in project.bans:
                continue
            if candidate.source != "pypi":
                return
            # This leaves out the metadata, which another task may or may not have read, so that timing plays no part.
            if self._state.reader.of_file(need.name, candidate, None).refusal:
                continue
            yield candidate
            tries += 1
            if not project.dependencies(candidate).refusal or tries == _LOOK_AHEAD_TRIES:
                return

    def _read_from_cache(self, project: Project, candidate: Candidate) -> bool:
        """Take a candidate's metadata from the cache if it is there, and say whether the candidate is now read."""
        if candidate not in project.metadata and candidate.source == "pypi":
            assert candidate.file
            metadata = self._provider.cached_metadata(candidate.file)
            if metadata and project.name not in self._request.spec.allow_build:
                project.metadata[candidate] = metadata
        return candidate in project.metadata

    async def _fetch_metadata(self, project: Project, candidate: Candidate, extras: Iterable[str]) -> None:
        if candidate.kind == "conda":
            metadata = await self._conda_metadata(project, candidate)
        elif candidate.kind == "recipe":
            metadata = await self._recipe_metadata(project, candidate)
        else:
            assert candidate.file
            metadata = await self._provider.metadata(candidate.file)
            if project.name in self._request.spec.allow_build:
                from lockgen.sources.direct.source import DirectSource

                metadata = await self._state.metadata_after_build(project.name, DirectSource(candidate.file, metadata))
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
        package = next(package for package in project.builds[candidate] if package in self._state.contents.read)
        wheel = project.listed.wheel_at(candidate.version)
        if wheel and wheel.file and (package.record.size or 0) > _LARGE_CONDA_PACKAGE:
            return await self._provider.metadata(wheel.file)
        metadata = await self._provider.conda_metadata(package, project.name)
        return Metadata(extras=metadata.extras) if metadata.defect else metadata


class ChoiceReader:
    """Reads what a round chose without knowing it, in growing batches if the solver keeps trying older releases."""

    def __init__(self, state: SolveState, look_ahead: LookAhead) -> None:
        self._state = state
        self._look_ahead = look_ahead
        self._batches_read: Counter[Project | str] = Counter()

    async def read_chosen(self, solution: Solution) -> bool:
        """Read all that is unknown about a solution's choices, and say whether there was anything."""
        state, contents = self._state, self._state.contents
        reads: list[Read] = []
        to_search, to_expand = [], []
        for name, candidate in solution.chosen.items():
            project, extras = state.projects[name], solution.extras[name]
            if contents.is_searchable(name) and not state.request.build_python and _should_try_conda(solution, project):
                to_search.append(name)
            elif candidate.kind == "conda" and not state.pool.is_expanded(candidate.conda_name):
                to_expand.append(candidate.conda_name)
            elif project.is_unread(candidate):
                reads += [(project, unread, extras) for unread in self._batch(solution, project)]
            elif extras and candidate not in project.metadata and solution.conda[candidate.conda_name] in contents.read:
                # A conda package's metadata is needed only to learn what its extras add.
                reads.append((project, candidate, extras))
        builds = [build for package in solution.conda.values() for build in self._conda_batch(package)]
        if not (reads or to_search or builds or to_expand):
            return False
        # What the builds hold changes the rankings that the look-ahead uses, so it is fetched now and applied after.
        await asyncio.gather(self._look_ahead.read(reads), *map(state.provider.distributions, builds))
        await self._look_ahead.read(self._released_in_step(reads))
        await state.pool.expand(to_expand)
        await contents.read_builds(builds)
        await contents.search(to_search)
        return True

    def _next_batch_size(self, key: Project | str) -> int:
        self._batches_read[key] += 1
        return _BATCH_SIZES[min(self._batches_read[key], len(_BATCH_SIZES)) - 1]

    def _batch(self, solution: Solution, project: Project) -> list[Candidate]:
        """Return the chosen candidate, and the unread ones that the solver would try next."""
        ranking, chosen = project.ranking, solution.chosen[project.name]
        from_chosen_on = self._state.root_mask(project) >> ranking.rank[chosen] << ranking.rank[chosen]
        allowed = solution.allowed(project.name)

        def is_worth_reading(candidate: Candidate) -> bool:
            if candidate is chosen:
                return True
            # A solver that has chosen one pre-release may try all the others, and a nightly package has hundreds.
            is_likely = not candidate.is_yanked and (chosen.is_prerelease or not candidate.is_prerelease)
            return is_likely and project.is_unread(candidate) and not project.dependencies(candidate).refusal

        ranks = [*ranks_in(from_chosen_on & allowed), *ranks_in(from_chosen_on & ~allowed)]
        unread = filter(is_worth_reading, (ranking.candidates[rank] for rank in ranks))
        batch = list(islice(unread, self._next_batch_size(project)))
        sdists = [candidate for candidate in batch if candidate.kind != "wheel"]
        return [candidate for candidate in batch if candidate not in sdists[_SDISTS_IN_A_BATCH:]]

    def _released_in_step(self, reads: list[Read]) -> list[Read]:
        """Where the solver is backtracking through a package and its dependency, read the oldest wheel that fits each.

        Two packages that are released in step, as boto3 and botocore are, then take one round for a batch and not two.
        """
        projects = self._state.projects
        backtracking = {name for name, project in projects.items() if self._batches_read[project] > 1}
        found: list[Read] = []
        for project, candidate, extras in reads:
            if project.name not in backtracking:
                continue
            for need in python_needs(project.needs(candidate, extras)):
                if need.name in backtracking:
                    ranking = projects[need.name].ranking
                    wheels = ranking.mask(need) & ranking.ordinary_wheels
                    if wheels:
                        found.append((projects[need.name], ranking.candidates[wheels.bit_length() - 1], need.extras))
        return found

    def _conda_batch(self, package: CondaPackage) -> list[CondaPackage]:
        contents = self._state.contents
        if not contents.is_unread(package):
            return []
        siblings = self._state.pool.usable(package.name)
        unread = filter(contents.is_unread, siblings[siblings.index(package) :])
        return list(islice(unread, max(1, self._next_batch_size(package.name) // 2)))


def _should_try_conda(solution: Solution, project: Project) -> bool:
    """Say whether the index's offer is poor enough to look at conda's: no final wheel, or none of a better release."""
    chosen = solution.chosen[project.name]
    if chosen is SOME_CONDA or chosen.kind in ("sdist", "recipe") or chosen.is_yanked or chosen.is_prerelease:
        return True
    aim, lowest = project.preference.aim, project.listed.candidates[-1:]
    if aim and any(each.release and each.release.first_upload >= aim.moment for each in lowest):
        return True  # The index has deleted the releases of the day, which conda may have kept.
    chosen_rank = project.ranking.rank[chosen]
    node = solution.graph.base(project.name)
    assert node
    without_binary = [rank for rank, refusal in node.refusals.items() if rank < chosen_rank and refusal.no_binary]
    return bool(without_binary) and bool(mask_of(without_binary) & solution.allowed(project.name))
