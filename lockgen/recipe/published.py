"""What the index knows of a release that is to be built: its sdist, and the metadata of its wheels."""

from __future__ import annotations

from dataclasses import replace

from packaging.version import Version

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
from lockgen.sources.pypi.metadata import Metadata
from lockgen.sources.pypi.pages import IndexFile
from lockgen.sources.pypi.releases import Release, tags_in, upload_time
from lockgen.spec.interpreter import tag_ranks
from lockgen.spec.model import Spec
from lockgen.spec.targets import Target


class Published:
    def __init__(self, spec: Spec, http: Http, indexes: Indexes, files: IndexFiles) -> None:
        self._spec, self._http, self._indexes, self._files = spec, http, indexes, files
        self._surveys = Bucket("surveys-v3")

    def release(self, name: str, version: Version) -> Release:
        return next(
            (release for release in self._indexes.releases(name) if release.version == version), Release.of(version)
        )

    def sdist(self, release: Release) -> IndexFile | None:
        return min(
            release.as_of(self._spec.exclude_newer).sdists, key=lambda file: file.yanked is not None, default=None
        )

    def survey(self, sdist: IndexFile, release: Release, target: Target, python_minor: str) -> SdistScan:
        """Where the sdist hides its requirements, those of a published wheel stand in."""
        sha256 = self._files.sha256(sdist)
        if cached := self._surveys.get(sha256):
            survey = SdistScan.from_json(cached)
        else:
            try:
                survey = read_archive(
                    self._http, sdist.url, sdist.size, sha256, lambda file: scan_sdist(file, sdist.name), whole=True
                )
            except BrokenArchive as error:
                survey = SdistScan(Metadata(defect=f"has a file that cannot be read: {sdist.name} ({error})"))
            self._surveys.put(sha256, survey.to_json())
        own = survey.metadata
        if own.name and own.defect and (wheel := self.wheel_metadata(release, target, python_minor)):
            survey = replace(survey, metadata=replace(wheel, build_requires=own.build_requires, native=own.native))
        return with_native_flag(survey, compiled=release.shape.is_compiled and bool(survey.languages))

    def tool_caps(self, sdist: IndexFile, survey: SdistScan) -> dict[str, str]:
        """By build tool, the version that it must stay below."""
        day, tools = upload_time(sdist), names_in(survey.metadata.build_requires)
        caps = {tool: cap_for(tool, day, self._indexes.releases(tool) if day else ()) for tool in tools}
        caps.update((tool, cap_for(tool, day)) for tool in build_hints().breaks)
        return {tool: cap for tool, cap in sorted(caps.items()) if cap}

    def wheel_metadata(self, release: Release, target: Target, python_minor: str) -> Metadata | None:
        """That of the wheel nearest to the target: its own, else one for its system, else any."""
        ranks = tag_ranks(target, python_minor)
        system = "macosx" if target.macos else "linux"

        release = release.as_of(self._spec.exclude_newer)
        wheels = (
            (ranks.keys().isdisjoint(tags_in(tags)), system not in tags, at)
            for at, tags in enumerate(release.shape.tags)
        )
        nearest = min(wheels, default=None)
        return self._files.metadata(release.files[nearest[-1]]) if nearest else None
