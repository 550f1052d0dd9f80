"""What Macs, Docker and nvidia-smi print is written from documentation and bug reports, not captured."""

import json
import os
import platform
import sys

import pytest

from lockgen.host.driver_stamp import driver_stamp
from lockgen.host.facts import probe_machine
from lockgen.host.nvidia import Gpu, gpus_in
from lockgen.host.probe import Host, conda_platform, mac_host, probe_host
from lockgen.host.resources import Processor, cgroup_limits, linux_processor


@pytest.mark.parametrize(
    ("machine", "values", "expected"),
    [
        ("arm64", {"hw.optional.arm64": "1", "sysctl.proc_translated": "0"}, Host("osx-arm64")),
        ("x86_64", {"hw.optional.arm64": "1", "sysctl.proc_translated": "1"}, Host("osx-arm64", rosetta=True)),
        ("x86_64", {"kern.osproductversion": "12.7.4"}, Host("osx-64", macos="12.7")),
    ],
)
def test_a_mac_is_known_by_its_hardware(machine, values, expected):
    assert mac_host(machine, values) == expected


@pytest.mark.parametrize(
    ("cpuinfo", "expected"),
    [
        ("model name\t: Xeon\nflags\t\t: fpu sse4_2 avx avx2\n", Processor("Xeon", avx=True)),
        ("model name\t: QEMU Virtual CPU\nflags\t\t: fpu sse2 avx_vnni\n", Processor("QEMU Virtual CPU", avx=False)),
        ("Features\t: fp asimd\nCPU implementer\t: 0x00\n", Processor(arm=True)),
        ("vendor_id\t: VirtualApple\nflags\t\t: fpu sse4_2\n", Processor(avx=False, arm=True)),
        ("", Processor()),
    ],
)
def test_cpuinfo(cpuinfo, expected):
    assert linux_processor(cpuinfo) == expected


def test_nvidia_smi():
    listing = "NVIDIA A100-SXM4-40GB, 550.54.14, 8.0\nTesla K80, 470.82.01\nGRID, 535.1, [N/A]"
    assert gpus_in(listing) == (
        Gpu("NVIDIA A100-SXM4-40GB", "550.54.14", "8.0"),
        Gpu("Tesla K80", "470.82.01"),
        Gpu("GRID", "535.1"),
    )
    assert gpus_in("Failed to initialize NVML: Driver/library version mismatch") == ()


def test_limits_of_enclosing_control_groups_count(tmp_path):
    for name, text in {
        "a/b/memory.max": "max\n",
        "a/memory.max": "2048\n",
        "memory/memory.limit_in_bytes": "99",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert cgroup_limits("0::/a/b\n", tmp_path) == [2048]
    assert cgroup_limits("5:cpu:/a\n4:memory:/docker/1\n", tmp_path) == [99]


@pytest.mark.skipif(sys.platform != "linux", reason="asks glibc")
def test_this_host():
    host = probe_host()
    assert (host.platform, host.glibc) == (conda_platform("Linux", platform.machine()), platform.libc_ver()[1])


def test_the_command_sees_the_shell_that_it_runs_in(bare_world, tmp_path, monkeypatch):
    for name, text in {
        "cuda/libcudnn.so.9.1.0": "",
        "driver/libcuda.so.1": "",
        "cuda/libother.so.1": "",
        "anaconda/bin/conda": "",
        "anaconda/conda-meta/python-3.8.8-0.json": '{"subdir": "osx-64"}',
        "anaconda/conda-meta/conda-4.10.1-0.json": '{"version": "4.10.1"}',
        "project/platform.py": "raise SystemExit",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{tmp_path}/gone::{tmp_path}/cuda:{tmp_path}/driver")
    monkeypatch.setenv("CONDA_EXE", f"{tmp_path}/anaconda/bin/conda")
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable))  # noqa: PTH120
    machine = json.loads(bare_world.run("doctor", "--json").out)["machine"]
    assert machine["cuda_libraries"] == {f"{tmp_path}/cuda": ["libcudnn.so.9"]}
    assert machine["driver_folders"] == [f"{tmp_path}/driver"]
    assert machine["conda"] == {"path": f"{tmp_path}/anaconda", "platform": "osx-64", "version": "4.10.1"}
    assert machine["python"]["version"] == platform.python_version()
    assert "  fix: take it off LD_LIBRARY_PATH" in bare_world.run("doctor").out


def test_exit_codes(world):
    world.spec("[targets.win-64]\n")
    world.solve()
    outcome = world.run("doctor", "env.toml")
    assert outcome.code == 1 and "is for win-64, but this machine is" in outcome.out
    assert world.run("doctor", "absent.toml").code == 2
    assert world.run("doctor", "--target", "linux-64").code == 2


@pytest.mark.skipif(not os.access("/usr/bin/git", os.X_OK), reason="needs a git in /usr/bin")
@pytest.mark.parametrize("installed", [False, True])
def test_apples_stand_ins_are_passed_over_without_the_developer_tools(tmp_path, monkeypatch, installed):
    (tmp_path / "xcode-select").write_text(f"#!/bin/sh\necho {tmp_path}/tools\n")
    (tmp_path / "xcode-select").chmod(0o755)
    if installed:
        (tmp_path / "tools/usr/bin").mkdir(parents=True)
    monkeypatch.setenv("PATH", f"{tmp_path}:/usr/bin")
    monkeypatch.setattr(platform, "system", lambda: "Darwin")
    facts = probe_machine(tmp_path)
    assert (facts.developer_tools, facts.git) == (installed, "/usr/bin/git" if installed else None)
    assert installed or facts.python is None


def test_nvidia_smi_on_the_path_is_a_sign_of_a_driver(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    if driver_stamp():
        pytest.skip("this machine has a driver")
    (tmp_path / "nvidia-smi").touch()
    assert driver_stamp()
