"""Says what the days of a solution have done: which packages they hold, and which of them had to come from later."""

from __future__ import annotations

import datetime
from collections.abc import Iterator

from packaging.version import Version

from lockgen.base.wording import Note, listed, some_names
from lockgen.lock.model import LockedDay, LockedTarget
from lockgen.solver.engine import Day, Solution
from lockgen.solver.explain.phrases import name_of

# This is the id of every note that says that a package is below its newest release.
HELD_BACK = "held-back"


def holding_day(solution: Solution, name: str) -> Day | None:
    """Return a distribution's day, if that is what keeps it below a newer release that it could have."""
    day, version = solution.view.day_of(name), solution.version_of(name)
    return day if day and version and any(other > version for other in _possible_versions(solution, name)) else None


def _possible_versions(solution: Solution, name: str) -> set[Version]:
    """Return the final versions that the target could install, within the bounds of the spec and of the rules."""
    node = solution.graph.base(name)
    if node is None or node.project is None:
        build = solution.conda_provider(name)
        return solution.view.conda_versions(name, build.name) if build else set()
    ranking = node.project.ranking
    mask = ranking.everything & ~ranking.refused
    for _, need in solution.needs_on(name):
        mask &= ranking.mask(need) if need.why else mask
    ordinary = (each for each in ranking.candidates_in(mask) if not (each.is_prerelease or each.is_yanked))
    return {Version(each.version.public) for each in ordinary if each.version and not each.version_unknown}


def as_locked(day: Day, holds: tuple[str, ...] = ()) -> LockedDay:
    """Return a day as the lock records it."""
    date = datetime.datetime.fromtimestamp(day.moment - 1, datetime.UTC).date()
    return LockedDay(str(date), holds, f"{day.entry} {day.version}".strip(), day.is_quiet)


def locked_days(solution: Solution) -> tuple[LockedDay, ...]:
    """Return the days that hold anything. A locked version that is further past its day than it must be is left out."""
    held: dict[Day, list[str]] = {}
    for name in sorted(solution.distributions):
        day = holding_day(solution, name)
        if day and not (_is_late(solution, name, day) and _could_be_nearer(solution, name)):
            held.setdefault(day._replace(is_new=False), []).append(name)
    return tuple(as_locked(day, tuple(names)) for day, names in sorted(held.items()))


def _is_late(solution: Solution, name: str, day: Day) -> bool:
    version = solution.version_of(name)
    return bool(version and (solution.view.released(name, version, solution.conda_provider(name)) or 0) >= day.moment)


def _could_be_nearer(solution: Solution, name: str) -> bool:
    """Say whether an earlier lock, and not a bound or the lack of a file, has a distribution where it is."""
    version, pins = solution.version_of(name), solution.request.pins
    return bool(version and name in pins.earlier and pins.earlier[name] == Version(version.public)) and (
        name not in solution.chosen
        or any(
            each.version and version and each.version < version and each.kind in ("wheel", "conda")
            for each in solution.view.projects[name].ranking.candidates_in(solution.allowed(name))
        )
    )


def notes_on_floors(solution: Solution) -> Iterator[Note]:
    """Under `resolution = "lowest"`, name each floor that another package's floor keeps from being tried."""
    local = {entry.name for entry in solution.request.wanted.python_entries if entry.direct}
    for name in sorted(solution.chosen.keys() & set(solution.view.lowered)):
        ranking, version = solution.view.projects[name].ranking, solution.chosen[name].version
        own, others = ranking.everything & ~ranking.refused, []
        for holder, need in solution.needs_on(name):
            if holder is None or name_of(holder) in local:
                own &= ranking.mask(need)
            else:
                others.append((holder, need))
        ordinary = (each for each in ranking.candidates_in(own) if not (each.is_prerelease or each.is_yanked))
        lowest = min((each.version for each in ordinary if each.version and not each.version_unknown), default=None)
        if not (version and lowest and lowest < version):
            continue
        for holder, need in others:
            if not need.specifier.contains(lowest, prereleases=True):
                text = f"{name} is {version}, though its floor allows {lowest}, as {name_of(holder)} needs {need}"
                yield Note("note", text, about=frozenset([name]))
                break


def notes_on_days(solution: Solution, locked: LockedTarget) -> Iterator[Note]:
    """Yield one line for each day that holds anything, and one for the entries that `as-of` found too young."""
    entries = solution.view.own_distributions
    late = {}
    for name in sorted(entries & solution.distributions):
        as_of = solution.view.day_of(name)
        if as_of and not as_of.entry and _is_late(solution, name, as_of) and not _could_be_nearer(solution, name):
            late[name] = as_locked(as_of)
    for day in locked.days:
        # What the user named comes first, and then what the entry itself needs.
        direct = {name for package in locked.packages if package.name in entries for name in package.dependencies}
        names = sorted(day.holds, key=lambda name: (name not in entries, name not in direct))
        about = frozenset([day.entry.partition(" ")[0], *names]) - {""}
        if day.entry:
            yield Note("note", f"{some_names(names)} {'is' if len(names) == 1 else 'are'} as on {day}", about=about)
        elif named := [f"{name} at {solution.version_of(name)}" for name in names if name in entries - late.keys()]:
            yield Note("note", f"{day} holds {listed(named)}", id=HELD_BACK, about=about & entries)
    for day in set(late.values()):
        versions = some_names([f"{name} {solution.version_of(name)}" for name in late])
        yield Note("note", f"{versions} came out after {day}, but nothing older fits", about=frozenset(late))
