"""Who needs whom in a locked target."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from lockgen.base.names import name_in
from lockgen.lock.model import LockedPackage, LockedTarget


class Dependency(NamedTuple):
    """A requirement that a locked package meets. `holder` has the requirement; None means the spec or the target."""

    holder: LockedPackage | None
    package: LockedPackage
    requirement: str
    # It bounds the package without asking for it.
    optional: bool = False
    extra: str | None = None
    rule: str | None = None

    @property
    def has_bound(self) -> bool:
        return bool(re.search(r"[ <>=]", self.requirement))


def dependencies(locked: LockedTarget) -> Iterator[Dependency]:
    conda = {package.name: package for package in locked.packages if package.manager == "conda"}
    providers = {name: package for package in locked.packages for name in package.distributions}

    def on(
        packages: dict[str, LockedPackage],
        holder: LockedPackage | None,
        text: str,
        optional: bool = False,
        extra: str | None = None,
        rule: str | None = None,
    ) -> Iterator[Dependency]:
        package = packages.get(name_in(text))
        if package and package is not holder:
            yield Dependency(holder, package, text, optional, extra, rule)

    for text in locked.requested:
        yield from on(providers, None, text)
    for text in locked.requested_conda:
        yield from on(conda, None, text)
    for bound in locked.rule_bounds:
        yield from on(providers, None, bound.requirement, bound.optional, rule=bound.rule)
    for holder in locked.packages:
        added = [(extra, text) for extra, texts in holder.extras.items() for text in texts]
        for name, bounds in holder.dependencies.items():
            if holder.manager == "conda":
                yield from on(conda, holder, f"{name} {bounds}".strip())
                continue
            text = name if bounds in ("", "*") else f"{name}{bounds}"
            # A wheel's dependencies include those of its extras. Those are yielded below, with the extra's name.
            if all(re.sub(r"\[.*\]", "", requirement) != text for _, requirement in added):
                yield from on(providers, holder, text)
        for extra, text in added:
            yield from on(providers, holder, text, extra=extra)
        for text in holder.requires:
            yield from on(providers, holder, text)
        for text in holder.constrains:
            yield from on(conda, holder, text, optional=True)
        for bound in holder.rule_bounds:
            yield from on(providers, holder, bound.requirement, bound.optional, rule=bound.rule)


def from_an_index(locked: LockedTarget, roots: Iterable[str]) -> list[str]:
    """The names of the wheels and sdists that these distributions lead to, nearest first."""
    needs = {package.name: package.dependencies for package in locked.packages if package.manager == "pip"}
    listed = {package.name for package in locked.packages if package.kind in ("wheel", "sdist")}
    reached = list(roots)
    for name in reached:
        reached += [other for other in needs.get(name, ()) if other not in reached]
    return [name for name in reached if name in listed]
