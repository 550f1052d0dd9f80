"""Holds what one solve has found out so far.

The state has only what this solve asked for, never what happens to be cached or what another target fetched. That is
what makes the result depend on the inputs alone.
"""

from __future__ import annotations

import asyncio
from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from packaging.version import Version

from lockgen.base.errors import InputError
from lockgen.base.names import name_in
from lockgen.declared.metadata import Metadata
from lockgen.lock.model import LockedPackage
from lockgen.solver.engine.candidates import (
    SOME_CONDA,
    UNDATED,
    Candidate,
    as_candidates,
    choose_files,
    direct_candidate,
)
from lockgen.solver.engine.conda_contents import KnownContents
from lockgen.solver.engine.dates import ReleaseDates, lacks_upload_times, python_release_day
from lockgen.solver.engine.days import Days
from lockgen.solver.engine.dependencies import DependencyReader
from lockgen.solver.engine.nearness import Aim
from lockgen.solver.engine.needs import (
    AnyNeed,
    CondaNeed,
    Dependencies,
    Need,
    OwnNeed,
    Reason,
    Refusal,
    need_for,
    python_needs,
)
from lockgen.solver.engine.pool import CondaPool
from lockgen.solver.engine.preference import IndexCandidates, Preference
from lockgen.solver.engine.prereleases import asks_for_prerelease
from lockgen.solver.engine.project import Project, RecipeCandidates
from lockgen.solver.engine.provider import Provider
from lockgen.solver.engine.pythons import Pythons
from lockgen.solver.engine.ranking import version_of
from lockgen.solver.engine.request import Request, has_floor
from lockgen.sources.conda.channels import Catalogue
from lockgen.sources.conda.package import CondaPackage
from lockgen.sources.pypi.releases import Release, parse_version
from lockgen.spec.model import PythonEntry, Source
from lockgen.spec.rules.book import RuleBook
from lockgen.spec.rules.model import Rule, Subject, matches_any

if TYPE_CHECKING:
    from lockgen.sources.direct.source import DirectSource


