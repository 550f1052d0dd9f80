"""The one way to ask how a slightly different spec would solve. Hints, `import` and `--prove` all use it.

An answer is a solution, or None if there is none. If the network, the disk or the clock gets in the way twice, the
answer is unavailable and SystemFault is raised, so that no caller can take a fault for a conflict.
"""

from __future__ import annotations

import asyncio
import contextlib
import datetime
from collections.abc import Awaitable, Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

from packaging.specifiers import SpecifierSet

from lockgen.base.errors import SystemFault
from lockgen.base.wording import counted
from lockgen.lock.model import Lock, LockedPackage, LockedTarget
from lockgen.solver.changes import Change, Kind, apply_changes
from lockgen.solver.engine.pythons import minors_of, python_builds
from lockgen.solver.engine.request import Pins, Request
from lockgen.solver.engine.rounds import Result, solve_target
from lockgen.solver.engine.solution import Solution
from lockgen.solver.engine.state import SolveState
from lockgen.solver.history import History
from lockgen.solver.locking import locked_target
from lockgen.solver.provider import Sources, solve_timeout
from lockgen.solver.versions import Bound, ListedVersion, Package, may_build, need_for, releases_of, versions_in
from lockgen.spec.model import Spec, TargetSpec
from lockgen.spec.targets import numbers

T = TypeVar("T")


@dataclass(frozen=True)
class Variant:
    """A spec with one Python, and whatever is to differ from it."""

    spec: Spec
    python: str
    changes: tuple[Change, ...] = ()
    bounds: tuple[Bound, ...] = ()
    # The packages to prefer, in place of those of the session's earlier locks.
    pins: tuple[LockedPackage, ...] | None = None
    # Without this, only the distributions that a change names may be compiled.
    may_compile: bool = True
    # This takes the place of the spec's `as-of`, and takes the pins back to it.
    as_of: datetime.datetime | None = None


