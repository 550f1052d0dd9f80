"""Measures the cache, and deletes from it what no environment on this machine uses.

An environment's files are hard links or copies, never symbolic links into the cache, so pruning cannot break one.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import shutil
import zipfile
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path

from lockgen.base.errors import LockgenError
from lockgen.base.files import file_lock
from lockgen.base.settings import number_setting
from lockgen.net.cache import PARTS, cache_dir, folders_of, lock_cache
from lockgen.prefix.claims import modified_ns
from lockgen.prefix.state import read_state
from lockgen.prefix.store import FILES_FOLDER, LOCK_FILE, STAMP_FILE, TRIAL_MARK, cache_entry
from lockgen.prefix.wheels import forget_unpacked

_TRIALS_LOCK = ".trials-installing"
_DEFAULT_TRIAL_MEGABYTES = 10_000


def register_prefix(prefix: Path) -> None:
    """Note the prefix's path in the cache, so that pruning keeps the packages that it uses."""
    path = os.fsencode(prefix.resolve())
    note = cache_dir() / "prefixes" / hashlib.sha256(path).hexdigest()[:32]
    with contextlib.suppress(OSError):
        if not note.exists():
            note.parent.mkdir(parents=True, exist_ok=True)
            note.write_bytes(path)


def _hashes_by_registration() -> dict[Path, set[str]]:
    """Return the hashes of the packages in each registered prefix, by the note that registers it."""
    found = {}
    for note in cache_dir().glob("prefixes/[0-9a-f]*"):
        receipts = read_state(Path(os.fsdecode(note.read_bytes()))).receipts
        found[note] = {receipt.identity for receipt in receipts.values()}
    return found


def _bytes_in(folders: Iterable[Path], counted_inodes: set[int]) -> int:
    total = 0
    for folder in folders:
        for parent, _, names in os.walk(folder):
            for name in names:
                with contextlib.suppress(OSError):
                    status = os.lstat(f"{parent}/{name}")
                    if status.st_ino not in counted_inodes:
                        counted_inodes.add(status.st_ino)
                        total += status.st_size
    return total


def cache_sizes() -> dict[str, int]:
    """Return the size in bytes of each part of the cache. A file with several hard links is counted once."""
    counted_inodes: set[int] = set()
    return {part: _bytes_in(folders_of(part), counted_inodes) for part in PARTS}


def prune(*, everything: bool, waiting: Callable[[], None]) -> int:
    """Delete the packages that no environment uses, or `everything`, and return how many bytes that freed.

    It first waits for every command that uses the cache, and calls `waiting` if there is one.
    """
    with lock_cache(exclusive=True, on_wait=waiting):
        before = sum(cache_sizes().values())
        unwanted: list[Path] = []
        if everything:
            for part in PARTS:
                unwanted += folders_of(part)
        else:
            used: set[str] = set()
            for note, hashes in _hashes_by_registration().items():
                used |= hashes
                if not hashes:
                    note.unlink()
            unwanted += [entry for entry in cache_dir().glob("files-v*/*") if entry.name not in used]
            _forget_unpacked_wheels(_wheels_in(unwanted))
            unwanted += cache_dir().glob("scratch/*")
        # Finder and editors leave files of their own among the folders.
        for folder in filter(Path.is_dir, unwanted):
            # The stamp goes first, so that a kill cannot leave half an entry that looks whole.
            (folder / STAMP_FILE).unlink(missing_ok=True)
            shutil.rmtree(folder)
        return before - sum(cache_sizes().values())


def _wheels_in(entries: Iterable[Path]) -> list[Path]:
    return [wheel for entry in entries for wheel in entry.glob("*.whl")]


def _forget_unpacked_wheels(wheels: Collection[Path]) -> None:
    if wheels:
        forget_unpacked(sorted({wheel.name.partition("-")[0] for wheel in wheels}))


