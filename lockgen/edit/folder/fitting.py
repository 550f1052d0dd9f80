"""Searches for the Python and the fewest changes with which an old project's requirements solve."""

from __future__ import annotations

import datetime
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace

from packaging.specifiers import SpecifierSet

from lockgen.edit.folder.dating import pythons_for
from lockgen.solver.changes import Change, Entry, apply_changes, compile_change
from lockgen.solver.relax import relax_reachable_targets
from lockgen.solver.what_if import Variant, WhatIf
from lockgen.spec.model import MAIN_GROUP, Spec

_PYTHONS_TO_TRY = 4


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
        python = next((minor for minor in preferred[:_PYTHONS_TO_TRY] if self._solves(main, minor)), None)
        fit = Fit(python or "")
        if python is None:
            self.progress("looking for the fewest pins to lift")
            pythons = list(dict.fromkeys([*preferred, *ranked]))
            relaxed = self.solver.wait(relax_reachable_targets(self.solver, main, pythons))
            if relaxed is None:
                return None
            main, compilable = relaxed.spec, relaxed.built
            fit = Fit(relaxed.python, list(relaxed.changes), relaxed.unreachable)
        fit.changes += self._changes_for_groups(fit, [wanted.target.name for wanted in main.targets], compilable)
        return fit

    def _solves(self, spec: Spec, minor: str, compilable: frozenset[str] = frozenset()) -> bool:
        self.progress(f"solving as of {self.day} for Python {minor}")
        variant = Variant(spec, minor, tuple(map(compile_change, sorted(compilable))), may_compile=False)
        return self.solver.wait(self.solver.failing_target(variant)) is None

    def _changes_for_groups(self, fit: Fit, targets: Collection[str], compilable: frozenset[str]) -> Sequence[Change]:
        """Return the changes that make the groups solve beside the main entries."""
        whole = apply_changes(self.spec, fit.changes)
        whole = replace(whole, targets=whole.select(targets))
        if whole == _without_groups(whole) or self._solves(whole, fit.python, compilable):
            return ()
        self.progress("looking for the fewest pins to lift in the groups")
        relaxed = self.solver.wait(relax_reachable_targets(self.solver, whole, [fit.python]))
        return relaxed.changes if relaxed else ()


def _allows(python: SpecifierSet, minor: str) -> bool:
    return not python.to_range().is_disjoint(SpecifierSet(f"=={minor}.*").to_range())


def _without_groups(spec: Spec) -> Spec:
    targets = []
    for wanted in spec.targets:
        python_entries = tuple(entry for entry in wanted.python_entries if entry.group == MAIN_GROUP)
        conda_entries = tuple(entry for entry in wanted.conda_entries if entry.group == MAIN_GROUP)
        targets.append(replace(wanted, python_entries=python_entries, conda_entries=conda_entries))
    return replace(spec, targets=tuple(targets))
