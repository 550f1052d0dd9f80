"""The search between a failing lock and a passing one, and the blame for what it finds.

It does no I/O: a `Lab` solves and runs each trial. `exploring` finds a set of versions that passes, and `narrowing`
cuts its difference from the failing lock down to the bounds that the check needs.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from lockgen.prove.evidence import CheckFailure, Frame
from lockgen.prove.exploring import Explorer
from lockgen.prove.narrowing import Boundary, Narrower
from lockgen.prove.trial import Lab, Trial, version_key
from lockgen.solver.versions import Bound, Package


@dataclass(frozen=True)
class Finding:
    """A bound that the check needs, and who needs it."""

    bound: Bound
    # The trials on either side of the bound, and the trial without it.
    passed: Trial
    failed: Trial
    unbounded: Trial
    failure: CheckFailure
    # The package that fails without the bound, which may be the bounded one itself. None stands for the project.
    blamed: Package | None
    # The line of the project's own code that fails, such as "train.py:12".
    at: str | None = None

    @property
    def blamed_version(self) -> str:
        """The version of the blamed package from which on, or up to which, the bound is known to be needed."""
        package = self.blamed
        assert package
        versions = [trial.versions[package] for trial in (self.failed, self.unbounded) if package in trial.versions]
        extreme = min if self.bound.operator == ">=" else max
        return extreme(versions, key=lambda version: version_key(package, version))


class SearchResult(NamedTuple):
    """The best trial that passes, and why it differs from the failing lock."""

    best: Trial
    findings: list[Finding]
    # False if the findings do not account for the whole difference.
    is_complete: bool


def search(lab: Lab, start: Trial, *, known: Sequence[Bound] = (), effort: float = float("inf")) -> SearchResult | None:
    """Find the passing versions that are nearest to those of a failing trial. Return None if nothing passes.

    `known` are bounds that fixed a similar failure before. `effort` is the highest cost of a change to try.
    """
    passing = Explorer(lab, known).find_passing(start, effort)
    if passing is None:
        return None
    best, boundaries, is_complete = Narrower(lab, start, known).narrow(passing)
    return SearchResult(best, list(map(_with_blame, boundaries)), is_complete)


def _with_blame(boundary: Boundary) -> Finding:
    """Blame on evidence only: a frame of the traceback, or the package whose own import or smoke program failed."""
    bound, passed, failed, unbounded = boundary
    failure = failed.failure
    assert failure
    frame = _frame_to_blame(failure, bound)
    if frame:
        at = frame.place if frame.owner is None else None
        return Finding(bound, passed, failed, unbounded, failure, frame.owner, at)
    blamed = failure.subject
    if blamed == bound.package:
        # It is too new or too old for a package that the error names, or else it fails by itself.
        blamed = next((package for package in failure.named if package != blamed and not package.native), blamed)
    return Finding(bound, passed, failed, unbounded, failure, blamed)


def _frame_to_blame(failure: CheckFailure, bound: Bound) -> Frame | None:
    """Return the innermost frame, outside the bounded package, whose code can be said to use that package."""
    package = bound.package
    own = next((frame for frame in failure.frames if frame.owner is None), None)
    # A helper such as `numpy.testing.assert_allclose` only raises what the project's own test found.
    if own and failure.is_assertion:
        return own
    is_used = package.native or not bound.operator or package in (*failure.named, *failure.imported)
    for frame in failure.frames:
        if frame.owner == package:
            is_used = True
        elif frame.owner is None or is_used or package in frame.dependencies:
            return frame
    return None
