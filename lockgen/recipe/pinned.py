"""This module defines what a lock records about a recipe, and checks that the recipe has not changed since."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from lockgen.base.errors import InputError
from lockgen.lock.model import LockedPackage
from lockgen.recipe.trees import tree_digest
from lockgen.recipe.written import SHIPPED, WrittenRecipe, read_recipe, shipped_folder
from lockgen.spec.model import RecipeOptions

GENERATED = "generated"
# No installer can fetch this path, and its name explains the error that other installers will show.
_PLACEHOLDER_FOLDER = "./only-lockgen-can-build-this"
# Earlier releases of lockgen shipped recipes with these digests. Their locks are built with today's recipes.
_EARLIER_SHIPPED = {
    "h5py": ("92ef88f660caab0254fbc39d141786113438129667903b1d422bfabc3068e72c",),
    "jaxlib": ("d43ae13afbe80fca18cf2283e00550044768b8db2fdffe6cb9100002fd1c681d",),
}


@dataclass(frozen=True)
class PinnedRecipe:
    """This record holds all that is needed to repeat a build. Its paths are relative to the lock."""

    distribution: str
    # The origin is "generated", "shipped", or the recipe's folder.
    origin: str
    # The digest covers the recipe's folder, the spec's patches and every local source.
    digest: str
    # The build takes these host requirements and compiler runtimes from the lock.
    against: tuple[str, ...]
    cuda: str | None = None
    # If this is true, a generated recipe needs compilers. The release's wheels may show that when its sdist does not.
    compiled: bool = False
    sdist: str | None = None
    sdist_sha256: str | None = None
    # This maps the position of each of the recipe's sources to its archive's SHA-256 or its commit.
    pins: Mapping[str, str] = field(default_factory=dict)
    local_sources: tuple[str, ...] = ()
    options: RecipeOptions = field(default_factory=RecipeOptions)
    # For a generated recipe, this has the version that each build tool must stay below.
    caps: Mapping[str, str] = field(default_factory=dict)

    def to_mapping(self) -> dict[str, str]:
        """Return the fields as the flat mapping of strings that the lock stores. Empty fields are left out."""
        single = {key: getattr(self, key) for key in ("distribution", "origin", "digest", "cuda", "sdist")}
        groups = {
            "below": self.caps.items(),
            "pin": self.pins.items(),
            "local": enumerate(self.local_sources),
            "patch": enumerate(self.options.patches),
            "checkout": self.options.checkouts.items(),
        }
        fields = {**single, "sdist_sha256": self.sdist_sha256, "against": " ".join(self.against)}
        fields["compiled"] = "true" if self.compiled else ""
        for kind, items in groups.items():
            fields.update((f"{kind}.{key}", value) for key, value in items)
        return {key: value for key, value in sorted(fields.items()) if value}

    @classmethod
    def of(cls, package: LockedPackage) -> PinnedRecipe:
        """Return the recipe of a locked package, or raise InputError if a field is missing or malformed."""

        def text(key: str, pattern: str = r"[^\x00]+") -> str:
            if not re.fullmatch(pattern, package.recipe.get(key, "")):
                raise InputError(
                    f"not a valid lock: {package.name}'s recipe.{key} is missing or malformed",
                    hint="write it anew with `lockgen solve SPEC --upgrade`",
                )
            return package.recipe[key]

        def group(kind: str, key_pattern: str, pattern: str = r"[^\x00]+") -> dict[str, str]:
            keys = (key for key in package.recipe if re.fullmatch(rf"{kind}\.{key_pattern}", key))
            return {key.partition(".")[2]: text(key, pattern) for key in keys}

        def ordered(kind: str) -> tuple[str, ...]:
            items = group(kind, "[0-9]{1,4}")
            return tuple(items[key] for key in sorted(items, key=int))

        has_sdist = "sdist" in package.recipe or package.recipe.get("origin") == GENERATED
        return cls(
            distribution=text("distribution", "[a-z0-9][a-z0-9-]*"),
            origin=text("origin"),
            digest=text("digest", "[0-9a-f]{64}"),
            against=tuple(text("against", r"[\w. -]+").split()),
            cuda=text("cuda", "[0-9]{1,3}") if "cuda" in package.recipe else None,
            compiled="compiled" in package.recipe,
            sdist=text("sdist") if has_sdist else None,
            sdist_sha256=text("sdist_sha256", "[0-9a-f]{64}") if has_sdist else None,
            pins=group("pin", "[0-9]{1,4}", "[0-9a-f]{40}|[0-9a-f]{64}"),
            caps=group("below", "[a-z0-9][a-z0-9-]*", r"[0-9]{1,9}(\.[0-9]{1,9})?"),
            local_sources=ordered("local"),
            options=RecipeOptions(ordered("patch"), group("checkout", "[a-z][a-z0-9_-]*")),
        )

    def is_unchanged(self, recipe: WrittenRecipe | None, folder: Path) -> bool:
        """Return whether the recipe, its patches and its local sources are still what was locked."""
        earlier = _EARLIER_SHIPPED.get(self.distribution, ()) if self.origin == SHIPPED else ()
        digests = (recipe_digest(recipe, self.local_sources, self.options, folder, tree) for tree in (None, *earlier))
        return self.digest in digests

    def written(self, folder: Path) -> WrittenRecipe | None:
        """Return the recipe as it is on disk now, or None if it is a generated one."""
        if self.origin == GENERATED:
            return None
        place = shipped_folder() / self.distribution if self.origin == SHIPPED else folder / self.origin
        return read_recipe(place, self.origin)


def recipe_digest(
    recipe: WrittenRecipe | None,
    local_sources: Iterable[str],
    options: RecipeOptions,
    folder: Path,
    tree: str | None = None,
) -> str:
    """Return one hash of a recipe's folder, local sources, patches and checkouts.

    `tree` stands in for the folder's own hash. A generated recipe adds nothing, since it follows from the pinned sdist.
    """
    parts = [tree or (tree_digest(recipe.folder) if recipe else GENERATED)]
    parts += [f"source {tree_digest(folder / path)}" for path in local_sources]
    parts += [f"patch {tree_digest(folder / path)}" for path in options.patches]
    parts += [f"{name} {tree_digest(folder / path)}" for name, path in sorted(options.checkouts.items())]
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()


def placeholder_url(platform: str, name: str, version: str, build: str) -> str:
    """Return the address that a lock gives to a package that has yet to be built."""
    return f"{_PLACEHOLDER_FOLDER}/{platform}/{name}-{version}-{build}.conda"


def describe_origin(origin: str) -> str:
    """Return the words for a recipe's origin in a message, such as "the shipped recipe"."""
    return {GENERATED: "the generated recipe", SHIPPED: "the shipped recipe"}.get(origin, f"the recipe {origin}")
