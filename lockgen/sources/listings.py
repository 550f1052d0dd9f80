"""Fetching and caching the list of a project's files."""

from __future__ import annotations

import re
import time
from urllib.parse import urlsplit

from lockgen.errors import SystemFault
from lockgen.locations import local_path, without_credentials
from lockgen.net.cache import Bucket
from lockgen.net.http import Http, Reply, not_cached, number_setting
from lockgen.sources.pages import IndexFile, list_folder, parse_html_page, parse_json_page

_ACCEPT = "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html;q=0.5, text/html;q=0.1"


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
        files = self._local(url) if local_path(url) else self._remote(url)
        if files is None:
            raise SystemFault(f"cannot fetch the find-links page {url}: HTTP 404")
        return files

    def _local(self, url: str) -> list[IndexFile]:
        path = local_path(url)
        assert path
        page = path / "index.html" if path.is_dir() else path
        try:
            return parse_html_page(page.read_bytes(), page.as_uri()) if page.is_file() else list_folder(path)
        except (OSError, ValueError) as error:
            raise SystemFault(f"{path} cannot be listed: {error}") from error

    def _public(self, page: str, files: list[IndexFile]) -> list[IndexFile]:
        access = self._http.access
        if not access.mirrors and not any("@" in file.url for file in files):
            return files
        return [file._replace(url=access.public(without_credentials(file.url), page)) for file in files]

    def _remote(self, url: str) -> list[IndexFile] | None:
        entry = self._cache.get(url)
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
    match = re.search(r"max-age=(\d+)", control)
    return int(match[1]) if match else float("inf")


def _parse(url: str, reply: Reply) -> list[IndexFile]:
    try:
        if "json" in reply.headers.get("content-type", ""):
            return parse_json_page(reply.body, reply.url)
        files = parse_html_page(reply.body, reply.url)
        has_packages = any(file.name.endswith((".whl", ".gz", ".zip", ".bz2", ".egg")) for file in files)
        moved = urlsplit(reply.url).path.rstrip("/").rpartition("/")[2] != url.rstrip("/").rpartition("/")[2]
        # Taken for an empty listing, a login page would change the lock.
        if not has_packages and (moved or re.search(rb"(?i)<form|password|log.?in|sign.?in", reply.body)):
            raise ValueError("it looks like a login page")
    except ValueError as error:
        raise SystemFault(f"{without_credentials(url)} is not a package listing: {error}") from error
    return files
