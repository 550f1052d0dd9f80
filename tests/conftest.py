import os
import sys

import pytest
import tomli  # noqa: F401  Before conda-lock, which puts an older copy of it on the path.
from support.world import World


@pytest.fixture(autouse=True)
def own_cache(request, tmp_path, tmp_path_factory, monkeypatch):
    """No test sees the developer's cache. Those on the public registries share one, to spare the network."""
    monkeypatch.delenv("LOCKGEN_SPEC", raising=False)
    if request.node.get_closest_marker("registry"):
        monkeypatch.setenv("LOCKGEN_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "registry-cache"))
        return
    monkeypatch.setenv("LOCKGEN_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("LOCKGEN_CONFIG", os.devnull)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")


@pytest.fixture
def bare_world(tmp_path):
    world = World(tmp_path)
    yield world
    world.server.close()


@pytest.fixture
def world(bare_world):
    bare_world.pythons()
    return bare_world


def pytest_sessionfinish(session, exitstatus):
    session.config.final_status = int(exitstatus)


@pytest.hookimpl(trylast=True)
def pytest_unconfigure(config):
    """py-rattler sometimes crashes the interpreter's shutdown, which would turn a pass into a failure."""
    if hasattr(config, "final_status") and not hasattr(config, "workerinput"):
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(config.final_status)
