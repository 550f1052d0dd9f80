"""Turns the releases of an index into candidates: the best file of each release for a target, or why none fits."""

from __future__ import annotations

import datetime
import re
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Literal, NamedTuple

from packaging.version import Version

from lockgen.base.names import UNKNOWN_VERSION
from lockgen.declared.metadata import Metadata
from lockgen.lock.model import LockedPackage
from lockgen.solver.engine.needs import Reason, Refusal
from lockgen.solver.engine.pythons import Pythons
from lockgen.sources.pypi.pages import IndexFile
from lockgen.sources.pypi.releases import Release, Shape, parse_version, tags_in
from lockgen.spec.model import Source
from lockgen.spec.targets import PLATFORMS, numbers

if TYPE_CHECKING:
    from lockgen.sources.direct.source import DirectSource

# "tree" is a project in a folder or from git. "nothing" is a release that the target cannot use, which is kept so that
# a failure can say why. "some-conda" stands in for conda packages that have not been looked at yet.
Kind = Literal["wheel", "sdist", "tree", "recipe", "conda", "some-conda", "nothing"]

_SOURCES: dict[Kind, Source] = {"recipe": "recipe", "conda": "conda", "some-conda": "conda"}


class Candidate:
    """A candidate is one way to get one version of a distribution.

    It never changes, and compares by identity. It is not a dataclass because a solve makes tens of thousands.
    """

    __slots__ = (
        *("kind", "version", "release", "_file_index", "refusal", "conda_name", "conda_version", "version_unknown"),
        *("source", "is_yanked", "is_prerelease"),
    )

    def __init__(
        self,
        kind: Kind,
        version: Version | None,
        release: Release | None = None,
        file_index: int = 0,
        refusal: Refusal | None = None,
        conda_name: str = "",
        conda_version: str = "",
        version_unknown: bool = False,
    ) -> None:
        self.kind = kind
        self.version = version
        self.release = release
        self._file_index = file_index
        self.refusal = refusal
        self.conda_name = conda_name
        self.conda_version = conda_version
        # The version is only a guess, so no bound may exclude the candidate yet.
        self.version_unknown = version_unknown
        self.source = _SOURCES.get(kind, "pypi")
        self.is_yanked = release is not None and release.shape.forms[file_index].is_yanked
        self.is_prerelease = version is not None and version.is_prerelease

    @property
    def file(self) -> IndexFile | None:
        """Return the wheel or sdist. A conda candidate has none."""
        return self.release.files[self._file_index] if self.release else None

    @property
    def is_compiled_wheel(self) -> bool:
        """Say whether this is a wheel for one platform."""
        if self.kind != "wheel" or self.release is None:
            return False
        return not self.release.shape.forms[self._file_index].is_pure_wheel


SOME_CONDA = Candidate("some-conda", None, version_unknown=True)


class FileChoice(NamedTuple):
    """Tells which of a release's files a target takes."""

    kind: Kind
    # If no file fits, this is the index of a typical one. It is None if `exclude-newer` has left no file at all.
    file_index: int | None
    refusal: Refusal | None = None


_NO_FILE_LEFT = FileChoice("nothing", None, Refusal(Reason.AFTER_EXCLUDE_NEWER))


UNDATED = FileChoice("nothing", None, Refusal(Reason.UNDATED))


def choose_files(
    releases: Sequence[Release], pythons: Pythons, pinned: LockedPackage | None = None
) -> list[FileChoice]:
    """Choose a file of each release. A wheel that the earlier lock pinned wins over its release's other wheels."""
    by_shape = {shape: _choose_file(shape, pythons) for shape in {release.shape for release in releases}}
    choices = [by_shape[release.shape] for release in releases]
    if pinned and pinned.kind == "wheel":
        pinned_version = parse_version(pinned.version)
        for at, release in enumerate(releases):
            if release.version == pinned_version:
                same_name = [index for index, file in enumerate(release.files) if file.name == pinned.file_name]
                choices[at] = _choose_file(release.shape, pythons, same_name)
    return choices


def refuse_release(shape: Shape, refusal: Refusal) -> FileChoice:
    """Return the choice that takes none of a release's files."""
    return FileChoice("nothing", shape.unyanked_first(range(len(shape.forms))), refusal)


