"""Holds all that one solve knows about one distribution, including which releases a recipe could build."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING

from packaging.version import Version

from lockgen.declared.metadata import Metadata
from lockgen.recipe.written import WrittenRecipe
from lockgen.solver.engine.candidates import Candidate, Kind
from lockgen.solver.engine.dependencies import DependencyReader
from lockgen.solver.engine.needs import NO_DEPENDENCIES, AnyNeed, Dependencies, Refusal
from lockgen.solver.engine.preference import IndexCandidates, Preference, VersionOrder
from lockgen.solver.engine.ranking import Ranking, mask_of
from lockgen.sources.conda.package import CondaPackage
from lockgen.sources.pypi.releases import Release

if TYPE_CHECKING:
    from lockgen.recipe.finder import RecipeOffer
    from lockgen.sources.direct.source import DirectSource


class RecipeCandidates:
    """Lists the releases of a distribution that could be built from a recipe.

    One recipe may provide several distributions. They all take their versions from the recipe's `main` distribution.
    """

    def __init__(
        self,
        name: str,
        listed: IndexCandidates,
        releases: Sequence[Release] = (),
        written: WrittenRecipe | None = None,
        *,
        is_required: bool = False,
        is_allowed: bool = False,
    ) -> None:
        """`releases` are those of `main`. The flags say whether the spec has `source = "recipe"` or `allow-build`."""
        self.main = written.name if written else name
        self.written = written
        self.is_required = is_required
        self.offers: dict[Candidate, RecipeOffer] = {}
        self._is_main = name == self.main
        self._listed = listed
        self._releases = releases
        self._has_opted_in = is_required or is_allowed

    @cached_property
    def candidates(self) -> list[Candidate]:
        """Return a candidate for each release that may be built."""
        found = []
        for release, is_opt_in in self._releases_with_source:
            if is_opt_in:
                # Even where there is a wheel, such a recipe can be the only way to a CUDA build.
                is_offered = self._has_opted_in
            else:
                is_offered = self.is_required or not self._index_candidate(release.version, "wheel")
            if is_offered:
                shape = release.shape
                file_index = shape.unyanked_first(shape.sdists or range(len(shape.forms)))
                found.append(Candidate("recipe", release.version, release, file_index))
        return found

    @property
    def awaits_opt_in(self) -> bool:
        """Say whether there is a recipe that the spec would have to name in `allow-build`."""
        return not self._has_opted_in and any(is_opt_in for _, is_opt_in in self._releases_with_source)

    def plain_sdist(self, candidate: Candidate) -> Candidate | None:
        """Return the release's sdist, if that might be locked as it is and so make the recipe needless."""
        return None if self.is_required else self._index_candidate(candidate.version, "sdist")

    def _index_candidate(self, version: Version | None, kind: Kind) -> Candidate | None:
        found = self._listed.at(version) if self._is_main else None
        return found if found and found.kind == kind else None

    @cached_property
    def _releases_with_source(self) -> list[tuple[Release, bool]]:
        """Return each release that has something to build from, and whether its recipe is opt-in."""
        found = []
        for release in self._releases:
            unusable = self._index_candidate(release.version, "nothing")
            if unusable and unusable.refusal and not unusable.refusal.no_binary:
                continue
            recipe = self.written if self.written and self.written.covers(str(release.version)) else None
            has_source = release.shape.sdists or (recipe and not recipe.needs_sdist)
            if has_source and (recipe or self._is_main):
                found.append((release, bool(recipe and recipe.opt_in)))
        return found


