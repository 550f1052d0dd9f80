"""Solving all targets of a spec: choose the Python, solve, align, check, and explain a failure."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from packaging.specifiers import SpecifierSet

from lockgen.base.errors import CheckError, NoSolutionError, Problem
from lockgen.base.wording import listed
from lockgen.lock.model import Lock, LockedTarget
from lockgen.project.freshness import target_staleness
from lockgen.solver.alignment import Alignment
from lockgen.solver.engine.pythons import minors_of, python_builds
from lockgen.solver.engine.request import Request
from lockgen.solver.engine.rounds import Conflict, NoPython, solve_target
from lockgen.solver.engine.solution import Solution
from lockgen.solver.explain.outcome import Resolution, resolution
from lockgen.solver.history import History
from lockgen.solver.locking import locked_target
from lockgen.solver.provider import Sources
from lockgen.spec.interpreter import minor_of
from lockgen.spec.model import Spec, TargetSpec
from lockgen.spec.targets import numbers

if TYPE_CHECKING:
    from lockgen.solver.explain.failure import Failure


class Resolver:
    def __init__(
        self,
        sources: Sources,
        spec: Spec,
        targets: Sequence[TargetSpec],
        kept: list[LockedTarget],
        history: History,
        stage: Callable[[str], None],
        doubting: bool,
    ) -> None:
        self._sources = sources
        self._spec = spec
        self._targets = targets
        self._stage = stage
        self._kept = kept
        self._doubting = doubting
        self._history = history
        self._pins = {wanted.target.name: history.pins(wanted.target) for wanted in targets}

    async def run(self) -> Resolution:
        minors = await self._minors()
        attempts: list[tuple[str, list[Solution | Conflict | NoPython]]] = []
        compiling: dict[str, Solution] | None = None
        for minor in minors:
            self._stage(f"solving {listed(wanted.target.name for wanted in self._targets)} for Python {minor}")
            results = await self._solve(self._spec, self._targets, minor, thorough=True)
            solutions = {
                solution.request.target.name: solution for solution in results if isinstance(solution, Solution)
            }
            if len(solutions) == len(results):
                # An older Python with binaries beats a newer one that needs compiling, unless that one is locked.
                if minor in self._pinned_minors() or not any(solution.fallbacks for solution in solutions.values()):
                    return await self._finish(solutions, minors)
                compiling = compiling or solutions
            attempts.append((minor, results))
        if compiling:
            return await self._finish(compiling, minors)
        # Of several Pythons, the one on which the most targets solve has the most useful story.
        minor, results = max(
            attempts, key=lambda attempt: sum(isinstance(solution, Solution) for solution in attempt[1])
        )
        raise NoSolutionError(await self._problems(minor, results, [other for other in minors if other != minor]))

    async def _finish(self, solutions: dict[str, Solution], minors: list[str]) -> Resolution:
        solutions = {name: await self._with_second_choice(solution) for name, solution in solutions.items()}
        if self._spec.align:
            solutions = await Alignment(self._spec, solutions, self._kept).run()
        minor = next(iter(solutions.values())).request.python_minor
        lock = await self._checked_lock(solutions.values())
        return resolution(self._spec, lock, solutions, minors[: minors.index(minor)], doubting=self._doubting)

    def _pinned_minors(self) -> set[str]:
        return {minor_of(pins.conda["python"].version) for pins in self._pins.values() if "python" in pins.conda}

    async def _with_second_choice(self, solution: Solution) -> Solution:
        pins = self._history.second_choice(solution)
        again = pins and await solve_target(self._sources, replace(solution.request, pins=pins, thorough=False))
        return again if isinstance(again, Solution) else solution

    async def _solve(
        self, spec: Spec, targets: Sequence[TargetSpec], minor: str, *, thorough: bool
    ) -> list[Solution | Conflict | NoPython]:
        requests = (
            Request(spec, wanted, minor, self._pins[wanted.target.name], thorough=thorough) for wanted in targets
        )
        return await asyncio.gather(*(solve_target(self._sources, request) for request in requests))

    async def _available(self, spec: Spec) -> list[set[str]]:
        builds = await asyncio.gather(*(python_builds(self._sources, spec, wanted.target) for wanted in self._targets))
        return [minors_of(build, spec.python) for build in builds]

    async def _every_minor(self) -> list[str]:
        any_python = replace(self._spec, python=SpecifierSet())
        return sorted(set.intersection(*await self._available(any_python)), key=numbers)

    async def _minors(self) -> list[str]:
        """The Python versions to try: the locked one, then from the newest down."""
        spec = self._spec
        available = await self._available(spec)
        common = set.intersection(*available)
        if not common:
            lacking = [
                wanted.target.name for wanted, minors in zip(self._targets, available, strict=True) if not minors
            ]
            where = listed(lacking) if lacking else "all of the targets at once"
            others = await self._every_minor()
            details = (f"on every target they have Python {listed(others)}",) if others else ()
            message = f"{spec.python_origin}: the channels have no Python {spec.python} for {where}"
            raise NoSolutionError([Problem(message, details, await self._hints(others[-1], []) if others else ())])
        kept = {minor_of(locked.python) for locked in self._kept if locked.python} & common
        pinned = self._pinned_minors()
        return sorted(kept or common, key=lambda minor: (minor in pinned, numbers(minor)), reverse=True)

    async def _problems(
        self, minor: str, results: list[Solution | Conflict | NoPython], also_tried: list[str]
    ) -> list[Problem]:
        from lockgen.solver.explain.failure import explain_conflicts, headlines

        self._stage("finding the cause")
        solutions = [solution for solution in results if isinstance(solution, Solution)]
        failures = await explain_conflicts([result for result in results if isinstance(result, Conflict)], solutions)
        *problems, last = headlines(failures, minor)
        closing = [f"Python {listed(also_tried)} failed too"] if also_tried else []
        if fine := [solution.request.target.name for solution in solutions]:
            closing.append(f"{listed(fine)} {'is' if len(fine) == 1 else 'are'} fine")
        return [*problems, Problem(last.message, (*last.details, *closing), await self._hints(minor, failures))]

    async def _hints(self, minor: str, failures: list[Failure]) -> tuple[str, ...]:
        from lockgen.solver.explain.fixes import find_fixes

        self._stage("looking for a change that solves")

        async def trial(spec: Spec, targets: Sequence[TargetSpec], minor: str) -> list[Solution] | None:
            results = await self._solve(spec, targets, minor, thorough=False)
            solutions = [solution for solution in results if isinstance(solution, Solution)]
            return solutions if len(solutions) == len(results) else None

        return tuple(await find_fixes(self._spec, minor, await self._every_minor(), failures, trial))

    async def _checked_lock(self, solutions: Collection[Solution]) -> Lock:
        self._stage("checking the result")
        spec = self._spec
        solved = await asyncio.gather(*map(locked_target, solutions))
        for solution, locked in zip(solutions, solved, strict=True):
            if faults := target_staleness(spec, solution.request.wanted, locked):
                message = f"the result for {locked.target.name} failed lockgen's own check, so nothing was written"
                raise CheckError(
                    [Problem(message, tuple(faults[:10]), ("this is a bug in lockgen; please report it",))]
                )
        targets = sorted([*self._kept, *map(self._history.with_proof, solved)], key=lambda locked: locked.target.name)
        return Lock(spec.name, spec.path.name, spec.channels, tuple(targets))
