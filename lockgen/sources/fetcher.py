"""Every source of one spec behind one asynchronous face, fetching each thing once.

What the cache holds is answered on the spot, since a task and a thread cost more than reading it.
The modules for recipes, git and builds load when they are first needed.
"""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Hashable, Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Self, TypeVar, cast

from lockgen.lock.graph import from_an_index
from lockgen.lock.model import Lock
from lockgen.net.http import Http
from lockgen.sources.conda.channels import Catalogue, Channels
from lockgen.sources.conda.contents import CondaContents
from lockgen.sources.conda.package import CondaPackage
from lockgen.sources.pypi.files import IndexFiles
from lockgen.sources.pypi.indexes import Indexes
from lockgen.sources.pypi.listings import NotAtHand
from lockgen.sources.pypi.metadata import Metadata
from lockgen.sources.pypi.pages import IndexFile
from lockgen.sources.pypi.releases import Release
from lockgen.spec.model import Index, PythonEntry, Spec, TargetSpec

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from lockgen.sources.direct.source import DirectSource

T = TypeVar("T")

_REQUESTS_AT_ONCE = 24


class Fetcher:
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
        self._indexes = Indexes(spec, self._http, refresh=refresh)
        self._files = IndexFiles(self._http)
        self._contents = CondaContents(self._http)
        self._threads: Executor | None = None
        self._tasks: dict[Hashable, asyncio.Future[Any]] = {}
        self._known: dict[Hashable, object] = {}
        self.channels = Channels(spec.channels, spec.folder, offline=offline, access=self._http.access)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        for task in self._tasks.values():
            task.cancel()
        await asyncio.gather(*self._tasks.values(), return_exceptions=True)
        if self._threads:
            self._threads.shutdown(wait=False, cancel_futures=True)
        self._http.close()
        self.channels.close()

    def shared(self, key: Hashable, make: Callable[[], T]) -> T:
        """The result of `make`, which runs only for the first caller with this key."""
        if key not in self._known:
            self._known[key] = make()
        return cast("T", self._known[key])

    def _start(self, key: Hashable, work: Callable[[], Awaitable[T]]) -> asyncio.Future[T]:
        if key not in self._tasks:
            self._tasks[key] = asyncio.ensure_future(work())
        return self._tasks[key]

    async def once(self, key: Hashable, work: Callable[[], Awaitable[T]]) -> T:
        """As `shared`, for work that has to be waited for."""
        task = self._start(key, work)
        # Shielded, because a caller that runs out of time must not cancel it for the others.
        return task.result() if task.done() else await asyncio.shield(task)

    async def _in_thread(self, key: Hashable, function: Callable[[], T]) -> T:
        async def work() -> T:
            from concurrent.futures import ThreadPoolExecutor

            self._threads = self._threads or ThreadPoolExecutor(_REQUESTS_AT_ONCE)
            result = self._known[key] = await asyncio.get_running_loop().run_in_executor(self._threads, function)
            self._on_fetch()
            return result

        return await self.once(key, work)

    def has_fetched(self) -> bool:
        """Something was not in the cache, so more requests are likely."""
        return self._threads is not None

    def _at_hand(self, key: Hashable, read: Callable[[], T | None]) -> T | None:
        found = self._known.get(key)
        if found is None and key not in self._tasks and (found := read()) is not None:
            self._known[key] = found
        return cast("T | None", found)

    def cached_releases(self, name: str, index: Index | None = None) -> list[Release] | None:
        with contextlib.suppress(NotAtHand):
            return self._at_hand(("releases", name, index), partial(self._indexes.releases, name, index, wait=False))
        return None

    async def releases(self, name: str, index: Index | None = None) -> list[Release]:
        found = self.cached_releases(name, index)
        if found is None:
            found = await self._in_thread(("releases", name, index), partial(self._indexes.releases, name, index))
        return found

    async def warm_up(self, targets: Sequence[TargetSpec], earlier: Sequence[Lock] = ()) -> None:
        """Set the channels and the likely listings going. Whoever needs one later meets any error.

        What only a removed entry needed is left out, since its name may be private.
        """
        for subdir in dict.fromkeys(["noarch", *(wanted.target.platform for wanted in targets)]):
            for url in self.channels.urls.values():
                self._start(("names", url, subdir), partial(self.channels.names, url, subdir))
        for wanted in targets:
            names = [entry.name for entry in wanted.python_entries]
            unlisted = self._spec.exclude | {entry.name for entry in wanted.python_entries if entry.direct}
            locked = filter(None, (lock.target(wanted.target.name) for lock in earlier))
            for name in [*names, *(name for target in locked for name in from_an_index(target, names))]:
                if name not in unlisted:
                    index = wanted.index_of(name)
                    self._start(("warm up", name, index), partial(self.releases, name, index))
        await asyncio.sleep(0)

    def cached_metadata(self, file: IndexFile) -> Metadata | None:
        return self._at_hand(file, partial(self._files.cached_metadata, file))

    async def metadata(self, file: IndexFile) -> Metadata:
        return self.cached_metadata(file) or await self._in_thread(file, partial(self._files.metadata, file))

    async def sha256(self, file: IndexFile) -> str:
        return file.sha256 or await self._in_thread(("sha256", file), partial(self._files.sha256, file))

    async def direct(self, entry: PythonEntry, pin: tuple[str, str] | None) -> DirectSource:
        from lockgen.sources.direct.source import read_direct

        read = partial(read_direct, entry, self._spec.folder, self._http, self._files, pin)
        return await self._in_thread(("direct", entry, pin), read)

    async def built_metadata(self, name: str, source: DirectSource) -> Metadata:
        from lockgen.sources.direct.built_metadata import built_metadata

        build = partial(built_metadata, name, source, self._http, self._indexes, self._files)
        return await self._in_thread(source, build)

    async def catalogue(self, platform: str) -> Catalogue:
        async def names(url: str, subdir: str) -> set[str]:
            return await self.once(("names", url, subdir), lambda: self.channels.names(url, subdir))

        async def build() -> Catalogue:
            urls = list(self.channels.urls.values())
            found = await asyncio.gather(*(names(url, subdir) for url in urls for subdir in (platform, "noarch")))
            return Catalogue({url: found[2 * at] | found[2 * at + 1] for at, url in enumerate(urls)})

        return await self.once(("catalogue", platform), build)

    async def conda_packages(self, platform: str, names: Iterable[str]) -> dict[str, list[CondaPackage]]:
        """Every build of each name, in any channel."""
        await self.catalogue(platform)
        known: dict[str, list[CondaPackage]] = self.shared(("packages", platform), dict)
        names = sorted(names)
        if new := tuple(name for name in names if name not in known):
            known.update(await self.once(("packages", platform, new), lambda: self.channels.packages(platform, new)))
        return {name: known[name] for name in names}

    async def distributions(self, package: CondaPackage) -> dict[str, str]:
        found = self._at_hand(package, partial(self._contents.cached_distributions, package))
        if found is None:
            found = await self._in_thread(package, partial(self._contents.distributions, package))
        return found

    async def conda_metadata(self, package: CondaPackage, distribution: str) -> Metadata:
        return await self._in_thread((package, distribution), partial(self._contents.metadata, package, distribution))

    async def conda_hashes(self, package: CondaPackage) -> tuple[str, str]:
        md5 = package.record.md5
        if md5 and package.sha256:
            return md5.hex(), package.sha256
        return await self._in_thread(("hashes", package), partial(self._contents.hashes, package))
