"""Finds the hints for a spec that has no solution. A change is offered only after it has been seen to solve."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator, Hashable, Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest

from packaging.specifiers import SpecifierSet

from lockgen.base.errors import LockgenError
from lockgen.base.settings import number_setting
from lockgen.base.wording import listed
from lockgen.solver import changes as edits
from lockgen.solver.changes import Change, Kind, apply_changes
from lockgen.solver.engine import Solution
from lockgen.solver.explain.failure import Failure
from lockgen.solver.relax import Relaxation, Relaxer, RelaxPolicy
from lockgen.solver.what_if import Variant, WhatIf
from lockgen.spec.model import CondaEntry, Spec
from lockgen.spec.targets import numbers

_MOST_HINTS = 4


class HintSearch:
    """Looks for changes to a spec that failed, and prefers those that keep all that the spec asks for.

    `solved` has the targets that did solve for each Python in the spec's range, beginning with the Python that
    `failures` are about. `available` are all the Pythons that the targets have.
    """

    def __init__(
        self,
        session: WhatIf,
        spec: Spec,
        solved: dict[str, list[str]],
        available: list[str],
        failures: list[Failure],
    ) -> None:
        self._session = session
        self._spec = spec
        self._solved = solved
        self._allowed = list(solved)
        self._python = self._allowed[0]
        self._other_pythons = edits.python_changes(spec, self._python, available)
        self._failures = failures
        self._relaxer = Relaxer(session, spec, RelaxPolicy())
        self._seconds = number_setting("LOCKGEN_HINT_SECONDS", 60)
        self._clock = asyncio.get_running_loop().time
        self._deadline = self._clock() + self._seconds
        # Changes with the same key are alternatives, and the first that works is enough.
        self._hints: dict[Hashable, str] = {}
        self._keeps_the_gpu = False

    async def run(self) -> list[str]:
        """Return the hints, the mildest first."""
        singles = self._single_changes()
        for change in singles:
            has_enough = len(self._hints) >= _MOST_HINTS + len(self._failures) - 1
            # The second half of the time is kept for combinations of changes.
            if has_enough or self._deadline - self._clock() <= self._seconds / 2:
                break
            if _alternative_key(change) not in self._hints:
                async with self._time_limit(1 / 3):
                    await self._try_single(change, singles)
        if self._failures and self._seconds and not self._keeps_the_gpu:
            await self._try_several(singles)
        return [*self._allow_build_hints(), *dict.fromkeys(self._hints.values())]

    @contextlib.asynccontextmanager
    async def _time_limit(self, share: float) -> AsyncIterator[None]:
        """End a step after this share of the time that is left, or when a source fails. The error stands without it."""
        with contextlib.suppress(TimeoutError, LockgenError):
            async with asyncio.timeout(share * (self._deadline - self._clock())):
                yield

    def _allow_build_hints(self) -> list[str]:
        """This is the one hint that is not tried first, since trying it would run the package's code."""
        names = sorted({name for failure in self._failures for name in failure.needs_allow_build})
        return [
            f'allow-build = ["{name}"] lets lockgen run the build code of {name}, if you trust it' for name in names
        ]

    def _single_changes(self) -> list[Change]:
        """Return the changes for each failure in turn, so that every failing target gets a share of the time."""
        by_failure = [list(self._changes_for(failure)) for failure in self._failures] or [self._other_pythons]
        interleaved = [change for row in zip_longest(*by_failure) for change in row if change]
        return list({replace(change, targets=()): change for change in interleaved}.values())

    def _changes_for(self, failure: Failure) -> Iterator[Change]:
        spec = self._spec
        yield from edits.target_changes(failure)
        for entry in failure.entries:
            only = (failure.target.name,) if entry.per_target else ()
            yield from (replace(change, targets=only) for change in edits.entry_changes(spec, entry, failure))
        for name, version in failure.prereleases.items():
            yield edits.prerelease_change(name, version, failure)
        yield from (edits.rule_change(spec, rule) for rule in failure.rules if rule.optional or rule.learnt)
        yield from self._other_pythons
        for name, notice in failure.opt_in_recipes.items():
            yield edits.allow_build_change(name, notice, failure.target.name)
        yield from edits.date_changes(spec)

    async def _solve(self, changes: Sequence[Change], only: Sequence[str] = ()) -> list[Solution] | None:
        # A solve from the cache never waits, and a timeout can only strike while something waits.
        await asyncio.sleep(0)
        minor = next((str(change.value) for change in changes if change.kind is Kind.PYTHON), self._python)
        return await self._session.solve(Variant(self._spec, minor, tuple(changes)), only)

    async def _try_single(self, change: Change, singles: list[Change]) -> None:
        solutions = await self._solve([change], change.targets)
        if not solutions:
            return
        key = _alternative_key(change)
        self._hints[key] = _solves(change.text, change.targets, solutions, change)
        self._keeps_the_gpu |= change.kind is not Kind.NO_GPU
        if change.kind is Kind.BOUND and not change.targets:
            loose = Relaxation(apply_changes(self._spec, [change]), self._python, (change,), tuple(solutions))
            nearest = await self._relaxer.with_nearest_releases(loose)
            if nearest is not loose:
                self._hints[key] = _solves(nearest.changes[0].text, (), nearest.solutions)
        elif change.subject == "macos":
            # Every Mac that runs 14.0 can run 14.4, so such an update is worth naming if it gets newer packages.
            for update in singles:
                if _alternative_key(update) == key and _is_update(str(update.value), str(change.value)):
                    updated = await self._solve([update], update.targets)
                    if updated and _has_newer_entries(updated[0], solutions[0]):
                        solutions = updated
                        self._hints[key] = _solves(update.text, update.targets, updated)

    async def _try_several(self, singles: list[Change]) -> None:
        """Combine changes. A hint that drops a package comes last, and only if nothing keeps them all."""
        async with self._time_limit(1 / 3):
            await self._try_fewer_targets()
        async with self._time_limit(2 / 3):
            await self._relaxer.cheapest(self._allowed)
        best = self._relaxer.best
        if best is None or best.drops_a_package:
            async with self._time_limit(1 / 3):
                if await self._try_with_other_pythons(singles):
                    return
            if self._hints.keys() - {"targets"}:
                return
            async with self._time_limit(1 / 3):
                if await self._try_leaving_out():
                    return
            async with self._time_limit(2 / 3):
                best = await self._relax_for_other_pythons(best)
        # That a spec solves without the one package that fails is no news.
        if best is None or (len(best.changes) == 1 and best.cost.dropped_everywhere):
            return
        async with self._time_limit(1):
            best = await self._relaxer.with_nearest_releases(best)
        self._hints["several"] = self._describe(best)

    async def _try_with_other_pythons(self, singles: list[Change]) -> bool:
        for python in self._other_pythons:
            for change in singles:
                if change.kind not in (Kind.PYTHON, Kind.NO_GPU) and (solutions := await self._solve([change, python])):
                    self._hints["pair"] = _solves(f"{python.text} together with {change.text}", (), solutions, change)
                    return True
        return False

    async def _relax_for_other_pythons(self, best: Relaxation | None) -> Relaxation | None:
        """Return a result for a Python outside the spec's range if it drops fewer packages, and otherwise `best`."""
        relaxer = Relaxer(self._session, replace(self._spec, python=SpecifierSet()), RelaxPolicy())
        other = await relaxer.cheapest([str(change.value) for change in self._other_pythons])
        if other is None or (best and best.cost[:2] <= other.cost[:2]):
            return best
        python = next(change for change in self._other_pythons if change.value == other.python)
        return replace(other, changes=(python, *other.changes))

    async def _try_fewer_targets(self) -> None:
        """Find the Python with which the most targets solve as they are, unless the error has said that already."""
        if len(self._spec.targets) == 1:
            return
        solved = dict(self._solved)
        if not any(solved.values()):
            for python in self._other_pythons:
                names = [wanted.target.name for wanted in self._spec.targets]
                solved[str(python.value)] = [name for name in names if await self._solve([python], [name])]
        minor = max(solved, key=lambda minor: len(solved[minor]))
        if solved[minor] and self._allowed != [minor]:
            where = listed(solved[minor])
            self._hints["targets"] = f'python = "{minor}" solves on {where} alone, with every entry as it is'

    async def _try_leaving_out(self) -> bool:
        """Offer to keep an entry only on the targets that did not fail."""
        failing = tuple(failure.target.name for failure in self._failures)
        if len(failing) == len(self._spec.targets):
            return False
        for entry in dict.fromkeys(entry for failure in self._failures for entry in failure.entries):
            if entry.per_target or entry in self._spec.constraints:
                continue
            if solutions := await self._solve([edits.drop_change(entry)], failing):
                text = f"moving {entry.name} ({entry.origin}) into the tables of the other targets"
                self._hints["leave out"] = _solves(text, failing, solutions)
                return True
        return False

    def _describe(self, relaxation: Relaxation) -> str:
        names_python = any(change.kind is Kind.PYTHON for change in relaxation.changes)
        where = "every target"
        if len(self._allowed) > 1 and not names_python:
            where += f" with Python {relaxation.python}"
        texts = [change.text for change in relaxation.changes]
        building = _building(relaxation.solutions)
        if len(texts) == 1:
            return f"{texts[0]} solves on {where}{building}"
        return f"these changes together solve on {where}{building}: {'; '.join(texts)}"