@contextlib.contextmanager
def installing_trial(hashes: Iterable[str]) -> Iterator[None]:
    """Keep other proofs from deleting cached files while a trial installs the packages with these hashes.

    Afterwards those packages count as just used, and `limit_trial_files` is applied.
    """
    with contextlib.ExitStack() as stack:
        # A read-only cache cannot be locked, and nothing is deleted from it.
        with contextlib.suppress(OSError):
            cache_dir().mkdir(parents=True, exist_ok=True)
            stack.enter_context(file_lock(cache_dir() / _TRIALS_LOCK, shared=True))
        yield
        for digest in hashes:
            with contextlib.suppress(OSError):
                os.utime(cache_dir() / FILES_FOLDER / digest / TRIAL_MARK)
    limit_trial_files()


def limit_trial_files() -> None:
    """If the packages that only trials have used take more room than the setting allows, delete the least recent.

    Those that an environment holds now are kept. While another proof is installing a trial this does nothing, since
    that proof applies the limit when it has finished.
    """
    limit = number_setting("LOCKGEN_TRIAL_CACHE_MB", _DEFAULT_TRIAL_MEGABYTES) * 10**6
    # The cache only saves time, so a failure to tidy it must not end a proof.
    with (
        contextlib.suppress(OSError, LockgenError),
        lock_cache(),
        file_lock(cache_dir() / _TRIALS_LOCK, wait=False),
    ):
        sizes = {mark.parent: _trial_entry_size(mark) for mark in _trial_marks()}
        total = sum(sizes.values())
        if total <= limit:
            return
        used = set().union(*_hashes_by_registration().values())
        deleted_wheels = []
        for entry, size in sizes.items():
            # uv can only forget all releases of a name at once, so free enough that this is seldom needed.
            if total <= limit * 0.75:
                break
            wheels = _wheels_in([entry])
            if entry.name not in used and _empty_trial_entry(entry):
                deleted_wheels += wheels
                total -= size
        _forget_unpacked_wheels(deleted_wheels)


def _trial_marks() -> list[Path]:
    """List the marks of the packages that only trials have used, the least recently used first."""
    last_used = {}
    # This runs after every trial, and `Path.glob` is slow on thousands of folders.
    for entry in os.scandir(cache_dir() / FILES_FOLDER):
        mark = f"{entry.path}/{TRIAL_MARK}"
        used_ns = modified_ns(mark)
        if used_ns is not None:
            last_used[Path(mark)] = used_ns
    return sorted(last_used, key=last_used.__getitem__)


def _trial_entry_size(mark: Path) -> int:
    """Return the bytes that a package takes, packed and unpacked. The mark remembers the answer."""
    status, remembered = mark.stat(), mark.read_bytes()
    if remembered.isdigit():
        return int(remembered)
    size = _bytes_in([mark.parent], set())
    # A conda package is unpacked in its own folder, and a wheel in uv's.
    for wheel in _wheels_in([mark.parent]):
        with contextlib.suppress(zipfile.BadZipFile), zipfile.ZipFile(wheel) as archive:
            size += sum(member.file_size for member in archive.infolist())
    # This mode does not create the mark again if a real install has just removed it.
    with mark.open("r+b") as file:
        file.write(str(size).encode())
        file.truncate()
    os.utime(mark, ns=(status.st_atime_ns, status.st_mtime_ns))
    return size


def _empty_trial_entry(entry: Path) -> bool:
    """Delete a package unless a real install has begun to use it, and tell whether it was deleted.

    Such an install removes the mark under the same lock. The lock's file stays, since others may be waiting on it.
    """
    with cache_entry(entry):
        if not (entry / TRIAL_MARK).exists():
            return False
        (entry / STAMP_FILE).unlink(missing_ok=True)
        for path in list(entry.iterdir()):
            if path.is_dir():
                shutil.rmtree(path)
            elif path.name not in (LOCK_FILE, TRIAL_MARK):
                path.unlink()
        (entry / TRIAL_MARK).unlink()
    return True
