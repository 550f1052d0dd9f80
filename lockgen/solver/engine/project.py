"""All that one solve knows about one distribution, and which of its releases could be built from a recipe."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from packaging.version import Version

from lockgen.recipe.written import WrittenRecipe
from lockgen.solver.engine.candidates import Candidate, Kind
from lockgen.solver.engine.needs import AnyNeed, Refusal, Terms
from lockgen.solver.engine.preference import Listed, Preference
from lockgen.solver.engine.provider import Provider
from lockgen.solver.engine.ranking import Ranking, mask_of
from lockgen.solver.engine.request import Request
from lockgen.solver.engine.terms import TermsReader
from lockgen.sources.conda.package import CondaPackage
from lockgen.sources.pypi.metadata import Metadata
from lockgen.sources.pypi.releases import Release

if TYPE_CHECKING:
    from lockgen.recipe.finder import RecipeOffer
    from lockgen.sources.direct.source import DirectSource


class Buildable:
    """A distribution's recipe candidates. One recipe may provide several distributions; `main` gives the versions."""

    def __init__(
        self,
        name: str,
        listed: Listed,
        releases: Sequence[Release] = (),
        written: WrittenRecipe | None = None,
        *,
        insisted: bool = False,
        allowed: bool = False,
    ) -> None:
        """`releases` are those of `main`, and `allowed` says that the spec's allow-build names it."""
        self.main = written.name if written else name
        self.written = written
        self.insisted = insisted
        self.offers: dict[Candidate, RecipeOffer] = {}
        self._is_main, self._listed, self._releases = name == self.main, listed, releases
        self._opted_in = insisted or allowed

    @cached_property
    def candidates(self) -> list[Candidate]:
        found = []
        for release, needs_opt_in in self._with_source:
            # With a wheel at hand, an opt-in recipe can still be the only way to a CUDA build.
            if self._opted_in if needs_opt_in else self.insisted or not self._ready_made(release.version, "wheel"):
                shape = release.shape
                at = shape.unyanked_first(shape.sdists or range(len(shape.forms)))
                found.append(Candidate("recipe", release.version, release, at))
        return found

    @property
    def dormant(self) -> bool:
        """It has a recipe that the spec would have to opt in to."""
        return not self._opted_in and any(needs_opt_in for _, needs_opt_in in self._with_source)

    def waits_for(self, candidate: Candidate) -> Candidate | None:
        """The sdist of the same release, which must first turn out to be of no use as it is."""
        return None if self.insisted else self._ready_made(candidate.version, "sdist")

    def _ready_made(self, version: Version | None, kind: Kind) -> Candidate | None:
        found = self._listed.at(version) if self._is_main else None
        return found if found and found.kind == kind else None

    @cached_property
    def _with_source(self) -> list[tuple[Release, bool]]:
        """Each release that there is something to build from, and whether its recipe is opt-in."""
        found = []
        for release in self._releases:
            unusable = self._ready_made(release.version, "nothing")
            if unusable and unusable.refusal and not unusable.refusal.no_binary:
                continue
            recipe = self.written if self.written and self.written.covers(str(release.version)) else None
            if (release.shape.sdists or (recipe and not recipe.needs_sdist)) and (recipe or self._is_main):
                found.append((release, bool(recipe and recipe.opt_in)))
        return found


async def buildable(provider: Provider, request: Request, name: str, listed: Listed) -> Buildable:
    written = provider.written_recipe(name)
    main = written.name if written else name
    insisted = any(entry.source == "recipe" for entry in request.wanted.python_entries if entry.name in (main, name))
    is_offered = not request.build_python and (not written or name in written.provides(request.target))
    releases = await provider.releases(main, request.wanted.index_of(main)) if is_offered else ()
    return Buildable(name, listed, releases, written, insisted=insisted, allowed=main in request.spec.allow_build)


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
        known = (ranking.rank.get(candidate) for candidate in (*self.metadata, *self.bans))
        return ranking.unlisted | mask_of(rank for rank in known if rank is not None)

    def is_unread(self, candidate: Candidate) -> bool:
        return candidate.kind in ("wheel", "sdist", "tree", "recipe") and candidate not in self.metadata
