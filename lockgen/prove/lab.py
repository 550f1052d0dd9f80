"""The search's lab on this machine: it solves an attempt, brings a scratch prefix to the result, and runs one check."""

from __future__ import annotations

import datetime
import time
from collections.abc import Collection, MutableMapping, Sequence
from dataclasses import dataclass, field, replace

from lockgen.base.errors import CheckError, LockgenError, SystemFault
from lockgen.lock.model import LockedTarget
from lockgen.prove.checking import MORE_TIME, WHOLE_STEP, Checked, Checker
from lockgen.prove.evidence import CheckFailure, dependency_graph, reachable
from lockgen.prove.trial import Attempt, Base, Trial, Versions, is_older, version_key
from lockgen.solver.versions import PYTHON, Bound, ListedVersion, Package, versions_in
from lockgen.solver.what_if import Variant, WhatIf
from lockgen.sources.pypi.releases import parse_version
from lockgen.spec.interpreter import minor_of
from lockgen.spec.model import Spec, TargetSpec


class OutOfTime(SystemFault):
    """The search has used up its time."""


class CodeChanged(Exception):
    """A check fails on the very packages on which it was proven, so no other versions are to blame."""

    def __init__(self, failure: CheckFailure) -> None:
        self.failure = failure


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
    # If the check is a suite under pytest, only these of its tests run.
    tests: tuple[str, ...] = ()

    def failure_in(self, checked: Checked) -> CheckFailure | None:
        others = (failure for name, failure in checked.failures.items() if name not in self.tolerated)
        return checked.failures.get(self.name) or next(others, None)


