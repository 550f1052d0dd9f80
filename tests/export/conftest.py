import os
import subprocess
from pathlib import Path

import pip
import pytest
from support.installs import install, lock
from support.runnable import runnable_python

CONDA = "[conda-dependencies]\nnative = '*'\n"


@pytest.fixture
def mixed(bare_world):
    """Two wheels on a conda package whose metadata spells its version differently, as conda's jaxlib does."""
    world = runnable_python(bare_world)
    world.conda("zlib 1.3")
    world.conda("native 1.0", provides="native 1.0.dev20240522", depends="zlib")
    world.pypi("app 1.0+cpu", requires=["native", "helper"])
    world.pypi("helper 2.0")
    lock(world, CONDA)
    install(world, "--prefix", world.root / "prefix")
    world.prefix = world.root / "prefix"
    lock(world, CONDA + "[pypi-dependencies]\napp = '*'\n")
    return world


@pytest.fixture
def tool(tmp_path):
    """Runs pip, pip-sync or uv with none of the developer's settings. Any Python it starts can import pip."""
    (tmp_path / "pip-alone").mkdir()
    (tmp_path / "pip-alone/pip").symlink_to(Path(pip.__file__).parent)
    variables = {name: value for name, value in os.environ.items() if not name.startswith(("PIP_", "UV_"))}
    variables |= {
        "PYTHONPATH": str(tmp_path / "pip-alone"),
        "PIP_CONFIG_FILE": os.devnull,
        **dict.fromkeys(["PIP_NO_INDEX", "PIP_NO_CACHE_DIR", "PIP_DISABLE_PIP_VERSION_CHECK", "UV_NO_CONFIG"], "1"),
        "UV_CACHE_DIR": str(tmp_path / "uv-cache"),
        "UV_DEFAULT_INDEX": (tmp_path / "no-index").as_uri(),
    }

    def run(*command, fails=False, cwd=tmp_path):
        done = subprocess.run(command, cwd=cwd, env=variables, capture_output=True, text=True)
        assert bool(done.returncode) == fails, done.stdout + done.stderr
        return done.stdout + done.stderr

    return run
