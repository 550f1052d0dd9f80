"""The rules that are judged on a finished lock: advice, variables, and what to align."""

from __future__ import annotations

from collections.abc import Iterator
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
    rule: Rule
    # The locked packages that made the rule apply, by the name of the distribution or the conda package.
    packages: tuple[str, ...]
    conda_packages: tuple[str, ...] = ()

    @property
    def text(self) -> str:
        clash = f"{listed(self.packages)}: " if self.rule.several else ""
        if self.conda_packages:
            clash = f"{', '.join(self.packages)} and conda's {', '.join(self.conda_packages)}: "
        return f"{clash}{self.rule.reason} (rule {self.rule.id})"


def matching_rules(book: RuleBook, locked: LockedTarget) -> Iterator[RuleMatch]:
    contents = Contents(locked)
    subjects = [subject for package in locked.packages for subject in _subjects(package)]
    for rule in book.rules:
        if not (rule.advise or rule.env):
            continue
        matched = tuple(
            subject.name
            for subject in subjects
            if matches_any(subject.name, rule.package.names)
            and rule.package.covers(subject)
            and (rule.extra is None or any(matches_any(extra, [rule.extra]) for extra in _extras(locked, subject.name)))
        )
        conda = _in_use(locked, rule)
        if (
            (matched or not rule.package.names)
            and (not rule.several or len({id(locked.provider(name)) for name in matched}) > 1)
            and (conda or not rule.with_conda)
            and not any(contents.unmet(text, rule.id) for text in rule.with_locked)
            and not any(matches_any(subject.name, rule.unless_locked) for subject in subjects)
        ):
            yield RuleMatch(rule, matched, conda)


def rule_that_drops(book: RuleBook, locked: LockedTarget, distribution: str, requirement: str) -> Rule | None:
    """The rule by which a locked distribution goes without one of its own requirements."""
    provider = locked.provider(distribution)
    subjects = (subject for subject in (_subjects(provider) if provider else ()) if subject.name == distribution)
    return next((rule for subject in subjects for rule in book.matching(subject) if rule.drops(requirement)), None)


def _subjects(package: LockedPackage) -> Iterator[Subject]:
    for name, version in package.distributions.items():
        yield Subject(
            name,
            parse_version(version),
            package.source,
            build=package.build if package.manager == "conda" else "",
            compiled_wheel=package.kind == "wheel" and not package.file_name.endswith("-any.whl"),
            needs=frozenset(package.dependencies),
        )


def _extras(locked: LockedTarget, name: str) -> list[str]:
    keys = (key for package in locked.packages for key in package.extras)
    return [key[len(name) + 1 : -1] for key in keys if key.startswith(f"{name}[")]


def _in_use(locked: LockedTarget, rule: Rule) -> tuple[str, ...]:
    """The rule's conda packages that the spec or a package outside `ignoring` asks for."""
    conda = [package for package in locked.packages if package.manager == "conda"]
    used = {name for package in conda if not matches_any(package.name, rule.ignoring) for name in package.dependencies}
    used.update(map(name_in, locked.requested_conda))
    return tuple(
        package.name for package in conda if package.name in used and matches_any(package.name, rule.with_conda)
    )
