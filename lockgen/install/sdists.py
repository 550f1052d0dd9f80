"""Building the wheel of an sdist or a project, with the locked build requirements and nothing else."""

from __future__ import annotations

import hashlib
import os
import shutil
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import tomli

from lockgen.base.errors import CheckError, Problem
from lockgen.base.files import digest_of
from lockgen.base.locations import GitSource
from lockgen.base.process import run_process
from lockgen.base.progress import silent
from lockgen.lock.model import LockedPackage, LockedTarget
from lockgen.net.cache import cache_dir
from lockgen.net.http import Http
from lockgen.prefix.claims import Artifact, site_packages_of
from lockgen.prefix.conda_packages import link
from lockgen.prefix.state import identity_of
from lockgen.prefix.store import Store, WantedFile, cache_entry
from lockgen.prefix.wheels import install_wheels, into_python, run_uv
from lockgen.sources.direct.repository import Repository
from lockgen.sources.direct.tree import copy_of, copy_of_project

# The earliest time that a zip file can hold, so that a wheel does not depend on when it was built.
_EPOCH = "315532800"


class SdistBuilder:
    """For a `foreign` target the host's Python builds, which is right only for a pure wheel.

    Only lockgen's locks have their build `requirements_known`. For others, the lock's own packages stand in.
    """

    def __init__(
        self,
        locked: LockedTarget,
        store: Store,
        artifacts: Callable[[Sequence[LockedPackage]], list[Artifact]],
        *,
        foreign: bool,
        requirements_known: bool,
    ) -> None:
        self._locked, self._store, self._artifacts, self._foreign = locked, store, artifacts, foreign
        self._requirements_known = requirements_known

    def wheel(self, package: LockedPackage, source: Callable[[Path], Path], *, editable: bool) -> tuple[Path, str]:
        """The built file and its SHA-256. `source` is given a scratch folder, and returns an sdist or a project."""
        inputs = [
            identity_of(package),
            self._locked.target.platform,
            site_packages_of(self._locked),
            self._foreign,
            editable,
        ]
        inputs += [
            requirement.sha256
            for requirement in (package.build_requires if self._requirements_known else self._own_packages())
        ]
        entry = cache_dir() / "built-v1" / hashlib.sha256(repr(inputs).encode()).hexdigest()
        with cache_entry(entry):
            # The folder is named after the wheel's hash, so a damaged wheel is noticed and built again.
            for wheel in entry.glob("[0-9a-f]*/*.whl"):
                if digest_of(wheel) == wheel.parent.name:
                    return wheel, wheel.parent.name
            work = entry / "work"
            shutil.rmtree(work, ignore_errors=True)
            try:
                built = self._build(package, source(work), work, editable)
                digest = digest_of(built)
                (entry / digest).mkdir(exist_ok=True)
                return built.replace(entry / digest / built.name), digest
            finally:
                shutil.rmtree(work, ignore_errors=True)

    def _build(self, package: LockedPackage, sdist: Path, work: Path, editable: bool) -> Path:
        hints: tuple[str, ...] = ()
        if not self._requirements_known:
            hints = ("the lock names no build requirements for it; `lockgen solve` writes a lock that does",)
        elif self._foreign:
            hints = (f"it was built with this machine's Python; try on {self._locked.target.platform}",)
        failure = Problem(f"{package.name} {package.version} cannot be built from {sdist.name}", hints=hints)
        python = self._environment(package, work, failure)
        variables = {
            "PATH": os.pathsep.join([str(python.parent), os.environ.get("PATH", os.defpath)]),
            "SOURCE_DATE_EPOCH": _EPOCH,
            "PYTHONNOUSERSITE": "1",
        }
        options = ["--wheel", "--no-build-isolation", "--no-index", f"--out-dir={work / 'out'}", *into_python(python)]
        if editable:
            build_editable(sdist, python, work / "out", variables, failure)
        else:
            run_uv(["build", *options, sdist], failure, variables=variables)
        (wheel,) = (work / "out").glob("*.whl")
        if self._foreign and not wheel.name.endswith("-none-any.whl"):
            platform = self._locked.target.platform
            raise CheckError(
                f"{sdist.name} builds {wheel.name}, which is for this machine and not for {platform}",
                hint=f"run this on {platform}",
            )
        return wheel

    def _environment(self, package: LockedPackage, work: Path, failure: Problem) -> Path:
        """A Python to build with, apart from the prefix, which must stay as it is until every build is done."""
        python = Path(sys.executable)
        if not self._foreign:
            python = work / "conda/bin/python"
            own = self._artifacts(self._own_packages())
            conda = [artifact for artifact in own if artifact.package.manager == "conda"]
            link(conda, work / "conda", self._locked.target.platform, work, foreign=False, progress=silent)
            if not self._requirements_known:
                wheels = [(artifact.file, artifact.sha256) for artifact in own if artifact.package.manager == "pip"]
                install_wheels(wheels, into_python(python), failure)
                return python
        run_uv(["venv", "--quiet", "--no-project", *into_python(python), work / "venv"], failure)
        python = work / "venv/bin/python"
        wheels = [
            (self._store.get(WantedFile(requirement.url, requirement.sha256)), requirement.sha256)
            for requirement in package.build_requires
        ]
        install_wheels(wheels, into_python(python), failure)
        return python

    def _own_packages(self) -> list[LockedPackage]:
        """Python and what it needs. Where build requirements are unknown, all that is ready-made."""
        if not self._requirements_known:
            return [package for package in self._locked.packages if package.kind in ("conda", "wheel")]
        names, found = ["python"], {}
        while names:
            if (other := self._locked.conda_package(names.pop())) and other.name not in found:
                found[other.name] = other
                names += other.dependencies
        return list(found.values())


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


def project_source(package: LockedPackage, folder: Path, http: Http, work: Path, *, editable: bool) -> Path:
    """A copy, since a build leaves files behind; but an editable install has to point at the project itself."""
    if package.kind == "path":
        tree = (folder / package.url).resolve()
        return tree if editable else copy_of_project(tree, work / "source")
    location, commit, subdirectory = GitSource.parse(package.url).checked()
    return copy_of(Repository(location, folder, http).checkout(commit), work / "source") / subdirectory


def build_editable(tree: Path, python: Path, out: Path, variables: dict[str, str], failure: Problem) -> None:
    pyproject = tree / "pyproject.toml"
    system = tomli.loads(pyproject.read_text("utf-8-sig")).get("build-system", {}) if pyproject.exists() else {}
    backend = system.get("build-backend", "setuptools.build_meta:__legacy__")
    paths = [str(tree / folder) for folder in system.get("backend-path", ())]
    out.mkdir(parents=True)
    done = run_process(
        [python, "-I", "-c", _BUILD_EDITABLE, out, backend, *paths],
        folder=tree,
        variables={**os.environ, "PIP_NO_INDEX": "1", **variables},
        merge_stderr=True,
    )
    if done.returncode:
        raise CheckError(
            [replace(failure, details=tuple(done.stdout.decode(errors="replace").splitlines()[-_LINES_SHOWN:]))]
        )
