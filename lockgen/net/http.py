"""A thread-safe HTTP client that retries, and turns every failure into a SystemFault."""

from __future__ import annotations

import contextlib
import hashlib
import threading
import time
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from itertools import accumulate
from typing import IO, TYPE_CHECKING, TypeVar
from urllib.parse import urlsplit

import httpx

from lockgen.base import limits
from lockgen.base.errors import InputError, SystemFault
from lockgen.base.locations import local_path, without_credentials
from lockgen.base.settings import certificate_file, retries, timeout_seconds
from lockgen.net.access import Access, denied_hint

if TYPE_CHECKING:
    import ssl

    import httpx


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


T = TypeVar("T")


_TRANSIENT = (408, 425, 429, 500, 502, 503, 504, 520, 522, 524, 527)
_FIRST_WAIT = 0.25
_LONGEST_WAIT = 30.0
_LONGEST_RETRY_AFTER = 120


def not_cached(what: str) -> SystemFault:
    return SystemFault(f"{what} is not in the cache", hint="run once without --offline")


@dataclass(frozen=True)
class Reply:
    status: int
    url: str
    headers: Mapping[str, str]
    body: bytes

    @property
    def is_delimited(self) -> bool:
        """If not, the body ended when the connection did, and may have been cut short unnoticed."""
        framing = self.headers.get("transfer-encoding", "") + self.headers.get("content-encoding", "")
        return "content-length" in self.headers or "chunked" in framing.lower() or "gzip" in framing.lower()


class Http:
    def __init__(self, *, offline: bool = False, access: Access | None = None) -> None:
        self.offline = offline
        self._retries = retries()
        self._timeout = timeout_seconds()
        self.access = access or Access()
        self._lock = threading.Lock()
        self._tls: ssl.SSLContext | None = None
        # By thread. In one shared pool, each request would poll every idle connection under a lock.
        self._clients: dict[int, httpx.Client] = {}
        self._closed = threading.Event()

    def close(self) -> None:
        self._closed.set()
        for client in list(self._clients.values()):
            client.close()

    def get(
        self,
        url: str,
        headers: Mapping[str, str] | None = None,
        also: Collection[int] = (),
        limit: limits.Limit = limits.PAGE,
    ) -> Reply:
        """A reply with status 200, or with one of `also` and no body."""

        def receive(response: httpx.Response) -> Reply:

            if response.status_code == 200:
                return Reply(200, str(response.url), response.headers, read_body(response, limit))
            skip_body(response.iter_raw())
            return Reply(response.status_code, str(response.url), response.headers, b"")

        return self.stream(url, receive, headers, also)

    def download(
        self, url: str, file: IO[bytes], sha256: str | None, progress: Callable[[int], None] | None = None
    ) -> str:
        """Copy a remote or local file into `file`, check it, and return its SHA-256.

        `progress` is told how many bytes have arrived so far.
        """
        if path := local_path(url):
            try:
                with path.open("rb") as source:
                    digest = save_chunks(iter(lambda: source.read(1 << 20), b""), file, progress)
            except OSError as error:
                raise SystemFault(f"{path} cannot be copied: {error.strerror}") from error
        else:
            identity = {"Accept-Encoding": "identity"}
            digest = self.stream(url, lambda reply: save_chunks(reply.iter_raw(), file, progress), identity)
        check_digest(url, digest, sha256)
        return digest

    def stream(
        self,
        url: str,
        consume: Callable[[httpx.Response], T],
        headers: Mapping[str, str] | None = None,
        also: Collection[int] = (),
    ) -> T:
        """Hand the response to `consume`, again from the start if the connection fails meanwhile."""
        shown = without_credentials(url)
        if self.offline:
            raise not_cached(shown)
        import httpx

        fetched = self.access.through_mirror(url)
        host = urlsplit(fetched).hostname or ""
        for attempt in range(self._retries + 1):
            wait = min(_FIRST_WAIT * 2 ** min(attempt, 16), _LONGEST_WAIT)
            # httpx drops this header when a redirect leaves the origin.
            secret = self.access.authorization(host)
            sent = {**(headers or {}), **({"Authorization": secret} if secret else {})}
            try:
                client = self._connect()
                request = client.build_request("GET", fetched, headers=sent)
                with contextlib.closing(send(client, request, self._timeout)) as response:
                    if response.status_code == 200 or response.status_code in also:
                        return consume(response)
                    cause = f"HTTP {response.status_code} {response.reason_phrase}".strip()
                    denied = response.status_code in (401, 403)
                    if denied and not secret and self.access.ask_keyring(host):
                        return self.stream(url, consume, headers, also)
                    if response.status_code not in _TRANSIENT:
                        raise SystemFault(f"cannot fetch {shown}: {cause}", hint=denied_hint(host) if denied else None)
                    wait = max(wait, _retry_after(response.headers.get("retry-after", "")))
                    if wait > _LONGEST_RETRY_AFTER:
                        raise SystemFault(
                            f"cannot fetch {shown}: {cause}", hint=f"the server asks for a pause of {wait:.0f} seconds"
                        )
            except limits.LimitError as error:
                raise SystemFault(f"cannot fetch {shown}: {error.cause}") from error
            except (httpx.InvalidURL, httpx.UnsupportedProtocol, httpx.TooManyRedirects, UnicodeError) as error:
                raise SystemFault(f"cannot fetch {shown}: {error}") from error
            except httpx.HTTPError as error:
                cause = str(error) or type(error).__name__
                if "CERTIFICATE_VERIFY_FAILED" in cause:
                    hint = "set SSL_CERT_FILE to a file with the server's certificate authority"
                    raise SystemFault(f"cannot fetch {shown}: {cause}", hint=hint) from error
            if attempt == self._retries or self._closed.wait(wait):
                break
        raise SystemFault(
            f"cannot fetch {shown}: {cause}",
            hint="check the network, HTTPS_PROXY and LOCKGEN_MIRRORS, or use --offline to work from the cache",
        )

    def _connect(self) -> httpx.Client:
        with self._lock:
            self._tls = self._tls or _tls_context()
            if (thread := threading.get_ident()) not in self._clients:
                self._clients[thread] = _new_client(self._tls, self._timeout)
            return self._clients[thread]


