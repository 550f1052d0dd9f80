"""All that one solve knows about one distribution."""

from __future__ import annotations

from lockgen.solver.candidates import Candidate
from lockgen.solver.needs import Refusal, Terms
from lockgen.solver.ranking import Preference, Ranking, in_order
from lockgen.solver.recipes import Buildable
from lockgen.solver.terms import TermsReader
from lockgen.sources.conda_package import CondaPackage
from lockgen.sources.direct import DirectSource
from lockgen.sources.metadata import Metadata


class Project:
    def __init__(self, name: str, listed: list[Candidate], reader: TermsReader) -> None:
        self.name = name
        self.listed = listed
        self.buildable = Buildable(name)
        self.direct: DirectSource | None = None
        self.builds: dict[Candidate, list[CondaPackage]] = {}
        self.preference = Preference()
        self.ranking = Ranking([])
        self.metadata: dict[Candidate, Metadata] = {}
        # Refusals that follow from the rest of the solve, such as a pre-release that nothing asked for.
        self.bans: dict[Candidate, Refusal] = {}
        self._reader = reader
        self._others: list[Candidate] = []
        self._terms: dict[tuple[Candidate, str, bool, bool], Terms] = {}

    def rank(self, conda: dict[Candidate, list[CondaPackage]], preference: Preference, *, compiling: bool) -> None:
        others = [*conda, *(self.recipes() if compiling else ())]
        if not self.ranking.candidates or (others, preference) != (self._others, self.preference):
            self.ranking = Ranking(in_order([*self.listed, *others], preference))
        self.builds, self.preference, self._others = conda, preference, others

    def recipes(self) -> list[Candidate]:
        waits_for = self.buildable.waits_for
        return [
            candidate
            for candidate in self.buildable.releases
            if candidate not in waits_for
            or ((refusal := self.terms(waits_for[candidate]).refusal) and refusal.no_binary)
        ]

    def terms(self, candidate: Candidate, extra: str = "", *, strict: bool = False) -> Terms:
        if candidate in self.bans:
            return Terms(refusal=self.bans[candidate])
        metadata = self.metadata.get(candidate)
        key = (candidate, extra, strict, metadata is None)
        if key not in self._terms:
            if extra:
                terms = self._reader.of_extra(self.name, candidate, metadata, extra, strict=strict)
            elif candidate.kind == "recipe":
                terms = self._reader.of_recipe(self.name, candidate, self.buildable.offers.get(candidate))
            elif candidate.source == "pypi":
                terms = self._reader.of_file(self.name, candidate, metadata)
            else:
                terms = Terms()  # A conda build carries its own dependencies and rules.
            self._terms[key] = terms
        return self._terms[key]

    def is_unread(self, candidate: Candidate) -> bool:
        return candidate.kind in ("wheel", "sdist", "tree", "recipe") and candidate not in self.metadata
