"""Brings the targets to one version of each package that they share, where such a version exists."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import rattler
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from lockgen.lock.model import LockedPackage, LockedTarget
from lockgen.solver.engine.needs import AlignedWith, CondaNeed, Need
from lockgen.solver.engine.request import Pins, Request
from lockgen.solver.engine.rounds import solve_target
from lockgen.solver.engine.solution import Solution
from lockgen.sources.pypi.releases import parse_version
from lockgen.spec.model import Spec

_VERSIONS_TO_TRY = 4
_ANY_DRIVER = "99.0"


@dataclass(frozen=True, order=True)
class AlignedPackage:
    """Names a distribution, or a conda package, that should have one version on all targets."""

    name: str
    is_conda: bool = False

    def version_in(self, result: Solution | LockedTarget) -> str | None:
        """Return the version without its local part, since that part names a build for one target."""
        if isinstance(result, LockedTarget):
            return self._version_of(result.conda_package(self.name) if self.is_conda else result.provider(self.name))
        if self.is_conda:
            return result.conda[self.name].version if self.name in result.conda else None
        version = result.version_of(self.name)
        return version.public if version else None

    def _version_of(self, package: LockedPackage | None) -> str | None:
        if package is None:
            return None
        return package.version if self.is_conda else package.distributions[self.name].partition("+")[0]

    def is_pinned_in(self, solution: Solution) -> bool:
        """Say whether a solution has kept the version of the earlier lock."""
        pins = solution.request.pins
        pinned = self._version_of((pins.conda if self.is_conda else pins.distributions).get(self.name))
        return pinned is not None and pinned == self.version_in(solution)

    def sort_key(self, version: str) -> Any:
        """Return a key that orders this package's versions, by conda's rules or by PEP 440."""
        return rattler.Version(version) if self.is_conda else Version(version)

    def bound_at(self, version: str, why: AlignedWith) -> Need | CondaNeed:
        """Return a bound that allows only this version, and does not ask for the package."""
        if self.is_conda:
            return CondaNeed(f"{self.name} =={version}", optional=True, why=why)
        # This avoids `==`, which would let a yanked file in.
        return Need(self.name, SpecifierSet(f">={version},<={version}"), optional=True, why=why)

    def versions_offered_in(self, solution: Solution) -> set[str]:
        """Return the versions that the target of a solution could install and the spec allows."""
        state = solution.state
        if self.is_conda:
            return {package.version for package in state.pool.usable(self.name)}
        project = state.projects.get(self.name)
        if project is None:
            return set()
        versions = set()
        for candidate in project.ranking.candidates_in(state.root_mask(project)):
            is_ordinary = not (candidate.is_prerelease or candidate.is_yanked)
            if candidate.version and is_ordinary and not project.dependencies(candidate).refusal:
                versions.add(candidate.version.public)
        return versions


def aligned_packages(spec: Spec) -> list[AlignedPackage]:
    """Return the packages that the shared tables name, and those that a rule asks to align."""
    found = {AlignedPackage(name) for rule in spec.rules if rule.align for name in rule.package.names}
    for wanted in spec.targets:
        found.update(AlignedPackage(entry.name) for entry in wanted.python_entries if not entry.per_target)
        found.update(AlignedPackage(entry.name, True) for entry in wanted.conda_entries if not entry.per_target)
    return sorted(found)


def targets_by_version(package: AlignedPackage, results: Mapping[str, Solution | LockedTarget]) -> dict[str, list[str]]:
    """Return the targets that have each version of a package, beginning with the oldest version."""
    by_version: dict[str, list[str]] = {}
    for target, result in sorted(results.items()):
        version = package.version_in(result)
        if version and (package.is_conda or parse_version(version)):
            # 1.0 and 1.0.0 are one version.
            same = next((seen for seen in by_version if package.sort_key(seen) == package.sort_key(version)), version)
            by_version.setdefault(same, []).append(target)
    return {version: by_version[version] for version in sorted(by_version, key=package.sort_key)}


class _Plan(NamedTuple):
    """Lists the versions of one package to try in turn, and the present version of each target that may move."""

    versions: list[str]
    current: dict[str, str]
    origins: dict[str, AlignedWith]


class Alignment:
    """Solves targets again under further bounds, until they agree. The `kept` targets cannot move."""

    def __init__(self, spec: Spec, solutions: dict[str, Solution], kept: Iterable[LockedTarget]) -> None:
        self._solutions = dict(solutions)
        self._packages = aligned_packages(spec)
        # Once the dependencies have their turn, these packages are settled.
        self._named: list[AlignedPackage] = []
        self._kept = {locked.target.name: locked for locked in kept}
        self._without_own_limits: dict[str, Solution | None] = {}

    async def run(self) -> dict[str, Solution]:
        """Return the aligned solutions, by target."""
        # Aligning one package can move another, so a change is followed by a second pass.
        for _ in range(2):
            before = dict(self._solutions)
            for package in self._packages:
                await self._align(package)
            if before == self._solutions:
                break
        if len(self._solutions) + len(self._kept) > 1:
            await self._align_dependencies()
        return self._solutions

    async def _align_dependencies(self) -> None:
        """Align the distributions that the spec does not name, so that a proof on one target speaks for the others."""
        names = sorted({name for solution in self._solutions.values() for name in solution.distributions})
        shared = [package for package in map(AlignedPackage, names) if package not in self._packages]
        self._named = list(self._packages)
        self._packages += shared
        # Mostly every target can have the lowest of each, which then takes one solve and not one for each package.
        bounds: dict[str, list[Need | CondaNeed]] = {}
        for package in shared:
            versions, current, origins = await self._plan(package)
            for target, version in current.items():
                if versions and version != versions[0]:
                    bounds.setdefault(target, []).append(package.bound_at(versions[0], origins[versions[0]]))
        results = await asyncio.gather(*(self._solve_with(target, *bounds[target]) for target in bounds))
        self._solutions.update({target: result for target, result in zip(bounds, results, strict=True) if result})
        for package in shared:
            await self._align(package)

    async def _align(self, package: AlignedPackage) -> None:
        versions, current, origins = await self._plan(package)
        for version in versions:
            bound = package.bound_at(version, origins[version])
            targets = [target for target in current if current[target] != version]
            results = await asyncio.gather(*(self._solve_with(target, bound) for target in targets))
            solved = {target: result for target, result in zip(targets, results, strict=True) if result}
            if len(solved) == len(targets):
                self._solutions.update(solved)
                return

    async def _plan(self, package: AlignedPackage) -> _Plan:
        by_version = await self._versions_to_reconcile(package)
        if len(by_version) < 2:
            return _Plan([], {}, {})
        current = {target: version for version, targets in by_version.items() for target in targets}
        movable = [
            target
            for target in current
            if target in self._solutions and not package.is_pinned_in(self._solutions[target])
        ]
        fixed = {current[target]: target for target in current if target not in movable}
        # A target that has nothing left from a package's day must not pull the others away from it.
        is_dated = any(self._solutions[target].view.day_of(package.name) for target in movable)
        if len(fixed) > 1 or (is_dated and not fixed):
            return _Plan([], {}, {})
        lowest = next(iter(by_version))
        versions = list(fixed) or [lowest, *self._common_versions_below(package, lowest, movable)]
        versions = versions[: 1 if self._named else _VERSIONS_TO_TRY]
        origins = {version: AlignedWith(fixed.get(version) or by_version[lowest][0]) for version in versions}
        return _Plan(versions, {target: current[target] for target in movable}, origins)

    async def _versions_to_reconcile(self, package: AlignedPackage) -> dict[str, list[str]]:
        """Return the targets by version, without those that are behind only for reasons of their own."""
        by_version = targets_by_version(package, {**self._kept, **self._solutions})
        with_package = (solution for solution in self._solutions.values() if package.version_in(solution))
        if len(by_version) < 2 or all(map(package.is_pinned_in, with_package)):
            return {}
        for version, targets in list(by_version.items())[:-1]:
            by_version[version] = [target for target in targets if not await self._has_own_cap(target, package)]
        return {version: targets for version, targets in by_version.items() if targets}

    def _common_versions_below(self, package: AlignedPackage, version: str, targets: list[str]) -> list[str]:
        common = set.intersection(*(package.versions_offered_in(self._solutions[target]) for target in targets))
        older = [other for other in common if package.sort_key(other) < package.sort_key(version)]
        return sorted(older, key=package.sort_key, reverse=True)

    async def _solve_with(self, target: str, *bounds: Need | CondaNeed) -> Solution | None:
        """Solve a target with more bounds. Agreement is not worth moving a pin, compiling a package or a new mix."""
        before = self._solutions[target]
        after = await _solve_again(before, replace(before.request, imposed=(*before.request.imposed, *bounds)))
        if after is None or not set(after.built) <= set(before.built):
            return None
        if any(package.version_in(before) != package.version_in(after) for package in self._named):
            return None
        if self._named and after.is_mixed and not before.is_mixed:
            return None
        moves_a_pin = any(
            package.is_pinned_in(before) and not package.is_pinned_in(after) for package in self._packages
        )
        return None if moves_a_pin else after

    async def _has_own_cap(self, target: str, package: AlignedPackage) -> bool:
        """Say whether a target is held back by Metal, its driver's age, or entries and rules of its own."""
        if target not in self._without_own_limits:
            any_solution = next(iter(self._solutions.values()))
            (wanted,) = any_solution.request.spec.select([target])
            plain = replace(
                wanted,
                target=replace(wanted.target, metal=False, cuda=wanted.target.cuda and _ANY_DRIVER),
                python_entries=tuple(entry for entry in wanted.python_entries if not entry.per_target),
                conda_entries=tuple(entry for entry in wanted.conda_entries if not entry.per_target),
            )
            spec = any_solution.request.spec
            shared = tuple(rule for rule in spec.rules if target not in rule.target.names)
            request = replace(
                any_solution.request, spec=replace(spec, rules=shared), wanted=plain, imposed=(), pins=Pins()
            )
            is_plain = plain == wanted and len(shared) == len(spec.rules)
            self._without_own_limits[target] = None if is_plain else await _solve_again(any_solution, request)
        unlimited = self._without_own_limits[target]
        if unlimited is None:
            return False
        free, own = package.version_in(unlimited), package.version_in(self._kept.get(target) or self._solutions[target])
        return free is None or package.sort_key(free) > package.sort_key(own or free)


async def _solve_again(solution: Solution, request: Request) -> Solution | None:
    result = await solve_target(solution.state.provider, replace(request, thorough=False))
    return result if isinstance(result, Solution) else None
