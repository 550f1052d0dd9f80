"""The hints table: what sources need from conda-forge, and how new their tools may be."""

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
    headers: dict[str, str]
    projects: dict[str, list[str]]
    tools: dict[str, list[str]]
    programs: dict[str, list[str]]
    commands: dict[str, list[str]]
    imports: dict[str, str]
    breaks: dict[str, dict[str, datetime.date]]


@cache
def build_hints() -> Hints:
    return Hints(**tomli.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8")))


def cap_for(tool: str, day: datetime.datetime | None, releases: Iterable[Release] = ()) -> str | None:
    """The version that a build tool must stay below for a source of that day. `releases` are its own, newest first."""
    if day is None:
        return None
    if later := [version for version, date in build_hints().breaks.get(tool, {}).items() if day.date() < date]:
        return later[0]
    finals = [release for release in releases if not release.version.is_prerelease]
    then = next((release.version for release in finals if 0 < release.first_upload <= day.timestamp()), None)
    if then is None or tool in build_hints().tools["compatible"] or tool in build_hints().breaks:
        return None
    return str(then.major + 1) if then.major else f"0.{then.minor + 1}"
