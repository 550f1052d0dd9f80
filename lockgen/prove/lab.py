"""Trials on this machine: solve with some holds, bring a scratch prefix to the result, and run checks in it."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Collection, Iterator, MutableMapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from lockgen.base.errors import LockgenError
from lockgen.host.probe import Host
from lockgen.install.environment import sync
from lockgen.lock.model import Lock, LockedTarget
from lockgen.prefix.inventory import take_inventory
from lockgen.prefix.result import Result
from lockgen.prefix.runner import Runner
from lockgen.prefix.scratch import scratch_prefix
from lockgen.project.opened import OpenedLock, with_build_hashes
from lockgen.prove.evidence import Failure, read_failure
from lockgen.prove.search import Holds, Trial, Versions
from lockgen.solver.trials import Dated, Package, TrialSolver, versions_in
from lockgen.sources.pypi.releases import parse_version
from lockgen.spec.interpreter import minor_of
from lockgen.spec.model import Spec, TargetSpec
from lockgen.verify.running import check_steps, check_variables


class Checked(NamedTuple):
    """The outcome of one of `verify`'s steps."""

    step: str
    subject: str | None
    results: tuple[Result, ...]
    failure: Failure | None
    seconds: float


@dataclass
class Checker(contextlib.ExitStack):
    """Runs checks on locked targets, each once. Its scratch prefixes go when it is closed."""

    host: Host
    offline: bool = False
    progress: Callable[[str], None] = lambda text: None
    # By the digest of the packages and the step's name.
    known: MutableMapping[str, Checked] = field(default_factory=dict)

    def __post_init__(self) -> None:
        super().__init__()
        # One for each Python, since changing that would replace every package.
        self._prefixes: dict[str, Path] = {}

    def recall(self, locked: LockedTarget, names: Sequence[str]) -> list[Checked] | None:
        """The outcomes up to the first failure, if all of those are known."""
        found = []
        for name in names:
            if (checked := self.known.get(f"{locked.packages_digest} {name}")) is None:
                return None
            found.append(checked)
            if checked.failure:
                break
        return found

    def check(
        self,
        spec: Spec,
        locked: LockedTarget,
        timeout: float,
        only: Collection[str] | None = None,
        *,
        again: bool = False,
    ) -> Iterator[Checked]:
        """Install, and run every step or `only` those. `again` runs even those whose outcome is known."""
        prefix = self._installed(spec, locked, quietly=only is not None)
        inventory = take_inventory(prefix)
        skip_gpu = self.host.cuda is None and locked.target.cuda is not None
        # JAX hides its own frames by default, and they say which package a failure is about.
        variables = {**check_variables(locked, prefix, skip_gpu=skip_gpu), "JAX_TRACEBACK_FILTERING": "off"}
        has_failed = False
        for step in sorted(
            check_steps(locked, inventory, spec, self.host, skip_gpu=skip_gpu), key=lambda step: step.advisory
        ):
            key = f"{locked.packages_digest} {step.name}"
            if (only is not None and step.name not in only) or (step.advisory and has_failed):
                continue
            checked = None if again else self.known.get(key)
            if checked is None:
                if only is None:
                    self.progress(step.doing)
                started = time.monotonic()
                results = tuple(step.run(Runner(prefix, variables, timeout)))
                failures = (
                    read_failure(result, inventory, step.subject) for result in results if result.status == "failed"
                )
                checked = Checked(step.name, step.subject, results, next(failures, None), time.monotonic() - started)
                # With more time or a network it may pass, so such a failure is not kept.
                if not checked.failure or checked.failure.is_about_versions:
                    self.known[key] = checked
            has_failed = has_failed or checked.failure is not None
            yield checked

    def _installed(self, spec: Spec, locked: LockedTarget, *, quietly: bool) -> Path:
        minor = minor_of(locked.python or "")
        if minor not in self._prefixes:
            self._prefixes[minor] = self.enter_context(scratch_prefix())
        lock = with_build_hashes(Lock(spec.name, spec.path.name, spec.channels, (locked,)), spec.folder)

        def show(stage: str, done: int, total: int, detail: str = "") -> None:
            if not quietly:
                self.progress(f"installing {locked.target.name} in a scratch folder ({stage}: {done} of {total})")

        opened = OpenedLock(lock, spec.lock_path, spec)
        sync(opened, lock.targets[0], self._prefixes[minor], offline=self.offline, progress=show)
        return self._prefixes[minor]


