"""Proxies and certificate authorities."""

import contextlib
import os
import selectors
import shutil
import socket
import socketserver
import ssl
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import trustme
from support.server import Server

from lockgen.base.errors import InputError, SystemFault
from lockgen.net import connections
from lockgen.net.http import Http


@pytest.fixture(autouse=True)
def plain_environment(own_cache, monkeypatch):
    monkeypatch.setenv("LOCKGEN_HTTP_RETRIES", "0")
    for name in list(os.environ):
        if name.lower().endswith(("_proxy", "_ca_bundle", "pip_cert")) or name.startswith("SSL_CERT"):
            monkeypatch.delenv(name)


def fetch(url):
    with contextlib.closing(Http()) as http:
        return http.get(url).body


@pytest.fixture
def serve(tmp_path):
    """Return a function that starts a server which answers everything with one word."""
    with contextlib.ExitStack() as servers:

        def start(word, context=None):
            server = servers.enter_context(contextlib.closing(Server(tmp_path, context)))
            server.intercept = lambda handler: handler.reply(200, word)
            return server.url

        yield start


@pytest.mark.parametrize(
    ("no_proxy", "expected"),
    [
        ("fd00::/8", b"proxy"),
        ("fd00::/8, 127.0.0.1", b"direct"),
        ("::1,[::1],127.0.0.0/8", b"direct"),
        ("10.0.0.0/8,.example.org", b"proxy"),
        ("localhost,*", b"direct"),
        ("http://127.0.0.1", b"direct"),
    ],
)
def test_no_proxy_decides_the_way(serve, monkeypatch, no_proxy, expected):
    monkeypatch.setenv("http_proxy", serve(b"proxy").removeprefix("http://"))
    monkeypatch.setenv("no_proxy", no_proxy)
    assert fetch(serve(b"direct")) == expected


def test_an_unsupported_proxy_matters_only_when_it_is_needed(serve, monkeypatch):
    url, proxy = serve(b"direct"), serve(b"proxy")
    monkeypatch.setenv("all_proxy", proxy.replace("http://", "socks4://me:s3cret@"))
    with pytest.raises(InputError, match="ALL_PROXY is not") as refusal:
        fetch(url)
    assert "s3cret" not in str(refusal.value)
    monkeypatch.setenv("http_proxy", proxy)
    assert fetch(url) == b"proxy"


class SocksHandler(socketserver.BaseRequestHandler):
    """This SOCKS5 proxy connects every client to `server.upstream`, whatever address the client names."""

    def handle(self):
        client = self.request
        client.recv(257)
        client.sendall(b"\x05\x00")
        client.recv(262)
        client.sendall(b"\x05\x00\x00\x01" + bytes(6))
        with (
            socket.create_connection(self.server.upstream) as upstream,
            selectors.DefaultSelector() as selector,
            contextlib.suppress(ConnectionError),
        ):
            selector.register(client, selectors.EVENT_READ, data=upstream)
            selector.register(upstream, selectors.EVENT_READ, data=client)
            while True:
                for ready, _ in selector.select():
                    if not (data := ready.fileobj.recv(1 << 16)):
                        return
                    ready.data.sendall(data)


def solve_in_a_process(world, **variables):
    """rattler reads the proxy variables once for each process."""
    command = [sys.executable, "-m", "lockgen", "solve", world.spec_path]
    return subprocess.run(command, env={**os.environ, **variables}, capture_output=True, text=True)


def test_an_index_is_read_through_a_socks_proxy(world, monkeypatch):
    world.pypi("app 1.0")
    shutil.copytree(world.served / "channel", world.project / "channel")
    world.spec("channels = ['./channel']\n[pypi-dependencies]\napp = '*'")
    behind = Server(world.served)
    behind.projects = world.server.projects
    with contextlib.closing(behind), socketserver.ThreadingTCPServer(("127.0.0.1", 0), SocksHandler) as proxy:
        proxy.upstream = ("127.0.0.1", int(behind.url.rpartition(":")[2]))
        proxy.daemon_threads = True
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("all_proxy", f"socks5://127.0.0.1:{proxy.server_address[1]}")
        outcome = world.solve()
        proxy.shutdown()
    assert outcome.code == 0, outcome.err
    assert world.server.requests == [] and behind.requests


def test_a_channel_needs_an_http_proxy_beside_socks(world):
    world.spec("")
    socks = world.server.url.replace("http", "socks5")
    refused = solve_in_a_process(world, all_proxy=socks)
    assert refused.returncode == 3 and "set HTTPS_PROXY to an http proxy" in refused.stderr
    done = solve_in_a_process(world, all_proxy=socks, http_proxy=world.server.url, no_proxy="fd00::/8")
    assert done.returncode == 0, done.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="other systems keep their authorities in no file")
def test_the_systems_authorities_are_trusted(serve, monkeypatch, tmp_path):
    authority = trustme.CA()
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    url = serve(b"trusted", context)
    monkeypatch.setattr(connections, "_SYSTEM_BUNDLES", (tmp_path / "absent.pem", tmp_path / "system.pem"))
    with pytest.raises(SystemFault, match="SSL_CERT_FILE"):
        fetch(url)
    authority.cert_pem.write_to_path(tmp_path / "system.pem")
    assert fetch(url) == b"trusted"


def test_handshakes_through_truststore_do_not_wait_for_each_other(monkeypatch):
    http = Http()
    import httpcore  # noqa: F401  These two must be imported for the real platform.
    import truststore  # noqa: F401

    monkeypatch.setattr(sys, "platform", "darwin")
    with ThreadPoolExecutor(2) as threads, socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(10)
        for _ in range(2):
            threads.submit(http.get, f"https://127.0.0.1:{listener.getsockname()[1]}/")
        with listener.accept()[0] as first, listener.accept()[0] as second:
            second.settimeout(10)
            first.settimeout(10)
            # Both clients send the first record of a handshake, though the server has answered neither.
            assert (first.recv(1), second.recv(1)) == (b"\x16", b"\x16")
    http.close()
