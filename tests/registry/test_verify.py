"""The shipped environments, solved on the public registries, installed and verified."""

import json
from pathlib import Path

import pytest
from support.installs import finish, printed, start
from support.runnable import HOST_PLATFORM
from support.shipped import ENVIRONMENTS

from lockgen.host.probe import probe_host

pytestmark = pytest.mark.registry

on_linux_64 = pytest.mark.skipif(HOST_PLATFORM != "linux-64", reason="for an x86-64 Linux host")


class Project:
    def __init__(self, folder):
        self.folder = folder

    def succeed(self, *arguments):
        return printed(self.folder, *arguments)

    def solve(self, name, target, more=""):
        (self.folder / "env.toml").write_text((ENVIRONMENTS / f"{name}.toml").read_text() + more)
        self.succeed("solve", "env.toml", "--target", target)

    def verify(self, *options):
        """The checks that did not pass, with their status, and every check's summary."""
        done = finish(start(self.folder, "verify", "env.toml", "--json", *options))
        print(done.stderr)
        results = json.loads(done.stdout)["results"]
        others = {
            result["check"]: result["status"] for result in results if result["status"] not in ("passed", "warning")
        }
        assert done.returncode == ("failed" in others.values())
        return others, {result["check"]: result["summary"] for result in results}


@pytest.fixture
def project(folder):
    return Project(folder)


def test_h5py_verifies_until_its_library_is_lost(project):
    project.solve("h5py", HOST_PLATFORM)
    prefix = Path(project.succeed("install", "env.toml"))
    others, summaries = project.verify()
    assert others == {} and "verify.hdf5-round-trip" in summaries
    for library in list(prefix.rglob("libhdf5*")):
        library.unlink()
    failing = ("files", "libraries", "import h5py", "verify.hdf5-round-trip")
    assert project.verify()[0] == dict.fromkeys(failing, "failed")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["chex", "objax", "trax"])
def test_a_jax_environment_verifies_and_is_honest_about_the_gpu(project, name):
    project.solve(name, HOST_PLATFORM)
    project.succeed("install", "env.toml")
    lacks_gpu = HOST_PLATFORM == "linux-64" and probe_host().cuda is None
    others, summaries = project.verify()
    assert others == ({"gpu": "failed"} if lacks_gpu else {})
    assert {f"import {name}", "jax", "verify.training-step"} <= set(summaries)
    if lacks_gpu:
        assert project.verify("--skip-gpu")[0] == {"gpu": "skipped"}


@on_linux_64
def test_chex_for_a_mac_passes_the_static_checks(project):
    project.solve("chex", "osx-arm64")
    others, summaries = project.verify("--target", "osx-arm64")
    assert others == {"running": "skipped"}
    assert int(summaries["binaries"].removesuffix(" for osx-arm64")) > 100


@on_linux_64
@pytest.mark.slow
def test_chex_runs_jax_under_qemu(project):
    more = """
[verify.child]
python = "import subprocess, sys; subprocess.run([sys.executable, '-c', 'import ssl'], check=True)"
[verify.script]
command = ["numpy-config", "--version"]
[verify.shell]
command = ["sh", "-c", "python -V"]
"""
    project.solve("chex", "linux-aarch64", more)
    others, summaries = project.verify("--target", "linux-aarch64", "--emulate")
    assert others == {"verify.shell": "skipped"}
    assert summaries["python"].endswith("on aarch64") and summaries["jax"].endswith("ran a jitted gradient on cpu")


@pytest.mark.parametrize(
    ("requires", "backend", "more"),
    [
        ('"setuptools"', "setuptools.build_meta", ""),
        ('"hatchling", "editables"', "hatchling.build", '[tool.hatch.build.targets.wheel]\npackages = ["core"]\n'),
    ],
    ids=["setuptools", "hatchling"],
)
def test_an_editable_project_is_imported_from_its_folder(project, requires, backend, more):
    source = project.folder / "mine"
    (source / "core").mkdir(parents=True)
    (source / "core/__init__.py").touch()
    (source / "noxfile.py").write_text("raise SystemExit(1)")
    build = f'[build-system]\nrequires = [{requires}]\nbuild-backend = "{backend}"\n'
    (source / "pyproject.toml").write_text(f'{build}[project]\nname = "mine"\nversion = "1"\n{more}')
    entry = '[pypi-dependencies]\nmine = { path = "mine", editable = true }\n'
    (project.folder / "env.toml").write_text(f'python = "3.11"\n[targets.{HOST_PLATFORM}]\n{entry}')
    project.succeed("solve", "env.toml")
    project.succeed("install", "env.toml")
    others, summaries = project.verify()
    assert (others, summaries["import mine"]) == ({}, "core")
    (source / "core/__init__.py").write_text("import undeclared")
    assert project.verify()[0].get("import mine") == "failed"
