"""The packages and files that a prefix's own records list.

The records are parsed here, not by rattler or the installer's code, so that their mistakes are not repeated in the
check, and so that a record which rattler would refuse still gives its list of files.
"""

from __future__ import annotations

import csv
import json
import os
from collections import Counter
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from importlib.metadata import PathDistribution
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from lockgen.base.files import digest_of
from lockgen.lock.model import Manager
from lockgen.prefix.claims import size_of
from lockgen.prefix.wheels import record_hashes

_UNREADABLE = (OSError, ValueError, KeyError, TypeError, AttributeError, IndexError, csv.Error)


@dataclass(frozen=True)
class InventoryPackage:
    """A conda package, or a distribution that no conda package owns."""

    name: str
    version: str
    manager: Manager
    # Path relative to the prefix -> size, or None where installing may have changed the size.
    files: Mapping[str, int | None]
    build: str | None = None
    sha256: str | None = None
    # By path, the SHA-256 that its records give.
    hashes: Mapping[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


@dataclass(frozen=True)
class Distribution:
    name: str
    version: str
    requires: tuple[str, ...]
    # The site-packages that holds it, relative to the prefix.
    site: str
    owner: InventoryPackage


@dataclass
class Inventory:
    prefix: Path
    packages: list[InventoryPackage] = field(default_factory=list)
    distributions: list[Distribution] = field(default_factory=list)
    # Records that could not be read, each with the cause.
    damaged: list[str] = field(default_factory=list)


def take_inventory(prefix: Path) -> Inventory:
    inventory = Inventory(prefix)
    for record in sorted(prefix.glob("conda-meta/*-*-*.json")):
        try:
            inventory.packages.append(_conda_package(json.loads(record.read_bytes())))
        except _UNREADABLE as error:
            inventory.damaged.append(f"conda-meta/{record.name} cannot be read: {error!r}")
    owners = {path: package for package in inventory.packages for path in package.files if "-info" in path}
    for folder in _metadata_folders(prefix):
        path = folder.relative_to(prefix).as_posix()
        owner = next(filter(None, (owners.get(path + end) for end in ("/METADATA", "/PKG-INFO", ""))), None)
        try:
            distribution = _distribution(folder, os.path.dirname(path), owner)  # noqa: PTH120
        except _UNREADABLE as error:
            inventory.damaged.append(f"{path} cannot be read: {error}")
            continue
        inventory.distributions.append(distribution)
        if owner is None:
            inventory.packages.append(distribution.owner)
    return inventory


def _metadata_folders(prefix: Path) -> Iterator[Path]:
    for site in sorted(prefix.glob("lib/python*/site-packages")):
        # conda's Python links lib/python3.1 to its real folder.
        if not site.parent.is_symlink():
            yield from sorted([*site.glob("*.dist-info"), *site.glob("*.egg-info")])


def _conda_package(record: dict[str, Any]) -> InventoryPackage:
    files: dict[str, int | None] = {str(path): None for path in record.get("files", ())}
    hashes = {}
    # A link script may rewrite any of its package's files.
    if not any(path.endswith("-post-link.sh") for path in files):
        for entry in record.get("paths_data", {}).get("paths", ()):
            untouched = entry.get("sha256_in_prefix") in (None, entry.get("sha256"))
            is_copy = untouched and entry.get("path_type") == "hardlink" and not entry.get("prefix_placeholder")
            if is_copy and entry["_path"] in files:
                files[entry["_path"]] = entry.get("size_in_bytes")
            digest = entry.get("sha256") if is_copy else entry.get("sha256_in_prefix")
            if digest and entry.get("path_type") == "hardlink" and entry["_path"] in files:
                hashes[entry["_path"]] = str(digest)
    return InventoryPackage(
        str(record["name"]), str(record["version"]), "conda", files, record["build"], record.get("sha256"), hashes
    )


def _distribution(folder: Path, site: str, owner: InventoryPackage | None) -> Distribution:
    source = PathDistribution(folder)
    has_metadata = folder.is_file() or any((folder / name).is_file() for name in ("METADATA", "PKG-INFO"))
    metadata = source.metadata if has_metadata else None
    if metadata is None or "Name" not in metadata or "Version" not in metadata:
        raise ValueError("it has no name or version")
    name, version = canonicalize_name(metadata["Name"]), metadata["Version"]
    if owner is None:
        rows = [] if folder.suffix == ".egg-info" else (folder / "RECORD").read_text(encoding="utf-8").splitlines()
        files = {
            os.path.normpath(f"{site}/{row[0]}"): int(row[2]) if row[2] else None for row in csv.reader(rows) if row
        }
        hashes = {os.path.normpath(f"{site}/{path}"): digest for path, digest in record_hashes(rows).items()}
        owner = InventoryPackage(name, version, "pip", files, hashes=hashes)
    return Distribution(name, version, tuple(source.requires or ()), site, owner)


def wrong_files(inventory: Inventory, *, same_size: bool = False) -> list[tuple[InventoryPackage, list[str]]]:
    """Each package with files that are missing or changed, and their faults. `same_size` skips what a size shows."""
    # Of a file that two packages claim, only one's copy can be there.
    claims = Counter(path for package in inventory.packages for path in package.files)

    def faults_of(package: InventoryPackage) -> list[str]:
        return [
            f"{path} {fault}"
            for path, size in package.files.items()
            if not same_size or (size is not None and size_of(inventory.prefix, path) == size)
            if (
                fault := _file_fault(
                    inventory.prefix / path, *((size, package.hashes.get(path)) if claims[path] == 1 else ())
                )
            )
        ]

    with ThreadPoolExecutor() as threads:
        found = zip(inventory.packages, threads.map(faults_of, inventory.packages), strict=True)
        return [(package, wrong) for package, wrong in found if wrong]


def _file_fault(file: Path, size: int | None = None, sha256: str | None = None) -> str | None:
    # Python regenerates bytecode, and container images often delete it.
    if file.suffix == ".pyc" and "__pycache__" in file.parts:
        return None
    try:
        if size not in (None, actual := file.stat().st_size):
            return f"has {actual} bytes instead of {size}"
        return "has been changed" if sha256 and digest_of(file) != sha256 else None
    except (OSError, ValueError):
        return None if size is None and file.is_symlink() else "is missing"
