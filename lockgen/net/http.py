"""This module is lockgen's HTTP client.

It uses mirrors and credentials, retries, and reports failures as SystemFault.
"""

from __future__ import annotations

import contextlib
import hashlib
import logging
import re
import threading
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import IO, TYPE_CHECKING, TypeVar
from urllib.parse import urlsplit

from lockgen.base import limits
from lockgen.base.errors import Problem, SystemFault, Unreachable
from lockgen.base.locations import local_path
from lockgen.base.secrets import without_credentials
from lockgen.base.settings import retries, timeout_seconds
from lockgen.net.access import Access
from lockgen.net.cache import lock_cache

if TYPE_CHECKING:
    import httpx

    from lockgen.net.connections import TlsContexts

T = TypeVar("T")


_DENIED = (401, 403)
_TRANSIENT = (408, 425, 429, 500, 502, 503, 504, 520, 522, 524, 527)
_FIRST_WAIT = 0.25
_LONGEST_WAIT = 30.0
_LONGEST_RETRY_AFTER = 120
_PROBE_SECONDS = 5


def not_cached_error(what: str) -> SystemFault:
    """Return the error for something that `--offline` needs and the cache lacks."""
    return SystemFault(f"{what} is not in the cache", hint="run once without --offline")


@dataclass(frozen=True)
class Reply:
    """A reply is a response that has been read to its end. `url` is its address after any redirects."""

    status: int
    url: str
    headers: Mapping[str, str]
    body: bytes

    @property
    def is_delimited(self) -> bool:
        """Return whether the body has a known end. If not, a broken connection may have cut it short unnoticed."""
        framing = self.headers.get("transfer-encoding", "") + self.headers.get("content-encoding", "")
        return "content-length" in self.headers or "chunked" in framing.lower() or "gzip" in framing.lower()


