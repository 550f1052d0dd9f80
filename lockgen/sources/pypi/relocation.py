"""The search for a locked wheel or sdist that cannot be fetched from its locked address.

A mirror such as Nexus keeps files under paths of its own, so swapping the prefix of a public address misses them. And
a lock holds no signature, so a link that needs one must be taken afresh from the page that gave it.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Iterator
from itertools import chain
from typing import IO
from urllib.parse import urlsplit

from packaging.utils import canonicalize_name

from lockgen.base.errors import SystemFault, Unreachable
from lockgen.base.locations import ARCHIVE_SUFFIXES, file_name, is_url
from lockgen.base.secrets import without_credentials, without_login
from lockgen.net.http import Http
from lockgen.sources.pypi.indexes import default_index
from lockgen.sources.pypi.listings import fetch_page, project_page
from lockgen.spec.model import Spec


def download_locked_file(
    http: Http,
    url: str,
    file: IO[bytes],
    sha256: str | None,
    spec: Spec | None,
    progress: Callable[[int], None] | None = None,
) -> str:
    """Download a locked file into `file`, from wherever its index now keeps it, and return its SHA-256.

    The caller must check that hash. `spec` is the lock's spec, or None if there is only the lock.
    """
    try:
        return http.download(url, file, None, progress)
    except Unreachable as error:
        may_be_elsewhere = error.status in (400, 401, 403, 404, 410)
        new_url = _find_on_index(http, url, sha256, spec) if may_be_elsewhere and sha256 else None
        if new_url is None:
            raise
    return http.download(new_url, file, None, progress)


def _find_on_index(http: Http, url: str, sha256: str, spec: Spec | None) -> str | None:
    for wanted in spec.targets if spec else ():
        for entry in wanted.python_entries:
            address = entry.direct.location.partition("#")[0] if entry.direct else url
            if address != url and without_credentials(address) == url:
                return address
    name = file_name(url)
    before_version = re.match(r"([\w.-]+?)-\d[^-]*(-.*\.whl)?$", name)
    if not before_version or not name.endswith(ARCHIVE_SUFFIXES):
        return None
    project = canonicalize_name(before_version[1])
    indexes = _indexes_of_spec(spec, project) if spec else _indexes_without_spec(http, url)
    links = spec.find_links if spec else ()
    for page in filter(is_url, chain(links, (project_page(index, project) for index in indexes))):
        # If this search fails too, the first error is the one that the user needs to see.
        with contextlib.suppress(SystemFault):
            files = fetch_page(http, page)
            for listed in files:
                # Some mirrors list no SHA-256. The name must do there, and the download is checked in any case.
                if listed.sha256 == sha256 or (listed.sha256 is None and listed.name == name):
                    return without_login(listed.url)
            if spec and files and page not in links:
                break  # As in a solve, later indexes never hear of a name that an earlier index has.
    return None


def _indexes_of_spec(spec: Spec, project: str) -> list[str]:
    """Return the addresses of the indexes that a solve would ask for this project."""
    tied = filter(None, (target.index_of(project) for target in spec.targets))
    indexes = list(dict.fromkeys(tied)) or [index for index in spec.indexes if not index.explicit]
    return [default_index() if index.location == "pypi" else index.location for index in indexes]


def _indexes_without_spec(http: Http, url: str) -> Iterator[str]:
    """Yield the addresses that may be the file's index, for a lock does not record its indexes."""
    yield from http.access.mirrors
    # The default index is asked only about files on its own file server, so that it never learns a private name.
    with contextlib.suppress(SystemFault):
        samples = fetch_page(http, project_page(default_index(), "pip"))
        if samples and urlsplit(samples[0].url).netloc == urlsplit(url).netloc:
            yield default_index()
