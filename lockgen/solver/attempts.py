"""Solves the targets of a spec, or of changed copies of it, for one Python at a time.

All attempts share one set of sources, so each listing and each package's metadata is fetched once.
"""

from __future__ import annotations

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import replace

from packaging.specifiers import SpecifierSet

from lockgen.solver.engine.pythons import minors_of, python_builds
from lockgen.solver.engine.request import Pins, Request
from lockgen.solver.engine.rounds import Result, solve_target
from lockgen.solver.engine.solution import Solution
from lockgen.solver.provider import Sources
from lockgen.spec.model import Spec, TargetSpec
from lockgen.spec.targets import numbers


class Attempts:
    """Runs the engine on targets. `pins` holds what earlier locks chose, by the name of the target."""

    def __init__(self, sources: Sources, pins: Mapping[str, Pins]) -> None:
        self._sources = sources
        self._pins = pins
        self._last_failed = ""

    async def minors_by_target(self, spec: Spec, targets: Sequence[TargetSpec]) -> list[set[str]]:
        """Return, for each target, the minor versions of Python that the channels have and the spec allows."""
        builds = await asyncio.gather(*(python_builds(self._sources, spec, wanted.target) for wanted in targets))
        return [minors_of(found, spec.python) for found in builds]

    async def every_minor(self, spec: Spec, targets: Sequence[TargetSpec]) -> list[str]:
        """Return the minor versions of Python that all of the targets have, oldest first, whatever the spec allows."""
        by_target = await self.minors_by_target(replace(spec, python=SpecifierSet()), targets)
        return sorted(set.intersection(*by_target), key=numbers)

    async def solve_one(
        self,
        spec: Spec,
        wanted: TargetSpec,
        minor: str,
        *,
        thorough: bool = False,
        compilable: frozenset[str] | None = None,
    ) -> Result:
        """Solve one target. `Request` explains the options."""
        pins = self._pins.get(wanted.target.name, Pins())
        request = Request(spec, wanted, minor, pins, thorough=thorough, compilable=compilable)
        result = await solve_target(self._sources, request)
        if not isinstance(result, Solution):
            self._last_failed = wanted.target.name
        return result

    def likeliest_failure_first(self, targets: Sequence[TargetSpec]) -> list[TargetSpec]:
        """Return the targets, beginning with the one that failed last."""
        return sorted(targets, key=lambda wanted: wanted.target.name != self._last_failed)

    async def solve_all(
        self, spec: Spec, targets: Sequence[TargetSpec], minor: str, compilable: frozenset[str] | None = None
    ) -> list[Solution] | None:
        """Return a solution for each target, or None as soon as one of them fails."""
        solutions = {}
        for wanted in self.likeliest_failure_first(targets):
            result = await self.solve_one(spec, wanted, minor, compilable=compilable)
            if not isinstance(result, Solution):
                return None
            solutions[wanted.target.name] = result
        return [solutions[wanted.target.name] for wanted in targets]
