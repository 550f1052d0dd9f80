"""This module puts a rule that `--prove` learnt into words, so that every command tells the same story about it."""

from __future__ import annotations

import re
from collections.abc import Iterator

from lockgen.base.names import name_in
from lockgen.base.wording import command_line, listed
from lockgen.lock.model import LockedPackage, LockedTarget
from lockgen.project.rule_matches import subjects_of
from lockgen.spec.model import Spec, TargetSpec
from lockgen.spec.rules.book import RuleBook
from lockgen.spec.rules.load import learnt_path
from lockgen.spec.rules.model import Rule, matches_any


def learnt_headline(rule: Rule) -> str:
    """Return what a learnt rule does and for whom, such as "jax <0.6.0, for your check `tests`"."""
    assert rule.learnt
    bounds = [re.sub(r" ?(?=[<>=!~])", " ", text, count=1) for text in _bounds_of(rule)]
    package = f"{listed(rule.package.names)} {rule.package.versions}".strip() if rule.package.names else None
    if not bounds:
        return f"not {package}, for {rule.learnt.check_in_words}"
    if package:
        return f"{listed(bounds)}, for {package} in {rule.learnt.check_in_words}"
    return f"{listed(bounds)}, for {rule.learnt.check_in_words}"


def learnt_evidence(rule: Rule) -> list[str]:
    """Return the lines that go below the headline: the error with its place, and the versions that were tried."""
    assert rule.learnt
    return [f"{rule.learnt.at}: {rule.reason}" if rule.learnt.at else rule.reason, rule.basis]


def learnt_origin(rule: Rule, spec: Spec) -> str:
    """Return the line that says where a learnt rule is kept, and how to find out whether it is still needed."""
    retry = command_line("solve", spec.path, "--upgrade", "--prove")
    return f"this is the rule {rule.id} in {learnt_path(spec.path)}; `{retry}` tries without it"


def learnt_rules_on(spec: Spec, wanted: TargetSpec, locked: LockedTarget, package: LockedPackage) -> Iterator[Rule]:
    """Yield the learnt rules that bound a locked package, bring it in, or refuse other releases of it."""
    names = {package.name, *package.names}
    for rule in RuleBook(spec, wanted).rules:
        if not rule.learnt:
            continue
        refuses_it = rule.refuse and any(matches_any(name, rule.package.names) for name in names)
        bounds_it = any(name_in(text) in names for text in _bounds_of(rule))
        if refuses_it or (bounds_it and _is_in_force(rule, locked)):
            yield rule


def _bounds_of(rule: Rule) -> list[str]:
    on_distributions = [requirement.template for requirement in (*rule.constrain, *rule.require)]
    return [*on_distributions, *rule.constrain_conda, *rule.require_conda]


def _is_in_force(rule: Rule, locked: LockedTarget) -> bool:
    """Return whether a rule belongs to the project, or to a release that is locked."""
    if not rule.package.names:
        return True
    subjects = subjects_of(locked.packages)
    return any(matches_any(subject.name, rule.package.names) and rule.package.covers(subject) for subject in subjects)
