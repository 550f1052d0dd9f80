"""Leaves one of several distributions that write the same module in a lock, where it stands for the others."""

from __future__ import annotations

from dataclasses import replace

from lockgen.base.names import MAIN_GROUP, name_in
from lockgen.lock.model import LockedPackage, LockedTarget
from lockgen.spec.rules.book import RuleBook


def without_twins(locked: LockedTarget, book: RuleBook, entries: frozenset[str]) -> LockedTarget:
    """Apply each `keep-one` rule. A conda package is always the one that stays, since conda's others may need it."""
    for rule in book.rules:
        names = rule.package.names if rule.keep_one else ()
        found = {id(package): package for name in names if (package := locked.provider(name))}
        twins = list(found.values())
        if len(twins) < 2:
            continue
        keeps_named = rule.keep_one == "named"
        kept = min(twins, key=lambda each: (each.manager != "conda", keeps_named and entries.isdisjoint(each.names)))
        gone = [package for package in twins if package is not kept and package.manager == "pip"]
        merged = kept
        for package in gone:
            merged = _standing_for(merged, package)
        rest = (merged if package is kept else package for package in locked.packages if package not in gone)
        locked = replace(locked, packages=tuple(rest))
    return locked


def _standing_for(kept: LockedPackage, gone: LockedPackage) -> LockedPackage:
    """Return a package with the names, the groups and the requirements of its twin as well."""
    groups = {*kept.categories, *gone.categories}
    needs = {f"{name}{bound.strip('*')}" for name, bound in gone.dependencies.items()}
    further = (text for text in needs if name_in(text) not in kept.dependencies)
    return replace(
        kept,
        stands_for={**kept.stands_for, **gone.distributions},
        categories=(MAIN_GROUP,) if MAIN_GROUP in groups else tuple(sorted(groups)),
        requires=tuple(sorted({*kept.requires, *gone.requires, *further})),
        extras={**gone.extras, **kept.extras},
        rule_bounds=tuple(dict.fromkeys([*kept.rule_bounds, *gone.rule_bounds])),
    )
