"""Loads a spec's rules: the shipped rules, the rules that `--prove` learnt, and the files that `[rules]` names."""

from __future__ import annotations

import hashlib
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path

from lockgen.base.files import read_text
from lockgen.base.names import name_in
from lockgen.base.toml import Document, Value
from lockgen.base.wording import did_you_mean
from lockgen.spec.rules.measured import FOLDER, FORMER_IDS, measured_ids
from lockgen.spec.rules.model import Rule, matches_any
from lockgen.spec.rules.parse import parse_rule
from lockgen.spec.schema import RULES_KEYS

SHIPPED = Path(__file__).with_name("shipped.toml")

LEARNT_HEADER = "# Written by lockgen solve --prove."


def load_rules(table: Value) -> tuple[tuple[Rule, ...], tuple[str, ...]]:
    """Read a spec's `[rules]` table, and return the rules that are switched on and the patterns under `off`.

    The measured table is not among the rules. `RuleBook` reads it one package at a time.
    """
    table.allow_only(RULES_KEYS)
    document = table.document.top
    learnt = learnt_path(document.path)
    paths = [learnt] if learnt.is_file() and document.including(learnt, is_learnt) else []
    for item in table["files"].items():
        name = item.text()
        if name is None:
            continue
        path = item.document.path.parent / name
        if path.is_file():
            paths.append(path)
        else:
            item.report(f'"{name}" does not exist (paths are relative to the spec)')
    # A rule replaces any earlier rule that has the same id.
    rules = {rule.id: rule for rule in shipped_rules()}
    for path in paths:
        rules.update((rule.id, rule) for rule in document.including(path, read_rules) or ())
    off = []
    for item in table["off"].items():
        pattern, known = item.text(), {*rules, *measured_ids(), *FORMER_IDS}
        if pattern is not None and not any(fnmatchcase(name, pattern) for name in known):
            item.report(f'there is no rule "{pattern}"', did_you_mean(pattern, known))
        off.append(pattern or "")
    return tuple(rule for rule in rules.values() if not matches_any(rule.id, off)), tuple(sorted(off))


def is_shared_with(rule: Rule, environment: str, resolution: str) -> bool:
    """Say whether a learnt rule binds an environment.

    Environments differ in their Python on purpose. A floor from elsewhere would hide that a declared one is untrue.
    """
    assert rule.learnt
    is_own, is_lowest = rule.learnt.environment == environment, resolution == "lowest"
    if any(name_in(bound) == "python" for bound in rule.constrain_conda):
        return is_own
    bounds = [*(need.template for need in rule.constrain), *rule.constrain_conda]
    if rule.learnt.lowest or (is_lowest and any(">" in bound for bound in bounds)):
        return is_own and is_lowest and rule.learnt.lowest
    return True


def learnt_path(spec_path: Path) -> Path:
    """Return the file in which `--prove` keeps the rules that it learns for this spec."""
    return spec_path.with_name(f"{spec_path.stem}.rules.toml")


def is_learnt(path: Path) -> bool:
    """Return whether `--prove` wrote this file. The user's own file is neither loaded unasked nor replaced."""
    return LEARNT_HEADER in map(str.strip, read_text(path).splitlines())


@cache
def shipped_digest() -> str:
    """Return a hash that changes whenever a rule that lockgen ships does."""
    files = [SHIPPED, *sorted(FOLDER.glob("*.toml"))]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files).replace(b"\r\n", b"\n")).hexdigest()[:12]


@cache
def shipped_rules() -> tuple[Rule, ...]:
    """Return the rules of `shipped.toml`, which does not hold the measured table."""
    return read_rules(SHIPPED)


def read_rules(path: Path, text: str | None = None) -> tuple[Rule, ...]:
    """Parse a rule file, or `text` in its place, and raise one error that lists all of its problems."""
    document = Document(path, text)
    document.root.allow_only(("rule",))
    rules: dict[str, Rule] = {}
    for table in document.root["rule"].items():
        rule = parse_rule(table)
        if rules.setdefault(rule.id, rule) is not rule and rule.id:
            table["id"].report(f'"{rule.id}" is used twice')
    document.raise_problems()
    return tuple(rules.values())
