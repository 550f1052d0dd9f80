"""This module converts the locations of files.

Inside lockgen a location is always a URL. In a spec or a lock it may also be a relative path.
"""

from __future__ import annotations

import os
import re
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from urllib.parse import quote, unquote, urlsplit

from lockgen.base.errors import InputError
from lockgen.base.secrets import without_credentials

SDIST_SUFFIXES = (".tar.gz", ".zip", ".tar.bz2", ".tgz")
ARCHIVE_SUFFIXES = (".whl", *SDIST_SUFFIXES)
COMMIT = r"[0-9a-f]{40}|[0-9a-f]{64}"


class GitSource(NamedTuple):
    """A git source is a commit of a repository, and a folder in it. `str` writes it as a pip URL."""

    repository: str
    commit: str
    subdirectory: str = ""

    @classmethod
    def parse(cls, url: str) -> GitSource:
        """Split a URL of the form `git+REPOSITORY@COMMIT#subdirectory=FOLDER`."""
        address, _, fragment = url.removeprefix("git+").partition("#")
        repository, _, commit = address.rpartition("@")
        inside = re.search(r"(?:^|&)subdirectory=([^&]+)", fragment)
        return cls(repository, commit, unquote(inside[1]) if inside else "")

    def checked(self) -> GitSource:
        """Return this source, or raise InputError if it lacks a full commit or points outside the checkout.

        Another tool's lock may name a branch, and a forged lock may name any folder.
        """
        escapes = self.subdirectory.startswith("/") or ".." in self.subdirectory.split("/")
        if escapes or not self.repository or not re.fullmatch(COMMIT, self.commit):
            shown = self._replace(repository=without_credentials(self.repository))
            raise InputError(f"{shown} is not a git source with a full commit", hint="solve the spec again")
        return self

    def __str__(self) -> str:
        inside = f"#subdirectory={quote(self.subdirectory)}" if self.subdirectory else ""
        return f"git+{self.repository}@{self.commit}{inside}"


def is_url(location: str) -> bool:
    """Return whether a location is a URL rather than a path."""
    return "://" in location


def with_ssh_scheme(address: str) -> str:
    """Turn git's `user@host:path` into an ssh URL. Any other address is returned unchanged."""
    return re.sub(r"^([\w.-]+@[\w.-]+):(?!//)", r"ssh://\1/", address)


def is_parsable(url: str) -> bool:
    """Return whether `urlsplit` accepts the URL."""
    # `urlsplit` is slow for a page of thousands of links, and it only ever refuses brackets and non-ASCII letters.
    if "[" in url or "]" in url or not url.isascii():
        try:
            urlsplit(url)
        except ValueError:
            return False
    return True


def local_path(url: str) -> Path | None:
    """Return the path of a `file:` URL, or None for any other URL."""
    return Path(unquote(urlsplit(url).path)) if url.startswith("file:") else None


@lru_cache(maxsize=1 << 12)
def file_name(location: str) -> str:
    """Return the last part of a URL or a path, with percent escapes decoded in a URL."""
    path = unquote(urlsplit(location).path) if is_url(location) else location
    return PurePosixPath(path).name


def absolute_url(location: str, folder: Path) -> str:
    """Return the URL of a location, which may be a path relative to `folder`."""
    return location if is_url(location) else Path(os.path.normpath(folder.resolve() / location)).as_uri()


def portable_location(url: str, folder: Path) -> str:
    """Return a URL as a lock in `folder` stores it: without credentials, and as a relative path if it is local."""
    path = local_path(url)
    if path is None:
        return without_credentials(url)
    relative = Path(os.path.relpath(path, folder.resolve())).as_posix()
    return relative if relative.startswith("../") or relative in (".", "..") else f"./{relative}"


def split_git_ref(address: str) -> tuple[str, str | None]:
    """Split pip's address of a git repository into the repository and the ref after its `@`, if it has one."""
    parts = urlsplit(with_ssh_scheme(address))
    path, at, ref = parts.path.rpartition("@")
    return parts._replace(path=path if at else ref).geturl(), unquote(ref) if at else None
