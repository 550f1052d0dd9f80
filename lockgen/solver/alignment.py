"""The second pass: one version of each named package on all targets, where one exists."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import rattler
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from lockgen.lock.model import LockedTarget
from lockgen.solver.engine.needs import AlignedWith, CondaNeed, Need
from lockgen.solver.engine.ranking import ranks_in
from lockgen.solver.engine.request import Pins, Request
from lockgen.solver.engine.rounds import solve_target
from lockgen.solver.engine.solution import Solution
from lockgen.sources.pypi.releases import parse_version
from lockgen.spec.model import Spec

_VERSIONS_TO_TRY = 4
_ANY_DRIVER = "99.0"


@dataclass(frozen=True, order=True)
class Named:
    """A distribution, or a conda package, that should have one version everywhere."""

    name: str
    conda: bool = False

    def version_in(self, state: Solution | LockedTarget) -> str | None:
        """The version without its local part, which names a build for one target."""
        if isinstance(state, LockedTarget):
            package = state.conda_package(self.name) if self.conda else state.provider(self.name)
            text = package and (package.version if self.conda else package.distributions[self.name])
        elif self.conda:
            text = state.conda[self.name].version if self.name in state.conda else None
        else:
            text = str(state.version_of(self.name) or "")
        return (text if self.conda else text.partition("+")[0]) if text else None

    def is_pinned_in(self, solution: Solution) -> bool:
        pins = solution.request.pins
        pin = (pins.conda if self.conda else pins.distributions).get(self.name)
        version = pin and (pin.version if self.conda else pin.distributions[self.name].partition("+")[0])
        return version is not None and version == self.version_in(solution)

    def sort_key(self, version: str) -> Any:
        return rattler.Version(version) if self.conda else Version(version)

    def held_at(self, version: str, why: AlignedWith) -> Need | CondaNeed:
        if self.conda:
            return CondaNeed(f"{self.name} =={version}", optional=True, why=why)
        # Not `==`, which would let a yanked file in.
        return Need(self.name, SpecifierSet(f">={version},<={version}"), optional=True, why=why)

    def offered_in(self, solution: Solution) -> set[str]:
        state = solution.state
        if self.conda:
            return {package.version for package in state.pool.usable(self.name)}
        project = state.projects.get(self.name)
        candidates = (
            (project.ranking.candidates[rank] for rank in ranks_in(state.root_mask(project))) if project else ()
        )
        return {
            candidate.version.public
            for candidate in candidates
            if project
            and candidate.version
            and not (candidate.is_prerelease or candidate.is_yanked or project.terms(candidate).refusal)
        }


def named_packages(spec: Spec) -> list[Named]:
    """What the shared tables name, and what a rule asks to align."""
    python = {entry.name for wanted in spec.targets for entry in wanted.python_entries if not entry.per_target}
    python.update(name for rule in spec.rules if rule.align for name in rule.package.names)
    conda = {entry.name for wanted in spec.targets for entry in wanted.conda_entries if not entry.per_target}
    return sorted([*(Named(name) for name in python), *(Named(name, conda=True) for name in conda)])


def spread(named: Named, states: Mapping[str, Solution | LockedTarget]) -> dict[str, list[str]]:
    """The targets that have each version, oldest version first."""
    by_version: dict[str, list[str]] = {}
    for target, state in sorted(states.items()):
        version = named.version_in(state)
        if version and (named.conda or parse_version(version)):
            # 1.0 and 1.0.0 are one version.
            same = next((seen for seen in by_version if named.sort_key(seen) == named.sort_key(version)), version)
            by_version.setdefault(same, []).append(target)
    return {version: by_version[version] for version in sorted(by_version, key=named.sort_key)}


class Alignment:
    def __init__(self, spec: Spec, solutions: dict[str, Solution], kept: Iterable[LockedTarget]) -> None:
        """`kept` are the targets that this run does not solve; they cannot move."""
        self.solutions = dict(solutions)
        self._named = named_packages(spec)
        self._kept = {locked.target.name: locked for locked in kept}
        self._unburdened: dict[str, Solution | None] = {}

    async def run(self) -> dict[str, Solution]:
        # Aligning one package can move another, so go round once more after a change.
        for _ in range(2):
            before = dict(self.solutions)
            for named in self._named:
                await self._align(named)
            if before == self.solutions:
                break
        return self.solutions

    async def _align(self, named: Named) -> None:
        versions = spread(named, {**self._kept, **self.solutions})
        if len(versions) < 2:
            return
        if all(named.is_pinned_in(solution) for solution in self.solutions.values() if named.version_in(solution)):
            return
        for version, targets in list(versions.items())[:-1]:
            versions[version] = [target for target in targets if not await self._has_own_cap(target, named)]
        versions = {version: targets for version, targets in versions.items() if targets}
        if len(versions) < 2:
            return
        current = {target: version for version, targets in versions.items() for target in targets}
        movable = [
            target for target in current if target in self.solutions and not named.is_pinned_in(self.solutions[target])
        ]
        fixed = {current[target]: target for target in current if target not in movable}
        if len(fixed) > 1:
            return
        lowest = next(iter(versions))
        if fixed:
            tries = list(fixed)
        else:
            common = set.intersection(*(named.offered_in(self.solutions[target]) for target in movable))
            older = [candidate for candidate in common if named.sort_key(candidate) < named.sort_key(lowest)]
            tries = [lowest, *sorted(older, key=named.sort_key, reverse=True)]
        for version in tries[:_VERSIONS_TO_TRY]:
            why = AlignedWith(fixed.get(version) or versions[lowest][0])
            targets = [target for target in movable if current[target] != version]
            results = await asyncio.gather(*(self._hold(target, named.held_at(version, why)) for target in targets))
            if all(results):
                self.solutions.update(
                    (target, result) for target, result in zip(targets, results, strict=True) if result
                )
                return

    async def _hold(self, target: str, need: Need | CondaNeed) -> Solution | None:
        before = self.solutions[target]
        after = await _try(before, replace(before.request, imposed=(*before.request.imposed, need)))
        moves_a_pin = after and any(
            named.is_pinned_in(before) and not named.is_pinned_in(after) for named in self._named
        )
        compiles_more = after and not set(after.built) <= set(before.built)
        return None if moves_a_pin or compiles_more else after

    async def _has_own_cap(self, target: str, named: Named) -> bool:
        """Would the target get a newer version without Metal, its driver's age and its own entries?"""
        some = next(iter(self.solutions.values()))
        if target not in self._unburdened:
            (wanted,) = some.request.spec.select([target])
            plain = replace(
                wanted,
                target=replace(wanted.target, metal=False, cuda=wanted.target.cuda and _ANY_DRIVER),
                python_entries=tuple(entry for entry in wanted.python_entries if not entry.per_target),
                conda_entries=tuple(entry for entry in wanted.conda_entries if not entry.per_target),
            )
            changed = replace(some.request, wanted=plain, imposed=(), pins=Pins())
            self._unburdened[target] = None if plain == wanted else await _try(some, changed)
        unburdened = self._unburdened[target]
        if unburdened is None:
            return False
        free, own = named.version_in(unburdened), named.version_in(self._kept.get(target) or self.solutions[target])
        return free is None or named.sort_key(free) > named.sort_key(own or free)


async def _try(solution: Solution, request: Request) -> Solution | None:
    result = await solve_target(solution.state.provider, replace(request, thorough=False))
    return result if isinstance(result, Solution) else None
