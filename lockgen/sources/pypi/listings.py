"""Fetching and caching the list of a project's files."""

from __future__ import annotations

import json
import re
import time
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from packaging.utils import canonicalize_name

from lockgen.base import limits
from lockgen.base.errors import SystemFault, Unreachable
from lockgen.base.files import read_bytes
from lockgen.base.locations import file_name, local_path, without_credentials
from lockgen.base.settings import number_setting
from lockgen.net.cache import Bucket
from lockgen.net.http import Http, Reply, not_cached_error
from lockgen.sources.pypi.pages import IndexFile, list_folder, parse_html_page, parse_json_page
from lockgen.sources.pypi.releases import Release, group_releases, packed, unpacked

_ACCEPT = "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html;q=0.5, text/html;q=0.1"
_PACKAGE = re.compile(r".+-v?\d.*\.(whl|tar\.gz|tgz|zip|tar\.bz2|egg)")
# How indexes and web servers head a list of files, even an empty one.
_LISTING = re.compile(rb"(?i)pypi:repository-version|links for|index of|directory listing for")
_PASSWORD_FIELD = re.compile(rb"""(?i)type\s*=\s*["']?password""")


class NotAtHand(Exception):
    """The answer would take a request, and the caller said not to wait for one."""


class _Entry(NamedTuple):
    # None for a page that is not there.
    body: memoryview | None
    etag: str | None
    fetched: float
    lifetime: float


class Listings:
    def __init__(self, http: Http, *, refresh: bool) -> None:
        self._http = http
        self._cache = Bucket("listings-v2")
        self._lifetime = 0 if refresh else number_setting("LOCKGEN_LISTING_SECONDS", 600)

    def project(self, index: str, name: str, missing: tuple[int, ...], *, wait: bool) -> list[Release] | None:
        """The project's releases, newest first, or None if the index does not know it."""
        url = f"{index.rstrip('/')}/{name}/"
        if path := local_path(url):
            return group_releases(name, self._local(url)) if path.exists() else None
        try:
            body = self._remote(url, lambda files: packed(group_releases(name, files)), missing, wait=wait)
        except Unreachable as error:
            if error.status != 403:
                raise
            # It is never assumed, or a private name whose password has lapsed would fall through to a public index.
            hint = "if this index answers 403 for a project that it lacks, give it missing-status = [403]"
            raise SystemFault(replace(problem, hints=(*problem.hints, hint)) for problem in error.problems) from error
        return None if body is None else unpacked(body)

    def links(self, url: str, *, wait: bool) -> list[IndexFile]:
        if local_path(url):
            return self._local(url)
        body = self._remote(url, lambda files: json.dumps(files).encode(), None, wait=wait)
        if body is None:
            raise SystemFault(f"cannot fetch the find-links page {url}: HTTP 404")
        return list(map(IndexFile._make, json.loads(bytes(body))))

    def _local(self, url: str) -> list[IndexFile]:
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

    def _public(self, page: str, files: list[IndexFile]) -> list[IndexFile]:
        access = self._http.access
        if not access.mirrors and not any("@" in file.url for file in files):
            return files
        return [file._replace(url=access.public(without_credentials(file.url), page)) for file in files]

    def _remote(
        self, url: str, encode: Callable[[list[IndexFile]], bytes], missing: tuple[int, ...] | None, *, wait: bool
    ) -> memoryview | None:
        """`missing` is None for a find-links page."""
        key = f"links {url}" if missing is None else " ".join([url, *map(str, missing)])
        entry = self._cached(key)
        if entry and (self._http.offline or 0 <= time.time() - entry.fetched < min(entry.lifetime, self._lifetime)):
            return entry.body
        if self._http.offline:
            raise not_cached_error(f"the listing {without_credentials(url)}")
        if not wait:
            raise NotAtHand
        entry = self._fetch(url, encode, entry, (404, 410, *(missing or ())))
        # A missing find-links page is a fault, which may soon be over.
        if missing is not None or entry.body is not None:
            self._cache.put_bytes(key, json.dumps(entry[1:]).encode() + b"\n" + (entry.body or b""))
        return entry.body

    def _cached(self, key: str) -> _Entry | None:
        if not (data := self._cache.get_bytes(key)):
            return None
        start = data.index(b"\n") + 1
        return _Entry(memoryview(data)[start:] or None, *json.loads(data[:start]))

    def _fetch(
        self, url: str, encode: Callable[[list[IndexFile]], bytes], earlier: _Entry | None, absent: tuple[int, ...]
    ) -> _Entry:
        if earlier and earlier.etag:
            reply = self._http.get(url, {"Accept": _ACCEPT, "If-None-Match": earlier.etag}, also=(304, *absent))
            if reply.status == 304:
                return earlier._replace(fetched=time.time(), lifetime=_lifetime(reply))
        else:
            reply = self._http.get(url, {"Accept": _ACCEPT}, also=absent)
        if reply.status == 200:
            body = encode(self._public(url, _parse(url, reply)))
            return _Entry(memoryview(body), reply.headers.get("etag"), time.time(), _lifetime(reply))
        if _was_diverted(url, reply):
            raise SystemFault(
                f"cannot fetch {without_credentials(url)}: it redirects to another page, "
                f"which gives HTTP {reply.status}",
                hint="a proxy or a login page may be answering in its place",
            )
        return _Entry(None, None, time.time(), _lifetime(reply))


def _lifetime(reply: Reply) -> float:
    control = reply.headers.get("cache-control", "")
    if "no-cache" in control or "no-store" in control:
        return 0
    match = re.search(r"max-age=(\d{1,12})", control)
    return int(match[1]) if match else float("inf")


def _was_diverted(url: str, reply: Reply) -> bool:
    """An index may redirect to another index, but only to its page for the same project."""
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
    """Any text parses as HTML. Taken for a short or an empty listing, an error page would change the lock."""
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
