"""Parses one `[[rule]]` table of a rule file, and reports each problem at its line."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Container, Mapping
from typing import Any, Literal, cast

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from lockgen.base.toml import Value, read_variables
from lockgen.spec.discovery import DEFAULT_ENVIRONMENT
from lockgen.spec.rules.model import Learnt, PackageMatch, Rule, RuleRequirement, TargetMatch

_PACKAGE_KEYS = (
    "versions",
    "source",
    "build",
    "local",
    "compiled-wheel",
    "needs",
    "released-before",
    "extra",
    "named",
)
_LOCK_CONDITIONS = ("with", "with-conda", "ignoring", "unless-locked", "several")
_FLOORS = ("require-cuda", "require-compute-capability", "require-macos", "require-glibc")
_SOLVE_ACTIONS = (
    *("require", "require-one-of", "constrain", "constrain-conda", "floor-from-extra"),
    *("require-conda", "refuse", "avoid", "drop-requirements", "skip-wheels", *_FLOORS),
)
_ACTIONS_ON_A_PACKAGE = (
    *("require-conda", "refuse", "avoid", "drop-requirements"),
    *("skip-wheels", "floor-from-extra", "align", "keep-one"),
)
_LAST_RESORT = "last-resort"
_ACTIONS = (*_SOLVE_ACTIONS, "env", "advise", "align", "keep-one")
_KEYS = (
    *("id", "reason", "basis", "learnt", "optional", "package", "target", "unless-named"),
    *(*_PACKAGE_KEYS, *_LOCK_CONDITIONS, *_ACTIONS),
)
# The first release of `--prove` wrote no `learnt` key. It named the check and the platform only in the basis.
_FORMER_LEARNT_BASIS = re.compile(r"(?P<check>.+?) passed with.*, on (?P<platform>\S+) with Python [\d.]+")


def parse_rule(table: Value) -> Rule:
    """Return the table's rule. Problems are reported to the table's document, which the caller must raise."""
    table.allow_only(_KEYS)
    written = table.raw if isinstance(table.raw, dict) else {}
    _check_key_combination(table, written)

    def fields(readers: Mapping[str, Callable[[Value], object]]) -> dict[str, Any]:
        """Parse only the keys that are written, which saves time: every command reads all the shipped rules."""
        found = {}
        for key in written:
            if key in readers:
                found[_FIELD_NAMES.get(key) or key.replace("-", "_")] = readers[key](table[key])
        return found

    floors = []
    for key in _FLOORS:
        if key in written and (floor := table[key].parsed(_floor)):
            floors.append((key.removeprefix("require-").replace("-", "_"), floor))
    return Rule(
        id=table["id"].parsed(_identifier) or "",
        reason=" ".join((table["reason"].text() or "").split()),
        basis=table["basis"].text() or "",
        package=PackageMatch(**fields(_PACKAGE_READERS)),
        floors=tuple(floors),
        last_resort=written.get("avoid") == _LAST_RESORT,
        learnt=_learnt(table),
        digest=json.dumps(
            {key: value for key, value in written.items() if key not in ("reason", "basis", "learnt")},
            sort_keys=True,
            default=str,
        ),
        **fields(_RULE_READERS),
    )


def _check_key_combination(table: Value, written: Container[str]) -> None:
    """Report keys that are missing, and keys that make no sense without another or beside another."""

    def given(keys: tuple[str, ...]) -> list[str]:
        return [key for key in keys if key in written]

    for key in ("id", "reason", "basis"):
        if key not in written:
            table[key].report("every rule needs this key")
    if not given(_ACTIONS):
        table.report("this rule does nothing", f"give it one of: {', '.join(_ACTIONS)}")
    if given(_SOLVE_ACTIONS):
        for key in given(_LOCK_CONDITIONS):
            table[key].report("this is judged on the finished lock, so it goes only with env and advise")
    if "package" not in written:
        for key in given((*_PACKAGE_KEYS, *_FLOORS, *_ACTIONS_ON_A_PACKAGE)):
            table[key].report("this key needs a package to apply to")


def _learnt(table: Value) -> Learnt | None:
    record = table["learnt"]
    if not record.given:
        is_beside_a_spec = table.document.path.name.endswith(".rules.toml")
        former = is_beside_a_spec and _FORMER_LEARNT_BASIS.fullmatch(table["basis"].text() or "")
        return Learnt(former["check"], former["platform"]) if former else None
    record.allow_only(("check", "platform", "at", "environment", "lowest"))
    for key in ("check", "platform"):
        if not record[key].given:
            record[key].report("this key is required")
    check, platform, environment = (record[key].text() or "" for key in ("check", "platform", "environment"))
    return Learnt(
        check, platform, record["at"].text(), environment or DEFAULT_ENVIRONMENT, record["lowest"].flag(False)
    )


def _target(table: Value) -> TargetMatch:
    table.allow_only(("name", "platform", "cuda", "gpu", "metal", "macos", "compute-capability"))
    cuda = table["cuda"].raw if isinstance(table["cuda"].raw, bool) else table["cuda"].parsed(SpecifierSet)
    gpu, metal = (table[key].flag(False) if table[key].given else None for key in ("gpu", "metal"))
    macos, capability = (table[key].parsed(SpecifierSet) for key in ("macos", "compute-capability"))
    return TargetMatch(table["platform"].text(), cuda, gpu, metal, macos, capability, _texts(table["name"]))


def _texts(value: Value) -> tuple[str, ...]:
    return tuple(filter(None, (item.text() for item in value.one_or_more())))


def _dropped_patterns(value: Value) -> tuple[str, ...]:
    if isinstance(value.raw, bool):
        return ("*",) if value.raw else ()
    return _patterns(value)


def _patterns(value: Value) -> tuple[str, ...]:
    return tuple(map(_pattern, _texts(value)))


def _pattern(text: str) -> str:
    """Normalise a distribution's name as PEP 503 does, and keep any glob characters in it."""
    return re.sub(r"[-_.]+", "-", text).lower()


