"""Works out what a candidate needs on a target: the requirements in its metadata, as the rules correct them."""

from __future__ import annotations

import datetime
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from lockgen.base.names import UNKNOWN_VERSION, name_in
from lockgen.declared.metadata import Metadata, parse_requirement
from lockgen.solver.engine.candidates import Candidate, wrong_python
from lockgen.solver.engine.dates import ReleaseDates
from lockgen.solver.engine.needs import (
    NO_DEPENDENCIES,
    AnyNeed,
    CondaNeed,
    Dependencies,
    Need,
    OneOf,
    Reason,
    Refusal,
    need_for,
)
from lockgen.solver.engine.pythons import Pythons, python_spec
from lockgen.sources.pypi.releases import parse_version
from lockgen.spec.model import Source, Spec
from lockgen.spec.rules.book import RuleBook
from lockgen.spec.rules.model import Rule, RuleRequirement, Subject

if TYPE_CHECKING:
    from lockgen.recipe.finder import RecipeOffer


class _UnusableRequirement(Exception):
    def __init__(self, refusal: Refusal) -> None:
        self.refusal = refusal


def subject_of(
    name: str, candidate: Candidate, needs: frozenset[str] = frozenset(), released: datetime.datetime | None = None
) -> Subject:
    """Describe a candidate for matching against rules. What it needs and its date are known only once it is read."""
    return Subject(name, candidate.version, candidate.source, "", candidate.is_compiled_wheel, released, needs)


