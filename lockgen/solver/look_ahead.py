"""Reading candidates' metadata, and from there the likeliest candidates of what they need."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable, Iterator

from lockgen.solver.candidates import Candidate
from lockgen.solver.knowledge import Knowledge, python_needs
from lockgen.solver.needs import AnyNeed, Need, Refusal
from lockgen.solver.project import Project
from lockgen.solver.ranking import ranks_in
from lockgen.sources.metadata import Metadata

# How many unusable releases in a row the look-ahead reads before it leaves the rest to the solver.
_LOOK_AHEAD_TRIES = 3
# Above this size, a conda package's extras are read from the index's wheel of the same version.
_LARGE_CONDA_PACKAGE = 20 * 1024 * 1024

# A candidate to read, and the extras that are asked of it.
Read = tuple[Project, Candidate, Iterable[str]]


class LookAhead:
    def __init__(self, knowledge: Knowledge) -> None:
        self._knowledge, self._sources, self._request = knowledge, knowledge.sources, knowledge.request
        self._explored: set[Need] = set()

    async def explore(self, needs: Iterable[AnyNeed]) -> None:
        """Read the likeliest candidate of each need, and of its needs in turn, so that few rounds are needed.

        Only a need that has to wait for a server gets a task of its own.
        """
        pending, waiting = self._unexplored(needs), []
        for need in pending:
            name = need.name
            if name not in self._knowledge.projects and self._is_at_hand(name):
                await self._knowledge.project(name)
            if name in self._knowledge.projects and (further := self._further_needs(need)) is not None:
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
        return not is_direct and self._sources.releases_at_hand(name, wanted.index_of(name)) is not None

    def _further_needs(self, need: Need) -> list[AnyNeed] | None:
        """What the need's likeliest candidates need in turn, or None if they are not at hand."""
        project, further = self._knowledge.projects[need.name], []
        for candidate in self._likeliest(project, need):
            if not self._read_at_hand(project, candidate):
                return None
            further += project.needs(candidate, need.extras)
        return further

    async def _explore_slowly(self, need: Need) -> None:
        project = await self._knowledge.project(need.name)
        for candidate in self._likeliest(project, need):
            await self.read([(project, candidate, need.extras)])

    def _likeliest(self, project: Project, need: Need) -> Iterator[Candidate]:
        """Each must be read before the next is asked for. The last is the first that turns out usable."""
        ranking, tries = project.ranking, 0
        for rank in ranks_in(
            0 if need.optional else ranking.mask(need) & self._knowledge.root_mask(project) & ~ranking.refused
        ):
            candidate = ranking.candidates[rank]
            if candidate.source != "pypi":
                return
            # Judged without its metadata, which another branch of the walk may or may not have read yet.
            if candidate in project.bans or self._knowledge.reader.of_file(need.name, candidate, None).refusal:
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
            metadata = self._sources.metadata_at_hand(candidate.file)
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
            metadata = await self._sources.metadata(candidate.file)
            if project.name in self._request.spec.allow_build:
                from lockgen.sources.direct import DirectSource

                metadata = await self._knowledge.with_build(project.name, DirectSource(candidate.file, metadata))
        project.metadata[candidate] = metadata
        await self.explore(project.needs(candidate, extras))

    async def _recipe_metadata(self, project: Project, candidate: Candidate) -> Metadata:
        buildable = project.buildable
        assert candidate.release
        offer = await self._sources.recipe_offer(
            buildable.main, candidate.release, self._request.target, self._knowledge.pythons.minor
        )
        if isinstance(offer, str):
            project.bans[candidate] = Refusal(offer)
            return Metadata()
        buildable.offers[candidate] = offer
        return offer.metadata[project.name]

    async def _conda_metadata(self, project: Project, candidate: Candidate) -> Metadata:
        package = next(each for each in project.builds[candidate] if each in self._knowledge.providers.read)
        wheel = project.listed.wheel_at(candidate.version)
        if wheel and wheel.file and (package.record.size or 0) > _LARGE_CONDA_PACKAGE:
            return await self._sources.metadata(wheel.file)
        metadata = await self._sources.conda_metadata(package, project.name)
        return Metadata(extras=metadata.extras) if metadata.defect else metadata
