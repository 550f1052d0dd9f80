"""One solve of a spec: its arguments, its event loop and its time limit."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from packaging.utils import canonicalize_name

from lockgen.base.errors import InputError
from lockgen.base.settings import solve_seconds, solve_timeout_error
from lockgen.base.wording import did_you_mean
from lockgen.lock.model import Lock, LockedTarget
from lockgen.solver.provider import Sources
from lockgen.spec.model import Spec, TargetSpec

if TYPE_CHECKING:
    from lockgen.solver.explain.outcome import Resolution


@dataclass(frozen=True)
class SolveOptions:
    """How to solve a spec. `lockgen.solve` explains the fields."""

    previous: tuple[Lock, ...] = ()
    targets: Collection[str] = ()
    upgrade: bool = False
    upgrade_packages: Collection[str] = ()
    offline: bool = False
    refresh: bool = False
    progress: Callable[[str], None] = lambda text: None
    # The lock is about to be run, so no note needs to say that it may not run.
    prove: bool = False


def solve_spec(spec: Spec, options: SolveOptions) -> Resolution:
    """Solve the chosen targets of a spec, and run nothing."""
    chosen = spec.select(options.targets)
    locks, upgrade, upgrade_packages = list(options.previous), options.upgrade, options.upgrade_packages
    _check_upgrade_names(spec, locks, upgrade_packages)
    kept = _kept(spec, chosen, locks)

    async def run() -> Resolution:
        status = _Status(options.progress)
        fresh = options.refresh or upgrade or bool(upgrade_packages)
        async with Sources(spec, offline=options.offline, refresh=fresh, on_fetch=status.count) as sources:
            try:
                async with asyncio.timeout(solve_seconds()):
                    status.stage("reading the channels")
                    await sources.warm_up(chosen, locks)
                    # Imported while rattler's threads read the channels.
                    from lockgen.solver.history import History
                    from lockgen.solver.resolver import Resolver

                    history = History(locks, upgrade_packages, upgrade=upgrade, conda_first=spec.conda_first)
                    return await Resolver(sources, spec, chosen, kept, history, status.stage, not options.prove).run()
            except TimeoutError:
                raise solve_timeout_error() from None

    return asyncio.run(run())


def _kept(spec: Spec, chosen: Sequence[TargetSpec], locks: list[Lock]) -> list[LockedTarget]:
    """The entries of the targets that this run leaves alone."""
    others = [wanted.target.name for wanted in spec.targets if wanted not in chosen]
    if others and len(locks) > 1:
        raise InputError(
            f"{spec.lock_path} has a merge conflict, and mending it takes every target", hint="omit --target"
        )
    return [locked for lock in locks if lock.by_lockgen for locked in lock.targets if locked.target.name in others]


def _check_upgrade_names(spec: Spec, locks: list[Lock], names: Collection[str]) -> None:
    packages = [package for lock in locks for locked in lock.targets for package in locked.packages]
    known = {
        name for package in packages for name in (*package.names, *(wheel.name for wheel in package.build_requires))
    }
    for wanted in spec.targets:
        known.update(entry.name for entry in wanted.python_entries)
        known.update(canonicalize_name(entry.name) for entry in wanted.conda_entries)
    for name in names:
        if canonicalize_name(name) not in known:
            raise InputError(
                f'cannot upgrade "{name}": it is in neither the spec nor the lock',
                hint=did_you_mean(name, known),
            )


class _Status:
    def __init__(self, show: Callable[[str], None]) -> None:
        self._show = show
        self._stage = ""
        self._lookups = 0

    def stage(self, text: str) -> None:
        self._stage = text
        self._show(text)

    def count(self) -> None:
        self._lookups += 1
        self._show(f"{self._stage} ({self._lookups} listings and packages read)")
