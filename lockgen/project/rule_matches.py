"""Tests rules against a finished lock: for their advice and variables, and for whether the lock suits a given GPU."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from lockgen.base.names import name_in
from lockgen.base.wording import Note, listed
from lockgen.lock.consistency import Contents
from lockgen.lock.model import LockedPackage, LockedTarget
from lockgen.sources.pypi.releases import parse_version
from lockgen.spec.model import Spec, TargetSpec
from lockgen.spec.rules.book import RuleBook
from lockgen.spec.rules.load import shipped_rules
from lockgen.spec.rules.model import Rule, Subject, matches_any


@dataclass(frozen=True)
class RuleMatch:
    """A rule that applies to a locked target, with the names of the packages that made it apply."""

    rule: Rule
    packages: tuple[str, ...]
    conda_packages: tuple[str, ...] = ()

    @property
    def text(self) -> str:
        """Return the rule's advice. If it is about several packages together, they are named first."""
        advice = f"{self.rule.reason} (rule {self.rule.id})"
        if self.conda_packages:
            return f"{', '.join(self.packages)} and conda's {', '.join(self.conda_packages)}: {advice}"
        return f"{listed(self.packages)}: {advice}" if self.rule.several else advice


def matching_rules(book: RuleBook, locked: LockedTarget) -> Iterator[RuleMatch]:
    """Yield each rule that gives advice or sets variables, and whose conditions the locked target meets."""
    contents = Contents(locked)
    subjects = subjects_of(locked.packages)
    locked_names = {*(subject.name for subject in subjects), *(package.name for package in locked.packages)}
    for rule in book.rules:
        if not (rule.advise or rule.env):
            continue
        matched = tuple(subject.name for subject in subjects if _is_about(rule, subject, locked))
        if rule.package.names and not matched:
            continue
        # One conda package may provide several of the matching distributions, and then counts once.
        if rule.several and len({id(locked.provider(name)) for name in matched}) < 2:
            continue
        conda_packages = _conda_packages_in_use(locked, rule) if rule.with_conda else ()
        if rule.with_conda and not conda_packages:
            continue
        lacks_companion = any(contents.unmet(text, rule.id) for text in rule.with_locked)
        if not lacks_companion and not any(matches_any(name, rule.unless_locked) for name in locked_names):
            yield RuleMatch(rule, matched, conda_packages)


def book_for_lock(locked: LockedTarget, spec: Spec | None) -> RuleBook:
    """Return the rules for a locked target. If the lock has no spec beside it, they are the shipped rules."""
    if spec is None:
        return RuleBook(replace(Spec.default(), rules=shipped_rules()), TargetSpec(locked.target))
    return RuleBook(spec, replace(spec.select([locked.target.name])[0], target=locked.target))


def conflicts_with_gpu(locked: LockedTarget, capability: str, spec: Spec | None) -> Iterator[Note]:
    """Yield what the rules have against running this lock on a GPU of this compute capability.

    A note is an error if a solve for that GPU would not accept the lock. Its id is gpu-too-old or gpu-too-new.
    """
    locked = replace(locked, target=replace(locked.target, compute_capability=capability))
    book, contents, subjects = book_for_lock(locked, spec), Contents(locked), subjects_of(locked.packages)
    advice = {match.rule.id: match for match in matching_rules(book, locked)}
    for rule in book.rules:
        bound = rule.target.compute_capability
        floors = tuple(floor for floor in rule.floors if floor[0] == "compute_capability")
        is_below_floor = bool(floors and replace(rule, floors=floors).unmet_floor(locked.target))
        if bound is None and not is_below_floor:
            continue
        # A rule for old GPUs has a bound with no lower end.
        kind = "gpu-too-old" if is_below_floor or (bound and bound.contains("0")) else "gpu-too-new"
        matched = [subject for subject in subjects if _is_about(rule, subject, locked)]
        culprits = []
        if rule.refuse or is_below_floor:
            culprits = [f"{subject.name} {subject.version}" for subject in matched]
        elif matched or not rule.package.names:
            culprits = list(_outside_constraints(rule, locked, contents))
        if culprits:
            yield Note("error", f"the lock has {listed(culprits)}: {rule.reason} (rule {rule.id})", id=kind)
        elif rule.advise and rule.id in advice:
            yield Note(rule.advise, advice[rule.id].text, id=kind)


def _outside_constraints(rule: Rule, locked: LockedTarget, contents: Contents) -> Iterator[str]:
    """Yield the name and version of each locked package that breaks one of the rule's constraints."""
    # A template with a placeholder ties two packages together, and says nothing about the GPU.
    for text in (constraint.template for constraint in rule.constrain if "{" not in constraint.template):
        provider = locked.provider(name_in(text))
        if provider and contents.unmet(text, rule.id):
            yield f"{provider.name} {provider.version}"
    for text in (template for template in rule.constrain_conda if "{" not in template):
        package = locked.conda_package(name_in(text))
        if package and contents.unmet_conda(text, rule.id):
            yield f"{package.name} {package.version}"


def rule_that_drops(book: RuleBook, locked: LockedTarget, distribution: str, requirement: str) -> Rule | None:
    """Return the rule by which a locked distribution goes without one of its own requirements, if there is one."""
    provider = locked.provider(distribution)
    for subject in subjects_of([provider] if provider else []):
        if subject.name == distribution:
            return next((rule for rule in book.matching(subject) if rule.drops(requirement)), None)
    return None


def subjects_of(packages: Iterable[LockedPackage]) -> list[Subject]:
    """Return each distribution in these packages, in the form that rules are matched against."""
    subjects = []
    for package in packages:
        build = package.build if package.manager == "conda" else ""
        needs = frozenset(package.dependencies)
        for name, version in package.distributions.items():
            if name in package.stands_for:
                continue
            subjects.append(
                Subject(
                    name,
                    parse_version(version),
                    package.source,
                    build=build,
                    compiled_wheel=package.is_compiled_wheel,
                    needs=needs,
                )
            )
    return subjects


def _is_about(rule: Rule, subject: Subject, locked: LockedTarget) -> bool:
    if not (matches_any(subject.name, rule.package.names) and rule.package.covers(subject)):
        return False
    return rule.extra is None or any(matches_any(extra, [rule.extra]) for extra in _extras_in_use(locked, subject.name))


def _extras_in_use(locked: LockedTarget, distribution: str) -> Iterator[str]:
    for package in locked.packages:
        for key in package.extras:
            name, _, extra = key.removesuffix("]").partition("[")
            if name == distribution:
                yield extra


def _conda_packages_in_use(locked: LockedTarget, rule: Rule) -> tuple[str, ...]:
    """Return the rule's `with-conda` packages that the spec asks for, or a package that the rule is not `ignoring`."""
    conda = [package for package in locked.packages if package.manager == "conda"]
    used = set(map(name_in, locked.requested_conda))
    for package in conda:
        if not matches_any(package.name, rule.ignoring):
            used.update(package.dependencies)
    names = (package.name for package in conda if package.name in used)
    return tuple(name for name in names if matches_any(name, rule.with_conda))
