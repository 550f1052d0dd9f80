"""What one solve has found out so far.

It holds only what this solve asked for, never what happens to be cached or what another
target fetched. That is what makes the result depend on the inputs alone.
"""

from __future__ import annotations

import asyncio
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from lockgen.names import name_in
from lockgen.rules.book import RuleBook
from lockgen.rules.model import Subject
from lockgen.solver.candidates import SOME_CONDA, Candidate
from lockgen.solver.file_choice import as_candidates, choose_files, direct_candidate
from lockgen.solver.needs import AnyNeed, CondaNeed, Need, OneOf, Refusal, Terms, need_for
from lockgen.solver.pool import CondaPool
from lockgen.solver.project import Project
from lockgen.solver.providers import Providers
from lockgen.solver.pythons import Pythons
from lockgen.solver.ranking import Listed, Preference, ranks_in
from lockgen.solver.recipes import buildable
from lockgen.solver.reluctance import asks_for_prerelease
from lockgen.solver.request import Request
from lockgen.solver.terms import TermsReader
from lockgen.sources.channels import Catalogue
from lockgen.sources.conda_package import CondaPackage
from lockgen.sources.hub import Sources
from lockgen.sources.metadata import Metadata
from lockgen.sources.pages import IndexFile
from lockgen.sources.releases import parse_version
from lockgen.spec.model import PythonEntry, Source

# How many unusable releases in a row the look-ahead reads before it leaves the rest to the solver.
_LOOK_AHEAD_TRIES = 3
# Above this size, a conda package's extras are read from the index's wheel of the same version.
_LARGE_CONDA_PACKAGE = 20 * 1024 * 1024

# A candidate to read, and the extras that are asked of it.
Read = tuple[Project, Candidate, Iterable[str]]


