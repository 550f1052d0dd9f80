"""Is a locked recipe still the one that the spec would use? No network."""

from __future__ import annotations

from lockgen.base.errors import InputError
from lockgen.lock.model import LockedPackage
from lockgen.recipe.pinned import GENERATED, PinnedRecipe, describe_origin
from lockgen.recipe.written import recipe_for, written_recipes
from lockgen.spec.model import Spec


def recipe_staleness(spec: Spec, package: LockedPackage) -> list[str]:
    recipes = written_recipes(spec)
    try:
        pinned = PinnedRecipe.of(package)
        name = pinned.distribution
        recipe = recipe_for(recipes, name, package.version)
        origin = recipe.origin if recipe else GENERATED
        if origin != pinned.origin:
            return [
                f"{name} is locked with {describe_origin(pinned.origin)}, but would now use {describe_origin(origin)}"
            ]
        if spec.recipes.options_of(name) != pinned.options:
            return [f"the spec's recipes.{name} changed"]
        if not pinned.is_unchanged(recipe, spec.folder):
            return [f"{describe_origin(origin)} for {name}, or a patch or local source of it, changed"]
    except InputError as error:
        return [problem.message for problem in error.problems]
    return []
