"""Searches for the day, the Python and the fewest changes with which an old project's requirements solve."""

from __future__ import annotations

import datetime
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace

from packaging.specifiers import SpecifierSet

from lockgen.base.toml import Origin
from lockgen.edit.folder.dating import YEAR, day_of, pythons_for, today, was_released
from lockgen.solver.changes import Change, Entry, apply_changes, compile_change
from lockgen.solver.engine import Solution
from lockgen.solver.relax import relax_reachable_targets
from lockgen.solver.what_if import Variant, WhatIf
from lockgen.spec.model import MAIN_GROUP, PythonEntry, Spec

_PYTHONS_PER_DAY = 4
_DAY = datetime.timedelta(days=1)


@dataclass
class Fit:
    """A day and a Python on which a spec solves, once the changes are made."""

    day: datetime.date
    python: str
    changes: list[Change] = field(default_factory=list)
    # The targets that had to be left out, each with the entries that it cannot have.
    unreachable: dict[str, tuple[Entry, ...]] = field(default_factory=dict)
    # The packages whose release is newer than the day that was asked for, and is the reason for a later day.
    waited_for: list[str] = field(default_factory=list)


@dataclass
class Fitter:
    """Fits one spec. Its `python` is a hard limit, while the `preferred` Pythons give way before any pin does."""

    solver: WhatIf
    spec: Spec
    day: datetime.date
    # The user chose the day, so it may not move.
    is_day_fixed: bool
    preferred: SpecifierSet
    python_in_use: str | None
    progress: Callable[[str], None]

    def fit(self) -> Fit | None:
        """Return the fit, or None if no change that lockgen may make gives a solution."""
        available = self.solver.wait(self.solver.minors(self.spec))
        ranked = pythons_for(self.day, available, self.python_in_use)
        preferred = [minor for minor in ranked if _allows(self.preferred, minor)] or ranked
        # The groups are left out at first, so that they cannot move the day or the Python.
        main = _without_groups(self.spec)
        self.progress(f"solving as of {self.day}")
        compilable: frozenset[str] = frozenset()
        solutions = self._solve(main, self.day, preferred, compilable)
        fit = Fit(self.day, "")
        if solutions is None:
            latest = _on_day(main, self.day if self.is_day_fixed else today())
            solutions = None if self.is_day_fixed else self._first_solved(latest, preferred[:_PYTHONS_PER_DAY])
            if solutions is None:
                self.progress("looking for the fewest pins to lift")
                relaxed = self.solver.wait(
                    relax_reachable_targets(self.solver, latest, list(dict.fromkeys([*preferred, *ranked])))
                )
                if relaxed is None:
                    return None
                main, compilable, solutions = relaxed.spec, relaxed.built, list(relaxed.solutions)
                fit.changes, fit.unreachable = list(relaxed.changes), relaxed.unreachable
                ranked = pythons_for(self.day, self.solver.wait(self.solver.minors(main)), self.python_in_use)
                preferred = [minor for minor in ranked if _allows(self.preferred, minor)]
                preferred = preferred if relaxed.python in preferred else ranked
            if not self.is_day_fixed:
                fit.day, solutions = self._first_day(main, self.day, today(), solutions, preferred, compilable)
        if not self.is_day_fixed:
            fit.day, solutions = self._past_deleted_releases(main, fit.day, solutions, preferred, compilable)
        fit.python = solutions[0].request.python_minor
        if fit.day > self.day:
            fit.waited_for = self._released_on(fit.day, solutions)
        fit.changes += self._changes_for_groups(fit, [wanted.target.name for wanted in main.targets], compilable)
        return fit

    def _solve(
        self, spec: Spec, day: datetime.date, pythons: Sequence[str], compilable: frozenset[str], also: str = ""
    ) -> list[Solution] | None:
        """Solve as of a day, with the first few Pythons that were out by then and with the Python `also`."""
        released = [minor for minor in pythons if was_released(minor, day) or minor == pythons[0]]
        chosen = dict.fromkeys([*released[:_PYTHONS_PER_DAY], *filter(None, [also])])
        return self._first_solved(_on_day(spec, day), list(chosen), compilable)

    def _first_solved(
        self, spec: Spec, pythons: Sequence[str], compilable: frozenset[str] = frozenset()
    ) -> list[Solution] | None:
        changes = tuple(map(compile_change, sorted(compilable)))
        answers = (self.solver.solve(Variant(spec, minor, changes, may_compile=False)) for minor in pythons)
        return next(filter(None, map(self.solver.wait, answers)), None)

    def _release_dates(self, solution: Solution) -> dict[str, datetime.datetime]:
        times = self.solver.wait(solution.release_times())
        return {name: datetime.datetime.fromtimestamp(time, datetime.UTC) for name, time in times.items()}

    def _first_day(
        self,
        spec: Spec,
        start: datetime.date,
        end: datetime.date,
        at_end: list[Solution],
        pythons: Sequence[str],
        compilable: frozenset[str],
    ) -> tuple[datetime.date, list[Solution]]:
        """Return the first day from `start` on which a spec solves, and its solutions. It solves on the day `end`.

        A later day only adds releases, so bisection finds the first. It leans to the early side, because a solve that
        fails is quicker than one that succeeds.
        """
        known_python = at_end[0].request.python_minor
        failed, day = start - _DAY, start
        while end - failed > _DAY:
            self.progress(f"solving as of {day}")
            solutions = self._solve(spec, day, pythons, compilable, known_python)
            if solutions:
                end, at_end = day, solutions
            else:
                failed = day
            day = failed + _DAY * max((end - failed).days // 3, 1)
        return end, at_end

    def _past_deleted_releases(
        self,
        spec: Spec,
        day: datetime.date,
        solutions: list[Solution],
        pythons: Sequence[str],
        compilable: frozenset[str],
    ) -> tuple[datetime.date, list[Solution]]:
        """Move to a later day if this one solves only with a much older release, because its own were deleted."""
        floors, oldest = [], day
        for solution in solutions:
            for name, released in self._release_dates(solution).items():
                version = solution.version_of(name)
                listed = [found.release for found in solution.view.projects[name].listed.candidates if found.release]
                has_later_only = listed and all(day_of(max(0, release.first_upload)) > day for release in listed)
                if has_later_only and released.date() < day - YEAR / 4:
                    oldest = min(oldest, released.date())
                    floors.append(PythonEntry(name, SpecifierSet(f">{version}"), Origin(str(spec.path))))
        if not floors:
            return day, solutions
        newer = replace(spec, constraints=(*spec.constraints, *floors))
        # A later release is likelier to run the code than an earlier one, so it may be twice as far from the day.
        end = min(day + 2 * (day - oldest), day + YEAR, today())
        at_end = self._solve(newer, end, pythons, compilable)
        return self._first_day(newer, day, end, at_end, pythons, compilable) if at_end else (day, solutions)

    def _released_on(self, day: datetime.date, solutions: Sequence[Solution]) -> list[str]:
        found = set()
        for solution in solutions:
            dates = self._release_dates(solution)
            found |= {f"{name} {solution.version_of(name)}" for name in dates if dates[name].date() == day}
        return sorted(found)

    def _changes_for_groups(self, fit: Fit, targets: Collection[str], compilable: frozenset[str]) -> Sequence[Change]:
        """Return the changes that make the groups solve beside the main entries."""
        whole = apply_changes(self.spec, fit.changes)
        whole = _on_day(replace(whole, targets=whole.select(targets)), fit.day)
        self.progress("solving the groups")
        if whole == _without_groups(whole) or self._first_solved(whole, [fit.python], compilable):
            return ()
        relaxed = self.solver.wait(relax_reachable_targets(self.solver, whole, [fit.python]))
        return relaxed.changes if relaxed else ()


def _allows(python: SpecifierSet, minor: str) -> bool:
    return not python.to_range().is_disjoint(SpecifierSet(f"=={minor}.*").to_range())


def _on_day(spec: Spec, day: datetime.date) -> Spec:
    end_of_day = datetime.datetime.combine(day + _DAY, datetime.time(), datetime.UTC)
    return replace(spec, as_of=end_of_day if day < today() else None)


def _without_groups(spec: Spec) -> Spec:
    targets = []
    for wanted in spec.targets:
        python_entries = tuple(entry for entry in wanted.python_entries if entry.group == MAIN_GROUP)
        conda_entries = tuple(entry for entry in wanted.conda_entries if entry.group == MAIN_GROUP)
        targets.append(replace(wanted, python_entries=python_entries, conda_entries=conda_entries))
    return replace(spec, targets=tuple(targets))
