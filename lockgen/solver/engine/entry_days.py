"""Finds the days that the entries of a solution give to what they need.

An entry is old if the user's own bounds keep it below its newest release. It then gives its release day to all that it
needs. Any other entry dates only those of its dependencies that have long outlived it, and that nothing else needs.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from packaging.requirements import InvalidRequirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from lockgen.base.facts import is_kind
from lockgen.base.names import MAIN_GROUP, name_in
from lockgen.declared.metadata import parse_requirement
from lockgen.solver.engine.dates import DAY, YEAR
from lockgen.solver.engine.days import Day
from lockgen.solver.engine.graph import Node
from lockgen.solver.engine.needs import CondaNeed
from lockgen.solver.engine.request import has_cap
from lockgen.solver.engine.solution import Solution
from lockgen.sources.pypi.releases import parse_version
from lockgen.spec.model import CondaEntry

# A package that has had a release this long after another one has outlived it.
_OUTLIVED = 2 * YEAR
# For about this long, the authors of a release see to it that it goes on working.
_GRACE = YEAR / 2
_EXTRA_IN_MARKER = re.compile(r"""extra\s*==\s*['"]([^'"]+)""")
_CUDA_IN_NAME = re.compile(r"-cu(?:da)?(1\d)")
# After this many changes a day may only get earlier, so that two of them cannot take turns for ever.
_FREE_CHANGES = 4


class DatedEntry(NamedTuple):
    """Describes a distribution that the spec or a local project asks for, as a solution has it."""

    name: str
    version: Version | None
    released: float | None
    is_in_main: bool
    is_old: bool
    # It was not old in the earlier lock, or not at this version.
    is_newly_old: bool


async def dated_entries(solution: Solution) -> list[DatedEntry]:
    """Return the entries of a solution, with their dates."""
    state, pins = solution.state, solution.request.pins
    conda_entries: dict[str, list[CondaEntry]] = {}
    for entry in solution.request.wanted.conda_entries:
        for name in state.contents.read.get(solution.conda[entry.name], ()):
            conda_entries.setdefault(name, []).append(entry)
    found = []
    for name in sorted({*state.own_needs, *conda_entries}):
        version, build = solution.version_of(name), solution.conda_provider(name)
        own, from_conda = state.own_needs.get(name, []), conda_entries.get(name, [])
        is_in_main = MAIN_GROUP in (*(each.group for each in own), *(entry.group for entry in from_conda))
        if version is None or (name in state.projects and state.projects[name].direct):
            found.append(DatedEntry(name, version, None, is_in_main, False, False))
            continue
        bounds = [each.need.specifier for each in own]
        bounds += [entry.specifier for entry in solution.request.spec.constraints if entry.name == name]
        is_old = any(_keeps_conda_below_newest(solution, entry) for entry in from_conda)
        if name in state.projects:
            newest = state.projects[name].newest
            is_kept_below = name in state.days.lowered or not all(bound.contains(newest or version) for bound in bounds)
            is_old |= bool(newest and newest > version and is_kept_below)
        built = state.dates.released(name, version, build)
        # A recent conda package needs no exact date, which spares asking the index for it.
        if name in state.projects or is_old or (built and built < state.dates.now - _OUTLIVED):
            await state.dates.load([name])
        is_capped = any(map(has_cap, [*(each.need.requirement for each in own), *map(str, from_conda)]))
        is_newly_old = pins.capped is not None and (
            pins.earlier.get(name) != version
            if name in state.days.lowered or from_conda
            else name not in pins.earlier or not all(bound.contains(pins.earlier[name], True) for bound in bounds)
        )
        is_newly_old |= pins.capped is not None and is_capped and name not in pins.capped
        released = state.dates.released(name, version, build)
        found.append(DatedEntry(name, version, released, is_in_main, is_old, is_old and is_newly_old))
    return found


def _keeps_conda_below_newest(solution: Solution, entry: CondaEntry) -> bool:
    newest = solution.state.pool.everything(entry.name)[0]
    is_kept_below = entry.name in solution.state.days.lowered or not newest.matches(f"{entry.name} {entry.version}")
    return is_kept_below and newest.version != solution.conda[entry.name].version


