"""Searches for the Python and the fewest changes with which an old project's requirements solve."""

from __future__ import annotations

import datetime
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from packaging.specifiers import SpecifierSet

from lockgen.base.facts import is_kind
from lockgen.base.names import MAIN_GROUP
from lockgen.edit.folder.dating import pythons_for
from lockgen.solver.changes import Change, Entry, Kind, apply_changes, compile_change
from lockgen.solver.engine import Solution
from lockgen.solver.python_choice import years_late
from lockgen.solver.relax import relax_reachable_targets
from lockgen.solver.what_if import Variant, WhatIf
from lockgen.sources.pypi.releases import parse_version
from lockgen.spec.model import Spec
from lockgen.spec.targets import numbers

_PYTHONS_TO_TRY = 4
# JAX has wheels for an older CUDA only on a page of its own.
_OLDEST_ON_THE_INDEX = "12.0"


@dataclass
class Fit:
    """A Python on which a spec solves, once the changes are made."""

    python: str
    changes: list[Change] = field(default_factory=list)
    # The targets that had to be left out, each with the entries that it cannot have.
    unreachable: dict[str, tuple[Entry, ...]] = field(default_factory=dict)


@dataclass
class Fitter:
    """Fits one spec. Its `python` is a hard limit, while the `preferred` Pythons give way before any pin does."""

    solver: WhatIf
    spec: Spec
    day: datetime.date
    preferred: SpecifierSet
    python_in_use: str | None
    progress: Callable[[str], None]

    def fit(self) -> Fit | None:
        """Return the fit, or None if no change that lockgen may make gives a solution."""
        available = self.solver.wait(self.solver.minors(self.spec))
        ranked = pythons_for(self.day, available, self.python_in_use)
        preferred = [minor for minor in ranked if _allows(self.preferred, minor)] or ranked
        # The groups are left out at first, so that they cannot move the Python.
        main = _without_groups(self.spec)
        compilable: frozenset[str] = frozenset()
        python = self._best_python(main, preferred[:_PYTHONS_TO_TRY])
        fit = Fit(python or "")
        if python is None:
            self.progress("looking for the fewest pins to lift")
            pythons = list(dict.fromkeys([*preferred, *ranked]))
            relaxed = self.solver.wait(relax_reachable_targets(self.solver, main, pythons))
            if relaxed is None:
                return None
            main, compilable = relaxed.spec, relaxed.built
            fit = Fit(relaxed.python, list(relaxed.changes), relaxed.unreachable)
        reachable = replace(self.spec, targets=self.spec.select(wanted.target.name for wanted in main.targets))
        fit.changes += self._changes_for_groups(reachable, fit, compilable)
        return fit

    def _best_python(self, spec: Spec, pythons: Sequence[str]) -> str | None:
        """Return the first Python that has the frozen versions and packages of the day, or else the nearest to that."""
        lost: dict[str, tuple[int, int]] = {}
        for minor in pythons:
            solutions = self.solver.wait(self.solver.solve(Variant(spec, minor, may_compile=False)))
            if solutions:
                lost[minor] = min(map(_pins_lost_to_python, solutions)), years_late(solutions)
                if not any(lost[minor]):
                    break
        return min(lost, key=lost.__getitem__, default=None)

    def _solves(self, spec: Spec, minor: str, compilable: frozenset[str] = frozenset()) -> bool:
        variant = Variant(spec, minor, tuple(map(compile_change, sorted(compilable))), may_compile=False)
        return self.solver.wait(self.solver.failing_target(variant)) is None

    def fit_gpu_target(self, spec: Spec, python: str) -> tuple[str, Sequence[Change]] | None:
        """Return the CUDA version and the changes with which a spec's one target solves, or None if there are none."""
        (wanted,) = spec.targets
        own = wanted.target.cuda or _OLDEST_ON_THE_INDEX
        for cuda in dict.fromkeys([own, max(own, _OLDEST_ON_THE_INDEX, key=numbers)]):
            spec = replace(spec, targets=(replace(wanted, target=replace(wanted.target, cuda=cuda)),))
            if self._solves(_without_groups(spec), python):
                return cuda, self._changes_for_groups(spec, Fit(python), frozenset())
        relaxed = self.solver.wait(relax_reachable_targets(self.solver, _without_groups(spec), [python]))
        if relaxed is None:
            return None
        drops = (change.entry for change in relaxed.changes if change.kind is Kind.DROP and change.entry)
        if not all(is_kind(entry.name, "cuda") for entry in drops):
            return None
        fit = Fit(python, list(relaxed.changes))
        return cuda, [*fit.changes, *self._changes_for_groups(spec, fit, relaxed.built)]

    def _changes_for_groups(self, spec: Spec, fit: Fit, compilable: frozenset[str]) -> Sequence[Change]:
        """Return the changes that make the groups solve beside the main entries."""
        whole = apply_changes(spec, fit.changes)
        if whole == _without_groups(whole) or self._solves(whole, fit.python, compilable):
            return ()
        self.progress("looking for the fewest pins to lift in the groups")
        relaxed = self.solver.wait(relax_reachable_targets(self.solver, whole, [fit.python]))
        return relaxed.changes if relaxed else ()


def _pins_lost_to_python(solution: Solution) -> int:
    """Count the frozen versions in a solution that have files only for other Pythons."""
    count = 0
    for name in solution.chosen.keys() & solution.request.pins.distributions.keys():
        version = parse_version(solution.request.pins.distributions[name].version)
        frozen = solution.view.projects[name].listed.at(version)
        is_lost = frozen and frozen.refusal and frozen.refusal.is_about_python and solution.version_of(name) != version
        count += bool(is_lost)
    return count


def _allows(python: SpecifierSet, minor: str) -> bool:
    return not python.to_range().is_disjoint(SpecifierSet(f"=={minor}.*").to_range())


def _without_groups(spec: Spec) -> Spec:
    targets = []
    for wanted in spec.targets:
        python_entries = tuple(entry for entry in wanted.python_entries if entry.group == MAIN_GROUP)
        conda_entries = tuple(entry for entry in wanted.conda_entries if entry.group == MAIN_GROUP)
        targets.append(replace(wanted, python_entries=python_entries, conda_entries=conda_entries))
    return replace(spec, targets=tuple(targets))
