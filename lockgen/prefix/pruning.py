"""Measuring the cache, and deleting from it what no environment on this machine uses.

An environment's files are hard links or copies, never symbolic links into the cache, so it outlives any pruning.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

from lockgen.net.cache import cache_dir, lock_cache
from lockgen.prefix.state import read_state
from lockgen.prefix.wheels import forget_unpacked

# The cache's folders by what they hold, without their -vN. The user may keep other things beside them.
_PARTS = {
    "packages": ("files", "uv", "scratch"),
    "builds": ("builds", "built", "build-locks", "logs", "toolchains", "git", "emulator"),
    "metadata": (
        *("repodata", "subdirs", "conda-contents", "listings", "metadata", "built-metadata", "hashes", "stamps"),
        *("surveys", "recipe-refs", "defaults", "sizes", "measure"),
    ),
}


def register_prefix(prefix: Path) -> None:
    """So that pruning knows whose packages to keep."""
    path = os.fsencode(prefix.resolve())
    note = cache_dir() / "prefixes" / hashlib.sha256(path).hexdigest()[:32]
    with contextlib.suppress(OSError):
        if not note.exists():
            note.parent.mkdir(parents=True, exist_ok=True)
            note.write_bytes(path)


def _folders(part: str) -> list[Path]:
    return [folder for folder in cache_dir().glob("*") if re.sub(r"-v\d+$", "", folder.name) in _PARTS[part]]


def cache_sizes() -> dict[str, int]:
    """In bytes, with a file that has several names counted once."""
    seen: set[int] = set()

    def sizes(folder: Path) -> Iterator[int]:
        for parent, _, names in os.walk(folder):
            for name in names:
                with contextlib.suppress(OSError):
                    status = os.lstat(f"{parent}/{name}")
                    if status.st_ino not in seen:
                        seen.add(status.st_ino)
                        yield status.st_size

    return {part: sum(size for folder in _folders(part) for size in sizes(folder)) for part in _PARTS}


def prune(*, everything: bool, waiting: Callable[[], None]) -> int:
    """Returns the bytes by which the cache shrank. It first waits for every command that uses the cache."""
    with lock_cache(exclusive=True, on_wait=waiting):
        before = sum(cache_sizes().values())
        if everything:
            doomed = [folder for part in _PARTS for folder in _folders(part)]
        else:
            used = _used()
            doomed = [entry for entry in cache_dir().glob("files-v*/*") if entry.name not in used]
            if wheels := {wheel.name.partition("-")[0] for entry in doomed for wheel in entry.glob("*.whl")}:
                forget_unpacked(sorted(wheels))
            doomed += cache_dir().glob("scratch/*")
        for folder in doomed:
            # Its stamp goes first, so that a kill cannot leave half an entry that looks whole.
            (folder / ".checked").unlink(missing_ok=True)
            shutil.rmtree(folder)
        return before - sum(cache_sizes().values())


def _used() -> set[str]:
    used: set[str] = set()
    for note in cache_dir().glob("prefixes/*"):
        receipts = read_state(Path(os.fsdecode(note.read_bytes()))).receipts
        used.update(receipt.identity for receipt in receipts.values())
        if not receipts:
            note.unlink()
    return used
