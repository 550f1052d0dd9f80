"""Solves on the public registries, judged by the stock installers and by running what was locked."""

import os
import shutil
import subprocess
import sys

import pytest
from support.installs import solved, succeed
from support.runnable import HOST_PLATFORM
from support.shipped import ENVIRONMENTS, training_step

from lockgen.base.settings import certificate_file

pytestmark = pytest.mark.registry

HOST = f'python = "3.11"\n[targets.{HOST_PLATFORM}]\n'
GRADIENT = "import jax; assert jax.jit(jax.grad(lambda x: x * x))(3.0) == 6.0"


@pytest.fixture
def folder(tmp_path):
    """Without a space, for the stock installers."""
    yield tmp_path
    shutil.rmtree(tmp_path)


def stock_install(folder, installer):
    """Install env.conda-lock.yml without lockgen, and return the environment's Python."""
    solved(folder, f'{HOST}[conda-dependencies]\nmicromamba = "*"', name="tools")
    succeed(folder, "install", "tools.toml", "--prefix", "tools")
    micromamba, prefix = folder / "tools/bin/micromamba", folder / "stock"
    commands = {
        "micromamba": [micromamba, "create", "--yes", "--prefix", prefix, "--file"],
        "conda-lock": [sys.executable, "-m", "conda_lock", "install", "--conda", micromamba, "--prefix", prefix],
    }
    variables = {**os.environ, "MAMBA_ROOT_PREFIX": str(folder / "mamba"), "PIP_NO_CACHE_DIR": "1"}
    if bundle := certificate_file():
        variables["MAMBA_SSL_VERIFY"] = bundle  # Inside an environment, micromamba looks only at that one's.
    subprocess.run([*commands[installer], "env.conda-lock.yml"], cwd=folder, env=variables, check=True)
    subprocess.run([prefix / "bin/python", "-m", "pip", "check"], check=True)
    return prefix / "bin/python"


@pytest.mark.parametrize("name", ["trax", "chex", "objax", "h5py"])
def test_a_shipped_environment_locks_for_three_targets(folder, name):
    spec = (ENVIRONMENTS / f"{name}.toml").read_text()
    lock = solved(folder, spec)
    said = succeed(folder, "solve", "env.toml", "--upgrade", "--verbose").stderr
    assert "warning:" not in said and "cannot resume" not in said
    assert [locked.target.name for locked in lock.targets] == ["linux-64", "linux-aarch64", "osx-arm64"]
    assert len({locked.provider(name).distributions[name] for locked in lock.targets}) == 1
    if name == "trax":
        assert all({"conda", "wheel"} <= {package.kind for package in locked.packages} for locked in lock.targets)
        solved(folder, spec, env={**os.environ, "LOCKGEN_CACHE_DIR": str(folder / "empty")}, name="again")
        first, second = ((folder / f"{stem}.conda-lock.yml").read_text() for stem in ("env", "again"))
        assert second.replace("again.", "env.").replace(" again", " env") == first


def test_tensorflows_wheel_steers_condas_numpy(folder):
    spec = '[conda-dependencies]\nnumpy = "*"\n[pypi-dependencies]\ntensorflow = "==2.15.1"'
    (locked,) = solved(folder, f'python = "3.11"\n[targets.linux-64]\n{spec}').targets
    assert [(package.kind, package.version[:4]) for package in locked.packages if package.name == "numpy"] == [
        ("conda", "1.26")
    ]


@pytest.mark.parametrize("cuda", ["12.4", "13.0"])
def test_plain_jax_is_one_version_everywhere_and_fits_the_driver(folder, cuda):
    targets = f'[targets.osx-arm64]\n[targets.linux-aarch64]\n[targets.linux-64]\ncuda = "{cuda}"'
    lock = solved(folder, f'python = "3.11"\n{targets}\n[dependencies]\njax = "*"')
    (version,) = {locked.provider("jax").distributions["jax"] for locked in lock.targets}
    plugins = {
        (locked.target.name, name, found)
        for locked in lock.targets
        for package in locked.packages
        for name, found in package.distributions.items()
        if name.endswith("-plugin")
    }
    assert plugins == {("linux-64", f"jax-cuda{cuda[:2]}-plugin", version)}


@pytest.mark.parametrize("installer", ["micromamba", "conda-lock"])
def test_a_stock_installer_recreates_a_mixed_lock(folder, installer):
    solved(folder, f'{HOST}[conda-dependencies]\npyyaml = "*"\n[pypi-dependencies]\nyamllint = "*"\npromise = "==2.3"')
    subprocess.run([stock_install(folder, installer), "-c", "import promise, yaml, yamllint"], check=True)


@pytest.mark.slow
@pytest.mark.parametrize("installer", ["micromamba", "conda-lock"])
def test_trax_trains_in_an_environment_from_a_stock_installer(folder, installer):
    # Only lockgen can build the example's recipe, so this takes the published wheel.
    spec = (ENVIRONMENTS / "trax.toml").read_text().replace(', source = "recipe"', "")
    solved(folder, spec.replace('cuda = "12.4"', ""))
    subprocess.run([stock_install(folder, installer), *training_step("trax")], check=True)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "bound"), [("objax", "*"), ("jax", "==0.4.23"), ("trax", "*")])
def test_a_spec_with_one_name_runs(folder, name, bound):
    solved(folder, f'python = "3.11"\n[dependencies]\n{name} = "{bound}"')
    succeed(folder, "run", "env.toml", "--", "python", *(("-c", GRADIENT) if name == "jax" else training_step(name)))