class Http:
    """This client is thread-safe. Until it is closed, it keeps the cache from being pruned."""

    def __init__(self, *, offline: bool = False, access: Access | None = None) -> None:
        self.offline = offline
        self._retries = retries()
        self._timeout = timeout_seconds()
        self.access = access or Access()
        self._lock = threading.Lock()
        self._tls: TlsContexts | None = None
        # Each thread has its own client. In a shared pool, each request would poll every idle connection under a lock.
        self._clients: dict[int, httpx.Client] = {}
        self._direct: Http | None = None
        self._closed = threading.Event()
        self._using_cache = lock_cache()

    def without_mirrors(self) -> Http:
        """Return a client for the public servers behind the mirrors, which is closed together with this one.

        A firewall may well block those servers, so the client waits briefly and never retries.
        """
        with self._lock:
            if self._direct is None:
                self._direct = Http(offline=self.offline)
                self._direct.access.mirrors = {}
                self._direct._retries = 0
                self._direct._timeout = min(self._timeout, _PROBE_SECONDS)
            return self._direct

    def close(self) -> None:
        """Close all connections, stop waiting for retries, and release the cache."""
        self._closed.set()
        self._using_cache.close()
        for client in list(self._clients.values()):
            client.close()
        if self._direct:
            self._direct.close()

    def size(self, url: str) -> int | None:
        """Return the size of a remote file, or None if the server does not tell.

        It asks for one byte, because some servers refuse HEAD.
        """

        def read(response: httpx.Response) -> int | None:
            from lockgen.net.transport import skip_body

            text = response.headers.get("content-length" if response.status_code == 200 else "content-range", "")
            if response.status_code == 206:
                skip_body(response.iter_raw())
            size = re.search(r"\d{1,15}$", text)
            return int(size[0]) if size else None

        return self.stream(url, read, {"Range": "bytes=0-0", "Accept-Encoding": "identity"}, (206, 403, 404))

    def get(
        self,
        url: str,
        headers: Mapping[str, str] | None = None,
        also: Collection[int] = (),
        limit: limits.Limit = limits.PAGE,
    ) -> Reply:
        """Fetch a page. A status in `also` gives a reply with no body, and any other status but 200 is an error."""

        def receive(response: httpx.Response) -> Reply:
            from lockgen.net.transport import read_body, skip_body

            if response.status_code == 200:
                return Reply(200, str(response.url), response.headers, read_body(response, limit))
            skip_body(response.iter_raw())
            return Reply(response.status_code, str(response.url), response.headers, b"")

        return self.stream(url, receive, headers, also)

    def download(
        self, url: str, file: IO[bytes], sha256: str | None, progress: Callable[[int], None] | None = None
    ) -> str:
        """Copy a remote or local file into `file`, check it against `sha256` if that is given, and return its SHA-256.

        `progress` is called with the number of bytes that have arrived so far.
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
        """Fetch a URL and return `consume(response)`, if the status is 200 or is in `also`.

        After a failure that may pass, the request is sent again, so `consume` must be able to start over.
        """
        shown = without_credentials(url)
        if self.offline:
            raise not_cached_error(shown)
        import httpx

        from lockgen.net.transport import send

        address = self.access.through_mirror(url)
        host = urlsplit(address).hostname or ""
        for attempt in range(self._retries + 1):
            logging.getLogger("lockgen").debug("fetching %s", shown)
            wait = min(_FIRST_WAIT * 2 ** min(attempt, 16), _LONGEST_WAIT)
            request_headers = dict(headers or {})
            if secret := self.access.authorization(host):
                # httpx drops this header when a redirect leaves the origin.
                request_headers["Authorization"] = secret
            try:
                client = self._client_for_thread()
                request = client.build_request("GET", address, headers=request_headers)
                with contextlib.closing(send(client, request, self._timeout)) as response:
                    if response.status_code == 200 or response.status_code in also:
                        return consume(response)
                    if response.status_code in _DENIED and self.access.has_other_credential(address, secret):
                        return self.stream(url, consume, headers, also)
                    cause = f"HTTP {response.status_code} {response.reason_phrase}".strip()
                    if response.status_code not in _TRANSIENT:
                        problem = Problem(f"cannot fetch {shown}: {cause}", hints=self._hints(response, host))
                        raise Unreachable([problem], url, response.status_code)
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
                if re.search(r"CERTIFICATE_VERIFY_FAILED|certificate is not", cause):
                    hint = "set SSL_CERT_FILE to a file with the server's certificate authority"
                    raise SystemFault(f"cannot fetch {shown}: {cause}", hint=hint) from error
            if attempt == self._retries or self._closed.wait(wait):
                break
        hint = "check the network, HTTPS_PROXY and LOCKGEN_MIRRORS, or use --offline to work from the cache"
        raise Unreachable([Problem(f"cannot fetch {shown}: {cause}", hints=(hint,))], url)

    def _hints(self, response: httpx.Response, host: str) -> tuple[str, ...]:
        """Return the hints for a request to `host` that was refused."""
        if response.status_code not in _DENIED:
            return ()
        if response.url.host != host and self.access.authorization(host):
            return (f"{host} redirects to {response.url.host}, and a credential is never sent on to another host",)
        return (self.access.denial_hint(host),)

    def _client_for_thread(self) -> httpx.Client:
        from lockgen.net.connections import TlsContexts
        from lockgen.net.transport import new_client

        thread = threading.get_ident()
        with self._lock:
            self._tls = self._tls or TlsContexts()
            if thread not in self._clients:
                self._clients[thread] = new_client(self._tls.for_new_thread(), self._timeout)
            return self._clients[thread]


def _retry_after(header: str) -> float:
    """Return the seconds to wait that a Retry-After header asks for, or 0 if it cannot be read."""
    from email.utils import parsedate_to_datetime

    try:
        return float(header) if header.isdigit() else parsedate_to_datetime(header).timestamp() - time.time()
    except (ValueError, OverflowError):
        return 0.0


def save_chunks(chunks: Iterable[bytes], file: IO[bytes], progress: Callable[[int], None] | None = None) -> str:
    """Replace the file's contents with the chunks, rewind it, and return their SHA-256."""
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
    """Raise SystemFault if a download's SHA-256 is not the expected one. With none expected, any passes."""
    if expected and actual != expected:
        raise SystemFault(
            f"{without_credentials(url)} has SHA-256 {actual}, but should have {expected}",
            hint="a proxy or a mirror may be serving another file",
        )
