"""Proving one spec: solve, run the checks, learn rules from a failure, and repeat until a fresh solve passes."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from lockgen.base.errors import CheckError, NoSolutionError, Problem
from lockgen.base.settings import number_setting
from lockgen.base.wording import Note, counted, listed
from lockgen.host.probe import probe_host
from lockgen.lock.model import Lock, LockedTarget
from lockgen.project.fitness import install_obstacles
from lockgen.project.opened import suitability
from lockgen.project.proof import Proof
from lockgen.prove.evidence import Failure
from lockgen.prove.lab import Checked, Checker, MachineLab
from lockgen.prove.learnt import existing_text, mend_of, with_repairs
from lockgen.prove.search import Repair, Search
from lockgen.solver.api import SolveOptions, solve_spec
from lockgen.solver.explain.outcome import Resolution
from lockgen.solver.trials import TrialSolver, trial_solver
from lockgen.spec.interpreter import minor_of
from lockgen.spec.model import OLDEST_PYTHON, Spec
from lockgen.spec.rules.load import learnt_path, read_rules
from lockgen.spec.rules.model import matches_any
from lockgen.spec.targets import PLATFORMS, Target, numbers

_LIMIT = "LOCKGEN_PROVE_SECONDS"
_TRIALS_SHOWN = 15


def prove(spec: Spec, options: SolveOptions) -> Resolution:
    """Solve and prove a spec. Nothing is written: the lock carries the text of the learnt rules."""
    offline = options.offline
    with Checker(probe_host(), offline, options.progress) as checker, trial_solver(spec, offline=offline) as solver:
        return _Prover(spec, options.targets, checker, solver).run(lambda spec: solve_spec(spec, options))


class _Prover:
    def __init__(self, spec: Spec, targets: Collection[str], checker: Checker, solver: TrialSolver) -> None:
        self._spec, self._targets, self._checker, self._solver = spec, targets, checker, solver
        self._limit = number_setting(_LIMIT, 900)
        self._deadline = 0.0
        self._learnt: str | None = None
        self._repairs: list[Repair] = []
        self._log: list[str] = []
        self._notes: list[Note] = []

    def run(self, solve: Callable[[Spec], Resolution]) -> Resolution:
        failed_before = set()
        while True:
            resolution = self._solved(solve)
            spec, locked = self._runnable(resolution.lock)
            checked = list(self._checker.check(spec, locked, self._limit))
            self._deadline = self._deadline or time.monotonic() + self._limit - sum(step.seconds for step in checked)
            failed = self._lasting(spec, locked, checked)
            if not failed:
                return self._proven(resolution, locked, list(self._checker.check(spec, locked, self._limit)))
            if locked.packages_digest in failed_before:
                raise self._error(failed, "the versions that passed cannot be kept by rules")
            failed_before.add(locked.packages_digest)
            self._learn(spec, locked, failed, patience=max(60, 10 * max(step.seconds for step in checked)))

    def _solved(self, solve: Callable[[Spec], Resolution]) -> Resolution:
        try:
            return solve(self._spec)
        except NoSolutionError as error:
            if not self._repairs:
                raise
            holds = listed(str(repair.hold) for repair in self._repairs)
            problem = Problem(
                f"the checks pass with {holds}, but not every target solves with that, so nothing was written"
            )
            raise NoSolutionError([problem, *error.problems]) from error

    def _runnable(self, lock: Lock) -> tuple[Spec, LockedTarget]:
        """The target that suits this machine, or else a stand-in with a target's entries and, if it can, versions."""
        spec, host = self._spec, self._checker.host
        chosen = spec.select(self._targets)
        solved = [locked for locked in lock.targets if any(locked.target == wanted.target for wanted in chosen)]
        if fitting := [locked for locked in solved if not install_obstacles(locked, host)]:
            return spec, max(fitting, key=lambda locked: suitability(locked, host))
        if host.platform in PLATFORMS:
            target = Target.default(host.platform, f"{host.platform}-stand-in")
            whole = replace(
                chosen[0],
                target=replace(target, glibc=_lower(target.glibc, host.glibc), macos=_lower(target.macos, host.macos)),
            )
            shared = replace(
                whole,
                python_entries=tuple(entry for entry in whole.python_entries if not entry.per_target),
                conda_entries=tuple(entry for entry in whole.conda_entries if not entry.per_target),
            )
            for wanted in (whole, shared):
                locked = self._solver.solve(spec, wanted, _pythons(solved[0])[:1], near=solved[0])
                if locked and wanted.entries and not install_obstacles(locked, host):
                    return replace(spec, targets=(wanted,)), locked
        raise CheckError(
            f"no target runs on this {host.platform} machine, and the spec's entries cannot be installed on it either",
            hint="run --prove on a machine of one of the targets",
        )

    def _lasting(self, spec: Spec, locked: LockedTarget, checked: Sequence[Checked]) -> list[Checked]:
        """The failures that are worth a search: those that happen again."""
        failed = [step for step in checked if step.failure]
        # What fails only beside a broken import is searched for later, if it is still there.
        if failed and not _failure(failed[0]).is_about_versions:
            raise self._error(failed, "no other version would mend a hang, the network or the GPU, so none was tried")
        failed = [step for step in failed if _failure(step).is_about_versions] or failed
        # A package's smoke program imports it too.
        failed = list({step.subject or step.step: step for step in failed}.values())
        while failed:
            (again,) = self._checker.check(spec, locked, self._limit, [failed[0].step], again=True)
            if again.failure:
                return failed
            self._notes.append(
                Note("warning", f"{again.step} failed once, and then passed: {_failure(failed.pop(0)).error}")
            )
        return []

    def _learn(self, spec: Spec, locked: LockedTarget, failed: Sequence[Checked], patience: float) -> None:
        path = learnt_path(self._spec.path)
        text = self._learnt or existing_text(path)
        self._checker.progress(f"{failed[0].step} fails: {_failure(failed[0]).error}")
        (wanted,) = spec.select([locked.target.name])
        self._solver.solve(spec, wanted, _pythons(locked), near=locked)  # So that it knows these packages' releases.
        names = [step.step for step in failed]
        lab = MachineLab(
            self._solver,
            self._checker,
            spec,
            wanted,
            _pythons(locked),
            locked,
            names,
            patience,
            self._deadline,
            self._log,
        )
        start = lab.run((), "the lock as it is")
        repairs = Search(lab).repairs(start) if start.failure else None
        if not repairs:
            tried = f"{counted(len(self._log), 'trial')} found no versions that pass"
            raise self._error(
                failed, tried if lab.seconds_left else f"{tried} in {self._limit} s", out_of_time=not lab.seconds_left
            )
        if not lab.seconds_left:
            self._notes.append(
                Note("warning", f"the time ran out, so more may be held back than is needed; {_LIMIT} allows more")
            )
        self._repairs += repairs
        self._learnt = with_repairs(text, repairs, locked.target.platform)
        # As when the file is loaded, the spec's own rules win over learnt ones with the same id.
        taken = {rule.id for rule in self._spec.rules}
        new = (rule for rule in read_rules(path, self._learnt) if rule.id not in taken)
        on = (rule for rule in new if not matches_any(rule.id, self._spec.rules_off))
        self._spec = replace(self._spec, rules=(*self._spec.rules, *on))

    def _error(self, failed: Sequence[Checked], cause: str, *, out_of_time: bool = False) -> CheckError:
        results = (_failure(step).result for step in failed)
        problems = [Problem(f"{result.check}: {result.summary}", result.details) for result in results]
        if out_of_time or any(_failure(step).result.timed_out for step in failed):
            hint = f"raise {_LIMIT} if it is only slow"
        else:
            hint = "mend the check, add what it lacks to the spec, or loosen the spec's bounds"
        return CheckError(
            [*problems, Problem(f"nothing was written: {cause}", tuple(self._log[-_TRIALS_SHOWN:]), (hint,))]
        )

    def _proven(self, resolution: Resolution, locked: LockedTarget, checked: Sequence[Checked]) -> Resolution:
        results = [result for step in checked for result in step.results]
        passed = tuple(result.check for result in results if result.status == "passed")
        name = locked.target.name
        targets = tuple(
            replace(other, proof=passed) if other.target.name == name else other for other in resolution.lock.targets
        )
        stand_in = resolution.lock.target(name) is None
        unproven = tuple(other.target.name for other in targets if other.target.name != name and not other.proof)
        warnings = [
            Note("warning", line) for result in results if result.status == "warning" for line in result.details
        ]
        skipped = [
            Note("note", f"{result.check} was skipped: {result.summary}")
            for result in results
            if result.status == "skipped"
        ]
        return Resolution(
            replace(resolution.lock, targets=targets, learnt_rules=self._learnt),
            (*resolution.notes, *skipped, *self._notes, *warnings),
            resolution.rules,
            Proof(
                locked.target.platform if stand_in else name,
                stand_in,
                passed,
                tuple(map(mend_of, self._repairs)),
                len(self._log),
                unproven,
            ),
            resolution.downloads,
        )


def _failure(step: Checked) -> Failure:
    assert step.failure
    return step.failure


def _pythons(locked: LockedTarget) -> list[str]:
    """The locked one, and then the older ones. A solve takes only those that the spec allows."""
    newest = numbers(minor_of(locked.python or ""))[1]
    return [f"3.{minor}" for minor in range(newest, OLDEST_PYTHON[1] - 1, -1)]


def _lower(usual: str | None, actual: str | None) -> str | None:
    return min(usual, actual, key=numbers) if usual and actual else usual
