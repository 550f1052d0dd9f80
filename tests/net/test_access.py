"""Private servers and personal mirrors."""

import base64
import os
import shutil
import sys
import zlib

import pytest
from support.server import Server

SECRET = "hunter2-s3cret"
BASIC = "Basic " + base64.b64encode(f"me:{SECRET}".encode()).decode()


@pytest.fixture(autouse=True)
def packages(world, monkeypatch):
    monkeypatch.setenv("NETRC", str(world.root / "netrc"))
    world.conda("tool 1.0", provides=True)
    world.pypi("app 1.0")
    world.spec("[dependencies]\napp = '*'\n[conda-dependencies]\ntool = '*'")


@pytest.fixture
def other(world):
    server = Server(world.served)
    server.projects = world.server.projects
    yield server
    server.close()


def protect(server, header=BASIC):
    server.intercept = lambda handler: handler.headers.get("Authorization") != header and handler.reply(401)


def assert_secret_is_nowhere(world, *outcomes):
    blobs = [(outcome.out + outcome.err).encode() for outcome in outcomes]
    for path in [*world.project.rglob("*"), *(world.root / "cache").rglob("*")]:
        blobs.append(os.fsencode(path))
        if path.is_file():
            data = path.read_bytes()
            blobs.append(zlib.decompress(data) if data[:2] == b"x\x01" else data)
    assert not any(SECRET.encode() in blob or BASIC[6:].encode() in blob for blob in blobs)


def from_variable(world, monkeypatch):
    monkeypatch.setenv("LOCKGEN_AUTH_127_0_0_1", f"me:{SECRET}")


def from_netrc(world, monkeypatch):
    (world.root / "netrc").write_text(f"machine 127.0.0.1 login me password {SECRET}\n")


def from_netrc_that_others_can_read(world, monkeypatch):
    monkeypatch.delenv("NETRC")
    monkeypatch.setenv("HOME", str(world.root))
    (world.root / ".netrc").write_text(f"machine 127.0.0.1 login me password {SECRET}\n")
    (world.root / ".netrc").chmod(0o644)


def from_keyring(world, monkeypatch, services=("127.0.0.1",)):
    """The real `keyring` program, with a backend that holds one password."""
    (world.root / "backend.py").write_text(
        "import keyring.backend, keyring.credentials\n"
        "class One(keyring.backend.KeyringBackend):\n"
        "    priority = 1\n"
        "    get_password = set_password = None\n"
        "    def get_credential(self, service, username):\n"
        f"        return keyring.credentials.SimpleCredential('me', {SECRET!r}) if service in {services!r} else None\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(world.root))
    monkeypatch.setenv("PYTHON_KEYRING_BACKEND", "backend.One")
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)  # noqa: PTH120


def from_keyring_by_url(world, monkeypatch):
    from_keyring(world, monkeypatch, (f"{world.server.url}/index/simple/", f"{world.server.url}/channel/"))


@pytest.mark.parametrize(
    "provide", [from_variable, from_netrc, from_netrc_that_others_can_read, from_keyring, from_keyring_by_url]
)
def test_a_private_index_and_channel(world, monkeypatch, provide):
    protect(world.server)
    provide(world, monkeypatch)
    outcome = world.solve("--json")
    assert outcome.code == 0, outcome.err
    assert world.locked() == ["app 1.0 wheel", "tool 1.0 conda"]
    assert_secret_is_nowhere(world, outcome)


def test_a_token(world, monkeypatch):
    protect(world.server, f"Bearer {SECRET}")
    monkeypatch.setenv("LOCKGEN_AUTH_127_0_0_1", SECRET)
    assert world.solve().code == 0


def from_broken_netrc(world, monkeypatch):
    (world.root / "netrc").write_text(f"machine 127.0.0.1 login me password two {SECRET}\n")


@pytest.mark.parametrize("place", ["/index/", "/channel/"])
@pytest.mark.parametrize(
    ("provide", "hint"),
    [
        (from_variable, "127.0.0.1 refused the credential from LOCKGEN_AUTH_127_0_0_1"),
        (from_broken_netrc, "netrc has a syntax error near line"),
        (lambda *arguments: None, "no credential was sent; if 127.0.0.1 needs a password, set LOCKGEN_AUTH_127_0_0_1"),
    ],
)
def test_a_refusal_says_what_was_sent_and_hides_the_password(world, monkeypatch, place, provide, hint):
    monkeypatch.setenv("PATH", str(world.root))
    world.server.intercept = lambda handler: handler.path.startswith(place) and handler.reply(401)
    provide(world, monkeypatch)
    outcome = world.solve()
    assert outcome.code == 3 and hint in outcome.err
    assert_secret_is_nowhere(world, outcome)


def test_a_secret_does_not_follow_a_redirect_to_another_server(world, other, monkeypatch):
    from_variable(world, monkeypatch)
    received = []
    other.intercept = lambda handler: received.append((handler.path, handler.headers.get("Authorization")))
    elsewhere = other.url.replace("127.0.0.1", "localhost")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1,localhost")
    world.server.intercept = lambda handler: handler.reply(302, headers={"Location": elsewhere + handler.path})
    assert world.solve().code == 0
    assert {path.split("/")[1] for path, _ in received} == {"channel", "index"}
    assert {header for _, header in received} == {None}


def test_a_mirror_serves_everything_and_is_not_in_the_lock(world, other, monkeypatch):
    assert world.solve().code == 0
    expected = world.lock_path.read_bytes()
    world.lock_path.unlink()
    shutil.rmtree(world.root / "cache")
    world.server.requests.clear()
    protect(other)
    monkeypatch.setenv("LOCKGEN_MIRRORS", f"{world.server.url}={other.url.replace('//', f'//me:{SECRET}@')}")

    outcome = world.solve()

    assert outcome.code == 0, outcome.err
    assert world.server.requests == []
    assert world.lock_path.read_bytes() == expected
    assert_secret_is_nowhere(world, outcome)


def test_a_mirror_of_the_listings_alone_is_refused(world, other, monkeypatch):
    monkeypatch.setenv("LOCKGEN_MIRRORS", f"{world.server.url}/index/simple={other.url}/index/simple")
    outcome = world.solve()
    assert (outcome.code, "add a pair for the index's files" in outcome.err) == (2, True)
