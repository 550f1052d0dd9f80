"""Decides which versions the spec's `as-of` day rules out.

`as-of` dates a version of a Python distribution, where `exclude-newer` dates a file. A version that was released by
that day may therefore come from any source, in a build of any age. Native libraries, Python and pip are not dated.
"""

from __future__ import annotations

import asyncio
import datetime
from collections.abc import Iterable, Sequence

from packaging.version import Version

from lockgen.solver.engine.needs import Reason, Refusal
from lockgen.solver.engine.pool import CondaPool, Provisions
from lockgen.solver.engine.provider import Provider
from lockgen.solver.engine.request import Request
from lockgen.sources.conda.package import CondaPackage
from lockgen.sources.pypi.releases import Release
from lockgen.spec.targets import numbers

AFTER_AS_OF = Refusal(Reason.AFTER_AS_OF)
# A conda package that was built without its version number says that it holds this version.
_NO_VERSION = Version("0")


def python_release_day(minor: str) -> datetime.datetime:
    """Return a day by which this Python was out. Since 3.8 there has been a new one every October."""
    return datetime.datetime(2011 + numbers(minor)[1], 11, 1, tzinfo=datetime.UTC)


class ReleaseDates:
    """Tells when a version was released, in seconds since 1970, and whether that is after `as-of`."""

    def __init__(self, provider: Provider, request: Request, pool: CondaPool, provisions: Provisions) -> None:
        self._provider = provider
        self._request = request
        self._pool = pool
        self._provisions = provisions
        self._as_of = request.spec.as_of.timestamp() if request.spec.as_of else None
        self._uploads: dict[str, dict[Version, float]] = {}
        self._first_builds: dict[str, dict[str, float]] = {}

    async def load(self, distributions: Iterable[str]) -> None:
        """Fetch the upload times of these distributions."""
        new = sorted(set(distributions) - self._uploads.keys())
        index_of = self._request.wanted.index_of
        listings = await asyncio.gather(*(self._provider.releases(name, index_of(name)) for name in new))
        for name, releases in zip(new, listings, strict=True):
            self._uploads[name] = _upload_times(releases)

    def released(self, distribution: str, version: Version, build: CondaPackage | None = None) -> float | None:
        """Return when a version of a loaded distribution was released, or None if nothing says.

        A version that the index has deleted, or never had, takes the date of the first conda build like `build`.
        """
        uploads = self._uploads[distribution]
        # A local version, such as a CUDA build on a find-links page, is as old as the version that it was built from.
        uploaded = uploads.get(version) or (uploads.get(Version(version.public)) if version.local else None)
        if build is None or (uploaded and version != _NO_VERSION):
            return uploaded
        return self._first_built(build.name).get(build.version)

    def is_after_as_of(self, distribution: str, version: Version, build: CondaPackage | None = None) -> bool:
        """Say whether `as-of` rules out this version, from an index or as the given conda build."""
        if self._as_of is None or distribution == "pip" or (build and self._is_needed_for_pip(build)):
            return False
        released = self.released(distribution, version, build)
        return released is not None and released >= self._as_of

    def builds_after_as_of(self) -> list[CondaPackage]:
        """Return the conda builds that hold a version that is too new. An unread build is judged by its siblings."""
        if self._as_of is None:
            return []
        names = self._provisions.sampled_names()
        return [build for name in names for build in self._pool.usable(name) if self._holds_later_version(build)]

    def _holds_later_version(self, build: CondaPackage) -> bool:
        for distribution in self._provisions.likely_distributions(build):
            candidate = self._provisions.candidate(distribution, build)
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


def _upload_times(releases: Sequence[Release]) -> dict[Version, float]:
    return {release.version: release.first_upload for release in releases if release.first_upload > 0}