def _alternative_key(change: Change) -> Hashable:
    if change.entry and change.kind not in (Kind.TWIN, Kind.PRERELEASE):
        return change.entry
    if change.kind in (Kind.SYSTEM, Kind.DRIVER, Kind.NO_GPU, Kind.RULE):
        return change.targets, change.subject
    return change.subject if change.kind is Kind.DATE else change.kind


def _is_update(version: str, of: str) -> bool:
    return numbers(version)[0] == numbers(of)[0] and numbers(version) > numbers(of)


def _has_newer_entries(solution: Solution, than: Solution) -> bool:
    for name in solution.view.requested_distributions:
        new, old = solution.version_of(name), than.version_of(name)
        if new and old and new > old:
            return True
    return False


def _solves(text: str, targets: Sequence[str], solutions: Sequence[Solution], change: Change | None = None) -> str:
    """Word a hint. If `change` loosens an entry, the hint names the version that the entry then gets."""
    hint = f"{text} solves on {listed(targets) if targets else 'every target'}"
    entry = change.entry if change and change.kind not in (Kind.TWIN, Kind.PRERELEASE) else None
    if entry:
        if isinstance(entry, CondaEntry):
            found = {solution.conda[entry.name].version for solution in solutions if entry.name in solution.conda}
        else:
            found = {str(solution.version_of(entry.name)) for solution in solutions if solution.version_of(entry.name)}
        if found:
            hint += f", with {entry.name} {listed(sorted(found), 'or')}"
    return hint + _building(solutions)


def _building(solutions: Sequence[Solution]) -> str:
    built = sorted({name for solution in solutions for name in solution.fallbacks})
    return f", by building {listed(built)}" if built else ""
