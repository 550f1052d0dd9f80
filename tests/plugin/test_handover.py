"""The plugin's own half. tests/registry/test_plugin.py runs it in a real conda."""

import json
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

PLUGIN = Path(__file__).parents[2] / "conda-plugin"
SCRIPTS = Path(sys.executable).parent


@pytest.fixture
def hand_over(tmp_path):
    def run(*arguments, installed_from=None, **variables):
        if installed_from:
            record = tmp_path / "conda_lockgen-0.1.0.dist-info"
            record.mkdir(exist_ok=True)
            (record / "direct_url.json").write_text(json.dumps({"url": installed_from.as_uri(), "dir_info": {}}))
        code = "import sys; from conda_lockgen.handover import hand_over; sys.exit(hand_over(sys.argv[1:]))"
        variables = {"PYTHONPATH": os.pathsep.join([str(PLUGIN), str(tmp_path)]), "PATH": str(tmp_path), **variables}
        command = [sys.executable, "-c", code, *arguments]
        return subprocess.run(command, env=variables, cwd=tmp_path, capture_output=True, text=True)

    return run


def test_the_clone_comes_before_the_path_and_gets_every_word(hand_over, tmp_path):
    clone = tmp_path / "my clone"
    (clone / "lockgen").mkdir(parents=True)
    (clone / "bootstrap.py").write_text("import sys; print(sys.argv[1:]); sys.exit(7)")
    words = ["run", "a b", "--", "$HOME", ""]
    done = hand_over(*words, installed_from=clone / "conda-plugin", PATH=str(SCRIPTS))
    assert (done.returncode, done.stdout) == (7, f"{words}\n")


def test_without_the_clone_the_path_serves(hand_over, tmp_path):
    done = hand_over("solve", "absent.toml", installed_from=tmp_path / "gone/conda-plugin", PATH=str(SCRIPTS))
    assert done.returncode == 2 and "absent.toml" in done.stderr


def test_a_chosen_lockgen(hand_over):
    assert hand_over("--version", LOCKGEN_EXE=str(SCRIPTS / "lockgen")).stdout.startswith("lockgen ")
    done = hand_over("--version", LOCKGEN_EXE="nowhere/lockgen", PATH=str(SCRIPTS))
    assert done.returncode == 3 and "nowhere/lockgen cannot be run" in done.stderr


def test_no_lockgen_at_all(hand_over):
    done = hand_over("solve")
    assert (
        done.returncode == 3 and done.stderr.startswith("error: lockgen is not on the PATH") and "hint:" in done.stderr
    )


def test_it_brings_no_dependency_into_conda():
    assert tomllib.loads((PLUGIN / "pyproject.toml").read_text())["project"]["dependencies"] == []
