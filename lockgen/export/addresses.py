"""A lock's addresses as another tool's file may hold them."""

from __future__ import annotations

import re
from pathlib import Path
from urllib.parse import quote, urlsplit

from lockgen.base.errors import InputError
from lockgen.base.locations import GitSource, absolute_url, is_url, local_path, without_credentials
from lockgen.lock.model import LockedPackage


def url_of(location: str, folder: Path) -> str:
    """One word without secrets or a fragment, in which no reader finds an option, a comment or a variable."""
    url = absolute_url(location, folder).partition("#")[0]
    if not re.match(r"[A-Za-z][A-Za-z0-9+.-]*://", url):
        raise InputError(f'the lock has "{location}", which is neither a URL nor a relative path')
    try:
        parts = urlsplit(url)
    except ValueError as error:
        raise InputError(f"the lock has a URL that is not valid: {error}") from error
    # The `git@` of an SSH address is no secret, and is needed.
    if not parts.scheme.endswith("ssh") or parts.password:
        url = without_credentials(url) if "@" in parts.netloc else url
    return quote(url, safe="%/:@+=&?,;![]" if "[" in parts.netloc else "%/:@+=&?,;!")


def is_local(package: LockedPackage) -> bool:
    url = package.url.removeprefix("git+")
    return not is_url(url) or local_path(url) is not None


def checkout_of(package: LockedPackage, folder: Path) -> GitSource:
    source = GitSource.parse(package.url).checked()
    return source._replace(repository=url_of(source.repository, folder))
