"""This module builds the wheel of an sdist or a project, with the locked build requirements and nothing else."""

from __future__ import annotations

import hashlib
import os
import shutil
import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from lockgen.base.errors import CheckError, Problem
from lockgen.base.files import digest_of, read_text
from lockgen.base.limits import PROJECT_FILE
from lockgen.base.locations import GitSource
from lockgen.base.process import run_process
from lockgen.base.progress import silent
from lockgen.base.secrets import variables_without_secrets
from lockgen.base.toml import parse_toml
from lockgen.lock.model import LockedPackage, LockedTarget
from lockgen.net.cache import cache_folder
from lockgen.net.http import Http
from lockgen.prefix.claims import Artifact, site_packages_of
from lockgen.prefix.conda_packages import link
from lockgen.prefix.state import identity_of
from lockgen.prefix.store import Store, WantedFile, cache_entry
from lockgen.prefix.wheels import install_wheels, into_python, run_uv
from lockgen.sources.direct.repository import Repository
from lockgen.sources.direct.tree import copy_of, copy_of_project

# Builds use the earliest time that a zip file can hold, so that a wheel does not depend on when it was built.
_EPOCH = "315532800"
_LINES_SHOWN = 25


class SdistBuilder:
    """This class builds wheels for one locked target, and caches them.

    For a `foreign` target this machine's Python builds, which is right only for a pure wheel. Another tool's lock has
    no build requirements, so `requirements_known` is false and the lock's own packages are used instead.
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
        """Return the built wheel and its SHA-256. `source` gets a scratch folder, and returns an sdist or a project."""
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
        entry = cache_folder("built-v1") / hashlib.sha256(repr(inputs).encode()).hexdigest()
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
            _build_editable(sdist, python, work / "out", variables, failure)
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
        """Create an environment to build in, and return its Python.

        The real prefix must not change until all builds are done.
        """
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
        """Return the locked Python and its dependencies or, if build requirements are unknown, all binary packages."""
        if not self._requirements_known:
            return [package for package in self._locked.packages if package.kind in ("conda", "wheel")]
        names, found = ["python"], {}
        while names:
            other = self._locked.conda_package(names.pop())
            if other and other.name not in found:
                found[other.name] = other
                names += other.dependencies
        return list(found.values())


def project_source(package: LockedPackage, folder: Path, http: Http, work: Path, *, editable: bool) -> Path:
    """Return the folder to build a path or git package from.

    It is a copy, because a build leaves files behind, except that an editable install must point at the project itself.
    """
    if package.kind == "path":
        tree = (folder / package.url).resolve()
        return tree if editable else copy_of_project(tree, work / "source")
    location, commit, subdirectory = GitSource.parse(package.url).checked()
    return copy_of(Repository(location, folder, http).checkout(commit), work / "source") / subdirectory


def _build_editable(tree: Path, python: Path, out: Path, variables: dict[str, str], failure: Problem) -> None:
    """Build an editable wheel into `out` with the backend's PEP 660 hook, since uv builds none that can be kept."""
    from pyproject_hooks import BackendUnavailable, BuildBackendHookCaller, HookMissing

    def build_error(text: str) -> CheckError:
        return CheckError([failure._replace(details=tuple(text.splitlines()[-_LINES_SHOWN:]))])

    def run_hook(cmd: Sequence[str], cwd: str | None = None, extra_environ: Mapping[str, str] | None = None) -> None:
        environment = {**variables_without_secrets(), "PIP_NO_INDEX": "1", **variables, **(extra_environ or {})}
        # With -I, the user's PYTHONPATH cannot replace the locked build requirements.
        done = run_process([python, "-I", *cmd[1:]], folder=tree, variables=environment, merge_stderr=True)
        if done.returncode:
            raise build_error(done.stdout.decode(errors="replace"))

    pyproject = tree / "pyproject.toml"
    system = parse_toml(read_text(pyproject, PROJECT_FILE)).get("build-system", {}) if pyproject.exists() else {}
    backend = system.get("build-backend", "setuptools.build_meta:__legacy__")
    out.mkdir(parents=True)
    try:
        hooks = BuildBackendHookCaller(str(tree), backend, system.get("backend-path"), run_hook, str(python))
        # The library repeats the backend's warnings, which are meant for the project's authors.
        with warnings.catch_warnings(action="ignore"):
            hooks.build_editable(str(out))
    except HookMissing as error:
        raise build_error(f"its build backend, {backend}, cannot make an editable install") from error
    except BackendUnavailable as error:
        raise build_error(str(error)) from error
    except ValueError as error:
        raise build_error(f"{pyproject}: build-system.backend-path: {error}") from error
