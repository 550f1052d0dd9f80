"""This module fetches and caches the lists of files on indexes and find-links pages."""

from __future__ import annotations

import json
import re
import time
from collections.abc import Callable
from typing import NamedTuple
from urllib.parse import urlsplit

from packaging.utils import canonicalize_name

from lockgen.base import limits
from lockgen.base.errors import SystemFault, Unreachable
from lockgen.base.files import read_bytes
from lockgen.base.locations import file_name, local_path
from lockgen.base.secrets import without_credentials, without_login
from lockgen.base.settings import number_setting
from lockgen.net.cache import Bucket
from lockgen.net.http import Http, Reply, not_cached_error
from lockgen.sources.pypi.pages import IndexFile, list_folder, parse_html_page, parse_json_page
from lockgen.sources.pypi.releases import Release, decode_releases, encode_releases, group_releases

_ACCEPT = "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html;q=0.5, text/html;q=0.1"
_PACKAGE = re.compile(r".+-v?\d.*\.(whl|tar\.gz|tgz|zip|tar\.bz2|egg)")
# Indexes and web servers start a list of files with one of these phrases, even if the list is empty.
_LISTING = re.compile(rb"(?i)pypi:repository-version|links for|index of|directory listing for")
_PASSWORD_FIELD = re.compile(rb"""(?i)type\s*=\s*["']?password""")
# PyPI keeps each file in folders that are named after its hash. No mirror would make up such a path.
_PYPI_PATH = re.compile(r"/packages/[0-9a-f]{2}/[0-9a-f]{2}/[0-9a-f]{60}/[^/]+")


class NotCached(Exception):
    """The answer would need a request, and the caller said not to wait for one."""


class _Entry(NamedTuple):
    """This is a listing as the cache holds it."""

    # The body is None for a page that does not exist.
    body: memoryview | None
    etag: str | None
    fetched: float
    lifetime: float
    # This is the address that was asked, which differs from the page's own when a mirror was used.
    source: str


