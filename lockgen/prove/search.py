"""From a set of versions that fails to the fewest and loosest holds with which it passes. No I/O: a `Lab` does that.

First any passing set is found, by the cheapest changes that the evidence suggests. Then each hold that is not needed
is dropped, and each cap that is left is raised by bisection.
"""

from __future__ import annotations

import datetime
import heapq
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Protocol

from lockgen.prove.evidence import Failure, likeliest_for
from lockgen.solver.trials import Dated, Hold, Package

Holds = tuple[Hold, ...]
Versions = Mapping[Package, str]

_DAY = 86_400
# How far before the newest locked release to go back, where no package's own date helps.
_DAYS_BACK = (90, 365, 730, 1460, 2920)
_MOST_ADDITIONS = 5

# What each kind of change costs. The cheapest is tried first. One that follows another adds half of that one's cost.
_ADDITION, _SUSPECT, _TIME_TRAVEL, _SUSPECTS_EDGE, _NATIVE_TIME_TRAVEL, _OTHERS_EDGE = 0.5, 1, 3.25, 5, 9, 12
# Efforts: only additions and suspects taken back to their day; and also the first few of the slow changes.
QUICK, THOROUGH = 3.0, 6.0


@dataclass(frozen=True)
class Trial:
    """One that neither passed nor has a failure is unknown: it could not be solved, installed or run to the end."""

    holds: Holds
    versions: Versions
    passed: bool = False
    failure: Failure | None = None


class Lab(Protocol):
    # What the spec names.
    named: Sequence[Package]

    def solve(self, holds: Holds) -> Versions | None: ...

    def run(self, holds: Holds, doing: str) -> Trial:
        """`doing` is for showing progress."""

    def releases(self, package: Package) -> Sequence[Dated]:
        """Oldest first, within the spec's own bounds."""


@dataclass(frozen=True)
class Repair:
    """A hold that is needed, with the trials on either side of it."""

    hold: Hold
    passed: Trial
    failed: Trial
    failure: Failure
    # The package that cannot do without the hold, and its version. None if no other package is involved.
    needer: tuple[Package, str] | None
    # The held package's version without the hold.
    unheld: str | None


