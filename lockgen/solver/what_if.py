"""Many solves of changed copies of one spec, for code that runs no event loop, such as `import`."""

from __future__ import annotations

import asyncio
import contextlib
import datetime
from collections.abc import Awaitable, Iterator, Sequence
from typing import TypeVar

from lockgen.lock.model import Lock
from lockgen.solver.alignment import Alignment
from lockgen.solver.attempts import Attempts
from lockgen.solver.engine import Solution
from lockgen.solver.history import History
from lockgen.solver.locking import locked_target
from lockgen.solver.provider import Sources, solve_timeout
from lockgen.solver.relax import Policy, Relaxation, relax_reachable_targets
from lockgen.spec.model import Spec

T = TypeVar("T")

_FOR_OLD_PROJECTS = Policy(raises_systems=False, groups_are_optional=True, pins_ranges=True, leaves_out_targets=True)


@contextlib.contextmanager
def what_if(spec: Spec, *, offline: bool = False, pins_from: Sequence[Lock] = ()) -> Iterator[WhatIf]:
    """Open the spec's sources for solves of any spec with the same channels and indexes."""
    with asyncio.Runner() as runner:
        sources = Sources(spec, offline=offline)
        try:
            runner.run(sources.warm_up(spec.targets, pins_from))
            yield WhatIf(runner, sources, History(spec, pins_from))
        finally:
            runner.run(sources.__aexit__())


class WhatIf:
    """Solves specs without explaining anything. All solves share what has been fetched."""

    def __init__(self, runner: asyncio.Runner, sources: Sources, history: History) -> None:
        self._runner = runner
        self._sources = sources
        self._attempts = Attempts(sources, history.pins_by_target())

    def _run(self, work: Awaitable[T]) -> T:
        async def within_the_timeout() -> T:
            async with solve_timeout():
                return await work

        return self._runner.run(within_the_timeout())

    def pythons(self, spec: Spec) -> list[str]:
        """Return the minor versions of Python that the spec allows and all of its targets have, oldest first."""
        allowed = set.intersection(*self._run(self._attempts.minors_by_target(spec, spec.targets)))
        return [minor for minor in self._run(self._attempts.every_minor(spec, spec.targets)) if minor in allowed]

    def solve(
        self, spec: Spec, pythons: Sequence[str], compilable: frozenset[str] | None = frozenset()
    ) -> list[Solution] | None:
        """Return a solution for each target, with the first of these Pythons that has them all.

        Only the distributions in `compilable` may be compiled. If it is None, any may.
        """
        for minor in pythons:
            if solutions := self._run(self._attempts.solve_all(spec, spec.targets, minor, compilable)):
                return solutions
        return None

    def relax(self, spec: Spec, pythons: Sequence[str]) -> Relaxation | None:
        """Make the spec solve by lifting few pins, each to the nearest release. Dates and targets' settings stay."""
        return self._run(relax_reachable_targets(self._attempts, spec, pythons, _FOR_OLD_PROJECTS))

    def release_dates(self, solution: Solution) -> dict[str, datetime.datetime]:
        """Return when each chosen version was released, as `as-of` counts it, where that is known."""
        times = self._run(solution.release_times())
        return {name: datetime.datetime.fromtimestamp(time, datetime.UTC) for name, time in times.items()}

    def lock(self, spec: Spec, solutions: Sequence[Solution]) -> Lock:
        """Align the solutions and return them as a lock, which can give a later solve its pins."""
        by_target = {solution.request.target.name: solution for solution in solutions}
        if spec.align:
            by_target = self._run(Alignment(spec, by_target, ()).run())
        targets = tuple(self._run(locked_target(by_target[name], self._sources)) for name in sorted(by_target))
        return Lock(spec.name, spec.path.name, spec.channels, targets)
