"""The facts about particular packages that are in `facts.toml`."""

from __future__ import annotations

import re
from fnmatch import translate
from functools import cache
from pathlib import Path
from typing import Any


@cache
def _tables() -> dict[str, dict[str, Any]]:
    import tomli

    return tomli.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))


def facts(table: str) -> dict[str, Any]:
    """Return one of the tables. It is shared, so do not change it."""
    return _tables()[table]


@cache
def _pattern_of(kind: str) -> re.Pattern[str]:
    return re.compile("|".join(map(translate, facts("kinds")[kind])))


def is_kind(name: str, kind: str) -> bool:
    """Return whether the package with this name is of one of the kinds in the table `[kinds]`."""
    return bool(_pattern_of(kind).match(name))
