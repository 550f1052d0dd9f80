"""Declares what the engine asks of the outside world. The engine does no I/O of its own.

Each part of the engine takes only the protocol that it reads from. Answers never change, so the solves of several
targets, and any experiments on them, can share one provider.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Hashable, Iterable
from typing import TYPE_CHECKING, Protocol, TypeVar

if TYPE_CHECKING:
    from rattler import Gateway

    from lockgen.declared.metadata import Metadata
    from lockgen.recipe.finder import RecipeOffer
    from lockgen.recipe.written import WrittenRecipe
    from lockgen.sources.conda.channels import Catalogue
    from lockgen.sources.conda.package import CondaPackage
    from lockgen.sources.direct.source import DirectSource
    from lockgen.sources.pypi.pages import IndexFile
    from lockgen.sources.pypi.releases import Release
    from lockgen.spec.model import Index, PythonEntry
    from lockgen.spec.targets import Target

T = TypeVar("T")


class IndexProvider(Protocol):
    """Tells what the package indexes have. A `cached_` method answers without waiting, or returns None."""

    async def releases(self, name: str, index: Index | None = None) -> list[Release]: ...
    def cached_releases(self, name: str, index: Index | None = None) -> list[Release] | None: ...
    async def metadata(self, file: IndexFile) -> Metadata: ...
    def cached_metadata(self, file: IndexFile) -> Metadata | None: ...


class ChannelProvider(Protocol):
    """Tells what the conda channels have, and which distributions are inside a conda package."""

    async def catalogue(self, platform: str) -> Catalogue: ...
    async def conda_packages(self, platform: str, names: Iterable[str]) -> dict[str, list[CondaPackage]]: ...
    async def distributions(self, package: CondaPackage) -> dict[str, str]: ...
    async def conda_metadata(self, package: CondaPackage, distribution: str) -> Metadata: ...


class SourceProvider(Protocol):
    """Tells about what has to be built: projects from git, a URL or a folder, and recipes."""

    async def direct(self, entry: PythonEntry, pin: tuple[str, str] | None) -> DirectSource: ...
    async def built_metadata(self, name: str, source: DirectSource) -> Metadata: ...
    def written_recipe(self, distribution: str) -> WrittenRecipe | None: ...
    async def recipe_offer(self, name: str, release: Release, target: Target, minor: str) -> RecipeOffer | str: ...


class Provider(IndexProvider, ChannelProvider, SourceProvider, Protocol):
    """Joins the three kinds of source for a whole solve, and lets solves share work."""

    def shared(self, key: Hashable, make: Callable[[], T]) -> T:
        """Return the result of `make`, which depends on the key alone and so runs only for the first caller."""

    async def once(self, key: Hashable, work: Callable[[], Awaitable[T]]) -> T:
        """Do as `shared` does, for work that has to be awaited."""

    def has_fetched(self) -> bool:
        """Say whether anything was missing from the cache, which makes further requests likely."""

    @property
    def gateway(self) -> Gateway | None:
        """rattler's solver wants a gateway even when it is given every record, and making one is slow."""
