"""Projects from git or a local folder: where their source is, and when they must be built again."""

from __future__ import annotations

import hashlib
import os
import subprocess
import tomllib
from dataclasses import replace
from pathlib import Path

from lockgen.errors import CheckError, InputError, Problem
from lockgen.locations import GitSource
from lockgen.lock.model import Lock, LockedPackage
from lockgen.net.http import Http
from lockgen.sources.repository import Repository
from lockgen.sources.source_tree import DECLARING_FILES, copy_of, is_project, source_files

_LINES_SHOWN = 25
# uv builds no editable wheel that can be kept, so the backend's PEP 660 hook is called directly.
_BUILD_EDITABLE = """
import functools, importlib, sys
out, backend, *paths = sys.argv[1:]
del sys.argv[1:]
sys.path[:0] = paths
module, _, inner = backend.partition(":")
functools.reduce(getattr, filter(None, inner.split(".")), importlib.import_module(module)).build_editable(out)
"""


def with_local_state(lock: Lock, folder: Path) -> Lock:
    """Give each local project a stand-in hash that changes whenever an installed copy would be out of date."""

    def stamped(package: LockedPackage) -> LockedPackage:
        if package.kind != "path":
            return package
        tree = (folder / package.url).resolve()
        if not is_project(tree):
            raise InputError(f"{package.name} is locked as the project in {tree}, but there is none")
        names = DECLARING_FILES if package.editable else sorted(map(str, source_files(tree)))
        stats = [(name, (tree / name).stat()) for name in names if (tree / name).exists()]
        state = [str(tree), package.editable, [(name, each.st_size, each.st_mtime_ns) for name, each in stats]]
        return replace(package, sha256=hashlib.sha256(repr(state).encode()).hexdigest())

    return replace(
        lock, targets=tuple(replace(each, packages=tuple(map(stamped, each.packages))) for each in lock.targets)
    )


def project_source(package: LockedPackage, folder: Path, http: Http, work: Path) -> Path:
    """A local project is built where it lies, as pip does. A checkout is copied, to keep the cache clean."""
    if package.kind == "path":
        return (folder / package.url).resolve()
    location, commit, subdirectory = GitSource.parse(package.url).checked()
    return copy_of(Repository(location, folder, http).checkout(commit), work / "source") / subdirectory


def build_editable(tree: Path, python: Path, out: Path, variables: dict[str, str], failure: Problem) -> None:
    pyproject = tree / "pyproject.toml"
    system = tomllib.loads(pyproject.read_text("utf-8-sig")).get("build-system", {}) if pyproject.exists() else {}
    backend = system.get("build-backend", "setuptools.build_meta:__legacy__")
    paths = [str(tree / each) for each in system.get("backend-path", ())]
    out.mkdir(parents=True)
    done = subprocess.run(
        [python, "-I", "-c", _BUILD_EDITABLE, out, backend, *paths],
        cwd=tree,
        env={**os.environ, "PIP_NO_INDEX": "1", **variables},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    )
    if done.returncode:
        raise CheckError([replace(failure, details=tuple(done.stdout.splitlines()[-_LINES_SHOWN:]))])
