"""Describes the files that a package will put into a prefix. The package is said to claim those paths."""

from __future__ import annotations

import base64
import csv
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from lockgen.base.errors import InputError
from lockgen.lock.model import LockedPackage, LockedTarget
from lockgen.spec.interpreter import minor_of


class Claim(NamedTuple):
    """What one file will hold, as far as that is known before it is installed."""

    # The file's SHA-256 or, for an entry point, the function that it calls.
    content: str | None = None
    # The size and the CRC come from a wheel's zip directory, which unlike its RECORD is never out of date.
    size: int | None = None
    crc: int | None = None
    # The text that stands for the prefix in a conda package's file, and whether that file is a binary.
    placeholder: str = ""
    is_binary: bool = False


@dataclass(frozen=True)
class Artifact:
    """A locked package as a local file that has been checked and needs no more building."""

    package: LockedPackage
    file: Path
    sha256: str
    # The keys are paths relative to the prefix.
    claims: Mapping[str, Claim]


class RecordRow(NamedTuple):
    """One line of a RECORD file. Its path is relative to site-packages."""

    path: str
    encoded_hash: str
    size: int | None

    @property
    def sha256(self) -> str | None:
        """The SHA-256 in hexadecimal, or None if the line has none. A malformed hash raises ValueError."""
        algorithm, _, digest = self.encoded_hash.partition("=")
        return base64.urlsafe_b64decode(digest + "==").hex() if algorithm == "sha256" else None


def parse_record(data: bytes) -> list[RecordRow]:
    """Parse the RECORD of a wheel or of an installed distribution, or raise ValueError.

    Blank lines and missing columns are accepted, as pip accepts them. pypa/installer's parser refuses both.
    """
    rows = []
    try:
        for columns in csv.reader(data.decode().splitlines()):
            if columns:
                path, encoded_hash, size, *_ = *columns, "", ""
                rows.append(RecordRow(path, encoded_hash, int(size) if size.isdecimal() else None))
    except csv.Error as error:
        raise ValueError(f"its RECORD is malformed: {error}") from error
    return rows


def key_of(package: LockedPackage) -> str:
    """Return a name that tells a conda package from a wheel of the same name, such as "pip:jax"."""
    return f"{package.manager}:{package.name}"


def site_packages(python_version: str, build: str) -> str:
    """Return the path of site-packages, relative to the prefix, for this version and build of conda's Python."""
    free_threaded = "t" if re.search(r"cp\d+t$", build) else ""
    return f"lib/python{minor_of(python_version)}{free_threaded}/site-packages"


def site_packages_of(locked: LockedTarget) -> str | None:
    """Return the path of the target's site-packages, relative to the prefix, or None if it has no Python."""
    python = locked.conda_package("python")
    return site_packages(python.version, python.build) if python else None


def stays_inside(path: str) -> bool:
    """Tell whether a path is relative and cannot climb out of the folder that it starts from."""
    if not path or path[0] == "/" or "\0" in path:
        return False
    return ".." not in path or ".." not in path.split("/")


def member_path(path: str, archive: Path) -> str:
    """Normalise the path of an archive's member. Raise InputError if it would land outside the environment."""
    if not stays_inside(path):
        raise InputError(f'{archive.name} holds "{path}", which would land outside the environment')
    return os.path.normpath(path)


def entry_point_claim(line: str, archive: Path) -> tuple[str, Claim]:
    """Return the path and the claim of the script that a line such as "name = module:function" creates."""
    name, _, function = line.partition("=")
    return f"bin/{member_path(name.strip(), archive)}", Claim(function.replace(" ", ""))


def modified_ns(path: str | Path) -> int | None:
    """Return when a file was last written, or None if it is missing."""
    try:
        return os.lstat(path).st_mtime_ns
    except OSError:
        return None


def size_of(folder: Path, path: str) -> int | None:
    """Return a file's size, or None if it is missing. It is called for every file, so it builds no Path."""
    try:
        return os.lstat(f"{folder}/{path}").st_size
    except OSError:
        return None
