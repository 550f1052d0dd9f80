"""Solving all targets of a spec: choose the Python, solve, align, check, and explain a failure."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from itertools import product
from typing import TYPE_CHECKING

from packaging.specifiers import SpecifierSet

from lockgen.base.errors import CheckError, LockgenError, NoSolutionError, Problem
from lockgen.base.wording import listed
from lockgen.lock.model import Lock, LockedTarget
from lockgen.project.freshness import target_staleness
from lockgen.solver.alignment import Alignment
from lockgen.solver.engine.dates import python_release_day
from lockgen.solver.engine.pythons import minors_of, python_builds
from lockgen.solver.engine.request import Request
from lockgen.solver.engine.rounds import Conflict, NoPython, solve_target
from lockgen.solver.engine.solution import Solution
from lockgen.solver.explain.outcome import Held, Resolution, held_on_targets, resolution
from lockgen.solver.history import History
from lockgen.solver.locking import locked_target
from lockgen.solver.provider import Sources
from lockgen.spec.interpreter import minor_of
from lockgen.spec.model import Spec, TargetSpec
from lockgen.spec.targets import numbers

if TYPE_CHECKING:
    from lockgen.solver.explain.failure import Failure


Result = Solution | Conflict | NoPython
_MOST_SINGLE_UPGRADES = 2


def _ready_entries(result: Result) -> int:
    """How many of a failed target's entries have a binary within their bounds."""
    if not isinstance(result, Conflict):
        return 0
    state = result.graph.state
    named = (project for name, project in state.projects.items() if state.root_needs(name))
    return sum(
        bool(state.root_mask(project) & project.ranking.select(lambda candidate: candidate.kind in ("wheel", "conda")))
        for project in named
    )


