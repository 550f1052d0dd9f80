"""The public `solve`, with or without a proof."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING

from lockgen.lock.model import Lock
from lockgen.solver.api import SolveOptions, solve_spec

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
    """Solve a spec, and write nothing. The `previous` lock's pins are preferred unless they are upgraded.

    `previous` may be several locks, such as the sides of a merge.
    With `targets`, the other targets keep what they have in `previous`.
    With `prove`, the result is installed, its packages' code is run, and a failure is mended with other versions.
    The resolution then has a `proof`, and `write_lock` also writes the rules that were learnt.
    Raises NoSolutionError, InputError, SystemFault or, if a proof fails, CheckError.
    """
    locks = (previous,) if isinstance(previous, Lock) else tuple(previous or ())
    options = SolveOptions(locks, targets, upgrade, upgrade_packages, offline, refresh, progress, prove)

    def run() -> Resolution:
        if not prove:
            return solve_spec(spec, options)
        from lockgen.prove import proof

        return proof.prove(spec, options)

    if not _has_running_loop():
        return run()
    # A notebook already has a loop running in this thread.
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(run).result()


def _has_running_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
