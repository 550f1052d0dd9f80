"""Fetching and caching the list of a project's files."""

from __future__ import annotations

import re
import time

from packaging.utils import canonicalize_name

from lockgen import limits
from lockgen.errors import SystemFault
from lockgen.files import read_bytes
from lockgen.locations import file_name, local_path, without_credentials
from lockgen.net.cache import Bucket
from lockgen.net.http import Http, Reply, not_cached, number_setting
from lockgen.sources.pages import IndexFile, list_folder, parse_html_page, parse_json_page

_ACCEPT = "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html;q=0.5, text/html;q=0.1"
_PACKAGE = re.compile(r".+-v?\d.*\.(whl|tar\.gz|tgz|zip|tar\.bz2|egg)")
# How indexes and web servers head a list of files, even an empty one.
_LISTING = re.compile(rb"(?i)pypi:repository-version|links for|index of|directory listing for")
_PASSWORD_FIELD = re.compile(rb"""(?i)type\s*=\s*["']?password""")


def default_index() -> str:
    """Remembered, because the library that knows it takes longer to import than a warm solve."""
    remembered = Bucket("defaults-v1")
    if url := remembered.get("index"):
        return str(url)
    from pypi_simple import PYPI_SIMPLE_ENDPOINT

    remembered.put("index", PYPI_SIMPLE_ENDPOINT)
    return PYPI_SIMPLE_ENDPOINT


class Listings:
    def __init__(self, http: Http, *, refresh: bool) -> None:
        self._http = http
        self._cache = Bucket("listings-v1")
        self._lifetime = 0 if refresh else number_setting("LOCKGEN_LISTING_SECONDS", 600)

    def project(self, index: str, name: str) -> list[IndexFile] | None:
        """The project's files, or None if the index does not know it."""
        url = f"{index.rstrip('/')}/{name}/"
        if path := local_path(url):
            return self._local(url) if path.exists() else None
        return self._remote(url)

    def links(self, url: str) -> list[IndexFile]:
        files = self._local(url) if local_path(url) else self._remote(url, must_exist=True)
        if files is None:
            raise SystemFault(f"cannot fetch the find-links page {url}: HTTP 404")
        return files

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

    def _remote(self, url: str, *, must_exist: bool = False) -> list[IndexFile] | None:
        entry = self._cache.get(url)
        if must_exist and entry and entry["files"] is None:
            entry = None  # That was a fault, which may be over.
        if entry is None and self._http.offline:
            raise not_cached(f"the listing {without_credentials(url)}")
        fresh = entry and 0 <= time.time() - entry["fetched"] < min(entry["lifetime"], self._lifetime)
        if not fresh and not self._http.offline:
            headers = {"Accept": _ACCEPT}
            if entry and entry["etag"]:
                headers["If-None-Match"] = entry["etag"]
            reply = self._http.get(url, headers, also=(304, 404, 410) if len(headers) > 1 else (404, 410))
            if reply.status != 304:
                found = reply.status == 200
                if not found and _was_diverted(url, reply):
                    raise SystemFault(
                        f"cannot fetch {without_credentials(url)}: it redirects to another page, "
                        f"which gives HTTP {reply.status}",
                        hint="a proxy or a login page may be answering in its place",
                    )
                entry = {
                    "files": self._public(url, _parse(url, reply)) if found else None,
                    "etag": found and reply.headers.get("etag"),
                }
            entry = {**entry, "fetched": time.time(), "lifetime": _lifetime(reply)}
            self._cache.put(url, entry)
        return None if entry["files"] is None else list(map(IndexFile._make, entry["files"]))


def _lifetime(reply: Reply) -> float:
    control = reply.headers.get("cache-control", "")
    if "no-cache" in control or "no-store" in control:
        return 0
    match = re.search(r"max-age=(\d{1,12})", control)
    return int(match[1]) if match else float("inf")


def _was_diverted(url: str, reply: Reply) -> bool:
    """An index may redirect to another index, but only to its page for the same project."""
    asked, got = (canonicalize_name(file_name(each.removesuffix("index.html"))) for each in (url, reply.url))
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
