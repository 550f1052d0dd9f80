"""All that the engine asks of the outside. It does no I/O of its own."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Hashable, Iterable
from typing import TYPE_CHECKING, Protocol, TypeVar

if TYPE_CHECKING:
    from rattler import Gateway

    from lockgen.recipe.finder import RecipeOffer
    from lockgen.recipe.written import WrittenRecipe
    from lockgen.sources.conda.channels import Catalogue
    from lockgen.sources.conda.package import CondaPackage
    from lockgen.sources.direct.source import DirectSource
    from lockgen.sources.pypi.metadata import Metadata
    from lockgen.sources.pypi.pages import IndexFile
    from lockgen.sources.pypi.releases import Release
    from lockgen.spec.model import Index, PythonEntry
    from lockgen.spec.targets import Target

T = TypeVar("T")


class Provider(Protocol):
    """Answers never change, so the solves of several targets, and their trials, can share one provider.

    An `_at_hand` method answers without waiting, or gives None.
    """

    async def releases(self, name: str, index: Index | None = None) -> list[Release]: ...
    def has_fetched(self) -> bool: ...
    def cached_releases(self, name: str, index: Index | None = None) -> list[Release] | None: ...
    async def metadata(self, file: IndexFile) -> Metadata: ...
    def cached_metadata(self, file: IndexFile) -> Metadata | None: ...
    async def sha256(self, file: IndexFile) -> str: ...

    def channel_url(self, channel: str) -> str: ...
    async def catalogue(self, platform: str) -> Catalogue: ...
    async def conda_packages(self, platform: str, names: Iterable[str]) -> dict[str, list[CondaPackage]]: ...
    async def distributions(self, package: CondaPackage) -> dict[str, str]: ...
    async def conda_metadata(self, package: CondaPackage, distribution: str) -> Metadata: ...
    async def conda_hashes(self, package: CondaPackage) -> tuple[str, str]: ...

    async def direct(self, entry: PythonEntry, pin: tuple[str, str] | None) -> DirectSource: ...
    async def built_metadata(self, name: str, source: DirectSource) -> Metadata: ...
    def written_recipe(self, distribution: str) -> WrittenRecipe | None: ...
    async def recipe_offer(self, name: str, release: Release, target: Target, minor: str) -> RecipeOffer | str: ...

    def shared(self, key: Hashable, make: Callable[[], T]) -> T:
        """The result of `make`, which depends on the key alone and so runs only for the first caller."""

    async def once(self, key: Hashable, work: Callable[[], Awaitable[T]]) -> T: ...

    @property
    def gateway(self) -> Gateway | None:
        """rattler's solver wants one even when it is given every record, and making one is slow."""
