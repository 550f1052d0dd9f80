"""Which locked packages go into a recipe's build and its tests, and the key that names that build."""

from __future__ import annotations

import hashlib
import json
from dataclasses import replace

from lockgen.lock.graph import dependencies
from lockgen.lock.model import Lock, LockedPackage, LockedTarget
from lockgen.recipe.pinned import PinnedRecipe, address
from lockgen.recipe.requirements import distribution_meant, names_in
from lockgen.spec.interpreter import minor_of


def built_against(package: LockedPackage, locked: LockedTarget) -> dict[str, LockedPackage]:
    """By the name that the recipe uses, the locked packages that go into the build."""
    distributions = [name for package in locked.packages for name in package.distributions]
    found = {
        name: locked.conda_package(name) or locked.provider(distribution_meant(name, distributions) or "")
        for name in PinnedRecipe.of(package).against
    }
    return {name: package for name, package in found.items() if package}


def needed_by(package: LockedPackage, locked: LockedTarget) -> list[LockedPackage]:
    """All that the package needs at run time, directly or not."""
    edges: dict[int, list[LockedPackage]] = {}
    for edge in dependencies(locked):
        if not edge.optional:
            edges.setdefault(id(edge.holder), []).append(edge.package)
    found: dict[int, LockedPackage] = {}
    waiting = [package, *filter(None, [locked.conda_package("python")])]
    while waiting:
        if id(current := waiting.pop()) not in found:
            found[id(current)] = current
            waiting += [*edges.get(id(current), ()), *filter(None, map(locked.provider, names_in(current.requires)))]
    return [other for other in locked.packages if id(other) in found and other is not package]


def wheels_for_build(package: LockedPackage, locked: LockedTarget) -> list[LockedPackage]:
    """The wheels that the build is made against, with the Python packages that those import."""
    wheels = [needed for needed in built_against(package, locked).values() if needed.manager == "pip"]
    needed = [other for wheel in wheels for other in (wheel, *needed_by(wheel, locked))]
    return [
        package for package in locked.packages if package in needed and package.distributions and package.name != "pip"
    ]


# Raise it when a change to lockgen makes earlier builds wrong.
_FORMAT = 1


def with_build_keys(lock: Lock) -> Lock:
    """Each recipe with its build's key for a hash, so that an install replaces it when its libraries change."""
    return replace(lock, targets=tuple(map(_keyed_target, lock.targets)))


def _keyed_target(locked: LockedTarget) -> LockedTarget:
    def keyed(package: LockedPackage) -> LockedPackage:
        key = _key(package, locked, frozenset())
        python = minor_of(locked.python or "").replace(".", "")
        build = f"{package.build.partition('_')[0]}_py{python}h{key[:10]}_0"
        url = address(locked.target.platform, package.name, package.version, build)
        return replace(package, url=url, sha256=key, md5=key[:32])

    if not any(package.recipe for package in locked.packages):
        return locked
    return replace(locked, packages=tuple(keyed(package) if package.recipe else package for package in locked.packages))


def _key(package: LockedPackage, locked: LockedTarget, around: frozenset[str]) -> str:
    """Where a file lies does not count, and neither does the toolchain, which is solved at build time."""
    if not package.recipe or package.name in around:
        return f"{package.name} {package.version} {package.sha256 if not package.recipe else ''}"
    pinned, target = PinnedRecipe.of(package), locked.target
    inputs = [
        [_FORMAT, package.name, package.version, target.platform, target.glibc, target.macos],
        [pinned.digest, pinned.sdist_sha256, dict(pinned.pins), pinned.cuda, sorted(package.requires)],
        [_key(other, locked, around | {package.name}) for other in built_against(package, locked).values()],
    ]
    return hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()
