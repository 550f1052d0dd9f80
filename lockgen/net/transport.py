"""This module sends one request and reads its reply within limits of time and size.

It imports httpx, so it is itself imported only when a request is made.
"""

from __future__ import annotations

import ssl
import threading
import time
import zlib
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from itertools import accumulate

import httpx

from lockgen.base import limits
from lockgen.net.connections import ProxyChoosingTransport

_LEAST_BYTES_A_SECOND = 1024
_LONGEST_SKIPPED = 1 << 18
# Connecting, sending and waiting may each take one timeout.
_TIMEOUTS_FOR_HEADERS = 3


def new_client(tls: ssl.SSLContext, timeout: int) -> httpx.Client:
    """Return a client that follows redirects, uses the user's proxies, and limits every response."""
    return httpx.Client(
        transport=ProxyChoosingTransport(tls),
        follow_redirects=True,
        timeout=httpx.Timeout(timeout, pool=None),
        headers={"User-Agent": "lockgen", "Accept-Encoding": "gzip"},
        event_hooks={"response": [lambda response: _limit_response(response, timeout)]},
    )


def send(client: httpx.Client, request: httpx.Request, timeout: int) -> httpx.Response:
    """Send a request and return the response as soon as its headers have arrived.

    httpx times each read separately, so a server that sends its headers slowly could hold the caller for days. The
    request therefore runs in a thread, which the caller stops waiting for.
    """
    outcome: Future[httpx.Response] = Future()

    def run() -> None:
        try:
            outcome.set_result(client.send(request, stream=True))
        except Exception as error:
            outcome.set_exception(error)

    def close_late_response(finished: Future[httpx.Response]) -> None:
        if not finished.exception():
            finished.result().close()

    threading.Thread(target=run, daemon=True).start()
    try:
        return outcome.result(_TIMEOUTS_FOR_HEADERS * timeout)
    except TimeoutError:
        outcome.add_done_callback(close_late_response)
        raise httpx.ReadTimeout("timed out") from None


def _limit_response(response: httpx.Response, timeout: int) -> None:
    """Limit the size and slowness of a response. It is a hook, because httpx reads redirects by itself."""
    assert isinstance(response.stream, httpx.SyncByteStream)
    response.stream = _LimitedStream(response.stream, timeout)
    if response.has_redirect_location:
        skip_body(response.stream)
        response.stream.close()
        response.stream = httpx.ByteStream(b"")


def skip_body(chunks: Iterable[bytes]) -> None:
    """Read a short body to its end so that its connection can be reused, and give up on a long body."""
    for size in accumulate(map(len, chunks)):
        if size > _LONGEST_SKIPPED:
            return


class _LimitedStream(httpx.SyncByteStream):
    """This response body fails if it grows too large or arrives too slowly."""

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
    """Return a response's decompressed body, or raise LimitError if it exceeds `limit`.

    httpx's `response.read()` has no limit, and accepts a gzip stream that was cut short.
    """
    encoding = response.headers.get("content-encoding", "identity").strip().lower()
    if encoding not in ("", "identity", "gzip", "x-gzip"):
        raise httpx.DecodingError(f'its encoding "{encoding[:40]}" was not asked for')
    body = _decompress_gzip(response.iter_raw()) if "gzip" in encoding else response.iter_raw()
    chunks, size = [], 0
    for chunk in body:
        size += len(chunk)
        limit.check(size)
        chunks.append(chunk)
    return b"".join(chunks)


def _decompress_gzip(chunks: Iterator[bytes]) -> Iterator[bytes]:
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
