"""Handles the seed: an earlier lock whose versions the first solve of an imported spec prefers."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from packaging.utils import canonicalize_name, canonicalize_version

from lockgen.base import limits, secrets
from lockgen.base.files import read_text
from lockgen.base.wording import Note, some_names
from lockgen.lock.model import Lock, LockedTarget
from lockgen.lock.read import parse_lock
from lockgen.spec.discovery import LOCK_SUFFIX
from lockgen.spec.targets import FLOOR_OF, Target, numbers

_MOST_LISTED = 12
_DEFAULT_CUDA = "12.0"


def locks_beside(source: Path) -> list[Path]:
    """Return the locks in a file's folder, starting with the one that was likeliest made from that file."""
    ours = [source.stem + LOCK_SUFFIX, "conda-lock.yml", "conda-lock.yaml"]
    first = ["pixi.lock"] * (source.name.lower() == "pixi.toml")
    names = dict.fromkeys([*first, *ours, "pixi.lock", "uv.lock", "poetry.lock", "pdm.lock", "pylock.toml"])
    return [path for path in map(source.with_name, names) if path.is_file()]


def read_seed(path: Path) -> Lock:
    """Read a lock in conda-lock's format, without any credentials that it holds."""
    return parse_lock(secrets.without_credentials(read_text(path, limits.LOCK)), path)[0]


def with_locked_floors(target: Target, locked: LockedTarget | None) -> Target:
    """Raise the target's glibc, macOS and CUDA to what the locked packages need, so that their pins can hold."""
    for package in locked.packages if locked else ():
        for name, key in FLOOR_OF.items():
            if name not in package.dependencies or (key != "cuda" and getattr(target, key) is None):
                continue
            least = re.match(r">=\s*(\d+)(?:\.(\d+))?", package.dependencies[name])
            floors = [getattr(target, key), least and f"{least[1]}.{least[2] or 0}"]
            if key == "cuda" and locked:
                built_for = locked.conda_package("cuda-version") or locked.conda_package("cudatoolkit")
                floors.append(".".join(built_for.version.split(".")[:2]) if built_for else None)
                floors = floors if any(floors) else [_DEFAULT_CUDA]
            known = [floor for floor in floors if floor and re.fullmatch(r"\d+(\.\d+)*", floor)]
            target = replace(target, **{key: max(known, key=numbers, default=None)})  # type: ignore[arg-type]
    return target


def highest_macos(target: Target, locked: LockedTarget | None) -> str | None:
    """Return the target's macOS, or an older one if the seed was locked for that or has a build that needs it."""
    if target.macos is None or locked is None:
        return target.macos
    versions = [target.macos, locked.target.macos or target.macos]
    for package in locked.packages:
        if cap := re.search(r"<\s*(\d+)(?:\.0)*(?:a0)?$", package.dependencies.get("__osx", "")):
            versions.append(f"{int(cap[1]) - 1}.0")
    return min(versions, key=numbers)


def changed_pins(seed: Lock, lock: Lock, source: str, fully_pinned: Collection[str]) -> Iterator[Note]:
    """Report the versions that moved. For platforms that the seed pinned whole, also report lost packages."""
    for before in seed.targets:
        platform = before.target.platform
        after = lock.target(platform)
        if after is None:
            continue
        moved, gone = [], []
        for old in before.packages:
            # A Python with no file only stands for a minor version.
            if not old.url and old.manager == "conda":
                continue
            same = [package for package in after.packages if (package.manager, package.name) == (old.manager, old.name)]
            new = same[0] if same else after.provider(canonicalize_name(old.name))
            unchanged = (canonicalize_version(old.version), canonicalize_version(old.version.partition("+")[0]))
            if new is None:
                gone.append(old.name)
            elif canonicalize_version(new.version) not in unchanged:
                moved.append(f"{old.name} {old.version} -> {new.version}")
        if moved:
            yield Note(
                "warning",
                f"these versions of {source} could not be kept: {some_names(moved, _MOST_LISTED)}",
                (platform,),
            )
        if gone and platform in fully_pinned:
            yield Note(
                "note",
                f"nothing in the spec needs these packages of {source}: {some_names(gone, _MOST_LISTED)}",
                (platform,),
            )


def hash_mismatches(hashes: Mapping[str, Collection[str]], lock: Lock) -> Sequence[Note]:
    """Warn of each locked file whose hash is not among those that a requirements file listed."""
    notes = []
    for locked in lock.targets:
        for name, allowed in hashes.items():
            package = locked.provider(name)
            if package and package.sha256 not in allowed:
                text = f"{name} is locked to {package.file_name}, whose sha256 is not among those that were imported"
                notes.append(Note("warning", text, (locked.target.name,)))
    return notes
