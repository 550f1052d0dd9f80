"""This module stores finished builds by their keys. A build gets its folder only after it is checked and tested."""

from __future__ import annotations

import contextlib
import json
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from lockgen.base.files import digest_of
from lockgen.lock.model import LockedPackage
from lockgen.net.cache import cache_folder
from lockgen.prefix.store import cache_entry

_RECORD = "build.json"


@dataclass(frozen=True)
class Built:
    """This record describes a conda package that was built from a recipe."""

    file: Path
    sha256: str
    # The subdirectory is "noarch" or the platform.
    subdir: str
    # The built package declares these match specs and these PEP 508 requirements.
    depends: tuple[str, ...]
    requires: tuple[str, ...]

    @property
    def record(self) -> Path:
        """Return the path of the JSON file that describes the build and lists its toolchain."""
        return self.file.with_name(_RECORD)


def _folder(package: LockedPackage) -> Path:
    return cache_folder("builds-v1") / str(package.sha256)


def log_path(package: LockedPackage) -> Path:
    """Return where the log of a package's build is written."""
    return cache_folder("logs") / f"{package.name}-{str(package.sha256)[:10]}.log"


@contextlib.contextmanager
def exclusively(package: LockedPackage) -> Iterator[None]:
    """Lock one build, so that another process that wants it waits and then finds it in the cache."""
    with cache_entry(cache_folder("build-locks") / str(package.sha256)):
        yield


def find(package: LockedPackage) -> Built | None:
    """Return the cached build of a package, or None if it is missing or damaged."""
    folder = _folder(package)
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        record = json.loads((folder / _RECORD).read_bytes())
        file = folder / package.file_name
        if digest_of(file) == record["sha256"]:
            return Built(file, record["sha256"], record["subdir"], tuple(record["depends"]), tuple(record["requires"]))
    return None


def store(package: LockedPackage, built: Built, details: Mapping[str, object]) -> Built:
    """Copy a build into the cache with `details` added to its record, and return the cached copy."""
    folder = _folder(package)
    partial = folder.with_name(f".{folder.name}")
    record = {key: value for key, value in vars(built).items() if key != "file"}
    try:
        for old in (partial, folder):
            shutil.rmtree(old, ignore_errors=True)
        partial.mkdir(parents=True)
        # The file's mode is not copied, because rattler-build lets only the owner read it.
        shutil.copyfile(built.file, partial / package.file_name)
        (partial / _RECORD).write_text(json.dumps({**record, **details}, indent=2) + "\n", encoding="utf-8")
        partial.rename(folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    return Built(folder / package.file_name, built.sha256, built.subdir, built.depends, built.requires)
