"""This module groups a project's files into releases by their names, and packs releases for the cache."""

from __future__ import annotations

import datetime
import json
import math
import re
from collections.abc import Iterable, Sequence
from functools import cache, cached_property
from typing import NamedTuple

from packaging.tags import Tag, parse_tag
from packaging.utils import canonicalize_name
from packaging.version import Version

from lockgen.base.locations import SDIST_SUFFIXES
from lockgen.declared.metadata import Metadata
from lockgen.sources.pypi.pages import IndexFile

_MOST_TAGS = 1000

# Projects share most of their version numbers, so each is parsed once.
_cached_version = cache(Version)


class FileTraits(NamedTuple):
    """These traits of a file are all that decides whether a target can use it."""

    # These are the last three parts of a wheel's name. An sdist has None.
    tags: str | None
    build_number: int
    requires_python: str | None
    is_yanked: bool

    @property
    def is_pure_wheel(self) -> bool:
        """Return whether the file is a wheel for any platform."""
        return self.tags is not None and self.tags.endswith("-any")


class Shape:
    """A shape holds the traits of each file of a release.

    Most releases have the same shape as their neighbours and share this object, so a target's file is chosen once for
    all of them.
    """

    def __init__(self, forms: tuple[FileTraits, ...]) -> None:
        self.forms = forms
        # The wheels come first, so a position in `tags` is also a position in `forms`.
        self.tags = [form.tags for form in forms if form.tags is not None]
        self.sdists = range(len(self.tags), len(forms))

    def unyanked_first(self, places: Sequence[int]) -> int:
        """Return the first of these positions whose file is not yanked, or the first position if all are yanked."""
        return next((at for at in places if not self.forms[at].is_yanked), places[0])

    @cached_property
    def is_compiled(self) -> bool:
        """Return whether the release has only platform wheels, which means that its sdist needs a compiler."""
        return bool(self.tags) and not any(form.is_pure_wheel for form in self.forms)


class Release:
    """A release is one version of a project, with its files.

    A solve compares thousands of releases by their shapes, so the files are decoded only on first use. `first_upload`
    and `last_upload` are POSIX times, and are not positive if the index gives no times.
    """

    __slots__ = ("_files", "first_upload", "last_upload", "shape", "version")

    def __init__(
        self,
        version: Version,
        shape: Shape,
        first_upload: float,
        last_upload: float,
        files: list[IndexFile] | memoryview,
    ) -> None:
        self.version = version
        self.shape = shape
        self.first_upload = first_upload
        self.last_upload = last_upload
        self._files = files

    @classmethod
    def of(cls, version: Version, files: Iterable[IndexFile] = ()) -> Release:
        """Return a release that has these files."""
        files = sorted(files, key=lambda file: (not file.is_wheel, file.name))
        times = list(map(_timestamp, files)) or [0.0]
        return cls(version, Shape(tuple(map(_traits_of, files))), min(times), max(times), files)

    @property
    def files(self) -> list[IndexFile]:
        """Return the wheels and then the sdists, each sorted by name."""
        files = self._files
        if isinstance(files, memoryview):
            files = self._files = list(map(IndexFile._make, json.loads(bytes(files))))
        return files

    @property
    def wheels(self) -> list[IndexFile]:
        """Return the release's wheels."""
        return [file for file in self.files if file.is_wheel]

    @property
    def sdists(self) -> list[IndexFile]:
        """Return the release's sdists."""
        return [file for file in self.files if not file.is_wheel]

    def before(self, cutoff: datetime.datetime | None) -> Release:
        """Return the release with only the files that `exclude-newer` allows.

        A server's file with no upload time may be of any age, so it is left out. A local folder is the user's own.
        """
        if cutoff is None or (self.first_upload > 0 and self.last_upload <= cutoff.timestamp()):
            return self

        def is_allowed(file: IndexFile) -> bool:
            uploaded = upload_time(file)
            return file.is_exempt or (uploaded <= cutoff if uploaded else file.url.startswith("file:"))

        return Release.of(self.version, filter(is_allowed, self.files))


@cache
def parse_version(text: str) -> Version | None:
    """Parse a PEP 440 version, or return None if it is not valid."""
    try:
        return _cached_version(text)
    except ValueError:
        return None


