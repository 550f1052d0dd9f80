"""`lockgen pack --standalone`, and the file that it writes."""

import os
import subprocess
from pathlib import Path

import pytest
from support.bare import Machine, offer_runtime, program
from support.installs import lock
from support.runnable import SITE_PACKAGES, runnable_python

from lockgen.project.opened import open_lock

FILES = {
    "etc/conda/activate.d/alpha.sh": 'export FROM_SCRIPT="$NEVER_SET$CONDA_PREFIX"; false\n',
    "etc/conda/env_vars.d/alpha.json": '{"DECLARED": "$(exit 1)"}',
}
SPEC = '[env]\nMODE = "a $b"\n[conda-dependencies]\nalpha = "*"\n[pypi-dependencies]\nbeta = "*"\n'
JOB = 'set -eu; . "$1/activate.sh"; case $- in *e*u* | *u*e*) ;; *) exit 1 ;; esac; exec python -c "$2"'
SHOW = "import os, beta; print(*map(os.environ.get, ['MODE', 'DECLARED', 'FROM_SCRIPT']), sep='|')"


@pytest.fixture
def world(bare_world):
    offer_runtime(runnable_python(bare_world))
    bare_world.conda("alpha 1.0", files=FILES)
    bare_world.pypi("beta 1.0")
    return bare_world


def pack(world, *arguments):
    outcome = world.run("pack", "env.toml", "--standalone", *arguments)
    assert outcome.code == 0, outcome.err
    return world.project / outcome.out.strip()


def test_one_file_makes_the_environment_with_no_network_python_or_home(world, tmp_path):
    lock(world, SPEC)
    first = pack(world).read_bytes()
    node = tmp_path / "node"
    node.mkdir()
    file = pack(world).rename(node / "my pack")
    assert file.read_bytes() == first
    machine = Machine(tmp_path, "busybox")
    (machine.bin / "curl").unlink()
    world.server.requests.clear()

    done = machine.run(node, "my pack", "--prefix", "deep/my env", HOME=str(file))

    prefix = node / "deep/my env"
    assert done.returncode == 0 and f". '{prefix}/activate.sh'" in done.stderr, done.stderr
    assert (sorted(path.name for path in node.iterdir()), world.server.requests) == (["deep", "my pack"], [])
    assert list((prefix / SITE_PACKAGES).glob("beta/__pycache__/*.pyc"))
    for shell in ("dash", "bash", "busybox"):
        machine.link("sh", program(shell))
        job = machine.run(tmp_path, "-c", JOB, "sh", prefix, SHOW)
        assert job.stdout == f"a $b|$(exit 1)|{prefix}\n", job.stderr


def test_a_pack_for_a_mac_is_made_here_and_refuses_what_is_wrong(world, tmp_path):
    def run(data, *arguments):
        (tmp_path / "env.sh").write_bytes(data)
        done = machine.run(tmp_path, "env.sh", *arguments, STAND_IN=program("echo"))
        assert not list(tmp_path.glob(".lockgen-*"))
        return done.returncode, done.stdout + done.stderr

    lock(world, f"{SPEC}[targets.osx-arm64]\n[targets.win-64]\n")
    file = pack(world, "--target", "osx-arm64")
    data, machine = file.read_bytes(), Machine(tmp_path, "mac")
    assert (file.name, os.access(file, os.X_OK)) == ("env-osx-arm64.lockgen.sh", True)
    for given, arguments, code, said in [
        (data, ["--prefix=p"], 0, "-m lockgen install ./env.sh --compile --offline --prefix=p"),
        (data, [], 2, "usage: sh env.sh --prefix FOLDER"),
        (data[:-1], ["-p", "p"], 2, "env.sh is cut short"),
        (data.replace(b"BZh9", b"BZh8", 1), ["-p", "p"], 1, "has the wrong SHA-256"),
    ]:
        outcome = run(given, *arguments)
        assert outcome[0] == code and said in outcome[1], outcome
    machine.script("uname", "echo Linux aarch64")
    assert "this machine is linux-aarch64, but this script was written for: osx-arm64" in run(data, "-p", "p")[1]
    assert "runs on Linux and macOS" in world.run("pack", "env.toml", "--standalone", "--target", "win-64").err


def test_a_stored_standalone_pack_opens():
    pack = open_lock(Path(__file__).parents[1] / "stored/standalone/env-linux-64.lockgen.sh").pack
    (locked,) = pack.lock.targets
    beta = locked.provider("beta")
    with pack.open(beta.sha256, beta.file_name) as wheel:
        assert (pack.is_standalone, locked.env, wheel.read(2)) == (True, {"MODE": "a $b"}, b"PK")


def test_the_current_folder_may_be_the_prefix_and_a_moved_one_is_not_activated(world, tmp_path):
    lock(world, SPEC)
    file, prefix, machine = pack(world), tmp_path / "node/env", Machine(tmp_path)
    prefix.mkdir(parents=True)
    left_by_a_kill = prefix.with_name(f".lockgen-unpacking.{os.uname().nodename}.99999999.abcdef")
    left_by_a_kill.mkdir()
    done = machine.run(prefix, str(file), "--prefix", ".")
    assert done.returncode == 0 and list(prefix.parent.iterdir()) == [prefix], done.stderr

    moved = prefix.rename(tmp_path / "moved")
    job = subprocess.run(["sh", "-c", JOB, "sh", moved, "pass"], capture_output=True, text=True)
    assert job.returncode == 1 and f"this environment was made in {prefix}" in job.stderr
