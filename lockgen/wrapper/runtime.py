"""Locks lockgen's own runtime: micromamba, a Python, and the wheels that lockgen depends on."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomlkit

from lockgen.base.errors import CheckError, NoSolutionError, Problem
from lockgen.base.locations import is_url
from lockgen.lock.model import Lock
from lockgen.solving import solve
from lockgen.spec.load import load_spec
from lockgen.spec.model import Spec
from lockgen.spec.targets import Target, numbers
from lockgen.wrapper.wheel import own_requirements

# The newest of these that solves is taken. The upper bound is the newest Python that lockgen was tried on.
_PYTHON = ">=3.11,<3.14"
# The script reads such a URL from the lock with no parser, and takes its last part as the file's name.
_PLAIN_URL = re.compile(r"https?://[\w.~:@%+=/\[\]-]+/\w[\w.+!-]*\.(whl|conda|tar\.bz2)", re.ASCII)


@dataclass(frozen=True)
class RuntimeOptions:
    """How to solve the runtime, and where to report the solve's stages and notes."""

    progress: Callable[[str], None]
    note: Callable[[str], None]
    upgrade: bool = False
    offline: bool = False


def lock_runtime(
    targets: Iterable[Target], project: Spec | None, previous: Lock | None, options: RuntimeOptions
) -> Lock:
    """Solve the runtime for the targets' platforms, keeping the versions of the `previous` lock where they fit.

    The project's own channels and indexes are tried first, since its machines may reach no others. If they lack a
    package, the default ones are used.
    """
    keys = {"python": _PYTHON, "targets": _oldest_systems(targets), "pypi-dependencies": _dependencies()}
    sources = _remote_sources(project)
    if sources:
        with contextlib.suppress(NoSolutionError):
            return _solve_runtime({**sources, **keys}, previous, options)
        options.note("the spec's channels and indexes lack what lockgen itself needs, so the default ones are used")
    try:
        return _solve_runtime(keys, previous, options)
    except NoSolutionError as error:
        # The solver's hints are about a spec that the user cannot edit.
        details: list[str] = []
        for problem in error.problems:
            details += [problem.message, *problem.details]
        hints = ("a target's glibc or macos may be too old for lockgen itself",)
        raise NoSolutionError([Problem("lockgen's own packages cannot be locked", tuple(details), hints)]) from error


def _solve_runtime(keys: dict[str, Any], previous: Lock | None, options: RuntimeOptions) -> Lock:
    micromamba = ">=2"
    while True:
        text = tomlkit.dumps({**keys, "conda-dependencies": {"micromamba": micromamba}})
        # No such file exists, but a folder of our own has no recipes or rules of the user's.
        spec = load_spec(Path(__file__).with_name("lockgen.toml"), text=text)
        lock = solve(
            spec,
            previous=previous,
            upgrade=options.upgrade,
            offline=options.offline,
            progress=lambda text: options.progress(f"lockgen's own environment: {text}"),
        ).lock
        # A bare machine has only tar, which cannot unpack a .conda file.
        installers = [locked.conda_package("micromamba") for locked in lock.targets]
        unusable = [package for package in installers if package and package.file_name.endswith(".conda")]
        if not unusable:
            break
        micromamba += f",!={unusable[0].version}"
    _require_plain_urls(lock)
    return lock


def _remote_sources(project: Spec | None) -> dict[str, Any]:
    """Return the project's channels and indexes as a spec's keys, without local folders and without the defaults."""
    if project is None:
        return {}

    def is_remote(location: str) -> bool:
        return location.startswith("http") if is_url(location) else not location.startswith((".", "/"))

    sources: dict[str, Any] = {}
    default = Spec.default()
    channels = tuple(filter(is_remote, project.channels))
    if channels and channels != default.channels:
        sources["channels"] = list(channels)
    indexes = tuple(index for index in project.indexes if is_remote(index.location) and not index.explicit)
    if indexes and indexes != default.indexes:
        sources["indexes"] = [
            {"url": index.location, "missing-status": list(index.missing_status)}
            if index.missing_status
            else index.location
            for index in indexes
        ]
    return sources


def _oldest_systems(targets: Iterable[Target]) -> dict[str, dict[str, str]]:
    """Return one target table for each platform, with the oldest glibc or macOS that any of its targets has."""
    tables: dict[str, dict[str, str]] = {}
    for target in targets:
        table = tables.setdefault(target.platform, {})
        for key, version in (("glibc", target.glibc), ("macos", target.macos)):
            if version:
                table[key] = min(version, table.get(key, version), key=numbers)
    return tables


def _dependencies() -> dict[str, dict[str, object]]:
    entries = {}
    for requirement in own_requirements():
        entry: dict[str, object] = {"version": str(requirement.specifier) or "*"}
        if requirement.extras:
            entry["extras"] = sorted(requirement.extras)
        if requirement.marker:
            entry["marker"] = str(requirement.marker)
        entries[requirement.name] = entry
    return entries


def _require_plain_urls(lock: Lock) -> None:
    for locked in lock.targets:
        for package in locked.packages:
            if not _PLAIN_URL.fullmatch(package.url):
                raise CheckError(
                    f"lockgen needs {package.name} on {locked.target.platform}, but {package.url} "
                    "is not a wheel or a conda package at a plain http or https URL",
                    hint="put a channel or an index that has one first in the spec",
                )
