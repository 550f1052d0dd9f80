"""The wheels that build a package from its source."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import replace

from packaging.specifiers import SpecifierSet

from lockgen.lock.model import BuildRequirement, LockedPackage
from lockgen.solver.needs import Need
from lockgen.solver.request import Pins, Request
from lockgen.solver.solution import Solution
from lockgen.sources.hub import Sources
from lockgen.spec.model import TargetSpec


async def build_environment(
    solve: Callable[[Sources, Request], Awaitable[object]],
    sources: Sources,
    request: Request,
    name: str,
    needs: list[Need],
    python: str,
) -> tuple[BuildRequirement, ...] | None:
    """A solve of its own, apart from the environment's, or None if it fails."""
    earlier = request.pins.distributions.get(name)
    pinned = {
        each.name: LockedPackage(each.name, each.version, "pip", each.url, each.sha256)
        for each in (earlier.build_requires if earlier else ())
        if each.name not in request.pins.released
    }
    imposed = tuple(replace(need, pythons=None) for need in needs if python in (need.pythons or [python]))
    own = Request(
        replace(request.spec, constraints=(), overrides=(), exclude=frozenset(), python=SpecifierSet()),
        TargetSpec(replace(request.target, metal=False, require_gpu=False)),
        request.python_minor,
        Pins(distributions=pinned),
        imposed=imposed,
        build_python=python,
        thorough=False,
    )
    # Most sdists ask for the same tools, and each round asks again. A trial of a fix may differ in the spec.
    settings = own.spec.exclude_newer, *(rule.id for rule in own.spec.rules), own.spec.allow_build
    key = ("build", own.target, python, imposed, *(each.url for each in pinned.values()), settings)
    result = await sources.once(key, lambda: solve(sources, own))
    if not isinstance(result, Solution):
        return None
    wheels = [(each, wheel, wheel.file) for each, wheel in sorted(result.chosen.items()) if wheel.file]
    return tuple(
        [
            BuildRequirement(each, str(wheel.version), file.url, await sources.sha256(file))
            for each, wheel, file in wheels
        ]
    )
