"""Finds what is newer than a lock and what holds it back, by solving without the lock's pins."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Collection
from dataclasses import dataclass

from lockgen.lock.model import Lock, LockedPackage, LockedTarget, named_versions
from lockgen.solver.engine import Solution
from lockgen.solver.explain.held_back import HeldBack, held_conda_package, held_distribution
from lockgen.solver.history import History
from lockgen.solver.provider import Sources, solve_timeout
from lockgen.solver.resolver import Resolver
from lockgen.sources.pypi.releases import parse_version
from lockgen.spec.model import Spec


@dataclass(frozen=True)
class Outdated:
    """Describes a locked package that an upgrade would change, or that stays below its newest release."""

    name: str
    locked: str
    # This is what `solve --upgrade` would lock. It is None if that would drop the package.
    solves: str | None
    newest: str
    # This says why an upgrade would not take the newest release.
    held_by: str | None
    named: bool
    # These are the ids of the rules from `--prove` that hold the package, directly or through other packages.
    learnt_rules: tuple[str, ...] = ()


def find_outdated(
    spec: Spec, lock: Lock, targets: Collection[str], *, offline: bool, progress: Callable[[str], None]
) -> dict[str, list[Outdated]]:
    """Return the outdated packages by target. All targets are solved, since they are kept at the same versions."""
    chosen = list(filter(None, (lock.target(wanted.target.name) for wanted in spec.select(targets))))

    async def solve() -> dict[str, Solution]:
        async with Sources(spec, offline=offline, refresh=True) as sources, solve_timeout():
            await sources.warm_up(spec.targets, [lock])
            solutions, _ = await Resolver(
                sources, spec, spec.targets, [], History(spec, [lock], upgrade=True), progress
            ).solve()
            return solutions

    solutions = asyncio.run(solve())
    return {locked.target.name: _outdated_on(locked, solutions[locked.target.name]) for locked in chosen}


def _outdated_on(locked: LockedTarget, solution: Solution) -> list[Outdated]:
    named, rows = named_versions(locked), []
    for package in locked.packages:
        name, version, solves, held = _after_upgrade(package, solution)
        if solves is None:
            rows.append(Outdated(name, version, None, version, "nothing would need it", False))
        elif held:
            learnt = tuple(rule.id for rule in held.learnt_rules)
            rows.append(Outdated(name, version, solves, held.newest, held.reason, name in named, learnt))
        elif (parse_version(solves) or solves) != (parse_version(version) or version):
            rows.append(Outdated(name, version, solves, solves, None, name in named))
    return sorted(rows, key=lambda row: (not row.named, row.name))


def _after_upgrade(package: LockedPackage, solution: Solution) -> tuple[str, str, str | None, HeldBack | None]:
    """Return a package's name, its locked version, its version in the solution from any source, and what holds it."""
    distributions = sorted(package.distributions, key=lambda name: name != package.name)
    for name in distributions:
        if name in solution.chosen:
            return name, package.distributions[name], str(solution.version_of(name)), held_distribution(solution, name)
    if package.manager == "conda" and package.name in solution.conda:
        name = package.name
        return name, package.version, solution.conda[name].version, held_conda_package(solution, name)
    # A distribution that only conda's packages need now is not among those chosen, though one of them provides it.
    for name in distributions:
        provider = solution.conda_provider(name)
        if provider:
            version = str(solution.version_of(name) or provider.version)
            return name, package.distributions[name], version, held_conda_package(solution, provider.name)
    return package.name, package.version, None, None
