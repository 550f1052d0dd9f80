"""Grouping a project's files into releases by what their names say."""

from __future__ import annotations

import datetime
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache, cached_property

from packaging.tags import Tag, parse_tag
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from lockgen.sources.pages import IndexFile

_TAG_PATTERNS = {
    "linux-64": r"(?<!musl)linux[0-9_]*_x86_64",
    "linux-aarch64": r"(?<!musl)linux[0-9_]*_aarch64",
    "osx-arm64": r"macosx[0-9_]*_(arm64|universal2)",
    "osx-64": r"macosx[0-9_]*_(?!arm64)[a-z]",
    "win-64": r"win_amd64",
}
_SDIST_SUFFIXES = (".tar.gz", ".zip", ".tar.bz2", ".tgz")


@dataclass
class Release:
    version: Version
    wheels: list[IndexFile] = field(default_factory=list)
    sdists: list[IndexFile] = field(default_factory=list)

    @cached_property
    def tag_texts(self) -> tuple[str, ...]:
        return tuple(tag_text(file.name) for file in self.wheels)

    @property
    def is_compiled(self) -> bool:
        """Its authors build a wheel for each platform, so its sdist would need a compiler."""
        return bool(self.wheels) and not any(map(is_pure_wheel, self.wheels))


@cache
def parse_version(text: str) -> Version | None:
    try:
        return Version(text)
    except InvalidVersion:
        return None


@cache
def tags_in(text: str) -> frozenset[Tag]:
    try:
        return parse_tag(text)
    except ValueError:
        return frozenset()


def tag_text(name: str) -> str:
    """The last three parts of a wheel's name. Thousands of wheels share a few dozen of these."""
    return name[len(name.rsplit("-", 3)[0]) + 1 : -4]


def wheel_tags(name: str) -> frozenset[Tag]:
    return tags_in(tag_text(name))


def wheel_build_number(name: str) -> int:
    parts = name.split("-")
    match = re.match(r"\d+", parts[2]) if len(parts) == 6 else None
    return int(match[0]) if match else -1


def is_pure_wheel(file: IndexFile) -> bool:
    return file.name.endswith("-any.whl")


def upload_time(file: IndexFile) -> datetime.datetime | None:
    try:
        moment = datetime.datetime.fromisoformat(file.uploaded or "")
    except ValueError:
        return None
    return moment if moment.tzinfo else moment.replace(tzinfo=datetime.UTC)


@cache
def _could_suit(tags: str, platforms: frozenset[str]) -> bool:
    return any(re.search(_TAG_PATTERNS[platform], tags) for platform in platforms) or tags.endswith("-any")


def only_for(release: Release, platforms: frozenset[str]) -> Release:
    """Most wheels are for other machines. Of those one is kept, if need be, to show that there are wheels."""
    wheels = [file for file in release.wheels if _could_suit(tag_text(file.name), platforms)]
    return Release(release.version, wheels or release.wheels[:1], release.sdists)


def group_releases(project: str, files: Iterable[IndexFile]) -> list[Release]:
    """The project's releases, newest first. Files of other projects and junk versions are left out."""
    prefix = re.compile("[-_.]+".join(map(re.escape, project.split("-"))) + "-", re.IGNORECASE)
    normalised = cache(canonicalize_name)
    releases: dict[Version, Release] = {}
    by_text: dict[str, Release | None] = {}
    for file in files:
        name = file.name
        if is_wheel := name.endswith(".whl"):
            parts = name.split("-")
            text = parts[1] if len(parts) in (5, 6) and normalised(parts[0]) == project else ""
        else:
            suffix = next((suffix for suffix in _SDIST_SUFFIXES if name.endswith(suffix)), None)
            match = prefix.match(name)
            text = name[match.end() : -len(suffix)] if match and suffix else ""
        if text not in by_text:
            version = parse_version(text)
            by_text[text] = releases.setdefault(version, Release(version)) if version else None
        if release := by_text[text]:
            (release.wheels if is_wheel else release.sdists).append(file)
    return [releases[version] for version in sorted(releases, reverse=True)]
