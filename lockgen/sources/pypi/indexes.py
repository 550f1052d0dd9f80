"""A spec's indexes and find-links, asked in their order."""

from __future__ import annotations

import threading
from urllib.parse import urlsplit

from lockgen.base.locations import absolute_url
from lockgen.net.cache import Bucket
from lockgen.net.http import Http
from lockgen.sources.pypi.listings import Listings, NotAtHand
from lockgen.sources.pypi.pages import IndexFile
from lockgen.sources.pypi.releases import Release, group_releases
from lockgen.spec.model import Index, Spec


def default_index(*, wait: bool = True) -> str:
    """Remembered, because the library that knows it takes half as long to import as a warm solve."""
    remembered = Bucket("defaults-v2")
    if url := remembered.get("index"):
        return str(url)
    if not wait:
        raise NotAtHand
    from pypi_simple import PYPI_SIMPLE_ENDPOINT

    remembered.put("index", PYPI_SIMPLE_ENDPOINT)
    return PYPI_SIMPLE_ENDPOINT


def is_pytorchs(location: str) -> bool:
    return (urlsplit(location).hostname or "").endswith(".pytorch.org")


def _missing_status(index: Index) -> tuple[int, ...]:
    """PyTorch's indexes are on object storage, which answers 403 for a key that it lacks."""
    return index.missing_status or ((403,) if is_pytorchs(index.location) else ())


class Indexes:
    """Blocking and thread-safe."""

    def __init__(self, spec: Spec, http: Http, *, refresh: bool = False) -> None:
        self._spec, self._http = spec, http
        self._listings = Listings(http, refresh=refresh)
        self._open = [index for index in spec.indexes if not index.explicit]
        self._urls: dict[str, str] = {}
        self._links: list[IndexFile] | None = None
        self._mutex = threading.Lock()

    def releases(self, name: str, only: Index | None = None, *, wait: bool = True) -> list[Release]:
        """Newest first: from the given index alone, or else from find-links and the first index that has the name.

        Without `wait`, raises NotAtHand instead of asking a server.
        """
        linked = [] if only or not self._spec.find_links else group_releases(name, self._linked(wait))
        # The first index that has the name wins, so that no other can pass off a newer release.
        answers = (
            self._listings.project(self._url(index, wait), name, _missing_status(index), wait=wait)
            for index in ([only] if only else self._open)
        )
        listed = next((answer for answer in answers if answer is not None), [])
        return (
            group_releases(name, (file for release in (*linked, *listed) for file in release.files))
            if linked
            else listed
        )

    def uv_options(self) -> list[str]:
        """The options that make uv look in the same places."""
        urls = [self._http.access.through_mirror(self._url(index).rstrip("/") + "/") for index in self._open]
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

    def _linked(self, wait: bool) -> list[IndexFile]:
        if not self._mutex.acquire(blocking=wait):
            raise NotAtHand
        try:
            if self._links is None:
                urls = (absolute_url(link, self._spec.folder) for link in self._spec.find_links)
                self._links = [file for url in urls for file in self._listings.links(url, wait=wait)]
            return self._links
        finally:
            self._mutex.release()
