"""Judges how well a version of Python suits the entries of a spec, so that the best of a range can be chosen."""

from __future__ import annotations

from collections.abc import Iterable
from math import ceil
from typing import NamedTuple

from lockgen.solver.engine import Solution, is_pinned, ranks_in
from lockgen.solver.engine.dates import YEAR, python_release_day


class Shortfall(NamedTuple):
    """Says what a Python costs. Shortfalls compare by their first field, then by the second, and so on."""

    needs_compiler: bool = False
    # This many releases of the entries are better than the chosen ones.
    behind_on_entries: int = 0
    # This many releases lie between the dated dependencies and their days, for lack of a file for this Python.
    # Each year by which the Python itself is younger than an old entry counts as one more.
    behind_on_days: int = 0


def shortfall_of(solutions: Iterable[Solution]) -> Shortfall:
    """Return what the solutions of all targets lack, as far as another Python might help."""
    needs_compiler, on_entries, on_days = False, 0, 0
    for solution in solutions:
        needs_compiler |= bool(solution.fallbacks)
        entries = solution.view.own_distributions
        for name in solution.chosen:
            if name in entries and not solution.view.day_of(name):
                on_entries += _releases_passed_over(solution, name, for_any_reason=True)
            elif solution.view.day_of(name):
                on_days += _releases_passed_over(solution, name, for_any_reason=False)
        for entry in solution.request.wanted.conda_entries:
            on_entries += _conda_versions_passed_over(solution, entry.name, str(entry))
        born = python_release_day(solution.request.python_minor).timestamp()
        on_days += max((ceil((born - time) / YEAR) for time in solution.view.old_entry_times if time < born), default=0)
    return Shortfall(needs_compiler, on_entries, on_days)


def years_late(solutions: Iterable[Solution]) -> int:
    """Return by how many whole years the entries are younger than their days, on the target that is nearest to them."""

    def lateness(solution: Solution, name: str) -> int:
        day, version = solution.view.day_of(name), solution.version_of(name)
        released = day and version and solution.view.released(name, version, solution.conda_provider(name))
        return max(0, int((released - day.moment) // YEAR)) if day and released else 0

    return min(sum(lateness(each, name) for name in each.view.own_distributions) for each in solutions)


def _releases_passed_over(solution: Solution, name: str, *, for_any_reason: bool) -> int:
    """Count the versions that rank above the chosen one, meet every bound in force, and are not for this Python.

    With `for_any_reason`, one that is not refused counts too, since what it needs may not be for this Python.
    """
    node, chosen = solution.graph.base(name), solution.chosen[name]
    assert node
    ranking = solution.view.projects[name].ranking
    if is_pinned(chosen, solution.request.pins.distributions.get(name)):
        return 0
    passed = set()
    for rank in ranks_in(solution.allowed(name) & ((1 << ranking.rank[chosen]) - 1)):
        refusal = node.refusals.get(rank)
        if refusal.is_about_python if refusal else for_any_reason:
            passed.add(ranking.candidates[rank].version)
    return len(passed - {chosen.version})


def _conda_versions_passed_over(solution: Solution, name: str, match_spec: str) -> int:
    """Count the newer versions of a conda entry that have no build for this Python."""
    if name in solution.graph.conda_orders:
        return 0
    chosen, refusals = solution.conda[name], solution.view.conda_refusals
    builds = solution.view.conda_builds(name)
    newer = [build for build in builds if build.record.version > chosen.record.version and build.matches(match_spec)]
    for_other_pythons = {build.version for build in newer if build in refusals and refusals[build].is_about_python}
    return len(for_other_pythons - {build.version for build in newer if build not in refusals})
