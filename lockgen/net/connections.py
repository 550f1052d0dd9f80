"""This module decides how a connection is made: through which proxy, and with which certificate authorities."""

from __future__ import annotations

import contextlib
import ipaddress
import os
import ssl
import sys
import urllib.request
from pathlib import Path

import httpx

from lockgen.base.errors import InputError
from lockgen.base.settings import certificate_file

# Linux distributions keep their authorities in one of these files: Debian and Arch, Red Hat, SUSE, and Alpine.
_SYSTEM_BUNDLES = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
)


class TlsContexts:
    """This class hands out TLS contexts that trust the user's certificate file, or else the system's authorities."""

    def __init__(self) -> None:
        self._shared: ssl.SSLContext | None = None

    def for_new_thread(self) -> ssl.SSLContext:
        """Return a context with which one more thread can connect without waiting for the other threads."""
        bundle = certificate_file()
        if sys.platform != "linux" and not bundle:
            import truststore

            # truststore asks the Keychain, as rattler does. It locks its context for a whole handshake.
            return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        # Loading a file of authorities is slow, and this kind of context has no lock, so the threads share it.
        self._shared = self._shared or _load_authorities(bundle or _system_bundle())
        return self._shared


def _system_bundle() -> str | None:
    """Return the system's file of authorities, unless SSL_CERT_DIR names a folder of them instead.

    OpenSSL's default, which truststore uses on Linux, will not do: in a conda environment it is conda's own file.
    """
    if os.environ.get("SSL_CERT_DIR"):
        return None
    return next((path for path in _SYSTEM_BUNDLES if Path(path).is_file()), None)


def _load_authorities(bundle: str | None) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=bundle) if bundle else httpx.create_ssl_context()
    except OSError as error:
        raise InputError(f"the certificate file {bundle} cannot be used: {error.strerror}") from error


class ProxyChoosingTransport(httpx.BaseTransport):
    """This transport sends each request through the proxy that the environment names for its URL, if any.

    httpx can read the variables itself, but it fails on an IPv6 range in `no_proxy`, ignores an IPv4 range, and
    fails on a kind of proxy that it does not support even if no request would use that proxy.
    """

    def __init__(self, tls: ssl.SSLContext) -> None:
        self._tls = tls
        self._proxies = urllib.request.getproxies()
        # The keys are "http", "https" and "all" as in `_proxies`, and None for a direct connection.
        self._transports: dict[str | None, httpx.HTTPTransport] = {}

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        key = request.url.scheme if request.url.scheme in self._proxies else "all"
        if key not in self._proxies or _is_exempt(request.url, self._proxies.get("no", "")):
            return self._transport(None).handle_request(request)
        from socksio import SOCKSError

        try:
            return self._transport(key).handle_request(request)
        except SOCKSError as error:
            raise httpx.ProxyError(f"{key.upper()}_PROXY does not answer as a SOCKS5 proxy") from error

    def close(self) -> None:
        for transport in list(self._transports.values()):
            transport.close()

    def _transport(self, key: str | None) -> httpx.HTTPTransport:
        if key not in self._transports:
            self._transports[key] = httpx.HTTPTransport(verify=self._tls, proxy=self._proxy(key) if key else None)
        return self._transports[key]

    def _proxy(self, key: str) -> httpx.Proxy:
        scheme, _, address = self._proxies[key].rpartition("://")
        # A bare host is an HTTP proxy, and GNOME writes `socks` for SOCKS5.
        scheme = {"": "http", "socks": "socks5"}.get(scheme, scheme)
        try:
            return httpx.Proxy(f"{scheme}://{address}")
        except (ValueError, httpx.InvalidURL) as error:
            # The library's own message may quote the proxy's password.
            raise InputError(f"{key.upper()}_PROXY is not an http, https, socks5 or socks5h URL") from error


def _is_exempt(url: httpx.URL, no_proxy: str) -> bool:
    """Return whether a URL is to be fetched directly."""
    if urllib.request.proxy_bypass(url.netloc.decode()):
        return True
    # urllib knows hosts and domains. These are the other entries that people write.
    for entry in no_proxy.replace(" ", "").split(","):
        if entry in ("*", f"{url.scheme}://{url.host}", f"{url.scheme}://{url.netloc.decode()}"):
            return True
        with contextlib.suppress(ValueError):
            if ipaddress.ip_address(url.host) in ipaddress.ip_network(entry, strict=False):
                return True
    return False
