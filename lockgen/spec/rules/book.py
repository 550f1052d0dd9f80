"""Selects the rules that hold on one target of a spec, and looks them up by package."""

from __future__ import annotations

from fnmatch import fnmatchcase

from packaging.version import Version

from lockgen.spec.model import Spec, TargetSpec
from lockgen.spec.rules.load import shipped_rules
from lockgen.spec.rules.measured import FORMER_IDS, coverage_of, measured_ids, measured_rules
from lockgen.spec.rules.model import Rule, Subject, matches_any
from lockgen.spec.targets import Target


class RuleBook:
    """The rules that are switched on, and whose conditions on the target and on the spec's entries are met."""

    def __init__(self, spec: Spec, wanted: TargetSpec) -> None:
        self._entry_names = {entry.name for entry in wanted.entries}
        # `unless-named` matches an entry's name, or its name with one of its extras.
        named = set(self._entry_names)
        for entry in wanted.python_entries:
            named.update(f"{entry.name}:{extra}" for extra in entry.extras)
        # This list leaves out the measured table, which is read one package at a time.
        self.rules = [
            rule
            for rule in spec.rules
            if rule.target.covers(wanted.target) and not any(matches_any(name, rule.unless_named) for name in named)
        ]
        self._off = spec.rules_off
        # A rule of the spec replaces the measured rules that have its id, or that once had it.
        self._replaced = {rule.id for rule in spec.rules}
        self._replaced |= {
            new for old, new in FORMER_IDS.items() if old in self._replaced or matches_any(old, self._off)
        }
        self._by_name: dict[str, list[Rule]] = {}

    @property
    def for_target(self) -> list[Rule]:
        """Return the rules that name no package, and so apply to the target as a whole."""
        return [rule for rule in self.rules if not rule.package.names]

    def naming(self, name: str) -> list[Rule]:
        """Return the rules that affect the solve and that apply to some version of this package."""
        if name not in self._by_name:
            written = (rule for rule in self.rules if rule.affects_solve and matches_any(name, rule.package.names))
            measured = (rule for rule in measured_rules(name) if self.is_on(rule.id))
            self._by_name[name] = [
                rule for rule in (*written, *measured) if name in self._entry_names or not rule.named
            ]
        return self._by_name[name]

    def matching(self, subject: Subject, extra: str | None = None) -> list[Rule]:
        """Return the rules that apply to one version of a package or, if `extra` is given, to that extra of it."""
        return [
            rule
            for rule in self.naming(subject.name)
            if (rule.extra is None if extra is None else fnmatchcase(extra, rule.extra or ""))
            and rule.package.covers(subject)
        ]

    def is_on(self, measured_id: str) -> bool:
        """Return whether the spec has neither replaced nor switched off the measured rules with this id."""
        return measured_id not in self._replaced and not matches_any(measured_id, self._off)

    def has_measured(self, name: str, version: Version | None) -> bool:
        """Return whether this release was measured, and all that came of that applies to the solve.

        A package that needed no rule was still measured under the other packages' rules, so some of them must be on.
        """
        coverage, own = coverage_of(name), measured_rules(name)
        if not (coverage and version and coverage.versions.contains(version, prereleases=True)):
            return False
        return all(self.is_on(rule.id) for rule in own) if own else any(map(self.is_on, measured_ids()))


def allows_cpu_build(spec: Spec, name: str, target: Target) -> bool:
    """Return whether the spec switches off a shipped rule that gives a distribution its GPU build on this target."""
    switched_off = (rule for rule in shipped_rules() if matches_any(rule.id, spec.rules_off))
    return any(
        rule.target.gpu and (rule.refuse or rule.require) and matches_any(name, rule.package.names)
        for rule in switched_off
        if rule.target.covers(target)
    )
