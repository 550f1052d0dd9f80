"""This module works out which locked packages go into a recipe's build and tests, and the build's cache key."""

from __future__ import annotations

import hashlib
import json
from dataclasses import replace

from lockgen.lock.graph import dependencies
from lockgen.lock.model import Lock, LockedPackage, LockedTarget
from lockgen.recipe.pinned import PinnedRecipe, placeholder_url
from lockgen.recipe.requirements import distribution_meant, names_in
from lockgen.spec.interpreter import minor_of


def built_against(package: LockedPackage, locked: LockedTarget) -> dict[str, LockedPackage]:
    """Return the locked packages that a recipe is built against, by the names that the recipe uses for them."""
    distributions = [name for package in locked.packages for name in package.distributions]
    found = {}
    for name in PinnedRecipe.of(package).against:
        provider = locked.conda_package(name) or locked.provider(distribution_meant(name, distributions) or "")
        if provider:
            found[name] = provider
    return found


def runtime_dependencies(package: LockedPackage, locked: LockedTarget) -> list[LockedPackage]:
    """Return every locked package that this package needs at run time, directly or not, including Python."""
    edges: dict[int, list[LockedPackage]] = {}
    for edge in dependencies(locked):
        if not edge.optional:
            edges.setdefault(id(edge.holder), []).append(edge.package)
    found: dict[int, LockedPackage] = {}
    waiting = [package, *filter(None, [locked.conda_package("python")])]
    while waiting:
        current = waiting.pop()
        if id(current) not in found:
            found[id(current)] = current
            waiting += edges.get(id(current), ())
            waiting += filter(None, map(locked.provider, names_in(current.requires)))
    return [other for other in locked.packages if id(other) in found and other is not package]


def wheels_for_build(package: LockedPackage, locked: LockedTarget) -> list[LockedPackage]:
    """Return the wheels that a recipe is built against, together with the Python packages that they import."""
    wheels = [needed for needed in built_against(package, locked).values() if needed.manager == "pip"]
    needed = [other for wheel in wheels for other in (wheel, *runtime_dependencies(wheel, locked))]
    return [
        package for package in locked.packages if package in needed and package.distributions and package.name != "pip"
    ]


# Raise this number when a change to lockgen makes earlier builds wrong.
_FORMAT = 1


def with_build_keys(lock: Lock) -> Lock:
    """Return the lock with each recipe's hashes replaced by the key of its build.

    An install then replaces a built package whenever the libraries that it was built against change.
    """
    return replace(lock, targets=tuple(map(_keyed_target, lock.targets)))


def _keyed_target(locked: LockedTarget) -> LockedTarget:
    def keyed(package: LockedPackage) -> LockedPackage:
        key = _build_key(package, locked, frozenset())
        python = minor_of(locked.python or "").replace(".", "")
        build = f"{package.build.partition('_')[0]}_py{python}h{key[:10]}_0"
        url = placeholder_url(locked.target.platform, package.name, package.version, build)
        return replace(package, url=url, sha256=key, md5=key[:32])

    if not any(package.recipe for package in locked.packages):
        return locked
    return replace(locked, packages=tuple(keyed(package) if package.recipe else package for package in locked.packages))


def _build_key(package: LockedPackage, locked: LockedTarget, dependents: frozenset[str]) -> str:
    """Return a hash of all that goes into a build, apart from the files' addresses and the toolchain.

    `dependents` has the recipes whose keys are being computed, which ends the recursion if they need each other.
    """
    if not package.recipe or package.name in dependents:
        return f"{package.name} {package.version} {package.sha256 if not package.recipe else ''}"
    pinned, target = PinnedRecipe.of(package), locked.target
    inputs = [
        [_FORMAT, package.name, package.version, target.platform, target.glibc, target.macos],
        [pinned.digest, pinned.sdist_sha256, dict(pinned.pins), pinned.cuda, sorted(package.requires)],
        [_build_key(other, locked, dependents | {package.name}) for other in built_against(package, locked).values()],
    ]
    return hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()
