"""Turns what the search found into rules, and keeps the file of such rules beside a spec."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, count
from pathlib import Path

import tomlkit
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from lockgen.base.errors import InputError
from lockgen.base.files import read_text
from lockgen.base.names import name_in
from lockgen.project.proof import AlsoHeld, Mend
from lockgen.prove.search import Finding
from lockgen.prove.trial import Versions, is_older
from lockgen.solver.versions import PYTHON, Bound, Package
from lockgen.sources.pypi.releases import parse_version
from lockgen.spec.discovery import DEFAULT_ENVIRONMENT
from lockgen.spec.model import Spec
from lockgen.spec.rules.load import LEARNT_HEADER, is_learnt, learnt_path, read_rules
from lockgen.spec.rules.model import Rule, matches_any

RuleTable = dict[str, object]

_PREAMBLE = f"""{LEARNT_HEADER}
# Every solve of the spec beside this file reads it, so commit it with the lock.
# `lockgen solve --upgrade --prove` tries each rule again, and deletes those that are no longer needed.
"""


def identifier(*parts: str) -> str:
    """Join words into a rule's id."""
    return re.sub(r"[^a-z0-9.]+", "-", "-".join(parts).lower())


def rule_for(finding: Finding) -> RuleTable:
    """Return the keys that say whom a finding's rule is about, and what it does."""
    bound, blamed = finding.bound, finding.blamed
    if blamed is None:
        return _action_for(bound)
    version = finding.blamed_version.partition("+")[0]
    if blamed == bound.package:
        # It fails by itself, so a release outside the range that was seen to fail may be fine.
        failing = f">={bound.version},<={version}" if bound.operator == "<" else f">={version},<{bound.version}"
        return {"package": blamed.name, "versions": failing, "refuse": True}
    # A cap holds for all earlier releases too, or the solver would escape to one that has no rule.
    versions = {"versions": f"{'>=' if bound.operator == '>=' else '<='}{version}"} if parse_version(version) else {}
    return {"package": blamed.name, **versions, **_action_for(bound)}


def _action_for(bound: Bound) -> RuleTable:
    if not bound.operator:
        return {"require": bound.package.name}
    return {"constrain-conda": str(bound)} if bound.package.native else {"constrain": str(bound).replace(" ", "")}


def mend_of(finding: Finding, named: Collection[Package] = ()) -> Mend:
    """Describe a finding for the report. `named` are the packages that the spec names."""
    package, blamed, failure = finding.bound.package, finding.blamed, finding.failure
    needed_by = f"{blamed.name} {finding.blamed_version}" if blamed and blamed != package else None
    also_holds = []
    for other, version in sorted(finding.passed.versions.items()):
        newest = finding.unbounded.versions.get(other, version)
        if other != package and (other == PYTHON or not other.native) and is_older(other, version, newest):
            also_holds.append(AlsoHeld(other.name, version, newest, other in named))
    return Mend(
        failure.result.check,
        failure.error,
        package.name,
        str(finding.bound),
        needed_by,
        finding.passed.versions.get(package),
        finding.failed.versions.get(package),
        finding.at,
        tuple(also_holds),
    )


def bounds_of(rule: Rule) -> list[Bound]:
    """Return the bounds that a learnt rule imposes, which are the reverse of `rule_for`."""
    bounds = [Bound(Package(name_in(need.template))) for need in rule.require]
    for text in rule.constrain_conda:
        if match := re.fullmatch(r"([\w.-]+) (<|>=)([\w.]+)", text):
            bounds.append(Bound(Package(match[1], native=True), "<" if match[2] == "<" else ">=", match[3]))
    for need in rule.constrain:
        requirement = Requirement(need.template.replace("{version}", "0"))
        package = Package(canonicalize_name(requirement.name))
        bounds += [Bound(package, "<", clause.version) for clause in requirement.specifier if clause.operator == "<"]
        bounds += [Bound(package, ">=", clause.version) for clause in requirement.specifier if clause.operator == ">="]
    if rule.refuse:
        first = [clause.version for clause in rule.package.versions if clause.operator == ">="]
        bounds += [Bound(Package(name), "<", version) for name in rule.package.names for version in first]
    return bounds