@dataclass
class MachineLab:
    """The search's lab, for one target and the steps that failed on it."""

    solver: TrialSolver
    checker: Checker
    spec: Spec
    wanted: TargetSpec
    pythons: Sequence[str]
    # The packages that failed. Trials stay as near to them as their holds allow.
    start: LockedTarget
    steps: Sequence[str]
    # Seconds after which a step counts as hanging, and the `time.monotonic()` after which nothing new is tried.
    patience: float
    deadline: float
    # What each trial tried, and how it ended.
    log: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._solved: dict[frozenset[object], LockedTarget | None] = {frozenset(): self.start}
        self._releases: dict[Package, list[Dated]] = {}
        self._unknown: set[str] = set()
        versions = versions_in(self.start)
        self._locked_versions = set(versions.items())
        names = [entry.name for entry in self.wanted.entries]
        self.named: Sequence[Package] = [package for package in versions if package.name in names]

    @property
    def seconds_left(self) -> float:
        return max(0.0, self.deadline - time.monotonic())

    def _locked(self, holds: Holds) -> LockedTarget | None:
        key: frozenset[object] = frozenset(holds)
        if key not in self._solved and self.seconds_left:
            self._solved[key] = None
            if not any(hold.package.name in self.spec.exclude for hold in holds):
                with contextlib.suppress(LockgenError):
                    self._solved[key] = self.solver.solve(
                        self.spec, self.wanted, self.pythons, holds, self.start, self.seconds_left
                    )
        return self._solved.get(key)

    def solve(self, holds: Holds) -> Versions | None:
        locked = self._locked(holds)
        return versions_in(locked) if locked else None

    def releases(self, package: Package) -> Sequence[Dated]:
        """Pre-releases are left out, unless they were locked to begin with."""
        if package not in self._releases:
            self._releases[package] = [
                release
                for release in self.solver.releases(package)
                if not ((version := parse_version(release.version)) and version.is_prerelease)
                or (package, release.version) in self._locked_versions
            ]
        return self._releases[package]

    def run(self, holds: Holds, doing: str) -> Trial:
        locked = self._locked(holds)
        if locked is None:
            return Trial(holds, {})
        outcomes = self.checker.recall(locked, self.steps)
        if outcomes is None and self.seconds_left and locked.packages_digest not in self._unknown:
            outcomes = self._try(locked, doing)
        if outcomes is None:
            return Trial(holds, versions_in(locked))
        return Trial(holds, versions_in(locked), not outcomes[-1].failure, outcomes[-1].failure)

    def _try(self, locked: LockedTarget, doing: str) -> list[Checked] | None:
        label = f"trial {len(self.log) + 1}: {doing}"
        self.checker.progress(label)
        try:
            checks = self.checker.check(self.spec, locked, min(self.patience, self.seconds_left), self.steps)
            failure = next((checked.failure for checked in checks if checked.failure), None)
            ending = failure.error if failure else "passed"
        except LockgenError as error:
            ending = f"not installed: {error.problems[0].message}"
        # A step is missing if the trial went back to a release that it is not for, and then nothing was shown.
        outcomes = self.checker.recall(locked, self.steps)
        if outcomes is None:
            self._unknown.add(locked.packages_digest)
        self.log.append(f"{label}: {'the check does not apply' if outcomes is None and ending == 'passed' else ending}")
        return outcomes
