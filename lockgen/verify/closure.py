"""Checks that every requirement is met: as the lock records it, and as the installed metadata states it."""

from __future__ import annotations

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion

from lockgen.base.wording import counted
from lockgen.lock.consistency import inconsistencies
from lockgen.lock.model import Lock, LockedTarget
from lockgen.prefix.inventory import Distribution, Inventory
from lockgen.prefix.result import Result, judged
from lockgen.project.findings import rule_that_drops
from lockgen.spec.interpreter import marker_environment
from lockgen.spec.model import Spec, TargetSpec
from lockgen.spec.rules.book import RuleBook
from lockgen.spec.rules.load import shipped_rules

_SOLVE_AGAIN = "write the lock anew with `lockgen solve SPEC --upgrade`"


def check_lock(lock: Lock, locked: LockedTarget) -> Result:
    if not lock.by_lockgen:
        return Result("lock", "skipped", "another tool wrote it, without the details that this check needs")
    return judged("lock", "closed, with every file for this target", inconsistencies(locked), hint=_SOLVE_AGAIN)


def check_requirements(locked: LockedTarget, inventory: Inventory, spec: Spec | None) -> Result:
    """What `pip check` does, for any platform."""
    if locked.python is None:
        return Result("requirements", "skipped", "the lock has no Python")
    markers = {**marker_environment(locked.target, locked.python), "extra": ""}
    present = {each.name: each for each in inventory.distributions}
    wanted = spec.select([locked.target.name])[0] if spec else TargetSpec(locked.target)
    book = RuleBook(spec.rules if spec else shipped_rules(), wanted)
    faults, doubts = [], []
    for distribution in inventory.distributions:
        for text in distribution.requires:
            who = f"{distribution.name} {distribution.version}"
            try:
                requirement = Requirement(text)
                if requirement.marker and not requirement.marker.evaluate(markers):
                    continue
            except (InvalidRequirement, ValueError):
                doubts.append(f'{who} needs "{text}", which is not a valid requirement')
                continue
            found = present.get(canonicalize_name(requirement.name))
            if found and _satisfies(found, requirement):
                continue
            state = f"{found.version} is installed" if found else "it is not installed"
            unmet = f"{who} needs {requirement.name}{requirement.specifier}, but {state}"
            # A conda package's own version and dependencies count, whatever its Python metadata says.
            if any(each and each.owner.manager == "conda" for each in (distribution, found)):
                doubts.append(f"{unmet}; conda's record decides here, but `pip check` will complain")
            elif _is_waived(canonicalize_name(requirement.name), locked, spec):
                doubts.append(f"{unmet}; the spec's overrides or exclude allow that")
            elif rule := rule_that_drops(book, locked, distribution.name, canonicalize_name(requirement.name)):
                doubts.append(f"{unmet}; rule {rule.id} allows that")
            else:
                faults.append(unmet)
    return judged("requirements", f"met for {counted(len(present), 'distribution')}", faults, doubts, hint=_SOLVE_AGAIN)


def _is_waived(name: str, locked: LockedTarget, spec: Spec | None) -> bool:
    if spec is None:
        # A lock tells that there were such settings, but not for which packages.
        return "overrides" in locked.inputs or "exclude" in locked.inputs
    return name in spec.exclude or any(each.name == name for each in spec.overrides)


def _satisfies(distribution: Distribution, requirement: Requirement) -> bool:
    try:
        return not requirement.specifier or requirement.specifier.contains(distribution.version, prereleases=True)
    except InvalidVersion:
        return False