def _identifier(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9][a-z0-9.-]*", text):
        raise ValueError("an id may hold only lower-case letters, digits, '.' and '-'")
    return text


def _floor(text: str) -> str:
    if not re.fullmatch(r"[0-9]+\.[0-9]+", text):
        raise ValueError(f'"{text}" is not a version such as "12.0"')
    return text


def _requirements(value: Value) -> tuple[RuleRequirement, ...]:
    found = []
    for item in value.one_or_more():
        source = None
        if isinstance(item.raw, dict):
            item.allow_only(("requirement", "source"))
            source = cast("Literal['conda', 'pypi'] | None", item["source"].choice(("conda", "pypi")))
            item = item["requirement"]
            if not item.given:
                item.report("this key is required")
        if template := item.parsed(_requirement_template):
            found.append(RuleRequirement(template, source))
    return tuple(found)


def _requirement_template(text: str) -> str:
    requirement = Requirement(re.sub(r"\{(version|release)\}", "1.0", text))
    if requirement.marker or requirement.url:
        raise ValueError("a rule's requirement has no marker or URL; use the rule's target table")
    return text


def _match_specs(value: Value) -> tuple[str, ...]:
    return tuple(filter(None, (item.parsed(_match_spec_template) for item in value.one_or_more())))


def _match_spec_template(text: str) -> str:
    if not re.fullmatch(r"[\w.-]+( [\w.*+!<>=~,|]+( [\w.+*]+)?)?", re.sub(r"\{(version|cuda)\}", "1.0", text)):
        raise ValueError(f'"{text}" is not a match spec such as "hdf5 <2"')
    return text


# These keys have another name as fields. Any other key only has its hyphens replaced.
_FIELD_NAMES = {"package": "names", "source": "sources", "with": "with_locked"}
_PACKAGE_READERS: dict[str, Callable[[Value], object]] = {
    "package": _patterns,
    "versions": lambda value: value.parsed(SpecifierSet) or SpecifierSet(),
    "source": lambda value: tuple(item.choice(("conda", "pypi", "recipe")) for item in value.one_or_more()),
    "build": Value.text,
    "local": Value.text,
    "compiled-wheel": lambda value: value.flag(False),
    "needs": lambda value: value.parsed(_pattern),
    "released-before": Value.moment,
}
_RULE_READERS: dict[str, Callable[[Value], object]] = {
    "target": _target,
    "with": lambda value: tuple(requirement.template for requirement in _requirements(value)),
    "drop-requirements": _dropped_patterns,
    "env": lambda value: tuple(sorted(read_variables(value).items())),
    "avoid": lambda value: value.raw == _LAST_RESORT or value.flag(False),
    "keep-one": lambda value: value.choice(("first", "named")),
    "advise": lambda value: value.choice(("note", "warning")),
    **dict.fromkeys(("extra", "floor-from-extra"), lambda value: value.parsed(_pattern)),
    **dict.fromkeys(("unless-named", "unless-locked"), _patterns),
    **dict.fromkeys(("with-conda", "ignoring", "skip-wheels"), _texts),
    **dict.fromkeys(("require", "require-one-of", "constrain"), _requirements),
    **dict.fromkeys(("require-conda", "constrain-conda"), _match_specs),
    **dict.fromkeys(("named", "several", "refuse", "align", "optional"), lambda value: value.flag(False)),
}
