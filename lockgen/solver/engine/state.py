"""What one solve has found out so far.

It holds only what this solve asked for, never what happens to be cached or what another
target fetched. That is what makes the result depend on the inputs alone.
"""

from __future__ import annotations

import asyncio
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from lockgen.base.names import name_in
from lockgen.solver.engine.candidates import (
    SOME_CONDA,
    Candidate,
    Choice,
    as_candidates,
    choose_files,
    direct_candidate,
)
from lockgen.solver.engine.dates import AFTER_AS_OF, ReleaseDates
from lockgen.solver.engine.needs import AnyNeed, CondaNeed, Need, OneOf, Reason, Refusal, Terms, need_for
from lockgen.solver.engine.pool import CondaPool, Provisions
from lockgen.solver.engine.preference import Listed, Preference
from lockgen.solver.engine.prereleases import asks_for_prerelease
from lockgen.solver.engine.project import Project, buildable
from lockgen.solver.engine.provider import Provider
from lockgen.solver.engine.pythons import Pythons
from lockgen.solver.engine.request import Request
from lockgen.solver.engine.terms import TermsReader
from lockgen.sources.conda.channels import Catalogue
from lockgen.sources.conda.package import CondaPackage
from lockgen.sources.pypi.metadata import Metadata
from lockgen.sources.pypi.releases import parse_version
from lockgen.spec.model import PythonEntry, Source
from lockgen.spec.rules.book import RuleBook
from lockgen.spec.rules.model import Subject

if TYPE_CHECKING:
    from lockgen.sources.direct.source import DirectSource