@cache
def tags_in(text: str) -> frozenset[Tag]:
    """Return the tags that the end of a wheel's name stands for, or none if it is malformed or has too many."""
    if math.prod(part.count(".") + 1 for part in text.split("-")) > _MOST_TAGS:
        return frozenset()
    try:
        return parse_tag(text)
    except ValueError:
        return frozenset()


def _traits_of(file: IndexFile) -> FileTraits:
    tags, build_number = None, -1
    if file.is_wheel:
        parts = file.name[:-4].split("-")
        tags = "-".join(parts[-3:])
        if len(parts) == 6 and (digits := re.match(r"\d{1,100}", parts[2])):
            build_number = int(digits[0])
    return FileTraits(tags, build_number, file.requires_python, file.yanked is not None)


def _timestamp(file: IndexFile) -> float:
    moment = upload_time(file)
    return moment.timestamp() if moment else -math.inf


def upload_time(file: IndexFile) -> datetime.datetime | None:
    """Return when a file was uploaded, or None if its index does not say."""
    return _parse_time(file.uploaded)


def release_time(file: IndexFile, metadata: Metadata | None) -> datetime.datetime | None:
    """Return when a file was uploaded or, if its index does not say, when it was built. None means unknown."""
    return upload_time(file) or _parse_time(metadata.built if metadata else None)


def _parse_time(text: str | None) -> datetime.datetime | None:
    try:
        moment = datetime.datetime.fromisoformat(text or "")
    except ValueError:
        return None
    return moment if moment.tzinfo else moment.replace(tzinfo=datetime.UTC)


def group_releases(project: str, files: Iterable[IndexFile]) -> list[Release]:
    """Return the project's releases, newest first. Files of other projects or of junk versions are left out."""
    prefix = re.compile("[-_.]+".join(map(re.escape, project.split("-"))) + "-", re.IGNORECASE)
    normalised = cache(canonicalize_name)
    by_version: dict[Version, list[IndexFile]] = {}
    by_text: dict[str, list[IndexFile]] = {}
    for file in files:
        name = file.name
        if name.endswith(".whl"):
            parts = name.split("-")
            text = parts[1] if len(parts) in (5, 6) and normalised(parts[0]) == project else ""
        else:
            suffix = next((suffix for suffix in SDIST_SUFFIXES if name.endswith(suffix)), None)
            match = prefix.match(name)
            text = name[match.end() : -len(suffix)] if match and suffix else ""
        if text not in by_text:
            version = parse_version(text)
            # Two spellings of a version share one list. The list for a junk version belongs to no release.
            by_text[text] = by_version.setdefault(version, []) if version else []
        by_text[text].append(file)
    return [Release.of(version, by_version[version]) for version in sorted(by_version, reverse=True)]


_LENGTH_BYTES = 4


def encode_releases(releases: list[Release]) -> bytes:
    """Return the releases as bytes for the cache: the length of a table, the table, and each release's files."""
    forms: dict[FileTraits, int] = {}
    shapes: dict[tuple[int, ...], int] = {}
    rows, bodies = [], []
    for release in releases:
        shape = tuple(forms.setdefault(form, len(forms)) for form in release.shape.forms)
        bodies.append(json.dumps(release.files, separators=(",", ":")).encode())
        times = release.first_upload, release.last_upload
        rows.append([str(release.version), shapes.setdefault(shape, len(shapes)), *times, len(bodies[-1])])
    table = json.dumps([list(forms), list(shapes), rows]).encode()
    return b"".join([len(table).to_bytes(_LENGTH_BYTES), table, *bodies])


def decode_releases(data: memoryview) -> list[Release]:
    """Return the releases that `encode_releases` stored, without decoding their files yet."""
    start = _LENGTH_BYTES + int.from_bytes(data[:_LENGTH_BYTES])
    form_rows, shape_rows, rows = json.loads(bytes(data[_LENGTH_BYTES:start]))
    forms = list(map(FileTraits._make, form_rows))
    shapes = [Shape(tuple(map(forms.__getitem__, row))) for row in shape_rows]
    releases = []
    for version, shape, first_upload, last_upload, size in rows:
        files = data[start : start + size]
        releases.append(Release(_cached_version(version), shapes[shape], first_upload, last_upload, files))
        start += size
    return releases
