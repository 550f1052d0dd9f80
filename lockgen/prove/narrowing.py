"""The second half of the search: from a failing and a passing set of versions to the few differences that matter.

The differences are halved until only those are left without which the check fails. Each of them is then bisected, in
whichever direction it differs, so that the result stays as near to the failing lock as passes.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from lockgen.base.bisection import Bisection
from lockgen.prove.evidence import likeliest_for
from lockgen.prove.trial import Attempt, Base, Lab, Trial, bisect, is_older, with_solvable
from lockgen.solver.versions import PYTHON, Bound, Package

# A trial that passed with up to this many bounds says more about the cause than the traceback does.
_FEW_BOUNDS = 4


class Boundary(NamedTuple):
    """A bound that the check needs, with the trials on either side of it."""

    bound: Bound
    passed: Trial
    failed: Trial
    # The trial with all the other bounds and without this one.
    unbounded: Trial


class Narrowed(NamedTuple):
    """The passing trial that is nearest to the failing lock, and the bounds that it needs."""

    best: Trial
    boundaries: list[Boundary]
    # False if the bounds do not account for the whole difference.
    is_complete: bool


class Narrower:
    """Narrows the difference to the failing trial `start`. `known` are bounds that an earlier search arrived at."""

    def __init__(self, lab: Lab, start: Trial, known: Sequence[Bound] = ()) -> None:
        assert start.failure
        self._lab, self._start, self._failure, self._known = lab, start, start.failure, known

    def narrow(self, passing: Trial) -> Narrowed:
        visited = set()
        while True:
            visited.add(frozenset(passing.versions.items()))
            best = self._with_fewest_pins(passing)
            if not _has_only_pins(best):
                return Narrowed(best, self._unconfirmed_additions(best), is_complete=False)
            failed_at: dict[Package, Trial] = {}
            for pin in sorted(bound for bound in best.attempt.bounds if bound.operator):
                best, failed = self._bisected(best, pin)
                further = failed and self._past_the_boundary(best, failed, pin.package)
                if further and frozenset(further.versions.items()) not in visited:
                    passing = further
                    break
                failed_at.update({pin.package: failed} if failed else {})
            else:
                return self._result(best, failed_at)

    def _differences(self, failing: Trial, passing: Trial) -> list[Bound]:
        """List the pins and additions that turn one trial's versions into the other's."""
        found = []
        for package, version in passing.versions.items():
            if package not in failing.versions and not package.native:
                found.append(Bound(package))
            if failing.versions.get(package) != version:
                found.append(Bound(package, "==", version))
        return found

    def _by_suspicion(self, differences: Sequence[Bound], passing: Trial) -> tuple[list[Bound], int]:
        """Sort differences with the likeliest cause first. Also return how many of them there is evidence for."""
        failure, lab = self._failure, self._lab
        moved = {bound.package for bound in passing.attempt.bounds}
        was_moved_alone = passing.attempt == Attempt(passing.attempt.bounds) and len(moved) <= _FEW_BOUNDS
        likely: list[Bound] = []
        if failure.missing:
            # Adding what is missing is a better fix than going back to a release that happens to bring it in.
            added = {bound.package.name for bound in differences if not bound.operator}
            names = [name for name in failure.additions if name in added] + likeliest_for(failure.missing, added)[:1]
            likely += [Bound(Package(name)) for name in names]
        if was_moved_alone:
            likely += sorted(bound for bound in differences if bound.package in moved)
        for suspect in failure.suspects:
            likely += [bound for bound in differences if bound.package == suspect]
        likely = list(dict.fromkeys(likely))

        def unlikeliness(bound: Bound) -> tuple[object, ...]:
            package = bound.package
            is_new = package not in self._start.versions
            is_idle = package != PYTHON and not lab.matters(package)
            return is_idle, is_new, package.native, package not in failure.imported, package not in lab.named

        rest = sorted(sorted(bound for bound in differences if bound not in likely), key=unlikeliness)
        return [*likely, *rest], len(likely)

    def _with_fewest_pins(self, passing: Trial) -> Trial:
        """Keep of a passing trial's differences only those that the check needs. Two may be needed only together."""
        candidates, likely = self._by_suspicion(self._differences(self._start, passing), passing)
        needed: list[Bound] = []
        best = passing
        # The check passes with all of `needed` and `candidates`. The shortest run that passes ends in a needed one.
        while candidates:
            # Place N stands for the first N + 1 candidates. All of them together are known to pass.
            bisection = Bisection(len(candidates) - 1)
            while bisection.open:
                at = next((at for at in (0, likely - 1) if at in bisection.open), bisection.middle)
                trial = self._run_pinned([*needed, *candidates[: at + 1]])
                bisection.record(at, trial.passed)
                best = trial if trial.passed else best
            needed.append(candidates[bisection.first_yes])
            candidates = candidates[: bisection.first_yes]
            if (trial := self._run_pinned(needed)).passed:
                return trial
        return best

    def _run(self, attempt: Attempt, description: str) -> Trial:
        """Run a trial on whose answer the result depends."""
        trial = self._lab.run(attempt, description)
        if trial.unavailable:
            raise trial.unavailable
        return trial

    def _run_pinned(self, pins: Sequence[Bound]) -> Trial:
        names = [f"{pin.package.name} {pin.version}".strip() for pin in pins]
        description = f"only {', '.join(names)}" if len(pins) <= 3 else f"{len(pins)} packages"
        return self._run(Attempt(frozenset(pins)), f"{description} as in the trial that passed")

    def _without(self, trial: Trial, bound: Bound) -> Trial:
        return self._run(trial.attempt.without(bound), f"without {bound}")

    def _bisected(self, best: Trial, pin: Bound) -> tuple[Trial, Trial | None]:
        """Move a pin as far toward the failing lock as passes. Also return the failing trial just beyond it."""
        package = pin.package
        unpinned = self._without(best, pin)
        if unpinned.passed:
            return unpinned, None
        if not unpinned.failure or package not in unpinned.versions or package not in best.versions:
            return best, None
        caps = [bound.version for bound in self._known if bound.package == package and bound.operator == "<"]
        good, bad, unavailable = bisect(self._lab, package, best, unpinned, lambda trial: trial.passed, caps)
        if unavailable:
            raise unavailable
        return good, bad

    def _past_the_boundary(self, best: Trial, failed: Trial, package: Package) -> Trial | None:
        """Find a passing trial with the version that failed, which shows that the cause is in another package."""
        if self._shows_the_same_fault(best, failed, package):
            return None
        version = failed.versions[package]
        at_boundary = best.attempt.with_bounds([Bound(package, "==", version)])
        pinned = {bound.package for bound in best.attempt.bounds}
        # The pin may help only because it drags the real culprit along.
        dragged = [
            bound
            for bound in self._differences(failed, best)
            if bound.package not in pinned and (bound.package == PYTHON or self._lab.matters(bound.package))
        ]
        attempts = {"with the rest as it passed": with_solvable(self._lab, at_boundary, dragged)}
        # Two packages may have to move together, so that each one's pin is in the way of the other.
        alone = frozenset(bound for bound in at_boundary.bounds if bound.package == package or not bound.operator)
        attempts["without the other pins"] = Attempt(alone)
        for remark, attempt in attempts.items():
            if attempt != at_boundary and (trial := self._run(attempt, f"{package.name} {version}, {remark}")).passed:
                return trial
        return None

    def _shows_the_same_fault(self, best: Trial, failed: Trial, package: Package) -> bool:
        """Say whether the failing line uses this package, and is the same unchanged line as in the first failure."""
        assert failed.failure
        caller, first_caller = (
            next((frame for frame in failure.frames if frame.owner != package), None)
            for failure in (failed.failure, self._failure)
        )
        is_named = package in (*failed.failure.named, *failed.failure.used[:1])
        if not (is_named and caller and first_caller and caller.place == first_caller.place):
            return False
        return caller.owner is None or best.versions.get(caller.owner) == failed.versions.get(caller.owner)

    def _result(self, best: Trial, failed_at: dict[Package, Trial]) -> Narrowed:
        for bound in sorted(best.attempt.bounds):
            if (trial := self._without(best, bound)).passed:
                best = trial
        boundaries = []
        for bound in sorted(best.attempt.bounds):
            unbounded = self._without(best, bound)
            failed = failed_at.get(bound.package) if bound.operator else unbounded
            if not unbounded.failure:
                unbounded = self._start
            if not bound.operator:
                boundaries.append(Boundary(bound, best, unbounded, unbounded))
            elif failed and bound.package in best.versions:
                boundaries.append(Boundary(self._one_sided(bound.package, best, failed), best, failed, unbounded))
        return Narrowed(best, boundaries, is_complete=len(boundaries) == len(best.attempt.bounds))

    def _one_sided(self, package: Package, passed: Trial, failed: Trial) -> Bound:
        """Return the floor or the cap at a boundary. A cap also rules out the releases that could not be run."""
        good, bad = (trial.versions[package].partition("+")[0] for trial in (passed, failed))
        if is_older(package, bad, good):
            return Bound(package, ">=", good)
        versions = (release.version for release in self._lab.releases(package))
        untried = [
            version for version in versions if is_older(package, good, version) and is_older(package, version, bad)
        ]
        return Bound(package, "<", untried[0] if untried else bad)

    def _unconfirmed_additions(self, best: Trial) -> list[Boundary]:
        """List what a trial added. No lock can keep an addition without a rule, so it is reported even so."""
        additions = sorted(bound for bound in best.attempt.bounds if not bound.operator)
        return [Boundary(bound, best, self._start, self._start) for bound in additions]


def _has_only_pins(trial: Trial) -> bool:
    """Say whether a trial is the failing lock with some pins and additions, which is what bisection needs."""
    attempt = trial.attempt
    is_exact = all(bound.operator in ("", "==") for bound in attempt.bounds)
    return attempt.base is Base.FAILING and attempt.as_of is None and is_exact