class SolveState:
    def __init__(self, provider: Provider, request: Request, catalogue: Catalogue, pythons: Pythons) -> None:
        self.provider = provider
        self.request = request
        self.pythons = pythons
        self.pool = CondaPool(provider, request, catalogue, pythons)
        self.provisions = Provisions(provider, self.pool)
        self.dates = ReleaseDates(provider, request, self.pool, self.provisions)
        self.reader = TermsReader(RuleBook(request.spec, request.wanted), pythons, request.spec)
        self.projects: dict[str, Project] = {}
        # By distribution: the conda package and version that conda would choose by itself.
        self.supplied: dict[str, tuple[str, str]] = {}
        # Set once binaries alone have failed: every recipe is then on offer.
        self.last_resort = False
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
                project.buildable = await buildable(self.provider, self.request, name, project.listed)
            if self.projects.setdefault(name, project) is project:
                self.rank(project)
        return self.projects[name]

    async def _direct_project(self, entry: PythonEntry) -> Project:
        pinned = self.request.pins.distributions.get(entry.name)
        pin = (pinned.url, pinned.declared) if pinned and pinned.kind == "git" and pinned.declared else None
        source = await self.provider.direct(entry, pin)
        metadata = await self.with_build(entry.name, source)
        if entry.direct and entry.direct.kind == "path":
            metadata = replace(metadata, version=source.metadata.version)  # A computed one changes with each commit.
        candidate = direct_candidate(source, metadata, self.pythons)
        project = Project(entry.name, Listed([candidate]), self.reader)
        project.direct = source
        project.metadata[candidate] = metadata
        return project

    async def with_build(self, name: str, source: DirectSource) -> Metadata:
        """What `allow-build` changes: dynamic metadata is built, and a project of the user's own may compile."""
        metadata = source.metadata
        if name not in self.request.spec.allow_build:
            return metadata
        if metadata.dynamic and (source.tree or not metadata.native):
            metadata = await self.provider.built_metadata(name, source)
        return replace(metadata, native=False) if source.tree else metadata

    async def _listed(self, name: str) -> Listed:
        index, cutoff = self.request.wanted.index_of(name), self.request.spec.exclude_newer
        found, shared = await self.provider.releases(name, index), self.provider.shared
        releases = shared(("in time", name, index, cutoff), lambda: [release.as_of(cutoff) for release in found])
        choices = choose_files(releases, self.pythons, self.request.pins.distributions.get(name))
        if self.request.spec.as_of:
            await self.dates.load([name])
            for at, release in enumerate(releases):
                if release.shape.forms and self.dates.is_after_as_of(name, release.version):
                    sample = release.shape.unyanked_first(range(len(release.shape.forms)))
                    choices[at] = Choice("nothing", sample, AFTER_AS_OF)
        return shared(("listed", name, index, cutoff, *choices), lambda: Listed(as_candidates(releases, choices)))

    def rank(self, project: Project) -> None:
        name = project.name
        conda: dict[Candidate, list[CondaPackage]] = {}
        if self.request.build_python:
            refusal = Refusal(Reason.NO_WHEEL_TO_BUILD_WITH)
            project.bans.update(
                (candidate, refusal) for candidate in project.listed.candidates if candidate.kind == "sdist"
            )
        else:
            conda = self.provisions.candidates(name)
            if self.provisions.is_searchable(name):
                conda[SOME_CONDA] = []
            if self.request.spec.as_of and not project.direct:
                self._ban_conda_after_as_of(project, conda)
        can_avoid = any(rule.avoid for rule in self.reader.book.naming(name))
        listed = project.listed.candidates if can_avoid else ()
        preference = Preference(
            conda_first=self.request.spec.conda_first,
            source_released=self.request.pins.sources_released,
            avoided=frozenset(wheel for wheel in listed if wheel.kind == "wheel" and self.reader.avoiding(name, wheel)),
            index_first=bool(self.root_needs(name))
            and any(entry.name == name and entry.index_first for entry in self.request.wanted.python_entries),
            tie=self.tie(name),
            pinned=self.request.pins.distributions.get(name),
            supplied=self.supplied.get(name),
            prereleases=any(map(asks_for_prerelease, [*self.root_needs(name), *self.reader.overrides(name)])),
            doubtful=frozenset(
                conda_name
                for conda_name in self.provisions.names(name)
                if self.provisions.is_doubtful(name, conda_name)
            ),
            unsupported=frozenset(
                candidate
                for candidate, builds in conda.items()
                if builds
                and all(package.is_noarch for package in builds)
                and project.listed.python_refusal(candidate.version)
            ),
        )
        project.rank(conda, preference, compiling=self._may_compile(project, conda))

    def _ban_conda_after_as_of(self, project: Project, conda: dict[Candidate, list[CondaPackage]]) -> None:
        for candidate, builds in conda.items():
            version = None if candidate.version_unknown else candidate.version
            if version and self.dates.is_after_as_of(project.name, version, builds[0]):
                project.bans[candidate] = AFTER_AS_OF

    def _may_compile(self, project: Project, conda: Iterable[Candidate]) -> bool:
        """While a distribution has any binary, a newer dependent is not worth compiling it for."""
        buildable = project.buildable
        pinned = self.request.pins.distributions.get(project.name)
        if self.last_resort or buildable.insisted or buildable.main != project.name or (pinned and pinned.recipe):
            return True
        bounds = [need.specifier for need in self.root_needs(project.name)]
        return not any(
            candidate.version
            and not (candidate.is_prerelease or candidate.is_yanked)
            and all(bound.contains(candidate.version) for bound in bounds)
            for candidate in (*project.listed.candidates, *conda)
            if candidate.kind in ("wheel", "conda") and project.bans.get(candidate) != AFTER_AS_OF
        )

    def conda_terms(self, package: CondaPackage, distribution: str, candidate: Candidate) -> Terms:
        """What the rules add to a conda build for providing this distribution."""
        key = (package, distribution, candidate)
        if key not in self._conda_terms:
            version = candidate.version or parse_version(package.version)
            subject = Subject(
                distribution, version, "conda", package.build, released=package.record.timestamp, needs=package.needs
            )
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
