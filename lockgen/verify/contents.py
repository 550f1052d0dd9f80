"""Checks that the prefix holds the locked packages, all of their files, and nothing else."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from packaging.utils import canonicalize_version

from lockgen.base.wording import counted
from lockgen.lock.model import UNKNOWN_VERSION, LockedPackage, LockedTarget
from lockgen.prefix.inventory import Installed, Inventory
from lockgen.prefix.result import Result, judged


def check_packages(locked: LockedTarget, inventory: Inventory, repair: str) -> Result:
    wanted = {(each.manager, each.name): each for each in locked.packages}
    installed = Counter((each.manager, each.name) for each in inventory.packages)
    faults = list(inventory.damaged)
    faults += [f"{each.file_name} is locked, but not installed" for key, each in wanted.items() if key not in installed]
    for package in inventory.packages:
        if expected := wanted.get((package.manager, package.name)):
            faults += _differences(package, expected)
        else:
            faults.append(f"{package} is installed by {package.manager}, but not locked")
    return judged("packages", f"{counted(len(wanted), 'package')}, as locked", faults, hint=repair)


def _differences(package: Installed, expected: LockedPackage) -> Iterator[str]:
    if expected.kind == "path" or (expected.kind, expected.version) == ("git", UNKNOWN_VERSION):
        return  # Such a project computes its version from its source.
    # What is built on this machine has no build string or hash that the lock could know.
    if expected.kind != "conda":
        if canonicalize_version(package.version) != canonicalize_version(expected.version):
            yield f"{package} is installed, but {expected.version} is locked"
    elif (package.version, package.build) != (expected.version, expected.build):
        yield f"{package} {package.build} is installed, but {expected.version} {expected.build} is locked"
    elif package.sha256 and expected.sha256 and package.sha256 != expected.sha256:
        yield f"{package} was installed from a file with another hash than the locked one"


def check_files(inventory: Inventory, repair: str) -> Result:
    # Of a file that two packages claim, only one's copy can be there.
    claims = Counter(path for package in inventory.packages for path in package.files)
    faults = []
    for package in inventory.packages:
        wrong = [
            f"{path} {fault}"
            for path, size in package.files.items()
            if (fault := _fault(inventory, path, size if claims[path] == 1 else None))
        ]
        if wrong:
            faults.append(f"{package}: {wrong[0]}" + (f", and {len(wrong) - 1} more are wrong" if wrong[1:] else ""))
    hint = f"{repair}; if a fresh install has the same fault, the package's own list of files is wrong"
    return judged("files", f"{counted(len(claims), 'file')} present", faults, hint=hint)


def _fault(inventory: Inventory, path: str, size: int | None) -> str | None:
    # Python writes these again, and images often drop them.
    if path.endswith(".pyc") and "__pycache__" in path:
        return None
    file = inventory.prefix / path
    try:
        actual = file.stat().st_size
    except (OSError, ValueError):
        return None if size is None and file.is_symlink() else "is missing"
    return None if size in (None, actual) else f"has {actual} bytes instead of {size}"
