"""The ways to get one version of a distribution on a target: the best file of each release, or why it has none."""

from __future__ import annotations

import datetime
import re
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Literal, NamedTuple

from packaging.version import Version

from lockgen.lock.model import UNKNOWN_VERSION, LockedPackage
from lockgen.solver.engine.needs import Reason, Refusal
from lockgen.solver.engine.pythons import Pythons
from lockgen.sources.pypi.metadata import Metadata
from lockgen.sources.pypi.pages import IndexFile
from lockgen.sources.pypi.releases import Release, Shape, parse_version, tags_in
from lockgen.spec.model import Source
from lockgen.spec.targets import PLATFORMS, numbers

if TYPE_CHECKING:
    from lockgen.sources.direct.source import DirectSource

Kind = Literal["wheel", "sdist", "tree", "recipe", "conda", "some-conda", "nothing"]

_SOURCES: dict[Kind, Source] = {"recipe": "recipe", "conda": "conda", "some-conda": "conda"}


class Candidate:
    """Never changed, and compared by identity. Not a dataclass, since a solve makes tens of thousands.

    `tree` is a project in a folder or from git.
    `nothing` is a release that the target cannot use, kept so that a failure can say why.
    `some-conda` stands for the conda packages that have not been looked at yet.
    """

    __slots__ = (
        *("kind", "version", "release", "_at", "refusal", "conda_name", "conda_version", "version_unknown"),
        *("source", "is_yanked", "is_prerelease"),
    )

    def __init__(
        self,
        kind: Kind,
        version: Version | None,
        release: Release | None = None,
        at: int = 0,
        refusal: Refusal | None = None,
        conda_name: str = "",
        conda_version: str = "",
        version_unknown: bool = False,
    ) -> None:
        """`at` is the place of its file in the release."""
        self.kind = kind
        self.version = version
        self.release = release
        self._at = at
        self.refusal = refusal
        self.conda_name = conda_name
        self.conda_version = conda_version
        # The version is a guess, so no bound may exclude it yet.
        self.version_unknown = version_unknown
        self.source = _SOURCES.get(kind, "pypi")
        self.is_yanked = release is not None and release.shape.forms[at].is_yanked
        self.is_prerelease = version is not None and version.is_prerelease

    @property
    def file(self) -> IndexFile | None:
        return self.release.files[self._at] if self.release else None

    @property
    def is_compiled_wheel(self) -> bool:
        return (
            self.kind == "wheel" and self.release is not None and not self.release.shape.forms[self._at].is_pure_wheel
        )


SOME_CONDA = Candidate("some-conda", None, version_unknown=True)


class Choice(NamedTuple):
    kind: Kind
    # The file's place in its release. Where nothing suits, that of a sample; None if no file is left.
    at: int | None
    refusal: Refusal | None = None


_TOO_NEW = Choice("nothing", None, Refusal(Reason.TOO_NEW))


def choose_files(releases: Sequence[Release], pythons: Pythons, pinned: LockedPackage | None = None) -> list[Choice]:
    by_shape = {shape: _choose(shape, pythons) for shape in {release.shape for release in releases}}
    choices = [by_shape[release.shape] for release in releases]
    if pinned and pinned.kind == "wheel" and (version := parse_version(pinned.version)):
        for at, release in enumerate(releases):
            if release.version == version:
                places = [place for place, file in enumerate(release.files) if file.name == pinned.file_name]
                choices[at] = _choose(release.shape, pythons, places)
    return choices


def as_candidates(releases: Sequence[Release], choices: Sequence[Choice]) -> list[Candidate]:
    return [
        Candidate(kind, release.version, None if at is None else release, at or 0, refusal)
        for release, (kind, at, refusal) in zip(releases, choices, strict=True)
    ]


def index_candidate(release: Release, pythons: Pythons, cutoff: datetime.datetime | None) -> Candidate:
    releases = [release.as_of(cutoff)]
    return as_candidates(releases, choose_files(releases, pythons))[0]


def direct_candidate(source: DirectSource, metadata: Metadata, pythons: Pythons) -> Candidate:
    version = parse_version(metadata.version) or Version(UNKNOWN_VERSION)
    release = Release.of(version, [source.file])
    if source.tree:
        return Candidate("tree", version, release, version_unknown=str(version) == UNKNOWN_VERSION)
    return index_candidate(release, pythons, None)


def _choose(shape: Shape, pythons: Pythons, pinned: Sequence[int] = ()) -> Choice:
    forms, allowed = shape.forms, pythons.allowed_by
    if not forms:
        return _TOO_NEW
    wheels = [
        (forms[at].is_yanked, at not in pinned, rank, -forms[at].build_number, at)
        for at, rank in enumerate(map(pythons.tag_rank, shape.tags))
        if rank is not None and allowed(forms[at].requires_python)
    ]
    wheel = min(wheels)[-1] if wheels else None
    if wheel is not None and not forms[wheel].is_yanked:
        return Choice("wheel", wheel)
    sdists = [at for at in shape.sdists if allowed(forms[at].requires_python) and not shape.is_compiled]
    sdist = shape.unyanked_first(sdists) if sdists else None
    if wheel is not None and (sdist is None or forms[sdist].is_yanked):
        return Choice("wheel", wheel)
    if sdist is not None:
        return Choice("sdist", sdist)
    sample = shape.unyanked_first(range(len(forms)))
    if not any(allowed(form.requires_python) for form in forms):
        return Choice("nothing", sample, wrong_python(forms[sample].requires_python))
    return Choice("nothing", sample, _no_wheel(shape, pythons))


def wrong_python(requires_python: str | None) -> Refusal:
    return Refusal(Reason.REQUIRES_PYTHON, str(requires_python))


def _no_wheel(shape: Shape, pythons: Pythons) -> Refusal:
    target, has_sdist = pythons.target, bool(shape.sdists)
    near = [found for tags in shape.tags for found in _for_platform(tags, target.platform)]
    if floors := [floor for abi, floor in near if abi in pythons.abis]:
        floor = ("macos" if target.macos else "glibc", min(floors, key=numbers))
        return Refusal(Reason.SYSTEM_TOO_OLD, floor=floor, no_binary=True, needs_compiler=has_sdist)
    return Refusal(Reason.NO_WHEEL, pythons.minor if near else "", no_binary=True, needs_compiler=has_sdist)


@cache
def _for_platform(tag_text: str, platform: str) -> list[tuple[tuple[str, str], str]]:
    """Of each tag that is for this system and machine: its interpreter and ABI, and the glibc or macOS it asks for."""
    system = PLATFORMS[platform]
    if system.machine not in tag_text.lower() and "universal2" not in tag_text.lower():
        return []
    if system.system == "Darwin":
        pattern = rf"macosx_(\d+)_(\d+)_(?:{system.machine}|universal2)"
    else:
        pattern = rf"manylinux(?:_(\d+)_(\d+)|2014|2010|1)_{system.machine}"
    matches = ((tag, re.fullmatch(pattern, tag.platform)) for tag in tags_in(tag_text))
    return [((tag.interpreter, tag.abi), f"{match[1] or 2}.{match[2] or 17}") for tag, match in matches if match]
