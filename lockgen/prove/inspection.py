"""Runs `verify`'s checks of binaries on a target that a proof cannot run, where it differs from the one that ran."""

from __future__ import annotations

from dataclasses import replace

from lockgen.base.errors import CheckError, Problem
from lockgen.base.wording import Note
from lockgen.install.environment import lay_out
from lockgen.lock.model import Lock, LockedPackage, LockedTarget
from lockgen.prefix.binaries import check_binaries, read_binaries
from lockgen.prefix.inventory import take_inventory
from lockgen.prefix.scratch import scratch_folder
from lockgen.project.opened import OpenedLock
from lockgen.spec.model import Spec
from lockgen.verify.libraries import check_libraries


def inspect_target(spec: Spec, locked: LockedTarget, proven: LockedTarget, *, offline: bool) -> list[Note]:
    """Return the warnings about a target's own compiled packages. Raise CheckError if one of them cannot load."""
    subjects = [package for package in locked.packages if _differs(package, proven)]
    if not subjects or locked.target.system == "Windows":
        return []
    # Only these can hold a library, apart from what has to be built on its own platform.
    part = replace(
        locked, packages=tuple(each for each in locked.packages if each.kind == "conda" or each.is_compiled_wheel)
    )
    opened = OpenedLock(Lock(spec.name, spec.path.name, spec.channels, (part,)), spec.lock_path, spec)
    with scratch_folder() as prefix:
        lay_out(opened, part, prefix, offline=offline)
        inventory = take_inventory(prefix)
        binaries, names = read_binaries(inventory), {package.name for package in subjects}
        own = replace(inventory, packages=[package for package in inventory.packages if package.name in names])
        results = [
            check_binaries(locked.target, own, binaries),
            check_libraries(locked, inventory, binaries, only=names),
        ]
    name = locked.target.name
    for result in results:
        if result.status == "failed":
            message = f"nothing was written: the checks pass on {proven.target.name}, but {name} would not run"
            raise CheckError([Problem(message, result.details, result.hints)])
    return [Note("warning", line, (name,)) for result in results for line in result.details]


def _differs(package: LockedPackage, proven: LockedTarget) -> bool:
    """Say whether a package is another compiled wheel, or another version or source of a distribution."""
    if package.kind != "conda":
        return package.is_compiled_wheel and all(package.sha256 != other.sha256 for other in proven.packages)
    counterparts = ((proven.provider(name), name, version) for name, version in package.provides.items())
    is_same = (other and other.kind == "conda" and other.provides.get(name) == own for other, name, own in counterparts)
    return "/noarch/" not in package.url and not all(is_same)