class Knowledge:
    def __init__(self, sources: Sources, request: Request, catalogue: Catalogue, pythons: Pythons) -> None:
        self.sources = sources
        self.request = request
        self.pythons = pythons
        self.pool = CondaPool(sources, request, catalogue, pythons)
        self.providers = Providers(sources, self.pool)
        self.reader = TermsReader(RuleBook(request.spec.rules, request.wanted), pythons, request.spec)
        self.projects: dict[str, Project] = {}
        # By distribution: the conda package and version that conda would choose by itself.
        self.supplied: dict[str, tuple[str, str]] = {}
        # Set once binaries alone have failed: every recipe is then on offer.
        self.last_resort = False
        self._explored: set[Need] = set()
        self._conda_terms: dict[tuple[CondaPackage, str, Candidate], Terms] = {}

    @cached_property
    def roots(self) -> list[AnyNeed]:
        """Everything asked of the target, apart from Python and pip."""
        request = self.request
        return [
            *(CondaNeed(str(entry), why=entry) for entry in request.wanted.conda_entries),
            *map(need_for, request.wanted.python_entries),
            *self.reader.of_rules(self.reader.book.for_target, None).needs,
            *(need_for(entry, optional=True) for entry in request.spec.constraints),
            *request.imposed,
        ]

    def root_needs(self, name: str) -> list[Need]:
        return self._root_needs.get(name, [])

    @cached_property
    def _root_needs(self) -> dict[str, list[Need]]:
        found: dict[str, list[Need]] = {}
        for need in self.roots:
            if isinstance(need, Need) and not need.pythons:
                found.setdefault(need.name, []).append(need)
        return found

    def root_mask(self, project: Project) -> int:
        mask = project.ranking.everything
        for need in self.root_needs(project.name):
            mask &= project.ranking.mask(need)
        return mask

    def tie(self, name: str) -> Source | None:
        entries = [entry for entry in self.request.wanted.python_entries if entry.name == name]
        return self.request.spec.prefer if entries and not any(entry.index_first for entry in entries) else None

    async def project(self, name: str) -> Project:
        if name not in self.projects:
            entries = [entry for entry in self.request.wanted.python_entries if entry.name == name]
            direct = next((entry for entry in entries if entry.direct), None)
            if direct:
                project = await self._direct_project(direct)
            else:
                project = Project(name, await self._listed(name), self.reader)
                project.buildable = await buildable(self.sources, self.request, name, project.listed)
            if self.projects.setdefault(name, project) is project:
                self.rank(project)
        return self.projects[name]

    async def _direct_project(self, entry: PythonEntry) -> Project:
        pinned = self.request.pins.distributions.get(entry.name)
        pin = (pinned.url, pinned.declared) if pinned and pinned.kind == "git" and pinned.declared else None
        source = await self.sources.direct(entry, pin)
        metadata = await self._with_build(entry.name, source.metadata, source.file, source.tree, source.declared)
        if entry.direct and entry.direct.kind == "path":
            metadata = replace(metadata, version=source.metadata.version)  # A computed one changes with each commit.
        candidate = direct_candidate(source, metadata, self.pythons)
        project = Project(entry.name, Listed([candidate]), self.reader)
        project.direct = source
        project.metadata[candidate] = metadata
        return project

    async def _with_build(
        self, name: str, metadata: Metadata, file: IndexFile, tree: Path | None = None, declared: str | None = None
    ) -> Metadata:
        """What `allow-build` changes: dynamic metadata is built, and a project of the user's own may compile."""
        if name not in self.request.spec.allow_build:
            return metadata
        if metadata.dynamic and (tree or not metadata.native):
            metadata = await self.sources.built_metadata(name, metadata, file, tree, declared)
        return replace(metadata, native=False) if tree else metadata

    async def _listed(self, name: str) -> Listed:
        index, cutoff = self.request.wanted.index_of(name), self.request.spec.exclude_newer
        found, shared = await self.sources.releases(name, index), self.sources.shared
        releases = shared(("in time", name, index, cutoff), lambda: [each.as_of(cutoff) for each in found])
        choices = choose_files(releases, self.pythons, self.request.pins.distributions.get(name))
        return shared(("listed", name, index, cutoff, *choices), lambda: Listed(as_candidates(releases, choices)))

    def rank(self, project: Project) -> None:
        name = project.name
        conda: dict[Candidate, list[CondaPackage]] = {}
        if self.request.build_python:
            refusal = Refusal("has no wheel, which a build requirement must have")
            project.bans.update((each, refusal) for each in project.listed.candidates if each.kind == "sdist")
        else:
            conda = self.providers.candidates(name)
            if self.providers.is_searchable(name):
                conda[SOME_CONDA] = []
        preference = Preference(
            tie=self.tie(name),
            pinned=self.request.pins.distributions.get(name),
            supplied=self.supplied.get(name),
            prereleases=any(map(asks_for_prerelease, [*self.root_needs(name), *self.reader.overrides(name)])),
            doubtful=frozenset(each for each in self.providers.names(name) if self.providers.is_doubtful(name, each)),
        )
        project.rank(conda, preference, compiling=self._may_compile(project, conda))

    def _may_compile(self, project: Project, conda: Iterable[Candidate]) -> bool:
        """While a distribution has any binary, a newer dependent is not worth compiling it for."""
        buildable = project.buildable
        pinned = self.request.pins.distributions.get(project.name)
        if self.last_resort or buildable.insisted or buildable.main != project.name or (pinned and pinned.recipe):
            return True
        bounds = [need.specifier for need in self.root_needs(project.name)]
        return not any(
            each.version
            and not (each.is_prerelease or each.is_yanked)
            and all(bound.contains(each.version) for bound in bounds)
            for each in (*project.listed.candidates, *conda)
            if each.kind in ("wheel", "conda")
        )

    async def explore(self, needs: Iterable[AnyNeed]) -> None:
        """Read the likeliest candidate of each need, and of its needs in turn, so that few rounds are needed.

        Only a need that has to wait for a server gets a task of its own.
        """
        pending, waiting = self._unexplored(needs), []
        for need in pending:
            name = need.name
            if name not in self.projects and self._is_at_hand(name):
                await self.project(name)
            if name in self.projects and (further := self._look_ahead(need)) is not None:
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
        wanted = self.request.wanted
        is_direct = any(entry.direct for entry in wanted.python_entries if entry.name == name)
        return not is_direct and self.sources.releases_at_hand(name, wanted.index_of(name)) is not None

    def _look_ahead(self, need: Need) -> list[AnyNeed] | None:
        """What the need's likeliest candidates need in turn, or None if they are not at hand."""
        project, further = self.projects[need.name], []
        for candidate in self._likeliest(project, need):
            if not self._read_at_hand(project, candidate):
                return None
            further += project.needs(candidate, need.extras)
        return further

    async def _explore_slowly(self, need: Need) -> None:
        project = await self.project(need.name)
        for candidate in self._likeliest(project, need):
            await self.read([(project, candidate, need.extras)])

    def _likeliest(self, project: Project, need: Need) -> Iterator[Candidate]:
        """Each must be read before the next is asked for. The last is the first that turns out usable."""
        ranking, tries = project.ranking, 0
        for rank in ranks_in(0 if need.optional else ranking.mask(need) & self.root_mask(project) & ~ranking.refused):
            candidate = ranking.candidates[rank]
            if candidate.source != "pypi":
                return
            # Judged without its metadata, which another branch of the walk may or may not have read yet.
            if candidate in project.bans or self.reader.of_file(need.name, candidate, None).refusal:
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
            metadata = self.sources.metadata_at_hand(candidate.file)
            if metadata and project.name not in self.request.spec.allow_build:
                project.metadata[candidate] = metadata
        return candidate in project.metadata

    async def _read_slowly(self, project: Project, candidate: Candidate, extras: Iterable[str]) -> None:
        if candidate.kind == "conda":
            metadata = await self._conda_metadata(project, candidate)
        elif candidate.kind == "recipe":
            metadata = await self._recipe_metadata(project, candidate)
        else:
            assert candidate.file
            metadata = await self.sources.metadata(candidate.file)
            metadata = await self._with_build(project.name, metadata, candidate.file)
        project.metadata[candidate] = metadata
        await self.explore(project.needs(candidate, extras))

    async def _recipe_metadata(self, project: Project, candidate: Candidate) -> Metadata:
        buildable = project.buildable
        assert candidate.release
        offer = await self.sources.recipe_offer(
            buildable.main, candidate.release, self.request.target, self.pythons.minor
        )
        if isinstance(offer, str):
            project.bans[candidate] = Refusal(offer)
            return Metadata()
        buildable.offers[candidate] = offer
        return offer.metadata[project.name]

    async def _conda_metadata(self, project: Project, candidate: Candidate) -> Metadata:
        package = next(each for each in project.builds[candidate] if each in self.providers.read)
        wheel = project.listed.wheel_at(candidate.version)
        if wheel and wheel.file and (package.record.size or 0) > _LARGE_CONDA_PACKAGE:
            return await self.sources.metadata(wheel.file)
        metadata = await self.sources.conda_metadata(package, project.name)
        return Metadata(extras=metadata.extras) if metadata.defect else metadata

    def conda_terms(self, package: CondaPackage, distribution: str, candidate: Candidate) -> Terms:
        """What the rules add to a conda build for providing this distribution."""
        key = (package, distribution, candidate)
        if key not in self._conda_terms:
            version = candidate.version or parse_version(package.version)
            subject = Subject(distribution, version, "conda", package.build, needs=package.needs)
            self._conda_terms[key] = self.reader.of_rules(self.reader.book.matching(subject), subject)
        return self._conda_terms[key]

    async def load(self, needs: Iterable[AnyNeed]) -> None:
        """Fetch the listings and repodata that these needs refer to."""
        needs = list(needs)
        await asyncio.gather(*map(self.project, sorted({need.name for need in python_needs(needs)})))
        await self.pool.load(name_in(need.spec) for need in needs if isinstance(need, CondaNeed) and not need.optional)


def python_needs(needs: Iterable[AnyNeed]) -> Iterable[Need]:
    for need in needs:
        if isinstance(need, OneOf):
            yield from need.alternatives
        elif isinstance(need, Need):
            yield need
