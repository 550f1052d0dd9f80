import tomllib

import pytest

from lockgen.edit.starter import starter_targets, starter_text
from lockgen.host.probe import Host, probe_host


def starter_spec(host):
    targets, remarks = starter_targets(host, (), None)
    return starter_text({"python": None}, targets), remarks


def init(world, *arguments):
    url = world.server.url
    return world.run("init", "env.toml", "--channel", f"{url}/channel", "--index", f"{url}/index/simple", *arguments)


def test_a_new_spec_is_solved_and_takes_packages(world):
    world.pypi("alpha 1.0")
    assert init(world).code == 0
    assert world.locked("osx-arm64") == []
    assert world.run("add", "env.toml", "alpha").code == 0
    assert world.locked("osx-arm64") == ["alpha 1.0 wheel"]
    assert world.spec_path.read_text().endswith('[dependencies]\nalpha = "*"\n')


def test_nothing_is_overwritten_unasked(world):
    world.spec_path.write_text("mine")
    assert "exists already" in init(world).err
    assert world.spec_path.read_text() == "mine"
    assert init(world, "--force").code == 0
    assert "python" in tomllib.loads(world.spec_path.read_text())


@pytest.mark.parametrize(
    ("arguments", "code", "says"),
    [(["--python", "3.9"], 1, "no Python"), (["--platform", "m1"], 2, "osx-arm64"), (["--cuda", "550"], 2, "driver")],
)
def test_a_failure_leaves_no_file(world, arguments, code, says):
    outcome = init(world, *arguments)
    assert (outcome.code, says in outcome.err) == (code, True), outcome.err
    assert list(world.project.iterdir()) == []


@pytest.mark.parametrize(
    ("host", "changed"),
    [
        (Host("linux-64", glibc="2.17"), {"linux-64": {"glibc": "2.17"}}),
        (Host("linux-64", glibc="2.39"), {}),
        (Host("linux-64", musl=True), {}),
        (Host("osx-arm64", macos="12.7"), {"osx-arm64": {"macos": "12.7"}}),
        (Host("osx-arm64", macos="13.6"), {"osx-arm64": {"macos": "13.6"}}),
        (Host("osx-64", macos="10.15"), {"osx-64": {"macos": "10.15"}}),
    ],
)
def test_floors_come_down_to_the_host_and_never_go_up(host, changed):
    text, remarks = starter_spec(host)
    usual = {"linux-64": {"glibc": "2.28"}, "linux-aarch64": {"glibc": "2.28"}, "osx-arm64": {"macos": "14.0"}}
    assert tomllib.loads(text)["targets"] == {**usual, **changed}
    assert len(remarks) == len(changed)


@pytest.mark.parametrize(
    "header", ["Driver Version: 580.1  CUDA Version: 13.0", "KMD Version: 610.4  CUDA UMD Version: 13.0"]
)
def test_a_gpu_machine_gets_its_driver_and_its_oldest_gpu(tmp_path, monkeypatch, header):
    listing = "echo 'A100, 580.1, 8.0'; echo 'V100, 580.1, 7.0'"
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\nif [ $# = 0 ]; then echo '| {header} |'; else {listing}; fi\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    text, _ = starter_spec(Host("linux-64", glibc="2.39", cuda=probe_host().cuda))
    target = tomllib.loads(text)["targets"]["linux-64"]
    assert (target["cuda"], target["compute-capability"]) == ("13.0", "7.0")
