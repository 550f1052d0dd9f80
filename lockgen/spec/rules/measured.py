"""Reads the measured table, which holds the rules that were found by running each package's smoke program.

The table has a generated file for each package. A package's rules are parsed only when a solve meets that package.
"""

from __future__ import annotations

import datetime
import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

from packaging.specifiers import SpecifierSet

from lockgen.base.toml import Document
from lockgen.spec.rules.model import Rule
from lockgen.spec.rules.parse import parse_rule

FOLDER = Path(__file__).with_name("measured")

# Specs may still switch off or replace some of the table's rules by the ids that they had in earlier releases.
FORMER_IDS = {
    "chex-sharded-array": "measured-chex-jax",
    "chex-key-array": "measured-chex-jax",
    "chex-core-shape": "measured-chex-jax",
    "chex-typing-extensions": "measured-chex-typing-extensions",
    "objax-six": "measured-objax-six",
    "objax-jax": "measured-objax-jax",
    "objax-sharded-array": "measured-objax-jax",
}

# The generator starts every rule with these lines, so the table can be indexed without parsing it.
_RULE = re.compile(r'^\[\[rule\]\]\nid = "(?P<id>.+)"\npackage = "(?P<package>.+)"\n(?:.+\n)+', re.MULTILINE)


class Coverage(NamedTuple):
    """Says which releases of a package were measured, and on which day."""

    versions: SpecifierSet
    day: datetime.datetime


class _RuleText(NamedTuple):
    """One rule of the table, not yet parsed."""

    id: str
    file: Path
    text: str


@cache
def _rows_by_package() -> dict[str, list[_RuleText]]:
    rows: dict[str, list[_RuleText]] = {}
    for file in sorted(FOLDER.glob("*.toml")):
        for match in _RULE.finditer(file.read_text("utf-8")):
            rows.setdefault(match["package"], []).append(_RuleText(match["id"], file, match[0]))
    return rows


def measured_ids() -> set[str]:
    """Return the ids in the table. Rules that bound one dependency for different releases of a package share an id."""
    ids: set[str] = set()
    for rows in _rows_by_package().values():
        ids.update(row.id for row in rows)
    return ids


@cache
def measured_rules(package: str) -> tuple[Rule, ...]:
    """Return the table's rules for one package."""
    rows = _rows_by_package().get(package, ())
    return tuple(parse_rule(Document(row.file, row.text).root["rule"].items()[0]) for row in rows)


def coverage_of(package: str, folder: Path = FOLDER) -> Coverage | None:
    """Return what was measured of a package, or None if it is not in the table."""
    file = folder / f"{package}.toml"
    if not file.is_file():
        return None
    header = Document(file, file.read_text("utf-8").partition("[[rule]]")[0]).root["measured"]
    versions, day = header["versions"].parsed(SpecifierSet), header["on"].moment()
    return Coverage(versions, day) if versions and day else None
