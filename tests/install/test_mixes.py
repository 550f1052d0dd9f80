"""Environments that mix conda's packages with wheels, and GPUs that cannot run what is locked."""

import shutil
import subprocess

import pytest
from support.installs import buildable_sdist, finish, install, lock, python_says, start
from support.runnable import HOST_PLATFORM

from lockgen import CheckError
from lockgen.host.probe import Host
from lockgen.install.gpu import require_usable_gpu
from lockgen.project.opened import open_lock


@pytest.mark.skipif(HOST_PLATFORM != "linux-64" or not shutil.which("cc"), reason="it compiles an ELF library")
def test_condas_libstdcxx_is_loaded_first_with_no_activation(world, prefix, tmp_path):
    subprocess.run(["cc", "-shared", "-nostdlib", "-x", "c", "/dev/null", "-o", tmp_path / "own.so"], check=True)
    world.conda("libstdcxx 15.1", on="linux-64", files={"lib/libstdc++.so.6": (tmp_path / "own.so").read_bytes()})
    world.pypi("fast 1.0", on="py3-none-manylinux_2_17_x86_64")
    is_loaded = f"print('{prefix}/lib/libstdc++' in open('/proc/self/maps').read())"
    for entries, expected in (('[pypi-dependencies]\nfast = "*"', "True"), ("", "False")):
        lock(world, f'[conda-dependencies]\nlibstdcxx = "*"\n{entries}')
        install(world)
        assert python_says(prefix, is_loaded) == expected


def test_a_driver_of_too_old_a_major_version_is_refused_unless_the_gpu_is_hidden(world, monkeypatch):
    world.pypi("nvidia-cuda-runtime-cu12 12.4.1")
    lock(world, '[pypi-dependencies]\nnvidia-cuda-runtime-cu12 = "*"\n[targets.linux-64]\ncuda = "12.4"')
    opened = open_lock(world.spec_path)

    def require(driver):
        require_usable_gpu(opened, opened.lock.targets[0], Host("linux-64", glibc="2.35", cuda=driver))

    require("12.0")
    with pytest.raises(CheckError, match=r"need CUDA 12, and the driver has only 11\.8"):
        require("11.8")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    require("11.8")


def test_a_group_that_cannot_be_built_blocks_only_those_who_ask_for_it(world):
    buildable_sdist(world, "linter", tag="fail")
    world.pypi("core 1.0")
    lock(world, '[dependencies]\ncore = "*"\n[groups.lint.dependencies]\nlinter = "*"')
    done = finish(start(world.project, "run", "python", "-c", "import core"))
    assert done.returncode == 0 and "warning:" in done.stderr and "lint" in done.stderr
    assert world.solve("--prove").code == 0
    assert world.run("install", "env.toml").code != 0
    assert finish(start(world.project, "run", "--group", "lint", "python", "-c", "")).returncode != 0
