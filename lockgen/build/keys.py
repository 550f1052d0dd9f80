"""Naming a build by everything that goes into it."""

from __future__ import annotations

import hashlib
import json
from dataclasses import replace

from lockgen.build.inputs import built_against
from lockgen.interpreter import minor_of
from lockgen.lock.model import Lock, LockedPackage, LockedTarget
from lockgen.recipe.pinned import PinnedRecipe, address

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

    if not any(each.recipe for each in locked.packages):
        return locked
    return replace(locked, packages=tuple(keyed(each) if each.recipe else each for each in locked.packages))


def _key(package: LockedPackage, locked: LockedTarget, around: frozenset[str]) -> str:
    """Where a file lies does not count, and neither does the toolchain, which is solved at build time."""
    if not package.recipe or package.name in around:
        return f"{package.name} {package.version} {package.sha256 if not package.recipe else ''}"
    pinned, target = PinnedRecipe.of(package), locked.target
    inputs = [
        [_FORMAT, package.name, package.version, target.platform, target.glibc, target.macos],
        [pinned.digest, pinned.sdist_sha256, dict(pinned.pins), pinned.cuda, sorted(package.requires)],
        [_key(each, locked, around | {package.name}) for each in built_against(package, locked).values()],
    ]
    return hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()
