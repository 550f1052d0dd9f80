"""A thread-safe HTTP client that retries, and turns every failure into a SystemFault."""

from __future__ import annotations

import contextlib
import hashlib
import logging
import re
import sys
import threading
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import IO, TYPE_CHECKING, TypeVar
from urllib.parse import urlsplit

from lockgen.base import limits
from lockgen.base.errors import InputError, Problem, SystemFault, Unreachable
from lockgen.base.locations import local_path, without_credentials
from lockgen.base.settings import certificate_file, retries, timeout_seconds
from lockgen.net.access import Access, denied_hint
from lockgen.net.cache import lock_cache

if TYPE_CHECKING:
    import ssl

    import httpx


T = TypeVar("T")


_TRANSIENT = (408, 425, 429, 500, 502, 503, 504, 520, 522, 524, 527)
_FIRST_WAIT = 0.25
_LONGEST_WAIT = 30.0
_LONGEST_RETRY_AFTER = 120


def not_cached_error(what: str) -> SystemFault:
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
        self._using_cache = lock_cache()

    def close(self) -> None:
        self._closed.set()
        self._using_cache.close()
        for client in list(self._clients.values()):
            client.close()

    def size(self, url: str) -> int | None:
        """Asked with a range, since some servers refuse HEAD."""

        def read(response: httpx.Response) -> int | None:
            from lockgen.net.transport import skip_body

            text = response.headers.get("content-length" if response.status_code == 200 else "content-range", "")
            if response.status_code == 206:
                skip_body(response.iter_raw())
            return int(size[0]) if (size := re.search(r"\d{1,15}$", text)) else None

        return self.stream(url, read, {"Range": "bytes=0-0", "Accept-Encoding": "identity"}, (206, 403, 404))

    def get(
        self,
        url: str,
        headers: Mapping[str, str] | None = None,
        also: Collection[int] = (),
        limit: limits.Limit = limits.PAGE,
    ) -> Reply:
        """A reply with status 200, or with one of `also` and no body."""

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
            raise not_cached_error(shown)
        import httpx

        from lockgen.net.transport import send

        fetched = self.access.through_mirror(url)
        host = urlsplit(fetched).hostname or ""
        for attempt in range(self._retries + 1):
            logging.getLogger("lockgen").debug("fetching %s", shown)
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
                        hints = (denied_hint(host),) if denied else ()
                        raise Unreachable(
                            [Problem(f"cannot fetch {shown}: {cause}", (), hints)], url, response.status_code
                        )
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
        raise Unreachable([Problem(f"cannot fetch {shown}: {cause}", (), (hint,))], url)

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
    if sys.platform == "darwin" and not bundle:
        import truststore

        # rattler trusts the Keychain, where a company's own authority is, and httpx by itself does not.
        return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        return ssl.create_default_context(cafile=bundle) if bundle else httpx.create_ssl_context()
    except OSError as error:
        raise InputError(f"the certificate file {bundle} cannot be used: {error.strerror}") from error


def _new_client(tls: ssl.SSLContext, timeout: int) -> httpx.Client:
    import httpx

    from lockgen.net.transport import guard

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
