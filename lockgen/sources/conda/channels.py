"""This module reads conda channels through rattler's gateway, and tells an empty channel from a failing server."""

from __future__ import annotations

import asyncio
import contextlib
import json
import re
import tempfile
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit

from packaging.utils import canonicalize_name
from rattler import Channel, Client, Gateway, RepoDataRecord, SourceConfig, Subdir
from rattler.exceptions import GatewayError
from rattler.networking.middleware import AddHeadersMiddleware, MirrorMiddleware, RetryMiddleware

from lockgen.base.errors import InputError, Problem, SystemFault, Unreachable
from lockgen.base.locations import local_path
from lockgen.base.settings import retries, timeout_seconds
from lockgen.net.access import Access
from lockgen.net.cache import Bucket, cache_dir, cache_folder
from lockgen.net.http import Http, not_cached_error
from lockgen.sources.conda.names import channel_url
from lockgen.sources.conda.package import CondaPackage

T = TypeVar("T")

_BUSY = re.compile(r"\((?:429|503) .*? for url \((\S+)\)")


class Catalogue:
    """A catalogue lists the package names of one platform. `owner` maps each to the first channel that has it."""

    def __init__(self, names_by_channel: dict[str, set[str]]) -> None:
        # The channels are gone through in reverse, so that the first channel with a name owns it.
        self.owner: dict[str, str] = {}
        for url, names in reversed(names_by_channel.items()):
            self.owner.update(dict.fromkeys(names, url))
        self._spellings: dict[str, list[str]] = {}
        for name in [name for name in self.owner if "_" in name or "." in name]:
            self._spellings.setdefault(canonicalize_name(name), []).append(name)

    def spelt_like(self, normalised: str) -> list[str]:
        """Return the package names that normalise to this name, which may differ in `-`, `_` and `.`."""
        own = [normalised] if normalised in self.owner else []
        return sorted({*self._spellings[normalised], *own}) if normalised in self._spellings else own


