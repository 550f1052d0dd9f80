"""This module keeps the disk cache. An entry that is damaged or cannot be written is a miss, never an error."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import re
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from lockgen.base.errors import SystemFault
from lockgen.base.files import file_lock, write_atomically
from lockgen.base.settings import setting

_CHECKSUM_BYTES = 4
# The cache's folders by what they hold, without their -vN. The user may keep other things beside them.
PARTS = {
    "packages": ("files", "uv", "scratch"),
    "builds": ("builds", "built", "build-locks", "logs", "toolchains", "git", "emulator"),
    "metadata": (
        *("repodata", "subdirs", "conda-contents", "listings", "metadata", "built-metadata", "hashes", "stamps"),
        *("surveys", "sdist-scans", "recipe-refs", "defaults", "sizes", "measure"),
    ),
}


def cache_dir() -> Path:
    """Return the folder of lockgen's cache, which may not exist yet."""
    if folder := setting("LOCKGEN_CACHE_DIR"):
        return Path(folder).expanduser().absolute()
    import platformdirs

    return platformdirs.user_cache_path("lockgen")


def cache_folder(name: str) -> Path:
    """Return one of the cache's folders. It must be in `PARTS`, so that pruning knows of it."""
    assert _part_of(name), f"{name} is not a part of the cache"
    return cache_dir() / name


def folders_of(part: str) -> list[Path]:
    """List the folders of one part of the cache, including those of earlier layouts."""
    return [folder for folder in cache_dir().glob("*") if _part_of(folder.name) == part]


def _part_of(folder: str) -> str | None:
    return next((part for part, names in PARTS.items() if re.sub(r"-v\d+$", "", folder) in names), None)


def lock_cache(*, exclusive: bool = False, on_wait: Callable[[], None] = lambda: None) -> contextlib.ExitStack:
    """Lock the cache until the result is closed. Its users share the lock, so that pruning can wait for them.

    A read-only cache cannot be locked, and needs no lock.
    """
    held = contextlib.ExitStack()
    with contextlib.suppress(OSError):
        cache_dir().mkdir(parents=True, exist_ok=True)
        held.enter_context(file_lock(cache_dir() / ".in-use", shared=not exclusive, on_wait=on_wait))
    return held


def is_read_only(folder: Path) -> bool:
    """Return whether the folder exists and this user cannot write to it."""
    return folder.is_dir() and not os.access(folder, os.W_OK)


class Bucket:
    """A bucket is a folder of the cache that stores JSON values or bytes by key.

    Its name ends in a version, which must be raised when the format of its entries changes.
    """

    def __init__(self, name: str) -> None:
        self._folder = str(cache_folder(name))

    def path(self, key: str) -> str:
        """Return the file of an entry. It is a string, because making a Path takes as long as reading a small entry."""
        digest = hashlib.sha256(key.encode()).hexdigest()
        return f"{self._folder}/{digest[:2]}/{digest[2:]}"

    def get(self, key: str) -> Any:
        """Return the JSON value stored under the key, or None."""
        data = self.get_bytes(key)
        return None if data is None else json.loads(data.decode())

    def put(self, key: str, value: object) -> None:
        """Store a JSON value under the key."""
        self.put_bytes(key, json.dumps(value).encode())

    def get_bytes(self, key: str) -> bytes | None:
        """Return the bytes stored under the key, or None."""
        try:
            with open(self.path(key), "rb", buffering=0) as file:  # noqa: PTH123
                checksum, data = file.read(_CHECKSUM_BYTES), file.readall()
        except OSError:
            return None
        return data if checksum == _checksum(key, data) else None

    def put_bytes(self, key: str, data: bytes) -> None:
        """Store bytes under the key. A failure to write is ignored."""
        path = Path(self.path(key))
        with contextlib.suppress(OSError, SystemFault):
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically({path: _checksum(key, data) + data}, durable=False)


def _checksum(key: str, data: bytes) -> bytes:
    """Return a checksum that covers the key too, so that neither a file of zeros nor another entry's data passes."""
    return zlib.crc32(data, zlib.crc32(key.encode())).to_bytes(_CHECKSUM_BYTES)
