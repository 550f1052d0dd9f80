"""Tells when versions were released.

A day dates a version of a Python distribution, where `exclude-newer` dates a file. A version that was released by that
day may therefore come from any source, in a build of any age.
"""

from __future__ import annotations

import asyncio
import datetime
import time
from collections.abc import Iterable, Sequence

from packaging.version import Version

from lockgen.base.locations import local_path
from lockgen.declared.metadata import Metadata
from lockgen.solver.engine.candidates import Candidate
from lockgen.solver.engine.conda_contents import KnownContents
from lockgen.solver.engine.pool import CondaPool
from lockgen.solver.engine.provider import IndexProvider
from lockgen.solver.engine.request import Request
from lockgen.sources.conda.names import likely_names
from lockgen.sources.conda.package import CondaPackage
from lockgen.sources.pypi.releases import Release, parse_version, release_time
from lockgen.spec.targets import numbers

# A conda package that was built without its version number says that it holds this version.
_NO_VERSION = Version("0")

DAY = 86_400
YEAR = 365 * DAY


def python_release_day(minor: str) -> datetime.datetime:
    """Return a day by which this Python was out. Since 3.8 there has been a new one every October."""
    return datetime.datetime(2011 + numbers(minor)[1], 11, 1, tzinfo=datetime.UTC)


def lacks_upload_times(releases: Sequence[Release]) -> bool:
    """Say whether a listing comes from a server that gives no upload times, as some company mirrors do."""
    if not releases or releases[0].first_upload > 0 or releases[-1].first_upload > 0:
        return False
    return any(not local_path(file.url) for file in releases[-1].files)


class ReleaseDates:
    """Tells when a version was released, in seconds since 1970."""

    def __init__(self, provider: IndexProvider, request: Request, pool: CondaPool, contents: KnownContents) -> None:
        self._provider = provider
        self._request = request
        self._pool = pool
        self._contents = contents
        # A solve with `as-of` looks at the packages from that day.
        self.now = request.spec.as_of.timestamp() if request.spec.as_of else time.time()
        self._times: dict[str, dict[Version, float]] = {}
        # The listings of these distributions have no upload times, so only the versions that conda has are dated.
        self._dated_by_conda: set[str] = set()
        self._first_builds: dict[str, dict[str, float]] = {}

    async def load(self, distributions: Iterable[str]) -> None:
        """Find the dates of these distributions' versions. Where the index has none, conda's first builds stand in."""
        new = sorted(set(distributions) - self._times.keys())
        index_of = self._request.wanted.index_of
        listings = await asyncio.gather(*(self._provider.releases(name, index_of(name)) for name in new))
        for name, releases in zip(new, listings, strict=True):
            times = {release.version: release.first_upload for release in releases if release.first_upload > 0}
            if times:
                # The lowest version cannot be a backport, so a late date means that it was deleted and uploaded again.
                times[min(times)] = min(times.values())
            if lacks_upload_times(releases):
                times = await self._times_from_conda(name) | times
                self._dated_by_conda.add(name)
            self._times[name] = times

    async def _times_from_conda(self, distribution: str) -> dict[Version, float]:
        names = self._contents.spellings(likely_names(distribution))
        await self._pool.load(names)
        times: dict[Version, float] = {}
        for name in names:
            if any(build.uses_python for build in self._pool.everything(name)[:1]):
                times |= self.conda_history(name)
        return times

    def released(self, distribution: str, version: Version, build: CondaPackage | None = None) -> float | None:
        """Return when a version of a distribution was released, or None if nothing that has been loaded says.

        A version that the index has deleted, or never had, takes the date of the first conda build like `build`.
        """
        times = self._times.get(distribution, {})
        when = times.get(version)
        if when is None and version.local:
            # A local version, such as a CUDA build on a find-links page, is as old as the version it was built from.
            when = times.get(Version(version.public))
        if build is None or (when and version != _NO_VERSION):
            return when
        return self._first_built(build.name).get(build.version)

    def file_time(self, distribution: str, candidate: Candidate, metadata: Metadata) -> datetime.datetime | None:
        """Return the date by which rules judge a wheel or an sdist: its upload, its archive's date, or conda's."""
        if candidate.file is None or candidate.version is None:
            return None
        own = release_time(candidate.file, metadata)
        when = None if own else self.released(distribution, candidate.version)
        return datetime.datetime.fromtimestamp(when, datetime.UTC) if when else own

    def conda_history(self, conda_name: str) -> dict[Version, float]:
        """Return when each version of a loaded conda package was first built."""
        parsed = ((parse_version(text), when) for text, when in self._first_built(conda_name).items())
        return {version: when for version, when in parsed if version}

    def not_before(self, distribution: str, version: Version, build: CondaPackage | None = None) -> float | None:
        """Return when a version was released. If only conda's dates are known, it is no older than a lower version."""
        released = self.released(distribution, version, build)
        if released is None and distribution in self._dated_by_conda:
            times = self._times[distribution]
            return times.get(max((other for other in times if other < version), default=version))
        return released

    def last_release(self, distribution: str) -> float:
        """Return when a loaded distribution last had a final release, or 0 if that is not known."""
        times = self._times[distribution].items() or [
            pair for name in self._contents.conda_names(distribution) for pair in self.conda_history(name).items()
        ]
        return max((when for version, when in times if when < self.now and not version.is_prerelease), default=0)

    def _first_built(self, conda_name: str) -> dict[str, float]:
        if conda_name not in self._first_builds:
            first: dict[str, float] = {}
            for build in self._pool.everything(conda_name):
                if build.record.timestamp:
                    built = build.record.timestamp.timestamp()
                    first[build.version] = min(built, first.get(build.version, built))
            self._first_builds[conda_name] = first
        return self._first_builds[conda_name]