def as_candidates(releases: Sequence[Release], choices: Sequence[FileChoice]) -> list[Candidate]:
    """Make a candidate of each release, with the file that was chosen for it."""
    return [
        Candidate(kind, release.version, None if file_index is None else release, file_index or 0, refusal)
        for release, (kind, file_index, refusal) in zip(releases, choices, strict=True)
    ]


def index_candidate(release: Release, pythons: Pythons, cutoff: datetime.datetime | None) -> Candidate:
    """Make the candidate of a single release, leaving out the files that were uploaded after `cutoff`."""
    releases = [release.before(cutoff)]
    return as_candidates(releases, choose_files(releases, pythons))[0]


def direct_candidate(source: DirectSource, metadata: Metadata, pythons: Pythons) -> Candidate:
    """Make the only candidate of an entry that names a git repository, a URL or a path."""
    version = parse_version(metadata.version) or Version(UNKNOWN_VERSION)
    release = Release.of(version, [source.file])
    if source.tree:
        return Candidate("tree", version, release, version_unknown=str(version) == UNKNOWN_VERSION)
    return index_candidate(release, pythons, None)


def wrong_python(requires_python: str | None) -> Refusal:
    """Return the refusal of a release whose Requires-Python excludes the target's Python."""
    return Refusal(Reason.REQUIRES_PYTHON, str(requires_python))


def _choose_file(shape: Shape, pythons: Pythons, pinned: Sequence[int] = ()) -> FileChoice:
    """Take the best wheel, or else an sdist that needs no compiler. A yanked file is the last choice."""
    forms, allowed = shape.forms, pythons.allowed_by
    if not forms:
        return _NO_FILE_LEFT
    wheels = [
        (forms[at].is_yanked, at not in pinned, rank, -forms[at].build_number, at)
        for at, rank in enumerate(map(pythons.tag_rank, shape.tags))
        if rank is not None and allowed(forms[at].requires_python)
    ]
    wheel = min(wheels)[-1] if wheels else None
    if wheel is not None and not forms[wheel].is_yanked:
        return FileChoice("wheel", wheel)
    sdists = [at for at in shape.sdists if allowed(forms[at].requires_python) and not shape.is_compiled]
    sdist = shape.unyanked_first(sdists) if sdists else None
    if wheel is not None and (sdist is None or forms[sdist].is_yanked):
        return FileChoice("wheel", wheel)
    if sdist is not None:
        return FileChoice("sdist", sdist)
    if any(allowed(form.requires_python) for form in forms):
        return refuse_release(shape, _why_no_wheel(shape, pythons))
    typical = forms[shape.unyanked_first(range(len(forms)))]
    return refuse_release(shape, wrong_python(typical.requires_python))


def _why_no_wheel(shape: Shape, pythons: Pythons) -> Refusal:
    target, has_sdist = pythons.target, bool(shape.sdists)
    for_platform = [found for tags in shape.tags for found in _tags_for_platform(tags, target.platform)]
    floors = [floor for abi, floor in for_platform if abi in pythons.abis]
    if floors:
        floor = ("macos" if target.macos else "glibc", min(floors, key=numbers))
        return Refusal(Reason.SYSTEM_TOO_OLD, floor=floor, no_binary=True, needs_compiler=has_sdist)
    return Refusal(Reason.NO_WHEEL, pythons.minor if for_platform else "", no_binary=True, needs_compiler=has_sdist)


@cache
def _tags_for_platform(tag_text: str, platform: str) -> list[tuple[tuple[str, str], str]]:
    """For each tag that suits this system and machine, return its interpreter and ABI, and its glibc or macOS."""
    system = PLATFORMS[platform]
    if system.machine not in tag_text.lower() and "universal2" not in tag_text.lower():
        return []
    if system.system == "Darwin":
        pattern = rf"macosx_(\d+)_(\d+)_(?:{system.machine}|universal2)"
    else:
        pattern = rf"manylinux(?:_(\d+)_(\d+)|2014|2010|1)_{system.machine}"
    found = []
    for tag in tags_in(tag_text):
        match = re.fullmatch(pattern, tag.platform)
        if match:
            # The three manylinux tags with no version in them need at most glibc 2.17.
            found.append(((tag.interpreter, tag.abi), f"{match[1] or 2}.{match[2] or 17}"))
    return found
