"""This module runs a recipe's tests among the locked packages. rattler-build's own tests could not use wheels."""

from __future__ import annotations

import contextlib
import os
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from lockgen.base.errors import CheckError, Problem
from lockgen.base.progress import silent
from lockgen.base.secrets import variables_without_secrets
from lockgen.lock.model import LockedPackage, LockedTarget
from lockgen.prefix.activation import activated_environment
from lockgen.prefix.claims import Artifact
from lockgen.prefix.conda_packages import link
from lockgen.prefix.emulator import Emulator
from lockgen.prefix.plan import shared_files
from lockgen.prefix.runner import NotRunnable
from lockgen.prefix.wheel_layer import WheelLayer
from lockgen.sources.conda.plain_solve import solve_specs

_IMPORT = "import importlib, sys\nfor name in sys.argv[1:]: importlib.import_module(name)"


@dataclass(frozen=True)
class Test:
    """A test is one command from a recipe's `tests` section."""

    name: str
    command: tuple[str, ...]
    # The package keeps the test's files in this folder, which is relative to the prefix.
    folder: str | None = None
    variables: tuple[tuple[str, str], ...] = ()
    requirements: tuple[str, ...] = ()


def tests_of(unpacked: Path) -> list[Test]:
    """Return the tests of an unpacked package.

    rattler-build has already checked `package_contents`, and lockgen's own check replaces `pip_check`.
    """
    path = unpacked / "info/tests/tests.yaml"
    listed = yaml.load(path.read_bytes(), Loader=yaml.BaseLoader) if path.exists() else None
    return [test for at, entry in enumerate(listed or (), start=1) for test in _tests(f"test {at}", entry)]


def _tests(name: str, entry: dict[str, Any]) -> Iterator[Test]:
    if "python" in entry:
        yield Test(name, ("python", "-c", _IMPORT, *entry["python"].get("imports", ())))
    elif "script" in entry:
        script = entry["script"] if isinstance(entry["script"], dict) else {"content": entry["script"]}
        content, interpreter = script.get("content", ""), script.get("interpreter", "bash")
        text = "\n".join(content) if isinstance(content, list) else content
        needs = entry.get("requirements", {})
        yield Test(
            name,
            ("bash", "-e", "-c", text) if interpreter == "bash" else (interpreter, "-c", text),
            script.get("cwd"),
            tuple(script.get("env", {}).items()),
            (*needs.get("run", ()), *needs.get("build", ())),
        )


def extra_packages(
    specs: Sequence[str], present: Sequence[LockedPackage], locked: LockedTarget, channels: Sequence[str]
) -> list[LockedPackage]:
    """Return the conda packages that the tests need besides those that are `present`, which keep their versions."""
    pins = [f"{package.name} =={package.version} {package.build}" for package in present if package.kind == "conda"]
    records = solve_specs([*specs, *pins], locked.target, channels)
    if isinstance(records, str):
        raise CheckError([Problem("the requirements of a recipe's tests cannot be met", tuple(records.splitlines()))])
    taken = {name for package in present for name in (package.name, *package.names)}
    return [record for record in records if record.name not in taken]


def assemble(artifacts: Sequence[Artifact], prefix: Path, locked: LockedTarget, *, foreign: bool) -> None:
    """Install the packages into a prefix for the tests. A `foreign` prefix is for another CPU."""
    conda = [artifact for artifact in artifacts if artifact.package.manager == "conda"]
    link(conda, prefix, locked.target.platform, prefix.parent, foreign=foreign, progress=silent)
    if wheels := [artifact for artifact in artifacts if artifact.package.manager == "pip"]:
        with prefix.with_suffix(".lock").open("w") as lock:
            layer = WheelLayer(locked, prefix, shared_files(artifacts), foreign=foreign, lock=lock.fileno())
            layer.install(wheels, silent)


def variables_for(prefix: Path, locked: LockedTarget, emulator: Emulator | None) -> dict[str, str]:
    """Return the environment that the tests run in. With an emulator, the prefix's programs start under qemu."""
    base = {name: value for name, value in variables_without_secrets().items() if not name.startswith("PYTHON")}
    base.update(PYTHONNOUSERSITE="1", PREFIX=str(prefix), PYTHON="python")
    variables = activated_environment(prefix, locked.env, base, run_scripts=emulator is None)
    if emulator is None:
        return variables
    # The tests' shell is this machine's, so each of the prefix's programs needs a script that starts qemu.
    runner, shims = emulator.runner(locked, prefix, variables, timeout=0), prefix.with_name("shims")
    shims.mkdir()
    for program in (prefix / "bin").iterdir():
        with contextlib.suppress(NotRunnable):
            command = runner.launch([str(program)], prefix)
            (shims / program.name).write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
            (shims / program.name).chmod(0o755)
    return {**runner.variables, "PATH": f"{shims}{os.pathsep}{runner.variables['PATH']}"}
