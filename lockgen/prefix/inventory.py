"""The packages and files that a prefix's own records list.

The records are parsed here, not by rattler or the installer's code, so that their mistakes are not repeated in the
check, and so that a record which rattler would refuse still gives its list of files.
"""

from __future__ import annotations

import csv
import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from importlib.metadata import PathDistribution
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from lockgen.lock.model import Manager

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
    # A link script may rewrite any of its package's files.
    if not any(path.endswith("-post-link.sh") for path in files):
        for entry in record.get("paths_data", {}).get("paths", ()):
            untouched = entry.get("sha256_in_prefix") in (None, entry.get("sha256"))
            is_copy = untouched and entry.get("path_type") == "hardlink" and not entry.get("prefix_placeholder")
            if is_copy and entry["_path"] in files:
                files[entry["_path"]] = entry.get("size_in_bytes")
    return InventoryPackage(
        str(record["name"]), str(record["version"]), "conda", files, record["build"], record.get("sha256")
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
        owner = InventoryPackage(name, version, "pip", files)
    return Distribution(name, version, tuple(source.requires or ()), site, owner)