class EntryDays:
    """Brings the days of a solve into line with each of its solutions."""

    def __init__(self) -> None:
        self._changes = 0
        # The major version of CUDA that each framework had before any entry gave it a day.
        self._cuda: dict[str, int] | None = None

    async def update(self, solution: Solution) -> bool:
        """Record the days that follow from a solution, and say whether they call for another one."""
        state, days = solution.state, solution.state.days
        present = solution.distributions
        before = {name: days.aim(name) for name in present}
        if solution.request.spec.resolution != "highest":
            found = await _days_from_entries(solution)
            if found:
                self._keep_cuda(solution)
            for name in present:
                options = [found.get(name), days.from_entries.pop(name, None)]
                if day := min(filter(None, options[: 1 + (self._changes >= _FREE_CHANGES)]), default=None):
                    days.from_entries[name] = day
        dated = [name for name in present if days.of(name)]
        await state.dates.load(dated)
        for name in dated:
            if moment := await _time_of_a_missing_extra(solution, name):
                days.later_moments[name] = max(moment, days.later_moments.get(name, 0))
        unpinned = [name for name in dated if _gives_up_its_pin(solution, name)]
        state.unpin(unpinned)
        changed = [name for name in present if days.aim(name) != before[name]]
        self._changes += bool(changed)
        return bool(unpinned) or any(_would_move(solution, name) for name in changed)

    def _keep_cuda(self, solution: Solution) -> None:
        """Raise the floor of each framework that an entry's day has taken back to an older major version of CUDA."""
        if not solution.request.target.cuda:
            return
        days = solution.state.days
        if self._cuda is None:
            self._cuda = {name: _cuda_major(solution, name) for name in solution.distributions}
        for name in self._cuda.keys() & days.from_entries.keys():
            version = solution.version_of(name)
            if version and _cuda_major(solution, name) < self._cuda[name]:
                step = f"{version.major}.{version.minor + 1}"
                floor = Version(step if version.major else f"0.{version.minor}.{version.micro + 1}")
                days.cuda_floors[name] = max(floor, days.cuda_floors.get(name, floor))


async def _days_from_entries(solution: Solution) -> dict[str, Day]:
    state = solution.state
    entries = await dated_entries(solution)
    givers = [entry for entry in entries if _may_give_a_day(solution, entry)]
    heeded = (
        entry for entry in givers if entry.is_old and entry.is_in_main and solution.request.pins.heeds(entry.name)
    )
    state.days.old_entry_times = [entry.released for entry in heeded if entry.released]
    if not givers:
        return {}
    needed = {entry.name: solution.needed_by([entry.name]) for entry in entries}
    main = {name for entry in entries if entry.is_in_main for name in (entry.name, *needed[entry.name])}
    days: dict[str, Day] = {}
    for entry in givers:
        assert entry.released
        if entry.is_old:
            day = Day(_end_of_day(entry.released), entry.name, str(entry.version), is_new=entry.is_newly_old)
            companions = await _companions(solution, entry)
            names = solution.needed_by([entry.name, *companions], through_undated=False) | set(companions)
        else:
            day = Day(_end_of_day(entry.released + _GRACE), entry.name, str(entry.version), is_quiet=True)
            others = [other.name for other in entries if other is not entry]
            own = solution.needed_by([entry.name], through_undated=False).difference(
                others, *(needed[other] for other in others)
            )
            await state.dates.load(own)
            names = {name for name in own if state.dates.last_release(name) >= entry.released + _OUTLIVED}
        for name in names - {entry.name} - (set() if entry.is_in_main else main):
            earlier = days.get(name, day)
            days[name] = min(day, earlier)._replace(is_new=(day.is_new and day <= earlier) or earlier.is_new)
    return days


def _may_give_a_day(solution: Solution, entry: DatedEntry) -> bool:
    state = solution.state
    if not entry.released or not (entry.is_old or entry.released < state.dates.now - _OUTLIVED):
        return False
    if is_kind(entry.name, "metapackage"):
        return False
    # A measurement is better evidence than a date. The lowest versions are wanted as a set that once existed, though.
    return solution.request.spec.resolution == "lowest" or not state.reader.book.has_measured(entry.name, entry.version)