class Listings:
    """This class reads listings, from the cache while they are fresh. It is thread-safe.

    With `wait` false, its methods raise NotCached instead of making a request.
    """

    def __init__(self, http: Http, *, refresh: bool) -> None:
        self._http = http
        self._cache = Bucket("listings-v4")
        self._lifetime = 0 if refresh else number_setting("LOCKGEN_LISTING_SECONDS", 600)
        self._unreachable_hosts: set[str] = set()

    def project(self, index: str, name: str, missing: tuple[int, ...], *, wait: bool) -> list[Release] | None:
        """Return a project's releases, newest first, or None if the index does not have the project.

        `missing` has the statuses, besides 404 and 410, by which this index says that it lacks a project.
        """
        url = project_page(index, name)
        if path := local_path(url):
            return group_releases(name, self._list_local(url)) if path.exists() else None
        try:
            body = self._cached_or_fetched(
                url, lambda files: encode_releases(group_releases(name, files)), missing, wait=wait
            )
        except Unreachable as error:
            if error.status != 403:
                raise
            # If 403 meant "missing" by default, an expired password would send a private name to a public index.
            hint = "if this index answers 403 for a project that it lacks, give it missing-status = [403]"
            raise SystemFault(problem._replace(hints=(*problem.hints, hint)) for problem in error.problems) from error
        return None if body is None else decode_releases(body)

    def links(self, url: str, *, wait: bool) -> list[IndexFile]:
        """Return the files of a find-links page or folder."""
        if local_path(url):
            return self._list_local(url)
        body = self._cached_or_fetched(url, lambda files: json.dumps(files).encode(), None, wait=wait)
        if body is None:
            raise SystemFault(f"cannot fetch the find-links page {url}: HTTP 404")
        return list(map(IndexFile._make, json.loads(bytes(body))))

    def _list_local(self, url: str) -> list[IndexFile]:
        path = local_path(url)
        assert path
        page = path / "index.html" if path.is_dir() else path
        try:
            if not page.is_file():
                return list_folder(path)
            return parse_html_page(read_bytes(page, limits.PAGE), page.as_uri())
        except limits.LimitError as error:
            raise limits.LimitError(error.cause, page) from error
        except (OSError, ValueError) as error:
            raise SystemFault(f"{path} cannot be listed: {error}") from error

    def _with_public_urls(self, page: str, files: list[IndexFile], *, is_index: bool) -> list[IndexFile]:
        """Return the files with the addresses that a lock may hold: no credential, and no mirror."""
        access = self._http.access
        if not access.mirrors and all(file.url == without_credentials(file.url) for file in files):
            return files
        public_files = []
        for file in files:
            signed_link, link = without_login(file.url), without_credentials(file.url)
            url = access.public_url(link, page)
            if is_index and url != link and not self._mirror_keeps_path(page, url):
                public_files.append(file._replace(url=url, private_url=signed_link, url_is_guessed=True))
            else:
                public_files.append(file._replace(url=url, private_url=signed_link if signed_link != link else None))
        if any(file.url_is_guessed for file in public_files):
            return self._confirm_urls(page, public_files)
        return public_files

    def _mirror_keeps_path(self, page: str, url: str) -> bool:
        """Return whether `url`, made by swapping a mirror's prefix, can be trusted to be the file's public address."""
        path = urlsplit(url).path
        if _PYPI_PATH.fullmatch(path):
            return True
        # One pair for both pages and files means a copy of the whole server, unless it files them by NAME/VERSION/.
        is_whole_copy = self._http.access.mirrored_prefix(url) == self._http.access.mirrored_prefix(page)
        return is_whole_copy and path.split("/")[-3:-2] != [file_name(page)]

    def _confirm_urls(self, page: str, files: list[IndexFile]) -> list[IndexFile]:
        """Take the files' addresses, and any missing upload times, from the public index, if that can be reached."""
        host = urlsplit(page).netloc
        if host in self._unreachable_hosts:
            return files
        try:
            by_name = {file.name: file for file in fetch_page(self._http.without_mirrors(), page)}
        except SystemFault:
            self._unreachable_hosts.add(host)
            return files
        confirmed = []
        for file in files:
            public = by_name.get(file.name)
            # Where both pages give a hash, the hashes must agree.
            if public and (file.sha256 == public.sha256 or None in (file.sha256, public.sha256)):
                file = file._replace(
                    url=without_credentials(public.url), uploaded=file.uploaded or public.uploaded, url_is_guessed=False
                )
            confirmed.append(file)
        return confirmed

    def _cached_or_fetched(
        self, url: str, encode: Callable[[list[IndexFile]], bytes], missing: tuple[int, ...] | None, *, wait: bool
    ) -> memoryview | None:
        """Return a page's files as `encode` stores them, or None if there is no such page.

        `missing` is None for a find-links page.
        """
        key = f"links {url}" if missing is None else " ".join([url, *map(str, missing)])
        entry = self._cached(key)
        if entry and not self._http.offline and entry.source != self._http.access.through_mirror(url):
            entry = None
        if entry and (self._http.offline or 0 <= time.time() - entry.fetched < min(entry.lifetime, self._lifetime)):
            return entry.body
        if self._http.offline:
            raise not_cached_error(f"the listing {without_credentials(url)}")
        if not wait:
            raise NotCached
        entry = self._fetch(url, encode, entry, missing)
        # A missing find-links page is a fault that may soon pass, so it is not cached.
        if missing is not None or entry.body is not None:
            self._cache.put_bytes(key, json.dumps(entry[1:]).encode() + b"\n" + (entry.body or b""))
        return entry.body

    def _cached(self, key: str) -> _Entry | None:
        if not (data := self._cache.get_bytes(key)):
            return None
        start = data.index(b"\n") + 1
        return _Entry(memoryview(data)[start:] or None, *json.loads(data[:start]))

    def _fetch(
        self,
        url: str,
        encode: Callable[[list[IndexFile]], bytes],
        earlier: _Entry | None,
        missing: tuple[int, ...] | None,
    ) -> _Entry:
        absent = (404, 410, *(missing or ()))
        source = self._http.access.through_mirror(url)
        if earlier and earlier.etag:
            reply = self._http.get(url, {"Accept": _ACCEPT, "If-None-Match": earlier.etag}, also=(304, *absent))
            if reply.status == 304:
                return earlier._replace(fetched=time.time(), lifetime=_lifetime(reply))
        else:
            reply = self._http.get(url, {"Accept": _ACCEPT}, also=absent)
        if reply.status == 200:
            files = self._with_public_urls(url, _parse(url, reply), is_index=missing is not None)
            if any(file.download_url != without_credentials(file.download_url) for file in files):
                # A signature expires, so this listing is good only for working offline.
                return _Entry(memoryview(encode(files)), None, time.time(), 0, source)
            # Without its ETag the page is read anew next time, when the public index may be within reach.
            etag = None if any(file.url_is_guessed for file in files) else reply.headers.get("etag")
            return _Entry(memoryview(encode(files)), etag, time.time(), _lifetime(reply), source)
        if _was_diverted(url, reply):
            raise SystemFault(
                f"cannot fetch {without_credentials(url)}: it redirects to another page, "
                f"which gives HTTP {reply.status}",
                hint="a proxy or a login page may be answering in its place",
            )
        return _Entry(None, None, time.time(), _lifetime(reply), source)


