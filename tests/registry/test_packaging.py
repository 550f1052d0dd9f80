"""lockgen works when it is installed outside its checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.repository import Repository
from uv import find_uv_bin

pytestmark = pytest.mark.registry

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_an_installed_lockgen_solves_with_its_own_rules_and_recipes(world, tmp_path, way):
    source = tmp_path / "source"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "__pycache__"))
    uv = find_uv_bin()
    if way == "git":
        Repository(source).commit()
        requirement = f"git+{source.as_uri()}"
    else:
        subprocess.run([sys.executable, "-m", "build", "--outdir", tmp_path / "dist", source], check=True)
        (requirement,) = (tmp_path / "dist").glob("*.whl")
    subprocess.run([uv, "venv", "--python", sys.executable, tmp_path / "venv"], check=True)
    subprocess.run([uv, "pip", "install", "--python", tmp_path / "venv", requirement], check=True)
    shutil.rmtree(source)
    for name in ("libgcc 14", "hdf5 1.14.6 nompi_0"):
        world.conda(name)
    for version in ("1.26.4", "2.1.0"):
        world.conda(f"numpy {version}", provides=True)
    world.pypi("jaxlib 0.4.20")
    world.pypi("h5py 3.11.0", sdist="native", requires="numpy")
    world.spec("[dependencies]\nh5py = '*'\njaxlib = '*'")

    variables = {**os.environ, "NO_PROXY": "127.0.0.1", "LOCKGEN_CACHE_DIR": str(tmp_path / "cache")}
    subprocess.run([tmp_path / "venv/bin/lockgen", "solve", "env.toml"], cwd=world.project, env=variables, check=True)

    assert {"h5py 3.11.0 recipe", "hdf5 1.14.6 conda", "numpy 1.26.4 conda"} <= set(world.locked())
