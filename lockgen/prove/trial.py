"""What the search works with: attempts, trials, the lab that runs them, and bisection over a package's releases."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cache
from itertools import accumulate, pairwise
from typing import Any, Protocol

from lockgen.base.bisection import Bisection
from lockgen.base.errors import SystemFault
from lockgen.prove.evidence import CheckFailure
from lockgen.solver.versions import Bound, ListedVersion, Package
from lockgen.sources.pypi.releases import parse_version

Versions = Mapping[Package, str]


class Base(Enum):
    """Whose versions a solve keeps where its bounds leave it the choice."""

    # The lock that failed.
    FAILING = auto()
    # The lock that the command started from.
    PREVIOUS = auto()
    # No lock's, and no day's either.
    NEWEST = auto()


@dataclass(frozen=True)
class Attempt:
    """What a trial asks of the solver. The default is the failing lock itself."""

    bounds: frozenset[Bound] = frozenset()
    base: Base = Base.FAILING
    # A moment in seconds since 1970, which takes the place of the spec's `as-of`.
    as_of: float | None = None

    def with_bounds(self, bounds: Iterable[Bound]) -> Attempt:
        """Add bounds. A new bound on a package's version replaces an earlier one."""
        by_subject = {(bound.package, bool(bound.operator)): bound for bound in (*self.bounds, *bounds)}
        return replace(self, bounds=frozenset(by_subject.values()))

    def without(self, bound: Bound) -> Attempt:
        return replace(self, bounds=self.bounds - {bound})


@dataclass(frozen=True)
class Trial:
    """An attempt with its result. If it has none of the three, it has no solution or cannot be built."""

    attempt: Attempt
    versions: Versions
    passed: bool = False
    failure: CheckFailure | None = None
    # The network, the disk, a kill from outside or the clock got in the way. That says nothing about versions.
    unavailable: SystemFault | None = None

    @property
    def is_failure(self) -> bool | None:
        """Return whether the check failed, or None if it gave no answer."""
        return None if not self.passed and self.failure is None else not self.passed


class Lab(Protocol):
    """Solves attempts and runs the failing check on them. It does each only once, so asking again costs nothing."""

    # The packages that the spec names.
    named: Sequence[Package]

    def solve(self, attempt: Attempt) -> Versions | None:
        """Return the versions that the solver chooses, or None if there is no solution."""

    def run(self, attempt: Attempt, description: str) -> Trial:
        """Solve, install and run the check. The description is for the line of progress."""

    def releases(self, package: Package) -> Sequence[ListedVersion]:
        """List the releases that the spec allows, oldest first."""

    def matters(self, package: Package) -> bool:
        """Say whether the spec's entries lead to this package. They do not lead to pip, which every lock has."""


@cache
def version_key(package: Package, version: str) -> Any:
    """Return a key by which the versions of one package sort."""
    if package.native:
        from rattler import Version

        return Version(version)
    return parse_version(version.partition("+")[0]) or parse_version("0")


def is_older(package: Package, version: str, other: str) -> bool:
    return bool(version_key(package, version) < version_key(package, other))


def releases_beyond(lab: Lab, package: Package, version: str, *, upward: bool) -> list[ListedVersion]:
    """List the available releases that are newer, or older, than a version, nearest first."""
    available = [release for release in lab.releases(package) if release.is_available]
    if upward:
        return [release for release in available if is_older(package, version, release.version)]
    return [release for release in reversed(available) if is_older(package, release.version, version)]


def release_time(lab: Lab, package: Package, version: str) -> float | None:
    """Return when a version was released, or None if that is not known."""
    key = version_key(package, version)
    same = (release for release in lab.releases(package) if version_key(package, release.version) == key)
    return next((release.time for release in same), None)


def first_bad_releases(lab: Lab, package: Package, failure: CheckFailure | None) -> list[str]:
    """List the releases of a package that its error mentions, newest first. It may say when something was removed."""
    if failure is None or package not in failure.named:
        return []
    keys = [version_key(package, version) for version in failure.mentioned_versions]
    versions = [release.version for release in reversed(lab.releases(package))]
    return [version for version in versions if version_key(package, version) in keys]


def run_with(lab: Lab, trial: Trial, package: Package, version: str, remark: str) -> Trial:
    """Run a trial's attempt again with one package at another version."""
    attempt = trial.attempt.with_bounds([Bound(package, "==", version)])
    return lab.run(attempt, f"{package.name} {version}, {remark}")


def with_solvable(lab: Lab, attempt: Attempt, bounds: Sequence[Bound]) -> Attempt:
    """Add as many of these bounds to an attempt as leave it with a solution."""
    whole = attempt.with_bounds(bounds)
    if not bounds or lab.solve(whole):
        return whole
    half = len(bounds) // 2
    return with_solvable(lab, with_solvable(lab, attempt, bounds[:half]), bounds[half:]) if half else attempt


def bisect(
    lab: Lab,
    package: Package,
    good: Trial,
    bad: Trial,
    is_good: Callable[[Trial], bool],
    likely_bad: Collection[str] = (),
) -> tuple[Trial, Trial, SystemFault | None]:
    """Move a good and a bad trial together until no release between their versions of a package can be run.

    `likely_bad` are versions that an earlier search found to be the first bad one. They are tried first.
    The last result is the fault of a release that stays between the two only because it was unavailable.
    """
    upward = is_older(package, good.versions[package], bad.versions[package])
    beyond = releases_beyond(lab, package, good.versions[package], upward=upward)
    short_of_bad = set(releases_beyond(lab, package, bad.versions[package], upward=not upward))
    between = [release for release in beyond if release in short_of_bad]
    bisection, faults = Bisection(len(between)), {}
    while bisection.open:
        ends = good.versions[package], bad.versions[package]
        suspected = [*likely_bad, *first_bad_releases(lab, package, bad.failure)] if upward else []
        in_doubt = [between[at] for at in bisection.open]
        at = bisection.open[
            _next_to_try(in_doubt, *ends, [_first_available(lab, package, version) for version in suspected])
        ]
        trial = run_with(lab, good, package, between[at].version, f"between {ends[0]} and {ends[1]}")
        is_bad = None
        if package in trial.versions and is_good(trial):
            good, is_bad = trial, False
        elif package in trial.versions and trial.failure:
            bad, is_bad = trial, True
        elif trial.unavailable:
            faults[at] = trial.unavailable
        bisection.record(at, is_bad)
    return good, bad, next((faults[at] for at in faults if bisection.last_no < at < bisection.first_yes), None)


def _first_available(lab: Lab, package: Package, version: str) -> str:
    """Return the first release from a version on that a trial can run, or else that version."""
    available = (release.version for release in lab.releases(package) if release.is_available)
    return next((other for other in available if not is_older(package, other, version)), version)


def _next_to_try(between: Sequence[ListedVersion], good: str, bad: str, likely_bad: Collection[str]) -> int:
    """Choose the release that best halves the places where the break may be. One that must be built comes last."""
    versions = [release.version for release in between]
    if known := [at for at, version in enumerate(versions) if version in likely_bad]:
        return known[0]
    if bad in likely_bad:
        return len(versions) - 1
    chances = list(accumulate(_chance_of_a_break(*pair) for pair in pairwise([good, *versions, bad])))
    return min(range(len(between)), key=lambda at: (between[at].needs_compiler, abs(2 * chances[at] - chances[-1])))


def _chance_of_a_break(version: str, following: str) -> int:
    """Weigh a step from one release to the next. Projects break their API more often in larger steps."""
    before, after = version.split("."), following.split(".")
    return 9 if before[:1] != after[:1] else 3 if before[:2] != after[:2] else 1