class DependencyReader:
    """Turns metadata and rules into the needs of candidates, for one target and one minor version of Python."""

    def __init__(self, book: RuleBook, pythons: Pythons, spec: Spec, dates: ReleaseDates) -> None:
        self.book = book
        self.allows_last_resorts = self.has_refused_a_last_resort = False
        self._pythons = pythons
        self._spec = spec
        self._dates = dates
        direct = {entry.name for wanted in spec.targets for entry in wanted.python_entries if entry.direct}
        self._may_have_url = direct | spec.exclude
        self._needs: dict[tuple[str, str], Need | None] = {}
        self._rule_needs: dict[tuple[str, str, Source | None, bool], Need] = {}

    def has_rules_for_unread(self, name: str) -> bool:
        """Say whether a rule may apply to a file of this distribution before the file's metadata is read."""
        return not all(rule.package.needs or rule.package.released_before for rule in self.book.naming(name))

    def avoiding_rule(self, name: str, candidate: Candidate) -> Rule | None:
        """Return the rule, if any, that takes this wheel only where no other binary fits."""
        return next((rule for rule in self.book.matching(subject_of(name, candidate)) if rule.avoid), None)

    def of_file(self, name: str, candidate: Candidate, metadata: Metadata | None) -> Dependencies:
        """Return the dependencies of a wheel or an sdist. Without its metadata, only those from rules are known."""
        if candidate.refusal:
            return Dependencies(refusal=candidate.refusal)
        if metadata is None and not self.has_rules_for_unread(name):
            return NO_DEPENDENCIES
        needs: list[AnyNeed] = []
        if metadata:
            assert candidate.file
            defect = _defect_of(name, candidate, metadata)
            if defect:
                return Dependencies(refusal=defect)
            pythons = self._pythons.allowed_by(metadata.requires_python)
            pythons &= self._pythons.allowed_by(candidate.file.requires_python)
            if not pythons:
                return Dependencies(refusal=wrong_python(metadata.requires_python))
            if pythons != self._pythons.versions:
                needs.append(CondaNeed(python_spec(pythons)))
        return self._with_rules(name, candidate, metadata, "", needs)

    def of_recipe(self, name: str, candidate: Candidate, offer: RecipeOffer | None) -> Dependencies:
        """Return the dependencies of the package that a recipe would build. None are known until there is an offer."""
        if offer is None:
            return NO_DEPENDENCIES
        metadata = offer.metadata[name]
        pythons = self._pythons.allowed_by(metadata.requires_python)
        if not pythons:
            return Dependencies(refusal=wrong_python(metadata.requires_python))
        needs: list[AnyNeed] = list(map(CondaNeed, offer.conda_depends))
        if pythons != self._pythons.versions:
            needs.append(CondaNeed(python_spec(pythons)))
        # The built package shuts out the channel's package of the same name, and brings all that it provides.
        needs.append(CondaNeed(f"{offer.package.name} <0.0a0", optional=True))
        same_version = SpecifierSet(f">={candidate.version},<={candidate.version}")
        needs += (Need(other, same_version, source="recipe") for other in offer.metadata if other != name)
        return self._with_rules(name, candidate, metadata, "", needs, offer)

    def of_extra(
        self, name: str, candidate: Candidate, metadata: Metadata | None, extra: str, *, strict: bool
    ) -> Dependencies:
        """Return what an extra adds. If `strict`, a candidate that lacks the extra is refused."""
        found = self._with_rules(name, candidate, metadata, extra, [])
        if not strict or not metadata or extra in metadata.extras or found.refusal:
            return found
        # A rule that drops all of an extra's requirements defines the extra anew, so the package need not have it.
        if any("*" in rule.drop_requirements for rule in self.book.matching(subject_of(name, candidate), extra)):
            return found
        return Dependencies(refusal=Refusal(Reason.MISSING_EXTRA, extra))

    def of_rules(self, rules: list[Rule], subject: Subject | None, metadata: Metadata | None = None) -> Dependencies:
        """Return what these rules add to a package or, with no `subject`, to the target itself."""
        needs: list[AnyNeed] = []
        for rule in rules:
            floor = rule.unmet_floor(self._pythons.target)
            is_put_off = rule.last_resort and not self.allows_last_resorts
            self.has_refused_a_last_resort |= is_put_off
            if floor or rule.refuse or is_put_off:
                return Dependencies(refusal=Refusal(Reason.RULE, rule=rule, floor=floor))
            needs += self._needs_of_rule(rule, subject, metadata)
        return Dependencies(tuple(needs))

    def requirements(self, metadata: Metadata, extra: str = "") -> list[Need]:
        """Return a package's own requirements, or those that an extra adds, after overrides and exclusions."""
        needs = []
        for text in metadata.requires_with(extra):
            need = self.requirement(text, extra)
            if need and need.name not in self._spec.exclude:
                needs.append(self._overridden(need))
        return needs

    def overrides(self, name: str) -> list[Need]:
        """Return the spec's overrides for a distribution."""
        return [need_for(entry) for entry in self._spec.overrides if entry.name == name]

    def build_requirements(self, metadata: Metadata) -> list[Need] | None:
        """Return what building an sdist needs, or None if one of those requirements cannot be used."""
        try:
            return list(filter(None, map(self.requirement, metadata.build_requires)))
        except _UnusableRequirement:
            return None

    def requirement(self, text: str, extra: str = "") -> Need | None:
        """Return a requirement as a need. It is None if its marker fails, or holds even without the given extra."""
        if (text, extra) not in self._needs:
            self._needs[text, extra] = self._parse(text, extra)
        return self._needs[text, extra]

    def _parse(self, text: str, extra: str) -> Need | None:
        requirement = parse_requirement(text)
        pythons = self._pythons
        try:
            where = pythons.where(requirement.marker, "") if requirement.marker else pythons.versions
            if extra:
                where = pythons.where(requirement.marker, extra) - where if requirement.marker else frozenset()
        except ValueError:
            raise _UnusableRequirement(Refusal(Reason.BAD_MARKER, text[:80])) from None
        if not where:
            return None
        if requirement.url and canonicalize_name(requirement.name) not in self._may_have_url:
            raise _UnusableRequirement(Refusal(Reason.URL_REQUIREMENT, requirement.name))
        return _shared_need(text, None if where == pythons.versions else where)

    def _overridden(self, need: Need) -> Need:
        for entry in self._spec.overrides:
            if entry.name == need.name:
                return replace(need, specifier=entry.specifier)
        return need

    def _with_rules(
        self,
        name: str,
        candidate: Candidate,
        metadata: Metadata | None,
        extra: str,
        needs: list[AnyNeed],
        offer: RecipeOffer | None = None,
    ) -> Dependencies:
        """Return `needs`, then the declared requirements that no rule drops, then what the rules add."""
        try:
            declared = self.requirements(metadata, extra) if metadata else []
            # Finding a date means decoding the release's list of files, which is too slow for unread candidates.
            released = self._dates.file_time(name, candidate, metadata) if metadata else None
            subject = subject_of(name, candidate, frozenset(need.name for need in declared), released)
            if offer:
                subject = subject._replace(build=offer.variant, compiled_wheel=offer.compiles)
            rules = self.book.matching(subject, extra or None)
            from_rules = self.of_rules(rules, subject, metadata)
        except _UnusableRequirement as error:
            return Dependencies(refusal=error.refusal)
        if from_rules.refusal:
            return from_rules
        for rule in rules:
            if rule.drop_requirements:
                declared = [need for need in declared if not rule.drops(need.name)]
        return Dependencies((*needs, *declared, *from_rules.needs))

    def _needs_of_rule(self, rule: Rule, subject: Subject | None, metadata: Metadata | None) -> Iterator[AnyNeed]:
        yield from self._python_needs_of_rule(rule, rule.require, subject, optional=False)
        yield from self._python_needs_of_rule(rule, rule.constrain, subject, optional=True)
        alternatives = tuple(self._python_needs_of_rule(rule, rule.require_one_of, subject, optional=False))
        if alternatives:
            yield OneOf(alternatives, rule)
        for template in (*rule.require_conda, *rule.constrain_conda):
            spec = self._fill_in(template, subject)
            is_optional = template in rule.constrain_conda
            if spec and (is_optional or canonicalize_name(name_in(spec)) not in self._spec.exclude):
                yield CondaNeed(spec, optional=is_optional, why=rule)
        if rule.floor_from_extra and metadata:
            for need in self.requirements(metadata, rule.floor_from_extra):
                pins = (parse_version(clause.version) for clause in need.specifier if clause.operator == "==")
                for floor in filter(None, pins):
                    yield self._overridden(Need(need.name, SpecifierSet(f">={floor.public}"), why=rule))

    def _python_needs_of_rule(
        self, rule: Rule, requirements: tuple[RuleRequirement, ...], subject: Subject | None, *, optional: bool
    ) -> Iterator[Need]:
        for template, source in requirements:
            text = self._fill_in(template, subject)
            if text is None:
                continue
            key = (rule.id, text, source, optional)
            if key not in self._rule_needs:
                self._rule_needs[key] = replace(_shared_need(text, None), optional=optional, source=source, why=rule)
            need = self._rule_needs[key]
            if optional or need.name not in self._spec.exclude:
                yield need

    def _fill_in(self, template: str, subject: Subject | None) -> str | None:
        """Replace the placeholders in a rule's requirement. Return None if one of them has no value here."""
        if "{" not in template:
            return template
        text = template
        if subject and subject.version and str(subject.version) != UNKNOWN_VERSION:
            text = text.replace("{version}", subject.version.public).replace("{release}", subject.version.base_version)
        if self._pythons.target.cuda:
            text = text.replace("{cuda}", self._pythons.target.cuda)
        return None if "{" in text else text


def _defect_of(name: str, candidate: Candidate, metadata: Metadata) -> Refusal | None:
    if metadata.native and candidate.kind == "tree":
        return Refusal(Reason.PROJECT_NEEDS_COMPILER)
    if metadata.native:
        return Refusal(Reason.NO_WHEEL, no_binary=True, needs_compiler=True)
    if metadata.dynamic and candidate.kind == "tree":
        return Refusal(Reason.DYNAMIC_METADATA, metadata.defect or "")
    if metadata.defect:
        reason = Reason.DYNAMIC_SDIST if metadata.dynamic else Reason.DEFECT
        return Refusal(reason, metadata.defect, no_binary=candidate.kind == "sdist")
    own_version = parse_version(metadata.version)
    if metadata.name != name or own_version is None or own_version != candidate.version:
        return Refusal(Reason.WRONG_METADATA)
    return None


@cache
def _shared_need(text: str, pythons: frozenset[str] | None) -> Need:
    """Return one object for all targets, which spares them hashing and comparing it again."""
    requirement = parse_requirement(text)
    extras = frozenset(map(canonicalize_name, requirement.extras))
    return Need(canonicalize_name(requirement.name), requirement.specifier, extras, pythons=pythons)