def _tls_context() -> ssl.SSLContext:
    import ssl

    import httpx

    bundle = certificate_file()
    try:
        return ssl.create_default_context(cafile=bundle) if bundle else httpx.create_ssl_context()
    except OSError as error:
        raise InputError(f"the certificate file {bundle} cannot be used: {error.strerror}") from error


def _new_client(tls: ssl.SSLContext, timeout: int) -> httpx.Client:
    import httpx

    try:
        return httpx.Client(
            verify=tls,
            follow_redirects=True,
            timeout=httpx.Timeout(timeout, pool=None),
            headers={"User-Agent": "lockgen", "Accept-Encoding": "gzip"},
            event_hooks={"response": [lambda response: guard(response, timeout)]},
        )
    except (ValueError, ImportError, httpx.InvalidURL) as error:
        # The library's message may quote the proxy's password.
        raise InputError("HTTPS_PROXY, HTTP_PROXY or ALL_PROXY is not an http or https URL") from error


def _retry_after(header: str) -> float:
    from email.utils import parsedate_to_datetime

    try:
        return float(header) if header.isdigit() else parsedate_to_datetime(header).timestamp() - time.time()
    except (ValueError, OverflowError):
        return 0.0


def save_chunks(chunks: Iterable[bytes], file: IO[bytes], progress: Callable[[int], None] | None = None) -> str:
    """Replace the file's contents, rewind it, and return the SHA-256."""
    file.seek(0)
    file.truncate()
    digest = hashlib.sha256()
    for chunk in chunks:
        file.write(chunk)
        digest.update(chunk)
        if progress:
            progress(file.tell())
    file.seek(0)
    return digest.hexdigest()


def check_digest(url: str, actual: str, expected: str | None) -> None:
    if expected and actual != expected:
        raise SystemFault(
            f"{without_credentials(url)} has SHA-256 {actual}, but should have {expected}",
            hint="a proxy or a mirror may be serving another file",
        )
