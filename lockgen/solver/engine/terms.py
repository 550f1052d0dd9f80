"""What choosing a candidate entails: its metadata, corrected by the rules."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from lockgen.solver.engine.candidates import Candidate, wrong_python
from lockgen.solver.engine.needs import NO_TERMS, AnyNeed, CondaNeed, Need, OneOf, Reason, Refusal, Terms, need_for
from lockgen.solver.engine.pythons import Pythons, python_spec
from lockgen.sources.pypi.metadata import Metadata, parse_requirement
from lockgen.sources.pypi.releases import parse_version, upload_time
from lockgen.spec.model import Source, Spec
from lockgen.spec.rules.book import RuleBook
from lockgen.spec.rules.model import Rule, RuleRequirement, Subject

if TYPE_CHECKING:
    from lockgen.recipe.finder import RecipeOffer


class _Unusable(Exception):
    def __init__(self, refusal: Refusal) -> None:
        self.refusal = refusal


class TermsReader:
    def __init__(self, book: RuleBook, pythons: Pythons, spec: Spec) -> None:
        self.book = book
        self._pythons = pythons
        self._spec = spec
        entries = (entry for wanted in spec.targets for entry in wanted.python_entries)
        self._named_directly = {entry.name for entry in entries if entry.direct} | spec.exclude
        self._needs: dict[tuple[str, str], Need | None] = {}
        self._by_rules: dict[tuple[str, str, Source | None, bool], Need] = {}

    def judges_unread(self, name: str) -> bool:
        """May a rule apply to one of its files before that is read?"""
        return not all(rule.package.needs or rule.package.released_before for rule in self.book.naming(name))

    def avoiding(self, name: str, candidate: Candidate) -> Rule | None:
        return next((rule for rule in self.book.matching(subject_of(name, candidate)) if rule.avoid), None)

    def of_file(self, name: str, candidate: Candidate, metadata: Metadata | None) -> Terms:
        """The terms of a wheel or an sdist; without its metadata, only those that rules impose."""
        if candidate.refusal:
            return Terms(refusal=candidate.refusal)
        if metadata is None and not self.judges_unread(name):
            return NO_TERMS
        needs: list[AnyNeed] = []
        if metadata:
            assert candidate.file
            if refusal := self._defect(name, candidate, metadata):
                return Terms(refusal=refusal)
            pythons = self._pythons.allowed_by(metadata.requires_python)
            pythons &= self._pythons.allowed_by(candidate.file.requires_python)
            if not pythons:
                return Terms(refusal=wrong_python(metadata.requires_python))
            if pythons != self._pythons.versions:
                needs.append(CondaNeed(python_spec(pythons)))
        return self._terms(name, candidate, metadata, "", needs)

    def of_recipe(self, name: str, candidate: Candidate, offer: RecipeOffer | None) -> Terms:
        if offer is None:
            return Terms()
        metadata = offer.metadata[name]
        pythons = self._pythons.allowed_by(metadata.requires_python)
        if not pythons:
            return Terms(refusal=wrong_python(metadata.requires_python))
        same_version = SpecifierSet(f">={candidate.version},<={candidate.version}")
        needs: list[AnyNeed] = [
            *map(CondaNeed, offer.conda_depends),
            *([CondaNeed(python_spec(pythons))] if pythons != self._pythons.versions else []),
            # The built package takes its name in the environment, and brings all that it provides.
            CondaNeed(f"{offer.package.name} <0.0a0", optional=True),
            *(Need(other, same_version, source="recipe") for other in offer.metadata if other != name),
        ]
        return self._terms(name, candidate, metadata, "", needs, offer)

    def of_extra(
        self, name: str, candidate: Candidate, metadata: Metadata | None, extra: str, *, strict: bool
    ) -> Terms:
        terms = self._terms(name, candidate, metadata, extra, [])
        dropped = any("*" in rule.drop_requirements for rule in self.book.matching(subject_of(name, candidate), extra))
        if strict and metadata and extra not in metadata.extras and not dropped and not terms.refusal:
            return Terms(refusal=Refusal(Reason.MISSING_EXTRA, extra))
        return terms

    def of_rules(self, rules: list[Rule], subject: Subject | None, metadata: Metadata | None = None) -> Terms:
        needs: list[AnyNeed] = []
        target = self._pythons.target
        for rule in rules:
            if (floor := rule.unmet_floor(target)) or rule.refuse:
                return Terms(refusal=Refusal(Reason.RULE, rule=rule, floor=floor))
            needs += self._rule_needs(rule, subject, metadata)
        return Terms(tuple(needs))

    def requirements(self, metadata: Metadata, extra: str = "") -> list[Need]:
        """The package's own requirements on this target, or those that an extra adds."""
        needs = (need for text in metadata.requires_with(extra) if (need := self.requirement(text, extra)))
        return [self._overridden(need) for need in needs if need.name not in self._spec.exclude]

    def overrides(self, name: str) -> list[Need]:
        return [need_for(entry) for entry in self._spec.overrides if entry.name == name]

    def _overridden(self, need: Need) -> Need:
        if not self._spec.overrides:
            return need
        return next((replace(need, specifier=other.specifier) for other in self.overrides(need.name)), need)

    def build_requirements(self, metadata: Metadata) -> list[Need] | None:
        try:
            return [need for text in metadata.build_requires if (need := self.requirement(text))]
        except _Unusable:
            return None

    def requirement(self, text: str, extra: str = "") -> Need | None:
        if (text, extra) not in self._needs:
            self._needs[text, extra] = self._requirement(text, extra)
        return self._needs[text, extra]

    def _requirement(self, text: str, extra: str) -> Need | None:
        requirement = parse_requirement(text)
        pythons = self._pythons
        try:
            where = pythons.where(requirement.marker, "") if requirement.marker else pythons.versions
            if extra:
                where = pythons.where(requirement.marker, extra) - where if requirement.marker else frozenset()
        except ValueError:
            raise _Unusable(Refusal(Reason.BAD_MARKER, text[:80])) from None
        if not where:
            return None
        if requirement.url and canonicalize_name(requirement.name) not in self._named_directly:
            raise _Unusable(Refusal(Reason.URL_REQUIREMENT, requirement.name))
        return need_in(text, None if where == pythons.versions else where)

    def _terms(
        self,
        name: str,
        candidate: Candidate,
        metadata: Metadata | None,
        extra: str,
        needs: list[AnyNeed],
        offer: RecipeOffer | None = None,
    ) -> Terms:
        try:
            declared = self.requirements(metadata, extra) if metadata else []
            subject = subject_of(name, candidate, frozenset(need.name for need in declared) if metadata else None)
            subject = subject._replace(build=offer.variant, compiled_wheel=offer.compiles) if offer else subject
            rules = self.book.matching(subject, extra or None)
            ruled = self.of_rules(rules, subject, metadata)
        except _Unusable as error:
            return Terms(refusal=error.refusal)
        for rule in rules:
            declared = [need for need in declared if not rule.drops(need.name)] if rule.drop_requirements else declared
        return ruled if ruled.refusal else Terms((*needs, *declared, *ruled.needs))

    def _defect(self, name: str, candidate: Candidate, metadata: Metadata) -> Refusal | None:
        if metadata.native and candidate.kind == "tree":
            return Refusal(Reason.PROJECT_NEEDS_COMPILER)
        if metadata.native:
            return Refusal(Reason.NO_WHEEL, no_binary=True, needs_compiler=True)
        if metadata.dynamic and candidate.kind == "tree":
            return Refusal(Reason.DYNAMIC_METADATA, metadata.defect or "")
        if metadata.defect:
            return Refusal(Reason.DEFECT, metadata.defect, no_binary=candidate.kind == "sdist")
        own = parse_version(metadata.version)
        if metadata.name != name or own is None or candidate.version is None or own != candidate.version:
            return Refusal(Reason.WRONG_METADATA)
        return None

    def _imposed(self, rule: Rule, text: str, source: Source | None, optional: bool) -> Need:
        key = (rule.id, text, source, optional)
        if key not in self._by_rules:
            self._by_rules[key] = replace(need_in(text, None), optional=optional, source=source, why=rule)
        return self._by_rules[key]

    def _rule_needs(self, rule: Rule, subject: Subject | None, metadata: Metadata | None) -> Iterator[AnyNeed]:
        version = subject.version.public if subject and subject.version else None

        def filled(requirements: tuple[RuleRequirement, ...], *, optional: bool = False) -> Iterator[Need]:
            for requirement in requirements:
                if version or "{version}" not in requirement.template:
                    need = self._imposed(
                        rule, requirement.template.replace("{version}", version or ""), requirement.source, optional
                    )
                    if optional or need.name not in self._spec.exclude:
                        yield need

        yield from filled(rule.require)
        yield from filled(rule.constrain, optional=True)
        if alternatives := tuple(filled(rule.require_one_of)):
            yield OneOf(alternatives, rule)
        for template in (*rule.require_conda, *rule.constrain_conda):
            spec = template.replace("{version}", version or "{").replace("{cuda}", self._pythons.target.cuda or "{")
            if "{" not in spec:
                yield CondaNeed(spec, optional=template in rule.constrain_conda, why=rule)
        if rule.floor_from_extra and metadata:
            for need in self.requirements(metadata, rule.floor_from_extra):
                for clause in need.specifier:
                    if clause.operator == "==" and (floor := parse_version(clause.version)):
                        yield self._overridden(Need(need.name, SpecifierSet(f">={floor.public}"), why=rule))


@cache
def need_in(text: str, pythons: frozenset[str] | None) -> Need:
    """One object for all targets, which spares them hashing and comparing it."""
    requirement = parse_requirement(text)
    extras = frozenset(map(canonicalize_name, requirement.extras))
    return Need(canonicalize_name(requirement.name), requirement.specifier, extras, pythons=pythons)


def subject_of(name: str, candidate: Candidate, needs: frozenset[str] | None = None) -> Subject:
    """`needs` is None until the candidate is read. Its date waits too, since decoding a release's files is slow."""
    released = upload_time(file) if needs is not None and (file := candidate.file) else None
    compiled = candidate.is_compiled_wheel
    return Subject(name, candidate.version, candidate.source, "", compiled, released, needs or frozenset())
