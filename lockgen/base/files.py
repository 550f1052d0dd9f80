"""This module reads text as people save it, writes files so that a kill loses nothing, and locks files."""

from __future__ import annotations

import contextlib
import hashlib
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from lockgen.base import limits
from lockgen.base.errors import InputError, SystemFault


def read_bytes(path: Path, limit: limits.Limit) -> bytes:
    """Return a file's contents, or raise LimitError if they exceed `limit`."""
    data = bytearray()
    # A pipe or a device reports no size, so the limit is checked while reading.
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            data += chunk
            limit.check(len(data), path)
    return bytes(data)


def decode(data: bytes, errors: str = "strict") -> str:
    """Return a file's text. It is UTF-8, unless a byte-order mark says UTF-16."""
    import webencodings

    return str(webencodings.decode(data, webencodings.UTF8, errors)[0])


def read_text(path: Path, limit: limits.Limit = limits.DOCUMENT) -> str:
    """Return a user's file as text with LF line ends."""
    try:
        data = read_bytes(path, limit)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from error
    try:
        text = decode(data)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}:{line}: this is not UTF-8 text", hint="save the file as UTF-8") from error
    if "\0" in text:
        raise InputError(f"{path}: this is not UTF-8 text: it has NUL bytes", hint="save the file as UTF-8")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def digest_of(path: Path, algorithm: str = "sha256") -> str:
    """Return the hash of a file in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.new(algorithm, usedforsecurity=False)).hexdigest()


def temporary_beside(path: Path) -> Path:
    """Return an unused hidden name in the folder of `path`, so that renaming it to `path` is atomic."""
    return path.with_name(f".{path.name}.{os.urandom(6).hex()}.tmp")


def write_atomically(contents: Mapping[Path, bytes], *, durable: bool = True) -> None:
    """Write several files, replacing none of them until all are written.

    Without `durable`, the data is not flushed to disk, which is faster but may not survive a power cut.
    """
    staged: dict[Path, Path] = {}
    path = None
    try:
        for path, data in contents.items():
            real = path.resolve()  # Write through a symbolic link instead of replacing it.
            staged[real] = temporary_beside(real)
            with staged[real].open("xb") as file:
                file.write(data)
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
            if real.exists():
                staged[real].chmod(real.stat().st_mode)
        for path, temporary in staged.items():
            temporary.replace(path)
    except OSError as error:
        raise SystemFault(f"{path}: cannot be written: {error.strerror}") from error
    finally:
        for temporary in staged.values():
            temporary.unlink(missing_ok=True)


@contextlib.contextmanager
def file_lock(
    path: Path, *, shared: bool = False, wait: bool = True, on_wait: Callable[[], None] = lambda: None
) -> Iterator[int]:
    """Lock a folder or a file against other threads and processes, and yield the descriptor that holds the lock.

    A file is created if it is missing. If someone else holds the lock, `on_wait` is called before waiting for it;
    without `wait`, BlockingIOError is raised instead. Windows has no such locks, so nothing is locked there.
    """
    only_reads = path.is_dir() or (shared and path.exists())
    descriptor = os.open(path, os.O_RDONLY if only_reads else os.O_RDWR | os.O_CREAT, 0o666)
    try:
        if sys.platform != "win32":
            import fcntl

            kind = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
            try:
                fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
            except BlockingIOError:
                if not wait:
                    raise
                on_wait()
                fcntl.flock(descriptor, kind)
        yield descriptor
    finally:
        os.close(descriptor)
