"""Answers the engine's questions from a spec's real indexes, channels and recipes."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator
from functools import cached_property, partial
from typing import TYPE_CHECKING

from lockgen.base.settings import solve_seconds, solve_timeout_error
from lockgen.sources.fetcher import Fetcher
from lockgen.sources.pypi.releases import Release
from lockgen.spec.targets import Target

if TYPE_CHECKING:
    from rattler import Gateway

    from lockgen.recipe.finder import RecipeOffer
    from lockgen.recipe.written import WrittenRecipe


@contextlib.asynccontextmanager
async def solve_timeout() -> AsyncIterator[None]:
    """Stop the work inside, with lockgen's own error, when the time for a solve has passed."""
    try:
        async with asyncio.timeout(solve_seconds()):
            yield
    except TimeoutError:
        raise solve_timeout_error() from None


class Sources(Fetcher):
    """Implements the engine's `Provider`, by adding recipes to what `Fetcher` gets from indexes and channels."""

    @property
    def gateway(self) -> Gateway:
        """Return rattler's gateway to the spec's channels."""
        return self.channels.gateway

    @cached_property
    def _recipes(self) -> list[WrittenRecipe]:
        from lockgen.recipe.written import written_recipes

        return written_recipes(self._spec)

    def written_recipe(self, distribution: str) -> WrittenRecipe | None:
        """Return the project's or the shipped recipe for a distribution, if there is one."""
        return next((recipe for recipe in self._recipes if recipe.may_provide(distribution)), None)

    async def recipe_offer(self, name: str, release: Release, target: Target, minor: str) -> RecipeOffer | str:
        """Return the package that a recipe would build of this release, or the reason why none can."""
        from lockgen.recipe.finder import RecipeFinder

        finder = RecipeFinder(self._spec, self._recipes, self._http, self._indexes, self._files)
        offer = partial(finder.offer, name, release, target, minor)
        return await self._in_thread(("offer", name, release, target, minor), offer)