class WhatIf:
    """A session that solves variants, and explains nothing. Its solves share what has been fetched.

    `pins` holds what earlier locks chose, by the name of the target.
    """

    def __init__(self, sources: Sources, pins: Mapping[str, Pins], runner: asyncio.Runner | None = None) -> None:
        self.sources = sources
        self._pins = pins
        self._runner = runner
        # This is told of each solve before it starts.
        self.progress: Callable[[str], None] = lambda text: None
        self._last_failed = ""
        # A solution takes megabytes, so the session remembers only whether there was one.
        self._is_solvable: dict[Hashable, bool] = {}
        # A search often wants the details of the answer that it has just had, so the latest is kept whole.
        self._latest: tuple[Request, Result] | None = None
        # For each package, the state of the latest solve that locked it.
        self._states: dict[Package, SolveState] = {}

    def wait(self, work: Awaitable[T]) -> T:
        """Return the result of any of the other methods, for a caller that runs no event loop."""

        async def within_the_timeout() -> T:
            async with solve_timeout():
                return await work

        assert self._runner
        return self._runner.run(within_the_timeout())

    async def minors_by_target(self, spec: Spec, targets: Sequence[TargetSpec]) -> list[set[str]]:
        """Return, for each target, the minor versions of Python that the channels have and the spec allows."""
        builds = await asyncio.gather(*(python_builds(self.sources, spec, wanted.target) for wanted in targets))
        return [minors_of(found, spec.python) for found in builds]

    async def minors(self, spec: Spec, targets: Sequence[TargetSpec] = (), *, any_python: bool = False) -> list[str]:
        """Return the minor versions of Python that these targets or all of them have, oldest first."""
        spec = replace(spec, python=SpecifierSet()) if any_python else spec
        return sorted(set.intersection(*await self.minors_by_target(spec, targets or spec.targets)), key=numbers)

    async def solve_one(self, variant: Variant, target: str, *, thorough: bool = False) -> Result:
        """Solve one target of a variant. A `thorough` solve is for the lock itself, and reports a fault at once."""
        request = replace(self._request(variant, target), thorough=thorough)
        if self._latest and self._latest[0] == request:
            return self._latest[1]
        changes = f", with {counted(len(variant.changes), 'change')}" if variant.changes else ""
        self.progress(f"solving {target} for Python {variant.python}{changes}")
        solve = partial(solve_target, self.sources, request)
        result = await (solve() if thorough else self._twice(solve))
        self._latest = None if thorough else (request, result)
        self._is_solvable[_key(request)] = isinstance(result, Solution)
        if not isinstance(result, Solution):
            self._last_failed = target
        return result

    async def solve(self, variant: Variant, only: Sequence[str] = ()) -> list[Solution] | None:
        """Return a solution for each of these targets or of all, or None as soon as one of them has none."""
        solutions = {}
        for target in self._likeliest_failure_first(variant, only):
            result = await self.solve_one(variant, target)
            if not isinstance(result, Solution):
                return None
            solutions[target] = result
        return [solutions[wanted.target.name] for wanted in variant.spec.select(only)]

    async def failing_target(self, variant: Variant, only: Sequence[str] = ()) -> str | None:
        """Return a target that has no solution, if there is one. No question is solved twice."""
        for target in self._likeliest_failure_first(variant, only):
            key = _key(self._request(variant, target))
            if key not in self._is_solvable:
                await self.solve_one(variant, target)
            if not self._is_solvable[key]:
                return target
        return None

    async def locked(self, variants: Sequence[Variant], target: str) -> LockedTarget | None:
        """Lock a target with the first of the variants that solves with no large build that is new."""
        for variant in variants:
            solution = await self.solve_one(variant, target)
            if isinstance(solution, Solution) and all(may_build(solution, name) for name in solution.fallbacks):
                locked = await self._twice(partial(locked_target, solution, self.sources))
                self._states.update(dict.fromkeys(versions_in(locked), solution.state))
                return locked
        return None

    async def releases(self, package: Package) -> list[ListedVersion]:
        """List the releases that the spec allows of a package that this session has locked."""
        state = self._states.get(package)
        return await self._twice(partial(releases_of, state, package)) if state else []

    async def _twice(self, work: Callable[[], Awaitable[T]]) -> T:
        try:
            return await work()
        except SystemFault:
            self.sources.forget_failures()
            return await work()

    def _request(self, variant: Variant, target: str) -> Request:
        spec = apply_changes(variant.spec, variant.changes)
        (wanted,) = spec.select([target])
        pins = self._pins.get(target, Pins()) if variant.pins is None else Pins.of(variant.pins)
        if variant.as_of:
            spec, pins = replace(spec, as_of=variant.as_of), replace(pins, has_new_as_of=True)
        named = frozenset(change.subject for change in variant.changes if change.kind is Kind.COMPILE)
        bounds = tuple(map(need_for, variant.bounds))
        return Request(spec, wanted, variant.python, pins, bounds, compilable=None if variant.may_compile else named)

    def _likeliest_failure_first(self, variant: Variant, only: Sequence[str]) -> list[str]:
        names = (wanted.target.name for wanted in variant.spec.select(only))
        return sorted(names, key=lambda name: name != self._last_failed)


def _key(request: Request) -> Hashable:
    """Return all that decides whether a request has a solution. Pins are only preferences."""
    spec, wanted = request.spec, request.wanted
    settings = spec.constraints, spec.overrides, spec.python, spec.exclude_newer, spec.as_of, spec.allow_build
    rules = tuple(rule.id for rule in spec.rules)
    return wanted.target, wanted.entries, request.python_minor, request.imposed, request.compilable, settings, rules


@contextlib.contextmanager
def what_if(spec: Spec, *, offline: bool = False, pins_from: Sequence[Lock] = ()) -> Iterator[WhatIf]:
    """Open a session, outside any event loop, for every spec that has this one's channels and indexes."""
    with asyncio.Runner() as runner:
        sources = Sources(spec, offline=offline)
        try:
            runner.run(sources.warm_up(spec.targets, pins_from))
            yield WhatIf(sources, History(spec, pins_from).pins_by_target(), runner)
        finally:
            runner.run(sources.__aexit__())
