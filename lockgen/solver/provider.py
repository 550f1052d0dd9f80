"""What the engine asks for, answered from the spec's real sources and its recipes."""

from __future__ import annotations

from functools import cached_property, partial
from typing import TYPE_CHECKING

from lockgen.sources.fetcher import Fetcher
from lockgen.sources.pypi.releases import Release
from lockgen.spec.targets import Target

if TYPE_CHECKING:
    from rattler import Gateway

    from lockgen.recipe.finder import RecipeOffer
    from lockgen.recipe.written import WrittenRecipe


class Sources(Fetcher):
    @property
    def gateway(self) -> Gateway:
        return self.channels.gateway

    def channel_url(self, channel: str) -> str:
        return self.channels.urls[channel]

    @cached_property
    def _recipes(self) -> list[WrittenRecipe]:
        from lockgen.recipe.written import written_recipes

        return written_recipes(self._spec)

    def written_recipe(self, distribution: str) -> WrittenRecipe | None:
        return next((recipe for recipe in self._recipes if recipe.may_provide(distribution)), None)

    async def recipe_offer(self, name: str, release: Release, target: Target, minor: str) -> RecipeOffer | str:
        from lockgen.recipe.finder import RecipeFinder

        finder = RecipeFinder(self._spec, self._recipes, self._http, self._indexes, self._files)
        offer = partial(finder.offer, name, release, target, minor)
        return await self._in_thread(("offer", name, release, target, minor), offer)
