"""This module explains why a package is in a lock. It reads the answer off the lock and the spec, with no solve."""

from __future__ import annotations

from dataclasses import dataclass

from packaging.utils import canonicalize_name

from lockgen.base.errors import InputError
from lockgen.base.names import name_in
from lockgen.base.wording import did_you_mean, listed
from lockgen.lock.graph import LockedDependency, dependencies
from lockgen.lock.model import Lock, LockedPackage, LockedTarget
from lockgen.project.freshness import ALWAYS_LOCKED
from lockgen.project.learnt import learnt_evidence, learnt_headline, learnt_origin, learnt_rules_on
from lockgen.project.listing import locked_names
from lockgen.spec.model import PythonEntry, Spec, TargetSpec
from lockgen.spec.rules.load import learnt_path


@dataclass(frozen=True)
class WhyLine:
    """This is a requirement on the package, with who has it and the id of any rule that added it."""

    by: str
    requirement: str
    rule: str | None = None


@dataclass(frozen=True)
class LearntReason:
    """This is the story of a rule that `--prove` learnt about the package."""

    rule: str
    headline: str
    details: tuple[str, ...]


@dataclass(frozen=True)
class Explanation:
    """This is all that `lockgen why` says about one locked package. The fields' names are the keys of its JSON."""

    name: str
    version: str
    source: str
    file: str
    # The shortest path of dependencies from the spec to the package.
    chain: tuple[str, ...]
    needed_by: tuple[WhyLine, ...]
    bounded_by: tuple[WhyLine, ...]
    source_reason: str
    learnt: tuple[LearntReason, ...]
    # The day that keeps the package below its newest release, in words.
    day: str | None


def why(spec: Spec, lock: Lock, name: str, targets: tuple[TargetSpec, ...]) -> dict[str, list[Explanation]]:
    """Explain the packages that have this name or provide it, for each target.

    A target has two if a conda package and a wheel only share the name. Raise an InputError if no target has any.
    """
    normalised = canonicalize_name(name.strip())
    by_target = {}
    for wanted in targets:
        locked = lock.target(wanted.target.name)
        if locked:
            packages = [package for package in locked.packages if normalised in package.names]
            by_target[wanted.target.name] = [_explain(spec, wanted, locked, package) for package in packages]
    if not any(by_target.values()):
        others = locked_names(lock.targets) - {normalised}
        raise InputError(f'"{name}" is not in {spec.lock_path}', hint=did_you_mean(name, others))
    return by_target


def _explain(spec: Spec, wanted: TargetSpec, locked: LockedTarget, package: LockedPackage) -> Explanation:
    edges = list(dependencies(locked))
    incoming = [edge for edge in edges if edge.package is package]
    needed_by, bounded_by = [], []
    for edge in incoming:
        reason = WhyLine(_describe_dependent(spec, wanted, edge), edge.requirement, edge.rule)
        if not edge.optional:
            needed_by.append(reason)
        if edge.has_bound:
            bounded_by.append(reason)
    for constraint in spec.constraints:
        if constraint.name in package.distributions:
            bounded_by.append(WhyLine(str(constraint.origin), str(constraint)))
    learnt = tuple(
        LearntReason(rule.id, learnt_headline(rule), (*learnt_evidence(rule), learnt_origin(rule, spec)))
        for rule in learnt_rules_on(spec, wanted, locked, package)
    )
    return Explanation(
        package.name,
        package.version,
        package.kind,
        package.file_name,
        chain=_shortest_chain(spec, wanted, edges, package),
        needed_by=tuple(needed_by),
        bounded_by=tuple(bounded_by),
        source_reason=_family_reason(locked, package) or _source_reason(spec, wanted, incoming, package),
        learnt=learnt,
        day=next((str(day) for day in locked.days if package.distributions.keys() & day.holds), None),
    )


