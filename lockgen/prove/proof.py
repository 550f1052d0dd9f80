"""Proves one spec: solve, run the checks, search when one fails, learn rules, and repeat until every check passes."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from lockgen.base.errors import BuildFailed, CheckError, NoSolutionError, Problem, SystemFault
from lockgen.base.names import MAIN_GROUP
from lockgen.base.settings import number_setting
from lockgen.base.wording import Note, counted, listed
from lockgen.host.probe import probe_host
from lockgen.lock.model import Lock, LockedTarget, differences_from
from lockgen.prefix.result import Result
from lockgen.project.proof import Proof
from lockgen.project.records import has_valid_proof, record_proof
from lockgen.prove.checking import WHOLE_STEP, Checked, Checker
from lockgen.prove.evidence import CheckFailure
from lockgen.prove.exploring import THOROUGH
from lockgen.prove.floors import require_true_floors
from lockgen.prove.inspection import inspect_target
from lockgen.prove.lab import CodeChanged, Goal, MachineLab, OutOfTime, Workbench
from lockgen.prove.learnt import LearntRules, mend_of
from lockgen.prove.runnable import Runnable, preferring, runnable_target
from lockgen.prove.search import Finding, SearchResult, search
from lockgen.prove.trial import Attempt, is_older
from lockgen.solver.api import SolveOptions, solve_spec
from lockgen.solver.explain.outcome import Resolution
from lockgen.solver.versions import PYTHON, Package, versions_in
from lockgen.solver.what_if import Variant, what_if
from lockgen.spec.model import Spec
from lockgen.verify.smoke import smoke_programs

_LIMIT = "LOCKGEN_PROVE_SECONDS"
_TRIALS_SHOWN = 15
# How often to search for other versions that pass, when some target has no solution with those that were found.
_MOST_SEARCHES = 3
# The share of the time limit in which a search must find a passing trial, if its failure would only be a warning.
_SHARE_FOR_A_WARNING = 1 / 8


class Revival(NamedTuple):
    """How the proof of a folder that is being imported differs from others.

    It is about the folder's own check, so a failure of a package that only a group names is reported and not repaired.
    """

    # The rules that an earlier proof has learnt, which are in the spec but not yet in a file.
    learnt_text: str | None = None


def prove(spec: Spec, options: SolveOptions, revival: Revival | None = None) -> Resolution:
    """Solve and prove a spec. Nothing is written: the resolution's lock carries the text of the learnt rules."""
    with (
        Checker(probe_host(), offline=options.offline, progress=options.progress) as checker,
        what_if(spec, offline=options.offline) as solver,
    ):
        bench = Workbench(solver, checker)
        try:
            return _Prover(spec, options, bench, revival).run()
        except SystemFault as fault:
            if not bench.log:
                raise
            why = Problem("nothing was written, since the result depends on that", tuple(bench.log[-_TRIALS_SHOWN:]))
            raise SystemFault([*fault.problems, why]) from fault


class _Interrupted(SystemFault):
    """The machine or the network got in the way of a check, which is worth another try."""


class _Failed(NamedTuple):
    """A check that failed, and the environment in which it did."""

    where: Runnable
    checked: Checked
    # The steps that a trial may run to find out whether the failure is gone.
    steps: tuple[str, ...]
    # The earlier checks that left files, which this one may need.
    after: tuple[str, ...]

    def is_only_a_warning(self, name: str) -> bool:
        """Say whether the proof goes on if nothing fixes this failure: one missing name, or a group's import."""
        return name != WHOLE_STEP or (self.checked.is_import and self.where.is_only_in_groups(self.checked.subject))


