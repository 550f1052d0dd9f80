"""The first half of the search: finding any set of versions that passes, by the likeliest changes first."""

from __future__ import annotations

import datetime
import heapq
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import count

from lockgen.base.facts import is_kind
from lockgen.prove.evidence import CheckFailure, likeliest_for
from lockgen.prove.trial import (
    Attempt,
    Base,
    Lab,
    Trial,
    bisect,
    first_bad_releases,
    release_time,
    releases_beyond,
    run_with,
    with_solvable,
)
from lockgen.solver.versions import PYTHON, Bound, ListedVersion, Package

_DAY = 86_400
# How far to move the date, where no package's own date helps.
_DAYS_AWAY = (90, 365, 730, 1460, 2920)
# Packages take about this long to publish wheels for a new Python.
_PYTHON_DELAY = 180 * _DAY
_MOST_ADDITIONS = 5

# What each kind of change costs. The cheapest goes first. One that follows another adds half of that one's cost.
_KNOWN_BOUND = 0.0
_PREVIOUS_LOCK = 0.2
_MENTIONED_RELEASE = 0.4
_ADDITION = 0.5
_SUSPECTED_PYTHON = 0.8
_SUSPECT_TO_A_DATE = 1.0
_NAMED_BY_STEPS = 2.0
_UPGRADE = 2.5
_OTHER_DATE = 3.25
_OTHER_PYTHON = 4.5
_SUSPECT_BY_STEPS = 5.0
_NATIVE_DATE = 9.0
_OTHER_BY_STEPS = 12.0
# This is added to the changes after an error, for each time that another trial has already led to that error.
_REPEATED_ERROR = 3.0
# The highest costs that a search may be limited to: the changes that the evidence names, or also the first slow ones.
QUICK, THOROUGH = 3.0, 6.0

# Running a change gives its trial, or None if it turns out not to apply.
_Change = Callable[[], Trial | None]


