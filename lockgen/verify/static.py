"""The checks that only read a prefix, and so work for any platform."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name, canonicalize_version
from packaging.version import InvalidVersion

from lockgen.base.wording import counted
from lockgen.install.environment import Environment
from lockgen.lock.consistency import inconsistencies
from lockgen.lock.model import UNKNOWN_VERSION, Lock, LockedPackage, LockedTarget
from lockgen.prefix.binaries import check_binaries
from lockgen.prefix.inventory import Distribution, Inventory, InventoryPackage, wrong_files
from lockgen.prefix.result import Result, result_from_faults
from lockgen.prefix.state import STATE_FILE, is_complete, read_state
from lockgen.project.rule_matches import rule_that_drops
from lockgen.spec.interpreter import marker_environment
from lockgen.spec.model import Spec, TargetSpec
from lockgen.spec.rules.book import RuleBook
from lockgen.spec.rules.load import shipped_rules

_SOLVE_AGAIN = "write the lock anew with `lockgen solve SPEC --upgrade`"


def static_checks(environment: Environment, inventory: Inventory, repair: str) -> Iterator[Result]:
    """`repair` is the hint for a damaged prefix."""
    locked, lock = environment.locked, environment.opened.lock
    # With all groups: what the spec asks for in a group that is not installed must still be in the lock.
    yield check_lock(lock, lock.target(locked.target.name) or locked)
    yield check_install(locked, environment.prefix, repair)
    yield check_packages(locked, inventory, repair)
    yield check_files(inventory, repair)
    yield check_binaries(locked.target, inventory)
    yield check_requirements(locked, inventory, environment.opened.spec)


def check_lock(lock: Lock, locked: LockedTarget) -> Result:
    if not lock.by_lockgen:
        return Result("lock", "skipped", "another tool wrote it, without the details that this check needs")
    return result_from_faults(
        "lock", "closed, with every file for this target", inconsistencies(locked), hint=_SOLVE_AGAIN
    )


def check_install(locked: LockedTarget, prefix: Path, repair: str) -> Result:
    if not (prefix / STATE_FILE).exists():
        return Result("install", "skipped", "another tool made this environment")
    if is_complete(prefix, locked):
        return Result("install", "passed", "finished, from this lock")
    state = read_state(prefix)
    if state.fingerprint is None:
        cause = "the last install did not finish"
    elif state.prefix != str(prefix):
        cause = f"the environment was moved here from {state.prefix}"
    else:
        cause = "the lock or the environment has changed since the last install"
    return Result("install", "failed", cause, hints=(repair,))


def check_packages(locked: LockedTarget, inventory: Inventory, repair: str) -> Result:
    wanted = {(package.manager, package.name): package for package in locked.packages}
    installed = Counter((package.manager, package.name) for package in inventory.packages)
    faults = list(inventory.damaged)
    faults += [
        f"{package.file_name} is locked, but not installed" for key, package in wanted.items() if key not in installed
    ]
    for package in inventory.packages:
        if expected := wanted.get((package.manager, package.name)):
            faults += _differences(package, expected)
        else:
            faults.append(f"{package} is installed by {package.manager}, but not locked")
    return result_from_faults("packages", f"{counted(len(wanted), 'package')}, as locked", faults, hint=repair)


def _differences(package: InventoryPackage, expected: LockedPackage) -> Iterator[str]:
    if expected.kind == "path" or (expected.kind, expected.version) == ("git", UNKNOWN_VERSION):
        return  # Such a project computes its version from its source.
    # What is built on this machine has no build string or hash that the lock could know.
    if expected.kind != "conda":
        if canonicalize_version(package.version) != canonicalize_version(expected.version):
            yield f"{package} is installed, but {expected.version} is locked"
    elif (package.version, package.build) != (expected.version, expected.build):
        yield f"{package} {package.build} is installed, but {expected.version} {expected.build} is locked"
    elif package.sha256 and expected.sha256 and package.sha256 != expected.sha256:
        yield f"{package} was installed from a file with another hash than the locked one"


def check_files(inventory: Inventory, repair: str) -> Result:
    faults = [
        f"{package}: {wrong[0]}" + (f", and {len(wrong) - 1} more are wrong" if wrong[1:] else "")
        for package, wrong in wrong_files(inventory)
    ]
    count = len({path for package in inventory.packages for path in package.files})
    hint = f"{repair}; if a fresh install has the same fault, the package's own list of files is wrong"
    return result_from_faults("files", f"{counted(count, 'file')} as installed", faults, hint=hint)


def check_requirements(locked: LockedTarget, inventory: Inventory, spec: Spec | None) -> Result:
    """What `pip check` does, for any platform."""
    if locked.python is None:
        return Result("requirements", "skipped", "the lock has no Python")
    markers = {**marker_environment(locked.target, locked.python), "extra": ""}
    present = {distribution.name: distribution for distribution in inventory.distributions}
    wanted = spec.select([locked.target.name])[0] if spec else TargetSpec(locked.target)
    book = RuleBook(spec or replace(Spec.default(), rules=shipped_rules()), wanted)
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
            if any(side and side.owner.manager == "conda" for side in (distribution, found)):
                doubts.append(f"{unmet}; conda's record decides here, but `pip check` will complain")
            elif _is_waived(canonicalize_name(requirement.name), locked, spec):
                doubts.append(f"{unmet}; the spec's overrides or exclude allow that")
            elif rule := rule_that_drops(book, locked, distribution.name, canonicalize_name(requirement.name)):
                doubts.append(f"{unmet}; rule {rule.id} allows that")
            else:
                faults.append(unmet)
    return result_from_faults(
        "requirements", f"met for {counted(len(present), 'distribution')}", faults, doubts, hint=_SOLVE_AGAIN
    )


def _is_waived(name: str, locked: LockedTarget, spec: Spec | None) -> bool:
    if spec is None:
        # The lock records that the spec had overrides or excludes, but not for which packages.
        return "overrides" in locked.inputs or "exclude" in locked.inputs
    return name in spec.exclude or any(override.name == name for override in spec.overrides)


def _satisfies(distribution: Distribution, requirement: Requirement) -> bool:
    try:
        return not requirement.specifier or requirement.specifier.contains(distribution.version, prereleases=True)
    except InvalidVersion:
        return False
