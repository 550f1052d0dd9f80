"""Finds few changes that together make a spec solve. The hints of a failed solve and `import` both use it.

For one Python, the search loosens whatever each failure blames until every target solves. It then takes back each
change that turns out to be needless, the most drastic first. Last, it moves each lifted pin to the nearest release that
solves. Of several Pythons, the one that needs the least wins.

Compiling counts as a change that is worse than a lifted pin. An old release seldom builds for a new Python, and trying
one sdist after another takes minutes.
"""

from __future__ import annotations

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from packaging.version import Version

from lockgen.base.bisection import Bisection
from lockgen.base.names import MAIN_GROUP
from lockgen.solver.changes import (
    Change,
    Entry,
    Kind,
    apply_changes,
    bound_change,
    compile_change,
    drop_change,
    entry_changes,
    is_same_entry,
    target_changes,
)
from lockgen.solver.engine import Conflict, Solution
from lockgen.solver.explain.failure import Failure, explain_conflicts
from lockgen.solver.python_choice import years_late
from lockgen.solver.what_if import Variant, WhatIf
from lockgen.sources.pypi.releases import parse_version
from lockgen.spec.model import CondaEntry, Spec

_RELEASE_IN_A_BOUND = re.compile(r"(?:^|[=<>,| ])(\d+(?:\.\d+)*)")
_MOST_FAILURES = 60
# This many Pythons are searched for fewer lifted pins. Further ones are searched only to save a package.
_PYTHONS_TO_SEARCH = 3


@dataclass(frozen=True)
class RelaxPolicy:
    """What a search may change. The defaults suit hints."""

    raises_systems: bool = True
    # An entry of an optional group gives way before any entry of the main group does.
    groups_are_optional: bool = False
    # A lifted range becomes the nearest release, as a lifted exact pin always does. Otherwise it becomes "*".
    pins_ranges: bool = False
    # The caller leaves out a target that cannot have some entry, and then searches the other targets again.
    leaves_out_targets: bool = False


class Cost(NamedTuple):
    """How much a set of changes gives up. Costs compare by their first field, then by the second, and so on."""

    dropped_everywhere: int = 0
    dropped_on_targets: int = 0
    changed: int = 0
    changed_in_groups: int = 0
    years_late: int = 0


@dataclass(frozen=True)
class Relaxation:
    """Changes that were seen to make a spec solve with one Python."""

    # The spec with all of the changes.
    spec: Spec
    python: str
    changes: tuple[Change, ...]
    solutions: tuple[Solution, ...]
    cost: Cost = field(default_factory=Cost)
    # The targets that were left out of `spec`, each with the entries that it cannot have.
    unreachable: dict[str, tuple[Entry, ...]] = field(default_factory=dict)

    @property
    def drops_a_package(self) -> bool:
        """Say whether an entry had to be removed from any target."""
        return any(change.kind is Kind.DROP for change in self.changes)

    @property
    def built(self) -> frozenset[str]:
        """The distributions that must be compiled, because no binary fits."""
        return frozenset(name for solution in self.solutions for name in solution.fallbacks)


class _Survey(NamedTuple):
    """What one solve of each target shows about a Python."""

    solved: tuple[str, ...]
    # The entries whose bound no usable release meets on some target.
    unmet: tuple[Entry, ...]
    estimate: Cost


