"""Which releases of a distribution could be built from a recipe, and when the solver is offered them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from packaging.version import Version

from lockgen.recipe.written import WrittenRecipe
from lockgen.solver.engine.candidates import Candidate, Kind
from lockgen.solver.engine.preference import Listed
from lockgen.solver.engine.request import Request
from lockgen.solver.provider import Sources
from lockgen.sources.pypi.releases import Release

if TYPE_CHECKING:
    from lockgen.recipe.finder import RecipeOffer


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
        found = self._on_index.get(version)
        return found if found and found.kind == kind else None

    @cached_property
    def _on_index(self) -> dict[Version | None, Candidate]:
        return {each.version: each for each in self._listed.candidates} if self._is_main else {}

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


async def buildable(sources: Sources, request: Request, name: str, listed: Listed) -> Buildable:
    written = sources.written_recipe(name)
    main = written.name if written else name
    insisted = any(entry.source == "recipe" for entry in request.wanted.python_entries if entry.name in (main, name))
    is_offered = not request.build_python and (not written or name in written.provides(request.target))
    releases = await sources.releases(main, request.wanted.index_of(main)) if is_offered else ()
    return Buildable(name, listed, releases, written, insisted=insisted, allowed=main in request.spec.allow_build)
