"""Addresses of files: URLs inside lockgen, and URLs or relative paths in a spec or a lock."""

from __future__ import annotations

import os
from functools import lru_cache
from pathlib import Path, PurePosixPath
from urllib.parse import unquote, urlsplit, urlunsplit

SDIST_SUFFIXES = (".tar.gz", ".zip", ".tar.bz2", ".tgz")
ARCHIVE_SUFFIXES = (".whl", *SDIST_SUFFIXES)


def is_url(location: str) -> bool:
    return "://" in location


def is_parsable(url: str) -> bool:
    """`urlsplit` is slow for a page of thousands, and can refuse only brackets and letters outside ASCII."""
    if "[" in url or "]" in url or not url.isascii():
        try:
            urlsplit(url)
        except ValueError:
            return False
    return True


def local_path(url: str) -> Path | None:
    """The path behind a `file:` URL, or None for any other."""
    return Path(unquote(urlsplit(url).path)) if url.startswith("file:") else None


@lru_cache(maxsize=1 << 12)
def file_name(location: str) -> str:
    path = unquote(urlsplit(location).path) if is_url(location) else location
    return PurePosixPath(path).name


def without_credentials(url: str) -> str:
    parts = urlsplit(url)
    return urlunsplit(parts._replace(netloc=parts.netloc.rpartition("@")[2]))


def absolute_url(location: str, folder: Path) -> str:
    """The URL of a location that may be a path relative to `folder`."""
    return location if is_url(location) else Path(os.path.normpath(folder.resolve() / location)).as_uri()


def portable(url: str, folder: Path) -> str:
    """A URL as a lock in `folder` may hold it: no credentials, and no absolute local path."""
    path = local_path(url)
    if path is None:
        return without_credentials(url)
    relative = Path(os.path.relpath(path, folder.resolve())).as_posix()
    return relative if relative.startswith("../") or relative in (".", "..") else f"./{relative}"
