"""The ways to get one version of a distribution on a target."""

from __future__ import annotations

import datetime
import re
from dataclasses import dataclass
from functools import cache
from typing import Literal

from packaging.version import Version

from lockgen.interpreter import tag_ranks
from lockgen.lock.model import UNKNOWN_VERSION
from lockgen.solver.needs import Refusal
from lockgen.solver.pythons import Pythons
from lockgen.sources.direct import DirectSource
from lockgen.sources.metadata import Metadata
from lockgen.sources.pages import IndexFile
from lockgen.sources.releases import Release, parse_version, tags_in, upload_time, wheel_build_number
from lockgen.spec.model import Source
from lockgen.targets import Target, numbers

NEEDS_PYTHON = "needs Python"
NEEDS_COMPILER = "its sdist needs a compiler"


@dataclass(frozen=True, eq=False)
class Candidate:
    """Compares by identity.

    `tree` is a project in a folder or from git.
    `nothing` is a release that the target cannot use, kept so that a failure can say why.
    `some-conda` stands for the conda packages that have not been looked at yet.
    """

    kind: Literal["wheel", "sdist", "tree", "recipe", "conda", "some-conda", "nothing"]
    version: Version | None
    file: IndexFile | None = None
    conda_name: str = ""
    conda_version: str = ""
    # The version is a guess, so no bound may exclude it yet.
    version_unknown: bool = False
    refusal: Refusal | None = None

    @property
    def source(self) -> Source:
        if self.kind == "recipe":
            return "recipe"
        return "conda" if self.kind in ("conda", "some-conda") else "pypi"

    @property
    def is_yanked(self) -> bool:
        return self.file is not None and self.file.yanked is not None

    @property
    def is_prerelease(self) -> bool:
        return self.version is not None and self.version.is_prerelease


SOME_CONDA = Candidate("some-conda", None, version_unknown=True)


def index_candidate(
    release: Release, pythons: Pythons, cutoff: datetime.datetime | None, pinned_file: str | None = None
) -> Candidate:
    """The release's best file for the target."""
    if cutoff:
        wheels, sdists = (
            [file for file in files if (upload_time(file) or cutoff) <= cutoff]
            for files in (release.wheels, release.sdists)
        )
        if not wheels and not sdists:
            return _nothing(release, Refusal("is newer than exclude-newer"), None)
        release = Release(release.version, wheels, sdists)
    wheels, sdists = release.wheels, release.sdists
    ranked = [
        (file.yanked is not None, file.name != pinned_file, rank, -wheel_build_number(file.name), file.name, at)
        for at, rank in enumerate(map(pythons.tag_rank, release.tag_texts))
        if rank is not None and pythons.allowed_by((file := wheels[at]).requires_python)
    ]
    wheel = wheels[min(ranked)[-1]] if ranked else None
    if wheel and wheel.yanked is None:
        return Candidate("wheel", release.version, wheel)
    sources = [file for file in sdists if pythons.allowed_by(file.requires_python) and not release.is_compiled]
    sdist = min(sources, key=lambda file: (file.yanked is not None, file.name), default=None)
    if wheel and not (sdist and sdist.yanked is None):
        return Candidate("wheel", release.version, wheel)
    if sdist:
        return Candidate("sdist", release.version, sdist)
    sample = min([*wheels, *sdists], key=lambda file: file.yanked is not None)
    if not any(pythons.allowed_by(file.requires_python) for file in [*wheels, *sdists]):
        return _nothing(release, wrong_python(sample.requires_python), sample)
    return _nothing(
        release,
        _no_wheel(release.tag_texts, pythons.target, pythons.minor, NEEDS_COMPILER if sdists else "no sdist"),
        sample,
    )


def direct_candidate(source: DirectSource, metadata: Metadata, pythons: Pythons) -> Candidate:
    version = parse_version(metadata.version) or Version(UNKNOWN_VERSION)
    if source.tree:
        return Candidate("tree", version, source.file, version_unknown=str(version) == UNKNOWN_VERSION)
    wheels, sdists = ([source.file], []) if source.file.is_wheel else ([], [source.file])
    return index_candidate(Release(version, wheels, sdists), pythons, None)


def _nothing(release: Release, refusal: Refusal, sample: IndexFile | None) -> Candidate:
    return Candidate("nothing", release.version, sample, refusal=refusal)


def wrong_python(requires_python: str | None) -> Refusal:
    return Refusal(f"{NEEDS_PYTHON} {requires_python}")


def native_sdist(target: Target) -> Refusal:
    return Refusal(f"has no {target.platform} wheel, and {NEEDS_COMPILER}", no_binary=True)


@cache
def _no_wheel(tag_texts: tuple[str, ...], target: Target, minor: str, sdist_remark: str) -> Refusal:
    tags = [tag for text in tag_texts for tag in tags_in(text)]
    for_this_python = (tag.platform for tag in tags if (tag.interpreter, tag.abi) in _abis(target, minor))
    key, label = ("macos", "macOS") if target.macos else ("glibc", "glibc")
    floors = [floor for platform in for_this_python if (floor := _floor_of(platform, target))]
    if floors:
        floor = min(floors, key=numbers)
        text = f'has wheels only for {label} {floor} or newer ({target.name} has {key} = "{getattr(target, key)}")'
        return Refusal(f"{text}, and {sdist_remark}", floor=(key, floor), no_binary=True)
    other_pythons = any(_floor_of(tag.platform, target) for tag in tags)
    python = f" for Python {minor}" if other_pythons else ""
    return Refusal(f"has no {target.platform} wheel{python}, and {sdist_remark}", no_binary=True)


@cache
def _abis(target: Target, minor: str) -> frozenset[tuple[str, str]]:
    return frozenset((tag.interpreter, tag.abi) for tag in tag_ranks(target, minor))


@cache
def _floor_of(platform: str, target: Target) -> str | None:
    """The glibc or macOS that a platform tag asks for, if it is for the target's system and machine."""
    if target.macos:
        match = re.fullmatch(rf"macosx_(\d+)_(\d+)_(?:{target.machine}|universal2)", platform)
    else:
        platform = re.sub(r"manylinux(2014|2010|1)_", "manylinux_2_17_", platform)
        match = re.fullmatch(rf"manylinux_(\d+)_(\d+)_{target.machine}", platform)
    return f"{match[1]}.{match[2]}" if match else None
