"""The wrapper and a standalone pack, with the real micromamba and lockgen's real dependencies."""

import pytest
from support.bare import Machine
from support.installs import solved, succeed
from support.runnable import HOST_PLATFORM

pytestmark = pytest.mark.registry

SPEC = f'python = "3.12"\n[targets.{HOST_PLATFORM}]\n[pypi-dependencies]\nsix = "*"\n[env]\nMODE = "a b"\n'
PROGRAM = "import os, six; print(os.environ['MODE'])"


def test_a_bare_machine_runs_the_project_and_writes_the_same_wrapper(tmp_path):
    solved(tmp_path, SPEC)
    succeed(tmp_path, "wrapper")
    machine = Machine(tmp_path)
    done = machine.run(tmp_path, "./lockgenw", "run", "python", "-c", PROGRAM)
    assert done.stdout == "a b\n", done.stderr
    assert "unchanged: lockgenw" in machine.run(tmp_path, "./lockgenw", "wrapper").stderr


@pytest.mark.slow
def test_a_standalone_pack_installs_with_no_curl_and_no_home(tmp_path):
    solved(tmp_path, SPEC)
    succeed(tmp_path, "pack", "--standalone", "--output", "env.sh")
    machine = Machine(tmp_path)
    (machine.bin / "curl").unlink()
    done = machine.run(tmp_path, "env.sh", "--prefix", "env", HOME=str(tmp_path / "env.sh"))
    assert done.returncode == 0, done.stderr
    assert machine.run(tmp_path, "-c", '. env/activate.sh && python -c "$0"', PROGRAM).stdout == "a b\n"
