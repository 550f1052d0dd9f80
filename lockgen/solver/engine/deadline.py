"""The limit on a whole solve's time."""

from __future__ import annotations

from lockgen.base.errors import SystemFault
from lockgen.base.settings import number_setting


def solve_seconds() -> int:
    return number_setting("LOCKGEN_SOLVE_SECONDS", 1800)


def out_of_time() -> SystemFault:
    """Not a NoSolutionError: a solution may well exist."""
    return SystemFault(
        f"the solve took longer than {solve_seconds()} s",
        hint="what it fetched is cached, so try again; or add lower bounds, or raise LOCKGEN_SOLVE_SECONDS",
    )
