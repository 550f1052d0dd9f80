"""One project from its import to its hand-over, in a real git repository."""

import json
import re
import subprocess

from support.installs import install, python_says
from support.repository import Repository
from support.runnable import HOST_PLATFORM, PYTHON_MINOR, runnable_python
from uv import find_uv_bin

ENVIRONMENT_YML = """name: study
channels: [{server}/channel, nodefaults]
dependencies:
  - python={python}
  - arrays>=1
  - pip
  - pip:
      - --index-url {server}/index/simple
      - model
"""
VERSIONS = "import arrays, model, plots, stats; print(*(lib.__version__ for lib in (arrays, model, plots, stats)))"


def release(world, version):
    """A new version of everything. From then on, whatever the lock does not hold would move."""
    world.conda(f"blas {version}")
    world.conda(f"arrays {version}", provides=True, depends="blas")
    world.conda(f"stats {version}", provides=True, depends="arrays")
    world.pypi(f"model {version}", requires=["arrays", "utils"])
    world.pypi(f"plots {version}", requires=["arrays", "utils"])
    world.pypi(f"utils {version}")


def test_import_branch_merge_repair_upgrade_export_and_install(bare_world, monkeypatch):
    monkeypatch.setenv("LOCKGEN_LISTING_SECONDS", "0")
    world = runnable_python(bare_world)
    repository = Repository(world.project)

    def succeed(*arguments):
        outcome = world.run(*arguments)
        assert outcome.code == 0, outcome.err
        return outcome.out

    def moved(*arguments):
        found = json.loads(succeed(*arguments, "--json"))["changes"]
        return [f"{change['name']} {change['kind']} {change['new']['version']}" for change in found]

    release(world, "1.0")
    text = ENVIRONMENT_YML.format(server=world.server.url, python=PYTHON_MINOR)
    (world.project / "environment.yml").write_text(text)
    succeed("import", "environment.yml", "--output", "env.toml", "--platform", HOST_PLATFORM, "--no-solve")
    assert world.run("check", "env.toml").code == 1
    succeed("solve", "env.toml")
    assert world.locked(HOST_PLATFORM) == ["arrays 1.0 conda", "blas 1.0 conda", "model 1.0 wheel", "utils 1.0 wheel"]
    repository.commit("Move to lockgen")

    release(world, "2.0")
    repository.git("switch", "--create", "plots")
    assert moved("add", "env.toml", "plots") == ["plots added 2.0"]
    repository.commit("Add plots")
    repository.git("switch", "main")
    assert moved("add", "env.toml", "stats") == ["stats added 2.0"]
    repository.commit("Add stats")

    release(world, "3.0")
    assert repository.attempt("merge", "plots").returncode == 1
    assert "<<<<<<<" in world.lock_path.read_text()
    # The spec is its owner's to merge. Here both lines stay.
    world.spec_path.write_text(re.sub(r"(?m)^[<=>]{7}.*\n", "", world.spec_path.read_text()))
    conflicted = world.run("check", "env.toml")
    assert (conflicted.code, "merge conflict" in conflicted.err) == (1, True)
    succeed("solve", "env.toml")
    assert moved("diff", "env.toml") == ["plots added 2.0"]
    assert moved("diff", "env.toml", "--rev", "plots") == ["stats added 2.0"]
    repository.commit("Merge")
    succeed("check", "--all")

    upgrade = "solve", "env.toml", "--upgrade-package", "model"
    assert moved(*upgrade, "--dry-run") == ["model upgraded 3.0"]
    assert repository.git("status", "--porcelain") == ""
    succeed(*upgrade)
    assert moved("diff", "env.toml") == ["model upgraded 3.0"]

    install(world, "--prefix", world.root / "prefix")
    assert python_says(world.root / "prefix", VERSIONS) == "1.0 3.0 2.0 2.0"

    # uv takes the environment over: after a sync with the export, both ecosystems are still as locked.
    succeed("export", "env.toml", "--format", "explicit", "--output", "handover")
    uv = [find_uv_bin(), "--no-config", "--no-cache", "pip", "sync", "--python", world.root / "prefix/bin/python"]
    subprocess.run([*uv, world.project / "handover/requirements.txt"], check=True)
    assert python_says(world.root / "prefix", VERSIONS) == "1.0 3.0 2.0 2.0"
    files = re.findall(r"/([^/]+)-0\.conda#", (world.project / "handover/explicit.txt").read_text())
    assert files[1:] == ["blas-1.0", "arrays-1.0", "pip-24.0", "stats-2.0"]
