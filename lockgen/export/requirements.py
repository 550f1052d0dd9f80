"""Writes a lock's addresses and pip requirements in a form that is safe to put into another tool's file."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import quote, urlsplit

from lockgen.base.errors import InputError
from lockgen.base.locations import GitSource, absolute_url, is_url, local_path
from lockgen.base.secrets import without_credentials
from lockgen.export.model import Exported
from lockgen.lock.model import LockedPackage


def url_of(location: str, folder: Path) -> str:
    """Return a location as an absolute URL with no credential and no fragment.

    The URL is quoted, so that no tool can read a part of it as an option, a comment or a variable.
    """
    url = absolute_url(location, folder).partition("#")[0]
    if not re.match(r"[A-Za-z][A-Za-z0-9+.-]*://", url):
        raise InputError(f'the lock has "{location}", which is neither a URL nor a relative path')
    try:
        parts = urlsplit(url)
    except ValueError as error:
        raise InputError(f"the lock has a URL that is not valid: {error}") from error
    url = without_credentials(url)
    return quote(url, safe="%/:@+=&?,;![]" if "[" in parts.netloc else "%/:@+=&?,;!")


def is_local(package: LockedPackage) -> bool:
    """Return whether the package comes from a file or a folder on this machine."""
    url = package.url.removeprefix("git+")
    return not is_url(url) or local_path(url) is not None


def relative_path(subject: Exported, package: LockedPackage) -> str | None:
    """Return a local project's path from the export's folder, unless pip could misread one of its characters."""
    if package.kind != "path" or is_url(package.url):
        return None
    path = os.path.relpath(subject.folder.resolve() / package.url, subject.destination.resolve())
    return f"{'' if path.startswith('..') else './'}{path}/" if re.fullmatch(r"[\w./+-]+", path, re.ASCII) else None


def checkout_of(package: LockedPackage, folder: Path) -> GitSource:
    """Return the repository, commit and subdirectory of a package from git."""
    source = GitSource.parse(package.url).checked()
    return source._replace(repository=url_of(source.repository, folder))


def is_hashed(package: LockedPackage) -> bool:
    """Return whether pip can check the package against a hash."""
    return package.kind in ("wheel", "sdist") and package.sha256 is not None


def requirement(subject: Exported, package: LockedPackage, *, hashed: bool) -> str:
    """Return a line of a requirements file. It names a URL, so that no index can offer another file."""
    if package.kind == "git":
        return f"{package.name} @ {checkout_of(package, subject.folder)}"
    if path := relative_path(subject, package):
        return f"-e {path}" if package.editable else path
    url = url_of(package.url, subject.folder)
    if package.editable:
        return f"-e {url}"
    if not is_hashed(package):
        return f"{package.name} @ {url}"
    # pip-sync recognises an installed file by the fragment, while pip's hash-checking mode needs the option.
    return f"{package.name} @ {url}#sha256={package.sha256}" + (f" --hash=sha256:{package.sha256}" if hashed else "")


def conda_distributions(packages: Iterable[LockedPackage]) -> list[str]:
    """Return the sorted names of the Python distributions that these conda packages provide."""
    names = sorted({name for package in packages for name in package.provides})
    for name in names:
        if not re.fullmatch(r"[a-z0-9][a-z0-9-]*", name):
            raise InputError(f'the lock says that a conda package provides "{name}", which is not a valid name')
    return names
