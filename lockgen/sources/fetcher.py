"""This module gives async access to a spec's indexes, channels and git sources, and fetches each thing once.

What the disk cache holds is returned at once, since a task and a thread cost more than reading it. The modules for git
and builds are imported when they are first needed.
"""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Hashable, Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Self, TypeVar, cast

from lockgen.declared.metadata import Metadata
from lockgen.lock.graph import from_an_index
from lockgen.lock.model import Lock
from lockgen.net.http import Http
from lockgen.sources.conda.channels import Catalogue, Channels
from lockgen.sources.conda.contents import CondaContents
from lockgen.sources.conda.package import CondaPackage
from lockgen.sources.pypi.files import IndexFiles
from lockgen.sources.pypi.indexes import Indexes
from lockgen.sources.pypi.listings import NotCached
from lockgen.sources.pypi.pages import IndexFile
from lockgen.sources.pypi.releases import Release
from lockgen.spec.model import Index, PythonEntry, Spec, TargetSpec

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from lockgen.sources.direct.source import DirectSource

T = TypeVar("T")

_REQUESTS_AT_ONCE = 24


class Fetcher:
    """A fetcher answers questions about a spec's sources, and keeps the answers in memory. Use it with `async with`.

    `on_fetch` is called after each answer that the cache did not have.
    """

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
        self._refresh = refresh
        self._indexes = Indexes(spec, self._http, refresh=refresh)
        self._files = IndexFiles(self._http)
        self._contents = CondaContents(self._http)
        self._threads: Executor | None = None
        self._tasks: dict[Hashable, asyncio.Future[Any]] = {}
        self._known: dict[Hashable, object] = {}
        self.channels = Channels(spec.channels, spec.folder, offline=offline, refresh=refresh, access=self._http.access)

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

    def forget_failures(self) -> None:
        """Forget the requests that have failed, so that they are made again when they are next needed."""
        for key, task in list(self._tasks.items()):
            if task.done() and (task.cancelled() or task.exception()):
                del self._tasks[key]

    def shared(self, key: Hashable, make: Callable[[], T]) -> T:
        """Return the result of `make`, which runs only for the first caller with this key."""
        if key not in self._known:
            self._known[key] = make()
        return cast("T", self._known[key])

    def _start(self, key: Hashable, work: Callable[[], Awaitable[T]]) -> asyncio.Future[T]:
        if key not in self._tasks:
            self._tasks[key] = asyncio.ensure_future(work())
        return self._tasks[key]

    async def once(self, key: Hashable, work: Callable[[], Awaitable[T]]) -> T:
        """Return the result of the async `work`, which runs only for the first caller with this key."""
        task = self._start(key, work)
        # The task is shielded, because a caller that runs out of time must not cancel it for the others.
        return task.result() if task.done() else await asyncio.shield(task)

    async def _in_thread(self, key: Hashable, function: Callable[[], T]) -> T:
        """Return the result of a blocking function, which runs in a thread for the first caller with this key."""

        async def work() -> T:
            from concurrent.futures import ThreadPoolExecutor

            self._threads = self._threads or ThreadPoolExecutor(_REQUESTS_AT_ONCE)
            result = self._known[key] = await asyncio.get_running_loop().run_in_executor(self._threads, function)
            self._on_fetch()
            return result

        return await self.once(key, work)

    def has_fetched(self) -> bool:
        """Return whether anything was missing from the cache so far, which makes more requests likely."""
        return self._threads is not None

    def _from_cache(self, key: Hashable, read: Callable[[], T | None]) -> T | None:
        """Return an answer from memory or from `read`, which looks in the disk cache. None means a miss."""
        found = self._known.get(key)
        if found is None and key not in self._tasks:
            found = read()
            if found is not None:
                self._known[key] = found
        return cast("T | None", found)

    def cached_releases(self, name: str, index: Index | None = None) -> list[Release] | None:
        """Return what `releases` would if that takes no request, and otherwise None."""
        with contextlib.suppress(NotCached):
            return self._from_cache(("releases", name, index), partial(self._indexes.releases, name, index, wait=False))
        return None

    async def releases(self, name: str, index: Index | None = None) -> list[Release]:
        """Return a distribution's releases, newest first, from `index` or else from the spec's indexes."""
        found = self.cached_releases(name, index)
        if found is None:
            found = await self._in_thread(("releases", name, index), partial(self._indexes.releases, name, index))
        return found

    async def warm_up(self, targets: Sequence[TargetSpec], earlier: Sequence[Lock] = ()) -> None:
        """Start fetching the channels and the listings that a solve will probably need, without waiting for them.

        An error is raised later, to whoever needs the answer. A package that only a removed entry needed is not looked
        up, because its name may be private.
        """
        for subdir in dict.fromkeys(["noarch", *(wanted.target.platform for wanted in targets)]):
            for url in self.channels.urls.values():
                self._start(("names", url, subdir), partial(self.channels.names, url, subdir))
        for wanted in targets:
            names = [entry.name for entry in wanted.python_entries]
            unlisted = self._spec.exclude | {entry.name for entry in wanted.python_entries if entry.direct}
            likely = list(names)
            for lock in earlier:
                if locked := lock.target(wanted.target.name):
                    likely += from_an_index(locked, names)
            for name in likely:
                if name not in unlisted:
                    index = wanted.index_of(name)
                    self._start(("warm up", name, index), partial(self.releases, name, index))
        await asyncio.sleep(0)

    def cached_metadata(self, file: IndexFile) -> Metadata | None:
        """Return what `metadata` would if that takes no request, and otherwise None."""
        return self._from_cache(file, partial(self._files.cached_metadata, file))

    async def metadata(self, file: IndexFile) -> Metadata:
        """Return the metadata of a wheel or an sdist."""
        return self.cached_metadata(file) or await self._in_thread(file, partial(self._files.metadata, file))

    async def sha256(self, file: IndexFile) -> str:
        """Return a file's SHA-256, and download the file if its index gives none."""
        return file.sha256 or await self._in_thread(("sha256", file), partial(self._files.sha256, file))

    async def direct(self, entry: PythonEntry, pin: tuple[str, str] | None) -> DirectSource:
        """Return the source of an entry that names a URL, a git repository or a path. `pin` is from an earlier lock."""
        from lockgen.sources.direct.source import read_direct

        read = partial(read_direct, entry, self._spec, self._http, self._files, pin)
        return await self._in_thread(("direct", entry, pin), read)

    async def built_metadata(self, name: str, source: DirectSource) -> Metadata:
        """Build a source to learn its metadata. This runs the source's code."""
        from lockgen.sources.direct.built_metadata import built_metadata

        build = partial(built_metadata, name, source, self._http, self._indexes, self._files, refresh=self._refresh)
        return await self._in_thread(source, build)

    async def catalogue(self, platform: str) -> Catalogue:
        """Return the package names that the channels have for a platform."""

        async def names_in_subdir(url: str, subdir: str) -> set[str]:
            return await self.once(("names", url, subdir), partial(self.channels.names, url, subdir))

        async def names_in_channel(url: str) -> set[str]:
            native, noarch = await asyncio.gather(names_in_subdir(url, platform), names_in_subdir(url, "noarch"))
            return native | noarch

        async def build() -> Catalogue:
            urls = list(self.channels.urls.values())
            names = await asyncio.gather(*map(names_in_channel, urls))
            return Catalogue(dict(zip(urls, names, strict=True)))

        return await self.once(("catalogue", platform), build)

    async def conda_packages(self, platform: str, names: Iterable[str]) -> dict[str, list[CondaPackage]]:
        """Return every build of each name, from all channels."""
        await self.catalogue(platform)
        known: dict[str, list[CondaPackage]] = self.shared(("packages", platform), dict)
        names = sorted(names)
        if new := tuple(name for name in names if name not in known):
            known.update(await self.once(("packages", platform, new), lambda: self.channels.packages(platform, new)))
        return {name: known[name] for name in names}

    async def distributions(self, package: CondaPackage) -> dict[str, str]:
        """Return the version of each Python distribution that a conda package holds."""
        found = self._from_cache(package, partial(self._contents.cached_distributions, package))
        if found is None:
            found = await self._in_thread(package, partial(self._contents.distributions, package))
        return found

    async def conda_metadata(self, package: CondaPackage, distribution: str) -> Metadata:
        """Return the metadata of one distribution inside a conda package."""
        return await self._in_thread((package, distribution), partial(self._contents.metadata, package, distribution))

    async def conda_hashes(self, package: CondaPackage) -> tuple[str, str]:
        """Return a conda package's MD5 and SHA-256, and download the package if its repodata lacks either."""
        md5 = package.record.md5
        if md5 and package.sha256:
            return md5.hex(), package.sha256
        return await self._in_thread(("hashes", package), partial(self._contents.hashes, package))
