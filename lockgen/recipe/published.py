"""What the index knows of a release that is to be built: its sdist, and the metadata of its wheels."""

from __future__ import annotations

from dataclasses import replace

from packaging.version import Version

from lockgen.interpreter import tag_ranks
from lockgen.locations import absolute_url
from lockgen.net.cache import Bucket
from lockgen.net.http import Http
from lockgen.net.remote_file import BrokenArchive, read_archive
from lockgen.recipe.generate import completed
from lockgen.recipe.survey import Survey, survey_sdist
from lockgen.sources.index_files import IndexFiles
from lockgen.sources.listings import Listings, default_index
from lockgen.sources.metadata import Metadata
from lockgen.sources.pages import IndexFile
from lockgen.sources.releases import Release, group_releases, upload_time, wheel_tags
from lockgen.spec.model import Spec
from lockgen.targets import Target


class Published:
    def __init__(self, spec: Spec, http: Http, files: IndexFiles) -> None:
        self._spec, self._http, self._files = spec, http, files
        self._listings = Listings(http, refresh=False)
        self._surveys = Bucket("surveys-v1")

    def releases(self, name: str) -> list[Release]:
        """Newest first, from the spec's find-links and the first index that has the name."""
        folder = self._spec.folder
        files = [file for each in self._spec.find_links for file in self._listings.links(absolute_url(each, folder))]
        shared = (each.location for each in self._spec.indexes if not each.explicit)
        urls = (default_index() if each == "pypi" else absolute_url(each, folder) for each in shared)
        listed: list[IndexFile] = next(filter(None, (self._listings.project(url, name) for url in urls)), [])
        return group_releases(name, files + listed)

    def release(self, name: str, version: Version) -> Release:
        return next((each for each in self.releases(name) if each.version == version), Release(version))

    def sdist(self, release: Release) -> IndexFile | None:
        return min(self._in_time(release.sdists), key=lambda file: (file.yanked is not None, file.name), default=None)

    def survey(self, sdist: IndexFile, release: Release, target: Target, python_minor: str) -> Survey:
        """Where the sdist hides its requirements, those of a published wheel stand in."""
        sha256 = self._files.sha256(sdist)
        if cached := self._surveys.get(sha256):
            survey = Survey.from_json(cached)
        else:
            try:
                survey = read_archive(
                    self._http, sdist.url, sdist.size, sha256, lambda file: survey_sdist(file, sdist.name), whole=True
                )
            except BrokenArchive as error:
                survey = Survey(Metadata(defect=f"has a file that cannot be read: {sdist.name} ({error})"))
            self._surveys.put(sha256, survey.to_json())
        own = survey.metadata
        if own.name and own.defect and (wheel := self.wheel_metadata(release, target, python_minor)):
            survey = replace(survey, metadata=replace(wheel, build_requires=own.build_requires, native=own.native))
        return completed(survey, compiled=release.is_compiled and bool(survey.languages))

    def wheel_metadata(self, release: Release, target: Target, python_minor: str) -> Metadata | None:
        """That of the wheel nearest to the target: its own, else one for its system, else any."""
        ranks = tag_ranks(target, python_minor)
        system = "macosx" if target.macos else "linux"

        def distance(file: IndexFile) -> tuple[bool, bool, str]:
            return wheel_tags(file.name).isdisjoint(ranks), system not in file.name, file.name

        wheel = min(self._in_time(release.wheels), key=distance, default=None)
        return self._files.metadata(wheel) if wheel else None

    def _in_time(self, files: list[IndexFile]) -> list[IndexFile]:
        cutoff = self._spec.exclude_newer
        return [file for file in files if not cutoff or (upload_time(file) or cutoff) <= cutoff]