class Explorer:
    """Tries changes to a failing lock until one passes. `known` are bounds that fixed a similar failure before."""

    def __init__(self, lab: Lab, known: Sequence[Bound] = ()) -> None:
        self._lab, self._known = lab, known

    def find_passing(self, start: Trial, effort: float = float("inf")) -> Trial | None:
        """Return the first trial that passes, or None if no change that costs up to `effort` leads to one."""
        order, times_met = count(), Counter[object]()
        queue: list[tuple[float, int, _Change, frozenset[object]]] = []

        def go_on_from(trial: Trial, spent: float, seen: frozenset[object]) -> None:
            # A different error is progress, since two or three faults in a row are common.
            if trial.failure and trial.failure.signature not in seen and not _broke_the_runner(start, trial):
                signature = trial.failure.signature
                extra = spent / 2 + _REPEATED_ERROR * times_met[signature]
                times_met[signature] += 1
                for cost, change in self._changes(trial, trial.failure):
                    heapq.heappush(queue, (extra + cost, next(order), change, seen | {signature}))

        go_on_from(start, 0, frozenset())
        while queue and queue[0][0] <= effort:
            cost, _, change, seen = heapq.heappop(queue)
            if trial := change():
                if trial.passed:
                    return trial
                # Another lock's failure is searched only after the changes to this lock that the evidence names.
                is_a_new_start = trial.attempt.base is not Base.FAILING and not trial.attempt.bounds
                go_on_from(trial, max(cost, 2 * _UPGRADE) if is_a_new_start else cost, seen)
        return None

    def _changes(self, trial: Trial, failure: CheckFailure) -> Iterator[tuple[float, _Change]]:
        suspects = [package for package in failure.suspects if package in trial.versions]
        related = [bound for bound in self._known if bound.package in (*suspects, *map(Package, failure.additions))]
        for bound in related:
            yield _KNOWN_BOUND, partial(self._with, trial, [bound], f"with {bound}")
        if trial.attempt == Attempt():
            yield from self._returns(trial, suspects, is_silent=not failure.named)
        for at, name in enumerate(failure.additions[:_MOST_ADDITIONS]):
            yield _ADDITION + 2 * at, partial(self._with, trial, [Bound(Package(name))], f"with {name}")
        if failure.missing and failure.importer and not failure.named:
            yield _ADDITION + 1, partial(self._with_former_dependency, trial, failure.importer, failure.missing)
        for upward in (False, True) if failure.blames_python else ():
            yield _SUSPECTED_PYTHON, partial(self._by_steps, trial, failure, PYTHON, upward=upward)
        if failure.is_missing_from_the_project:
            return  # No other version of a package would bring that module.
        if trial.attempt == Attempt():
            yield from self._upgrades(trial)
        for upward in (False, True):
            yield _OTHER_PYTHON + 4 * upward, partial(self._by_steps, trial, failure, PYTHON, upward=upward)
        for at, package in enumerate(package for package in suspects if package != PYTHON):
            yield _SUSPECT_TO_A_DATE + at, partial(self._to_the_day_of_its_user, trial, failure, package)
            for version in first_bad_releases(self._lab, package, failure):
                yield _MENTIONED_RELEASE, partial(self._before_release, trial, package, version)
            # The project's own code has no date, so only steps can find the release that it was written for.
            caller = next((frame.owner for frame in failure.frames if frame.owner != package), failure.subject)
            is_likely = caller is None and (package in failure.named or at == 0)
            cost = _NAMED_BY_STEPS if is_likely else _SUSPECT_BY_STEPS
            for upward in (False, True):
                yield cost + at, partial(self._by_steps, trial, failure, package, upward=upward)
        unsuspected = [package for package in failure.imported if package in trial.versions and package not in suspects]
        if unsuspected and failure.importer:
            yield _SUSPECT_TO_A_DATE + 1.5, partial(self._imports_to_the_day, trial, failure.importer, unsuspected)
        for at, time in enumerate(self._earlier_times(trial, failure)):
            yield _OTHER_DATE + 2 * at, partial(self._as_on, trial, time, native=False)
            yield _NATIVE_DATE + 2 * at, partial(self._as_on, trial, time, native=True)
        for package in self._other_candidates(trial, failure):
            for upward in (False, True):
                yield _OTHER_BY_STEPS, partial(self._by_steps, trial, failure, package, upward=upward)

    def _returns(
        self, start: Trial, suspects: Sequence[Package], *, is_silent: bool
    ) -> Iterator[tuple[float, _Change]]:
        """Yield the changes that go back to what is known to have passed."""
        if self._known and is_silent:
            yield _KNOWN_BOUND, partial(self._with_known_bounds, start)
        # If one suspect alone is the cause, this spares installing the whole of the previous lock.
        yield _PREVIOUS_LOCK, partial(self._suspect_as_before, start, suspects)
        yield _PREVIOUS_LOCK, partial(self._lab.run, Attempt(base=Base.PREVIOUS), "the previous lock")

    def _upgrades(self, start: Trial) -> Iterator[tuple[float, _Change]]:
        """Yield the changes that let go of the failing lock's pins, since one of those may be too old."""
        yield _UPGRADE, partial(self._lab.run, Attempt(base=Base.NEWEST), "the newest versions")
        if newest := self._newest_time(start):
            for at, days in enumerate(_DAYS_AWAY):
                yield _OTHER_DATE + 1 + 2 * at, partial(self._as_on_a_later_day, newest + days * _DAY)

    def _with(self, trial: Trial, bounds: Sequence[Bound], description: str) -> Trial:
        return self._lab.run(trial.attempt.with_bounds(bounds), description)

    def _before_release(self, trial: Trial, package: Package, version: str) -> Trial:
        cap = Bound(package, "<", version)
        return self._with(trial, [cap], f"{cap}, since the error names that release")

    def _with_known_bounds(self, start: Trial) -> Trial:
        return self._lab.run(with_solvable(self._lab, start.attempt, self._known), "with the rules that were learnt")

    def _suspect_as_before(self, start: Trial, suspects: Sequence[Package]) -> Trial | None:
        previous = self._lab.solve(Attempt(base=Base.PREVIOUS)) or {}
        for package in suspects:
            if previous.get(package, start.versions[package]) != start.versions[package]:
                return run_with(self._lab, start, package, previous[package], "as in the previous lock")
        return None

    def _with_former_dependency(self, trial: Trial, importer: Package, module: str) -> Trial | None:
        """Add what the importer's dependencies brought in when it was released, since it may lean on one of those."""
        time = self._time(trial, importer)
        then = self._lab.solve(self._attempt_as_on(trial, time, native=False)) if time else None
        gone = {package.name for package in then or () if package not in trial.versions and not package.native}
        for name in likeliest_for(module, gone)[:_MOST_ADDITIONS]:
            found = self._with(trial, [Bound(Package(name))], f"with {name}")
            if found.passed or (found.failure and found.failure.missing != module):
                return found
        return None

    def _to_the_day_of_its_user(self, trial: Trial, failure: CheckFailure, suspect: Package) -> Trial | None:
        """Move a suspect to the release that was current when the package that fails on it came out."""
        for user in self._possible_users(trial, failure):
            time = self._time(trial, user)
            if user == suspect or not time:
                continue
            bound = self._cap_at(trial, suspect, time)
            if bound is None and user in failure.suspects:
                bound = self._upgrade_at(trial, suspect, time)
            if bound:
                return self._with(trial, [bound], f"{bound}, as when {user.name} was released")
        return None

    def _imports_to_the_day(self, trial: Trial, importer: Package, imported: Sequence[Package]) -> Trial | None:
        """Take what the failing file imports back to the day on which its package came out."""
        time = self._time(trial, importer)
        caps = [self._cap_at(trial, package, time) for package in imported] if time else []
        attempt = with_solvable(self._lab, trial.attempt, list(filter(None, caps)))
        return self._lab.run(attempt, f"the dependencies of {importer.name}, as when it was released")

    def _by_steps(self, trial: Trial, failure: CheckFailure, package: Package, *, upward: bool) -> Trial | None:
        """Move one package by ever longer steps, to a release that passes or the nearest that fails in another way."""

        def differs(other: Trial) -> bool:
            return other.passed or (other.failure is not None and other.failure.signature != failure.signature)

        releases = releases_beyond(self._lab, package, trial.versions[package], upward=upward)
        ready = [release for release in releases if not release.needs_compiler]
        # Building is slow, so those releases are tried only where they lie beyond all the others.
        to_build = releases[releases.index(ready[-1]) + 1 :] if ready else releases
        same = trial
        for release in (*_by_growing_steps(ready), *_by_growing_steps(to_build)):
            remark = f"going {'up' if upward else 'back'} from {same.versions[package]}"
            probe = run_with(self._lab, trial, package, release.version, remark)
            if probe.passed:
                return probe
            if probe.failure and package in probe.versions:
                if differs(probe):
                    return bisect(self._lab, package, probe, same, differs)[0]
                same = probe
                for version in first_bad_releases(self._lab, package, probe.failure) if not upward else ():
                    if (mentioned := self._before_release(trial, package, version)).passed:
                        return mentioned
        return None

    def _other_candidates(self, trial: Trial, failure: CheckFailure) -> list[Package]:
        """List the packages to move one by one when nothing else helps."""
        others = list(self._lab.named)
        for package in trial.versions:
            # Another date cannot move what has no dates. The rest is worth the time only for a fault in a package.
            if (failure.importer and not package.native) or not self._time(trial, package):
                others.append(package)
        return [
            package
            for package in dict.fromkeys(others)
            if package in trial.versions and self._lab.matters(package) and package not in (*failure.suspects, PYTHON)
        ]

    def _earlier_times(self, trial: Trial, failure: CheckFailure) -> list[float]:
        newest = self._newest_time(trial)
        if not newest:
            return []
        times = {package: self._time(trial, package) or newest for package in self._possible_users(trial, failure)}
        earlier = {package: time for package, time in times.items() if time < newest}
        # An old pin is the likeliest cause, and after it what the evidence names.
        oldest_pin = sorted(time for package, time in earlier.items() if package in self._lab.named)[:1]
        likely = list(dict.fromkeys([*oldest_pin, *earlier.values()]))[:3]
        return [*likely, *(newest - days * _DAY for days in _DAYS_AWAY)]

    def _as_on(self, trial: Trial, time: float, *, native: bool) -> Trial | None:
        attempt = self._attempt_as_on(trial, time, native=native)
        return self._lab.run(attempt, f"all packages as of {_day_of(time)}") if attempt != trial.attempt else None

    def _as_on_a_later_day(self, time: float) -> Trial | None:
        """Upgrade only as far as a day, for a lock that is too old where the newest versions are too new."""
        newest = Attempt(base=Base.NEWEST)
        versions = self._lab.solve(newest)
        if not versions or self._newest_time(Trial(newest, versions)) <= time:
            return None
        return self._lab.run(replace(newest, as_of=time), f"all packages as of {_day_of(time)}")

    def _attempt_as_on(self, trial: Trial, time: float, *, native: bool) -> Attempt:
        """Take everything back to a moment, with a Python of that time, or else as much as has a solution."""
        python = self._cap_at(trial, PYTHON, time - _PYTHON_DELAY)
        attempt = with_solvable(self._lab, trial.attempt, [python] if python else [])
        if self._lab.solve(dated := replace(attempt, as_of=time + 1)):
            attempt = dated
        seen = {PYTHON}
        # An older release may bring in more packages, which need caps of their own.
        while versions := self._lab.solve(attempt):
            # A day has ranked the other distributions, and trying a cap on each would take a solve for each.
            undated = (each for each in versions if (native if each.native else is_kind(each.name, "never-dated")))
            fresh = [package for package in undated if package not in seen]
            seen.update(fresh)
            here = Trial(attempt, versions)
            caps = [self._cap_at(here, package, time) for package in filter(self._lab.matters, fresh)]
            if not any(caps):
                break
            attempt = with_solvable(self._lab, attempt, list(filter(None, caps)))
        return attempt

    def _cap_at(self, trial: Trial, package: Package, time: float) -> Bound | None:
        """Return the cap that allows a package's newest release of that time, or else its oldest ready-made one."""
        version, released = trial.versions[package], self._time(trial, package)
        if not released or released <= time:
            return None
        older = releases_beyond(self._lab, package, version, upward=False)
        ready = [release for release in older if not release.needs_compiler]
        if not ready:
            return None
        chosen = next((release for release in ready if release.time and release.time <= time), ready[-1])
        at = older.index(chosen)
        return Bound(package, "<", older[at - 1].version if at else version.partition("+")[0])

    def _upgrade_at(self, trial: Trial, package: Package, time: float) -> Bound | None:
        """Return a pin to a package's newest release of that time, if that is newer than the trial's."""
        newer = releases_beyond(self._lab, package, trial.versions[package], upward=True)
        then = [release.version for release in newer if release.time and release.time <= time]
        return Bound(package, "==", then[-1]) if then else None

    def _possible_users(self, trial: Trial, failure: CheckFailure) -> list[Package]:
        """List the distributions that may be failing on another: the traceback's, then the spec's, oldest first."""
        named = [package for package in self._lab.named if package in trial.versions]
        named.sort(key=lambda package: self._time(trial, package) or float("inf"))
        found = dict.fromkeys([*(frame.owner for frame in failure.frames), failure.subject, *failure.named, *named])
        return [package for package in found if package and package in trial.versions and not package.native]

    def _time(self, trial: Trial, package: Package) -> float | None:
        return release_time(self._lab, package, trial.versions[package]) if package in trial.versions else None

    def _newest_time(self, trial: Trial) -> float:
        """Return when the newest of the distributions that matter was released, or 0 if none has a date."""
        dated = [package for package in trial.versions if not package.native or package in self._lab.named]
        return max((self._time(trial, package) or 0.0 for package in filter(self._lab.matters, dated)), default=0.0)


def _broke_the_runner(start: Trial, trial: Trial) -> bool:
    """Say whether pytest itself now fails, before it has reached the project's code."""
    assert start.failure and trial.failure
    before, after = ([frame.owner for frame in failure.frames] for failure in (start.failure, trial.failure))
    return None in before and None not in after and any(owner and is_kind(owner.name, "test-runner") for owner in after)


def _by_growing_steps(releases: Sequence[ListedVersion]) -> list[ListedVersion]:
    """Pick the first, the third, the seventh release and so on, and the last."""
    places = [2**power - 2 for power in range(1, len(releases).bit_length() + 1)]
    return [releases[at] for at in dict.fromkeys([*places, len(releases) - 1]) if 0 <= at < len(releases)]


def _day_of(time: float) -> datetime.date:
    return datetime.datetime.fromtimestamp(time, datetime.UTC).date()
