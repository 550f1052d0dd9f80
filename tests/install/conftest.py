import pytest
from support.installs import default_prefix
from support.runnable import SITE_PACKAGES, runnable_python


@pytest.fixture
def world(bare_world, tmp_path, monkeypatch):
    """A world whose Python runs, for a user with no conda."""
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("PATH", "/usr/bin:/bin")
    for name in ("CONDA_EXE", "CONDA_ROOT", "MAMBA_ROOT_PREFIX", "CONDA_ENVS_DIRS", "CONDA_ENVS_PATH", "CONDARC"):
        monkeypatch.delenv(name, raising=False)
    return runnable_python(bare_world)


@pytest.fixture
def prefix(world):
    return default_prefix(world)


@pytest.fixture
def site(prefix):
    return prefix / SITE_PACKAGES