class Channels:
    """This class gives async access to a spec's channels, with the user's mirrors and credentials."""

    def __init__(
        self,
        channels: Sequence[str],
        folder: Path,
        *,
        offline: bool,
        refresh: bool = False,
        access: Access | None = None,
    ) -> None:
        self._refresh = refresh
        self.urls = {channel: channel_url(channel, folder) for channel in channels}
        self._offline = offline
        self._access = access or Access()
        self._http = Http(offline=offline, access=self._access)
        self._seconds = 10 * timeout_seconds()  # This must cover a whole repodata file, with retries.
        self._seen = Bucket("subdirs-v2")
        self._empty: set[str] = set()
        self._packages: dict[str, CondaPackage] = {}
        self._scratch: tempfile.TemporaryDirectory[str] | None = None
        self._folder = self._cache_folder()
        # These channels answer 403 for a file that they lack, as object storage does, so only repodata.json is read.
        self._json_only = {url for url in self.urls.values() if offline and self._seen.get(f"plain {url}")}
        self.gateway = self._new_gateway()

    def _new_gateway(self) -> Gateway:
        def headers(host: str, path: str) -> dict[str, str] | None:
            secret = self._access.authorization(host)
            return {"Authorization": secret} if secret else None

        mirrors = {public: [mirror] for public, mirror in self._access.mirrors.items()}
        client = Client(
            [RetryMiddleware(retries()), MirrorMiddleware(mirrors), AddHeadersMiddleware(headers)],
            user_agent="lockgen",
            timeout=self._seconds,
        )
        config = SourceConfig()
        if self._offline or self._refresh:
            # By default the gateway asks a server nothing until the max-age of its last answer has passed.
            config = SourceConfig(cache_action="force-cache-only" if self._offline else "no-cache")
        plain = replace(config, sharded_enabled=False, zstd_enabled=False, bz2_enabled=False)
        return Gateway(self._folder, config, dict.fromkeys(self._json_only, plain), client=client)

    def _cache_folder(self) -> Path:
        """Return the folder for the gateway's cache, or a temporary one if the cache cannot be written."""
        folder = cache_folder("repodata")
        try:
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
        except OSError:
            if not self._offline:
                return self._scratch_folder()
        return folder

    def _scratch_folder(self) -> Path:
        self._scratch = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        return Path(self._scratch.name)

    def close(self) -> None:
        """Close the connections, and delete any temporary cache."""
        self._http.close()
        if self._scratch:
            self._scratch.cleanup()

    async def names(self, url: str, subdir: str) -> set[str]:
        """Return the package names in one subdirectory of a channel. It is empty only if the server confirms that."""
        folder = local_path(url)
        if folder and not any((folder / "noarch").glob("repodata*")):
            raise InputError(f"{folder} is not a conda channel: it has no noarch/repodata.json")
        key = url + subdir
        had_packages = self._seen.get(key)
        if self._offline and not folder:
            # Offline, the gateway takes a subdirectory that it never fetched for an empty one.
            if had_packages is None:
                raise not_cached_error(f"the channel {key}")
            if not had_packages:
                self._empty.add(key)
                return set()
        host = urlsplit(self._access.through_mirror(url)).hostname or ""
        was_json_only = url in self._json_only
        secret = self._access.authorization(host)
        try:
            found = await self._ask(
                lambda gateway: gateway.names([Channel(url)], [Subdir(subdir)], channel_relations="disabled")
            )
        except GatewayError as error:
            if not re.search(r"\b40[13] (Unauthorized|Forbidden)", str(error)):
                raise self.fault(key, error) from error
            if "403 Forbidden" in str(error) and not was_json_only and await asyncio.to_thread(self._has_repodata, key):
                self._json_only.add(url)
                self._seen.put(f"plain {url}", True)
                self.gateway = self._new_gateway()
                return await self.names(url, subdir)
            address = self._access.through_mirror(key)
            if not await asyncio.to_thread(self._access.has_other_credential, address, secret):
                hint = self._access.denial_hint(host)
                raise SystemFault(f"cannot read the channel {key}: access was denied", hint=hint) from error
            self.gateway = self._new_gateway()
            return await self.names(url, subdir)
        if not found and not folder:
            if self._offline:
                raise not_cached_error(f"the channel {key}")
            if not await asyncio.to_thread(_confirm_empty, self._http, key) and had_packages:
                raise SystemFault(
                    f"cannot read the channel {key}: HTTP 404, though it had packages before",
                    hint=f"try again; if the channel has dropped {subdir}, delete {self._seen.path(key)}",
                )
        if had_packages != bool(found):
            self._seen.put(key, bool(found))
        return {name.normalized for name in found}

    def _has_repodata(self, subdir_url: str) -> bool:
        """Return whether plain repodata can be read. Every subdirectory has it, so a 403 for that is a real denial."""
        url, first_byte = f"{subdir_url}/repodata.json", {"Range": "bytes=0-0"}
        return self._http.stream(url, lambda reply: reply.status_code < 400, first_byte, (206, 403))

    async def packages(self, platform: str, names: Iterable[str]) -> dict[str, list[CondaPackage]]:
        """Return every build of these names, from all channels."""
        urls, wanted = list(self.urls.values()), sorted(names)

        async def query(gateway: Gateway) -> list[list[RepoDataRecord]]:
            # Offline, the gateway fails on a subdirectory that the channel lacks.
            lacking = [url for url in urls if url + platform in self._empty]
            complete = [url for url in urls if url not in lacking]
            queries = []
            for channels, subdirs in ((complete, [platform, "noarch"]), (lacking, ["noarch"])):
                if channels:
                    sources, platforms = list(map(Channel, channels)), list(map(Subdir, subdirs))
                    queries.append(
                        gateway.query(sources, platforms, wanted, recursive=False, channel_relations="disabled")
                    )
            return [records for answer in await asyncio.gather(*queries) for records in answer]

        try:
            found = await self._ask(query)
        except GatewayError as error:
            raise self.fault(", ".join(urls), error) from error
        packages: dict[str, list[CondaPackage]] = {name: [] for name in wanted}
        for records in found:
            for record in records:
                url = record.url
                if url.startswith("file:") and not local_path(record.channel or ""):
                    raise SystemFault(f"the channel {record.channel} points at a file on this machine: {url}")
                package = self._packages.get(url) or self._packages.setdefault(url, CondaPackage(record, url))
                packages.setdefault(package.name, []).append(package)
        return packages

    async def _ask(self, question: Callable[[Gateway], Awaitable[T]]) -> T:
        """Ask the gateway a question, and ask once more after a fault that the gateway does not retry by itself."""
        try:
            return await _within(self._seconds, question(self.gateway))
        except GatewayError as error:
            message = " ".join(str(error).split())
            if self._offline or "timed out" in message:
                raise
            cache_is_suspect = False
            busy = _BUSY.search(message)
            if busy and retries():
                # The gateway ignores Retry-After, so our own client waits until the server answers again.
                await asyncio.to_thread(self._http.stream, busy[1], lambda response: None, None, (404,))
            elif "response body" in message:
                if not retries():
                    raise
            elif "://" not in message or str(cache_dir()) in message:
                cache_is_suspect = True
                if self._scratch is None:
                    self._folder = self._scratch_folder()
                    self.gateway = self._new_gateway()
            else:
                raise
        answer = await _within(self._seconds, question(self.gateway))
        if cache_is_suspect and "os error" not in message:
            _delete_shards()
        return answer

    def fault(self, what: str, error: Exception) -> SystemFault:
        """Return the error to raise when the gateway fails to read the channel `what`."""
        if self._offline:
            return not_cached_error(f"a part of the channel {what}")
        hint = "check the channel's name, the network and HTTPS_PROXY, or use --offline to work from the cache"
        if "scheme socks" in str(error):
            hint = "channels cannot be read through SOCKS: set HTTPS_PROXY to an http proxy, or list them in NO_PROXY"
        elif str(self._folder) in str(error):
            hint = "make room on the disk, or set LOCKGEN_CACHE_DIR to a folder that has some"
        return Unreachable(
            [Problem(f"cannot read the channel {what}: {' '.join(str(error).split())}", (), (hint,))], what
        )