def _end_of_day(time: float) -> float:
    return (time // DAY + 1) * DAY


async def _companions(solution: Solution, entry: DatedEntry) -> list[str]:
    """Return the locked distributions that an old release names under an extra for its users, and that outlived it."""
    state, named = solution.state, set()
    assert entry.released
    project, candidate = state.projects.get(entry.name), solution.chosen.get(entry.name)
    metadata = project.metadata.get(candidate) if project and candidate and candidate.kind != "conda" else None
    if metadata is None:
        wheel, build = project and project.listed.wheel_at(entry.version), solution.conda_provider(entry.name)
        if wheel and wheel.file:
            metadata = await state.provider.metadata(wheel.file)
        elif build:
            metadata = await state.provider.conda_metadata(build, entry.name)
    for text in metadata.requires if metadata else ():
        extras = map(canonicalize_name, _EXTRA_IN_MARKER.findall(text))
        if any(not is_kind(extra, "extra-for-developers") for extra in extras):
            with suppress(InvalidRequirement):
                named.add(canonicalize_name(parse_requirement(text).name))
    locked = sorted(named & solution.distributions)
    await state.dates.load(locked)
    return [name for name in locked if state.dates.last_release(name) >= entry.released + _OUTLIVED]


async def _time_of_a_missing_extra(solution: Solution, name: str) -> float | None:
    """Return the end of the release day of the latest package that asks for an extra which the chosen release lacks."""
    state, chosen = solution.state, solution.chosen.get(name)
    metadata = state.projects[name].metadata.get(chosen) if chosen else None
    askers = [
        holder.project.name
        for holder, need in solution.needs_on(name)
        if metadata and isinstance(holder, Node) and holder.project and not need.extras.issubset(metadata.extras)
    ]
    await state.dates.load(askers)
    versions = ((asker, solution.version_of(asker)) for asker in askers)
    times = (
        state.dates.released(asker, version, solution.conda_provider(asker)) for asker, version in versions if version
    )
    return max((_end_of_day(time) for time in times if time), default=None)


def _gives_up_its_pin(solution: Solution, name: str) -> bool:
    """Say whether a new day takes a locked version back. The lowest versions follow a raised floor forward, too."""
    state = solution.state
    day, pinned = state.days.of(name), solution.request.pins.distributions.get(name)
    version = parse_version(pinned.distributions[name]) if pinned else None
    if not (day and day.is_new and version):
        return False
    released = state.dates.not_before(name, version, solution.conda_provider(name)) or 0
    return released >= day.moment or solution.request.spec.resolution == "lowest"


def _would_move(solution: Solution, name: str) -> bool:
    """Say whether a distribution's new day could change its version. Mostly it is locked, or has had no release."""
    state, version = solution.state, solution.version_of(name)
    pinned, aim = solution.request.pins.distributions.get(name), state.days.aim(name)
    if version is None or (pinned and parse_version(pinned.distributions[name]) == version):
        return False
    project = state.projects.get(name)
    if aim is None or project is None or (aim.floor and version < aim.floor) or version != project.newest:
        return True
    return (state.dates.not_before(name, version, solution.conda_provider(name)) or 0) >= aim.moment


def _cuda_major(solution: Solution, name: str) -> int:
    """Return the major version of the CUDA that a distribution was built for, or 0 if it has none."""
    majors = [0]
    version = solution.version_of(name)
    for other, its_version in [(f"{name}-{version and version.local}", None), *_direct_needs(solution, name)]:
        if in_name := _CUDA_IN_NAME.search(other):
            majors.append(int(in_name[1]))
        elif its_version and is_kind(other, "cuda-toolkit"):
            majors.append(its_version.major)
    return max(majors)


def _direct_needs(solution: Solution, name: str) -> Iterator[tuple[str, Version | None]]:
    build = solution.conda_provider(name)
    for other in build.needs & solution.conda.keys() if build else ():
        yield other, parse_version(solution.conda[other].version)
    for node in solution.nodes_of.get(name, ()):
        for need in solution.needs_of.get(node, ()):
            if not need.optional:
                other = name_in(need.spec) if isinstance(need, CondaNeed) else need.name
                yield other, solution.version_of(other)