class Search:
    def __init__(self, lab: Lab, *, effort: float = float("inf"), hunches: Iterable[Hold] = ()) -> None:
        """`effort` is the highest cost to try. `hunches` are holds that mended a similar failure."""
        self._lab, self._effort, self._hunches = lab, effort, tuple(hunches)

    def repairs(self, start: Trial) -> list[Repair] | None:
        """None if nothing that was tried passes."""
        best = self._any_passing(start)
        if best is None:
            return None
        best = self._needed(best, best.holds)
        boundaries: dict[Package, Trial | None] = {}
        while hold := next((hold for hold in best.holds if hold.below and hold.package not in boundaries), None):
            best, failed = self._raised(best, hold)
            if further := failed and self._past_the_boundary(best, failed, hold.package):
                best = further
            else:
                boundaries[hold.package] = failed
        for hold in best.holds:
            if (trial := self._without(best, [hold])).passed:
                best = trial
        return [self._repair(hold, best, boundaries.get(hold.package), start) for hold in best.holds]

    def _any_passing(self, start: Trial) -> Trial | None:
        order = count()
        queue: list[tuple[float, int, Callable[[], Trial | None], frozenset[object]]] = []

        def go_on(trial: Trial, spent: float, seen: frozenset[object]) -> None:
            # A different error is progress, since two or three faults in a row are common.
            if trial.failure and trial.failure.signature not in seen:
                for cost, change in self._changes(trial, trial.failure):
                    heapq.heappush(queue, (spent / 2 + cost, next(order), change, seen | {trial.failure.signature}))

        go_on(start, 0, frozenset())
        while queue and queue[0][0] <= self._effort:
            cost, _, change, seen = heapq.heappop(queue)
            if trial := change():
                if trial.passed:
                    return trial
                go_on(trial, cost, seen)
        return None

    def _changes(self, trial: Trial, failure: Failure) -> Iterator[tuple[float, Callable[[], Trial | None]]]:
        for hold in self._hunches:
            if hold.package in failure.suspects or hold.package.name in failure.additions:
                yield 0, partial(self._with, trial, [hold], f"with {hold}")
        for at, name in enumerate(failure.additions[:_MOST_ADDITIONS]):
            yield _ADDITION + 2 * at, partial(self._with, trial, [Hold(Package(name))], f"with {name}")
        if failure.missing and failure.raiser:
            yield _ADDITION + 1, partial(self._with_former_dependency, trial, failure.raiser, failure.missing)
        suspects = [package for package in failure.suspects if self._place(trial, package)]
        for at, package in enumerate(suspects):
            yield _SUSPECT + at, partial(self._back_to_its_day, trial, failure, package)
            yield _SUSPECTS_EDGE + at, partial(self._back_past_the_error, trial, failure, package)
        for at, time in enumerate(self._times_to_visit(trial, failure)):
            yield _TIME_TRAVEL + 2 * at, partial(self._back_in_time, trial, time, native=False)
            yield _NATIVE_TIME_TRAVEL + 2 * at, partial(self._back_in_time, trial, time, native=True)
        # Going back in time cannot move what has no dates. The rest are moved only for a fault in a package.
        others = (
            package
            for package in trial.versions
            if (failure.raiser and not package.native) or not self._time(trial, package)
        )
        for package in dict.fromkeys([*self._lab.named, *others]):
            if package not in suspects and self._place(trial, package):
                yield _OTHERS_EDGE, partial(self._back_past_the_error, trial, failure, package)

    def _with(self, trial: Trial, holds: Sequence[Hold], doing: str) -> Trial:
        return self._lab.run(_joined(trial.holds, holds), doing)

    def _without(self, trial: Trial, holds: Sequence[Hold]) -> Trial:
        shown = ", ".join(map(str, holds)) if len(holds) <= 3 else f"{len(holds)} of the holds"
        return self._lab.run(tuple(hold for hold in trial.holds if hold not in holds), f"without {shown}")

    def _with_former_dependency(self, trial: Trial, importer: Package, module: str) -> Trial | None:
        """A package may lean on what one of its dependencies brought in when it was released."""
        time = self._time(trial, importer)
        then = self._lab.solve(self._holds_for(trial, time, native=False)) if time else None
        gone = {package.name for package in then or () if package not in trial.versions and not package.native}
        for name in likeliest_for(module, gone)[:_MOST_ADDITIONS]:
            found = self._with(trial, [Hold(Package(name))], f"with {name}")
            if found.passed or (found.failure and found.failure.missing != module):
                return found
        return None

    def _back_to_its_day(self, trial: Trial, failure: Failure, suspect: Package) -> Trial | None:
        """To the release that was current when the package that fails on it came out."""
        older = self._older_than(trial, self._involved(trial, failure, suspect), self._time(trial, suspect))
        cap = self._cap_at(trial, suspect, self._time(trial, older[0])) if older else None
        return self._with(trial, [cap], f"{cap}, as when {older[0].name} was released") if cap else None

    def _back_past_the_error(self, trial: Trial, failure: Failure, suspect: Package) -> Trial | None:
        """To the newest release that passes or fails in another way, by ever longer steps and then by bisection."""

        def differs(other: Trial) -> bool:
            return other.passed or (other.failure is not None and other.failure.signature != failure.signature)

        releases, same = self._lab.releases(suspect), trial
        place, step = self._place(trial, suspect), 1
        while place:
            place, step = max(0, place - step), step * 2
            probe = self._capped(
                trial, suspect, place, f"going back from {releases[self._place(same, suspect)].version}"
            )
            if differs(probe):
                return self._bisect(probe, same, suspect, differs)[0]
            if probe.failure:
                same, place = probe, min(place, self._place(probe, suspect))
        return None

    def _times_to_visit(self, trial: Trial, failure: Failure) -> list[float]:
        newest = max(filter(None, (self._time(trial, package) for package in self._lab.named)), default=0.0)
        newest = max(
            [newest, *filter(None, (self._time(trial, package) for package in trial.versions if not package.native))]
        )
        old = self._older_than(trial, self._involved(trial, failure, None), newest)
        # An old pin is the likeliest cause, and after it what the evidence names.
        pins = sorted(filter(None, (self._time(trial, package) for package in old if package in self._lab.named)))
        times = [*dict.fromkeys([*pins[:1], *filter(None, (self._time(trial, package) for package in old))])][:3]
        return [*times, *(newest - days * _DAY for days in _DAYS_BACK if newest)]

    def _back_in_time(self, trial: Trial, time: float, *, native: bool) -> Trial | None:
        holds = self._holds_for(trial, time, native=native)
        day = datetime.datetime.fromtimestamp(time, datetime.UTC).date()
        return self._lab.run(holds, f"everything as on {day}") if holds != trial.holds else None

    def _holds_for(self, trial: Trial, time: float, *, native: bool) -> Holds:
        """Caps for all that came later, as far as they solve. An older release may bring in more packages to cap."""
        seen = {Package("pip")}
        while fresh := [
            package for package in trial.versions if package not in seen and (native or not package.native)
        ]:
            seen.update(fresh)
            trial = self._solving(trial, [cap for package in fresh if (cap := self._cap_at(trial, package, time))])
        return trial.holds

    def _solving(self, trial: Trial, caps: Sequence[Hold]) -> Trial:
        holds = _joined(trial.holds, caps)
        if caps and (versions := self._lab.solve(holds)):
            return Trial(holds, versions)
        half = len(caps) // 2
        return self._solving(self._solving(trial, caps[:half]), caps[half:]) if half else trial

    def _needed(self, best: Trial, holds: Sequence[Hold]) -> Trial:
        """Let go of these holds by halves, the later ones first, as far as the checks still pass."""
        if len(holds) < len(best.holds) and (trial := self._without(best, holds)).passed:
            return trial
        half = len(holds) // 2
        return self._needed(self._needed(best, holds[half:]), holds[:half]) if half else best

    def _raised(self, best: Trial, hold: Hold) -> tuple[Trial, Trial | None]:
        """With the cap as high as passes, and the trial just above that."""
        unheld = self._without(best, [hold])
        if not unheld.failure or hold.package not in best.versions:
            return best, None
        # A hunch is most likely at the boundary already.
        if hold in self._hunches and self._place(best, hold.package) + 1 < self._place(unheld, hold.package):
            above = self._capped(best, hold.package, self._place(best, hold.package) + 1, "just above the cap")
            unheld = above if above.failure else unheld
        best, failed = self._bisect(best, unheld, hold.package, lambda trial: trial.passed)
        # The cap may allow releases that were never run, because they do not solve or install here.
        tight = self._capped(best, hold.package, self._place(best, hold.package), "at the boundary")
        return tight if tight.passed else best, failed

    def _past_the_boundary(self, best: Trial, failed: Trial, package: Package) -> Trial | None:
        """A cap may help only by dragging the real culprit back. With a cap on that one, the boundary passes."""
        held = {hold.package for hold in best.holds}
        caps = [
            Hold(other, self._lab.releases(other)[place + 1].version)
            for other, version in best.versions.items()
            if other not in held and (other.name == "python" or not other.native)
            if failed.versions.get(other, version) != version
            if (place := self._place(best, other)) < self._place(failed, other)
        ]
        versions = self._lab.solve(_joined(failed.holds, caps)) if caps else None
        if not versions or versions.get(package) != failed.versions.get(package):
            return None
        trial = self._with(failed, caps, f"{package.name} {versions[package]}, with the rest as it passed")
        return self._needed(trial, caps) if trial.passed else None

    def _bisect(
        self, good: Trial, bad: Trial, package: Package, is_good: Callable[[Trial], bool]
    ) -> tuple[Trial, Trial]:
        places = list(range(self._place(good, package) + 1, self._place(bad, package)))
        while places:
            middle = places.pop(len(places) // 2)
            left = f"between {good.versions.get(package, 'none')} and {bad.versions[package]}"
            trial = self._capped(good, package, middle, left)
            if is_good(trial):
                good, places = trial, [place for place in places if place > middle]
            elif trial.failure and package in trial.versions:
                bad, places = trial, [place for place in places if place < min(middle, self._place(trial, package))]
        return good, bad

    def _capped(self, trial: Trial, package: Package, place: int, remark: str) -> Trial:
        releases = self._lab.releases(package)
        if place + 1 >= len(releases):
            return trial
        cap = Hold(package, releases[place + 1].version)
        return self._with(trial, [cap], f"{package.name} {releases[place].version}, {remark}")

    def _cap_at(self, trial: Trial, package: Package, time: float | None) -> Hold | None:
        """The cap for its newest release of that time or, if none is ready-made, for its oldest that is."""
        releases, now = self._lab.releases(package), self._time(trial, package)
        if not (time and now) or now <= time:
            return None
        here = self._place(trial, package)
        ready = [at for at, release in enumerate(releases[: here + 1]) if not release.needs_compiler] or [here]
        place = max((at for at in ready if (releases[at].time or now) <= time), default=ready[0])
        return Hold(package, releases[place + 1].version) if place < here else None

    def _place(self, trial: Trial, package: Package) -> int:
        """Its version's place among its releases. 0 means that it cannot go back."""
        if package not in trial.versions:
            return 0
        versions = [release.version for release in self._lab.releases(package)]
        return versions.index(trial.versions[package]) if trial.versions[package] in versions else 0

    def _time(self, trial: Trial, package: Package) -> float | None:
        releases = self._lab.releases(package) if package in trial.versions else ()
        return next((release.time for release in releases if release.version == trial.versions[package]), None)

    def _involved(self, trial: Trial, failure: Failure, suspect: Package | None) -> list[Package]:
        """The distributions that may be failing on the suspect: those in the evidence, then the named ones."""
        named = sorted(self._lab.named, key=lambda package: self._time(trial, package) or float("inf"))
        found = dict.fromkeys([*failure.suspects, *named])
        return [package for package in found if package != suspect and package in trial.versions and not package.native]

    def _older_than(self, trial: Trial, packages: Iterable[Package], time: float | None) -> list[Package]:
        return [package for package in packages if time and (self._time(trial, package) or time) < time]

    def _repair(self, hold: Hold, best: Trial, boundary: Trial | None, start: Trial) -> Repair:
        unheld = self._without(best, [hold])
        unheld = unheld if unheld.failure else start
        failed = boundary if boundary and hold.below else unheld
        assert unheld.failure and failed.failure
        if hold.below:
            involved = self._involved(unheld, unheld.failure, hold.package)
            in_evidence = [package for package in involved if package in unheld.failure.suspects]
            broke = self._time(failed, hold.package)
            needers = [
                *self._older_than(unheld, in_evidence, broke),
                *in_evidence,
                *self._older_than(unheld, involved, broke),
                *involved,
            ]
        else:
            needers = [raiser for raiser in [unheld.failure.raiser] if raiser and not raiser.native]
        needer = (needers[0], unheld.versions[needers[0]]) if needers else None
        return Repair(hold, best, failed, failed.failure, needer, unheld.versions.get(hold.package))


def _joined(holds: Holds, more: Iterable[Hold]) -> Holds:
    """A later cap on a package takes the place of an earlier one."""
    return tuple({(hold.package, hold.below is None): hold for hold in (*holds, *more)}.values())
