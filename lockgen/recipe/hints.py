"""This module loads hints.toml, which says what sources need from conda-forge and how new their build tools may be."""

from __future__ import annotations

import datetime
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import tomli

from lockgen.sources.pypi.releases import Release


@dataclass(frozen=True)
class Hints:
    """This record has one field for each table of hints.toml, where the tables are explained."""

    headers: dict[str, str]
    projects: dict[str, list[str]]
    tools: dict[str, list[str]]
    programs: dict[str, list[str]]
    commands: dict[str, list[str]]
    imports: dict[str, str]
    breaks: dict[str, dict[str, datetime.date]]


@cache
def build_hints() -> Hints:
    """Return the shipped hints, which are read once."""
    return Hints(**tomli.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8")))


def cap_for(tool: str, day: datetime.datetime | None, releases: Iterable[Release] = ()) -> str | None:
    """Return the version that a build tool must stay below for a source released on `day`, or None for no cap.

    `releases` are the tool's own, newest first.
    """
    if day is None:
        return None
    hints = build_hints()
    if tool in hints.breaks:
        later_breaks = (version for version, date in hints.breaks[tool].items() if day.date() < date)
        return next(later_breaks, None)
    if tool in hints.tools["compatible"]:
        return None
    # Any other tool stays in the series of the release that was its newest on that day.
    for release in releases:
        version = release.version
        if not version.is_prerelease and 0 < release.first_upload <= day.timestamp():
            return str(version.major + 1) if version.major else f"0.{version.minor + 1}"
    return None
