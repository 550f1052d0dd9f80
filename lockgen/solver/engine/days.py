"""Holds the day of each distribution in one solve, and says how that day orders its versions.

Authors test a release against the dependencies of its day, and seldom cap them. So a distribution may have a day, and
the release that was current then is its best candidate. That is only a ranking: any bound comes before it.
`entry_days.py` finds the days that entries give.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from packaging.version import Version

from lockgen.base.facts import is_kind
from lockgen.solver.engine.candidates import Candidate
from lockgen.solver.engine.dates import ReleaseDates
from lockgen.solver.engine.nearness import Aim, by_nearness
from lockgen.solver.engine.request import Request
from lockgen.sources.conda.package import CondaPackage


class Day(NamedTuple):
    """A day ends at `moment`. It comes from a release of an entry or, if `entry` is empty, from `as-of`."""

    moment: float
    entry: str = ""
    version: str = ""
    # The entry is at its newest release, and has only gone quiet.
    is_quiet: bool = False
    # The earlier lock did not know this day, so it takes locked versions back.
    is_new: bool = False


class Days:
    """Says which version of each distribution is the best. Its attributes change between the rounds of a solve."""

    def __init__(self, request: Request, dates: ReleaseDates) -> None:
        self.from_entries: dict[str, Day] = {}
        # Under `resolution = "lowest"`, these entries have a floor.
        self.lowered: set[str] = set()
        # An entry's day may not take these frameworks any lower, since that would give them an older CUDA.
        self.cuda_floors: dict[str, Version] = {}
        # The release of a day may lack an extra that a later package asks for. It then comes from that package's time.
        self.later_moments: dict[str, float] = {}
        # These are the release times of the old entries that give a day, even of those that need nothing.
        self.old_entry_times: list[float] = []
        self._pins = request.pins
        self._dates = dates
        as_of = request.spec.as_of
        self._as_of = Day(as_of.timestamp(), is_new=request.pins.has_new_as_of) if as_of else None

    @property
    def earliest(self) -> float | None:
        """Return the end of the earliest day that anything has."""
        return min((day.moment for day in (self._as_of, *self.from_entries.values()) if day), default=None)

    def of(self, name: str) -> Day | None:
        """Return the earliest of a distribution's days, if it has any."""
        days = [day for day in (self._as_of, self.from_entries.get(name)) if day and self._pins.heeds(day.entry)]
        if not days or name in self._pins.released or name in self.lowered or is_kind(name, "never-dated"):
            return None
        return min(days)._replace(is_new=any(day.is_new for day in days))

    def aim(self, name: str) -> Aim | None:
        """Return what a distribution's ranking aims at, or None if that is the newest version."""
        if name in self.lowered:
            return Aim(is_lowest=True)
        day = self.of(name)
        if day is None:
            return None
        # An upgrade does not go back to a day that the earlier lock had passed.
        floors = [
            None if day.is_new else self._pins.earlier.get(name),
            self.cuda_floors.get(name) if day.entry else None,
        ]
        return Aim(max(day.moment, self.later_moments.get(name, 0)), max(filter(None, floors), default=None))

    def order(
        self, name: str, aim: Aim, candidates: Iterable[Candidate], builds: Mapping[Candidate, list[CondaPackage]]
    ) -> list[Version]:
        """Return the versions of these candidates, the best first."""
        times: dict[Version, float | None] = {}
        finals, published, on_the_index = set(), set(), set()
        for candidate in candidates:
            version = candidate.version
            if version is None:
                continue
            if times.get(version) is None:
                times[version] = self._dates.not_before(name, version, next(iter(builds.get(candidate, ())), None))
            if candidate.source == "pypi":
                on_the_index.add(version)
            if not (candidate.is_yanked or candidate.version_unknown) and (times[version] or 0) < aim.moment:
                published.add(version)
                finals |= set() if candidate.is_prerelease else {version}
        # An index that has nothing from before the day, where conda has, must have deleted its older releases.
        has_gaps = bool(on_the_index) and on_the_index.isdisjoint(published)
        return by_nearness(aim, times, finals or published, has_gaps=has_gaps)

    def had_only_prereleases(self, name: str, candidates: Iterable[Candidate]) -> bool:
        """Say whether a distribution had pre-releases on its day, but no final release yet."""
        day = self.of(name)
        if day is None:
            return False
        in_time = (
            candidate
            for candidate in candidates
            if candidate.version and (self._dates.released(name, candidate.version) or 0) < day.moment
        )
        first = next(in_time, None)
        return bool(first and first.is_prerelease and all(candidate.is_prerelease for candidate in in_time))
