"""This module has the public `solve`, and decides whether the `solve` command needs to solve at all.

The solver is imported only once it is needed, because loading it takes longer than finding a lock current.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from lockgen.base.errors import InputError, Problem
from lockgen.base.wording import Note, command_line
from lockgen.lock.model import Lock
from lockgen.lock.write import stored_contents, write_lock_with
from lockgen.project.freshness import Purpose, earlier_locks, foreign_packages, stale_reasons

if TYPE_CHECKING:
    from lockgen.solver.explain.outcome import Resolution
    from lockgen.spec.model import Spec


def solve(
    spec: Spec,
    *,
    previous: Lock | Sequence[Lock] | None = None,
    targets: Collection[str] = (),
    upgrade: bool = False,
    upgrade_packages: Collection[str] = (),
    offline: bool = False,
    refresh: bool = False,
    progress: Callable[[str], None] = lambda text: None,
    prove: bool = False,
) -> Resolution:
    """Solve a spec, even if `previous` already satisfies it, and write nothing.

    The versions in `previous` are preferred unless they are upgraded. It may be several locks, such as the sides of a
    merge. With `targets`, the other targets keep what they have in `previous`.
    With `prove`, the result is installed, its checks are run, and a failure is repaired with other versions.
    The resolution then has a `proof`, and `write_lock` also writes the rules that were learnt.
    Raises NoSolutionError, InputError, SystemFault or, if a proof fails, CheckError.
    """
    from lockgen.solver.api import SolveOptions, solve_spec

    locks = (previous,) if isinstance(previous, Lock) else tuple(previous or ())
    options = SolveOptions(locks, targets, upgrade, upgrade_packages, offline, refresh, progress, prove)

    def run() -> Resolution:
        if not prove:
            return solve_spec(spec, options)
        from lockgen.prove import proof

        return proof.prove(spec, options)

    resolution = _outside_event_loop(run)
    _require_known_addresses(spec, resolution.lock, targets)
    return replace(resolution, notes=(*resolution.notes, *_notes_on_dropped_proofs(spec, locks, resolution.lock)))


@dataclass(frozen=True)
class LockUpdate:
    """This is what `update_lock` did."""

    # The spec's lock as it was: one lock, both sides of a merge conflict, or none.
    earlier: list[Lock]
    # This is None if the earlier lock was current, so that nothing was solved.
    resolution: Resolution | None
    # The lock's files. There are none in a dry run.
    files: list[Path]


def update_lock(
    spec: Spec,
    *,
    targets: Collection[str] = (),
    upgrade: bool = False,
    upgrade_packages: Collection[str] = (),
    offline: bool = False,
    refresh: bool = False,
    prove: bool = False,
    dry_run: bool = False,
    wants_resolution: bool = False,
    while_solving: Callable[[], AbstractContextManager[Callable[[str], None]]],
) -> LockUpdate:
    """Bring the lock beside a spec up to date, and skip the solve if it has nothing to do.

    With `wants_resolution` it is never skipped, because the caller shows notes or sizes that only a solve gives.
    `while_solving` is entered around a solve, and yields the function that shows progress.
    """
    spec.select(targets)  # An unknown target is an error even if nothing is solved.
    stored = stored_contents(spec)
    earlier = earlier_locks(spec, replacing=upgrade and not targets)
    must_solve = wants_resolution or refresh or prove or upgrade or upgrade_packages or len(earlier) != 1
    resolution = None
    if must_solve or stale_reasons(spec, earlier[0], Purpose.SOLVE):
        with while_solving() as progress:
            resolution = solve(
                spec,
                previous=earlier,
                targets=targets,
                upgrade=upgrade,
                upgrade_packages=upgrade_packages,
                offline=offline,
                refresh=refresh,
                progress=progress,
                prove=prove,
            )
    # A current lock is written too, which restores its layout if that was changed by hand.
    lock = resolution.lock if resolution else earlier[0]
    return LockUpdate(earlier, resolution, [] if dry_run else write_lock_with({}, lock, spec.lock_path, stored))


def _outside_event_loop(function: Callable[[], Resolution]) -> Resolution:
    """Call a function that starts an event loop. In a notebook this thread has one already, so another is used."""
    import asyncio

    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(1) as thread:
            return thread.submit(function).result()
    return function()


def _require_known_addresses(spec: Spec, lock: Lock, targets: Collection[str]) -> None:
    """Refuse a result that `install` would refuse because a channel keeps its files at another address."""
    for locked in lock.targets:
        reasons = foreign_packages(spec, locked) if not targets or locked.target.name in targets else []
        if reasons:
            message = f"a channel of {spec.path} serves its files from another address"
            hint = 'if you trust that address, name it in the spec as channel-files = ["ADDRESS"]'
            raise InputError([Problem(message, (reasons[0].text,), (hint,))])


def _notes_on_dropped_proofs(spec: Spec, earlier_locks: Sequence[Lock], lock: Lock) -> Iterator[Note]:
    """Yield a note for each target that lost its proof though its packages are the same, as no diff shows why."""
    for locked in lock.targets:
        earlier_targets = filter(None, (earlier.target(locked.target.name) for earlier in earlier_locks))
        was_proven = any(old.proof and old.packages_digest == locked.packages_digest for old in earlier_targets)
        if was_proven and not locked.proof:
            yield Note(
                "warning",
                "the lock no longer counts as proven, because the checks or the variables changed; "
                f"run `{command_line('solve', spec.path, '--prove')}`",
                (locked.target.name,),
            )
