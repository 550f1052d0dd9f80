"""All that there is to tell about the solved targets of one spec."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from lockgen.base.wording import Note, listed
from lockgen.lock.model import Lock, LockedTarget
from lockgen.project.findings import findings
from lockgen.project.freshness import target_staleness
from lockgen.solver.alignment import named_packages, spread
from lockgen.solver.engine.solution import Solution
from lockgen.solver.explain.doubt import doubt
from lockgen.solver.explain.held_back import HeldBack
from lockgen.solver.explain.notes import held_packages, merged, notes_on
from lockgen.solver.explain.rule_effects import rules_that_changed
from lockgen.spec.model import Spec


@dataclass(frozen=True)
class RuleEffect:
    """A rule that changed the result."""

    id: str
    reason: str
    targets: tuple[str, ...]


@dataclass(frozen=True)
class Mend:
    """A package that had to be held back or added for a check to pass."""

    check: str
    error: str
    package: str
    requirement: str
    # A package and its version; None if the held one fails by itself.
    needed_by: str | None
    # The package's versions on either side of the boundary. None is its absence.
    passed: str | None
    failed: str | None

    @property
    def sides(self) -> str:
        good = f"with {self.package} {self.passed}" if self.passed else f"without {self.package}"
        return f"passed {good} and failed {f'with {self.failed}' if self.failed else 'without it'}"


@dataclass(frozen=True)
class Proof:
    # The target that ran, or this machine's platform if a stand-in did.
    target: str
    stand_in: bool
    checks: tuple[str, ...]
    mends: tuple[Mend, ...]
    trials: int
    unproven: tuple[str, ...]


@dataclass(frozen=True)
class Resolution:
    lock: Lock
    notes: tuple[Note, ...]
    rules: tuple[RuleEffect, ...]
    proof: Proof | None = None


def resolution(
    spec: Spec, lock: Lock, solutions: Mapping[str, Solution], pythons_passed_over: list[str], *, doubting: bool
) -> Resolution:
    """`solutions` lacks the targets that this run left alone."""
    locked = {each.target.name: each for each in lock.targets}
    aligned = [each.name for each in named_packages(spec) if not each.conda]
    held = {name: held_packages(solution, aligned) for name, solution in solutions.items()}
    notes = []
    if pythons_passed_over:
        notes.append(
            Note("note", f"Python {listed(pythons_passed_over)} did not solve on every target, or only by compiling")
        )
    effects: dict[tuple[str, str], set[str]] = {}
    for name, solution in solutions.items():
        found = list(findings(solution.state.reader.book, locked[name]))
        notes += notes_on(solution, held[name])
        notes += (Note(each.rule.advise, each.text, (name,)) for each in found if each.rule.advise)
        for rule in [*rules_that_changed(solution), *(each.rule for each in found if each.rule.env)]:
            effects.setdefault((rule.id, rule.reason), set()).add(name)
    notes += _unaligned(spec, locked, held) if spec.align else ()
    notes += doubt(spec, lock, solutions) if doubting else ()
    for wanted in spec.targets:
        name = wanted.target.name
        if name not in solutions and (name not in locked or target_staleness(spec, wanted, locked[name])):
            state = "no longer matches the spec" if name in locked else "is not in the lock"
            notes.append(Note("warning", f"{name} was not solved, and {state}"))
    rules = tuple(RuleEffect(*rule, tuple(sorted(targets))) for rule, targets in sorted(effects.items()))
    return Resolution(lock, merged(notes), rules)


def _unaligned(spec: Spec, locked: dict[str, LockedTarget], held: dict[str, dict[str, HeldBack]]) -> Iterator[Note]:
    for named in named_packages(spec):
        versions = spread(named, locked)
        if len(versions) > 1:
            shown = "; ".join(f"{version} on {listed(targets)}" for version, targets in versions.items())
            oldest = next(iter(versions.values()))[0]
            cause = held.get(oldest, {}).get(named.name)
            unsolved = "the channels have nothing newer" if oldest in held else "this run kept the lock's version"
            yield Note("warning", f"{named.name} differs: {shown}. On {oldest}, {cause.reason if cause else unsolved}")
