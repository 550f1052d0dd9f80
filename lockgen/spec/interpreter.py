"""This module derives the wheel tags and marker values of a target's CPython, without looking at this machine."""

from __future__ import annotations

from functools import cache

from packaging import tags

from lockgen.spec.targets import LINUX_KERNEL, Target, numbers

_LEGACY_MANYLINUX = {17: "manylinux2014", 12: "manylinux2010", 5: "manylinux1"}


def minor_of(python: str) -> str:
    """Return the first two parts of a version: "3.11" for "3.11.9"."""
    return ".".join(python.split(".")[:2])


def _platform_tags(target: Target) -> list[str]:
    if target.macos:
        major, minor = numbers(target.macos)[:2]
        return list(tags.mac_platforms((major, minor), target.machine))
    if not target.glibc:
        return ["win_amd64"]
    oldest = 5 if target.machine == "x86_64" else 17
    names = []
    for minor in range(numbers(target.glibc)[1], oldest - 1, -1):
        names.append(f"manylinux_2_{minor}")
        if minor in _LEGACY_MANYLINUX:
            names.append(_LEGACY_MANYLINUX[minor])
    return [f"{name}_{target.machine}" for name in [*names, "linux"]]


@cache
def tag_ranks(target: Target, python_minor: str) -> dict[tags.Tag, int]:
    """Return every wheel tag that the target can install, each with its rank. The best tag has rank 0."""
    version = numbers(python_minor)
    cpython = f"cp{version[0]}{version[1]}"
    platforms = _platform_tags(target)
    supported = [
        *tags.cpython_tags(version, [cpython], platforms),
        *tags.compatible_tags(version, cpython, platforms),
    ]
    return {tag: rank for rank, tag in enumerate(dict.fromkeys(supported))}


def _kernel_release(target: Target) -> str:
    if target.macos:
        major, minor = numbers(target.macos)[:2]
        # Darwin's version rises by one with each macOS, though macOS jumped from 10.15 to 11 and from 15 to 26.
        if major == 10:
            darwin = minor + 4
        elif major <= 15:
            darwin = major + 9
        else:
            darwin = major - 1
        return f"{darwin}.0.0"
    return LINUX_KERNEL if target.glibc else "10"


@cache
def marker_environment(target: Target, python: str) -> dict[str, str]:
    """Return a value for every PEP 508 marker, so that no marker falls back to this machine's value."""
    return {
        "implementation_name": "cpython",
        "implementation_version": python,
        "os_name": "nt" if target.system == "Windows" else "posix",
        "platform_machine": target.machine,
        "platform_python_implementation": "CPython",
        "platform_release": _kernel_release(target),
        "platform_system": target.system,
        "platform_version": "",
        "python_full_version": python,
        "python_version": minor_of(python),
        "sys_platform": "win32" if target.system == "Windows" else target.system.lower(),
    }
