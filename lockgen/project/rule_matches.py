"""This module finds the rules that apply to a finished lock. Such rules give advice or set variables."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from lockgen.base.names import name_in
from lockgen.base.wording import listed
from lockgen.lock.consistency import Contents
from lockgen.lock.model import LockedPackage, LockedTarget
from lockgen.sources.pypi.releases import parse_version
from lockgen.spec.rules.book import RuleBook
from lockgen.spec.rules.model import Rule, Subject, matches_any


@dataclass(frozen=True)
class RuleMatch:
    """This is a rule that applies to a locked target, with the names of the packages that made it apply."""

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
        if not lacks_companion and not any(matches_any(subject.name, rule.unless_locked) for subject in subjects):
            yield RuleMatch(rule, matched, conda_packages)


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
        is_compiled = package.kind == "wheel" and not package.file_name.endswith("-any.whl")
        needs = frozenset(package.dependencies)
        for name, version in package.distributions.items():
            subjects.append(
                Subject(
                    name, parse_version(version), package.source, build=build, compiled_wheel=is_compiled, needs=needs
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
