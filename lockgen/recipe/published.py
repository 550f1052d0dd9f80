"""This module reads what an index has for a release that is to be built: its sdist, and the metadata of its wheels."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from packaging.version import Version

from lockgen.declared.metadata import Metadata
from lockgen.net.archives import BrokenArchive
from lockgen.net.cache import Bucket
from lockgen.net.http import Http
from lockgen.net.remote_file import read_archive
from lockgen.recipe.generate import with_native_flag
from lockgen.recipe.hints import build_hints, cap_for
from lockgen.recipe.requirements import names_in
from lockgen.recipe.sdist_scan import SdistScan, scan_sdist
from lockgen.sources.pypi.files import IndexFiles
from lockgen.sources.pypi.indexes import Indexes
from lockgen.sources.pypi.pages import IndexFile
from lockgen.sources.pypi.releases import Release, group_releases, release_time, tags_in, upload_time
from lockgen.spec.interpreter import tag_ranks
from lockgen.spec.model import Spec
from lockgen.spec.targets import Target


class PublishedFiles:
    """This class reads the published files of releases, within the spec's `exclude-newer`."""

    def __init__(self, spec: Spec, http: Http, indexes: Indexes, files: IndexFiles) -> None:
        self._spec, self._http, self._indexes, self._files = spec, http, indexes, files
        self._scans = Bucket("sdist-scans-v6")

    def release(self, name: str, version: Version) -> Release:
        """Return one release of a project. It has no files if no index lists it."""
        return next(
            (release for release in self._indexes.releases(name) if release.version == version), Release.of(version)
        )

    def _in_time(self, release: Release) -> Release:
        exempt = (group_releases(name, release.files) for name in self._spec.exempt_names)
        return release if any(exempt) else release.before(self._spec.exclude_newer)

    def sdist(self, release: Release) -> IndexFile | None:
        """Return the release's sdist, preferring one that is not yanked, or None if it has none."""
        return min(self._in_time(release).sdists, key=lambda file: file.yanked is not None, default=None)

    def scan(self, sdist: IndexFile, release: Release, target: Target, python_minor: str) -> SdistScan:
        """Return the scan of an sdist. If the sdist does not state its requirements, a wheel's are used."""
        sha256 = self._files.sha256(sdist)
        if cached := self._scans.get(sha256):
            scan = SdistScan.from_json(cached)
        else:
            read = partial(scan_sdist, file_name=sdist.name)
            try:
                scan = read_archive(self._http, sdist.download_url, sdist.size, sha256, read, whole=True)
            except BrokenArchive as error:
                scan = SdistScan(Metadata(defect=f"has a file that cannot be read: {sdist.name} ({error})"))
            self._scans.put(sha256, scan.to_json())
        own = scan.metadata
        if own.name and own.defect and (wheel := self.wheel_metadata(release, target, python_minor)):
            scan = replace(scan, metadata=replace(wheel, build_requires=own.build_requires, native=own.native))
        return with_native_flag(scan, compiled=release.shape.is_compiled and bool(scan.languages))

    def tool_caps(self, sdist: IndexFile, scan: SdistScan) -> dict[str, str]:
        """Return the version that each build tool must stay below, judging by the sdist's date."""
        day = upload_time(sdist) or release_time(sdist, self._files.metadata(sdist))
        tools = names_in(scan.metadata.build_requires)
        caps = {tool: cap_for(tool, day, self._indexes.releases(tool) if day else ()) for tool in tools}
        caps.update((tool, cap_for(tool, day)) for tool in build_hints().breaks)
        return {tool: cap for tool, cap in sorted(caps.items()) if cap}

    def wheel_metadata(self, release: Release, target: Target, python_minor: str) -> Metadata | None:
        """Return the metadata of a wheel for the target, else for its system, else of any wheel, else None."""
        ranks = tag_ranks(target, python_minor)
        system = "macosx" if target.macos else "linux"
        release = self._in_time(release)

        def distance(position: int) -> tuple[bool, bool]:
            tags = release.shape.tags[position]
            return ranks.keys().isdisjoint(tags_in(tags)), system not in tags

        nearest = min(range(len(release.shape.tags)), key=distance, default=None)
        return None if nearest is None else self._files.metadata(release.files[nearest])
