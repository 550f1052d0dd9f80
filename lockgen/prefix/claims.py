"""The files that a package puts into a prefix."""

from __future__ import annotations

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
    """What a file will hold, as far as that is known before it is installed."""

    # Its hash, or the function that an entry point calls.
    content: str | None = None
    size: int | None = None
    # From a wheel's zip directory, which unlike its RECORD is never stale.
    crc: int | None = None
    # The text that stands for the prefix in a conda package's file, and whether the file is a binary.
    placeholder: str = ""
    is_binary: bool = False


@dataclass(frozen=True)
class Artifact:
    """A locked package as a checked local file that needs no more building."""

    package: LockedPackage
    file: Path
    sha256: str
    # By path in the prefix.
    claims: Mapping[str, Claim]


def key_of(package: LockedPackage) -> str:
    return f"{package.manager}:{package.name}"


def site_packages(python_version: str, build: str) -> str:
    free_threaded = "t" if re.search(r"cp\d+t$", build) else ""
    return f"lib/python{minor_of(python_version)}{free_threaded}/site-packages"


def site_packages_of(locked: LockedTarget) -> str | None:
    python = locked.conda_package("python")
    return site_packages(python.version, python.build) if python else None


def stays_inside(path: str) -> bool:
    return bool(path) and not path.startswith("/") and "\0" not in path and ".." not in path.split("/")


def member_path(path: str, archive: Path) -> str:
    if not stays_inside(path):
        raise InputError(f'{archive.name} holds "{path}", which would land outside the environment')
    return os.path.normpath(path)


def entry_point_claim(line: str, archive: Path) -> tuple[str, Claim]:
    """The script that "name = module:function" stands for."""
    name, _, function = line.partition("=")
    return f"bin/{member_path(name.strip(), archive)}", Claim(function.replace(" ", ""))


def size_of(folder: Path, path: str) -> int | None:
    """None if the file is missing. This runs for every file of an environment, so it builds no Path."""
    try:
        return os.lstat(f"{folder}/{path}").st_size
    except OSError:
        return None
