"""Reads which packages a prefix holds, so that an install knows what to keep and which files to delete.

It reads conda's records and Python's, whichever tool wrote them. A damaged record still gives a package to replace.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from packaging.utils import canonicalize_name

from lockgen.prefix.claims import parse_record, site_packages, size_of, stays_inside


@dataclass(frozen=True)
class Installed:
    """A conda package or a wheel in a prefix. Its paths are relative to the prefix."""

    prefix: Path
    manager: str
    name: str
    version: str
    # The path of its conda record or of its .dist-info folder.
    record: str
    files: frozenset[str]
    # The hashes of the package's archive, which only a conda record states.
    hashes: tuple[str, ...] = ()
    # The site-packages that it was installed into, if that place depends on the version of Python.
    site: str | None = None

    @property
    def key(self) -> str:
        """The same key that `key_of` gives for the locked package."""
        return f"{self.manager}:{self.name}"

    @cached_property
    def sizes(self) -> dict[str, int | None]:
        """The size of each file, or None if it is missing. Bytecode and conda's record change in ordinary use."""
        paths = [path for path in self.files if not path.endswith(".pyc") and path != self.record]
        return {path: size_of(self.prefix, path) for path in sorted(paths)}

    @property
    def signature(self) -> str:
        """A digest that changes when one of the files goes missing or changes its size."""
        return hashlib.sha256(json.dumps(self.sizes).encode()).hexdigest()[:32]


def read_installed(prefix: Path, wheel_records: Iterable[str] = ()) -> list[Installed]:
    """List the conda packages in a prefix, and then the wheels.

    A .dist-info folder among a conda package's files belongs to that package, unless it is in `wheel_records`.
    """
    conda = read_conda_packages(prefix)
    conda_files = frozenset().union(*(package.files for package in conda))
    known_wheels = set(wheel_records)
    wheels = [
        read_distribution(prefix, record)
        for record in distribution_folders(prefix)
        if record in known_wheels or f"{record}/METADATA" not in conda_files
    ]
    return [*conda, *wheels]


def read_conda_packages(prefix: Path, except_records: Iterable[str] = ()) -> list[Installed]:
    """List the conda packages in a prefix, apart from those whose records are named."""
    site = ""
    for python in prefix.glob("conda-meta/python-[0-9]*-*.json"):
        name, version, build = python.stem.rsplit("-", 2)
        if name == "python":
            site = site_packages(version, build)
    records = {f"conda-meta/{path.name}" for path in prefix.glob("conda-meta/*.json")}
    return [_read_conda_package(prefix, record, site) for record in sorted(records.difference(except_records))]


def _read_conda_package(prefix: Path, record: str, site: str) -> Installed:
    try:
        fields = json.loads((prefix / record).read_bytes())
        # When two packages have the same file, rattler moves one copy aside. Its first path is still claimed.
        entries = (fields.get("paths_data") or {}).get("paths", ())
        moved = [entry["original_path"] for entry in entries if entry.get("original_path")]
        return Installed(
            prefix,
            "conda",
            str(fields["name"]),
            str(fields["version"]),
            record,
            files=frozenset(filter(stays_inside, [*fields["files"], *moved, record])),
            hashes=tuple(filter(None, (fields.get("sha256"), fields.get("md5")))),
            site=site if fields.get("noarch") == "python" else None,
        )
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        name, version, *_ = *Path(record).stem.rsplit("-", 2), ""
        return Installed(prefix, "conda", name, version, record, frozenset([record]))


def site_packages_folders(prefix: Path) -> list[Path]:
    """List the prefix's site-packages folders, without the link that conda's Python has at lib/python3.1."""
    return [site for site in sorted(prefix.glob("lib/python*/site-packages")) if not site.parent.is_symlink()]


def distribution_folders(prefix: Path) -> list[str]:
    """List the .dist-info folders in a prefix, relative to the prefix."""
    folders = []
    for site in site_packages_folders(prefix):
        relative = site.relative_to(prefix)
        folders += [f"{relative}/{folder.name}" for folder in site.glob("*.dist-info")]
    return sorted(folders)


def distribution_name(record: str) -> str:
    """Return the normalised name of the distribution that a .dist-info folder belongs to."""
    return canonicalize_name(Path(record).stem.rpartition("-")[0])


def read_distribution(prefix: Path, record: str) -> Installed:
    """Read the distribution with this .dist-info folder. Without a readable RECORD, it has only that folder's files."""
    folder, site = prefix / record, record.rpartition("/")[0]
    files = {record}
    for parent, _, names in os.walk(folder):
        files.update(f"{parent}/{name}".removeprefix(f"{prefix}/") for name in names)
    with contextlib.suppress(OSError, ValueError):
        for row in parse_record((folder / "RECORD").read_bytes()):
            if not row.path.startswith("/"):
                files.add(os.path.normpath(f"{site}/{row.path}"))
    version = folder.stem.rpartition("-")[2]
    inside = frozenset(filter(stays_inside, files))
    return Installed(prefix, "pip", distribution_name(record), version, record, inside, site=site)
