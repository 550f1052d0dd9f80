"""The hints table: what sources need from conda-forge."""

from __future__ import annotations

import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path


@dataclass(frozen=True)
class Hints:
    headers: dict[str, str]
    projects: dict[str, list[str]]
    tools: dict[str, list[str]]
    programs: dict[str, list[str]]


@cache
def hints() -> Hints:
    return Hints(**tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8")))
