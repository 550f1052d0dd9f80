"""Sending a request and reading its reply within limits of time and size. Loaded only when a request is made."""

from __future__ import annotations

import threading
import time
import zlib
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from itertools import accumulate

import httpx

from lockgen.base import limits

_LEAST_BYTES_A_SECOND = 1024
_LONGEST_SKIPPED = 1 << 18
# Connecting, sending and waiting may each take one timeout.
_TIMEOUTS_FOR_HEADERS = 3


def send(client: httpx.Client, request: httpx.Request, timeout: int) -> httpx.Response:
    """httpx times each read alone, so headers that drip in would hold its caller for days. Hence the thread."""
    outcome: Future[httpx.Response] = Future()

    def run() -> None:
        try:
            outcome.set_result(client.send(request, stream=True))
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    try:
        return outcome.result(_TIMEOUTS_FOR_HEADERS * timeout)
    except TimeoutError:
        outcome.add_done_callback(lambda late: None if late.exception() else late.result().close())
        raise httpx.ReadTimeout("timed out") from None


def guard(response: httpx.Response, timeout: int) -> None:
    """A hook for every response, since httpx itself reads those that redirect."""
    assert isinstance(response.stream, httpx.SyncByteStream)
    response.stream = _Paced(response.stream, timeout)
    if response.has_redirect_location:
        skip_body(response.stream)
        response.stream.close()
        response.stream = httpx.ByteStream(b"")


def skip_body(chunks: Iterable[bytes]) -> None:
    """A short body is read to its end, so that its connection serves again."""
    for size in accumulate(map(len, chunks)):
        if size > _LONGEST_SKIPPED:
            return


class _Paced(httpx.SyncByteStream):
    def __init__(self, stream: httpx.SyncByteStream, timeout: int) -> None:
        self._stream = stream
        self._timeout = timeout

    def __iter__(self) -> Iterator[bytes]:
        since, recent, total = time.monotonic(), 0, 0
        for chunk in self._stream:
            recent, total = recent + len(chunk), total + len(chunk)
            limits.DOWNLOAD.check(total)
            if recent >= _LEAST_BYTES_A_SECOND * self._timeout:
                since, recent = time.monotonic(), 0
            elif time.monotonic() - since > self._timeout:
                raise httpx.ReadTimeout(f"timed out: under {_LEAST_BYTES_A_SECOND} bytes arrive in a second")
            yield chunk

    def close(self) -> None:
        self._stream.close()


def read_body(response: httpx.Response, limit: limits.Limit) -> bytes:
    """Not `response.read()`, which inflates without bound and accepts a gzip stream that was cut short."""
    encoding = response.headers.get("content-encoding", "identity").strip().lower()
    if encoding not in ("", "identity", "gzip", "x-gzip"):
        raise httpx.DecodingError(f'its encoding "{encoding[:40]}" was not asked for')
    chunks, size = [], 0
    for chunk in _inflated(response.iter_raw()) if "gzip" in encoding else response.iter_raw():
        size += len(chunk)
        limit.check(size)
        chunks.append(chunk)
    return b"".join(chunks)


def _inflated(chunks: Iterator[bytes]) -> Iterator[bytes]:
    inflater = zlib.decompressobj(16 + zlib.MAX_WBITS)
    try:
        for chunk in chunks:
            while chunk:
                if inflater.eof:  # A gzip body may be several streams in a row.
                    inflater = zlib.decompressobj(16 + zlib.MAX_WBITS)
                yield inflater.decompress(chunk, 1 << 20)
                chunk = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
    except zlib.error as error:
        raise httpx.DecodingError(f"its gzip encoding is damaged: {error}") from error
    if not inflater.eof:
        raise httpx.DecodingError("its gzip encoding is cut short")
