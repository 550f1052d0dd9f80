"""Every source of one spec behind one asynchronous face, fetching each thing once."""

from __future__ import annotations

import asyncio
import tempfile
from collections.abc import Awaitable, Callable, Coroutine, Hashable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeVar

from lockgen.locations import absolute_url
from lockgen.net.cache import Bucket
from lockgen.net.http import CONNECTIONS, Http
from lockgen.recipe.shelf import RecipeOffer, Shelf, WrittenRecipe
from lockgen.sources.channels import Catalogue, Channels
from lockgen.sources.conda_contents import CondaContents
from lockgen.sources.conda_package import CondaPackage
from lockgen.sources.direct import DirectSource, read_direct
from lockgen.sources.index_files import IndexFiles
from lockgen.sources.listings import Listings, default_index
from lockgen.sources.metadata import Metadata
from lockgen.sources.pages import IndexFile
from lockgen.sources.releases import Release, group_releases, only_for
from lockgen.spec.model import Index, PythonEntry, Spec
from lockgen.targets import Target

T = TypeVar("T")


class Sources:
    def __init__(
        self,
        spec: Spec,
        *,
        offline: bool = False,
        refresh: bool = False,
        on_fetch: Callable[[], None] = lambda: None,
    ) -> None:
        self._spec = spec
        self._on_fetch = on_fetch
        self._http = Http(offline=offline)
        self._listings = Listings(self._http, refresh=refresh)
        self._files = IndexFiles(self._http)
        self._shelf = Shelf(spec, self._http, self._files)
        self._contents = CondaContents(self._http)
        self._threads = ThreadPoolExecutor(CONNECTIONS)
        self._tasks: dict[Hashable, asyncio.Future[Any]] = {}
        self.channels = Channels(spec.channels, spec.folder, offline=offline, access=self._http.access)
        self._built = Bucket("built-metadata-v1")

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        for task in self._tasks.values():
            task.cancel()
        await asyncio.gather(*self._tasks.values(), return_exceptions=True)
        self._threads.shutdown(wait=False, cancel_futures=True)
        self._http.close()
        self.channels.close()

    def _task(self, key: Hashable, start: Callable[[], Awaitable[T]]) -> asyncio.Future[T]:
        if key not in self._tasks:
            self._tasks[key] = asyncio.ensure_future(start())
        return self._tasks[key]

    async def once(self, key: Hashable, start: Callable[[], Awaitable[T]]) -> T:
        """The result of `start`, which runs only for the first caller with this key."""
        task = self._task(key, start)
        # Shielded, because a caller that runs out of time must not cancel it for the others.
        return task.result() if task.done() else await asyncio.shield(task)

    async def _in_thread(self, function: Callable[..., T], *arguments: Hashable) -> T:
        result = await asyncio.get_running_loop().run_in_executor(self._threads, function, *arguments)
        self._on_fetch()
        return result

    def _blocking(self, function: Callable[..., T], *arguments: Hashable) -> Coroutine[Any, Any, T]:
        return self.once((function, arguments), lambda: self._in_thread(function, *arguments))

    async def releases(self, name: str, index: Index | None = None) -> list[Release]:
        """From the given index alone, or else from find-links and the first index that has the name."""
        return await self.once(("releases", name, index), lambda: self._releases(name, index))

    async def _releases(self, name: str, only: Index | None) -> list[Release]:
        files: list[IndexFile] = []
        for location in () if only else self._spec.find_links:
            files += await self._blocking(self._listings.links, absolute_url(location, self._spec.folder))
        # The first index that has the name wins, so that no other can pass off a newer release.
        for index in [only] if only else self._open_indexes():
            url = await self._blocking(self._index_url, index)
            # Not remembered, since only a part of it is kept.
            listed = await self._in_thread(self._listings.project, url, name)
            if listed is not None:
                files += listed
                break
        platforms = frozenset(each.target.platform for each in self._spec.targets)
        return [only_for(release, platforms) for release in group_releases(name, files)]

    def warm_up(self, entries: Iterable[PythonEntry]) -> None:
        """Start on the entries' listings while the channels load. Whoever needs one later meets any error."""
        for entry in entries:
            if not entry.direct:
                self._task(("releases", entry.name, entry.index), partial(self._releases, entry.name, entry.index))

    def _open_indexes(self) -> list[Index]:
        return [index for index in self._spec.indexes if not index.explicit]

    def _index_url(self, index: Index) -> str:
        return default_index() if index.location == "pypi" else absolute_url(index.location, self._spec.folder)

    async def direct(self, entry: PythonEntry, pin: tuple[str, str] | None) -> DirectSource:
        return await self._blocking(self._read_direct, entry, pin)

    def _read_direct(self, entry: PythonEntry, pin: tuple[str, str] | None) -> DirectSource:
        return read_direct(entry, self._spec.folder, self._http, self._files, pin)

    async def built_metadata(self, name: str, static: Metadata, source: DirectSource) -> Metadata:
        return await self._blocking(self._build_metadata, name, static, source)

    def _build_metadata(self, name: str, static: Metadata, source: DirectSource) -> Metadata:
        from lockgen.sources.built_metadata import build_metadata

        file = source.file
        key = f"{file.url} {source.declared or self._files.sha256(file)}"
        if cached := self._built.get(key):
            return Metadata.from_json(cached)
        indexes = [
            self._http.access.through_mirror(self._index_url(each).rstrip("/") + "/") for each in self._open_indexes()
        ]
        options = (
            [*(f"--index={url}" for url in indexes[:-1]), f"--default-index={indexes[-1]}"]
            if indexes
            else ["--no-index"]
        )
        options += [f"--find-links={absolute_url(each, self._spec.folder)}" for each in self._spec.find_links]
        options += ["--offline"] if self._http.offline else []
        with tempfile.TemporaryDirectory() as scratch:
            path = source.tree or Path(scratch, "source" + "".join(Path(file.name).suffixes[-2:]))
            if source.tree is None:
                with path.open("w+b") as sdist:
                    self._http.download(file.url, sdist, file.sha256)
            metadata = build_metadata(name, static, path, options)
        self._built.put(key, metadata.to_json())
        return metadata

    def written_recipe(self, distribution: str) -> WrittenRecipe | None:
        return self._shelf.written(distribution)

    async def recipe_offer(self, name: str, release: Release, target: Target, python_minor: str) -> RecipeOffer | str:
        def offer() -> RecipeOffer | str:
            return self._shelf.offer(name, release, target, python_minor)

        return await self.once(("offer", name, release.version, target, python_minor), lambda: self._blocking(offer))

    async def metadata(self, file: IndexFile) -> Metadata:
        return await self._blocking(self._files.metadata, file)

    async def sha256(self, file: IndexFile) -> str:
        return file.sha256 or await self._blocking(self._files.sha256, file)

    async def catalogue(self, platform: str) -> Catalogue:
        async def names(url: str, subdir: str) -> set[str]:
            return await self.once(("names", url, subdir), lambda: self.channels.names(url, subdir))

        async def build() -> Catalogue:
            urls = list(self.channels.urls.values())
            found = await asyncio.gather(*(names(url, subdir) for url in urls for subdir in (platform, "noarch")))
            return Catalogue({url: found[2 * at] | found[2 * at + 1] for at, url in enumerate(urls)})

        return await self.once(("catalogue", platform), build)

    async def conda_packages(self, platform: str, names: frozenset[str], *, recursive: bool) -> list[CondaPackage]:
        await self.catalogue(platform)
        return await self.once(
            ("packages", platform, names, recursive),
            lambda: self.channels.packages(platform, names, recursive=recursive),
        )

    async def distributions(self, package: CondaPackage) -> dict[str, str]:
        return await self._blocking(self._contents.distributions, package)

    async def conda_metadata(self, package: CondaPackage, distribution: str) -> Metadata:
        return await self._blocking(self._contents.metadata, package, distribution)

    async def conda_hashes(self, package: CondaPackage) -> tuple[str, str]:
        md5 = package.record.md5
        if md5 and package.sha256:
            return md5.hex(), package.sha256
        return await self._blocking(self._contents.hashes, package)
