"""Every source of one spec behind one asynchronous face, fetching each thing once."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Hashable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self, TypeVar

from lockgen.locations import absolute_url
from lockgen.net.http import CONNECTIONS, Http
from lockgen.sources.channels import Catalogue, Channels
from lockgen.sources.conda_contents import CondaContents
from lockgen.sources.conda_package import CondaPackage
from lockgen.sources.index_files import IndexFiles
from lockgen.sources.listings import Listings, default_index
from lockgen.sources.metadata import Metadata
from lockgen.sources.pages import IndexFile
from lockgen.sources.releases import Release, group_releases
from lockgen.spec.model import Spec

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
        self._contents = CondaContents(self._http)
        self._threads = ThreadPoolExecutor(CONNECTIONS)
        self._tasks: dict[Hashable, asyncio.Future[Any]] = {}
        self.channels = Channels(spec.channels, spec.folder, offline=offline)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        for task in self._tasks.values():
            task.cancel()
        await asyncio.gather(*self._tasks.values(), return_exceptions=True)
        self._threads.shutdown(wait=False, cancel_futures=True)
        self._http.close()
        self.channels.close()

    async def once(self, key: Hashable, start: Callable[[], Awaitable[T]]) -> T:
        """The result of `start`, which runs only for the first caller with this key."""
        if key not in self._tasks:
            self._tasks[key] = asyncio.ensure_future(start())
        task: asyncio.Future[T] = self._tasks[key]
        # Shielded, because a caller that runs out of time must not cancel it for the others.
        return task.result() if task.done() else await asyncio.shield(task)

    def _blocking(self, function: Callable[..., T], *arguments: Hashable) -> Coroutine[Any, Any, T]:
        async def run() -> T:
            result = await asyncio.get_running_loop().run_in_executor(self._threads, function, *arguments)
            self._on_fetch()
            return result

        return self.once((function, arguments), run)

    async def releases(self, name: str) -> list[Release]:
        return await self.once(("releases", name), lambda: self._releases(name))

    async def _releases(self, name: str) -> list[Release]:
        folder = self._spec.folder
        files: list[IndexFile] = []
        for location in self._spec.find_links:
            files += await self._blocking(self._listings.links, absolute_url(location, folder))
        # The first index that has the name wins, so that no other can pass off a newer release.
        for index in self._spec.indexes:
            url = (
                await self._blocking(default_index)
                if index.location == "pypi"
                else absolute_url(index.location, folder)
            )
            if listed := await self._blocking(self._listings.project, url, name):
                files += listed
                break
        return group_releases(name, files)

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
