"""Keeps an entry from sliding back by years to dodge a conflict, since code of that age seldom runs."""

from __future__ import annotations

from lockgen.solver.engine.dates import YEAR
from lockgen.solver.engine.entry_days import dated_entries
from lockgen.solver.engine.needs import Reason, Refusal
from lockgen.solver.engine.preference import is_pinned
from lockgen.solver.engine.solution import Solution

_LONGEST_SLIDE = 4 * YEAR
# A release that was still current this long before a day is about as old as that day.
_ABOUT = YEAR
# The user's own settings rule these releases out, so the newest of the others is the one to measure from.
_NOT_FOR_THIS_TARGET = (
    Reason.REQUIRES_PYTHON,
    Reason.AFTER_EXCLUDE_NEWER,
    Reason.UNDATED,
    Reason.SYSTEM_TOO_OLD,
    Reason.RULE,
)


async def ban_long_slides(solution: Solution) -> bool:
    """If an entry has slid too far, ban all of its releases that are so old. Say whether that happened."""
    state, spec = solution.state, solution.request.spec
    entries = await dated_entries(solution)
    old_times = [entry.released for entry in entries if entry.is_old and entry.released]
    old_times += [spec.as_of.timestamp()] if spec.as_of else []
    has_banned = False
    for entry in entries:
        project, chosen = state.projects.get(entry.name), solution.chosen.get(entry.name)
        node = solution.graph.base(entry.name)
        if not (project and chosen and node and entry.released) or entry.name in state.days.lowered:
            continue
        if entry.released > state.dates.now - _LONGEST_SLIDE:
            continue
        if is_pinned(chosen, solution.request.pins.distributions.get(entry.name)):
            continue
        asked = project.ranking.everything
        for _, need in solution.needs_on(entry.name):
            asked &= project.ranking.mask(need) if need.why else asked
        for need, _ in state.own_needs.get(entry.name, ()):
            asked &= project.ranking.mask(need)
        times = {}
        for rank, candidate in enumerate(project.ranking.candidates):
            refusal, version = node.refusals.get(rank), candidate.version
            is_ordinary = not (candidate.is_prerelease or candidate.is_yanked)
            if (
                version
                and is_ordinary
                and asked >> rank & 1
                and not (refusal and refusal.reason in _NOT_FOR_THIS_TARGET)
            ):
                times[version] = state.dates.released(entry.name, version) or 0
        if not times:
            continue
        newest, day = max(times), state.days.of(entry.name)
        limit = times[newest] - _LONGEST_SLIDE
        # The entry's own bound is no reason for it to be older still.
        others = [time for time in old_times if not (entry.is_old and time == entry.released)]
        for time in [*others, *([day.moment] if day else []), *await _times_of_other_bounds(solution, entry.name)]:
            limit = min(limit, max((each for each in times.values() if each < time - _ABOUT), default=0))
        if entry.released < limit:
            has_banned = True
            for candidate in project.ranking.candidates:
                released = candidate.version and state.dates.released(entry.name, candidate.version)
                if released and released < limit and not project.dependencies(candidate).refusal:
                    project.bans[candidate] = Refusal(Reason.LONG_SLIDE, str(newest))
    return has_banned


async def _times_of_other_bounds(solution: Solution, name: str) -> list[float]:
    """Return the release times of the other packages that a bound of the spec, such as a constraint, keeps old."""
    state, times = solution.state, []
    for other, project in state.projects.items():
        version, newest = solution.version_of(other), project.newest
        if other != name and version and newest and not project.ranking.at(newest) & state.root_mask(project):
            await state.dates.load([other])
            times.append(state.dates.released(other, version))
    return list(filter(None, times))