class Relaxer:
    """Searches for changes to one spec. `best` holds the best result so far, in case the caller's time runs out."""

    def __init__(self, session: WhatIf, spec: Spec, policy: RelaxPolicy) -> None:
        self.best: Relaxation | None = None
        self._session = session
        self._spec = spec
        self._policy = policy
        self._surveys: dict[str, _Survey] = {}

    async def cheapest(self, pythons: Sequence[str]) -> Relaxation | None:
        """Return the cheapest changes for any of these Pythons, with each lifted pin still as "*".

        Of two Pythons that cost the same, the earlier wins.
        """
        estimates = {}
        for minor in pythons:
            survey = await self._survey(minor)
            estimates[minor] = survey.estimate
            if len(survey.solved) == len(self._spec.targets):
                break
        found: dict[str, Relaxation] = {}

        def rank(minor: str) -> tuple[Cost, int]:
            return found[minor].cost if minor in found else estimates[minor], pythons.index(minor)

        for minor in sorted(estimates, key=rank):
            if self.best and rank(self.best.python) < rank(minor):
                break
            if self.best and len(found) >= _PYTHONS_TO_SEARCH and not self.best.drops_a_package:
                break
            if self.best and await self._may_skip_python(minor, self.best, len(found)):
                continue
            changes = await self._loosen(minor)
            relaxation = None if changes is None else await self._result(await self._take_back(changes, minor), minor)
            if relaxation:
                found[minor] = relaxation
                self.best = found[min(found, key=rank)]
        return self.best

    async def _may_skip_python(self, minor: str, best: Relaxation, pythons_searched: int) -> bool:
        """Say whether this Python would be searched only to keep a dropped entry, and can keep no such entry."""
        if not self._policy.leaves_out_targets:
            return False
        if pythons_searched < _PYTHONS_TO_SEARCH and not _unreachable_targets(best):
            return False
        for drop in (change for change in best.changes if change.kind is Kind.DROP):
            if drop.entry and await self._solves_alone(drop.entry, drop.targets, minor):
                return False
        return True

    async def _solves_alone(self, entry: Entry, targets: Sequence[str], minor: str) -> bool:
        """Say whether any version of an entry solves on one of these targets when the spec asks for nothing else."""
        unbounded = replace(apply_changes(self._spec, [bound_change(entry)]), constraints=())
        for wanted in unbounded.select(targets):
            drops = tuple(drop_change(other) for other in wanted.entries if other.name != entry.name)
            if await self._session.solve(Variant(unbounded, minor, drops), [wanted.target.name]):
                return True
        return False

    async def _survey(self, minor: str) -> _Survey:
        """Solve each target as it is, and estimate from the failures what this Python would cost."""
        if minor not in self._surveys:
            solved = []
            unmet: dict[Entry, None] = {}
            unavailable: list[Entry] = []
            for wanted in self._spec.targets:
                result = await self._session.solve_one(self._variant([], minor), wanted.target.name)
                if isinstance(result, Solution):
                    solved.append(wanted.target.name)
                elif isinstance(result, Conflict):
                    for entry, has_other_releases in (await result.unmet_entries()).items():
                        if has_other_releases:
                            unmet[entry] = None
                        elif not self._is_optional(entry):
                            unavailable.append(entry)
            everywhere = {entry for entry in unavailable if unavailable.count(entry) == len(self._spec.targets)}
            in_groups = sum(map(self._is_optional, unmet))
            on_targets = sum(entry not in everywhere for entry in unavailable)
            estimate = Cost(len(everywhere), on_targets, len(unmet) - in_groups, in_groups)
            if len(solved) < len(self._spec.targets):
                estimate = max(estimate, Cost(changed_in_groups=1))
            self._surveys[minor] = _Survey(tuple(solved), tuple(unmet), estimate)
        return self._surveys[minor]

    async def _loosen(self, minor: str) -> list[Change] | None:
        """Add changes against one failure after another, until every target solves."""
        changes = [bound_change(entry) for entry in (await self._survey(minor)).unmet]
        for _ in range(_MOST_FAILURES):
            spec = apply_changes(self._spec, changes)
            failing = await self._failing_target(changes, minor)
            if failing is None:
                return changes
            result = await self._session.solve_one(self._variant(changes, minor), failing)
            if not isinstance(result, Conflict):
                return None
            (failure,) = await explain_conflicts([result], [])
            further = self._mildest_changes(spec, failure, changes)
            if not further:
                return None
            changes += further
        return None

    def _mildest_changes(self, spec: Spec, failure: Failure, tried: list[Change]) -> list[Change]:
        """Return changes of the mildest kind that is left, one for each entry or setting that the failure blames."""
        entries = [entry for entry in failure.entries if self._is_optional(entry)] or failure.entries
        options = [change for entry in entries for change in entry_changes(spec, entry, failure)]
        # A package that only needs `allow-build` can be kept, but trying that would run its code.
        options += [drop_change(entry) for entry in entries if not failure.needs_allow_build]
        if self._policy.raises_systems:
            options += [change for change in target_changes(failure) if change.kind is Kind.SYSTEM]
        options += map(compile_change, failure.compilable)
        options = [change for change in options if change not in tried]
        mildest = min((change.kind for change in options), default=None)
        by_subject: dict[Hashable, Change] = {}
        for change in options:
            if change.kind is mildest:
                by_subject.setdefault((change.subject, change.entry), change)
        return list(by_subject.values())

    async def _take_back(self, changes: list[Change], minor: str) -> list[Change]:
        """Remove each change that the others make needless, and drop an entry only on the targets that need that."""
        # No release meets these bounds, so they need no solve to show that they must be lifted.
        certain = [bound_change(entry) for entry in (await self._survey(minor)).unmet]
        dropped = [change.entry for change in changes if change.kind is Kind.DROP]
        for change in sorted(changes, key=lambda change: (self._is_optional(change.entry), -change.kind)):
            if change in certain and not any(entry and entry.name == change.subject for entry in dropped):
                continue
            others = [other for other in changes if other is not change]
            if await self._solves(others, minor):
                changes = others
            elif change.kind is Kind.DROP and change.entry:
                names = [wanted.target.name for wanted in self._spec.targets]
                failing = [name for name in names if await self._failing_target(others, minor, only=[name])]
                if failing != names and not change.entry.per_target:
                    changes = [*others, drop_change(change.entry, tuple(failing))]
        return changes

    async def with_nearest_releases(self, loose: Relaxation) -> Relaxation:
        """Return the same changes, with each lifted pin moved to the nearest release that solves."""
        changes, minor = [*loose.changes, *map(compile_change, sorted(loose.built))], loose.python
        for at, change in enumerate(changes):
            entry = change.entry
            if entry is None or change.kind is not Kind.BOUND or not (self._policy.pins_ranges or _is_exact(entry)):
                continue
            if change != bound_change(entry):
                continue  # Only the build string of a conda entry was lifted.
            earlier, later = _releases_around(entry, loose.solutions)
            forward = await self._steps_to_a_solution(changes, at, later, minor)
            # An older release is likelier to lack what the code uses, so a step back counts double.
            within_reach = earlier if forward is None else earlier[: forward // 2]
            back = await self._steps_to_a_solution(changes, at, within_reach, minor)
            nearest = earlier[back] if back is not None else later[forward] if forward is not None else None
            pinned = [*changes[:at], bound_change(entry, f"=={nearest}"), *changes[at + 1 :]]
            if nearest and await self._solves(pinned, minor):
                changes = pinned
        if changes[: len(loose.changes)] == list(loose.changes):
            return loose
        return await self._result(changes, minor) or loose

    async def _steps_to_a_solution(self, changes: list[Change], at: int, versions: list[str], minor: str) -> int | None:
        """Return the index of the first of these versions with which the entry of `changes[at]` solves."""
        entry = changes[at].entry
        assert entry

        async def solves_up_to(index: int) -> bool:
            low, high = sorted([versions[0], versions[index]], key=Version)
            bounded = bound_change(entry, f">={low},<={high}")
            return await self._solves([*changes[:at], bounded, *changes[at + 1 :]], minor)

        bisection = Bisection(len(versions))
        while bisection.open:
            index = bisection.by_growing_steps
            bisection.record(index, await solves_up_to(index))
        return bisection.first_yes if bisection.first_yes < len(versions) else None

    async def _solves(self, changes: Sequence[Change], minor: str) -> bool:
        return await self._failing_target(changes, minor) is None

    async def _failing_target(self, changes: Sequence[Change], minor: str, only: Sequence[str] = ()) -> str | None:
        return await self._session.failing_target(self._variant(changes, minor), only)

    def _variant(self, changes: Sequence[Change], minor: str) -> Variant:
        return Variant(self._spec, minor, tuple(changes), may_compile=False)

    def _is_optional(self, entry: Entry | None) -> bool:
        return self._policy.groups_are_optional and entry is not None and entry.group != MAIN_GROUP

    async def _result(self, changes: Sequence[Change], minor: str) -> Relaxation | None:
        spec = apply_changes(self._spec, changes)
        solutions = await self._session.solve(self._variant(changes, minor))
        if solutions is None:
            return None
        edits = [change for change in changes if change.kind is not Kind.COMPILE]
        main = [change for change in edits if not self._is_optional(change.entry)]
        drops = [change for change in main if change.kind is Kind.DROP]
        built = {name for solution in solutions for name in solution.fallbacks}
        cost = Cost(
            dropped_everywhere=sum(not change.targets for change in drops),
            dropped_on_targets=sum(len(change.targets) for change in drops),
            changed=len(main) - len(drops) + len(built),
            changed_in_groups=len(edits) - len(main),
            years_late=years_late(solutions),
        )
        return Relaxation(spec, minor, tuple(edits), tuple(solutions), cost)


async def relax_reachable_targets(session: WhatIf, spec: Spec, pythons: Sequence[str]) -> Relaxation | None:
    """Make an old project's spec solve by lifting few pins, each to the nearest release.

    A target is left out rather than lose an entry that another target can have.
    """
    policy = RelaxPolicy(raises_systems=False, groups_are_optional=True, pins_ranges=True, leaves_out_targets=True)
    relaxer = Relaxer(session, spec, policy)
    best = await relaxer.cheapest(pythons)
    unreachable = _unreachable_targets(best) if best else {}
    if unreachable:
        reachable = tuple(wanted for wanted in spec.targets if wanted.target.name not in unreachable)
        relaxer = Relaxer(session, replace(spec, targets=reachable), policy)
        best = await relaxer.cheapest(pythons)
    return replace(await relaxer.with_nearest_releases(best), unreachable=unreachable) if best else None


def _unreachable_targets(whole: Relaxation) -> dict[str, tuple[Entry, ...]]:
    """Return the targets that lose more entries of the main group than the best target does, with those entries."""
    lacking: dict[str, list[Entry]] = {wanted.target.name: [] for wanted in whole.spec.targets}
    for change in whole.changes:
        if change.kind is Kind.DROP and change.entry and change.entry.group == MAIN_GROUP:
            for name in change.targets:
                lacking[name].append(change.entry)
    fewest = min(map(len, lacking.values()))
    return {name: tuple(entries) for name, entries in lacking.items() if len(entries) > fewest}


def _bound_of(entry: Entry) -> str:
    return entry.version if isinstance(entry, CondaEntry) else str(entry.specifier)


def _is_exact(entry: Entry) -> bool:
    return re.fullmatch(r"={0,3}\d[\w.!+]*", _bound_of(entry)) is not None


def _releases_around(entry: Entry, solutions: Sequence[Solution]) -> tuple[list[str], list[str]]:
    """Return the releases below and above an entry's bound, each list beginning with the nearest."""
    highest_named = max(map(Version, _RELEASE_IN_A_BOUND.findall(_bound_of(entry))), default=None)
    if highest_named is None:
        return [], []
    outside: dict[Version, str] = {}
    for solution in solutions:
        wanted = solution.request.wanted
        if not any(is_same_entry(entry, other) for other in (*wanted.entries, *solution.request.spec.constraints)):
            continue
        for text in _releases_outside(entry, solution):
            version = parse_version(text)
            if version and not version.is_prerelease:
                outside[version] = text
    earlier = [outside[version] for version in sorted(outside, reverse=True) if version < highest_named]
    later = [outside[version] for version in sorted(outside) if version >= highest_named]
    return earlier, later


def _releases_outside(entry: Entry, solution: Solution) -> list[str]:
    if isinstance(entry, CondaEntry):
        return [build.version for build in solution.view.conda_builds(entry.name) if not build.matches(str(entry))]
    project = solution.view.projects.get(entry.name)
    versions = (
        [candidate.version for candidate in project.ranking.candidates if not candidate.is_yanked] if project else []
    )
    return [version.public for version in versions if version and not entry.specifier.contains(version.public)]