def project_page(index: str, name: str) -> str:
    """Return the URL of a project's page on an index."""
    return f"{index.rstrip('/')}/{name}/"


def fetch_page(http: Http, url: str) -> list[IndexFile]:
    """Return the files on a page with the addresses that it gives, bypassing the cache. A missing page has none."""
    reply = http.get(url, {"Accept": _ACCEPT}, also=(404, 410))
    return _parse(url, reply) if reply.status == 200 else []


def _lifetime(reply: Reply) -> float:
    """Return the seconds for which the server allows its reply to be reused."""
    control = reply.headers.get("cache-control", "")
    if "no-cache" in control or "no-store" in control:
        return 0
    match = re.search(r"max-age=(\d{1,12})", control)
    return int(match[1]) if match else float("inf")


def _was_diverted(url: str, reply: Reply) -> bool:
    """Return whether a redirect led anywhere but to another index's page for the same project."""
    asked, got = (canonicalize_name(file_name(address.removesuffix("index.html"))) for address in (url, reply.url))
    return asked != got


def _parse(url: str, reply: Reply) -> list[IndexFile]:
    try:
        if "json" in reply.headers.get("content-type", ""):
            return parse_json_page(reply.body, reply.url)
        files = parse_html_page(reply.body, reply.url)
        _require_listing(url, reply, files)
    except limits.LimitError as error:
        raise SystemFault(f"{without_credentials(url)}: {error.cause}") from error
    except ValueError as error:
        raise SystemFault(f"{without_credentials(url)} is not a package listing: {error}") from error
    return files


def _require_listing(url: str, reply: Reply, files: list[IndexFile]) -> None:
    """Raise ValueError if an HTML page is cut short, or looks like a login page or an error page.

    Any text parses as HTML, and mistaking such a page for a short or empty listing would change the lock.
    """
    if not reply.is_delimited and not re.search(rb"(?i)</(html|body)>", reply.body[-1024:]):
        raise ValueError("it has no length and no closing tag, so it may have been cut short")
    if any(_PACKAGE.fullmatch(file.name) for file in files if file.is_wheel):
        return
    if _PASSWORD_FIELD.search(reply.body):
        raise ValueError("it looks like a login page")
    if any(_PACKAGE.fullmatch(file.name) for file in files):
        return
    if _was_diverted(url, reply) or not _LISTING.search(reply.body):
        raise ValueError("it links to no package, and looks like a login page or an error page")
