"""Poetry's own tables and bounds, in the standard terms."""

from __future__ import annotations

import re
from typing import Any

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from lockgen.declared.metadata import Metadata, with_markers

_POETRY_KEYS = {"version", "extras", "optional", "python", "platform", "markers", "source", "allow-prereleases"}


def poetry_bound(text: str | None) -> tuple[str, list[str]]:
    """Translate Poetry's bound on a version to PEP 440, which has no `||`.

    Returns the bound for the newest alternative and those that adjoin it, and a list of the other alternatives.
    """
    *older, bound = sorted(map(_to_pep_440, re.split(r"\|\|?", text or "*")), key=_lowest_version)
    left_out = []
    for alternative in reversed(older):
        # Pre-releases are let in for the union, or those of 2.0 would be a gap between `<2` and `>=2.0`.
        first, second = (
            SpecifierSet(re.sub(r">=[\d.]+(?=,|$)", r"\g<0>.dev0", part), prereleases=True).to_range()
            for part in (alternative, bound)
        )
        union = (first | second).to_specifier_set()
        if union is None:
            left_out.append(alternative)
        else:
            bound = str(union).replace(".dev0", "")
    return bound, left_out


def _to_pep_440(bound: str) -> str:
    clauses = []
    for operator, version in re.findall(r"([\^~<>=!]*)\s*([^\s,\^~<>=]+)", bound):
        if operator in ("^", "~"):
            from poetry.core.constraints.version import parse_constraint

            clauses.append(re.sub(r"(\.0)+$", "", str(parse_constraint(operator + version))))
        elif version != "*":
            clauses.append(("==" if operator in ("", "=") else operator) + version)
    return ",".join(clauses)


def _lowest_version(bound: str) -> Version:
    floors = (clause.version for clause in SpecifierSet(bound) if clause.operator not in ("<", "<=", "!="))
    return max((Version(floor.removesuffix(".*")) for floor in floors), default=Version("0"))


def poetry_markers(python: str | None, platform: str | None) -> list[str]:
    """Return the markers that stand for the keys `python` and `platform` of one of Poetry's dependencies."""
    markers = []
    for clause in sorted(SpecifierSet(poetry_bound(python)[0]), key=str):
        variable = "python_full_version" if clause.version.count(".") > 1 else "python_version"
        markers.append(f'{variable} {clause.operator} "{clause.version}"')
    return [*markers, f'sys_platform == "{platform}"'] if platform else markers


def poetry_metadata(poetry: dict[str, Any]) -> Metadata | None:
    """Return what `[tool.poetry]` declares, or None if a requirement has an address of its own."""
    dependencies = dict(poetry.get("dependencies", {}))
    python = poetry_bound(dependencies.pop("python", None))[0]
    extras = {extra: set(map(canonicalize_name, names)) for extra, names in poetry.get("extras", {}).items()}
    requires: list[str] = []
    for name, value in dependencies.items():
        for option in value if isinstance(value, list) else [value]:
            keys = option if isinstance(option, dict) else {"version": option}
            if not keys.keys() <= _POETRY_KEYS:  # It comes from git, a URL or a folder.
                return None
            own_extras = f"[{','.join(keys['extras'])}]" if keys.get("extras") else ""
            text = name + own_extras + poetry_bound(keys.get("version"))[0]
            markers = poetry_markers(keys.get("python"), keys.get("platform"))
            markers += [f"({keys['markers']})"] if "markers" in keys else []
            asking = [f'extra == "{extra}"' for extra in extras if canonicalize_name(name) in extras[extra]]
            if keys.get("optional"):
                requires += (with_markers(text, [*markers, extra]) for extra in asking)
            else:
                requires.append(with_markers(text, markers))
    return Metadata(poetry.get("name", ""), poetry.get("version", ""), tuple(requires), tuple(extras), python or None)
