"""Which locked packages a recipe's build and its tests need."""

from __future__ import annotations

from lockgen.lock.graph import dependencies
from lockgen.lock.model import LockedPackage, LockedTarget
from lockgen.recipe.pinned import PinnedRecipe
from lockgen.recipe.requirements import distribution_meant, names_in


def built_against(package: LockedPackage, locked: LockedTarget) -> dict[str, LockedPackage]:
    """By the name that the recipe uses, the locked packages that go into the build."""
    distributions = [name for each in locked.packages for name in each.distributions]
    found = {
        name: locked.conda_package(name) or locked.provider(distribution_meant(name, distributions) or "")
        for name in PinnedRecipe.of(package).against
    }
    return {name: each for name, each in found.items() if each}


def needed_by(package: LockedPackage, locked: LockedTarget) -> list[LockedPackage]:
    """All that the package needs at run time, directly or not."""
    edges: dict[int, list[LockedPackage]] = {}
    for each in dependencies(locked):
        if not each.optional:
            edges.setdefault(id(each.holder), []).append(each.package)
    found: dict[int, LockedPackage] = {}
    waiting = [package, *filter(None, [locked.conda_package("python")])]
    while waiting:
        if id(current := waiting.pop()) not in found:
            found[id(current)] = current
            waiting += [*edges.get(id(current), ()), *filter(None, map(locked.provider, names_in(current.requires)))]
    return [each for each in locked.packages if id(each) in found and each is not package]


def beside_host(package: LockedPackage, locked: LockedTarget) -> list[LockedPackage]:
    """The wheels that the build is made against, with the Python packages that those import."""
    wheels = [each for each in built_against(package, locked).values() if each.manager == "pip"]
    needed = [other for wheel in wheels for other in (wheel, *needed_by(wheel, locked))]
    return [each for each in locked.packages if each in needed and each.distributions and each.name != "pip"]
