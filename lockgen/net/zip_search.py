"""Finding one member of a zip file without building an object for each of the others."""

from __future__ import annotations

import io
import re
import struct
from typing import IO, TYPE_CHECKING

from lockgen.base import limits

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

_END = struct.Struct("<4s6xHLL2x")
_ENTRY = struct.Struct("<4s24xHHH12x")
_MOST_BEFORE = 256 * 1024


def narrowed(file: IO[bytes], ending: bytes) -> IO[bytes]:
    """The file as a zip whose directory has only the members with this ending.

    zipfile spends ten times longer on a large wheel's directory than on all the rest. Anything
    unusual, such as zip64 or a comment, gives the file back as it is.
    """
    size = file.seek(0, io.SEEK_END)
    file.seek(max(0, size - _END.size))
    end = file.read(_END.size).rjust(_END.size)
    mark, count, length, start = _END.unpack(end)
    if mark != b"PK\x05\x06" or start + length != size - _END.size or length > limits.DIRECTORY.most or count == 0xFFFF:
        return file
    # A wheel's metadata lies just before its RECORD and the directory, so one request usually brings all three.
    before = min(start, length // 2, _MOST_BEFORE)
    file.seek(start - before)
    directory = file.read(before + length)[before:]
    entries = []
    for match in re.finditer(re.escape(ending), directory):
        at = directory.rfind(b"PK\x01\x02", 0, match.start())
        if at < 0 or at + _ENTRY.size > match.start():
            return file
        _, name, extra, comment = _ENTRY.unpack_from(directory, at)
        if at + _ENTRY.size + name != match.end():
            return file
        entries.append(directory[at : match.end() + extra + comment])
    kept = b"".join(entries)
    tail = kept + struct.pack("<4s4xHHLL2x", mark, len(entries), len(entries), len(kept), start)
    return io.BufferedReader(_Spliced(file, start, tail), buffer_size=1) if 0 < len(entries) < 0xFFFF else file


class _Spliced(io.RawIOBase):
    """A file's first bytes, followed by others."""

    def __init__(self, file: IO[bytes], length: int, tail: bytes) -> None:
        self._file, self._length, self._tail = file, length, tail
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._length + len(self._tail))[whence])
        return self._position

    def readinto(self, buffer: WriteableBuffer) -> int:
        view = memoryview(buffer)
        if self._position < self._length:
            self._file.seek(self._position)
            data = self._file.read(min(len(view), self._length - self._position))
        else:
            data = self._tail[self._position - self._length :][: len(view)]
        view[: len(data)] = data
        self._position += len(data)
        return len(data)
