"""Version bounds as ranges: joining alternatives, and telling whether two bounds exclude each other."""

from __future__ import annotations

import re
from collections.abc import Sequence

from packaging.specifiers import Specifier, SpecifierSet
from packaging.version import Version
from rattler import Version as CondaVersion
from rattler import VersionSpec
from rattler.exceptions import InvalidVersionError, InvalidVersionSpecError


def joined(alternatives: Sequence[str]) -> tuple[str, list[str]]:
    """One PEP 440 bound for the newest alternative and those that adjoin it; and the others, which it cannot say."""
    if len(alternatives) == 1:
        return alternatives[0], []
    newest, *older = sorted(alternatives, key=_start, reverse=True)
    kept = [newest]
    left_out: list[str] = []
    for bound in older:
        ends = [clause for clause in _clauses(bound) if clause.operator.startswith("<")]
        (kept if all(Version(end.version) >= _start(kept[-1]) for end in ends) else left_out).append(bound)
    if len(kept) == 1:
        return newest, left_out
    tops = [
        min((clause for clause in _clauses(bound) if "<" in clause.operator), key=_version, default=None)
        for bound in kept
    ]
    clauses = [clause for clause in _clauses(kept[-1]) if ">" in clause.operator]
    clauses += [max(filter(None, tops), key=_version)] if all(tops) else []
    clauses += (clause for bound in kept for clause in _clauses(bound) if clause.operator == "!=")
    return ",".join(map(str, clauses)), left_out


def _version(clause: Specifier) -> Version:
    return Version(clause.version)


def _start(bound: str) -> Version:
    return max((_version(clause) for clause in _clauses(bound) if ">" in clause.operator), default=Version("0"))


def _clauses(bound: str) -> list[Specifier]:
    """With `==` and `~=` as a lower and an upper bound."""
    found = []
    for clause in sorted(SpecifierSet(bound), key=str):
        if clause.operator not in ("==", "~="):
            found.append(clause)
            continue
        start = Version(clause.version.removesuffix(".*"))
        fixed = start.release[:-1] if clause.operator == "~=" else start.release
        is_exact = clause.operator == "==" and "*" not in clause.version
        end = f"<={start.public}" if is_exact else "<" + ".".join(map(str, (*fixed[:-1], fixed[-1] + 1)))
        found += [Specifier(f">={start.public}"), Specifier(end)]
    return found


def exclude_each_other(first: str, second: str) -> bool:
    """conda's bounds or PEP 440's. If ranges meet, they do so at or just beside a version that one of them names."""
    named = re.findall(r"\d+(?:\.\d+)*", f"{first} {second} 0")
    try:
        specs = [VersionSpec(first or "*"), VersionSpec(second or "*")]
        probes = [CondaVersion(version + step) for version in named for step in ("", ".0.0.1", ".9999")]
    except (InvalidVersionSpecError, InvalidVersionError):
        return False
    return not any(all(spec.matches(probe) for spec in specs) for probe in probes)
