"""Exports, installed by the tools that they are for, into a prefix that has the lock's conda packages."""

import sys
import tomllib

import pytest
from packaging.pylock import Pylock
from rattler.explicit_environment import ExplicitEnvironmentSpec
from support.installs import BACKEND, lock, python_says
from support.packages import core_metadata
from support.repository import Repository
from support.runnable import HOST_PLATFORM
from uv import find_uv_bin

import lockgen

VERSIONS = "import app, helper, native; print(app.__version__, helper.__version__, native.__version__)"
INSTALLED = "1.0+cpu 2.0 1.0.dev20240522"


def exported(world, name):
    outcome = world.run("export", "env.toml", "--format", name, "--output", "out put")
    assert outcome.code == 0, outcome.err
    return world.project / "out put"


def test_rattler_reads_the_explicit_file_with_dependencies_first(mixed):
    parsed = ExplicitEnvironmentSpec.from_path(exported(mixed, "explicit") / "explicit.txt")
    locked = lockgen.read_lock(mixed.lock_path).targets[0]
    packages = map(locked.conda_package, ["python", "zlib", "native", "pip"])
    assert [package.url for package in parsed.packages] == [f"{package.url}#{package.sha256}" for package in packages]
    assert str(parsed.platform) == HOST_PLATFORM


def test_pip_requires_the_hashes(mixed, tool):
    file = exported(mixed, "explicit") / "requirements.txt"
    command = [mixed.prefix / "bin/python", "-m", "pip", "install", "--no-deps", "--require-hashes", "-r", file]
    wheel = mixed.served / "index/files/helper-2.0-py3-none-any.whl"
    locked = wheel.read_bytes()
    mixed.pypi("helper 2.0", files={"helper/__init__.py": "# Uploaded again.\n"})
    assert "DO NOT MATCH THE HASHES" in tool(*command, fails=True)
    wheel.write_bytes(locked)
    tool(*command)
    assert python_says(mixed.prefix, VERSIONS) == INSTALLED


def test_pip_sync_keeps_condas_packages(mixed, tool):
    file = exported(mixed, "explicit") / "requirements.txt"
    command = [sys.executable, "-m", "piptools", "sync", "--python-executable", mixed.prefix / "bin/python", file]
    assert "ninstall" not in tool(*command)
    assert python_says(mixed.prefix, VERSIONS) == INSTALLED
    assert "Everything up-to-date" in tool(*command)


@pytest.mark.parametrize(
    ("name", "arguments"), [("explicit", ["sync", "requirements.txt"]), ("pylock", ["install", "-r", "pylock.toml"])]
)
def test_uv_adds_the_wheels_and_keeps_condas_packages(mixed, tool, name, arguments):
    folder = exported(mixed, name)
    tool(find_uv_bin(), "--directory", folder, "pip", *arguments, "--python", mixed.prefix / "bin/python")
    assert python_says(mixed.prefix, VERSIONS) == INSTALLED


def test_packaging_selects_the_pylocks_wheels_here(mixed):
    pylock = Pylock.from_dict(tomllib.loads((exported(mixed, "pylock") / "pylock.toml").read_text()))
    locked = lockgen.read_lock(mixed.lock_path).targets[0]
    assert {package.name: file.hashes["sha256"] for package, file in pylock.select()} == {
        name: locked.provider(name).sha256 for name in ("app", "helper")
    }


@pytest.mark.parametrize(("name", "file"), [("explicit", "requirements.txt"), ("pylock", "pylock.toml")])
def test_a_wheel_in_an_oddly_named_folder(mixed, tool, name, file):
    mixed.pypi("near 3.0", folder="my wheels ${HOME} ;x")
    lock(mixed, "find-links = ['./my wheels ${HOME} ;x']\n[pypi-dependencies]\nnear = '*'\n")
    tool(find_uv_bin(), "pip", "install", "-r", exported(mixed, name) / file, "--python", mixed.prefix / "bin/python")
    assert python_says(mixed.prefix, "import near; print(near.__version__)") == "3.0"


@pytest.mark.parametrize(("name", "file"), [("explicit", "requirements-unhashed.txt"), ("pylock", "pylock.toml")])
def test_a_commit_and_a_folder(mixed, tool, name, file):
    for folder in (mixed.root / "upstream/forked", mixed.project / "mine"):
        folder.mkdir(parents=True)
        backend = "[build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']\n"
        (folder / "pyproject.toml").write_text(f"{backend}[project]\nname = '{folder.name}'\nversion = '1.0'\n")
        (folder / "PKG-INFO").write_text(core_metadata(folder.name, "1.0"))
        (folder / "TAG").write_text("py3-none-any")
        (folder / "backend.py").write_text(BACKEND)
    upstream = Repository(mixed.root / "upstream")
    upstream.commit()
    forked = f"forked = {{ git = '{upstream.folder.as_uri()}', subdirectory = 'forked' }}"
    lock(mixed, f"[pypi-dependencies]\nmine = {{ path = './mine' }}\n{forked}\n")
    (upstream.folder / "forked/TAG").write_text("fail")
    upstream.commit("Break the build after the locked commit")
    folder = exported(mixed, name)
    tool(find_uv_bin(), "pip", "install", "-r", file, "--python", mixed.prefix / "bin/python", cwd=folder)
    assert python_says(mixed.prefix, "import forked, mine; print('both')") == "both"
