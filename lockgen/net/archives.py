"""This module reads untrusted zip and tar archives within lockgen's limits, and never unpacks them to disk."""

from __future__ import annotations

import datetime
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
_GZIP_MARK = b"\x1f\x8b"
# For reproducible builds, tools write a fixed time: 1970 or 1980, 2010 (Bazel), 2016 (flit, Poetry) or 2020 (Hatch).
_LAST_PLACEHOLDER_YEAR = 2010
_PLACEHOLDER_DAYS = ("2016-01-01", "2020-02-02")
# RuntimeError is how zipfile refuses an encrypted member.
_DAMAGE_ERRORS = (
    *(zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, zstd.ZstdError, struct.error),
    *(EOFError, LookupError, ValueError, OverflowError, RuntimeError),
)


class BrokenArchive(Exception):
    """The file arrived intact, but it is not a readable archive."""


def read_or_refuse(read: Callable[[IO[bytes]], T], file: IO[bytes]) -> T:
    """Return `read(file)`, and turn every error by which the libraries report damage into BrokenArchive."""
    try:
        return read(file)
    except _DAMAGE_ERRORS as error:
        raise BrokenArchive(str(error)) from error
    except OSError as error:
        if error.errno:  # The decompressors raise OSError too, but with no errno.
            raise
        raise BrokenArchive(str(error)) from error


def read_member(member: IO[bytes], limit: limits.Limit) -> bytes:
    """Return the contents of an archive's member, or raise LimitError if they exceed `limit`."""
    chunks, size = [], 0
    while chunk := member.read(1 << 20):
        size += len(chunk)
        limit.check(size)
        chunks.append(chunk)
    return b"".join(chunks)


def is_complete_archive(file: IO[bytes]) -> bool:
    """Return whether the file is a whole archive, rather than an error page or the start of a download."""

    def read_through(file: IO[bytes]) -> bool:
        if _first_bytes(file).startswith(b"PK"):
            return bool(open_zip(file).infolist())
        unpacked = _decompressed(file)
        unpacked.seek(limits.UNPACKED.most)  # This stops at the end, where the checksum is verified.
        return unpacked is not file and unpacked.tell() > 0

    file.seek(0)
    try:
        return read_or_refuse(read_through, file)
    except BrokenArchive:
        return False
    finally:
        file.seek(0)


def open_zip(file: IO[bytes]) -> zipfile.ZipFile:
    """Open a zip archive. Raises LimitError if its directory or its unpacked size is too large."""
    view = _LimitedFile(file)
    view.allow(limits.DIRECTORY)
    view.entry_mark = _ZIP_ENTRY
    archive = zipfile.ZipFile(cast("IO[bytes]", view))
    view.allow(limits.UNPACKED)
    view.entry_mark = None
    limits.UNPACKED.check(sum(info.file_size for info in archive.infolist()))
    return archive


def open_in_zip(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> IO[bytes]:
    """Open one member of a zip archive. Raises BrokenArchive if it cannot be read safely."""
    if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        # zipfile decompresses the other methods with no limit on the size.
        raise BrokenArchive(f"{info.filename[:80]} is neither stored nor deflated")
    if info.header_offset < 0:
        raise BrokenArchive(f"{info.filename[:80]} lies before the start of the file")
    return archive.open(info)


def tar_members(file: IO[bytes]) -> Iterator[tuple[str, IO[bytes]]]:
    """Yield the name and contents of each regular file in a tar archive of any compression.

    A member can be read only until the next one is requested.
    """
    view = _LimitedFile(_decompressed(file))
    view.allow(limits.MEMBER_HEADER)
    count = header_bytes = unpacked = 0
    with tarfile.open(fileobj=cast("IO[bytes]", view), mode="r:") as tar:
        while member := tar.next():
            if member.size < 0:
                raise BrokenArchive(f"{member.name[:80]} has a negative size")
            count, unpacked = count + 1, unpacked + member.size
            # tarfile keeps every header, so their sum is bounded too.
            header_bytes += len(member.name) + len(member.linkname) + 64 * len(member.sparse or ())
            header_bytes += sum(len(key) + len(value) for key, value in member.pax_headers.items())
            limits.MEMBERS.check(count)
            limits.DIRECTORY.check(header_bytes)
            limits.UNPACKED.check(unpacked)
            view.allow(limits.UNPACKED)
            if member.isfile() and (contents := tar.extractfile(member)):
                yield member.name, contents
            view.allow(limits.MEMBER_HEADER)


def creation_time(file: IO[bytes]) -> datetime.datetime | None:
    """Return when a zip or gzip archive was made, or None if it has no believable time."""
    try:
        # A zip is recognised by its end, so a remote wheel needs no further request.
        if zipfile.is_zipfile(file):
            newest = max(member.date_time for member in open_zip(file).infolist())
            made = datetime.datetime(*newest, tzinfo=datetime.UTC)
        else:
            file.seek(0)
            header = _first_bytes(file)
            seconds = int.from_bytes(header[4:8], "little") if header.startswith(_GZIP_MARK) else 0
            made = datetime.datetime.fromtimestamp(seconds, datetime.UTC)
    except ValueError:
        return None
    is_placeholder = made.year <= _LAST_PLACEHOLDER_YEAR or made.date().isoformat() in _PLACEHOLDER_DAYS
    return None if is_placeholder else made


def _first_bytes(file: IO[bytes]) -> bytes:
    start = file.read(8)
    file.seek(0)
    return start


def _decompressed(file: IO[bytes]) -> IO[bytes]:
    import bz2
    import gzip

    start = _first_bytes(file)
    for mark, module in ((_GZIP_MARK, gzip), (b"BZh", bz2), (b"\xfd7zXZ", lzma), (b"\x28\xb5\x2f\xfd", zstd)):
        if start.startswith(mark):
            return cast("IO[bytes]", module.open(file, "rb"))
    return file


class _LimitedFile:
    """This wrapper refuses to read more than a limit, since zipfile and tarfile read whatever a header claims."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._limit = limits.UNPACKED
        self._bytes_requested = 0
        # Each entry of a zip's directory starts with this mark, so entries can be counted before they are parsed.
        self.entry_mark: bytes | None = None

    def allow(self, limit: limits.Limit) -> None:
        """Start counting anew against `limit`."""
        self._limit, self._bytes_requested = limit, 0

    def read(self, size: int = -1) -> bytes:
        self._bytes_requested += max(size, 0)
        self._limit.check(self._bytes_requested)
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
