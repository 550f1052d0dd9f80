"""A lock's addresses as another tool's file may hold them."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import parse_qs, quote, urlsplit

from lockgen.errors import InputError
from lockgen.locations import absolute_url, is_url, local_path, without_credentials
from lockgen.lock.model import LockedPackage


@dataclass(frozen=True)
class Checkout:
    repository: str
    commit: str
    subdirectory: str | None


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


def checkout_of(package: LockedPackage, folder: Path) -> Checkout:
    address, _, fragment = package.url.removeprefix("git+").partition("#")
    repository, _, commit = address.rpartition("@")
    if not re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", commit):
        raise InputError(f"{package.name} is not locked to a full git commit", hint="solve the spec again")
    return Checkout(url_of(repository, folder), commit, parse_qs(fragment).get("subdirectory", [None])[0])
