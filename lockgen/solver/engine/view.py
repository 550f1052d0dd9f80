"""Gives `explain` read-only answers about a finished solve, so that it need not know how the engine keeps them."""

from __future__ import annotations

import datetime
from collections.abc import Collection, Mapping

from packaging.version import Version

from lockgen.solver.engine.candidates import Candidate, index_candidate
from lockgen.solver.engine.days import Day
from lockgen.solver.engine.needs import Need, Refusal
from lockgen.solver.engine.project import Project
from lockgen.solver.engine.state import SolveState
from lockgen.sources.conda.package import CondaPackage
from lockgen.sources.pypi.releases import Release


class SolveView:
    """Answers questions from what a solve has loaded. Nothing here fetches anything or changes the solve."""

    def __init__(self, state: SolveState) -> None:
        self._state = state
        self.request = state.request
        self.rules = state.reader.book
        self.projects: Mapping[str, Project] = state.projects
        # Every name that the channels have for the target.
        self.conda_names: Collection[str] = state.pool.catalogue.owner.keys()
        # The distributions in each conda build that was read, with their versions.
        self.conda_contents: Mapping[CondaPackage, Mapping[str, Version | None]] = state.contents.read
        # Why a conda build cannot suit the target, whatever else is chosen.
        self.conda_refusals: Mapping[CondaPackage, Refusal] = state.pool.refusals

    @property
    def requested_distributions(self) -> set[str]:
        """Return the distributions that the spec, or a rule about the target, asks for."""
        return {need.name for need in self._state.roots if isinstance(need, Need) and not need.optional}

    @property
    def own_distributions(self) -> frozenset[str]:
        """Return the distributions that the spec names in any table, or that a local project requires."""
        conda_names = {entry.name for entry in self.request.wanted.conda_entries}
        provided = (name for build, names in self.conda_contents.items() if build.name in conda_names for name in names)
        return frozenset([*self._state.own_needs, *provided])

    @property
    def lowered(self) -> Collection[str]:
        """Return the entries that `resolution = "lowest"` has lowered."""
        return self._state.days.lowered

    @property
    def old_entry_times(self) -> list[float]:
        """Return when the old entries that give a day were released."""
        return self._state.days.old_entry_times

    def day_of(self, name: str) -> Day | None:
        """Return the day that ranked a distribution's candidates, if any did."""
        return None if name in self.projects and self.projects[name].direct else self._state.days.of(name)

    def released(self, name: str, version: Version, build: CondaPackage | None) -> float | None:
        """Return when a version was released, if the solve has found that out."""
        return self._state.dates.released(name, version, build)

    def conda_versions(self, name: str, conda_name: str) -> set[Version]:
        """Return the final versions of a distribution that the usable builds of a conda package hold."""
        candidates = (self._state.contents.candidate(name, build) for build in self._state.pool.usable(conda_name))
        return {each.version for each in candidates if each and each.version and not each.is_prerelease}

    def conda_builds(self, name: str) -> list[CondaPackage]:
        """Return the usable and the refused builds of a conda package, newest first."""
        return self._state.pool.everything(name)

    def is_needed_from_conda(self, distribution: str) -> bool:
        """Say whether a solve of conda's packages alone would bring this distribution."""
        return distribution in self._state.condas_choices

    def declared_needs(self, name: str, candidate: Candidate) -> list[Need]:
        """Return a read candidate's own requirements on this target, before rules, overrides and exclusions."""
        metadata = self.projects[name].metadata.get(candidate)
        texts = metadata.requires_with("") if metadata and candidate.kind != "conda" else ()
        return list(filter(None, map(self._state.reader.requirement, texts)))

    def best_file_of(self, release: Release) -> Candidate:
        """Return the candidate that the target would take from this release."""
        return index_candidate(release, self._state.pythons, None)

    def file_time(self, name: str, candidate: Candidate) -> datetime.datetime | None:
        """Return the date by which the rules judged a read wheel or sdist, or None if they had none."""
        return self._state.dates.file_time(name, candidate, self.projects[name].metadata[candidate])