class _Prover:
    def __init__(self, spec: Spec, options: SolveOptions, bench: Workbench, revival: Revival | None) -> None:
        self._spec, self._options, self._bench, self._revival = spec, options, bench, revival
        self._limit = number_setting(_LIMIT, 900)
        self._learnt = LearntRules.beside(spec, revival.learnt_text if revival else None)
        # The locks to compare a failure with. An upgrade past the days that has none starts from the dated lock.
        self._previous = options.previous
        # The failures that no version fixes and that are only warnings, by step and name.
        self._waived: set[tuple[str, str]] = set()
        self._searched: set[tuple[str, Goal]] = set()
        self._notes: list[Note] = []
        self._unbuildable_groups: set[str] = set()

    def run(self) -> Resolution:
        resolution = self._first_resolution()
        while True:
            runnable = self._runnable(resolution.lock)
            try:
                outcome = self._run_checks(runnable)
            except _Interrupted:
                outcome = self._run_checks(runnable)
            except BuildFailed as failure:
                if MAIN_GROUP in failure.groups or failure.groups <= self._unbuildable_groups:
                    raise
                self._unbuildable_groups |= failure.groups
                self._warn(f"{failure.going_on}; `lockgen install` shows why")
                continue
            if isinstance(outcome, _Failed):
                resolution = self._fixed(resolution, outcome)
                continue
            passed = [result.check for checked in outcome for result in checked.results if result.status == "passed"]
            confirmed = self._learnt.keeping_untested(passed)
            if confirmed == self._learnt:
                return self._proven(resolution, runnable, outcome, tuple(passed))
            self._learnt = confirmed
            resolution = self._solve(confirmed, resolution.lock)

    def _current_spec(self, learnt: LearntRules) -> Spec:
        return learnt.applied_to(self._spec)

    def _solve(self, learnt: LearntRules, preferred: Lock | None = None) -> Resolution:
        """Solve with these learnt rules, as the command asked or else keeping the versions of `preferred`."""
        options = self._options
        if preferred:
            options = replace(options, previous=(preferred,), upgrade=False, upgrade_packages=(), refresh=False)
        return solve_spec(self._current_spec(learnt), options)

    def _runnable(self, lock: Lock) -> Runnable:
        spec = self._current_spec(self._learnt)
        whole = runnable_target(spec, lock, self._options.targets, self._bench.checker.host, self._bench.solver)
        return whole.without_groups(self._unbuildable_groups) or whole

    def _first_resolution(self) -> Resolution:
        """Solve without the learnt rules that are in the way, since findings age. The checks will show which return."""
        loaded = self._learnt
        if self._options.upgrade:
            self._pass_days()
        retried = loaded.retrying(self._bench.checker.host.platform, additions=self._options.upgrade)
        resolution = self._solve(retried)
        if retried == loaded:
            return resolution
        self._learnt = retried
        self._learnt = retried.keeping_unbroken(versions_in(self._runnable(resolution.lock).locked))
        return resolution if self._learnt == retried else self._solve(self._learnt)

    def _pass_days(self) -> None:
        """Let an upgrade go past the days where a check can show how far. An import alone shows too little."""
        spec = self._spec
        if spec.resolution == "lowest":
            return
        has_check = any(wanted.checks for wanted in spec.select(self._options.targets))
        with_program = (name for name, program in smoke_programs().items() if program.code)
        if not self._previous:
            dated = self._solve(self._learnt).lock
            self._previous = (dated,) if any(locked.days for locked in dated.targets) else ()
        self._options = replace(self._options, passed_days=frozenset(["*"] if has_check else with_program))

    def _run_checks(self, runnable: Runnable) -> list[Checked] | _Failed:
        """Run every check afresh, and then import the main packages without the groups. Stop at the first failure."""
        outcome = self._run_steps(runnable, only_imports=False)
        main = runnable.without_groups()
        if isinstance(outcome, _Failed) or main is None:
            return outcome
        without_groups = self._run_steps(main, only_imports=True)
        return without_groups if isinstance(without_groups, _Failed) else outcome

    def _run_steps(self, runnable: Runnable, *, only_imports: bool) -> list[Checked] | _Failed:
        checker = self._bench.checker
        installation = checker.install(runnable.spec, runnable.locked, quietly=only_imports, strictly=not only_imports)
        steps = [step for step in installation.steps if step.is_import or not only_imports]
        # What matters least comes last, so that a search for it cannot use up the time that the other checks need.
        steps.sort(key=lambda step: step.advisory or runnable.is_only_in_groups(step.subject))
        outcomes: list[Checked] = []
        with contextlib.closing(installation.run_all(steps, self._limit, checker.progress)) as running:
            for checked in running:
                self._require_evidence(checked)
                self._require_same_answer(runnable.locked, checked)
                self._bench.remember(runnable.locked, checked)
                is_only_reported = self._revival and runnable.is_only_in_groups(checked.subject)
                if not is_only_reported and any((checked.step, name) not in self._waived for name in checked.failures):
                    # A package's smoke program imports it too, and may need a stricter bound than the import does.
                    smoke = [step.name for step in steps if checked.subject and step.subject == checked.subject]
                    writers = tuple(earlier.step for earlier in outcomes if earlier.has_results)
                    return _Failed(runnable, checked, (*smoke[-1:], checked.step), () if checked.subject else writers)
                outcomes.append(checked)
        return outcomes

    def _require_evidence(self, checked: Checked) -> None:
        """Raise an error if a check's outcome, good or bad, says nothing about the locked packages."""
        try:
            checked.require_available()
        except SystemFault as fault:
            # A check that ran out of time has had all that there is.
            if any(result.timed_out for result in checked.results):
                raise
            raise _Interrupted(fault.problems) from fault
        for result in checked.results:
            if result.outside_program:
                cause = f"{result.outside_program} is not in the environment, so it does not see the locked packages"
                raise _proves_nothing(result, cause, "add the package that has that program to the spec")
            if checked.edited:
                cause = f"it changed {checked.edited[0]}, so what ran is not what the lock installs"
                raise _proves_nothing(result, cause, "leave installed packages as they are; a recipe can patch one")
            # An import has already named the files that it passes over.
            if result.unread and not (self._revival and result.status != "skipped"):
                cause = f"it cannot read {listed(result.unread[:5])}"
                raise _proves_nothing(result, cause, "repair that code, or give the check a folder without it")

    def _require_same_answer(self, locked: LockedTarget, checked: Checked) -> None:
        earlier = self._bench.recall(locked, [checked.step])
        failure = checked.failures.get(WHOLE_STEP)
        if earlier and not earlier.failures and failure and failure.is_about_versions:
            raise self._flaky(failure, "passed and then failed")

    def _fixed(self, resolution: Resolution, failed: _Failed) -> Resolution:
        """Search for versions that fix a failed check, and solve every target with what was learnt."""
        bench, checked = self._bench, failed.checked
        bench.deadline = min(bench.deadline, time.monotonic() + self._limit)
        for name, failure in checked.failures.items():
            if (checked.step, name) in self._waived:
                continue
            bench.checker.progress(f"{checked.step} fails: {failure.error}")
            goal = Goal(failed.steps, name, frozenset(checked.failures) - {name}, failed.after)
            try:
                fixed = self._search_for(goal, resolution, failed) if failure.is_about_versions else None
            except CodeChanged as changed:
                raise self._code_changed(changed.failure) from None
            if fixed:
                return fixed
            if not failed.is_only_a_warning(name):
                raise self._no_fix(failure)
            self._waived.add((checked.step, name))
        return resolution

    def _search_for(self, goal: Goal, resolution: Resolution, failed: _Failed) -> Resolution | None:
        """Return None if no versions pass. Among those that do, it prefers ones that every target can have."""
        where, fixed = failed.where, set[Package]()
        goal = self._with_failing_tests_alone(goal, failed)
        if (where.locked.packages_digest, goal) in self._searched:
            raise self._error(failed.checked.failures[goal.name], "the versions that passed cannot be kept by rules")
        self._searched.add((where.locked.packages_digest, goal))
        conflict = None
        for _ in range(_MOST_SEARCHES):
            lab, effort = self._lab(goal, failed, fixed), float("inf")
            if failed.is_only_a_warning(goal.name):
                # The environment may well be usable as it is, so this is not worth the slowest changes.
                lab.give_up_at, effort = time.monotonic() + self._limit * _SHARE_FOR_A_WARNING, THOROUGH
            try:
                outcome = search(lab, lab.run(Attempt(), "the lock"), known=self._learnt.retried_bounds, effort=effort)
            except OutOfTime:
                if not failed.is_only_a_warning(goal.name):
                    raise
                outcome = None
            if outcome is None and lab.fault and not failed.is_only_a_warning(goal.name):
                raise lab.fault
            if conflict is None and goal.name == WHOLE_STEP:
                self._confirm(lab, failed.checked.failures[goal.name], was_fixed=outcome is not None)
            if outcome is None:
                break
            try:
                return self._learn(outcome, lab, resolution.lock)
            except NoSolutionError as error:
                conflict = conflict or _no_solution_with(outcome.findings, error)
                fixed.update(self._in_the_way(outcome, resolution.lock))
        if conflict and goal.name == WHOLE_STEP:
            raise conflict
        return None

    def _with_failing_tests_alone(self, goal: Goal, failed: _Failed) -> Goal:
        """Narrow a goal to the tests that failed, if they also fail alone. The whole suite confirms the result."""
        if not failed.checked.failed_tests:
            return goal
        narrow = replace(goal, tests=failed.checked.failed_tests)
        self._bench.checker.progress(f"running {counted(len(narrow.tests), 'failing test')} alone")
        checked = self._lab(narrow, failed, ()).check(failed.where.locked)
        if checked is None or not checked.failed_tests:
            return goal
        self._bench.remember(failed.where.locked, checked, narrow.tests)
        return narrow

    def _lab(self, goal: Goal, failed: _Failed, fixed: Collection[Package]) -> MachineLab:
        where = failed.where
        # The shipped checks are short, so one that takes this long has hung.
        timeout = max(60, self._limit / 8) if failed.checked.subject else self._limit
        previous = where.counterpart_in(self._previous)
        lab = MachineLab(self._bench, where.spec, where.wanted, where.locked, goal, timeout, previous, fixed)
        is_own_check = goal.name == WHOLE_STEP and failed.checked.step.startswith("verify.") and not self._revival
        was_proven = previous and previous.target == where.locked.target and failed.checked.step in previous.proof
        if is_own_check and previous and was_proven and has_valid_proof(self._spec, previous):
            lab.proven = previous.packages_digest
        return lab

    def _confirm(self, lab: MachineLab, failure: CheckFailure, *, was_fixed: bool) -> None:
        """Run the first failing set again. If it now passes, the trials have shown nothing about versions."""
        has_run_twice = bool(lab.goal.tests)
        if not has_run_twice and (was_fixed or (self._bench.seconds_left and not failure.missing)):
            self._bench.checker.progress(
                f"running {failure.result.check} on the failing versions again, in case it is flaky"
            )
            checked = replace(lab, goal=Goal(lab.goal.steps[-1:], after=lab.goal.after)).check(lab.failing)
            if checked and not checked.failures:
                raise self._flaky(failure, "failed and then passed")

    def _learn(self, outcome: SearchResult, lab: MachineLab, lock: Lock) -> Resolution:
        passing = lab.locked(outcome.best.attempt)
        assert passing
        learnt = self._learnt.with_findings(outcome.findings, passing.target.platform, outcome.best.versions)
        resolution = self._solve_toward(passing, lab, learnt, lock)
        self._learnt = learnt
        if not outcome.is_complete:
            self._warn(
                f"no bound on a version explains why {lab.goal.steps[-1]} failed, so the lock keeps the packages that "
                "passed; an upgrade without --prove would bring the failure back"
            )
        return resolution

    def _solve_toward(self, passing: LockedTarget, lab: MachineLab, learnt: LearntRules, lock: Lock) -> Resolution:
        """Solve every target with the new rules. Where those alone lead elsewhere, pins keep what passed."""
        if not self._revival:
            resolution = self._solve(learnt)
            locked = resolution.lock.target(passing.target.name)
            if locked and locked.packages_digest == passing.packages_digest:
                return resolution
        chosen = [wanted.target.name for wanted in self._spec.select(self._options.targets)]
        chosen = [name for name in chosen if name in (learnt.checks.get(lab.goal.steps[-1]) or chosen)]
        return self._solve(learnt, preferring(lock, lab.failing, passing, chosen))

    def _in_the_way(self, outcome: SearchResult, lock: Lock) -> list[Package]:
        """Return the bounded packages whose bound leaves some target without a solution, or all if none does alone."""
        spec, solver = self._current_spec(self._learnt), self._bench.solver
        python = outcome.best.versions[PYTHON]
        packages = []
        for finding in outcome.findings:
            for wanted in spec.select(self._options.targets):
                locked = lock.target(wanted.target.name)
                variant = Variant(spec, python, bounds=(finding.bound,), pins=locked.packages if locked else ())
                if not solver.wait(solver.locked([variant], wanted.target.name)):
                    packages.append(finding.bound.package)
        return packages or [finding.bound.package for finding in outcome.findings]

    def _warn(self, text: str) -> None:
        if (note := Note("warning", text)) not in self._notes:
            self._notes.append(note)

    def _no_fix(self, failure: CheckFailure) -> CheckError:
        result, bench = failure.result, self._bench
        if result.lacks_secret:
            return self._error(failure, "the check lacks a secret, so no other version was tried", result.hints[-1])
        if not failure.is_about_versions:
            return self._error(failure, "no other version would fix the GPU, so none was tried")
        if failure.is_missing_from_the_project:
            cause = f"{failure.frames[0].place} imports {failure.missing}, which no lock and no allowed Python has"
            known = [f"`lockgen add {name}` adds the package that has it" for name in failure.additions]
            return self._error(failure, cause, *known or ["add the package that has it to the spec"])
        cause = f"{counted(len(bench.tried), 'trial')} found no versions that pass"
        return self._error(failure, cause, "fix the check, add what it lacks to the spec, or loosen the spec's bounds")

    def _code_changed(self, failure: CheckFailure) -> CheckError:
        place = next((f"{frame.place}: " for frame in failure.frames if frame.owner is None), "")
        cause = (
            f"the check fails on the very packages that were proven, so the code has changed: {place}{failure.error}"
        )
        hint = "fix the code; if it needs another package or version on purpose, say so in the spec"
        return self._error(failure, cause, hint)

    def _flaky(self, failure: CheckFailure, change: str) -> CheckError:
        cause = f"{failure.result.check} {change} on the same packages, so it is flaky or keeps state between runs"
        return self._error(failure, cause, "make the check give the same answer every time")

    def _error(self, failure: CheckFailure, cause: str, *hints: str | None) -> CheckError:
        result, trials = failure.result, tuple(self._bench.log[-_TRIALS_SHOWN:])
        return CheckError(
            [
                Problem(f"{result.check}: {result.summary}", result.details),
                Problem(f"nothing was written: {cause}", trials, tuple(filter(None, hints))),
            ]
        )

    def _proven(
        self, resolution: Resolution, runnable: Runnable, outcomes: Sequence[Checked], passed: tuple[str, ...]
    ) -> Resolution:
        name, learnt = runnable.locked.target.name, self._learnt
        if self._spec.resolution == "lowest":
            require_true_floors(runnable, learnt.findings)
        targets = tuple(
            record_proof(self._spec, locked, passed) if locked.target.name == name else locked
            for locked in resolution.lock.targets
        )
        if not self._revival:
            spec, checker = self._current_spec(learnt), self._bench.checker
            for wanted in spec.select(self._options.targets):
                other = resolution.lock.target(wanted.target.name)
                if other and other.target.name != name and not self._was_inspected(other):
                    checker.progress(f"reading the binaries of {other.target.name}")
                    self._notes += inspect_target(spec, other, runnable.locked, offline=self._options.offline)
        stand_in = resolution.lock.target(name) is None
        named = set(
            map(Package, [*(entry.name for entry in runnable.wanted.entries), *runnable.locked.own_distributions])
        )
        proof = Proof(
            runnable.locked.target.platform if stand_in else name,
            stand_in,
            passed,
            tuple(replace(mend_of(finding, named), rule=rule) for rule, finding in learnt.new_findings().items()),
            len(self._bench.tried),
            tuple(locked.target.name for locked in targets if not locked.proof),
            self._upgraded(runnable),
            learnt.lifted,
            {
                locked.target.name: differences
                for locked in targets
                if (differences := differences_from(runnable.locked, locked))
            },
        )
        return replace(
            resolution,
            lock=replace(resolution.lock, targets=targets, learnt_rules=learnt.changed_text),
            notes=(
                *resolution.notes,
                *self._notes,
                *(note for checked in outcomes for note in _notes_on(checked, was_searched=not self._revival)),
            ),
            proof=proof,
        )

    def _was_inspected(self, locked: LockedTarget) -> bool:
        """Say whether an earlier proof has already read exactly these packages."""
        proven = (lock for lock in self._options.previous if any(each.proof for each in lock.targets))
        earlier = filter(None, (lock.target(locked.target.name) for lock in proven))
        return any(each.packages_digest == locked.packages_digest for each in earlier)

    def _upgraded(self, runnable: Runnable) -> int | None:
        previous = runnable.counterpart_in(self._options.previous)
        if not previous or not (self._options.upgrade or self._options.upgrade_packages):
            return None
        before, after = versions_in(previous), versions_in(runnable.locked)
        return sum(is_older(package, before[package], after[package]) for package in before.keys() & after.keys())


def _proves_nothing(result: Result, cause: str, hint: str) -> CheckError:
    return CheckError([Problem(f"nothing was written: {result.check} proves nothing, because {cause}", (), (hint,))])


def _no_solution_with(findings: Sequence[Finding], error: NoSolutionError) -> NoSolutionError:
    bounds = listed(str(finding.bound) for finding in findings)
    problem = Problem(f"the checks pass with {bounds}, but not every target solves with that, so nothing was written")
    return NoSolutionError([problem, *error.problems])


def _notes_on(checked: Checked, *, was_searched: bool) -> list[Note]:
    """Return what the user should know about a step of the final run, which did not stop the proof."""
    notes = []
    for result in checked.results:
        if result.status == "skipped":
            notes.append(Note("note", f"{result.check} was skipped: {result.summary}"))
        elif result.status == "failed":
            error = checked.failures[WHOLE_STEP].error
            how = "with every version that was tried" if was_searched else "in a group, where it was not repaired"
            notes.append(Note("warning", f"{result.check} fails {how}: {error}"))
        else:
            notes += [Note("warning", line) for line in result.details]
    if checked.installed:
        installed = listed(checked.installed)
        notes.append(Note("warning", f"{checked.step} installed {installed}, which the lock does not hold"))
    return notes
