"""Takes a target's pins from earlier locks: from one lock, from conda-lock's, or from both sides of a merge."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from packaging.version import Version

from lockgen.base.names import name_in
from lockgen.lock.model import Lock, LockedPackage, LockedTarget
from lockgen.project.records import inputs_of
from lockgen.solver.engine.request import Pins, has_cap
from lockgen.solver.engine.solution import Solution
from lockgen.sources.pypi.releases import parse_version
from lockgen.spec.model import Spec, TargetSpec


class History:
    """Holds the locks that a solve starts from. With `upgrade` nothing is pinned, and otherwise all but `released`."""

    def __init__(
        self,
        spec: Spec,
        locks: Sequence[Lock],
        released: Collection[str] = (),
        *,
        upgrade: bool = False,
        passed_days: frozenset[str] = frozenset(),
    ) -> None:
        # An upgrade ignores the pins of these locks, but their proofs and their files' addresses may still hold.
        self.earlier_locks = locks
        self._spec = spec
        self._locks = () if upgrade else locks
        self._released = released
        self._passed_days = passed_days

    def upgrading(self, name: str | None) -> History:
        """Return the history as it is with `--upgrade-package NAME` or, for None, with `--upgrade`."""
        released = [*self._released, name] if name else self._released
        return History(self._spec, self._locks, released, upgrade=name is None, passed_days=self._passed_days)

    def pins_by_target(self) -> dict[str, Pins]:
        """Return the pins of each of the spec's targets."""
        return {wanted.target.name: self._pins(wanted) for wanted in self._spec.targets}

    def second_choice(self, solution: Solution) -> Pins | None:
        """After a merge, return the other side's pins wherever the first choice did not hold, if that changes any."""
        pins = solution.request.pins
        if len(self._locks) < 2:
            return None

        def has_held(package: LockedPackage) -> bool:
            if package.kind == "conda":
                return package.name in solution.conda and solution.conda[package.name].version == package.version
            return str(solution.version_of(package.name)) == package.version

        failed = [package for package in (*pins.conda.values(), *pins.distributions.values()) if not has_held(package)]
        (wanted,) = self._spec.select([solution.request.target.name])
        untried = [package for package in self._packages(wanted) if package not in failed]
        second = Pins.of([*failed, *untried], self._released)
        others = replace(pins, conda=second.conda, distributions=second.distributions)
        return None if others == pins else others

    def _pins(self, wanted: TargetSpec) -> Pins:
        own_locks = [lock for lock in self._locks if lock.by_lockgen]
        earlier = [old for lock in own_locks for old in lock.targets if old.target.platform == wanted.target.platform]
        has_switched = any(("prefer" in old.inputs) != self._spec.conda_first for old in earlier)
        pins = Pins.of(self._packages(wanted), self._released)
        pins = replace(pins, sources_released=has_switched, passed_days=self._passed_days)
        # Another tool's lock says nothing of days, so its versions simply stay.
        before = [locked for lock in self.earlier_locks if lock.by_lockgen and (locked := _counterpart(lock, wanted))]
        if not before:
            return pins
        packages = sorted((package for locked in before for package in locked.packages), key=_version_order)
        versions = {name: parse_version(text) for package in packages for name, text in package.distributions.items()}
        as_of = inputs_of(self._spec, wanted).get("as-of")
        return replace(
            pins,
            earlier={name: Version(version.public) for name, version in versions.items() if version},
            capped=frozenset(name for locked in before for name in _capped_entries(locked)),
            has_new_as_of=all(locked.inputs.get("as-of") != as_of for locked in before),
        )

    def _packages(self, wanted: TargetSpec) -> list[LockedPackage]:
        """Return the packages to pin. Those of a merge come oldest first, so that the side that upgraded wins."""
        found = []
        for lock in self._locks:
            locked = _counterpart(lock, wanted)
            if locked is None or self._is_no_guide(lock, locked):
                continue
            moved = _moved_to_the_index(wanted, locked) if lock.by_lockgen and not self._spec.conda_first else {}
            for package in lock.packages_of(locked):
                found += moved.get(package.name, [package]) if package.kind == "conda" else [package]
        return sorted(found, key=_version_order) if len(self._locks) > 1 else found

    def _is_no_guide(self, lock: Lock, locked: LockedTarget) -> bool:
        """Say whether a locked target had no entries yet, or has lowest versions that are no longer wanted."""
        is_empty = not (locked.requested or locked.requested_conda) and any(each.entries for each in self._spec.targets)
        return lock.by_lockgen and (is_empty or ("resolution" in locked.inputs and self._spec.resolution != "lowest"))


def _counterpart(lock: Lock, wanted: TargetSpec) -> LockedTarget | None:
    """A renamed target keeps its pins, and a new target starts from another of its platform."""
    alike = (locked for locked in lock.targets if locked.target.platform == wanted.target.platform)
    return lock.target(wanted.target.name) or next(alike, None)


def _capped_entries(locked: LockedTarget) -> Iterator[str]:
    """Yield the distributions that had an upper bound in the spec, or in a local project, when it was locked."""
    yield from (name_in(text) for text in locked.requested if has_cap(text))
    conda_names = {name_in(text) for text in locked.requested_conda if has_cap(text)}
    for package in locked.packages:
        if package.kind == "path":
            yield from (name for name, bound in package.dependencies.items() if has_cap(bound))
        elif package.name in conda_names:
            yield from package.provides


def _moved_to_the_index(wanted: TargetSpec, locked: LockedTarget) -> dict[str, list[LockedPackage]]:
    """Find the conda packages that `[pypi-dependencies]` now asks for, and that nothing needs from conda any more.

    Return, by conda name, pins of the same versions from an index. Without this, a pin would keep its source.
    """
    entries = {entry.name for entry in wanted.python_entries if entry.index_first}
    conda = {package.name: package for package in locked.packages if package.manager == "conda"}
    movable = {
        name
        for name, package in conda.items()
        if package.kind == "conda" and entries & package.provides.keys() and not package.stands_in_for
    }
    if not movable:
        return {}
    # What stays on conda's side is the spec's conda entries, and whatever was there for a reason other than an entry.
    dependencies = {name for package in conda.values() for name in package.dependencies}
    staying = conda.keys() - dependencies - movable - set(map(name_in, locked.requested_conda))
    either = {entry.name for entry in wanted.python_entries} - entries
    staying |= {name for name, package in conda.items() if package.stands_in_for or either & package.provides.keys()}
    pending = [*staying, *(entry.name for entry in wanted.conda_entries)]
    needed = set()
    while pending:
        name = pending.pop()
        if name in conda and name not in needed:
            needed.add(name)
            pending += conda[name].dependencies
    return {
        name: [LockedPackage(other, version, "pip", "", None) for other, version in conda[name].provides.items()]
        for name in movable - needed
    }


def _version_order(package: LockedPackage) -> tuple[bool, object]:
    version = parse_version(package.version)
    return (True, version) if version else (False, package.version)
