"""The checks that only read an environment's files. They run nothing, so they work for a target of any platform."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name, canonicalize_version
from packaging.version import InvalidVersion

from lockgen.base.names import UNKNOWN_VERSION
from lockgen.base.wording import counted, listed
from lockgen.host.probe import Host
from lockgen.install.environment import Environment
from lockgen.lock.consistency import inconsistencies
from lockgen.lock.model import Lock, LockedPackage, LockedTarget
from lockgen.prefix.binaries import check_binaries, read_binaries
from lockgen.prefix.inventory import Distribution, Inventory, InventoryPackage, wrong_files
from lockgen.prefix.result import Result, result_from_faults
from lockgen.prefix.state import STATE_FILE, is_complete, read_state
from lockgen.project.rule_matches import book_for_lock, rule_that_drops
from lockgen.spec.interpreter import marker_environment
from lockgen.spec.model import Spec
from lockgen.verify.libraries import check_libraries

_SOLVE_AGAIN = "write the lock again with `lockgen solve SPEC --upgrade`"


def static_checks(
    environment: Environment, inventory: Inventory, host: Host, repair: str, unbuilt: Sequence[LockedPackage] = ()
) -> Iterator[Result]:
    """Yield the result of each static check. `repair` is the hint to give if the environment is damaged.

    The recipes in `unbuilt` are locked, but were left out of the environment.
    """
    locked, lock = environment.locked, environment.opened.lock
    # The lock is checked with all of its groups, since it must also cover those that are not installed.
    yield _check_lock(lock, lock.target(locked.target.name) or locked)
    yield _check_install(locked, environment.prefix, repair)
    yield _check_packages(locked, inventory, repair)
    yield _check_files(inventory, repair)
    binaries = read_binaries(inventory)
    yield check_binaries(locked.target, inventory, binaries)
    yield check_libraries(locked, inventory, binaries, host if host.platform == locked.target.platform else None)
    absent = {name for package in unbuilt for name in package.distributions}
    yield _check_requirements(locked, inventory, environment.opened.spec, absent)
    if unbuilt:
        names = listed(f"{package.name} {package.version}" for package in unbuilt)
        yield Result("recipes", "skipped", f"this machine has no build of {names} for {locked.target.name} to check")


def _check_lock(lock: Lock, locked: LockedTarget) -> Result:
    if not lock.by_lockgen:
        return Result("lock", "skipped", "another tool wrote the lock, without the details that this check needs")
    success = f"every dependency is locked, and every file suits {locked.target.platform}"
    return result_from_faults("lock", success, inconsistencies(locked), hint=_SOLVE_AGAIN)


def _check_install(locked: LockedTarget, prefix: Path, repair: str) -> Result:
    if not (prefix / STATE_FILE).exists():
        return Result("install", "skipped", "another tool made this environment")
    if is_complete(prefix, locked):
        return Result("install", "passed", "the last install finished, and was from this lock")
    state = read_state(prefix)
    if state.fingerprint is None:
        cause = "the last install did not finish"
    elif state.prefix != str(prefix):
        cause = f"the environment was moved here from {state.prefix}"
    else:
        cause = "the lock or the environment has changed since the last install"
    return Result("install", "failed", cause, hints=(repair,))


def _check_packages(locked: LockedTarget, inventory: Inventory, repair: str) -> Result:
    """Check that the installed packages are exactly the locked ones."""
    wanted = {(package.manager, package.name): package for package in locked.packages}
    installed = {(package.manager, package.name) for package in inventory.packages}
    faults = list(inventory.damaged)
    for key, expected in wanted.items():
        if key not in installed:
            faults.append(f"{expected.file_name} is locked, but not installed")
    for package in inventory.packages:
        key = (package.manager, package.name)
        if key in wanted:
            faults += _differences(package, wanted[key])
        else:
            faults.append(f"{package} is installed by {package.manager}, but not locked")
    return result_from_faults("packages", f"{counted(len(wanted), 'package')}, as locked", faults, hint=repair)


def _differences(package: InventoryPackage, expected: LockedPackage) -> Iterator[str]:
    if expected.kind == "path" or (expected.kind, expected.version) == ("git", UNKNOWN_VERSION):
        return  # Such a project computes its version from its source.
    # Only a package from a conda channel has a build string and a hash that both the lock and the environment record.
    if expected.kind != "conda":
        if canonicalize_version(package.version) != canonicalize_version(expected.version):
            yield f"{package} is installed, but {expected.version} is locked"
    elif (package.version, package.build) != (expected.version, expected.build):
        yield f"{package} {package.build} is installed, but {expected.version} {expected.build} is locked"
    elif package.sha256 and expected.sha256 and package.sha256 != expected.sha256:
        yield f"{package} was installed from a file with another hash than the locked one"


def _check_files(inventory: Inventory, repair: str) -> Result:
    """Check that no installed file is missing or has been changed."""
    faults = []
    for package, (first, *others) in wrong_files(inventory):
        faults.append(f"{package}: {first}" + (f", and {len(others)} more are wrong" if others else ""))
    count = len({path for package in inventory.packages for path in package.files})
    hint = f"{repair}; if a fresh install has the same fault, the package's own list of files is wrong"
    return result_from_faults("files", f"{counted(count, 'file')} as installed", faults, hint=hint)


def _check_requirements(locked: LockedTarget, inventory: Inventory, spec: Spec | None, absent: set[str]) -> Result:
    """Check that every distribution's requirements are installed, as `pip check` does, but for any platform."""
    if locked.python is None:
        return Result("requirements", "skipped", "the lock has no Python")
    markers = {**marker_environment(locked.target, locked.python), "extra": ""}
    installed = {distribution.name: distribution for distribution in inventory.distributions}
    book = book_for_lock(locked, spec)
    faults, warnings = [], []
    for distribution in inventory.distributions:
        dependent = f"{distribution.name} {distribution.version}"
        for text in distribution.requires:
            try:
                requirement = Requirement(text)
                if requirement.marker and not requirement.marker.evaluate(markers):
                    continue
            except (InvalidRequirement, ValueError):
                warnings.append(f'{dependent} needs "{text}", which is not a valid requirement')
                continue
            name = canonicalize_name(requirement.name)
            found = installed.get(name)
            if name in absent or (found and _satisfies(found, requirement)):
                continue
            if (provider := locked.provider(name)) and name in provider.stands_for:
                continue
            state = f"{found.version} is installed" if found else "it is not installed"
            unmet = f"{dependent} needs {requirement.name}{requirement.specifier}, but {state}"
            # A conda package's own version and dependencies count, whatever its Python metadata says.
            if distribution.owner.manager == "conda" or (found and found.owner.manager == "conda"):
                warnings.append(f"{unmet}; conda's record decides here, but `pip check` will complain")
            elif _is_overridden_or_excluded(name, locked, spec):
                warnings.append(f"{unmet}; the spec's overrides or exclude allow that")
            elif rule := rule_that_drops(book, locked, distribution.name, name):
                warnings.append(f"{unmet}; rule {rule.id} allows that")
            else:
                faults.append(unmet)
    success = f"all are met, for {counted(len(installed), 'distribution')}"
    return result_from_faults("requirements", success, faults, warnings, hint=_SOLVE_AGAIN)


def _is_overridden_or_excluded(name: str, locked: LockedTarget, spec: Spec | None) -> bool:
    if spec is None:
        # The lock records that the spec had overrides or excludes, but not for which packages.
        return "overrides" in locked.inputs or "exclude" in locked.inputs
    return name in spec.exclude or any(override.name == name for override in spec.overrides)


def _satisfies(distribution: Distribution, requirement: Requirement) -> bool:
    try:
        return not requirement.specifier or requirement.specifier.contains(distribution.version, prereleases=True)
    except InvalidVersion:
        return False
