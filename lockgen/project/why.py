"""Why a package is in a lock. It is read off the lock and the spec, with no solve."""

from __future__ import annotations

from dataclasses import dataclass

from packaging.utils import canonicalize_name

from lockgen.base.errors import InputError
from lockgen.base.names import name_in
from lockgen.base.wording import did_you_mean, listed
from lockgen.lock.graph import Dependency, dependencies
from lockgen.lock.model import Lock, LockedPackage, LockedTarget
from lockgen.spec.model import Spec, TargetSpec


@dataclass(frozen=True)
class Reason:
    by: str
    requirement: str
    rule: str | None = None


@dataclass(frozen=True)
class Explanation:
    name: str
    version: str
    source: str
    file: str
    # The shortest way from the spec to the package.
    chain: tuple[str, ...]
    needed_by: tuple[Reason, ...]
    bounded_by: tuple[Reason, ...]
    source_reason: str


def why(spec: Spec, lock: Lock, name: str, targets: tuple[TargetSpec, ...]) -> dict[str, list[Explanation]]:
    """By target, the packages that have this name or provide it: none, one, or two that only share it."""
    wanted = canonicalize_name(name.strip())
    found = {}
    for target_spec in targets:
        locked = lock.target(target_spec.target.name)
        if locked:
            packages = [package for package in locked.packages if wanted in package.names]
            found[target_spec.target.name] = [_account(spec, target_spec, locked, package) for package in packages]
    if not any(found.values()):
        known = {name for locked in lock.targets for package in locked.packages for name in package.names}
        raise InputError(f'"{name}" is not in {spec.lock_path}', hint=did_you_mean(name, known - {wanted}))
    return found


def _account(spec: Spec, wanted: TargetSpec, locked: LockedTarget, package: LockedPackage) -> Explanation:
    edges = list(dependencies(locked))
    incoming = [edge for edge in edges if edge.package is package]
    constraints = [
        Reason(str(constraint.origin), str(constraint))
        for constraint in spec.constraints
        if constraint.name in package.distributions
    ]

    def reason(edge: Dependency) -> Reason:
        return Reason(_holder(spec, wanted, edge), edge.requirement, edge.rule)

    return Explanation(
        package.name,
        package.version,
        package.kind,
        package.file_name,
        chain=_chain(spec, wanted, edges, package),
        needed_by=tuple(reason(edge) for edge in incoming if not edge.optional),
        bounded_by=(*(reason(edge) for edge in incoming if edge.has_bound), *constraints),
        source_reason=_source_reason(spec, wanted, incoming, package),
    )


def _holder(spec: Spec, wanted: TargetSpec, edge: Dependency) -> str:
    if edge.holder:
        return f"{edge.extra or edge.holder.name} {edge.holder.version}"
    if edge.rule:
        return f"[targets.{wanted.target.name}]"
    entries = wanted.entries
    same = [entry for entry in entries if str(entry).replace(" ", "") == edge.requirement.replace(" ", "")]
    named = [entry for entry in entries if entry.name == name_in(edge.requirement)]
    return str((same or named)[0].origin) if named else str(spec.path)


def _chain(spec: Spec, wanted: TargetSpec, edges: list[Dependency], package: LockedPackage) -> tuple[str, ...]:
    paths: list[tuple[LockedPackage, tuple[str, ...]]] = [(package, (package.name,))]
    seen = {id(package)}
    for current, path in paths:
        for edge in edges:
            if edge.package is current and not edge.optional:
                if edge.holder is None:
                    return (_holder(spec, wanted, edge), *path)
                if id(edge.holder) not in seen:
                    seen.add(id(edge.holder))
                    paths.append((edge.holder, (edge.holder.name, *path)))
    return next((("every lock", *path) for reached, path in paths if reached.name in ("python", "pip")), ())


def _source_reason(spec: Spec, wanted: TargetSpec, incoming: list[Dependency], package: LockedPackage) -> str:
    entries = [entry for entry in wanted.python_entries if entry.name in package.distributions]
    either = entries and not any(entry.index_first for entry in entries)
    if tied := next((entry for entry in entries if entry.direct or entry.index), None):
        return f"{tied.origin} names where it comes from"
    if package.kind == "recipe" and not any(entry.source for entry in entries):
        return f"{wanted.target.platform} has neither a wheel nor a conda package that fits, so it is built there"
    if insisting := next((entry for entry in entries if entry.source), None):
        return f'{insisting.origin} insists on source = "{insisting.source}"'
    if package.kind == "sdist":
        return f"this version has no wheel for {wanted.target.platform}, and its sdist is pure Python"
    if package.manager == "pip":
        if not entries:
            return "a wheel's dependencies are wheels, unless conda already supplies them"
        if not either:
            return f"{next(entry for entry in entries if entry.index_first).origin} asks for it from an index"
        if spec.prefer == "pypi":
            return 'prefer = "pypi" takes a wheel at equal version'
        return "the newest version that works comes first, and no conda build of it fitted when it was locked"
    if entry := next((entry for entry in wanted.conda_entries if entry.name == package.name), None):
        return f"{entry.origin} asks for it from a channel"
    if package.name in ("python", "pip"):
        return "every lock has conda's Python and pip"
    holders = (edge.holder for edge in incoming if not edge.optional and edge.holder)
    if users := sorted(
        {holder.name for holder in holders if holder.manager == "conda" and package.name in holder.dependencies}
    ):
        shown = listed([*users[:3], *(["others"] if len(users) > 3 else [])])
        return f"conda's {shown} cannot use anything but a conda package"
    if package.stands_in_for:
        return f"this version has no wheel for {wanted.target.platform}"
    if either and spec.prefer == "conda":
        return "conda has the newest version that works, and at equal version conda comes first"
    return "no wheel fitted the other packages when it was locked"
