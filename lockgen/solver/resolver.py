"""Solves all targets of a spec: it chooses the Python, aligns the targets, checks the lock, and explains a failure."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import TYPE_CHECKING

from lockgen.base.errors import CheckError, LockgenError, NoSolutionError, Problem
from lockgen.base.wording import Note, listed
from lockgen.lock.model import Lock, LockedTarget
from lockgen.project.freshness import target_staleness
from lockgen.project.records import carry_over
from lockgen.solver.alignment import Alignment
from lockgen.solver.engine.dates import python_release_day
from lockgen.solver.engine.rounds import Result, solve_target
from lockgen.solver.engine.solution import Conflict, Solution
from lockgen.solver.explain.doubt import doubt_about
from lockgen.solver.explain.notes import merge_notes
from lockgen.solver.explain.outcome import Held, Resolution, held_on_targets, make_resolution
from lockgen.solver.history import History
from lockgen.solver.locking import locked_target
from lockgen.solver.provider import Sources
from lockgen.solver.python_choice import Shortfall, shortfall_of
from lockgen.solver.what_if import Variant, WhatIf
from lockgen.spec.interpreter import minor_of
from lockgen.spec.model import Spec, TargetSpec
from lockgen.spec.targets import numbers

if TYPE_CHECKING:
    from lockgen.solver.explain.failure import Failure

# If more packages than this are held by their pins, one solve tries to upgrade them all.
_MOST_SINGLE_UPGRADES = 2


class Resolver:
    """Solves `targets` of a spec. The `kept` targets stay as they are locked, and `stage` reports progress."""

    def __init__(
        self,
        sources: Sources,
        spec: Spec,
        targets: Sequence[TargetSpec],
        kept: list[LockedTarget],
        history: History,
        stage: Callable[[str], None] = lambda text: None,
    ) -> None:
        self._sources = sources
        self._spec = spec
        self._targets = targets
        self._kept = kept
        self._history = history
        self._stage = stage
        pins = history.pins_by_target()
        self._session = WhatIf(sources, pins)
        pythons = [each.conda["python"] for each in pins.values() if "python" in each.conda]
        self._pinned_minors = {minor_of(python.version) for python in pythons}

    async def resolve(self, *, will_be_proved: bool) -> Resolution:
        """Return the lock with its notes, or raise NoSolutionError."""
        solutions, passed_over = await self.solve()
        lock = await self._checked_lock(solutions.values())
        held = await self._offer_upgrades(held_on_targets(self._spec, solutions))
        notes = []
        if passed_over:
            text = f"Python {listed(passed_over)} did not solve on every target, or suited the entries less well"
            notes.append(Note("note", text, about=frozenset(["python"])))
        resolution = make_resolution(self._spec, lock, solutions, held, self._history.earlier_locks, notes)
        doubts = [] if will_be_proved else doubt_about(self._spec, lock, solutions)
        return replace(resolution, notes=merge_notes([*resolution.notes, *doubts]))

    async def solve(self) -> tuple[dict[str, Solution], list[str]]:
        """Return the solution of each target, and the Pythons that were passed over. Raise NoSolutionError if none."""
        minors = await self._minors_to_try()
        attempts: dict[str, list[Result]] = {}
        shortfalls: dict[str, Shortfall] = {}
        names = [wanted.target.name for wanted in self._targets]
        for minor in minors:
            self._stage(f"solving {listed(names)} for Python {minor}")
            solve = partial(self._session.solve_one, Variant(self._spec, minor), thorough=True)
            first: dict[str, Result] = {}
            if shortfalls and len(names) > 1:
                # Another Python is worth the other targets' solves only if it helps the target that does worst.
                best = _solutions_in(attempts[min(shortfalls, key=shortfalls.__getitem__)])
                worst = max(best, key=lambda solution: shortfall_of([solution]))
                result = first[worst.request.target.name] = await solve(worst.request.target.name)
                if not isinstance(result, Solution):
                    continue
                before, now = shortfall_of([worst]), shortfall_of([result])
                if now[:2] > before[:2] and not now.needs_compiler:
                    break
                if now >= before:
                    continue
            others = [name for name in names if name not in first]
            first.update(zip(others, await asyncio.gather(*map(solve, others)), strict=True))
            attempts[minor] = [first[name] for name in names]
            solutions = _solutions_in(attempts[minor])
            if len(solutions) == len(self._targets):
                shortfall = Shortfall() if minor in self._pinned_minors or len(minors) == 1 else shortfall_of(solutions)
                # Once the entries do worse than before, still older Pythons would not have them either.
                is_worse = any(not other.needs_compiler and other[:2] < shortfall[:2] for other in shortfalls.values())
                shortfalls[minor] = shortfall
                if not any(shortfall) or (is_worse and not shortfall.needs_compiler):
                    break
        if not shortfalls:
            raise await self._failure(attempts)
        minor = min(shortfalls, key=shortfalls.__getitem__)
        by_target = {
            solution.request.target.name: await self._with_second_choice(solution)
            for solution in _solutions_in(attempts[minor])
        }
        if self._spec.align:
            by_target = await Alignment(self._spec, by_target, self._kept).run()
        return by_target, minors[: minors.index(minor)]

    async def _minors_to_try(self) -> list[str]:
        """Return the Pythons that the spec allows: the locked one first, and then from the newest down."""
        spec = self._spec
        available = await self._session.minors_by_target(spec, self._targets)
        common = set.intersection(*available)
        if not common:
            raise await self._no_python(available)
        kept = {minor_of(locked.python) for locked in self._kept if locked.python} & common
        minors = sorted(kept or common, key=numbers, reverse=True)
        # Packages of the `as-of` day were not written for a later Python, so those come last, the nearest first.
        later = [minor for minor in minors if spec.as_of and python_release_day(minor) > spec.as_of]
        minors = [*minors[len(later) :], *reversed(later)]
        return sorted(minors, key=lambda minor: minor not in self._pinned_minors)

    async def _with_second_choice(self, solution: Solution) -> Solution:
        pins = self._history.second_choice(solution)
        again = pins and await solve_target(self._sources, replace(solution.request, pins=pins, thorough=False))
        return again if isinstance(again, Solution) else solution

    async def _checked_lock(self, solutions: Collection[Solution]) -> Lock:
        self._stage("checking the result")
        spec, earlier = self._spec, self._history.earlier_locks
        solved = await asyncio.gather(*(locked_target(solution, self._sources, earlier) for solution in solutions))
        for solution, locked in zip(solutions, solved, strict=True):
            faults = target_staleness(spec, solution.request.wanted, locked)
            if faults:
                message = f"the result for {locked.target.name} failed lockgen's own check, so nothing was written"
                hint = "this is a bug in lockgen; please report it"
                raise CheckError([Problem(message, tuple(faults[:10]), (hint,))])
        targets = sorted([*self._kept, *solved], key=lambda locked: locked.target.name)
        lock = Lock(spec.name, spec.path.name, spec.channels, tuple(targets), environment=spec.environment)
        return carry_over(spec, lock, earlier)

    async def _offer_upgrades(self, held: Held) -> Held:
        """Try upgrading the packages that only their pins seem to hold, and name the option where it moves one."""
        pinned = sorted({name for packages in held.values() for name, package in packages.items() if package.is_pinned})
        for names in [[name] for name in pinned] if len(pinned) <= _MOST_SINGLE_UPGRADES else [pinned]:
            option, history = "--upgrade", self._history.upgrading(None)
            if len(names) == 1:
                option, history = f"--upgrade-package {names[0]}", self._history.upgrading(names[0])
            try:
                solutions, _ = await Resolver(self._sources, self._spec, self._targets, self._kept, history).solve()
            except LockgenError:
                continue  # This happens offline, for example. The note then stands without the offer.
            upgraded = held_on_targets(self._spec, solutions)
            for target, name in product(held, names):
                before, after = held[target].get(name), upgraded[target].get(name)
                if before is None or not before.is_pinned:
                    continue
                if after and after.version == before.version:
                    held[target][name] = after
                else:
                    held[target][name] = replace(before, reason=f"{before.reason} ({option} releases it)")
        return held

    async def _no_python(self, available: list[set[str]]) -> NoSolutionError:
        spec = self._spec
        lacking = [wanted.target.name for wanted, minors in zip(self._targets, available, strict=True) if not minors]
        where = listed(lacking) if lacking else "all of the targets at once"
        problem = Problem(f"{spec.python_origin}: the channels have no Python {spec.python} for {where}")
        others = await self._session.minors(spec, self._targets, any_python=True)
        if others:
            details = (f"on every target they have Python {listed(others)}",)
            problem = Problem(problem.message, details, await self._hints({others[-1]: []}, []))
        return NoSolutionError([problem])

    async def _failure(self, attempts: dict[str, list[Result]]) -> NoSolutionError:
        from lockgen.solver.explain.failure import problems_of

        self._stage("finding the cause")
        minor, failures = await _explain_most_promising(attempts)
        others = [other for other in attempts if other != minor]
        solved = {each: [one.request.target.name for one in _solutions_in(attempts[each])] for each in (minor, *others)}
        fine = solved[minor]
        closing = [f"Python {listed(others)} failed too"] if others else []
        if fine:
            closing.append(f"{listed(fine)} {'is' if len(fine) == 1 else 'are'} fine")
        *problems, last = problems_of(failures, minor)
        hints = await self._hints(solved, failures)
        error = NoSolutionError([*problems, Problem(last.message, (*last.details, *closing), hints)])
        error.solvable = tuple(fine)
        return error

    async def _hints(self, solved: dict[str, list[str]], failures: list[Failure]) -> tuple[str, ...]:
        from lockgen.solver.hints import HintSearch

        self._stage("looking for a change that solves")
        available = await self._session.minors(self._spec, self._targets, any_python=True)
        return tuple(await HintSearch(self._session, self._spec, solved, available, failures).run())


def _solutions_in(results: list[Result]) -> list[Solution]:
    return [result for result in results if isinstance(result, Solution)]


async def _explain_most_promising(attempts: dict[str, list[Result]]) -> tuple[str, list[Failure]]:
    """Explain the Python that solves the most targets, has binaries of the most entries, and is not itself to blame."""
    from lockgen.solver.explain.failure import explain_conflicts

    most_solved = max(len(_solutions_in(results)) for results in attempts.values())
    explained: dict[str, list[Failure]] = {}
    for minor in sorted(attempts, key=lambda minor: -sum(map(_entries_with_a_binary, attempts[minor]))):
        solutions = _solutions_in(attempts[minor])
        if len(solutions) == most_solved:
            conflicts = [result for result in attempts[minor] if isinstance(result, Conflict)]
            explained[minor] = await explain_conflicts(conflicts, solutions)
            if not any(failure.blames_python for failure in explained[minor]):
                break
    return min(explained.items(), key=lambda pair: sum(failure.blames_python for failure in pair[1]))


def _entries_with_a_binary(result: Result) -> int:
    """Count the entries of a failed target that have a wheel or a conda package within their bounds."""
    if not isinstance(result, Conflict):
        return 0
    state, count = result.graph.state, 0
    for name, project in state.projects.items():
        if state.root_needs(name):
            allowed = project.ranking.candidates_in(state.root_mask(project))
            count += any(candidate.kind in ("wheel", "conda") for candidate in allowed)
    return count
