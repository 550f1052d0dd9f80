"""Conda channels through rattler's gateway, with strict priority."""

from __future__ import annotations

import asyncio
import re
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from urllib.parse import urlsplit

from packaging.utils import canonicalize_name
from rattler import Channel, Client, Gateway, SourceConfig, Subdir
from rattler.exceptions import GatewayError, InvalidChannelError
from rattler.networking.middleware import AddHeadersMiddleware, MirrorMiddleware, RetryMiddleware

from lockgen.errors import InputError, SystemFault
from lockgen.locations import absolute_url, is_url, local_path
from lockgen.net.access import Access, denied_hint
from lockgen.net.cache import Bucket, cache_dir
from lockgen.net.http import not_cached, number_setting, retries
from lockgen.sources.conda_package import CondaPackage


def channel_url(channel: str, folder: Path) -> str:
    if channel.startswith(".") or is_url(channel):
        return absolute_url(channel, folder).rstrip("/") + "/"
    try:
        return str(Channel(channel).base_url)
    except InvalidChannelError as error:
        raise InputError(f'"{channel}" is not a channel: {error}') from error


class Catalogue:
    """The names that the channels have for one platform."""

    def __init__(self, names_by_channel: dict[str, set[str]]) -> None:
        # Reversed, so that the first channel with a name owns it.
        self.owner = {name: url for url, names in reversed(names_by_channel.items()) for name in names}
        self._spellings: dict[str, list[str]] = {}
        for name in self.owner:
            if "_" in name or "." in name:
                self._spellings.setdefault(canonicalize_name(name), []).append(name)

    def spelt_like(self, normalised: str) -> list[str]:
        return sorted({*self._spellings.get(normalised, ()), *([normalised] if normalised in self.owner else ())})


class Channels:
    def __init__(self, channels: Sequence[str], folder: Path, *, offline: bool, access: Access | None = None) -> None:
        self.urls = {channel: channel_url(channel, folder) for channel in channels}
        self._offline = offline
        self._access = access or Access()
        self._seen = Bucket("subdirs-v1")
        self._packages: dict[str, CondaPackage] = {}
        self._scratch: tempfile.TemporaryDirectory[str] | None = None
        self._folder = self._cache_folder()
        self.gateway = self._new_gateway()

    def _new_gateway(self) -> Gateway:
        def headers(host: str, path: str) -> dict[str, str] | None:
            secret = self._access.authorization(host)
            return {"Authorization": secret} if secret else None

        mirrors = {public: [mirror] for public, mirror in self._access.mirrors.items()}
        client = Client(
            [RetryMiddleware(retries()), MirrorMiddleware(mirrors), AddHeadersMiddleware(headers)],
            user_agent="lockgen",
            timeout=10 * number_setting("LOCKGEN_HTTP_TIMEOUT", 60),  # For a whole repodata file.
        )
        config = SourceConfig(cache_action="force-cache-only" if self._offline else "cache-or-fetch")
        return Gateway(cache_dir=self._folder, default_config=config, client=client)

    def _cache_folder(self) -> Path:
        folder = cache_dir() / "repodata"
        try:
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
        except OSError:
            if not self._offline:
                self._scratch = tempfile.TemporaryDirectory()
                return Path(self._scratch.name)
        return folder

    def close(self) -> None:
        if self._scratch:
            self._scratch.cleanup()

    async def names(self, url: str, subdir: str) -> set[str]:
        folder = local_path(url)
        if folder and not any((folder / "noarch").glob("repodata*")):
            raise InputError(f"{folder} is not a conda channel: it has no noarch/repodata.json")
        key = url + subdir
        was_filled = self._seen.get(key)
        if self._offline and not folder:
            # Offline, the gateway takes a subdirectory that it never fetched for an empty one.
            if was_filled is None:
                raise not_cached(f"the channel {key}")
            if not was_filled:
                return set()
        host = urlsplit(self._access.through_mirror(url)).hostname or ""
        had_secret = self._access.authorization(host)
        try:
            found = await self.gateway.names([Channel(url)], [Subdir(subdir)], channel_relations="disabled")
        except GatewayError as error:
            if not re.search(r"\b40[13] (Unauthorized|Forbidden)", str(error)):
                raise self._fault(key, error) from error
            if had_secret or not await asyncio.to_thread(self._access.ask_keyring, host):
                raise SystemFault(
                    f"cannot read the channel {key}: access was denied", hint=denied_hint(host)
                ) from error
            self.gateway = self._new_gateway()
            return await self.names(url, subdir)
        if self._offline and not folder and not found:
            raise not_cached(f"the channel {key}")
        if was_filled != bool(found):
            self._seen.put(key, bool(found))
        return {name.normalized for name in found}

    async def packages(self, platform: str, names: Iterable[str], *, recursive: bool) -> list[CondaPackage]:
        """Every build of these names in any channel, and with `recursive` all that those may need."""
        urls = list(self.urls.values())
        try:
            found = await self.gateway.query(
                [Channel(url) for url in urls],
                [Subdir(platform), Subdir("noarch")],
                sorted(names),
                recursive=recursive,
                channel_relations="disabled",
            )
        except GatewayError as error:
            raise self._fault(", ".join(urls), error) from error
        packages = []
        for records in found:
            for record in records:
                url = record.url
                packages.append(self._packages.get(url) or self._packages.setdefault(url, CondaPackage(record, url)))
        return packages

    def _fault(self, what: str, error: Exception) -> SystemFault:
        if self._offline:
            return not_cached(f"a part of the channel {what}")
        return SystemFault(
            f"cannot read the channel {what}: {' '.join(str(error).split())}",
            hint="check the channel's name, the network and HTTPS_PROXY, or use --offline to work from the cache",
        )
