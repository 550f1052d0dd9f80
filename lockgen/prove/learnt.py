"""A repair as a rule, and the file of such rules beside a spec."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

import tomlkit

from lockgen.base.errors import InputError
from lockgen.base.files import read_text
from lockgen.project.proof import Mend
from lockgen.prove.search import Repair
from lockgen.solver.trials import PYTHON, Hold
from lockgen.sources.pypi.releases import parse_version
from lockgen.spec.rules.load import LEARNT_HEADER, is_learnt

RuleTable = dict[str, str | bool]

_PREAMBLE = f"""{LEARNT_HEADER}
# Every solve of the spec beside this file reads it, so commit it with the lock. Delete it to start afresh.
"""


def identifier(*parts: str) -> str:
    return re.sub(r"[^a-z0-9.]+", "-", "-".join(parts).lower())


def rule_for(repair: Repair, platform: str) -> RuleTable:
    """The keys of a rule but its id.

    It holds for the release that needed it and all earlier ones, or the solver would escape to one with no rule.
    Where a dependent is too new for a pinned dependency, the latter is the one in need, so the dependent is capped.
    """
    hold, name = repair.hold, repair.hold.package.name
    table: RuleTable
    if repair.needer:
        package, version = repair.needer
        parsed = parse_version(version)
        table = {"package": package.name, **({"versions": f"<={parsed.public}"} if parsed else {}), **action_for(hold)}
    elif hold.below and repair.unheld and not hold.package.native:
        # It fails by itself, so a later release may be fine.
        table = {"package": name, "versions": f">={hold.below},<={repair.unheld}", "refuse": True}
    else:
        table = action_for(hold)
    mend, python = mend_of(repair), repair.passed.versions[PYTHON]
    return {**table, "reason": mend.error, "basis": f"{mend.check} {mend.sides}, on {platform} with Python {python}"}


def action_for(hold: Hold) -> RuleTable:
    if hold.below is None:
        return {"require": hold.package.name}
    return {"constrain-conda": str(hold)} if hold.package.native else {"constrain": f"{hold.package.name}<{hold.below}"}


def mend_of(repair: Repair) -> Mend:
    package, failure = repair.hold.package, repair.failure
    needer = f"{repair.needer[0].name} {repair.needer[1]}" if repair.needer else None
    passed, failed = (trial.versions.get(package) for trial in (repair.passed, repair.failed))
    return Mend(failure.result.check, failure.error, package.name, str(repair.hold), needer, passed, failed)


def rules_text(tables: Iterable[Mapping[str, object]]) -> str:
    return "\n".join(f"[[rule]]\n{tomlkit.dumps(table)}" for table in tables)


def existing_text(path: Path) -> str:
    if not path.exists():
        return _PREAMBLE
    if not is_learnt(path):
        raise InputError(
            f"{path} is where --prove keeps what it learns, but lockgen did not write that file",
            hint="give it another name, also in the spec's [rules] files",
        )
    return read_text(path)


def with_repairs(text: str, repairs: Iterable[Repair], platform: str) -> str:
    """Earlier rules stay, with any comments: they may be what keeps the solver from sliding back to an old release."""
    taken = {rule["id"] for rule in tomlkit.parse(text).get("rule", ())}
    tables = []
    for repair in repairs:
        stem = identifier("learnt", *([repair.needer[0].name] if repair.needer else []), repair.hold.package.name)
        names = (stem if number == 1 else f"{stem}-{number}" for number in range(1, len(taken) + 2))
        taken.add(name := next(name for name in names if name not in taken))
        tables.append({"id": name, **rule_for(repair, platform)})
    return f"{text.rstrip()}\n\n{rules_text(tables)}"