def _solved(results: list[Result]) -> list[Solution]:
    return [result for result in results if isinstance(result, Solution)]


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
        self._pins = {wanted.target.name: history.pins(wanted.target) for wanted in spec.targets}

    async def run(self) -> Resolution:
        solutions, passed_over = await self.solutions()
        lock = await self._checked_lock(solutions.values())
        held = await self._with_tried_pins(solutions, held_on_targets(self._spec, solutions))
        return resolution(self._spec, lock, solutions, held, passed_over, doubting=self._doubting)

    async def solutions(self) -> tuple[dict[str, Solution], list[str]]:
        """By target; and the Pythons that were passed over."""
        minors = await self._minors()
        attempts: dict[str, list[Result]] = {}
        compiling: dict[str, Solution] | None = None
        for minor in minors:
            self._stage(f"solving {listed(wanted.target.name for wanted in self._targets)} for Python {minor}")
            results = await self._solve(self._spec, self._targets, minor, thorough=True)
            solutions = {solution.request.target.name: solution for solution in _solved(results)}
            if len(solutions) == len(results):
                # An older Python with binaries beats a newer one that needs compiling, unless that one is locked.
                if minor in self._pinned_minors() or not any(solution.fallbacks for solution in solutions.values()):
                    return await self._settled(solutions), minors[: minors.index(minor)]
                compiling = compiling or solutions
            attempts[minor] = results
        if compiling:
            minor = next(iter(compiling.values())).request.python_minor
            return await self._settled(compiling), minors[: minors.index(minor)]
        raise await self._failure(attempts)

    async def _settled(self, solutions: dict[str, Solution]) -> dict[str, Solution]:
        solutions = {name: await self._with_second_choice(solution) for name, solution in solutions.items()}
        return await Alignment(self._spec, solutions, self._kept).run() if self._spec.align else solutions

    async def _with_tried_pins(self, solutions: dict[str, Solution], held: Held) -> Held:
        """An upgrade is offered for a pinned package only once it has been seen to move that package."""
        pinned = sorted({name for packages in held.values() for name, package in packages.items() if package.is_pinned})
        # A solve for each would take too long when there are many.
        for names in [[name] for name in pinned] if len(pinned) <= _MOST_SINGLE_UPGRADES else [pinned]:
            option, history = "--upgrade", self._history.upgrading(None)
            if len(names) == 1:
                option, history = f"--upgrade-package {names[0]}", self._history.upgrading(names[0])
            trial = Resolver(self._sources, self._spec, self._targets, self._kept, history, lambda text: None, False)
            try:
                upgraded = held_on_targets(self._spec, (await trial.solutions())[0])
            except LockgenError:
                continue  # Offline, say. The note stands without the offer.
            for target, name in product(solutions, names):
                before, after = held[target].get(name), upgraded[target].get(name)
                if before and before.is_pinned:
                    has_moved = not after or after.version != before.version
                    offer = replace(before, reason=f"{before.reason} ({option} releases it)")
                    held[target][name] = after if after and not has_moved else offer
        return held

    def _pinned_minors(self) -> set[str]:
        return {minor_of(pins.conda["python"].version) for pins in self._pins.values() if "python" in pins.conda}

    async def _with_second_choice(self, solution: Solution) -> Solution:
        pins = self._history.second_choice(solution)
        again = pins and await solve_target(self._sources, replace(solution.request, pins=pins, thorough=False))
        return again if isinstance(again, Solution) else solution

    async def _solve(self, spec: Spec, targets: Sequence[TargetSpec], minor: str, *, thorough: bool) -> list[Result]:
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
        minors = sorted(kept or common, key=numbers, reverse=True)
        # Packages of the `as-of` day were not written for a later Python, so those come last, the nearest first.
        later = [minor for minor in minors if spec.as_of and python_release_day(minor) > spec.as_of]
        minors = [*minors[len(later) :], *reversed(later)]
        return sorted(minors, key=lambda minor: minor not in pinned)

    async def _failure(self, attempts: dict[str, list[Result]]) -> NoSolutionError:
        from lockgen.solver.explain.failure import explain_conflicts, headlines

        self._stage("finding the cause")
        # The most promising Python solves the most targets, has the most entries as binaries, and is not the cause.
        most = max(len(_solved(results)) for results in attempts.values())
        explained: dict[str, list[Failure]] = {}
        for minor, results in sorted(attempts.items(), key=lambda attempt: -sum(map(_ready_entries, attempt[1]))):
            if len(_solved(results)) == most:
                conflicts = [result for result in results if isinstance(result, Conflict)]
                explained[minor] = await explain_conflicts(conflicts, _solved(results))
                if not any(failure.blames_python for failure in explained[minor]):
                    break
        minor = min(explained, key=lambda minor: sum(failure.blames_python for failure in explained[minor]))
        failures, solutions = explained[minor], _solved(attempts[minor])
        also_tried = [other for other in attempts if other != minor]
        *problems, last = headlines(failures, minor)
        closing = [f"Python {listed(also_tried)} failed too"] if also_tried else []
        if fine := [solution.request.target.name for solution in solutions]:
            closing.append(f"{listed(fine)} {'is' if len(fine) == 1 else 'are'} fine")
        last = Problem(last.message, (*last.details, *closing), await self._hints(minor, failures))
        error = NoSolutionError([*problems, last])
        error.solvable = tuple(fine)
        return error

    async def _hints(self, minor: str, failures: list[Failure]) -> tuple[str, ...]:
        from lockgen.solver.explain.failure import explain_conflicts
        from lockgen.solver.explain.fixes import find_fixes

        self._stage("looking for a change that solves")

        async def trial(spec: Spec, targets: Sequence[TargetSpec], minor: str) -> list[Solution] | None:
            results = await self._solve(spec, targets, minor, thorough=False)
            return _solved(results) if len(_solved(results)) == len(results) else None

        async def diagnose(spec: Spec, minor: str) -> Failure | None:
            for wanted in spec.targets:
                (result,) = await self._solve(spec, [wanted], minor, thorough=False)
                if isinstance(result, Conflict):
                    return (await explain_conflicts([result], []))[0]
                if not isinstance(result, Solution):
                    raise NoSolutionError(f"{wanted.target.name} has no Python {minor}")
            return None

        return tuple(await find_fixes(self._spec, minor, await self._every_minor(), failures, trial, diagnose))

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
