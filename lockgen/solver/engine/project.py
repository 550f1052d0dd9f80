"""All that one solve knows about one distribution."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from lockgen.solver.engine.candidates import Candidate
from lockgen.solver.engine.needs import AnyNeed, Refusal, Terms
from lockgen.solver.engine.preference import Listed, Preference
from lockgen.solver.engine.ranking import Ranking, mask_of
from lockgen.solver.engine.recipes import Buildable
from lockgen.solver.engine.terms import TermsReader
from lockgen.sources.conda.package import CondaPackage
from lockgen.sources.pypi.metadata import Metadata

if TYPE_CHECKING:
    from lockgen.sources.direct.source import DirectSource


class Project:
    def __init__(self, name: str, listed: Listed, reader: TermsReader) -> None:
        self.name = name
        self.listed = listed
        self.buildable = Buildable(name, listed)
        self.direct: DirectSource | None = None
        self.builds: dict[Candidate, list[CondaPackage]] = {}
        self.preference = Preference()
        self.ranking = Ranking([], [])
        self.metadata: dict[Candidate, Metadata] = {}
        # Refusals that follow from the rest of the solve, such as a pre-release that nothing asked for.
        self.bans: dict[Candidate, Refusal] = {}
        self._reader = reader
        self._others: list[Candidate] = []
        self._terms: dict[tuple[Candidate, str, bool, bool], Terms] = {}

    def rank(self, conda: dict[Candidate, list[CondaPackage]], preference: Preference, *, compiling: bool) -> None:
        others = [*conda, *(self.recipes() if compiling else ())]
        if not self.ranking.candidates or (others, preference) != (self._others, self.preference):
            self.ranking = self.listed.ranking(others, preference)
        self.builds, self.preference, self._others = conda, preference, others

    def recipes(self) -> list[Candidate]:
        return [
            candidate
            for candidate in self.buildable.candidates
            if not (sdist := self.buildable.waits_for(candidate))
            or ((refusal := self.terms(sdist).refusal) and refusal.no_binary)
        ]

    def terms(self, candidate: Candidate, extra: str = "", *, strict: bool = False) -> Terms:
        if candidate in self.bans:
            return Terms(refusal=self.bans[candidate])
        metadata = self.metadata.get(candidate)
        key = (candidate, extra, strict, metadata is None)
        terms = self._terms.get(key)
        if terms is None:
            if extra:
                terms = self._reader.of_extra(self.name, candidate, metadata, extra, strict=strict)
            elif candidate.kind == "recipe":
                terms = self._reader.of_recipe(self.name, candidate, self.buildable.offers.get(candidate))
            elif candidate.source == "pypi":
                terms = self._reader.of_file(self.name, candidate, metadata)
            else:
                terms = Terms()  # A conda build carries its own dependencies and rules.
            self._terms[key] = terms
        return terms

    def needs(self, candidate: Candidate, extras: Iterable[str]) -> list[AnyNeed]:
        return [need for extra in ("", *extras) for need in self.terms(candidate, extra).needs]

    def detailed(self) -> int:
        """The ranks that have terms of their own. The rest are refused for their files, or unread and free of needs."""
        ranking = self.ranking
        if self._reader.judges_unread(self.name):
            return ranking.everything
        known = (ranking.rank.get(each) for each in (*self.metadata, *self.bans))
        return ranking.unlisted | mask_of(rank for rank in known if rank is not None)

    def is_unread(self, candidate: Candidate) -> bool:
        return candidate.kind in ("wheel", "sdist", "tree", "recipe") and candidate not in self.metadata