def _describe_dependent(spec: Spec, wanted: TargetSpec, edge: LockedDependency) -> str:
    """Return who has a requirement: a package, a learnt rule's file, the target, or a line of the spec."""
    if edge.holder:
        return f"{edge.extra or edge.holder.name} {edge.holder.version}"
    if edge.rule:
        is_learnt = any(rule.learnt for rule in spec.rules if rule.id == edge.rule)
        return str(learnt_path(spec.path)) if is_learnt else f"[targets.{wanted.target.name}]"
    named = [entry for entry in wanted.entries if entry.name == name_in(edge.requirement)]
    identical = [entry for entry in named if str(entry).replace(" ", "") == edge.requirement.replace(" ", "")]
    return str((identical or named)[0].origin) if named else str(spec.path)


def _shortest_chain(
    spec: Spec, wanted: TargetSpec, edges: list[LockedDependency], package: LockedPackage
) -> tuple[str, ...]:
    """Search breadth first from the package up through its dependents, until the spec is reached."""
    queue: list[tuple[LockedPackage, tuple[str, ...]]] = [(package, (package.name,))]
    seen = {id(package)}
    for current, chain in queue:
        for edge in edges:
            if edge.package is not current or edge.optional:
                continue
            if edge.holder is None:
                return (_describe_dependent(spec, wanted, edge), *chain)
            if id(edge.holder) not in seen:
                seen.add(id(edge.holder))
                queue.append((edge.holder, (edge.holder.name, *chain)))
    for reached, chain in queue:
        if reached.name in ALWAYS_LOCKED:
            return ("every lock", *chain)
    return ()


def _family_reason(locked: LockedTarget, package: LockedPackage) -> str | None:
    decider = locked.wheels_because_of
    if package.stands_for:
        return f"it also stands for {listed(package.stands_for)}, which would write the same module"
    if not decider or package.kind != "wheel":
        return None
    if decider == package.name:
        return "it had to be a wheel, and so the other compiled packages are wheels too"
    return f"{decider} had to be a wheel, and compiled packages are kept to one source"


def _source_reason(spec: Spec, wanted: TargetSpec, incoming: list[LockedDependency], package: LockedPackage) -> str:
    """Say why the package is a wheel, a conda package or a build from source, and not one of the others."""
    entries = [entry for entry in wanted.python_entries if entry.name in package.distributions]
    for entry in entries:
        if entry.direct or entry.index:
            return f"{entry.origin} names where it comes from"
    for entry in entries:
        if entry.source:
            return f'{entry.origin} insists on source = "{entry.source}"'
    if package.kind == "recipe":
        return f"{wanted.target.platform} has neither a wheel nor a conda package that fits, so it is built there"
    if package.kind == "sdist":
        return f"this version has no wheel for {wanted.target.platform}, and its sdist is pure Python"
    if package.manager == "pip":
        return _wheel_reason(spec, entries)
    for conda_entry in wanted.conda_entries:
        if conda_entry.name == package.name:
            return f"{conda_entry.origin} asks for it from a channel"
    if package.name in ALWAYS_LOCKED:
        return "every lock has conda's Python and pip"
    dependents = _conda_dependents(package, incoming)
    if dependents:
        shown = [*dependents[:3], "others"] if len(dependents) > 3 else dependents
        return f"conda's {listed(shown)} cannot use anything but a conda package"
    if package.stands_in_for:
        return f"this version has no wheel for {wanted.target.platform}"
    if entries and not any(entry.index_first for entry in entries) and spec.prefer != "pypi":
        return "conda has the newest version that works, and at equal version conda comes first"
    return "no wheel fitted the other packages when it was locked"


def _wheel_reason(spec: Spec, entries: list[PythonEntry]) -> str:
    if not entries:
        return "a wheel's dependencies are wheels, unless conda already supplies them"
    for entry in entries:
        if entry.index_first:
            return f"{entry.origin} asks for it from an index"
    if spec.prefer == "pypi":
        return 'prefer = "pypi" takes a wheel at equal version'
    return "the newest usable version is preferred, and conda had no compatible build of it when it was locked"


def _conda_dependents(package: LockedPackage, incoming: list[LockedDependency]) -> list[str]:
    names = set()
    for edge in incoming:
        dependent = edge.holder
        if dependent and not edge.optional and dependent.manager == "conda" and package.name in dependent.dependencies:
            names.add(dependent.name)
    return sorted(names)
