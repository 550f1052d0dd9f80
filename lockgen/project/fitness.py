"""This module says whether a locked target can be installed on a machine, and what its user should know first."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from lockgen.base.errors import CheckError, Problem
from lockgen.base.wording import Note
from lockgen.lock.consistency import Contents
from lockgen.lock.model import LockedTarget
from lockgen.spec.interpreter import minor_of, tag_ranks
from lockgen.spec.targets import numbers

if TYPE_CHECKING:
    from lockgen.host.probe import Host


def require_fit(locked: LockedTarget, host: Host) -> None:
    """Raise a CheckError if the target cannot be installed on this host."""
    obstacles = install_obstacles(locked, host)
    if obstacles:
        raise CheckError(obstacles)


def install_obstacles(locked: LockedTarget, host: Host) -> list[Problem]:
    """Return what stops the target from being installed on this host. The list is empty if nothing does."""
    target = locked.target

    def problem(cause: str, hint: str, details: tuple[str, ...] = ()) -> list[Problem]:
        return [Problem(f"{target.name} cannot be installed here: {cause}", details, (hint,))]

    if target.platform != host.platform:
        return problem(
            f"it is for {target.platform}, and this machine is {host.platform}",
            f"to carry it to another machine, use `lockgen pack --target {target.name}`",
        )
    if target.system == "Windows":
        return problem("lockgen installs on Linux and macOS", "install the lock with mamba or conda-lock")
    if target.system == "Linux" and host.musl:
        return problem("it needs glibc, and this system has musl", "use an image such as Debian's instead of Alpine")
    key, system_name = ("glibc", "glibc") if target.system == "Linux" else ("macos", "macOS")
    floor, actual = getattr(target, key), getattr(host, key)
    if actual is None:
        return []
    actual = ".".join(f"{actual}.0".split(".")[:2])
    if floor is None:
        # A lock from another tool states no floor, but its packages do.
        this_system = replace(target, glibc=actual) if key == "glibc" else replace(target, macos=actual)
        unmet = tuple(_needs_of_newer_system(replace(locked, target=this_system)))
        hint = f"lock again for {system_name} {actual}, or use a newer system"
        return problem(f"this machine's {system_name} {actual} is too old", hint, unmet[:5]) if unmet else []
    if numbers(actual) < numbers(floor):
        return problem(
            f"it needs {system_name} {floor}, and this machine has {actual}",
            f'set {key} = "{actual}" under [targets.{target.name}] in the spec, then run `lockgen solve` on it',
        )
    return []


def _needs_of_newer_system(locked: LockedTarget) -> Iterator[str]:
    """Yield a sentence for each package that needs a newer glibc or macOS than the target has."""
    contents = Contents(locked)
    for package in locked.packages:
        for name in ("__glibc", "__osx"):
            if package.manager == "conda" and name in package.dependencies:
                yield from contents.unmet_conda(f"{name} {package.dependencies[name]}", package.name, optional=True)
        if package.kind == "wheel" and locked.python:
            try:
                tags = parse_wheel_filename(package.file_name)[3]
            except InvalidWheelFilename:
                continue
            platforms = {tag.platform for tag in tag_ranks(locked.target, minor_of(locked.python))}
            if not any(tag.platform in platforms for tag in tags):
                yield f"{package.file_name} is not for this system"


def install_notes(locked: LockedTarget, host: Host) -> Iterator[Note]:
    """Yield a note for each thing that does not stop the install, but may surprise."""
    target = locked.target
    if host.rosetta:
        yield Note("note", f"this process runs under Rosetta; installing {target.platform}, for the machine's own chip")
    if target.cuda and host.cuda is None:
        yield Note(
            "note", f"{target.name} is for CUDA {target.cuda}, but there is no NVIDIA driver here, so no GPU either"
        )
    elif target.cuda and host.cuda and numbers(host.cuda) < numbers(target.cuda):
        yield Note(
            "warning", f"{target.name} is for CUDA {target.cuda}, but this machine's driver has only {host.cuda}"
        )
