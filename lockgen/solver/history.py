"""The pins that earlier locks give a target: one lock's, conda-lock's, or both sides' of a merge."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

from lockgen.lock.model import Lock, LockedPackage, LockedTarget
from lockgen.solver.engine.request import Pins
from lockgen.solver.engine.solution import Solution
from lockgen.sources.pypi.releases import parse_version
from lockgen.spec.targets import Target


class History:
    def __init__(self, locks: Sequence[Lock], released: Collection[str], *, upgrade: bool, conda_first: bool) -> None:
        self._conda_first = conda_first
        self._proven = [locked for lock in locks for locked in lock.targets if locked.proof]
        self._locks = () if upgrade else locks
        self._released = released

    def upgrading(self, name: str | None) -> History:
        """As after `--upgrade-package NAME` or, with None, `--upgrade`."""
        released = [*self._released, *filter(None, [name])]
        return History(self._locks, released, upgrade=name is None, conda_first=self._conda_first)

    def _packages(self, target: Target) -> list[LockedPackage]:
        """Oldest first, so that where the sides of a merge differ, the upgrade wins."""
        found = []
        for lock in self._locks:
            # A renamed target keeps its pins, and a new one starts from its platform's.
            alike = (locked for locked in lock.targets if locked.target.platform == target.platform)
            if locked := lock.target(target.name) or next(alike, None):
                found += lock.packages_of(locked)
        return sorted(found, key=_age) if len(self._locks) > 1 else found

    def pins(self, target: Target) -> Pins:
        locked = (
            locked
            for lock in self._locks
            if lock.by_lockgen
            for locked in lock.targets
            if locked.target.platform == target.platform
        )
        has_switched = any(("prefer" in earlier.inputs) != self._conda_first for earlier in locked)
        return replace(Pins.of(self._packages(target), self._released), sources_released=has_switched)

    def with_proof(self, locked: LockedTarget) -> LockedTarget:
        """With the earlier record of a proof, if no package has changed since."""
        alike = (earlier for earlier in self._proven if earlier.target.name == locked.target.name)
        same = (earlier for earlier in alike if earlier.packages_digest == locked.packages_digest)
        return next((replace(locked, proof=earlier.proof) for earlier in same), locked)

    def second_choice(self, solution: Solution) -> Pins | None:
        """The pins again, with the other side's wherever the first choice did not hold. None if that is no change."""
        pins = solution.request.pins

        def has_held(package: LockedPackage) -> bool:
            if package.kind == "conda":
                return package.name in solution.conda and solution.conda[package.name].version == package.version
            return str(solution.version_of(package.name)) == package.version

        failed = [package for package in (*pins.conda.values(), *pins.distributions.values()) if not has_held(package)]
        packages = self._packages(solution.request.target)
        others = Pins.of([*failed, *(package for package in packages if package not in failed)], self._released)
        others = replace(others, sources_released=pins.sources_released)
        return None if others == pins else others


def _age(package: LockedPackage) -> tuple[bool, object]:
    version = parse_version(package.version)
    return (True, version) if version else (False, package.version)