@dataclass
class Workbench:
    """What the searches of one proof share: the solver, the scratch prefixes, and the outcomes so far."""

    solver: WhatIf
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

    def remember(self, locked: LockedTarget, checked: Checked, tests: Sequence[str] = ()) -> None:
        self.outcomes[" ".join([locked.packages_digest, checked.step, *tests])] = checked

    def recall(self, locked: LockedTarget, steps: Sequence[str], tests: Sequence[str] = ()) -> Checked | None:
        """Return the outcome of the first of these steps that has run on these packages."""
        keys = (" ".join([locked.packages_digest, step, *tests]) for step in steps)
        return next(filter(None, map(self.outcomes.get, keys)), None)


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
    # The `time.monotonic()` at which to give up, unless a trial has passed by then.
    give_up_at: float = float("inf")
    # The digest of the packages on which the earlier lock says that this very check passed.
    proven: str = ""

    def __post_init__(self) -> None:
        self._solved: dict[Attempt, LockedTarget | None] = {Attempt(): self.failing}
        self._releases: dict[Package, list[ListedVersion]] = {}
        # The digests of the sets of packages on which the check gave no answer, each with any fault that was the cause.
        self._unanswered: dict[str, SystemFault | None] = {}
        # The first fault that made a trial unavailable. If nothing passes, that trial might have.
        self.fault: SystemFault | None = None
        self._versions = versions_in(self.failing)
        self._in_use = set(reachable(dependency_graph(self.failing), [None]))
        self._direct = {Package(entry.name) for entry in self.wanted.python_entries if entry.direct}
        names = {*(entry.name for entry in self.wanted.entries), *self.failing.own_distributions}
        self.named: Sequence[Package] = [package for package in self._versions if package.name in names]
        self._knows_releases = False

    @property
    def _seconds_left(self) -> float:
        return min(self.bench.seconds_left, max(0.0, self.give_up_at - time.monotonic()))

    def locked(self, attempt: Attempt) -> LockedTarget | None:
        """Return the solution of an attempt, or None if it has none. Raise SystemFault if that cannot be known."""
        if attempt not in self._solved:
            self._require_time()
            try:
                self._solved[attempt] = self._solve(attempt)
            except CheckError:
                self._solved[attempt] = None  # The metadata of one of its sources cannot be built.
        return self._solved[attempt]

    def solve(self, attempt: Attempt) -> Versions | None:
        locked = self.locked(attempt)
        return versions_in(locked) if locked else None

    def _require_time(self) -> None:
        if not self._seconds_left:
            raise OutOfTime("the time for the search ran out", hint=MORE_TIME)

    def matters(self, package: Package) -> bool:
        return package in self._in_use

    def releases(self, package: Package) -> Sequence[ListedVersion]:
        """List the releases that a trial may choose, oldest first. A pre-release counts only if it was locked."""
        if not self._knows_releases:
            # The solver lists only the packages of its own solutions, and the failing lock came from another solver.
            self._knows_releases = True
            self._lock([Variant(self._own_spec, self._versions[PYTHON], pins=self.failing.packages)])
        if not self._releases.get(package) and package not in (*self._direct, *self.fixed):
            listed = self.bench.solver.wait(self.bench.solver.releases(package))
            found = [release for release in listed if self._may_choose(package, release)]
            self._releases[package] = sorted(found, key=lambda release: version_key(package, release.version))
        return self._releases.get(package, [])

    def run(self, attempt: Attempt, description: str) -> Trial:
        try:
            locked = self.locked(attempt)
        except OutOfTime:
            raise
        except SystemFault as fault:
            self.fault = self.fault or fault
            return Trial(attempt, {}, unavailable=fault)
        if locked is None:
            return Trial(attempt, {})
        checked = self.bench.recall(locked, self.goal.steps, self.goal.tests)
        if checked is None and locked.packages_digest not in self._unanswered:
            self._require_time()
            checked = self._try(locked, description)
        if checked is None:
            return Trial(attempt, versions_in(locked), unavailable=self._unanswered[locked.packages_digest])
        failure = self.goal.failure_in(checked)
        if failure is None:
            self.give_up_at = float("inf")
        elif locked.packages_digest == self.proven:
            raise CodeChanged(failure)
        return Trial(attempt, versions_in(locked), failure is None, failure)

    def check(self, locked: LockedTarget) -> Checked | None:
        """Install a target and run the goal's check on it. Return None if that check does not apply to its versions.

        If the machine or the network gets in the way, it is tried once more. After that, SystemFault is raised.
        """
        try:
            return self._check_once(locked)
        except SystemFault:
            if not self._seconds_left:
                raise
            return self._check_once(locked)

    def _check_once(self, locked: LockedTarget) -> Checked | None:
        environment = self.bench.checker.install(self.spec, locked, quietly=True)
        steps = {step.name: step for step in environment.steps}
        step = next((steps[name] for name in self.goal.steps if name in steps), None)
        if step is None:
            return None
        for name in self.goal.after:
            earlier = environment.run(steps[name], self.timeout)
            earlier.require_available()
            if WHOLE_STEP in earlier.failures:
                return earlier
        checked = environment.run(step, self.timeout, tests=self.goal.tests)
        checked.require_available()
        return checked

    @property
    def _own_spec(self) -> Spec:
        return replace(self.spec, targets=(self.wanted,))

    def _lock(self, variants: Sequence[Variant]) -> LockedTarget | None:
        return self.bench.solver.wait(self.bench.solver.locked(variants, self.wanted.target.name))

    def _may_choose(self, package: Package, release: ListedVersion) -> bool:
        if package.native or release.version == self._versions.get(package):
            return True
        version = parse_version(release.version)
        return not (version and version.is_prerelease)

    def _solve(self, attempt: Attempt) -> LockedTarget | None:
        kept = [Bound(package, "==", self._versions[package]) for package in self.fixed if package in self._versions]
        bounds = sorted(bound for bound in (*attempt.bounds, *kept) if bound.package not in self._direct)
        base = {Base.FAILING: self.failing, Base.PREVIOUS: self.previous, Base.NEWEST: None}[attempt.base]
        if any(bound.package.name in self.spec.exclude for bound in bounds):
            return None
        if attempt.base is Base.PREVIOUS and base is None:
            return None
        # An upgrade keeps what the lock builds from source, since a trial starts no large build by itself.
        preferred = base.packages if base else self.failing.recipes
        pythons = self._pythons(base, bounds, attempt.as_of)
        bounds = [bound for bound in bounds if bound.package != PYTHON]
        spec, as_of = self._own_spec, _moment(attempt.as_of) if attempt.as_of else None
        if attempt.base is Base.NEWEST:
            spec = replace(spec, resolution="highest", as_of=None)
        locked = self._lock(
            [Variant(spec, minor, (), tuple(bounds), tuple(preferred), as_of=as_of) for minor in pythons]
        )
        if locked:
            self._in_use.update(reachable(dependency_graph(locked), [None, *(bound.package for bound in bounds)]))
        return locked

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

    def _try(self, locked: LockedTarget, description: str) -> Checked | None:
        bench = self.bench
        if locked is not self.failing:
            bench.tried.add(locked.packages_digest)
        checked = fault = None
        try:
            checked = self.check(locked)
            failure = checked and self.goal.failure_in(checked)
            ending = f"failed with {failure.error}" if failure else "passed" if checked else "the check does not apply"
        except SystemFault as error:
            fault, ending = error, f"unavailable: {error.problems[0].message}"
        except LockgenError as error:
            ending = f"not installed: {error.problems[0].message}"
        bench.log.append(f"trial {len(bench.log) + 1}: {description}: {ending}")
        bench.checker.progress(bench.log[-1])
        if checked is None or not all(failure.is_about_versions for failure in checked.failures.values()):
            self._unanswered[locked.packages_digest], self.fault = fault, self.fault or fault
            return None
        bench.remember(locked, checked, self.goal.tests)
        return checked


def _moment(time: float) -> datetime.datetime:
    return datetime.datetime.fromtimestamp(time, datetime.UTC)
