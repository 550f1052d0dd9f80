"""This module looks a project up in a spec's indexes and find-links, in the order that the spec gives."""

from __future__ import annotations

import threading
from urllib.parse import urlsplit

from lockgen.base.locations import absolute_url
from lockgen.net.cache import Bucket
from lockgen.net.http import Http
from lockgen.sources.pypi.listings import Listings, NotCached
from lockgen.sources.pypi.pages import IndexFile
from lockgen.sources.pypi.releases import Release, group_releases
from lockgen.spec.model import Index, Spec


def default_index(*, wait: bool = True) -> str:
    """Return the URL of the default index. Without `wait`, raise NotCached if the cache lacks it.

    The URL is cached because importing the library that knows it takes half as long as a warm solve.
    """
    cache = Bucket("defaults-v2")
    if url := cache.get("index"):
        return str(url)
    if not wait:
        raise NotCached
    from pypi_simple import PYPI_SIMPLE_ENDPOINT

    cache.put("index", PYPI_SIMPLE_ENDPOINT)
    return PYPI_SIMPLE_ENDPOINT


def _missing_status(index: Index) -> tuple[int, ...]:
    """Return the extra statuses by which an index says that it lacks a project."""
    # PyTorch's indexes are on object storage, which answers 403 for a key that it lacks.
    is_pytorch = (urlsplit(index.location).hostname or "").endswith(".pytorch.org")
    return index.missing_status or ((403,) if is_pytorch else ())


def _exempted(release: Release) -> Release:
    return Release.of(release.version, (file._replace(is_exempt=True) for file in release.files))


class Indexes:
    """This class lists a project's releases from all of a spec's indexes. It is blocking and thread-safe."""

    def __init__(self, spec: Spec, http: Http, *, refresh: bool = False) -> None:
        self._spec, self._http = spec, http
        self._listings = Listings(http, refresh=refresh)
        self._searched = [index for index in spec.indexes if not index.explicit]
        self._urls: dict[str, str] = {}
        self._links: list[IndexFile] | None = None
        self._mutex = threading.Lock()

    def releases(self, name: str, only: Index | None = None, *, wait: bool = True) -> list[Release]:
        """Return a project's releases, newest first.

        They come from the index `only` if that is given, and otherwise from the find-links and the first index that has
        the name. With `wait` false, this raises NotCached instead of making a request.
        """
        linked = [] if only or not self._spec.find_links else group_releases(name, self._find_links_files(wait))
        listed: list[Release] = []
        for index in [only] if only else self._searched:
            releases = self._listings.project(self._url(index, wait), name, _missing_status(index), wait=wait)
            # The first index that has the name wins, so that no other index can pass off a newer release.
            if releases is not None:
                listed = list(map(_exempted, releases)) if index.is_exempt else releases
                break
        if not linked:
            return listed
        return group_releases(name, (file for release in (*linked, *listed) for file in release.files))

    def uv_options(self) -> list[str]:
        """Return the options that make uv look in the same places."""
        urls = [self._http.access.through_mirror(self._url(index).rstrip("/") + "/") for index in self._searched]
        return [
            *(f"--index={url}" for url in urls[:-1]),
            f"--default-index={urls[-1]}" if urls else "--no-index",
            *(f"--find-links={absolute_url(link, self._spec.folder)}" for link in self._spec.find_links),
            *(["--offline"] if self._http.offline else []),
        ]

    def _url(self, index: Index, wait: bool = True) -> str:
        place = index.location
        if place not in self._urls:
            self._urls[place] = default_index(wait=wait) if place == "pypi" else absolute_url(place, self._spec.folder)
        return self._urls[place]

    def _find_links_files(self, wait: bool) -> list[IndexFile]:
        """Return the files of all find-links, which are read once."""
        if not self._mutex.acquire(blocking=wait):
            raise NotCached
        try:
            if self._links is None:
                urls = (absolute_url(link, self._spec.folder) for link in self._spec.find_links)
                self._links = [file for url in urls for file in self._listings.links(url, wait=wait)]
            return self._links
        finally:
            self._mutex.release()
