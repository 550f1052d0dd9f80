"""The rules that hold on one target."""

from __future__ import annotations

from collections.abc import Iterable
from fnmatch import fnmatchcase

from lockgen.spec.model import TargetSpec
from lockgen.spec.rules.model import Rule, Subject, matches_any


class RuleBook:
    def __init__(self, rules: Iterable[Rule], wanted: TargetSpec) -> None:
        named = {entry.name for entry in wanted.python_entries}
        named |= {f"{entry.name}:{extra}" for entry in wanted.python_entries for extra in entry.extras}
        self.rules = [
            rule
            for rule in rules
            if rule.target.covers(wanted.target) and not any(matches_any(name, rule.unless_named) for name in named)
        ]
        self._by_name: dict[str, list[Rule]] = {}

    @property
    def for_target(self) -> list[Rule]:
        """The rules that are about no package."""
        return [rule for rule in self.rules if not rule.package.names]

    def naming(self, name: str) -> list[Rule]:
        """The rules for this package name that affect the solve."""
        if name not in self._by_name:
            self._by_name[name] = [
                rule for rule in self.rules if rule.affects_solve and matches_any(name, rule.package.names)
            ]
        return self._by_name[name]

    def matching(self, subject: Subject, extra: str | None = None) -> list[Rule]:
        """The rules for a package itself, or for one of its extras."""
        return [
            rule
            for rule in self.naming(subject.name)
            if (rule.extra is None if extra is None else fnmatchcase(extra, rule.extra or ""))
            and rule.package.covers(subject)
        ]
