import asyncio
import os

import pytest
import trustme
from rattler.index import index_fs


@pytest.fixture(scope="session")
def one_authority(tmp_path_factory):
    path = tmp_path_factory.mktemp("authority") / "ca.pem"
    trustme.CA().cert_pem.write_to_path(path)
    return path


@pytest.fixture(autouse=True)
def few_certificates(one_authority, monkeypatch):
    """Loading the system's certificates costs each solve more than the solve does."""
    monkeypatch.setenv("SSL_CERT_FILE", str(one_authority))
    monkeypatch.delenv("SSL_CERT_DIR", raising=False)


@pytest.fixture
def tempting(world, monkeypatch):
    """A project in which taking any fault for an absence would still solve, to another lock."""
    monkeypatch.setenv("LOCKGEN_HTTP_RETRIES", "0")
    world.conda("tool 2.0", on="linux-64", channel="first", provides=True)
    world.conda("tool 1.0", provides=True)
    world.conda("app 0.1", provides=True)
    world.pypi("app 0.9")
    world.pypi("app 1.0", requires="dep", files={"app/data": os.urandom(200_000)})
    world.pypi("dep 1.0")
    world.pypi("dep 2.0", page="all.html")
    world.spec(
        'channels = ["@/first", "@/channel"]\nfind-links = ["@/links/all.html"]\n'
        "[dependencies]\napp = '*'\n[conda-dependencies]\ntool = '*'"
    )
    world.right = ["app 1.0 wheel", "dep 2.0 wheel", "tool 2.0 conda"]
    world.shard = lambda: asyncio.run(index_fs(world.served / "first", write_shards=True, force=True))
    return world
