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
from support.installs import LOCKGEN, contents, finish, kill_with_children, python_says, start
from support.runnable import HOST_PLATFORM

import lockgen
from lockgen.install.state import is_complete

pytestmark = pytest.mark.registry

ENVIRONMENTS = Path(__file__).parents[2] / "environments"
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


def succeed(folder, *arguments, **options):
    done = finish(start(folder, *arguments, **options))
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def solved(folder, name, spec):
    (folder / f"{name}.toml").write_text(spec)
    succeed(folder, "solve", f"{name}.toml", "--target", HOST_PLATFORM)
    return lockgen.read_lock(folder / f"{name}.conda-lock.yml").target(HOST_PLATFORM)


@pytest.fixture
def folder(tmp_path):
    """With a space in its path, and deleted at once, for environments are large."""
    (tmp_path / "a project").mkdir()
    yield tmp_path / "a project"
    shutil.rmtree(tmp_path / "a project")


def test_conda_and_pip_take_the_result_for_their_own(folder, tmp_path):
    solved(folder, "conda", f'python = "3.12"\n[targets.{HOST_PLATFORM}]\n[conda-dependencies]\nconda = "*"\n')
    base = Path(succeed(folder, "install", "conda.toml", "--prefix", tmp_path / "base"))
    variables = {**os.environ, "CONDA_EXE": str(base / "bin/conda"), "HOME": str(tmp_path)}
    locked = solved(folder, "mixed", MIXED)

    assert succeed(folder, "install", "mixed.toml", "--name", "mixed", env=variables) == str(base / "envs/mixed")

    def shell(script):
        hook = 'set -e; eval "$("$CONDA_EXE" shell.bash hook)"; conda activate mixed; '
        return subprocess.check_output(["bash", "-c", hook + script], env=variables, text=True).strip()

    listed = {(each["name"], each["version"], each["channel"]) for each in json.loads(shell("conda list --json"))}
    channels = {"conda": "conda-forge", "pip": "pypi"}
    assert listed == {(each.name, each.version, channels[each.manager]) for each in locked.packages}
    assert locked.conda_package("python").url in shell("conda list --explicit").splitlines()
    assert shell(f'python -c "{IMPORTS}"; pip check') == "True 3.0\nNo broken requirements found."
    assert shell('echo "$GREETING"; conda deactivate; echo "${GREETING-gone}"') == "it's $HOME\ngone"
    shutil.rmtree(base)


def test_another_python_takes_every_package_along(folder):
    for python in ("3.11", "3.12"):
        solved(folder, "mixed", MIXED.replace("3.11", python))
        prefix = Path(succeed(folder, "install", "mixed.toml"))
        assert python_says(prefix, IMPORTS) == "True 3.0"
    assert not (prefix / "lib/python3.11").exists()
    assert succeed(folder, "run", "mixed.toml", "--", "tabulate", "--help")


def test_a_pack_installs_with_an_empty_cache_and_no_network(folder):
    solved(folder, "mixed", MIXED)
    pack = succeed(folder, "pack", "mixed.toml")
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

    prefix = Path(succeed(folder, "install", "conda-lock.yml"))

    assert python_says(prefix, "import promise, tabulate, yaml; print(yaml.__with_libyaml__)") == "True"
    assert succeed(folder, "run", "conda-lock.yml", "--", "pip", "check") == "No broken requirements found."
    assert json.loads(succeed(folder, "install", "conda-lock.yml", "--json"))["changed"] is False


@pytest.mark.slow
def test_a_kill_at_any_of_twenty_moments_is_repaired(folder):
    """In turn: with an empty cache, into a new prefix, and twice over another lock's environment."""
    locked = solved(folder, "mixed", MIXED)
    solved(folder, "other", MIXED.replace("3.11", "3.12").replace('promise = "==2.3"', ""))
    prefix, cache = folder / "env", folder / "cache"
    variables = {**os.environ, "LOCKGEN_CACHE_DIR": str(cache)}
    install = ("install", "mixed.toml", "--prefix", prefix)
    succeed(folder, *install, env=variables)
    expected = contents(prefix)

    def set_up(scene):
        if scene == "upgrade":
            succeed(folder, "install", "other.toml", "--prefix", prefix)
            return
        for each in (prefix, cache) if scene == "cold" else (prefix,):
            shutil.rmtree(each)

    durations = {}
    for scene in ("cold", "new", "upgrade"):
        set_up(scene)
        began = time.monotonic()
        succeed(folder, *install, env=variables)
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
        succeed(folder, *install, env=variables)
        assert contents(prefix) == expected
        assert python_says(prefix, IMPORTS) == "True 3.0"


@pytest.mark.slow
def test_trax_installs_and_imports(folder):
    solved(folder, "trax", (ENVIRONMENTS / "trax.toml").read_text())
    run = ("run", "trax.toml", "--")
    code = "import gym, h5py, trax; from trax.fastmath import numpy; print(int(numpy.ones(3).sum()))"
    assert succeed(folder, *run, "python", "-c", code).splitlines()[-1] == "3"
    assert succeed(folder, *run, "pip", "check") == "No broken requirements found."
    assert json.loads(succeed(folder, "install", "trax.toml", "--json"))["changed"] is False
