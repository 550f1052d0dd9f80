"""Tells when versions were released, and which of them the spec's `as-of` day rules out.

`as-of` dates a version of a Python distribution, where `exclude-newer` dates a file. A version that was released by
that day may therefore come from any source, in a build of any age. Native libraries, Python and pip are not dated.
"""

from __future__ import annotations

import asyncio
import datetime
from collections.abc import Iterable, Sequence

from packaging.version import Version

from lockgen.base.locations import local_path
from lockgen.solver.engine.candidates import Candidate
from lockgen.solver.engine.conda_contents import KnownContents
from lockgen.solver.engine.pool import CondaPool
from lockgen.solver.engine.provider import IndexProvider
from lockgen.solver.engine.request import Request
from lockgen.sources.conda.names import likely_names
from lockgen.sources.conda.package import CondaPackage
from lockgen.sources.pypi.metadata import Metadata
from lockgen.sources.pypi.releases import Release, parse_version, release_time
from lockgen.spec.targets import numbers

# A conda package that was built without its version number says that it holds this version.
_NO_VERSION = Version("0")


def python_release_day(minor: str) -> datetime.datetime:
    """Return a day by which this Python was out. Since 3.8 there has been a new one every October."""
    return datetime.datetime(2011 + numbers(minor)[1], 11, 1, tzinfo=datetime.UTC)


def lacks_upload_times(releases: Sequence[Release]) -> bool:
    """Say whether a listing comes from a server that gives no upload times, as some company mirrors do."""
    if not releases or releases[0].first_upload > 0 or releases[-1].first_upload > 0:
        return False
    return any(not local_path(file.url) for file in releases[-1].files)


class ReleaseDates:
    """Tells when a version was released, in seconds since 1970, and whether that is after `as-of`."""

    def __init__(self, provider: IndexProvider, request: Request, pool: CondaPool, contents: KnownContents) -> None:
        self._provider = provider
        self._request = request
        self._pool = pool
        self._contents = contents
        self._as_of = request.spec.as_of.timestamp() if request.spec.as_of else None
        self._times: dict[str, dict[Version, float]] = {}
        # For a listing with no upload times, this is the lowest version that conda's dates show to be after `as-of`.
        self._first_too_new: dict[str, Version] = {}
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
            self._times[name] = times

    async def _times_from_conda(self, distribution: str) -> dict[Version, float]:
        names = self._contents.spellings(likely_names(distribution))
        await self._pool.load(names)
        times: dict[Version, float] = {}
        for name in names:
            if any(build.uses_python for build in self._pool.everything(name)[:1]):
                times |= self.conda_history(name)
        too_new = [version for version, time in times.items() if self._as_of is not None and time >= self._as_of]
        in_time = max(times.keys() - too_new, default=_NO_VERSION)
        later = [version for version in too_new if version > in_time]
        if later:
            self._first_too_new[distribution] = min(later)
        return times

    def released(self, distribution: str, version: Version, build: CondaPackage | None = None) -> float | None:
        """Return when a version of a distribution was released, or None if nothing that has been loaded says.

        A version that the index has deleted, or never had, takes the date of the first conda build like `build`.
        """
        times = self._times.get(distribution, {})
        time = times.get(version)
        if time is None and version.local:
            # A local version, such as a CUDA build on a find-links page, is as old as the version it was built from.
            time = times.get(Version(version.public))
        if build is None or (time and version != _NO_VERSION):
            return time
        return self._first_built(build.name).get(build.version)

    def file_time(self, distribution: str, candidate: Candidate, metadata: Metadata) -> datetime.datetime | None:
        """Return the date by which rules judge a wheel or an sdist: its upload, its archive's date, or conda's."""
        if candidate.file is None or candidate.version is None:
            return None
        own = release_time(candidate.file, metadata)
        time = None if own else self.released(distribution, candidate.version)
        return datetime.datetime.fromtimestamp(time, datetime.UTC) if time else own

    def conda_history(self, conda_name: str) -> dict[Version, float]:
        """Return when each version of a loaded conda package was first built."""
        parsed = ((parse_version(text), time) for text, time in self._first_built(conda_name).items())
        return {version: time for version, time in parsed if version}

    def is_after_as_of(self, distribution: str, version: Version, build: CondaPackage | None = None) -> bool:
        """Say whether `as-of` rules out this version, from an index or as the given conda build."""
        if self._as_of is None or distribution == "pip" or (build and self._is_needed_for_pip(build)):
            return False
        released = self.released(distribution, version, build)
        if released is None:
            return distribution in self._first_too_new and version > self._first_too_new[distribution]
        return released >= self._as_of

    def builds_after_as_of(self) -> list[CondaPackage]:
        """Return the conda builds that hold a version that is too new. An unread build is judged by its siblings."""
        if self._as_of is None:
            return []
        names = self._contents.read_names()
        return [build for name in names for build in self._pool.usable(name) if self._holds_later_version(build)]

    def _holds_later_version(self, build: CondaPackage) -> bool:
        for distribution in self._contents.likely_distributions(build):
            candidate = self._contents.candidate(distribution, build)
            if candidate is None or candidate.version is None or candidate.version_unknown:
                continue
            if self.is_after_as_of(distribution, candidate.version, build):
                return True
        return False

    def _is_needed_for_pip(self, build: CondaPackage) -> bool:
        """Every lock has conda's pip, so the oldest version of setuptools or wheel for this Python stays allowed."""
        if not any(build.name in pip.needs for pip in self._pool.usable("pip")[:1]):
            return False
        return build.version == self._pool.usable(build.name)[-1].version

    def _first_built(self, conda_name: str) -> dict[str, float]:
        if conda_name not in self._first_builds:
            first: dict[str, float] = {}
            for build in self._pool.everything(conda_name):
                if build.record.timestamp:
                    built = build.record.timestamp.timestamp()
                    first[build.version] = min(built, first.get(build.version, built))
            self._first_builds[conda_name] = first
        return self._first_builds[conda_name]