class SolveState:
    """Loads and ranks the distributions that a solve meets, and keeps them from round to round."""

    def __init__(self, provider: Provider, request: Request, catalogue: Catalogue, pythons: Pythons) -> None:
        self.provider = provider
        self.request = request
        self.pythons = pythons
        self.pool = CondaPool(provider, request, catalogue, pythons)
        self.contents = KnownContents(provider, self.pool)
        self.dates = ReleaseDates(provider, request, self.pool, self.contents)
        self.reader = DependencyReader(RuleBook(request.spec, request.wanted), pythons, request.spec, self.dates)
        self.days = Days(request, self.dates)
        self.projects: dict[str, Project] = {}
        # By distribution, this has the spec's entries, and the requirements of local projects, which count as such.
        self.own_needs: dict[str, list[OwnNeed]] = {}
        # By distribution, this has the name and version of the package that conda would choose by itself.
        self.condas_choices: dict[str, tuple[str, str]] = {}
        # Under `prefer = "unmixed"`, conda wins a tie for these distributions too, though the spec does not name them.
        self.asked_of_conda: frozenset[str] = frozenset()
        # Once a compiled wheel turns out to be needed, this is its name, and wheels win every tie.
        self.wheels_because_of = ""
        self.needed_by_conda_entries: dict[str, tuple[str, str]] = {}
        # This is set once binaries alone have failed.
        self.offers_every_recipe = False
        self._conda_dependencies: dict[tuple[CondaPackage, str, Candidate], Dependencies] = {}
        self._entries: dict[str, list[PythonEntry]] = {}
        for entry in request.wanted.python_entries:
            self._entries.setdefault(entry.name, []).append(entry)

    @cached_property
    def roots(self) -> list[AnyNeed]:
        """Return all that the request asks of the target, apart from Python and pip."""
        request = self.request
        return [
            *(CondaNeed(str(entry), why=entry) for entry in request.wanted.conda_entries),
            *map(need_for, request.wanted.python_entries),
            *self.reader.of_rules(self.reader.book.for_target, None).needs,
            *(need_for(entry, optional=True) for entry in request.spec.constraints),
            *request.imposed,
        ]

    async def load_own_needs(self) -> None:
        """Read the local projects, and find out which entries `resolution = "lowest"` lowers."""
        own = []
        for entry in self.request.wanted.python_entries:
            project = await self.project(entry.name) if entry.direct and entry.direct.kind == "path" else None
            if project and project.direct and project.direct.tree:
                needs = python_needs(project.needs(project.listed.candidates[0], entry.extras))
                own += [OwnNeed(need, entry.group) for need in needs if not (need.why or need.name == entry.name)]
            else:
                own.append(OwnNeed(need_for(entry), entry.group))
        for each in own:
            self.own_needs.setdefault(each.need.name, []).append(each)
        if self.request.spec.resolution == "lowest":
            self.days.lowered = {need.name for need, _ in own if has_floor(need.requirement)}
            self.days.lowered |= {entry.name for entry in self.request.wanted.conda_entries if has_floor(str(entry))}
            self.unpin(self.days.lowered)

    def unpin(self, names: Collection[str]) -> None:
        """Let go of the locked versions of these distributions. They keep their sources where they can."""
        self.request = replace(self.request, pins=self.request.pins.without(names))

    def root_needs(self, name: str) -> list[Need]:
        """Return the roots that are about one distribution."""
        return self._root_needs.get(name, [])

    @cached_property
    def _root_needs(self) -> dict[str, list[Need]]:
        found: dict[str, list[Need]] = {}
        for need in self.roots:
            if isinstance(need, Need) and not need.pythons:
                found.setdefault(need.name, []).append(need)
        return found

    def root_mask(self, project: Project) -> int:
        """Return the mask of a distribution's candidates that the roots allow."""
        mask = project.ranking.everything
        for need in self.root_needs(project.name):
            mask &= project.ranking.mask(need)
        return mask

    def direct_entry(self, name: str) -> PythonEntry | None:
        """Return the entry, if any, that takes a distribution from git, a URL or a path."""
        return next((entry for entry in self._entries.get(name, ()) if entry.direct), None)

    def tie_breaker(self, name: str) -> Source | None:
        """For an entry of `[dependencies]`, return the source that wins when two have the same version."""
        if name not in self.asked_of_conda and (name not in self._entries or self._is_index_first(name)):
            return None
        return "pypi" if self.request.spec.prefer == "pypi" or self.wheels_because_of else "conda"

    def take_wheels(self, decider: str) -> None:
        """Prefer wheels from now on. If the earlier lock had no compiled wheel, its conda packages move too."""
        self.wheels_because_of, self.asked_of_conda = decider, frozenset()
        self.condas_choices = dict(self.needed_by_conda_entries)
        pins = self.request.pins
        if not any(pinned.is_compiled_wheel for pinned in pins.distributions.values()):
            self.request = replace(self.request, pins=replace(pins, moves_to_wheels=True))

    def pin_of(self, project: Project) -> LockedPackage | None:
        """Return what the earlier lock had of a distribution, as a wheel of that version if its family has moved."""
        name, pins = project.name, self.request.pins
        pinned = pins.distributions.get(name)
        if pinned and pinned.kind == "conda" and pins.moves_to_wheels and name not in self.condas_choices:
            version = pinned.distributions[name]
            wheel = project.listed.wheel_at(parse_version(version))
            if wheel and not self.reader.avoiding_rule(name, wheel):
                return LockedPackage(name, version, "pip", "", None)
        return pinned

    def allow_last_resorts(self) -> bool:
        """Stop refusing what rules allow as a last resort, and say whether they had refused anything."""
        if not self.reader.has_refused_a_last_resort:
            return False
        self.reader.allows_last_resorts, self.reader.has_refused_a_last_resort = True, False
        self._conda_dependencies.clear()
        for project in self.projects.values():
            project.forget_dependencies()
        return True

    def _is_index_first(self, name: str) -> bool:
        return any(entry.index_first for entry in self._entries.get(name, ()))

    async def load(self, needs: Iterable[AnyNeed]) -> None:
        """Fetch the listings and the repodata that these needs refer to."""
        needs = list(needs)
        await asyncio.gather(*map(self.project, sorted({need.name for need in python_needs(needs)})))
        await self.pool.expand(
            name_in(need.spec) for need in needs if isinstance(need, CondaNeed) and not need.optional
        )

    async def project(self, name: str) -> Project:
        """Return what is known about a distribution, and fetch its listing if it is new to this solve."""
        if name not in self.projects:
            direct = self.direct_entry(name)
            if direct:
                project = await self._direct_project(direct)
            else:
                project = Project(name, await self._index_candidates(name), self.reader)
                project.buildable = await self._recipe_candidates(project)
            # Another task may have loaded the same distribution while this one waited.
            if self.projects.setdefault(name, project) is project:
                self.rank(project)
        return self.projects[name]

    async def _direct_project(self, entry: PythonEntry) -> Project:
        pinned = self.request.pins.distributions.get(entry.name)
        pin = (pinned.url, pinned.declared) if pinned and pinned.kind == "git" and pinned.declared else None
        source = await self.provider.direct(entry, pin)
        if entry.direct and entry.direct.editable and not source.metadata.can_be_editable:
            raise InputError(
                f"{entry.origin}: {entry.name} cannot be editable, since its build backend would compile on every "
                "import, with tools that are gone after the install",
                hint="remove editable = true; `run` then builds the project again whenever its files have changed",
            )
        metadata = await self.metadata_after_build(entry.name, source)
        if entry.direct and entry.direct.kind == "path":
            # A version that the build computes would change with each commit.
            metadata = replace(metadata, version=source.metadata.version)
        candidate = direct_candidate(source, metadata, self.pythons)
        project = Project(entry.name, IndexCandidates([candidate]), self.reader)
        project.direct = source
        project.metadata[candidate] = metadata
        return project

    async def metadata_after_build(self, name: str, source: DirectSource) -> Metadata:
        """Apply `allow-build`, under which dynamic metadata is built and the user's own project may be compiled."""
        metadata = source.metadata
        if name not in self.request.spec.allow_build:
            return metadata
        if metadata.dynamic and (source.tree or not metadata.native):
            metadata = await self.provider.built_metadata(name, source)
        return replace(metadata, native=False) if source.tree else metadata

    async def _index_candidates(self, name: str) -> IndexCandidates:
        spec, shared = self.request.spec, self.provider.shared
        index, cutoff = self.request.wanted.index_of(name), spec.cutoff_for(name)
        listing = await self.provider.releases(name, index)
        releases = shared(("in time", name, index, cutoff), lambda: [release.before(cutoff) for release in listing])
        skipping = tuple(rule for rule in self.reader.book.naming(name) if rule.skip_wheels)
        if skipping:
            releases = [_without_skipped_wheels(release, skipping) for release in releases]
        choices = choose_files(releases, self.pythons, self.request.pins.distributions.get(name))
        if cutoff:
            for at, release in enumerate(releases):
                if not release.shape.forms and listing[at].last_upload <= 0:
                    choices[at] = UNDATED
        if spec.as_of or (lacks_upload_times(listing) and not self.request.build_python):
            await self.dates.load([name])
        key = ("candidates", name, index, cutoff, skipping, *choices)
        return shared(key, lambda: IndexCandidates(as_candidates(releases, choices)))

    async def _recipe_candidates(self, project: Project) -> RecipeCandidates:
        name, request = project.name, self.request
        written = self.provider.written_recipe(name)
        main = written.name if written else name
        entries = [*self._entries.get(name, ()), *self._entries.get(main, ())]
        is_offered = not request.build_python and (not written or name in written.provides(request.target))
        releases = await self.provider.releases(main, request.wanted.index_of(main)) if is_offered else ()
        return RecipeCandidates(
            name,
            project.listed,
            releases,
            written,
            is_required=any(entry.source == "recipe" for entry in entries),
            is_allowed=main in request.spec.allow_build,
        )

    def rank(self, project: Project) -> None:
        """Rank a distribution's candidates anew, with what is now known about conda's packages."""
        conda: dict[Candidate, list[CondaPackage]] = {}
        if self.request.build_python:
            sdists = [candidate for candidate in project.listed.candidates if candidate.kind == "sdist"]
            project.bans.update(dict.fromkeys(sdists, Refusal(Reason.NO_WHEEL_TO_BUILD_WITH)))
        else:
            conda = self.contents.candidates(project.name)
            if self.contents.is_searchable(project.name):
                conda[SOME_CONDA] = []

        def order(aim: Aim, candidates: list[Candidate], to_build: bool) -> list[Version]:
            # A release from before this Python came out seldom compiles for it.
            earliest = python_release_day(self.pythons.minor).timestamp() if to_build else 0
            return self.days.order(project.name, aim._replace(moment=max(aim.moment, earliest)), candidates, conda)

        project.rank(conda, self._preference(project, conda), order, compiling=self._may_compile(project, conda))

    def conda_order(self, conda_name: str) -> list[str] | None:
        """Return a conda package's usable versions with the best first, or None if the best is simply the newest."""
        builds = self.pool.usable(conda_name)
        provided = self.contents.likely_distributions(builds[0]) if builds else []
        name = min(provided, key=lambda name: name != conda_name, default=conda_name)
        aim = self.days.aim(name) if provided or name in self.days.lowered else None
        if aim is None:
            return None
        versions = list(self.pool.build_counts(conda_name))
        if aim.is_lowest:
            return versions[::-1]
        by_candidate: dict[Candidate, list[CondaPackage]] = {}
        for build in builds:
            if candidate := self.contents.candidate(name, build):
                by_candidate.setdefault(candidate, []).append(build)
        places = {version: at for at, version in enumerate(self.days.order(name, aim, by_candidate, by_candidate))}
        ranked = sorted(by_candidate, key=lambda each: (each.is_prerelease, places.get(version_of(each), len(places))))
        pin = self.request.pins.conda.get(conda_name)
        pinned = [pin.version] if pin and pin.version in versions else []
        return list(dict.fromkeys([*pinned, *(candidate.conda_version for candidate in ranked), *versions]))

    def _preference(self, project: Project, conda: dict[Candidate, list[CondaPackage]]) -> Preference:
        name = project.name
        avoided = []
        if any(rule.avoid for rule in self.reader.book.naming(name)):
            wheels = (candidate for candidate in project.listed.candidates if candidate.kind == "wheel")
            avoided = [wheel for wheel in wheels if self.reader.avoiding_rule(name, wheel)]
        unsupported = [
            candidate
            for candidate, builds in conda.items()
            if builds and all(build.is_noarch for build in builds) and project.listed.python_refusal(candidate.version)
        ]
        namesakes = [other for other in self.contents.conda_names(name) if self.contents.is_namesake(name, other)]
        return Preference(
            tie_breaker=self.tie_breaker(name),
            pinned=self.pin_of(project),
            condas_choice=self.condas_choices.get(name),
            wants_prereleases=any(map(asks_for_prerelease, [*self.root_needs(name), *self.reader.overrides(name)]))
            or self.days.had_only_prereleases(name, project.listed.candidates),
            namesakes=frozenset(namesakes),
            unsupported=frozenset(unsupported),
            conda_first=self.request.spec.conda_first,
            source_released=self.request.pins.sources_released,
            avoided=frozenset(avoided),
            index_first=self._is_index_first(name),
            aim=None if project.direct else self.days.aim(name),
        )

    def _may_compile(self, project: Project, conda: Iterable[Candidate]) -> bool:
        """Say whether to offer recipes. While a distribution has a binary, a newer dependent is not worth a build."""
        buildable, compilable = project.buildable, self.request.compilable
        pinned = self.request.pins.distributions.get(project.name)
        if compilable is not None and not buildable.is_required and buildable.main not in compilable:
            return False
        if self.offers_every_recipe or buildable.is_required or buildable.main != project.name:
            return True
        if pinned and pinned.recipe:
            return True
        bounds = [need.specifier for need in self.root_needs(project.name)]
        for candidate in (*project.listed.candidates, *conda):
            if candidate.kind not in ("wheel", "conda") or candidate.is_prerelease or candidate.is_yanked:
                continue
            if candidate.version and all(bound.contains(candidate.version) for bound in bounds):
                return False
        return True

    def conda_dependencies(self, package: CondaPackage, distribution: str, candidate: Candidate) -> Dependencies:
        """Return what the rules add to a conda build because it provides this distribution."""
        key = (package, distribution, candidate)
        if key not in self._conda_dependencies:
            version = candidate.version or parse_version(package.version)
            subject = Subject(
                distribution, version, "conda", package.build, released=package.record.timestamp, needs=package.needs
            )
            self._conda_dependencies[key] = self.reader.of_rules(self.reader.book.matching(subject), subject)
        return self._conda_dependencies[key]


def _without_skipped_wheels(release: Release, rules: Iterable[Rule]) -> Release:
    patterns = [
        pattern for rule in rules if rule.package.covers_version(release.version) for pattern in rule.skip_wheels
    ]
    files = [file for file in release.files if not matches_any(file.name, patterns)] if patterns else None
    return Release.of(release.version, files) if files else release
