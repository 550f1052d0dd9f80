"""What several formats cannot carry."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from lockgen.base.wording import listed
from lockgen.export.model import Subject
from lockgen.export.requirements import is_local
from lockgen.lock.model import LockedPackage

_MOST_NAMES = 8


def named(names: Iterable[str]) -> str:
    names = sorted(names)
    return listed(names if len(names) <= _MOST_NAMES else [*names[:_MOST_NAMES], f"{len(names) - _MOST_NAMES} more"])


def recipes(subject: Subject) -> dict[str, str]:
    return {
        package.name: "it is built from a recipe, which only lockgen can do" for package in subject.of_kind("recipe")
    }


def variables(names: Iterable[str]) -> Iterator[str]:
    if names := sorted(names):
        yield f"the export does not set {listed(names)}; see `env` in `lockgen solve --json`, and set each yourself"


def builds(packages: Iterable[LockedPackage]) -> Iterator[str]:
    if built := [package.name for package in packages if package.kind in ("sdist", "git", "path")]:
        yield f"the locked build requirements of {named(built)} are not carried: the installer picks its own"


def local_files(packages: Iterable[LockedPackage]) -> Iterator[str]:
    if local := [package.name for package in packages if is_local(package)]:
        yield f"the export names {named(local)} by absolute path, so it works on this machine only"


def system(subject: Subject) -> Iterator[str]:
    target = subject.locked.target
    floors = {"glibc": target.glibc, "macOS": target.macos, "CUDA": target.cuda}
    needs = listed([target.platform, *(f"{name} >={version}" for name, version in floors.items() if version)])
    yield f"the installer will not check all that the target assumes: {needs}"
