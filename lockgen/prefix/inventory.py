"""Lists the packages and files in a prefix's own records, and finds the files that are missing or changed.

This is the reader for checks. It gives the sizes, hashes and requirements that an install has no need of, and it does
not use rattler, so that a record which rattler would refuse still gives its list of files.
"""

from __future__ import annotations

import json
import os
from collections import Counter
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from importlib.metadata import PathDistribution
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from lockgen.base.files import digest_of
from lockgen.lock.model import Manager
from lockgen.prefix.claims import parse_record, size_of
from lockgen.prefix.installed import site_packages_folders

_UNREADABLE = (OSError, ValueError, KeyError, TypeError, AttributeError)


@dataclass(frozen=True)
class InventoryPackage:
    """A conda package, or a distribution that no conda package owns."""

    name: str
    version: str
    manager: Manager
    # The size of each file, by its path relative to the prefix. It is None where installing may have changed it.
    files: Mapping[str, int | None]
    build: str | None = None
    sha256: str | None = None
    # The SHA-256 of each file for which the records give one.
    hashes: Mapping[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


@dataclass(frozen=True)
class Distribution:
    """A Python distribution in the prefix, with the conda package or the wheel that installed it."""

    name: str
    version: str
    requires: tuple[str, ...]
    # The site-packages that holds it, relative to the prefix.
    site: str
    owner: InventoryPackage


@dataclass
class Inventory:
    """Everything that the records in one prefix list."""

    prefix: Path
    packages: list[InventoryPackage] = field(default_factory=list)
    distributions: list[Distribution] = field(default_factory=list)
    # Records that could not be read, each with the cause.
    damaged: list[str] = field(default_factory=list)


def take_inventory(prefix: Path) -> Inventory:
    """Read every conda record and every distribution's metadata. One that is damaged is noted, and not raised."""
    inventory = Inventory(prefix)
    for record in sorted(prefix.glob("conda-meta/*-*-*.json")):
        try:
            inventory.packages.append(_conda_package(json.loads(record.read_bytes())))
        except _UNREADABLE as error:
            inventory.damaged.append(f"conda-meta/{record.name} cannot be read: {error!r}")
    owners: dict[str, InventoryPackage] = {}
    for package in inventory.packages:
        owners.update((path, package) for path in package.files if "-info" in path)
    for folder in _metadata_folders(prefix):
        path = folder.relative_to(prefix).as_posix()
        owner = owners.get(f"{path}/METADATA") or owners.get(f"{path}/PKG-INFO") or owners.get(path)
        try:
            distribution = _distribution(folder, path.rpartition("/")[0], owner)
        except _UNREADABLE as error:
            inventory.damaged.append(f"{path} cannot be read: {error}")
            continue
        inventory.distributions.append(distribution)
        if owner is None:
            inventory.packages.append(distribution.owner)
    return inventory


def _metadata_folders(prefix: Path) -> list[Path]:
    folders = []
    for site in site_packages_folders(prefix):
        folders += sorted([*site.glob("*.dist-info"), *site.glob("*.egg-info")])
    return folders


def _conda_package(record: dict[str, Any]) -> InventoryPackage:
    files: dict[str, int | None] = {str(path): None for path in record.get("files", ())}
    hashes = {}
    # A link script may rewrite any of its package's files.
    if not any(path.endswith("-post-link.sh") for path in files):
        for entry in record.get("paths_data", {}).get("paths", ()):
            if entry.get("path_type") != "hardlink" or entry["_path"] not in files:
                continue
            digest = entry.get("sha256_in_prefix")
            if digest in (None, entry.get("sha256")) and not entry.get("prefix_placeholder"):
                # The file is an exact copy of the one in the archive.
                digest = entry.get("sha256")
                files[entry["_path"]] = entry.get("size_in_bytes")
            if digest:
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
        files, hashes = {}, {}
        rows = [] if folder.suffix == ".egg-info" else parse_record((folder / "RECORD").read_bytes())
        for row in rows:
            path = os.path.normpath(f"{site}/{row.path}")
            files[path], digest = row.size, row.sha256
            if digest:
                hashes[path] = digest
        owner = InventoryPackage(name, version, "pip", files, hashes=hashes)
    # `source.requires` parses the metadata a second time, and only an egg's requires.txt needs it.
    requires = source.requires if folder.suffix == ".egg-info" else metadata.get_all("Requires-Dist")
    return Distribution(name, version, tuple(requires or ()), site, owner)


def wrong_files(inventory: Inventory, *, same_size: bool = False) -> list[tuple[InventoryPackage, list[str]]]:
    """Return each package that has missing or changed files, with a phrase such as "a.py is missing" for each file.

    With `same_size`, only the files that have their recorded size are hashed and reported.
    """
    claim_counts: Counter[str] = Counter()
    for package in inventory.packages:
        claim_counts.update(package.files.keys())

    def faults_of(package: InventoryPackage) -> list[str]:
        faults = []
        for path, size in package.files.items():
            if same_size and (size is None or size_of(inventory.prefix, path) != size):
                continue
            if claim_counts[path] == 1:
                fault = _file_fault(inventory.prefix / path, size, package.hashes.get(path))
            else:
                # When two packages claim a file, it can match the record of only one, so it only has to exist.
                fault = _file_fault(inventory.prefix / path)
            if fault:
                faults.append(f"{path} {fault}")
        return faults

    with ThreadPoolExecutor() as threads:
        found = zip(inventory.packages, threads.map(faults_of, inventory.packages), strict=True)
        return [(package, faults) for package, faults in found if faults]


def _file_fault(file: Path, size: int | None = None, sha256: str | None = None) -> str | None:
    # Python regenerates bytecode, and container images often delete it.
    if file.suffix == ".pyc" and "__pycache__" in file.parts:
        return None
    try:
        actual_size = file.stat().st_size
        if size not in (None, actual_size):
            return f"has {actual_size} bytes instead of {size}"
        return "has been changed" if sha256 and digest_of(file) != sha256 else None
    except (OSError, ValueError):
        return None if size is None and file.is_symlink() else "is missing"
