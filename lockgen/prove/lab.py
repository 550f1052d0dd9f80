"""The search's lab on this machine: it solves an attempt, brings a scratch prefix to the result, and runs one check."""

from __future__ import annotations

import contextlib
import datetime
import time
from collections.abc import Collection, MutableMapping, Sequence
from dataclasses import dataclass, field, replace

from lockgen.base.errors import LockgenError
from lockgen.lock.model import LockedTarget
from lockgen.prove.checking import WHOLE_STEP, Checked, Checker
from lockgen.prove.evidence import Failure, dependency_graph, reachable
from lockgen.prove.trial import Attempt, Base, Trial, Versions, is_older, release_time, version_key
from lockgen.solver.trials import PYTHON, Bound, Package, Release, TrialSolver, versions_in
from lockgen.sources.pypi.releases import parse_version
from lockgen.spec.interpreter import minor_of
from lockgen.spec.model import Spec, TargetSpec

_DAY = 86_400


@dataclass(frozen=True)
class Goal:
    """The check that a search must get to pass."""

    # A trial runs the first of these steps that applies to its versions.
    steps: tuple[str, ...]
    # In a check of many names, the one to restore, and those that were missing already and may stay so.
    name: str = WHOLE_STEP
    tolerated: frozenset[str] = frozenset()
    # These steps run first, since the check may need the files that they write.
    after: tuple[str, ...] = ()

    def failure_in(self, checked: Checked) -> Failure | None:
        others = (failure for name, failure in checked.failures.items() if name not in self.tolerated)
        return checked.failures.get(self.name) or next(others, None)


@dataclass
class Workbench:
    """What the searches of one proof share: the solver, the scratch prefixes, and the outcomes so far."""

    solver: TrialSolver
    checker: Checker
    # The `time.monotonic()` after which nothing new is tried.
    deadline: float = float("inf")
    # By the digest of the packages and the step's name.
    outcomes: MutableMapping[str, Checked] = field(default_factory=dict)
    # One line for each trial, with how it ended.
    log: list[str] = field(default_factory=list)
    # The digests of the different sets of packages that trials have run.
    tried: set[str] = field(default_factory=set)

    @property
    def seconds_left(self) -> float:
        return max(0.0, self.deadline - time.monotonic())

    def remember(self, locked: LockedTarget, checked: Checked) -> None:
        self.outcomes[f"{locked.packages_digest} {checked.step}"] = checked

    def recall(self, locked: LockedTarget, steps: Sequence[str]) -> Checked | None:
        """Return the outcome of the first of these steps that has run on these packages."""
        return next(filter(None, (self.outcomes.get(f"{locked.packages_digest} {step}") for step in steps)), None)


