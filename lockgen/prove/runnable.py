"""The target of a lock that a proof runs on this machine, and the way from what passed there back to every target."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from lockgen.base.errors import CheckError
from lockgen.base.names import MAIN_GROUP
from lockgen.host.probe import Host
from lockgen.lock.model import Lock, LockedPackage, LockedTarget
from lockgen.project.fitness import install_obstacles
from lockgen.project.opened import suitability
from lockgen.solver.versions import PYTHON, packages_in, versions_in
from lockgen.solver.what_if import Variant, WhatIf
from lockgen.spec.model import Spec, TargetSpec
from lockgen.spec.targets import PLATFORMS, STAND_IN, Target, numbers


@dataclass(frozen=True)
class Runnable:
    """A target that can be installed on this machine: what the spec asks of it, and what is locked for it."""

    spec: Spec
    wanted: TargetSpec
    locked: LockedTarget

    def without_groups(self, names: Collection[str] | None = None) -> Runnable | None:
        """Return the target without these groups, or with None without any. Return None if that is the same."""

        def stays(group: str) -> bool:
            return group == MAIN_GROUP or (names is not None and group not in names)

        packages = tuple(package for package in self.locked.packages if any(map(stays, package.categories)))
        if packages == self.locked.packages:
            return None
        wanted = replace(
            self.wanted,
            python_entries=tuple(entry for entry in self.wanted.python_entries if stays(entry.group)),
            conda_entries=tuple(entry for entry in self.wanted.conda_entries if stays(entry.group)),
        )
        locked = replace(
            self.locked,
            packages=packages,
            requested=tuple(map(str, wanted.python_entries)),
            requested_conda=tuple(map(str, wanted.conda_entries)),
        )
        return Runnable(self.spec, wanted, locked)

    def is_only_in_groups(self, distribution: str | None) -> bool:
        """Say whether the spec names a distribution in a group and nowhere else."""
        provider = self.locked.provider(distribution or "")
        names = provider.names if provider else set()
        groups = {entry.group for entry in self.wanted.entries if entry.name in names}
        return bool(groups) and MAIN_GROUP not in groups

    def counterpart_in(self, locks: Sequence[Lock]) -> LockedTarget | None:
        """Return what the first of these locks has for this target, or else for the most similar one."""
        if not locks or not locks[0].targets:
            return None
        own = self.locked.target
        closest = max(
            locks[0].targets,
            key=lambda locked: (locked.target.name == own.name, locked.target.platform == own.platform),
        )
        return replace(closest, packages=tuple(locks[0].packages_of(closest))) if closest.python else None


def runnable_target(spec: Spec, lock: Lock, names: Collection[str], host: Host, solver: WhatIf) -> Runnable:
    """Choose, among the targets with these names or else all, the one that suits this machine.

    If none does, a stand-in is solved for this machine, with a target's entries and, where it can, its versions.
    """
    chosen = {wanted.target.name: wanted for wanted in spec.select(names)}
    solved = [locked for locked in lock.targets if locked.target.name in chosen]
    if fitting := [locked for locked in solved if not install_obstacles(locked, host)]:
        best = max(fitting, key=lambda locked: suitability(locked, host))
        return Runnable(spec, chosen[best.target.name], best)
    if host.platform in PLATFORMS:
        model = solved[0]
        target = Target.default(host.platform, model.target.name + STAND_IN)
        target = replace(target, glibc=_lower(target.glibc, host.glibc), macos=_lower(target.macos, host.macos))
        whole = replace(chosen[model.target.name], target=target)
        shared = replace(
            whole,
            python_entries=tuple(entry for entry in whole.python_entries if not entry.per_target),
            conda_entries=tuple(entry for entry in whole.conda_entries if not entry.per_target),
        )
        for wanted in (whole, shared):
            alone = replace(spec, targets=(wanted,))
            variant = Variant(alone, versions_in(model)[PYTHON], pins=model.packages)
            locked = solver.wait(solver.locked([variant], target.name))
            if locked and wanted.entries and not install_obstacles(locked, host):
                return Runnable(alone, wanted, locked)
    raise CheckError(
        f"no target runs on this {host.platform} machine, and the spec's entries cannot be installed on it either",
        hint="run --prove on a machine of one of the targets",
    )


def preferring(lock: Lock, failing: LockedTarget, passing: LockedTarget, names: Collection[str]) -> Lock:
    """Return a lock whose pins lead the named targets to the versions that passed. It is only a solve's input.

    The target that ran gets all that passed. The others get the distributions that the search changed, and its Python.
    """
    before, after = versions_in(failing), versions_in(passing)

    def has_changed(file: LockedPackage) -> bool:
        portable = (package for package in packages_in(file) if package == PYTHON or not package.native)
        return any(before.get(package) != after[package] for package in portable)

    changed = list(filter(has_changed, passing.packages))
    targets = []
    for locked in lock.targets:
        if locked.target.name in names:
            pins = passing.packages if locked.target.name == passing.target.name else changed
            pinned = {package for file in pins for package in packages_in(file)}
            kept = [file for file in locked.packages if pinned.isdisjoint(packages_in(file))]
            locked = replace(locked, packages=(*kept, *pins), proof=()) if pins else locked
        targets.append(locked)
    return replace(lock, targets=tuple(targets))


def _lower(usual: str | None, actual: str | None) -> str | None:
    return min(usual, actual, key=numbers) if usual and actual else usual
