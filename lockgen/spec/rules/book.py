"""The rules that hold on one target."""

from __future__ import annotations

from fnmatch import fnmatchcase

from lockgen.spec.model import Spec, TargetSpec
from lockgen.spec.rules.measured import FORMER_IDS, measured_rules
from lockgen.spec.rules.model import Rule, Subject, matches_any


class RuleBook:
    def __init__(self, spec: Spec, wanted: TargetSpec) -> None:
        self._named = {entry.name for entry in wanted.entries}
        named = self._named | {f"{entry.name}:{extra}" for entry in wanted.python_entries for extra in entry.extras}
        # Without the measured table, which is read a package at a time.
        self.rules = [
            rule
            for rule in spec.rules
            if rule.target.covers(wanted.target) and not any(matches_any(name, rule.unless_named) for name in named)
        ]
        self._off = spec.rules_off
        own = {rule.id for rule in spec.rules}
        self._replaced = own | {new for old, new in FORMER_IDS.items() if old in own or matches_any(old, self._off)}
        self._by_name: dict[str, list[Rule]] = {}

    @property
    def for_target(self) -> list[Rule]:
        """The rules that are about no package."""
        return [rule for rule in self.rules if not rule.package.names]

    def naming(self, name: str) -> list[Rule]:
        """The rules for this package name that affect the solve."""
        if name not in self._by_name:
            written = (rule for rule in self.rules if rule.affects_solve and matches_any(name, rule.package.names))
            self._by_name[name] = [
                *(rule for rule in written if name in self._named or not rule.named),
                *(rule for rule in measured_rules(name) if self.is_on(rule.id)),
            ]
        return self._by_name[name]

    def is_on(self, measured_id: str) -> bool:
        return measured_id not in self._replaced and not matches_any(measured_id, self._off)

    def matching(self, subject: Subject, extra: str | None = None) -> list[Rule]:
        """The rules for a package itself, or for one of its extras."""
        return [
            rule
            for rule in self.naming(subject.name)
            if (rule.extra is None if extra is None else fnmatchcase(extra, rule.extra or ""))
            and rule.package.covers(subject)
        ]