def is_broken_by(rule: Rule, versions: Versions) -> bool:
    """Say whether these versions are ones that a learnt rule forbids."""
    if rule.package.names:
        subjects = (version for package, version in versions.items() if package.name in rule.package.names)
        if not any(rule.package.covers_version(parse_version(version)) for version in subjects):
            return False
    return rule.refuse or not all(_is_met(bound, versions) for bound in bounds_of(rule))


def _is_met(bound: Bound, versions: Versions) -> bool:
    if bound.package not in versions or not bound.operator:
        return bool(bound.operator) or bound.package in versions
    return is_older(bound.package, versions[bound.package], bound.version) == (bound.operator == "<")


def rules_text(tables: Iterable[Mapping[str, object]]) -> str:
    return "\n".join(f"[[rule]]\n{tomlkit.dumps(table)}" for table in tables)


def without_rules(text: str, ids: Collection[str]) -> str:
    """Return the text of a rule file without some of its rules. The others keep their comments."""
    document = tomlkit.parse(text)
    tables = document.get("rule", [])
    for at in reversed(range(len(tables))):
        if tables[at].get("id") in ids:
            del tables[at]
    if not tables:
        document.pop("rule", None)
    return tomlkit.dumps(document).rstrip() + "\n"


@dataclass(frozen=True)
class LearntRules:
    """A spec's file of learnt rules, with the changes that a proof has made so far. Nothing here writes the file."""

    path: Path
    spec: Spec
    # The file as it was read. None means that the path has a file of the user's own, which is never overwritten.
    stored_text: str | None
    stored: tuple[Rule, ...] = ()
    # The stored rules that are set aside, to find out whether they are still needed.
    retried: tuple[Rule, ...] = ()
    findings: tuple[Finding, ...] = ()
    # The platform on which the findings were made.
    platform: str = ""
    # For each of the spec's checks, the targets that have it. That is empty if all do.
    checks: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    @classmethod
    def beside(cls, spec: Spec, text: str | None = None) -> LearntRules:
        """Read the file beside a spec, or `text` in its place."""
        path = learnt_path(spec.path)
        checks = _targets_by_check(spec)
        if text or (path.exists() and is_learnt(path)):
            return cls(path, spec, text or read_text(path), read_rules(path, text or None), checks=checks)
        return cls(path, spec, None if path.exists() else _PREAMBLE, checks=checks)

    def retrying(self, platform: str, *, additions: bool) -> LearntRules:
        """Set aside the rules whose check can run here again. One that adds a package goes only with `additions`."""
        spec = self.spec
        retried = [
            rule
            for rule in self.stored
            if rule.learnt
            and (rule.learnt.platform == platform or self._has_lost_its_check(rule))
            and rule in spec.rules
            # Only the environment that learnt a rule can show that it is needless.
            and rule.learnt.environment not in set(spec.environments) - {spec.environment}
            if additions or not rule.require
        ]
        return replace(self, retried=tuple(retried))

    def keeping_unbroken(self, versions: Versions) -> LearntRules:
        """Take back the rules that are not in the way of these versions, since no check can show that they may go."""
        return replace(self, retried=tuple(rule for rule in self.retried if is_broken_by(rule, versions)))

    def keeping_untested(self, passed: Collection[str]) -> LearntRules:
        """Take back the rules whose own check has neither passed without them nor taught a rule in their place."""
        tested = (
            rule
            for rule in self.retried
            if _check_of(rule) in passed or self._has_lost_its_check(rule) or self._is_learnt_again(rule)
        )
        return replace(self, retried=tuple(tested))

    def with_findings(self, findings: Sequence[Finding], platform: str, passing: Versions) -> LearntRules:
        """Add a search's findings. Each replaces an earlier one, or a retried rule, that it makes needless."""
        if findings and self.stored_text is None:
            raise InputError(
                f"{self.path} is where --prove keeps what it learns, but lockgen did not write that file",
                hint="give it another name, also in the spec's [rules] files",
            )
        subjects = {_subject_of(finding) for finding in findings}
        kept = (finding for finding in self.findings if _subject_of(finding) not in subjects)
        learnt = replace(self, findings=(*kept, *findings), platform=platform)
        retried = (rule for rule in self.retried if is_broken_by(rule, passing) or learnt._is_learnt_again(rule))
        return replace(learnt, retried=tuple(retried))

    def _has_lost_its_check(self, rule: Rule) -> bool:
        check = _check_of(rule) or ""
        return check.startswith("verify.") and check not in self.checks

    def _is_learnt_again(self, rule: Rule) -> bool:
        """Say whether the rule's own check has led to a new bound of the same kind on the same package."""
        bounded = {(bound.package, bound.operator) for bound in bounds_of(rule)}
        same_check = (
            finding
            for finding in self.findings
            if finding.failure.result.check == _check_of(rule) or self._has_lost_its_check(rule)
        )
        return any((finding.bound.package, finding.bound.operator) in bounded for finding in same_check)

    @property
    def retried_bounds(self) -> list[Bound]:
        return [bound for rule in self.retried for bound in bounds_of(rule)]

    @property
    def lifted(self) -> tuple[str, ...]:
        """The ids of the rules that are deleted with none in their place."""
        return tuple(rule.id for rule in self.retried if not self._is_learnt_again(rule))

    def new_findings(self) -> dict[str, Finding]:
        """Return the findings by the ids of their rules."""
        taken = {rule.id for rule in self.stored if rule not in self.retried}
        found: dict[str, Finding] = {}
        for finding in self.findings:
            package, blamed = finding.bound.package, finding.blamed
            stem = identifier("learnt", *([blamed.name] if blamed and blamed != package else []), package.name)
            names = chain([stem], (f"{stem}-{number}" for number in count(2)))
            found[next(name for name in names if name not in taken and name not in found)] = finding
        return found

    @property
    def changed_text(self) -> str | None:
        """The new text of the file, or None if it stays as it is. The rules that stay keep their comments."""
        if self.stored_text is None or not (self.retried or self.findings):
            return None
        tables = [self._table(name, finding) for name, finding in self.new_findings().items()]
        kept = without_rules(self.stored_text, [rule.id for rule in self.retried])
        return f"{kept}\n{rules_text(tables)}".rstrip() + "\n"

    def _table(self, name: str, finding: Finding) -> RuleTable:
        mend, record = mend_of(finding), tomlkit.inline_table()
        record.update({"check": mend.check, "platform": self.platform, **({"at": mend.at} if mend.at else {})})
        if self.spec.environment != DEFAULT_ENVIRONMENT:
            record["environment"] = self.spec.environment
        if self.spec.resolution == "lowest" and finding.bound.operator == ">=":
            record["lowest"] = True
        basis = f"{mend.sides}, with Python {finding.passed.versions[PYTHON]}"
        only = tomlkit.inline_table()
        only["name"] = list(self.checks.get(mend.check, ()))
        scope = {"target": only} if only["name"] else {}
        return {"id": name, **scope, **rule_for(finding), "reason": mend.error, "basis": basis, "learnt": record}

    def applied_to(self, spec: Spec) -> Spec:
        """Return the spec as it would be loaded once the file is written."""
        if (text := self.changed_text) is None:
            return spec
        kept = [rule for rule in spec.rules if rule not in self.retried]
        # As when the file is loaded, the spec's own rules win over learnt ones with the same id.
        new = self.new_findings().keys() - {rule.id for rule in kept}
        added = [rule for rule in read_rules(self.path, text) if rule.id in new]
        return replace(spec, rules=(*kept, *(rule for rule in added if not matches_any(rule.id, spec.rules_off))))


def _targets_by_check(spec: Spec) -> dict[str, tuple[str, ...]]:
    found: dict[str, tuple[str, ...]] = {}
    for wanted in spec.targets:
        for check in wanted.checks:
            found[f"verify.{check.name}"] = (*found.get(f"verify.{check.name}", ()), wanted.target.name)
    return {name: () if len(targets) == len(spec.targets) else targets for name, targets in found.items()}


def _check_of(rule: Rule) -> str | None:
    return rule.learnt.check if rule.learnt else None


def _subject_of(finding: Finding) -> tuple[object, ...]:
    """Return a key that is equal for two findings of which the later makes the earlier needless."""
    is_refusal = finding.blamed == finding.bound.package
    return finding.bound.package, finding.bound.operator, finding.blamed, finding.bound.version if is_refusal else None
