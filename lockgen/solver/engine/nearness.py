"""Orders the versions of one package by their nearness to a day."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from typing import NamedTuple

from packaging.version import Version


class Aim(NamedTuple):
    """Says which version of a package is the best, where that is not the newest."""

    # The best is the highest version that was released before this time, which is in seconds since 1970.
    moment: float = math.inf
    # The versions below this one come last, whatever their dates.
    floor: Version | None = None
    # The best is the lowest version, and dates play no part.
    is_lowest: bool = False


def by_nearness(
    aim: Aim, times: Mapping[Version, float | None], ordinary: Collection[Version], *, has_gaps: bool = False
) -> list[Version]:
    """Return the versions in `times`, the best first. Only an `ordinary` one, such as a final release, can be the best.

    A version with no date counts as released in time. Above the best, a lower version always comes before a higher one,
    and below it the other way round, so that the late date of a backport does not put it out of its turn.
    If the list `has_gaps`, its last version before the day need not be the one that was current then. It must then be
    twice as near as a later one, since code is likelier to run on a later release than on an earlier one.
    """
    ascending = sorted(times)
    if aim.is_lowest:
        return ascending
    too_low = [version for version in ascending if aim.floor and version < aim.floor]
    ascending = ascending[len(too_low) :]

    def lateness(version: Version) -> float:
        return (times[version] or aim.moment - 1) - aim.moment

    in_time = [at for at, version in enumerate(ascending) if lateness(version) < 0 and version in ordinary]
    best = in_time[-1] if in_time else -1
    distances: dict[Version, float] = {}
    distance = 0.0
    for version in ascending[best + 1 :]:
        distances[version] = distance = max(distance, lateness(version), 1)
    distance, backports = 0.0, []
    for version in reversed(ascending[: best + 1]):
        if lateness(version) >= 0:
            backports.append(version)
            continue
        if has_gaps or version != ascending[best]:
            distance = max(distance, -lateness(version) * (2 if has_gaps else 1))
        distances[version] = distance
        # A fix that came after the day follows the release that it fixes.
        distances.update((backport, max(distance, lateness(backport))) for backport in reversed(backports))
        backports = []
    distances.update((backport, max(distance, lateness(backport))) for backport in reversed(backports))
    below = by_nearness(Aim(aim.moment), {version: times[version] for version in too_low}, ordinary) if too_low else []
    return [*sorted(distances, key=distances.__getitem__), *below]
