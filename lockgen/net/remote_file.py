"""This module reads part of a remote archive with range requests, so that the rest need not be downloaded."""

from __future__ import annotations

import contextlib
import io
import re
import tempfile
from collections.abc import Callable, Iterator
from typing import IO, TYPE_CHECKING, TypeVar, cast

from lockgen.base import limits
from lockgen.base.errors import SystemFault
from lockgen.base.locations import local_path
from lockgen.base.secrets import without_credentials
from lockgen.net.archives import BrokenArchive, is_complete_archive, read_or_refuse
from lockgen.net.http import Http, check_digest, save_chunks

if TYPE_CHECKING:
    import httpx
    from _typeshed import WriteableBuffer

T = TypeVar("T")

_BLOCK = 64 * 1024
_RANGE_REFUSED = (400, 405, 416, 501)


class _NoRanges(Exception):
    """The server does not serve ranges. `digest` is set if it sent the whole file instead."""

    def __init__(self, digest: str | None) -> None:
        self.digest = digest


def read_archive(
    http: Http,
    url: str,
    size: int | None,
    sha256: str | None,
    read: Callable[[IO[bytes]], T],
    *,
    whole: bool = False,
) -> T:
    """Return `read(file)` for the archive at `url`.

    The file is read by ranges if the server supports them and `whole` is false, and is downloaded otherwise.
    BrokenArchive is raised only for a file that has the right hash or is complete, so a network fault is never mistaken
    for a bad release.
    """
    if path := local_path(url):
        try:
            with path.open("rb") as file:
                return read_or_refuse(read, file)
        except OSError as error:
            raise SystemFault(f"{path} cannot be read: {error.strerror}") from error
        except limits.LimitError as error:
            raise limits.LimitError(error.cause, path) from error
    with tempfile.TemporaryFile() as spool, _within_limits(url):
        digest = None
        if not whole:
            try:
                return read_or_refuse(read, cast("IO[bytes]", _RangeReader(http, url, size, spool)))
            except _NoRanges as answer:
                digest = answer.digest
            except BrokenArchive:
                pass  # A range may have been wrong, so only the whole download can tell.
        check_digest(url, digest or http.download(url, spool, None), sha256)
        if sha256 is None:
            _require_archive(url, spool, size)
        return read_or_refuse(read, spool)


def download_archive(http: Http, url: str, file: IO[bytes], size: int | None, sha256: str | None) -> str:
    """Download an archive into `file` and return its SHA-256. With no hash to check, make sure that it is complete."""
    digest = http.download(url, file, sha256)
    if sha256 is None and not local_path(url):
        with _within_limits(url):
            _require_archive(url, file, size)
    return digest


def _require_archive(url: str, file: IO[bytes], size: int | None) -> None:
    """Raise SystemFault unless the file is a complete archive of the expected size."""
    if size in (None, 0, file.seek(0, io.SEEK_END)) and is_complete_archive(file):
        return
    file.seek(0)
    what = "a web page, not a package" if file.read(256).lstrip().startswith(b"<") else "cut short or not a package"
    raise SystemFault(
        f"{without_credentials(url)} is {what}", hint="a proxy or a login page may be answering in its place"
    )


@contextlib.contextmanager
def _within_limits(url: str) -> Iterator[None]:
    """Report a LimitError as a fault of the server at `url`."""
    try:
        yield
    except limits.LimitError as error:
        raise SystemFault(f"{without_credentials(url)}: {error.cause}") from error


class _RangeReader(io.RawIOBase):
    """This seekable file fetches its bytes from a server on demand.

    If the server ignores a range, its whole answer is saved in `spool` and _NoRanges is raised.
    """

    def __init__(self, http: Http, url: str, size: int | None, spool: IO[bytes]) -> None:
        self._http = http
        self._url = url
        self._spool = spool
        self._position = 0
        self._read_ahead = _BLOCK
        self._pieces: list[tuple[int, bytes]] = []
        self._size = size or 0
        if not size:
            self._fetch(f"-{_BLOCK}", _BLOCK)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._size}
        position = origins[whence] + offset
        if position < 0:
            raise OSError("seek before the start of the file")
        self._position = position
        return position

    def readinto(self, buffer: WriteableBuffer) -> int:
        view = memoryview(buffer)
        first, end = self._position, min(self._position + len(view), self._size)
        while self._position < end:
            data = self._bytes_at(self._position, end)
            view[self._position - first : self._position - first + len(data)] = data
            self._position += len(data)
        return self._position - first

    def _bytes_at(self, start: int, end: int) -> bytes:
        """Return some bytes from `start` on, but none past `end`, and fetch them first if needed."""
        for _ in range(2):
            for offset, data in self._pieces:
                if offset <= start < offset + len(data):
                    return data[start - offset : end - offset]
            # A zip is read from its end, so a request near there reaches backwards.
            first = max(0, min(start, self._size - _BLOCK))
            later_pieces = (offset for offset, _ in self._pieces if offset > start)
            after = min(max(end, start + self._read_ahead), self._size, *later_pieces)
            self._fetch(f"{first}-{after - 1}", after - first)
            self._read_ahead = min(self._read_ahead * 2, 128 * _BLOCK)
        raise _NoRanges(None)

    def _fetch(self, byte_range: str, length: int) -> None:
        headers = {"Range": f"bytes={byte_range}", "Accept-Encoding": "identity"}
        self._http.stream(
            self._url, lambda reply: self._store_piece(reply, length), headers, also=(206, *_RANGE_REFUSED)
        )

    def _store_piece(self, response: httpx.Response, length: int) -> None:
        """Check that a response is the range that was requested, and keep it among the last few pieces."""
        if response.status_code == 200:
            raise _NoRanges(save_chunks(response.iter_raw(), self._spool))
        match = re.fullmatch(r"bytes (\d{1,15})-(\d{1,15})/(\d{1,15})", response.headers.get("content-range", ""))
        if response.status_code != 206 or not match or self._size not in (0, int(match[3])):
            raise _NoRanges(None)
        data = bytearray()
        for chunk in response.iter_raw():
            data += chunk
            if len(data) > length:
                raise _NoRanges(None)
        if len(data) != int(match[2]) - int(match[1]) + 1:
            raise _NoRanges(None)
        self._size = int(match[3])
        self._pieces = [*self._pieces[-3:], (int(match[1]), bytes(data))]