async def _within(seconds: int, answer: Awaitable[T]) -> T:
    """Await the gateway's answer, and report a timeout or a panic as a GatewayError."""
    try:
        async with asyncio.timeout(seconds):
            return await answer
    except TimeoutError as error:
        raise GatewayError(f"timed out after {seconds} seconds") from error
    except Exception as error:
        if type(error).__name__ == "RustPanic":  # No module exports it. A 304 that was not asked for raises it.
            raise GatewayError("rattler failed on the server's answer") from error
        raise


def _delete_shards() -> None:
    """Delete all cached shards, because the gateway neither fetches a damaged shard again nor says which it is."""
    for shard in (cache_folder("repodata")).glob("shards-*/*.msgpack"):
        with contextlib.suppress(OSError):
            shard.unlink()


def _confirm_empty(http: Http, subdir_url: str) -> bool:
    """Return True if a subdirectory's repodata lists nothing, and False if it has no repodata. Otherwise, raise."""
    reply = http.get(f"{subdir_url}/repodata.json", also=(404, 410))
    if reply.status == 200:
        cause = _why_not_empty(reply.body)
    else:
        is_diverted = not reply.url.partition("?")[0].endswith("/repodata.json")
        cause = f"it redirects to another page, which gives HTTP {reply.status}" if is_diverted else None
    if cause:
        raise SystemFault(
            f"cannot read the channel {subdir_url}: {cause}",
            hint="try again; a proxy or a login page may be answering in its place",
        )
    return reply.status == 200


def _why_not_empty(body: bytes) -> str | None:
    try:
        repodata = json.loads(body)
    except (ValueError, RecursionError):
        repodata = None
    if not isinstance(repodata, dict) or (repodata and not {"info", "packages", "packages.conda"} & repodata.keys()):
        return "its repodata.json is not repodata"
    if repodata.get("packages") or repodata.get("packages.conda"):
        return "its server gave no packages at first, and some when asked again"
    return None
