"""Which releases of a distribution could be built from a recipe, and when the solver is offered them."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from lockgen.solver.candidates import Candidate
from lockgen.solver.request import Request
from lockgen.sources.hub import Sources
from lockgen.sources.pages import IndexFile
from lockgen.sources.releases import Release

if TYPE_CHECKING:
    from lockgen.recipe.shelf import RecipeOffer, WrittenRecipe


@dataclass
class Buildable:
    """A distribution's recipe candidates. One recipe may provide several distributions; `main` gives the versions."""

    main: str
    releases: dict[Candidate, Release] = field(default_factory=dict)
    # The sdist candidate of the same release, which must first turn out to be of no use as it is.
    waits_for: dict[Candidate, Candidate] = field(default_factory=dict)
    offers: dict[Candidate, RecipeOffer] = field(default_factory=dict)
    insisted: bool = False
    written: WrittenRecipe | None = None
    # It has a recipe that the spec would have to opt in to.
    dormant: bool = False


async def buildable(sources: Sources, request: Request, name: str, listed: list[Candidate]) -> Buildable:
    written = sources.written_recipe(name)
    main = written.name if written else name
    entries = [entry for entry in request.wanted.python_entries if entry.name in (main, name)]
    found = Buildable(main, insisted=any(entry.source == "recipe" for entry in entries), written=written)
    if request.build_python or (written and name not in written.provides(request.target)):
        return found
    on_index = {candidate.version: candidate for candidate in listed}
    for release in await sources.releases(main):
        covered = bool(written and written.covers(str(release.version)))
        ready_made = on_index.get(release.version) if name == main else None
        if ready_made and ready_made.refusal and not ready_made.refusal.no_binary:
            continue
        has_source = bool(release.sdists) or (covered and written is not None and not written.needs_sdist)
        if not has_source or (name != main and not covered):
            continue
        if covered and written and written.opt_in and not (found.insisted or main in request.spec.allow_build):
            found.dormant = True
            continue
        # With a wheel at hand, an opt-in recipe can still be the only way to a CUDA build.
        opted_in = covered and written is not None and written.opt_in
        if ready_made and ready_made.kind == "wheel" and not (found.insisted or opted_in):
            continue
        candidate = Candidate("recipe", release.version, min(release.sdists or release.wheels, key=_is_yanked))
        found.releases[candidate] = release
        if ready_made and ready_made.kind == "sdist" and not found.insisted:
            found.waits_for[candidate] = ready_made
    return found


def _is_yanked(file: IndexFile) -> bool:
    return file.yanked is not None
