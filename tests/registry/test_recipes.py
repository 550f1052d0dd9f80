"""Recipes on the public registries, built with conda-forge's compilers."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from support.installs import finish, solved, start, succeed
from support.runnable import HOST_PLATFORM

from lockgen.recipe.written import shipped_folder

pytestmark = pytest.mark.registry

CRCMOD = 'crcmod = { version = "==1.7", source = "recipe" }'
# The standard check value of CRC-32.
CHECKSUM = """
import crcmod.predefined, platform, sys
assert sys.modules["crcmod.crcmod"]._usingExtension
assert crcmod.predefined.mkCrcFun("crc-32")(b"123456789") == 0xCBF43926
print(platform.machine())
"""


def solve(folder, tables, platforms=(HOST_PLATFORM,)):
    targets = "".join(f"[targets.{platform}]\n" for platform in platforms)
    return solved(folder, f'python = "3.11"\n{targets}{tables}\n')


def test_only_the_target_without_an_h5py_wheel_falls_back(folder):
    lock = solve(folder, '[pypi-dependencies]\nh5py = "==3.11.0"', ("linux-64", "linux-aarch64", "osx-arm64"))
    assert [lock.target(name).provider("h5py").kind for name in ("linux-64", "osx-arm64")] == ["wheel", "wheel"]
    arm = lock.target("linux-aarch64")
    assert arm.provider("h5py").kind in ("conda", "recipe")
    assert arm.conda_package("hdf5")


@pytest.mark.slow
def test_h5py_is_built_once_and_round_trips_a_compressed_dataset(folder):
    solve(folder, '[dependencies]\nh5py = { version = "==3.11.0", source = "recipe" }')
    assert "building h5py" in succeed(folder, "install", "env.toml").stderr
    succeed(folder, "run", "env.toml", "--", "python", shipped_folder() / "h5py/round_trip.py")
    succeed(folder, "verify", "env.toml")
    assert "building" not in succeed(folder, "install", "env.toml", "--prefix", "second").stderr


def test_crcmod_gets_its_extension_from_a_generated_recipe(folder):
    lock = solve(folder, f"[dependencies]\n{CRCMOD}")
    assert lock.targets[0].provider("crcmod").recipe["origin"] == "generated"
    succeed(folder, "run", "env.toml", "--", "python", "-c", CHECKSUM)
    succeed(folder, "run", "env.toml", "--", "pip", "check")


@pytest.mark.slow
def test_builds_that_start_together_share_an_empty_cache(folder, monkeypatch):
    monkeypatch.setenv("LOCKGEN_CACHE_DIR", str(folder / "cache"))
    projects = {"crcmod": "1.7", "markupsafe": "1.1.1", "psutil": "5.8.0", "pycosat": "0.6.6"}
    for name, version in projects.items():
        (folder / name).mkdir()
        solve(folder / name, f'[dependencies]\n{name} = {{ version = "=={version}", source = "recipe" }}')
    for done in map(finish, [start(folder / name, "build", "env.toml") for name in projects]):
        assert done.returncode == 0, done.stderr


@pytest.mark.skipif(HOST_PLATFORM != "linux-64", reason="only linux-64 cross-builds")
def test_crcmods_cross_build_runs_under_qemu(folder):
    check = f"[verify.checksum]\npython = '''{CHECKSUM}assert platform.machine() == \"aarch64\"\n'''"
    solve(folder, f"[dependencies]\n{CRCMOD}\n{check}", ["linux-aarch64"])
    (build,) = json.loads(succeed(folder, "build", "env.toml", "--json").stdout)["builds"]
    assert build["state"] == "built"
    assert "checksum" in succeed(folder, "verify", "env.toml", "--target", "linux-aarch64", "--emulate").stdout


@pytest.mark.skipif(not shutil.which("micromamba"), reason="needs micromamba")
@pytest.mark.parametrize("installer", ["micromamba", "conda-lock"])
def test_other_installers_fail_loudly(folder, installer):
    solve(folder, f"[dependencies]\n{CRCMOD}")
    micromamba, prefix = shutil.which("micromamba"), str(folder.parent / "prefix")
    command = {
        "micromamba": [micromamba, "create", "-y", "-p", prefix, "-f"],
        "conda-lock": [sys.executable, "-m", "conda_lock", "install", "--conda", micromamba, "-p", prefix],
    }[installer]
    variables = {**os.environ, "MAMBA_ROOT_PREFIX": str(folder.parent / "mamba")}
    done = subprocess.run([*command, "env.conda-lock.yml"], cwd=folder, env=variables, capture_output=True, text=True)
    assert done.returncode != 0
    # conda-lock accepts the lock, and hides the words of the installer that then fails.
    assert ("crcmod" if installer == "micromamba" else "returned non-zero exit status") in done.stdout + done.stderr


@pytest.mark.slow
def test_the_patched_trax_resumes_a_checkpoint(folder):
    solve(folder, '[dependencies]\ntrax = { version = "==1.4.1", source = "recipe" }')
    done = succeed(folder, "run", "env.toml", "--", "python", shipped_folder() / "trax/resume_checkpoint.py")
    assert "resumed at step 5 and trained to step 10" in done.stdout