@dataclass
class MachineLab:
    """The `Lab` for one failing target and one goal."""

    bench: Workbench
    spec: Spec
    wanted: TargetSpec
    failing: LockedTarget
    goal: Goal
    # The seconds after which a check counts as hanging.
    timeout: float
    # What the command's earlier lock had for this target.
    previous: LockedTarget | None = None
    # Packages that must keep their versions.
    fixed: Collection[Package] = ()
    # A trial may go past the spec's `as-of`.
    may_move_date: bool = False
    # The `time.monotonic()` at which to give up, unless a trial has passed by then.
    give_up_at: float = float("inf")

    def __post_init__(self) -> None:
        self._solved: dict[Attempt, LockedTarget | None] = {Attempt(): self.failing}
        self._releases: dict[Package, list[Release]] = {}
        # The digests of the sets of packages on which the check gave no answer.
        self._inconclusive: set[str] = set()
        self._versions = versions_in(self.failing)
        self._in_use = set(reachable(dependency_graph(self.failing), [None]))
        self._direct = {Package(entry.name) for entry in self.wanted.python_entries if entry.direct}
        names = {entry.name for entry in self.wanted.entries}
        self.named: Sequence[Package] = [package for package in self._versions if package.name in names]
        self._knows_releases = False

    @property
    def _seconds_left(self) -> float:
        return min(self.bench.seconds_left, max(0.0, self.give_up_at - time.monotonic()))

    def locked(self, attempt: Attempt) -> LockedTarget | None:
        """Return the solution of an attempt, or None if it has none or the time is up."""
        if attempt not in self._solved and self._seconds_left:
            self._solved[attempt] = None
            with contextlib.suppress(LockgenError):
                self._solved[attempt] = self._solve(attempt)
        return self._solved.get(attempt)

    def solve(self, attempt: Attempt) -> Versions | None:
        locked = self.locked(attempt)
        return versions_in(locked) if locked else None

    def matters(self, package: Package) -> bool:
        return package in self._in_use

    def releases(self, package: Package) -> Sequence[Release]:
        """List the releases that a trial may choose, oldest first. A pre-release counts only if it was locked."""
        if not self._knows_releases:
            # The solver lists only the packages of its own solutions, and the failing lock came from another solver.
            self._knows_releases = True
            python = [self._versions[PYTHON]]
            self.bench.solver.solve(self.spec, self.wanted, python, (), self.failing.packages, self.bench.seconds_left)
        if not self._releases.get(package) and package not in (*self._direct, *self.fixed):
            found = [release for release in self.bench.solver.releases(package) if self._may_choose(package, release)]
            self._releases[package] = sorted(found, key=lambda release: version_key(package, release.version))
        return self._releases.get(package, [])

    def run(self, attempt: Attempt, description: str) -> Trial:
        locked = self.locked(attempt)
        if locked is None:
            return Trial(attempt, {})
        checked = self.bench.recall(locked, self.goal.steps)
        if checked is None and self._seconds_left and locked.packages_digest not in self._inconclusive:
            checked = self._try(locked, description)
        if checked is None:
            return Trial(attempt, versions_in(locked))
        failure = self.goal.failure_in(checked)
        if failure is None:
            self.give_up_at = float("inf")
        return Trial(attempt, versions_in(locked), failure is None, failure)

    def check(self, locked: LockedTarget, timeout: float) -> Checked | None:
        """Install a target and run the goal's check on it. Return None if that check does not apply to its versions."""
        installation = self.bench.checker.install(self.spec, locked, quietly=True)
        steps = {step.name: step for step in installation.steps}
        step = next((steps[name] for name in self.goal.steps if name in steps), None)
        for name in self.goal.after:
            earlier = installation.run(steps[name], timeout)
            if WHOLE_STEP in earlier.failures:
                return earlier
        return installation.run(step, timeout) if step else None

    def day_needed(self, versions: Versions) -> datetime.datetime | None:
        """Return the spec's `as-of`, moved to the end of the first day on which all these versions were out."""
        if self.spec.as_of is None:
            return None
        dated = [package for package in versions if not package.native and self.matters(package)]
        times = [release_time(self, package, versions[package]) or 0 for package in dated]
        return max(self.spec.as_of, _moment((max(times, default=0) // _DAY + 1) * _DAY))

    def _may_choose(self, package: Package, release: Release) -> bool:
        if package.native or release.version == self._versions.get(package):
            return True
        version, as_of = parse_version(release.version), None if self.may_move_date else self.spec.as_of
        is_too_late = as_of and release.time and release.time >= as_of.timestamp()
        return not (is_too_late or (version and version.is_prerelease))

    def _solve(self, attempt: Attempt) -> LockedTarget | None:
        kept = [Bound(package, "==", self._versions[package]) for package in self.fixed if package in self._versions]
        bounds = sorted(bound for bound in (*attempt.bounds, *kept) if bound.package not in self._direct)
        base = {Base.FAILING: self.failing, Base.PREVIOUS: self.previous, Base.NEWEST: None}[attempt.base]
        if any(bound.package.name in self.spec.exclude for bound in bounds):
            return None
        if attempt.base is Base.PREVIOUS and base is None:
            return None
        # An upgrade keeps what the lock builds from source, since a trial starts no large build by itself.
        preferred = base.packages if base else [package for package in self.failing.packages if package.recipe]
        pythons = self._pythons(base, bounds, attempt.as_of)
        bounds = [bound for bound in bounds if bound.package != PYTHON]
        for as_of in self._dates(attempt):
            spec = replace(self.spec, as_of=as_of)
            if locked := self.bench.solver.solve(spec, self.wanted, pythons, bounds, preferred, self._seconds_left):
                self._in_use.update(reachable(dependency_graph(locked), [None, *(bound.package for bound in bounds)]))
                return locked
        return None

    def _pythons(self, base: LockedTarget | None, bounds: Sequence[Bound], as_of: float | None) -> list[str]:
        """List the Pythons to try in turn: the base's own, then the older ones, and then the newer ones."""
        releases = self.releases(PYTHON)
        minors = [release.version for release in releases] or [self._versions[PYTHON]]
        out_by_then = [release.version for release in releases if as_of and release.time and release.time <= as_of]
        first = minor_of(base.python or "") if base else (out_by_then or minors)[-1]
        for bound in bounds:
            if bound.package == PYTHON and bound.operator == "==":
                minors = [minor for minor in minors if minor == bound.version]
            elif bound.package == PYTHON:
                minors = [minor for minor in minors if is_older(PYTHON, minor, bound.version)]
        newer = [minor for minor in minors if is_older(PYTHON, first, minor)]
        return [*(minor for minor in reversed(minors) if minor not in newer), *newer]

    def _dates(self, attempt: Attempt) -> list[datetime.datetime | None]:
        """List the values of `as-of` to try in turn."""
        own = self.spec.as_of
        if attempt.as_of:
            asked = _moment(attempt.as_of)
            return [min(asked, own) if own and not self.may_move_date else asked]
        if not (own and self.may_move_date):
            return [own]
        if attempt.base is Base.NEWEST:
            return [None]
        # What a pin drags along comes from the pin's own day, if it can.
        return [
            self.day_needed({bound.package: bound.version for bound in attempt.bounds if bound.operator == "=="}),
            None,
        ]

    def _try(self, locked: LockedTarget, description: str) -> Checked | None:
        bench = self.bench
        if locked is not self.failing:
            bench.tried.add(locked.packages_digest)
        try:
            checked = self.check(locked, min(self.timeout, bench.seconds_left))
            failure = checked and self.goal.failure_in(checked)
            ending = f"failed with {failure.error}" if failure else "passed" if checked else "the check does not apply"
        except LockgenError as error:
            checked, failure, ending = None, None, f"not installed: {error.problems[0].message}"
        bench.log.append(f"trial {len(bench.log) + 1}: {description}: {ending}")
        bench.checker.progress(bench.log[-1])
        # With more time or a network the check might have passed.
        if checked is None or (failure and not failure.is_about_versions):
            self._inconclusive.add(locked.packages_digest)
            return None
        bench.remember(locked, checked)
        return checked


def _moment(time: float) -> datetime.datetime:
    return datetime.datetime.fromtimestamp(time, datetime.UTC)
