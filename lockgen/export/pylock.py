"""Exports a `pylock.toml` (PEP 751), which holds every package that does not come from conda."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import tomlkit
from packaging.pylock import Pylock, PylockValidationError
from packaging.utils import InvalidSdistFilename, parse_sdist_filename

from lockgen.base.errors import InputError
from lockgen.base.locations import is_url
from lockgen.export import limits
from lockgen.export.model import Export, Exported, header
from lockgen.export.requirements import checkout_of, conda_distributions, url_of
from lockgen.lock.model import LockedPackage
from lockgen.spec.interpreter import marker_environment, minor_of

FILE = "pylock.toml"


def export_pylock(subject: Exported) -> Export:
    """Export the target's wheels, sdists and projects as a `pylock.toml`."""
    locked = subject.locked
    if locked.python is None:
        raise InputError(f"{locked.target.name} has no Python, so there is nothing for a {FILE} to hold")
    packages = subject.of_kind("wheel", "sdist", "git", "path")
    markers = marker_environment(locked.target, locked.python)
    document = {
        "lock-version": "1.0",
        "created-by": "lockgen",
        "requires-python": f"=={minor_of(locked.python)}.*",
        "environments": [" and ".join(f"{key} == '{markers[key]}'" for key in ("sys_platform", "platform_machine"))],
        "packages": [_entry(subject, package) for package in packages],
    }
    try:
        Pylock.from_dict(document)
    except PylockValidationError as error:
        raise InputError(f"this lock makes no valid {FILE}: {error}") from error
    conda = subject.of_kind("conda", "recipe")
    provided = conda_distributions(conda)
    caveats = [
        f"{FILE} holds no conda package, and this target has {len(conda)}"
        + (f", which provide {limits.named(provided)}" if provided else "")
        + ": install it on top of the explicit export's explicit.txt, and never with a sync, which would remove them",
        *limits.variables(locked.env),
        *limits.builds(packages),
    ]
    commands = [f"uv pip install --python ENV/bin/python -r {FILE}"]
    return Export({FILE: header(subject, commands, caveats, {}) + tomlkit.dumps(document)}, commands, caveats)


def _entry(subject: Exported, package: LockedPackage) -> dict[str, Any]:
    entry: dict[str, Any] = {"name": package.name}
    # The format forbids a version for a source tree, because building the tree may give a different version.
    if package.kind == "git":
        checkout = checkout_of(package, subject.folder)
        inside = {"subdirectory": checkout.subdirectory} if checkout.subdirectory else {}
        return {**entry, "vcs": {"type": "git", "url": checkout.repository, "commit-id": checkout.commit, **inside}}
    place = _location_fields(subject, package.url)
    if package.kind == "path":
        return {**entry, "directory": {**place, "editable": package.editable}}
    entry["version"] = package.version
    if package.requires_python:
        entry["requires-python"] = package.requires_python
    hashes = tomlkit.inline_table()
    hashes.update({name: value for name, value in (("sha256", package.sha256), ("md5", package.md5)) if value})
    file = {"name": package.file_name, **place, "hashes": hashes}
    if package.kind == "wheel":
        return {**entry, "wheels": [file]}
    try:
        is_sdist = parse_sdist_filename(package.file_name)[0] == package.name
    except InvalidSdistFilename:
        is_sdist = False
    return {**entry, "sdist": file} if is_sdist else {**entry, "archive": {**place, "hashes": hashes}}


def _location_fields(subject: Exported, location: str) -> dict[str, str]:
    if is_url(location):
        return {"url": url_of(location, subject.folder)}
    return {
        "path": Path(os.path.relpath(subject.folder.resolve() / location, subject.destination.resolve())).as_posix()
    }
