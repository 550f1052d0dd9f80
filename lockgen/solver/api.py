"""Runs one solve of a spec: it checks the arguments, opens the sources, and starts the event loop."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from packaging.utils import canonicalize_name

from lockgen.base.errors import InputError
from lockgen.base.wording import did_you_mean
from lockgen.lock.model import Lock, LockedTarget
from lockgen.solver.provider import Sources, solve_timeout
from lockgen.spec.model import Spec, TargetSpec

if TYPE_CHECKING:
    from lockgen.solver.explain.outcome import Resolution


@dataclass(frozen=True)
class SolveOptions:
    """Says how to solve a spec. `lockgen.solve` explains the fields."""

    previous: tuple[Lock, ...] = ()
    targets: Collection[str] = ()
    upgrade: bool = False
    upgrade_packages: Collection[str] = ()
    offline: bool = False
    refresh: bool = False
    progress: Callable[[str], None] = lambda text: None
    # The lock is about to be run, so no note needs to say that it may not run.
    prove: bool = False
    # An upgrade goes past the days of these entries, or with "*" past every day, since checks will follow.
    passed_days: frozenset[str] = frozenset()


def solve_spec(spec: Spec, options: SolveOptions) -> Resolution:
    """Solve the chosen targets of a spec, and run nothing."""
    chosen, locks = spec.select(options.targets), options.previous
    _check_upgrade_names(spec, locks, options.upgrade_packages)
    kept = _targets_left_alone(spec, chosen, locks)

    async def run() -> Resolution:
        progress = _Progress(options.progress)
        refresh = options.refresh or options.upgrade or bool(options.upgrade_packages)
        sources = Sources(spec, offline=options.offline, refresh=refresh, on_fetch=progress.count_fetch)
        async with sources, solve_timeout():
            progress.start_stage("reading the channels")
            await sources.warm_up(chosen, locks)
            # These are imported while rattler's threads read the channels.
            from lockgen.solver.history import History
            from lockgen.solver.resolver import Resolver

            history = History(
                spec, locks, options.upgrade_packages, upgrade=options.upgrade, passed_days=options.passed_days
            )
            resolver = Resolver(sources, spec, chosen, kept, history, progress.start_stage)
            return await resolver.resolve(will_be_proved=options.prove)

    return asyncio.run(run())


def _targets_left_alone(spec: Spec, chosen: Sequence[TargetSpec], locks: Sequence[Lock]) -> list[LockedTarget]:
    others = [wanted.target.name for wanted in spec.targets if wanted not in chosen]
    if others and len(locks) > 1:
        message = f"{spec.lock_path} has a merge conflict, which only a solve of every target can repair"
        raise InputError(message, hint="omit --target")
    return [locked for lock in locks if lock.by_lockgen for locked in lock.targets if locked.target.name in others]


def upgradable_names(spec: Spec, locks: Sequence[Lock]) -> set[str]:
    """Return the normalised names that `--upgrade-package` takes."""
    known: set[str] = {canonicalize_name(entry.name) for wanted in spec.targets for entry in wanted.entries}
    for lock in locks:
        for locked in lock.targets:
            for package in locked.packages:
                known.update(package.names, (wheel.name for wheel in package.build_requires))
    return known


def _check_upgrade_names(spec: Spec, locks: Sequence[Lock], names: Collection[str]) -> None:
    known = upgradable_names(spec, locks) if names else set()
    for name in names:
        if canonicalize_name(name) not in known:
            message = f'cannot upgrade "{name}": it is in neither the spec nor the lock'
            raise InputError(message, hint=did_you_mean(name, known))


class _Progress:
    def __init__(self, show: Callable[[str], None]) -> None:
        self._show = show
        self._stage = ""
        self._fetches = 0

    def start_stage(self, text: str) -> None:
        self._stage = text
        self._show(text)

    def count_fetch(self) -> None:
        self._fetches += 1
        self._show(f"{self._stage} ({self._fetches} listings and packages read)")
