"""Works out the day on which a folder's code was current, and which Pythons suit that day."""

from __future__ import annotations

import asyncio
import datetime
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from packaging.utils import canonicalize_name

from lockgen.code.scan import Scan, git_in
from lockgen.edit.importers.conda_export import pinned_version
from lockgen.edit.importers.draft import Dependency
from lockgen.solver.engine.dates import python_release_day
from lockgen.sources.fetcher import Fetcher
from lockgen.sources.pypi.releases import Release, parse_version
from lockgen.spec.discovery import LOCK_SUFFIX
from lockgen.spec.model import Spec
from lockgen.spec.targets import numbers

YEAR = datetime.timedelta(days=365)
# A later commit to a README says nothing about the versions that the code ran with.
_DATED_FILES = (
    "*.py",
    "*.ipynb",
    "*requirements*",
    "*pyproject.toml",
    "*pixi.toml",
    "*.cfg",
    "*.lock",
    "*environment*.y*ml",
)
# An archive that keeps no dates gives its files one from long before any Python 3.
_EARLIEST_DAY = datetime.date(2008, 1, 1)


class Dating(NamedTuple):
    """A day, and where it comes from in words."""

    day: datetime.date
    reason: str
    # The code may be older than this, by any amount.
    is_a_guess: bool = False


def today() -> datetime.date:
    """Return the date in UTC, which is how `as-of` counts days."""
    return datetime.datetime.now(datetime.UTC).date()


def day_of(timestamp: float) -> datetime.date:
    """Return the date in UTC of a time in seconds since 1970."""
    return datetime.datetime.fromtimestamp(timestamp, datetime.UTC).date()


def date_of_files(scan: Scan) -> Dating:
    """Date a folder by the last commit to its code or, outside git, by its newest file of code."""
    paths = (*_DATED_FILES, f":!*{LOCK_SUFFIX}")
    committed, *parents = git_in(scan.folder, "log", "-1", "--format=%ct %p", "--", *paths).split() or [""]
    if committed.isdecimal():
        day = min(day_of(int(committed)), today())
        # In a shallow clone, the oldest commit seems to have added every file.
        if not parents and git_in(scan.folder, "rev-parse", "--is-shallow-repository").strip() == "true":
            return Dating(day, "the oldest commit of a shallow clone, whose history `git fetch --unshallow` gets", True)
        return Dating(day, "the last commit to the code")
    files = [file for file in scan.files if any(map(file.match, _DATED_FILES)) and not file.name.endswith(LOCK_SUFFIX)]
    days = {file: day_of(max((scan.folder / file).stat().st_mtime, 0)) for file in files}
    newest = max(days, key=days.__getitem__, default=None)
    if newest is None or days[newest] < _EARLIEST_DAY:
        return Dating(today(), "this import, since the files have lost their dates", True)
    return Dating(min(days[newest], today()), f"the newest file, {newest}")


def date_of_pins(
    entries: Sequence[Dependency], listings: Mapping[str, Sequence[Release]], files_day: datetime.date
) -> Dating | None:
    """Return the day of the newest exact pin, if a good share of the entries are pins and all are much older."""
    released: dict[str, datetime.date] = {}
    outdated = 0
    for dep in entries:
        version = parse_version(pinned_version(dep.entry) or "")
        releases = [
            release for release in listings.get(canonicalize_name(dep.entry.name), ()) if release.first_upload > 0
        ]
        own = next((release for release in releases if release.version == version), None)
        if own is None:
            continue
        released[f"{dep.entry.name} {version}"] = day_of(own.first_upload)
        # A pin on a package's latest release is old without being a sign of age.
        newer = [release for release in releases if release.version > own.version and not release.version.is_prerelease]
        outdated += any(day_of(release.first_upload) < files_day - YEAR / 2 for release in newer)
    if not outdated or outdated * 3 < len(entries) or max(released.values()) > files_day - YEAR:
        return None
    newest = max(released, key=released.__getitem__)
    return Dating(released[newest], f"the newest pin, {newest}, as the pins are all much older than the files")


def index_listings(spec: Spec, names: Iterable[str], *, offline: bool) -> dict[str, list[Release]]:
    """Return the releases that the spec's indexes list for each name, newest first."""
    wanted = sorted(set(names))

    async def fetch() -> list[list[Release]]:
        async with Fetcher(spec, offline=offline) as sources:
            index_of = spec.targets[0].index_of
            return await asyncio.gather(*(sources.releases(name, index_of(name)) for name in wanted))

    return dict(zip(wanted, asyncio.run(fetch()), strict=True))


def was_released(minor: str, day: datetime.date) -> bool:
    """Tell whether a minor version of Python was out on that day."""
    return python_release_day(minor).date() <= day


def pythons_for(day: datetime.date, minors: Collection[str], in_use: str | None = None) -> list[str]:
    """Sort Pythons for code of that day: first the one in use, then the one that was a year old, then the nearest."""
    ideal = 8
    while was_released(f"3.{ideal + 1}", day - YEAR):
        ideal += 1

    def rank(minor: str) -> tuple[bool, bool, int, int]:
        return minor != in_use, not was_released(minor, day), abs(numbers(minor)[1] - ideal), -numbers(minor)[1]

    return sorted(minors, key=rank)
