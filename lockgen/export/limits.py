"""Words the limits that several export formats share. Each function gives nothing where its limit does not apply."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from lockgen.base.wording import listed
from lockgen.export.model import Exported
from lockgen.export.requirements import is_local, relative_path
from lockgen.lock.model import LockedPackage

_MOST_NAMES = 8


def named(names: Iterable[str]) -> str:
    """List the names in a sentence. A long list is cut short with a count of the rest."""
    names = sorted(names)
    return listed(names if len(names) <= _MOST_NAMES else [*names[:_MOST_NAMES], f"{len(names) - _MOST_NAMES} more"])


def recipes(subject: Exported) -> dict[str, str]:
    """Return the packages that are built from recipes, each with the reason why an export leaves it out."""
    return {
        package.name: "it is built from a recipe, which only lockgen can do" for package in subject.of_kind("recipe")
    }


def variables(names: Iterable[str]) -> Iterator[str]:
    """Say that the export does not set these environment variables."""
    names = sorted(names)
    if names:
        yield f"the export does not set {listed(names)}; see `env` in `lockgen solve --json`, and set each yourself"


def builds(packages: Iterable[LockedPackage]) -> Iterator[str]:
    """Say that the export does not pin the build requirements of packages that are built from source."""
    built = [package.name for package in packages if package.kind in ("sdist", "git", "path")]
    if built:
        yield f"the locked build requirements of {named(built)} are not carried: the installer picks its own"


def local_files(subject: Exported, packages: Iterable[LockedPackage]) -> Iterator[str]:
    """Say that local files tie the export to this machine."""
    local = [package.name for package in packages if is_local(package) and not relative_path(subject, package)]
    if local:
        yield f"the export names {named(local)} by absolute path, so it works on this machine only"


def system(subject: Exported) -> Iterator[str]:
    """Say which system requirements the other tool will not check."""
    target = subject.locked.target
    floors = {"glibc": target.glibc, "macOS": target.macos, "CUDA": target.cuda}
    needs = listed([target.platform, *(f"{name} >={version}" for name, version in floors.items() if version)])
    yield f"the installer will not check all that the target assumes: {needs}"
