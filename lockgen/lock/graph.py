"""Finds the dependency edges between the packages of a locked target."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from lockgen.base.names import name_in
from lockgen.lock.model import LockedPackage, LockedTarget


class LockedDependency(NamedTuple):
    """A requirement, with the locked `package` that satisfies it.

    `holder` is the package that has the requirement. It is None if the spec or the target has it.
    """

    holder: LockedPackage | None
    package: LockedPackage
    requirement: str
    # An optional requirement limits the package's version without causing it to be installed.
    optional: bool = False
    extra: str | None = None
    rule: str | None = None

    @property
    def has_bound(self) -> bool:
        """Return whether the requirement limits the version."""
        return bool(re.search(r"[ <>=]", self.requirement))


def dependencies(locked: LockedTarget) -> Iterator[LockedDependency]:
    """Yield every requirement of the spec and of the locked packages that another locked package satisfies."""
    conda = {package.name: package for package in locked.packages if package.manager == "conda"}
    providers = {name: package for package in locked.packages for name in package.distributions}

    def edge_to(
        packages: dict[str, LockedPackage],
        holder: LockedPackage | None,
        text: str,
        optional: bool = False,
        extra: str | None = None,
        rule: str | None = None,
    ) -> Iterator[LockedDependency]:
        package = packages.get(name_in(text))
        if package and package is not holder:
            yield LockedDependency(holder, package, text, optional, extra, rule)

    for text in locked.requested:
        yield from edge_to(providers, None, text)
    for text in locked.requested_conda:
        yield from edge_to(conda, None, text)
    for bound in locked.rule_bounds:
        yield from edge_to(providers, None, bound.requirement, bound.optional, rule=bound.rule)
    for holder in locked.packages:
        from_extras: list[tuple[str, str]] = []
        for extra, texts in holder.extras.items():
            from_extras += [(extra, text) for text in texts]
        bare_from_extras = {re.sub(r"\[.*\]", "", text) for _, text in from_extras}
        for name, bounds in holder.dependencies.items():
            if holder.manager == "conda":
                yield from edge_to(conda, holder, f"{name} {bounds}".strip())
                continue
            text = name if bounds in ("", "*") else f"{name}{bounds}"
            # A wheel's dependencies include those of its extras. Those are yielded below, with the extra's name.
            if text not in bare_from_extras:
                yield from edge_to(providers, holder, text)
        for extra, text in from_extras:
            yield from edge_to(providers, holder, text, extra=extra)
        for text in holder.requires:
            yield from edge_to(providers, holder, text)
        for text in holder.constrains:
            yield from edge_to(conda, holder, text, optional=True)
        for bound in holder.needs_conda:
            yield from edge_to(conda, holder, bound.requirement, rule=bound.rule)
        for bound in holder.rule_bounds:
            yield from edge_to(providers, holder, bound.requirement, bound.optional, rule=bound.rule)


def from_an_index(locked: LockedTarget, roots: Iterable[str]) -> list[str]:
    """Return the names of the wheels and sdists that these distributions need, directly or not, nearest first."""
    needs = {package.name: package.dependencies for package in locked.packages if package.manager == "pip"}
    indexed = {package.name for package in locked.packages if package.kind in ("wheel", "sdist")}
    reached = list(roots)
    for name in reached:
        reached += [other for other in needs.get(name, ()) if other not in reached]
    return [name for name in reached if name in indexed]


class Ancestry:
    """Tells why each package is in a locked target. It reads the edges only when it is first asked."""

    def __init__(self, locked: LockedTarget | None) -> None:
        self._locked = locked

    @cached_property
    def _incoming(self) -> dict[str, list[LockedDependency]]:
        edges: dict[str, list[LockedDependency]] = {}
        for edge in dependencies(self._locked) if self._locked else ():
            if not edge.optional:
                edges.setdefault(edge.package.url, []).append(edge)
        return edges

    def is_entry(self, package: LockedPackage) -> bool:
        """Return whether the spec or a local project names the package. Every spec names Python."""
        is_python = (package.manager, package.name) == ("conda", "python")
        holders = (edge.holder for edge in self._incoming.get(package.url, ()) if not edge.rule)
        return is_python or any(holder is None or holder.kind == "path" for holder in holders)

    def dependents(self, package: LockedPackage) -> tuple[str, ...]:
        """Return the names of the packages and rules that require the package directly."""
        names = set()
        for edge in self._incoming.get(package.url, ()):
            if edge.rule:
                names.add(f"rule {edge.rule}")
            elif edge.holder:
                names.add(edge.extra or edge.holder.name)
        return tuple(sorted(names))

    def entries_behind(self, package: LockedPackage) -> tuple[str, ...]:
        """Return the names of the nearest packages that the spec names and that lead to this package."""
        seen, layer = {package.url}, [package]
        while layer:
            entries = {member.name for member in layer if self.is_entry(member)}
            if entries:
                return tuple(sorted(entries))
            holders = []
            for member in layer:
                for edge in self._incoming.get(member.url, ()):
                    if edge.holder and edge.holder.url not in seen:
                        seen.add(edge.holder.url)
                        holders.append(edge.holder)
            layer = holders
        return ()
