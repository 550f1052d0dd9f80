"""What a lock records of a recipe."""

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
# A path that no installer can fetch, and that says why in its error.
ADDRESS = "./only-lockgen-can-build-this"
# The folders' digests of shipped recipes as earlier releases had them. Their locks build with today's recipe.
_EARLIER_SHIPPED = {"jaxlib": ("d43ae13afbe80fca18cf2283e00550044768b8db2fdffe6cb9100002fd1c681d",)}


@dataclass(frozen=True)
class PinnedRecipe:
    """Paths are relative to the lock."""

    distribution: str
    # "generated", "shipped", or the recipe's folder.
    origin: str
    # Of the recipe's folder, the spec's patches and every local source.
    digest: str
    # The host requirements and compiler runtimes that the build takes from the lock.
    against: tuple[str, ...]
    cuda: str | None = None
    # A generated recipe needs compilers; the release's wheels may say so where its sdist does not.
    compiled: bool = False
    sdist: str | None = None
    sdist_sha256: str | None = None
    # By position among the recipe's sources: an archive's SHA-256, or a commit.
    pins: Mapping[str, str] = field(default_factory=dict)
    local_sources: tuple[str, ...] = ()
    options: RecipeOptions = field(default_factory=RecipeOptions)
    # For a generated recipe: by build tool, the version that it must stay below.
    caps: Mapping[str, str] = field(default_factory=dict)

    def to_mapping(self) -> dict[str, str]:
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
        fields.update((f"{kind}.{key}", value) for kind, items in groups.items() for key, value in items)
        return {key: value for key, value in sorted(fields.items()) if value}

    @classmethod
    def of(cls, package: LockedPackage) -> PinnedRecipe:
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
        earlier = _EARLIER_SHIPPED.get(self.distribution, ()) if self.origin == SHIPPED else ()
        digests = (recipe_digest(recipe, self.local_sources, self.options, folder, tree) for tree in (None, *earlier))
        return self.digest in digests

    def written(self, folder: Path) -> WrittenRecipe | None:
        """The recipe as it is now, or None for a generated one."""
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
    """A generated recipe adds nothing of its own: it follows from the sdist, whose hash is pinned."""
    parts = [tree or (tree_digest(recipe.folder) if recipe else GENERATED)]
    parts += [f"source {tree_digest(folder / path)}" for path in local_sources]
    parts += [f"patch {tree_digest(folder / path)}" for path in options.patches]
    parts += [f"{name} {tree_digest(folder / path)}" for name, path in sorted(options.checkouts.items())]
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()


def address(platform: str, name: str, version: str, build: str) -> str:
    return f"{ADDRESS}/{platform}/{name}-{version}-{build}.conda"


def describe_origin(origin: str) -> str:
    return {GENERATED: "the generated recipe", SHIPPED: "the shipped recipe"}.get(origin, f"the recipe {origin}")
