"""The plugin in a real conda from conda-forge."""

import shutil
import subprocess
from pathlib import Path

import pytest
from support.installs import succeed
from support.runnable import HOST_PLATFORM

pytestmark = pytest.mark.registry

ROOT = Path(__file__).parents[2]


def test_conda_lockgen(tmp_path):
    def run(*command):
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    def files():
        paths = (path for path in base.rglob("*") if path.is_file() and path.suffix != ".pyc")
        return {str(path.relative_to(base)): path.stat().st_mtime_ns for path in paths}

    base, clone = tmp_path / "base", tmp_path / "a clone"
    head = f'python = "3.12"\n[targets.{HOST_PLATFORM}]\n'
    (tmp_path / "base.toml").write_text(f'{head}[conda-dependencies]\nconda = "*"\n')
    for arguments in (["solve", "base.toml"], ["install", "base.toml", "--prefix", base]):
        succeed(tmp_path, *arguments)
    shutil.copytree(ROOT, clone, ignore=shutil.ignore_patterns(".*", "tests", "__pycache__"))
    conda, python = base / "bin/conda", base / "bin/python"

    before = files()
    assert (done := run(python, "-m", "pip", "install", clone / "conda-plugin")).returncode == 0, done.stderr
    changed = {path for path, _ in set(files().items()) ^ set(before.items())}
    assert changed and all("/site-packages/conda_lockgen" in path for path in changed)

    loaded = run(python, "-v", "-m", "conda", "config", "--show", "channels").stderr
    assert "'conda_lockgen.hook'" in loaded and "conda_lockgen.handover" not in loaded

    (tmp_path / "good.toml").write_text(f'{head}[pypi-dependencies]\nsix = "*"\n')
    (tmp_path / "impossible.toml").write_text(f'{head}[dependencies]\nsix = ">=99"\n')
    done = run(conda, "lockgen", "solve", "good.toml", "--json")
    assert done.returncode == 0 and done.stdout.startswith("{"), done.stderr
    assert (tmp_path / "good.conda-lock.yml").is_file() and (clone / ".venv").is_dir()
    assert run(conda, "lockgen", "solve", "impossible.toml").returncode == 1
    assert run(conda, "lockgen", "solve", "absent.toml").returncode == 2
    assert run(conda, "lockgen", "run", "good.toml", "--", "python", "-c", "import six; exit(7)").returncode == 7
    done = run(conda, "env", "create", "--file", "good.conda-lock.yml", "--prefix", tmp_path / "made")
    assert done.returncode == 0, done.stderr
    assert run(conda, "lockgen", "verify", "good.toml", "--prefix", tmp_path / "made").returncode == 0
    assert run(tmp_path / "made/bin/python", "-c", "import six").returncode == 0
    assert "verify" in run(conda, "lockgen", "--help").stdout
    for folder in (base, clone, tmp_path / ".lockgen", tmp_path / "made"):
        shutil.rmtree(folder)