class Project:
    """Holds one distribution's candidates from every source, their ranking, and the metadata that has been read."""

    def __init__(self, name: str, listed: IndexCandidates, reader: DependencyReader) -> None:
        self.name = name
        self.listed = listed
        self.buildable = RecipeCandidates(name, listed)
        self.direct: DirectSource | None = None
        # The conda builds behind each conda candidate.
        self.builds: dict[Candidate, list[CondaPackage]] = {}
        self.preference = Preference()
        self.ranking = Ranking([], [])
        self.metadata: dict[Candidate, Metadata] = {}
        # The refusals that follow from the rest of the solve, such as that of a pre-release that nothing asked for.
        self.bans: dict[Candidate, Refusal] = {}
        self._reader = reader
        self._not_from_index: list[Candidate] = []
        self._dependencies: dict[tuple[Candidate, str, bool, bool], Dependencies] = {}

    def rank(
        self,
        conda: dict[Candidate, list[CondaPackage]],
        preference: Preference,
        order: VersionOrder,
        *,
        compiling: bool,
    ) -> None:
        """Rank the index's candidates together with conda's and, if `compiling`, with the recipes."""
        others = [*conda, *(self._useful_recipes() if compiling else ())]
        if not self.ranking.candidates or (others, preference) != (self._not_from_index, self.preference):
            self.ranking = self.listed.ranking(others, preference, order)
        self.builds, self.preference, self._not_from_index = conda, preference, others

    @property
    def newest(self) -> Version | None:
        """Return the highest final version that any source lists, whether or not the target can use it."""

        def is_a_release(candidate: Candidate) -> bool:
            is_listed = candidate.release is not None or candidate.kind == "conda"
            is_foreign = candidate.version_unknown or candidate.conda_name in self.preference.namesakes
            return is_listed and not (is_foreign or candidate.is_prerelease or candidate.is_yanked)

        from_index = islice(filter(is_a_release, self.listed.candidates), 1)
        versions = [candidate.version for candidate in (*from_index, *filter(is_a_release, self.builds))]
        return max((Version(version.public) for version in versions if version), default=None)

    def _useful_recipes(self) -> list[Candidate]:
        useful = []
        for candidate in self.buildable.candidates:
            sdist = self.buildable.plain_sdist(candidate)
            refusal = self.dependencies(sdist).refusal if sdist else None
            if sdist is None or (refusal and refusal.no_binary):
                useful.append(candidate)
        return useful

    def dependencies(self, candidate: Candidate, extra: str = "", *, strict: bool = False) -> Dependencies:
        """Return what a candidate or one of its extras needs, as far as that is known so far."""
        if candidate in self.bans:
            return Dependencies(refusal=self.bans[candidate])
        metadata = self.metadata.get(candidate)
        key = (candidate, extra, strict, metadata is None)
        found = self._dependencies.get(key)
        if found is None:
            if extra:
                found = self._reader.of_extra(self.name, candidate, metadata, extra, strict=strict)
            elif candidate.kind == "recipe":
                found = self._reader.of_recipe(self.name, candidate, self.buildable.offers.get(candidate))
            elif candidate.source == "pypi":
                found = self._reader.of_file(self.name, candidate, metadata)
            else:
                found = NO_DEPENDENCIES  # Each conda build carries its own dependencies and rules.
            self._dependencies[key] = found
        return found

    def forget_dependencies(self) -> None:
        """Work out what each candidate needs anew, since the rules now apply differently."""
        self._dependencies.clear()

    def needs(self, candidate: Candidate, extras: Iterable[str]) -> list[AnyNeed]:
        """Return the needs of a candidate with these extras."""
        return [need for extra in ("", *extras) for need in self.dependencies(candidate, extra).needs]

    def ranks_to_examine(self) -> int:
        """Return the mask of the candidates that may have needs. The others are unread, or refused for their files."""
        ranking = self.ranking
        if self._reader.has_rules_for_unread(self.name):
            return ranking.everything
        known = (ranking.rank.get(candidate) for candidate in (*self.metadata, *self.bans))
        return ranking.not_from_index | mask_of(rank for rank in known if rank is not None)

    def is_unread(self, candidate: Candidate) -> bool:
        """Say whether a candidate has metadata that has not been read yet."""
        return candidate.kind in ("wheel", "sdist", "tree", "recipe") and candidate not in self.metadata
