"""Nothing of the user's is lost, and nothing that they edit spreads."""

import json
import os
import pty
import shutil
import subprocess

import pytest
from support.installs import LOCKGEN, contents, finish, install, lock, names, python_says, start
from support.packages import PLACEHOLDER
from support.runnable import SITE_PACKAGES

BOTH = "[conda-dependencies]\nnative = '*'\n[pypi-dependencies]\nlib = '*'"


@pytest.fixture(autouse=True)
def packages(world):
    world.conda("native 1.0", provides=True)
    world.pypi("lib 1.0")
    lock(world, BOTH)


@pytest.mark.parametrize("module", ["native", "lib"])
def test_an_edit_of_the_same_size_is_found_and_reaches_no_other_environment(world, prefix, site, tmp_path, module):
    install(world)
    with (site / module / "__init__.py").open("r+") as file:
        file.write("__version__ = '6.6'\n")
    verified = world.run("verify")
    assert verified.code == 1 and f"{module}/__init__.py" in verified.out + verified.err
    install(world, "--prefix", tmp_path / "other")
    assert names(install(world)["added"]) == [module]
    for place in (prefix, tmp_path / "other"):
        assert python_says(place, f"import {module}; print({module}.__version__)") == "1.0"


@pytest.fixture
def handmade(world, tmp_path):
    """An environment with both packages that is not lockgen's, and a lock with neither."""
    install(world, "--prefix", tmp_path / "theirs")
    for path in (tmp_path / "theirs/conda-meta").glob("lockgen*"):
        path.unlink()
    lock(world, "")
    return tmp_path / "theirs"


def test_a_dry_run_changes_nothing(world, handmade, prefix):
    before = contents(handmade)
    assert names(install(world, "--prefix", handmade, "--dry-run")["removed"]) == ["lib", "native"]
    assert names(install(world, "--dry-run")["added"]) == ["pip", "python"]
    assert contents(handmade) == before and not prefix.exists()


@pytest.mark.parametrize(("flags", "answer", "code"), [([], "\n", 1), ([], "y\n", 0), (["--yes"], "\n", 0)])
def test_a_terminal_is_asked_before_anything_is_removed(world, handmade, flags, answer, code):
    ours, theirs = pty.openpty()
    os.write(ours, answer.encode())
    done = finish(start(world.project, "install", "--prefix", handmade, *flags, stdin=theirs))
    os.close(ours), os.close(theirs)
    assert (done.returncode, "Go on?" in done.stderr) == (code, not flags)
    assert (handmade / SITE_PACKAGES / "native").exists() == bool(code)
    history = (handmade / "conda-meta/history").read_text().splitlines()
    assert any(line.startswith("-") and "native-1.0" in line for line in history) != bool(code)


def test_a_read_only_cache_installs_offline(world, tmp_path):
    install(world)
    cache = [tmp_path / "cache", *(tmp_path / "cache").rglob("*")]
    folders = [path for path in cache if path.is_dir() and not path.is_symlink()]
    for folder in folders:
        folder.chmod(0o555)
    try:
        # Modes mean nothing to root, unless it gives up that privilege.
        plain_user = ["setpriv", "--bounding-set=-dac_override"] * (os.geteuid() == 0)
        command = [*plain_user, *LOCKGEN, "install", "--offline", "--prefix", tmp_path / "other"]
        subprocess.run(command, cwd=world.project, check=True)
    finally:
        for folder in folders:
            folder.chmod(0o755)
    assert python_says(tmp_path / "other", "import native, lib; print(1)") == "1"


def test_pruning_keeps_what_an_environment_uses(world, prefix, tmp_path):
    def cached():
        return {path.name.partition("-")[0] for path in (tmp_path / "cache").glob("files-v*/*/*-1.0-*")}

    install(world)
    lock(world, "[pypi-dependencies]\nlib = '*'")
    install(world)
    assert world.run("cache", "dir").out.strip() == str(tmp_path / "cache")
    assert json.loads(world.run("cache", "size", "--json").out) and cached() == {"lib", "native"}
    assert world.run("cache", "prune").code == 0 and cached() == {"lib"}
    install(world, "--offline", "--prefix", tmp_path / "other")
    shutil.rmtree(tmp_path / "other")
    (tmp_path / "cache/mine.txt").write_text("")
    assert world.run("cache", "prune", "--all").code == 0 and cached() == set()
    assert world.run("verify").code == 0 and (tmp_path / "cache/mine.txt").exists()


@pytest.mark.parametrize(
    ("folder", "cause"), [("it's", "an apostrophe"), ("/".join(["deep" * 25] * 3), "have room for 254")]
)
def test_a_path_that_cannot_work_is_refused_before_anything_is_written(world, tmp_path, folder, cause):
    world.conda(
        "tool 1.0", files={"bin/tool": f"#!/bin/sh\necho '{PLACEHOLDER}'\n", "lib/tool.so": f"\0{PLACEHOLDER}\0"}
    )
    lock(world, "[conda-dependencies]\ntool = '*'")
    outcome = world.run("install", "--prefix", tmp_path / folder)
    assert outcome.code == 2 and cause in outcome.err
    assert not (tmp_path / folder / "bin").exists()
