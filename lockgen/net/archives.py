"""Reading zip and tar archives from strangers: within the limits, and never onto the disk."""

from __future__ import annotations

import io
import lzma
import struct
import sys
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from typing import IO, TypeVar, cast

from lockgen.base import limits

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

T = TypeVar("T")

_ZIP_ENTRY = b"PK\x01\x02"
# RuntimeError is how zipfile refuses an encrypted member.
_DAMAGE = (
    *(zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, zstd.ZstdError, struct.error),
    *(EOFError, LookupError, ValueError, OverflowError, RuntimeError),
)


class BrokenArchive(Exception):
    """The file is what its server says it is, and that is not a readable archive."""


def reading(read: Callable[[IO[bytes]], T], file: IO[bytes]) -> T:
    """Call `read`, with all the ways in which the libraries report damage turned into BrokenArchive."""
    try:
        return read(file)
    except _DAMAGE as error:
        raise BrokenArchive(str(error)) from error
    except OSError as error:
        if error.errno:  # The decompressors raise OSError too, but with no errno.
            raise
        raise BrokenArchive(str(error)) from error


def read_member(member: IO[bytes], limit: limits.Limit) -> bytes:
    chunks, size = [], 0
    while chunk := member.read(1 << 20):
        size += len(chunk)
        limit.check(size)
        chunks.append(chunk)
    return b"".join(chunks)


def is_whole(file: IO[bytes]) -> bool:
    """Is this an archive to its last byte, rather than an error page or the start of a download?"""

    def read_through(file: IO[bytes]) -> bool:
        if _start(file).startswith(b"PK"):
            return bool(open_zip(file).infolist())
        unpacked = _decompressed(file)
        unpacked.seek(limits.UNPACKED.most)  # Stops at the end, where the checksum is verified.
        return unpacked is not file and unpacked.tell() > 0

    file.seek(0)
    try:
        return reading(read_through, file)
    except BrokenArchive:
        return False
    finally:
        file.seek(0)


def open_zip(file: IO[bytes]) -> zipfile.ZipFile:
    view = _View(file)
    view.allow(limits.DIRECTORY)
    view.entry_mark = _ZIP_ENTRY
    archive = zipfile.ZipFile(cast("IO[bytes]", view))
    view.allow(limits.UNPACKED)
    view.entry_mark = None
    limits.UNPACKED.check(sum(info.file_size for info in archive.infolist()))
    return archive


def open_in_zip(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> IO[bytes]:
    if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        # zipfile expands the others without bound.
        raise BrokenArchive(f"{info.filename[:80]} is neither stored nor deflated")
    if info.header_offset < 0:
        raise BrokenArchive(f"{info.filename[:80]} lies before the start of the file")
    return archive.open(info)


def tar_members(file: IO[bytes]) -> Iterator[tuple[str, IO[bytes]]]:
    """The regular files of a tar archive in any compression. Each can be read until the next is asked for."""
    view = _View(_decompressed(file))
    view.allow(limits.MEMBER_HEADER)
    count = described = unpacked = 0
    with tarfile.open(fileobj=cast("IO[bytes]", view), mode="r:") as tar:
        while member := tar.next():
            if member.size < 0:
                raise BrokenArchive(f"{member.name[:80]} has a negative size")
            count, unpacked = count + 1, unpacked + member.size
            # tarfile keeps every header, so their sum is bounded too.
            described += len(member.name) + len(member.linkname) + 64 * len(member.sparse or ())
            described += sum(len(key) + len(value) for key, value in member.pax_headers.items())
            limits.MEMBERS.check(count)
            limits.DIRECTORY.check(described)
            limits.UNPACKED.check(unpacked)
            view.allow(limits.UNPACKED)
            if member.isfile() and (contents := tar.extractfile(member)):
                yield member.name, contents
            view.allow(limits.MEMBER_HEADER)


def _start(file: IO[bytes]) -> bytes:
    start = file.read(6)
    file.seek(0)
    return start


def _decompressed(file: IO[bytes]) -> IO[bytes]:
    import bz2
    import gzip

    start = _start(file)
    for mark, module in ((b"\x1f\x8b", gzip), (b"BZh", bz2), (b"\xfd7zXZ", lzma), (b"\x28\xb5\x2f\xfd", zstd)):
        if start.startswith(mark):
            return cast("IO[bytes]", module.open(file, "rb"))
    return file


class _View:
    """A file that refuses a read past its allowance. zipfile and tarfile ask for whatever a header claims."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._limit = limits.UNPACKED
        self._asked = 0
        # What each entry of a directory starts with, to count them before they become objects.
        self.entry_mark: bytes | None = None

    def allow(self, limit: limits.Limit) -> None:
        self._limit, self._asked = limit, 0

    def read(self, size: int = -1) -> bytes:
        self._asked += max(size, 0)
        self._limit.check(self._asked)
        data = self._file.read(size)
        if self.entry_mark:
            limits.MEMBERS.check(data.count(self.entry_mark))
        return data

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._file.seek(offset, whence)

    def tell(self) -> int:
        return self._file.tell()

    def seekable(self) -> bool:
        return True
