"""A proof installs many locks in turn. That must be cheap, and must not fill the disk."""

import os

import pytest
from support.installs import install, lock, python_says
from support.runnable import SITE_PACKAGES

from lockgen.install.trials import install_trial
from lockgen.prefix.pruning import installing_trial, limit_trial_files
from lockgen.project.opened import open_lock


@pytest.fixture
def scratch(tmp_path):
    return tmp_path / "scratch"


@pytest.fixture
def trial(world, scratch):
    def run(spec):
        lock(world, spec)
        opened = open_lock(world.spec_path)
        install_trial(opened, opened.lock.targets[0], scratch)

    return run


def test_bytecode_is_kept_for_packages_that_stay_or_come_back(world, trial, scratch):
    world.conda("steady 1.0", provides=True)
    for version in ("1.0", "2.0"):
        world.pypi(f"lib {version}")

    def bytecode_after_trying(version):
        trial(f'[conda-dependencies]\nsteady = "*"\n[pypi-dependencies]\nlib = "=={version}"')
        found = {path.parents[1].name: path.stat().st_mtime_ns for path in scratch.glob(f"{SITE_PACKAGES}/*/*/*.pyc")}
        assert python_says(scratch, "import steady, lib; print(lib.__version__)") == version
        return found

    assert bytecode_after_trying("1.0") == {}
    first = bytecode_after_trying("1.0")
    assert bytecode_after_trying("2.0") == {"steady": first["steady"]}
    assert bytecode_after_trying("1.0") == first
    assert bytecode_after_trying("1.0") == first


def test_only_what_trials_alone_used_is_dropped_and_the_oldest_first(world, trial, tmp_path, monkeypatch):
    def cached():
        return {path.name.split("-")[1] for path in (tmp_path / "cache").glob("files-v1/*/big-*")}

    def spec(version):
        return f'[{"conda" if version == 4 else "pypi"}-dependencies]\nbig = "=={version}"'

    # Each takes 1 MB in the cache: half packed and half unpacked.
    for version in range(1, 7):
        files = {"big.bin": os.urandom(490_000)}
        (world.conda if version == 4 else world.pypi)(f"big {version}", files=files)
    monkeypatch.setenv("LOCKGEN_TRIAL_CACHE_MB", "3")
    lock(world, spec(1))
    install(world)
    trial(spec(1))
    trial(spec(2))
    install(world)
    lock(world, "")
    install(world)
    for version in (3, 4, 5, 3):
        trial(spec(version))
    assert cached() == set("12345")
    trial(spec(6))
    assert cached() == set("1236")

    monkeypatch.setenv("LOCKGEN_TRIAL_CACHE_MB", "0")
    with installing_trial([]):
        limit_trial_files()
        assert cached() == set("1236")
    assert cached() == set("126")
    assert len(list((tmp_path / "cache").rglob("big.bin"))) == 0
    trial(spec(4))
    assert cached() == set("124")


def test_a_checks_edit_of_the_same_size_does_not_reach_a_later_trial(world, trial, scratch):
    world.conda("native 1.0", provides=True)
    world.pypi("lib 1.0")
    both = "[conda-dependencies]\nnative = '*'\n[pypi-dependencies]\nlib = '*'"
    trial(both)
    lock(world, "")  # This also lets the clock move on from the install.
    for name in ("native", "lib"):
        with (scratch / SITE_PACKAGES / name / "__init__.py").open("r+") as file:
            file.write("__version__ = '6.6'\n")
    trial("")
    trial(both)
    assert python_says(scratch, "import native, lib; print(native.__version__, lib.__version__)") == "1.0 1.0"
