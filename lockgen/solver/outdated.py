"""What is newer than a lock, and what holds it back. It takes a solve without the lock's pins."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

from lockgen.base.settings import solve_seconds, solve_timeout_error
from lockgen.lock.model import Lock, LockedTarget, named_versions
from lockgen.solver.engine import Solution
from lockgen.solver.explain.held_back import held_conda_package, held_distribution
from lockgen.solver.history import History
from lockgen.solver.provider import Sources
from lockgen.solver.resolver import Resolver
from lockgen.sources.pypi.releases import parse_version
from lockgen.spec.model import Spec


@dataclass(frozen=True)
class Outdated:
    name: str
    locked: str
    # What `solve --upgrade` would lock; None if it would drop the package.
    solves: str | None
    newest: str
    # Why that is not the newest.
    held_by: str | None
    named: bool


def outdated(
    spec: Spec, lock: Lock, targets: Collection[str], *, offline: bool, progress: Callable[[str], None]
) -> dict[str, list[Outdated]]:
    """By target. All are solved whichever are asked for, since they are kept at the same versions."""
    chosen = [locked for wanted in spec.select(targets) if (locked := lock.target(wanted.target.name))]

    async def run() -> dict[str, Solution]:
        history = History([], (), upgrade=True, conda_first=spec.conda_first)
        async with Sources(spec, offline=offline, refresh=True) as sources, asyncio.timeout(solve_seconds()):
            await sources.warm_up(spec.targets, [lock])
            return (await Resolver(sources, spec, spec.targets, [], history, progress, False).solutions())[0]

    try:
        solutions = asyncio.run(run())
    except TimeoutError:
        raise solve_timeout_error() from None
    found = {locked.target.name: _behind(locked, solutions[locked.target.name]) for locked in chosen}
    return {target: sorted(rows, key=lambda row: (not row.named, row.name)) for target, rows in found.items()}


def _behind(locked: LockedTarget, solution: Solution) -> Iterator[Outdated]:
    named = named_versions(locked)
    for package in locked.packages:
        if own := [name for name in package.distributions if name in solution.chosen]:
            name = package.name if package.name in own else own[0]
            version, solves = package.distributions[name], str(solution.version_of(name))
            held = held_distribution(solution, name)
        elif package.manager == "conda" and package.name in solution.conda:
            name, version, solves = package.name, package.version, solution.conda[package.name].version
            held = held_conda_package(solution, name)
        else:
            yield Outdated(package.name, package.version, None, package.version, "nothing would need it", False)
            continue
        if held or (parse_version(solves) or solves) != (parse_version(version) or version):
            yield Outdated(
                name, version, solves, held.newest if held else solves, held.reason if held else None, name in named
            )
