"""What no solve leaves in a lock, though an edit or a merge may, even with every requirement met."""

from __future__ import annotations

from collections.abc import Iterator

from lockgen.lock.graph import Dependency, dependencies
from lockgen.lock.model import LockedPackage, LockedTarget
from lockgen.names import name_in
from lockgen.spec.model import MAIN_GROUP, TargetSpec

# Every target has these, asked for or not: mamba installs wheels with the prefix's pip.
_ALWAYS = ("python", "pip")


def hand_edits(wanted: TargetSpec, locked: LockedTarget) -> Iterator[str]:
    needs = [each for each in dependencies(locked) if not each.optional]
    yield from (f"the conda package {name} is not locked" for name in _ALWAYS if not locked.conda_package(name))
    yield from (f"{each.name} {each.version} is locked, but nothing needs it" for each in _unneeded(locked, needs))
    yield from dict.fromkeys(_split_groups(needs))
    for name, value in wanted.env.items():
        if locked.env.get(name) != value:
            yield f"the variable {name} is not as the spec has it"


def _unneeded(locked: LockedTarget, needs: list[Dependency]) -> list[LockedPackage]:
    needed: dict[str | None, list[LockedPackage]] = {}
    for each in needs:
        needed.setdefault(each.holder.url if each.holder else None, []).append(each.package)
    pending = [*needed.get(None, ()), *filter(None, map(locked.conda_package, _ALWAYS))]
    reached = set()
    while pending:
        package = pending.pop()
        if (package.manager, package.name) not in reached:
            reached.add((package.manager, package.name))
            pending += needed.get(package.url, ())
    # Of two conda packages that provide one distribution, a requirement leads to only one.
    provided = {name for each in locked.packages if (each.manager, each.name) in reached for name in each.distributions}
    strays = (each for each in locked.packages if (each.manager, each.name) not in reached)
    return [each for each in strays if provided.isdisjoint(each.distributions)]


def _split_groups(needs: list[Dependency]) -> Iterator[str]:
    for each in needs:
        holder, package = each.holder, each.package
        if holder is None or each.rule or MAIN_GROUP in package.categories:
            continue
        # One group may ask for an extra of a package that another has without it.
        through_extras = {name_in(text) for added in holder.extras.values() for text in added}
        if through_extras.isdisjoint(package.distributions):
            for group in sorted(set(holder.categories) - set(package.categories)):
                yield f"{holder.name} needs {package.name}, which is not in its group {group}"
