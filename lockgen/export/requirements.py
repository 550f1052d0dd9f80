"""The packages that are not conda's, as lines of a requirements file."""

from __future__ import annotations

import re
from collections.abc import Iterable

from lockgen.base.errors import InputError
from lockgen.export.addresses import checkout_of, url_of
from lockgen.export.model import Subject
from lockgen.lock.model import LockedPackage


def is_hashed(package: LockedPackage) -> bool:
    return package.kind in ("wheel", "sdist") and package.sha256 is not None


def requirement(subject: Subject, package: LockedPackage, *, hashed: bool) -> str:
    """By URL, so that no index is asked and none can offer another file."""
    if package.kind == "git":
        return f"{package.name} @ {checkout_of(package, subject.folder)}"
    url = url_of(package.url, subject.folder)
    if package.editable:
        return f"-e {url}"
    if not is_hashed(package):
        return f"{package.name} @ {url}"
    # pip-sync knows an installed file by the fragment; pip's hash-checking mode wants the option.
    return f"{package.name} @ {url}#sha256={package.sha256}" + (f" --hash=sha256:{package.sha256}" if hashed else "")


def conda_distributions(packages: Iterable[LockedPackage]) -> list[str]:
    names = sorted({name for package in packages for name in package.provides})
    for name in names:
        if not re.fullmatch(r"[a-z0-9][a-z0-9-]*", name):
            raise InputError(f'the lock says that a conda package provides "{name}", which is not a valid name')
    return names
