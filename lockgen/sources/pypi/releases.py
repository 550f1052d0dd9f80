"""Grouping a project's files into releases by what their names say."""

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
from lockgen.sources.pypi.pages import IndexFile

_MOST_TAGS = 1000

# Projects share most of their version numbers.
known_version = cache(Version)


class Form(NamedTuple):
    """All of a file that decides whether a target takes it."""

    # The last three parts of a wheel's name; None for an sdist.
    tags: str | None
    build_number: int
    requires_python: str | None
    is_yanked: bool

    @property
    def is_pure_wheel(self) -> bool:
        return self.tags is not None and self.tags.endswith("-any")


class Shape:
    """The forms of a release's files. Most releases are like their neighbours, and share one of these."""

    def __init__(self, forms: tuple[Form, ...]) -> None:
        self.forms = forms
        # Of the wheels, which come first.
        self.tags = [form.tags for form in forms if form.tags is not None]
        self.sdists = range(len(self.tags), len(forms))

    def unyanked_first(self, places: Sequence[int]) -> int:
        return next((at for at in places if not self.forms[at].is_yanked), places[0])

    @cached_property
    def is_compiled(self) -> bool:
        """Its authors build a wheel for each platform, so its sdist would need a compiler."""
        return bool(self.tags) and not any(form.is_pure_wheel for form in self.forms)


class Release:
    """A solve weighs thousands of releases by their shapes, and decodes the files of a few."""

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
        files = sorted(files, key=lambda file: (not file.is_wheel, file.name))
        times = list(map(_timestamp, files)) or [0.0]
        return cls(version, Shape(tuple(map(_form_of, files))), min(times), max(times), files)

    @property
    def files(self) -> list[IndexFile]:
        """The wheels and then the sdists, each by name."""
        files = self._files
        if isinstance(files, memoryview):
            files = self._files = list(map(IndexFile._make, json.loads(bytes(files))))
        return files

    @property
    def wheels(self) -> list[IndexFile]:
        return [file for file in self.files if file.is_wheel]

    @property
    def sdists(self) -> list[IndexFile]:
        return [file for file in self.files if not file.is_wheel]

    def as_of(self, cutoff: datetime.datetime | None) -> Release:
        """Without the files that came later. One with no upload time stays."""
        if cutoff is None or self.last_upload <= (latest := cutoff.timestamp()):
            return self
        files = self.files if self.first_upload <= latest else ()
        return Release.of(self.version, (file for file in files if _timestamp(file) <= latest))


@cache
def parse_version(text: str) -> Version | None:
    try:
        return known_version(text)
    except ValueError:
        return None


@cache
def tags_in(text: str) -> frozenset[Tag]:
    """Each combination of the dotted parts is a tag. A name with absurdly many suits no target."""
    if math.prod(part.count(".") + 1 for part in text.split("-")) > _MOST_TAGS:
        return frozenset()
    try:
        return parse_tag(text)
    except ValueError:
        return frozenset()


def _form_of(file: IndexFile) -> Form:
    tags, build_number = None, -1
    if file.is_wheel:
        parts = file.name[:-4].split("-")
        tags = "-".join(parts[-3:])
        if len(parts) == 6 and (digits := re.match(r"\d{1,100}", parts[2])):
            build_number = int(digits[0])
    return Form(tags, build_number, file.requires_python, file.yanked is not None)


def _timestamp(file: IndexFile) -> float:
    moment = upload_time(file)
    return moment.timestamp() if moment else -math.inf


def upload_time(file: IndexFile) -> datetime.datetime | None:
    try:
        moment = datetime.datetime.fromisoformat(file.uploaded or "")
    except ValueError:
        return None
    return moment if moment.tzinfo else moment.replace(tzinfo=datetime.UTC)


def group_releases(project: str, files: Iterable[IndexFile]) -> list[Release]:
    """The project's releases, newest first. Files of other projects and junk versions are left out."""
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
            by_text[text] = by_version.setdefault(version, []) if version else []
        by_text[text].append(file)
    return [Release.of(version, by_version[version]) for version in sorted(by_version, reverse=True)]


_LENGTH_BYTES = 4


def packed(releases: list[Release]) -> bytes:
    """A table of the releases, and after it the files of each."""
    forms: dict[Form, int] = {}
    shapes: dict[tuple[int, ...], int] = {}
    rows, bodies = [], []
    for release in releases:
        shape = tuple(forms.setdefault(form, len(forms)) for form in release.shape.forms)
        bodies.append(json.dumps(release.files, separators=(",", ":")).encode())
        times = release.first_upload, release.last_upload
        rows.append([str(release.version), shapes.setdefault(shape, len(shapes)), *times, len(bodies[-1])])
    table = json.dumps([list(forms), list(shapes), rows]).encode()
    return b"".join([len(table).to_bytes(_LENGTH_BYTES), table, *bodies])


def unpacked(data: memoryview) -> list[Release]:
    start = _LENGTH_BYTES + int.from_bytes(data[:_LENGTH_BYTES])
    form_rows, shape_rows, rows = json.loads(bytes(data[_LENGTH_BYTES:start]))
    forms = list(map(Form._make, form_rows))
    shapes = [Shape(tuple(map(forms.__getitem__, row))) for row in shape_rows]
    return [
        Release(known_version(version), shapes[shape], first, last, data[start : (start := start + size)])
        for version, shape, first, last, size in rows
    ]
