"""The shipped table of measured rules: a generated file for each package, parsed only when a solve meets it."""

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
_RULE = re.compile(r'^\[\[rule\]\]\nid = "(.+)"\npackage = "(.+)"\n(?:.+\n)+', re.MULTILINE)


class Coverage(NamedTuple):
    """The releases of a package that were measured, and when."""

    versions: SpecifierSet
    day: datetime.datetime


class _Row(NamedTuple):
    id: str
    package: str
    file: Path
    text: str


@cache
def _rows() -> list[_Row]:
    files = sorted(FOLDER.glob("*.toml"))
    return [_Row(row[1], row[2], file, row[0]) for file in files for row in _RULE.finditer(file.read_text("utf-8"))]


@cache
def _rows_by_package() -> dict[str, list[_Row]]:
    found: dict[str, list[_Row]] = {}
    for row in _rows():
        found.setdefault(row.package, []).append(row)
    return found


def measured_ids() -> set[str]:
    """The rules that bound one dependency for different releases of a package share an id."""
    return {row.id for row in _rows()}


@cache
def measured_rules(package: str) -> tuple[Rule, ...]:
    rows = _rows_by_package().get(package, ())
    return tuple(parse_rule(Document(row.file, row.text).root["rule"].items()[0]) for row in rows)


def coverage_of(package: str, folder: Path = FOLDER) -> Coverage | None:
    file = folder / f"{package}.toml"
    if not file.is_file():
        return None
    header = Document(file, file.read_text("utf-8").partition("[[rule]]")[0]).root["measured"]
    versions, day = header["versions"].parsed(SpecifierSet), header["on"].moment()
    return Coverage(versions, day) if versions and day else None
