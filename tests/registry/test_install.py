"""Installs from the public registries, judged by conda, pip and the packages themselves."""

import json
import os
import random
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support.installs import LOCKGEN, contents, finish, kill_with_children, printed, python_says, solved, start
from support.runnable import HOST_PLATFORM
from support.shipped import ENVIRONMENTS

from lockgen.prefix.state import is_complete

pytestmark = pytest.mark.registry

# A conda package with a native library, a wheel with one, a wheel with a script, and an sdist.
MIXED = f"""python = "3.11"
[targets.{HOST_PLATFORM}]
[env]
GREETING = "it's $HOME"
[conda-dependencies]
pyyaml = "*"
[pypi-dependencies]
numpy = "*"
tabulate = "*"
promise = "==2.3"
"""
IMPORTS = "import numpy, promise, tabulate, yaml; print(yaml.__with_libyaml__, numpy.ones(3).sum())"


def solved_for_host(folder, name, spec):
    return solved(folder, spec, "--target", HOST_PLATFORM, name=name).target(HOST_PLATFORM)


def test_conda_and_pip_take_the_result_for_their_own(folder, tmp_path):
    solved_for_host(folder, "conda", f'python = "3.12"\n[targets.{HOST_PLATFORM}]\n[conda-dependencies]\nconda = "*"\n')
    base = Path(printed(folder, "install", "conda.toml", "--prefix", tmp_path / "base"))
    variables = {**os.environ, "CONDA_EXE": str(base / "bin/conda"), "HOME": str(tmp_path)}
    locked = solved_for_host(folder, "mixed", MIXED)

    assert printed(folder, "install", "mixed.toml", "--name", "mixed", env=variables) == str(base / "envs/mixed")

    def shell(script):
        hook = 'set -e; eval "$("$CONDA_EXE" shell.bash hook)"; conda activate mixed; '
        return subprocess.check_output(["bash", "-c", hook + script], env=variables, text=True).strip()

    listed = {(row["name"], row["version"], row["channel"]) for row in json.loads(shell("conda list --json"))}
    channels = {"conda": "conda-forge", "pip": "pypi"}
    assert listed == {(package.name, package.version, channels[package.manager]) for package in locked.packages}
    assert locked.conda_package("python").url in shell("conda list --explicit").splitlines()
    assert shell(f'python -c "{IMPORTS}"; pip check') == "True 3.0\nNo broken requirements found."
    assert shell('echo "$GREETING"; conda deactivate; echo "${GREETING-gone}"') == "it's $HOME\ngone"
    shutil.rmtree(base)


def test_another_python_takes_every_package_along(folder):
    for python in ("3.11", "3.12"):
        solved_for_host(folder, "mixed", MIXED.replace("3.11", python))
        prefix = Path(printed(folder, "install", "mixed.toml"))
        assert python_says(prefix, IMPORTS) == "True 3.0"
    assert not (prefix / "lib/python3.11").exists()
    assert printed(folder, "run", "mixed.toml", "--", "tabulate", "--help")


def test_a_pack_installs_with_an_empty_cache_and_no_network(folder):
    solved_for_host(folder, "mixed", MIXED)
    pack = printed(folder, "pack", "mixed.toml")
    command = [*LOCKGEN, "install", pack, "--prefix", "there"]
    unplugged = ["unshare", "--map-root-user", "--net"]
    can_unplug = shutil.which("unshare") and subprocess.run([*unplugged, "true"]).returncode == 0
    variables = {**os.environ, "LOCKGEN_CACHE_DIR": str(folder / "empty cache")}
    subprocess.run(
        [*unplugged, *command] if can_unplug else [*command, "--offline"], cwd=folder, env=variables, check=True
    )
    assert python_says(folder / "there", IMPORTS) == "True 3.0"


@pytest.mark.slow
def test_a_lock_from_conda_lock_installs(folder):
    if not shutil.which("micromamba"):
        pytest.skip("conda-lock needs micromamba to solve with")
    pip = {"pip": ["tabulate", "promise==2.3"]}
    wanted = {"channels": ["conda-forge"], "dependencies": ["python=3.11", "pyyaml", "setuptools", "wheel", "pip", pip]}
    (folder / "environment.yml").write_text(json.dumps(wanted))
    # conda-lock would fetch its table of names from the web.
    (folder / "names.json").write_text("{}")
    options = ["--conda", shutil.which("micromamba"), "--pypi_to_conda_lookup_file", f"file://{folder}/names.json"]
    command = [sys.executable, "-m", "conda_lock", "lock", "-f", "environment.yml", "-p", HOST_PLATFORM, *options]
    subprocess.run(command, cwd=folder, check=True)

    prefix = Path(printed(folder, "install", "conda-lock.yml"))

    assert python_says(prefix, "import promise, tabulate, yaml; print(yaml.__with_libyaml__)") == "True"
    assert printed(folder, "run", "conda-lock.yml", "--", "pip", "check") == "No broken requirements found."
    assert json.loads(printed(folder, "install", "conda-lock.yml", "--json"))["changed"] is False


@pytest.mark.slow
def test_a_kill_at_any_of_twenty_moments_is_repaired(folder):
    """In turn: with an empty cache, into a new prefix, and twice over another lock's environment."""
    locked = solved_for_host(folder, "mixed", MIXED)
    solved_for_host(folder, "other", MIXED.replace("3.11", "3.12").replace('promise = "==2.3"', ""))
    prefix, cache = folder / "env", folder / "cache"
    variables = {**os.environ, "LOCKGEN_CACHE_DIR": str(cache)}
    install = ("install", "mixed.toml", "--prefix", prefix)
    printed(folder, *install, env=variables)
    expected = contents(prefix)

    def set_up(scene):
        if scene == "upgrade":
            printed(folder, "install", "other.toml", "--prefix", prefix)
            return
        for path in (prefix, cache) if scene == "cold" else (prefix,):
            shutil.rmtree(path)

    durations = {}
    for scene in ("cold", "new", "upgrade"):
        set_up(scene)
        began = time.monotonic()
        printed(folder, *install, env=variables)
        durations[scene] = time.monotonic() - began

    chance, kills = random.Random(0), 0
    while kills < 20:
        scene = ("cold", "new", "upgrade", "upgrade")[kills % 4]
        set_up(scene)
        process = start(folder, *install, env=variables)
        time.sleep(chance.uniform(0.2, 1) * durations[scene])
        # Every other time, lockgen's children live on and race with the next run.
        if kills % 8 < 4:
            kill_with_children(process)
        else:
            process.kill()
        kills += finish(process).returncode != 0
        assert not is_complete(prefix, locked) or contents(prefix) == expected
        printed(folder, *install, env=variables)
        assert contents(prefix) == expected
        assert python_says(prefix, IMPORTS) == "True 3.0"


@pytest.mark.slow
def test_trax_installs_and_imports(folder):
    solved_for_host(folder, "trax", (ENVIRONMENTS / "trax.toml").read_text())
    run = ("run", "trax.toml", "--")
    code = "import gym, h5py, trax; from trax.fastmath import numpy; print(int(numpy.ones(3).sum()))"
    assert printed(folder, *run, "python", "-c", code).splitlines()[-1] == "3"
    assert printed(folder, *run, "pip", "check") == "No broken requirements found."
    assert json.loads(printed(folder, "install", "trax.toml", "--json"))["changed"] is False
