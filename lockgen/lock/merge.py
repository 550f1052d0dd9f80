"""Reads both sides of a lock that git could not merge.

Git merges lines, not entries, so an entry between conflict markers may be cut short or be a mix of two packages.
While the merge is in progress, git's index has both files whole, and this module reads those instead. Once the merge
is over, it judges each entry alone and drops those that contradict themselves. A kept entry may still have the hash
of another file.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
import textwrap
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml
from packaging.utils import canonicalize_name, parse_sdist_filename, parse_wheel_filename
from packaging.version import Version

from lockgen.base import limits
from lockgen.base.errors import InputError
from lockgen.base.files import read_text
from lockgen.lock.model import Lock, LockedPackage, LockedTarget
from lockgen.lock.plain_yaml import load_yaml
from lockgen.lock.read import COMPANIONS_KEY, FORMAT_KEY, NAME_KEY, package_key, parse_lock, read_lock, target_key
from lockgen.lock.revisions import merge_stages

_MARKER = re.compile(r"^(<{7,}|\|{7,}|={7,}|>{7,})(?: .*)?$", re.MULTILINE)
_OURS, _THEIRS = "<", "="


def read_sides(path: str | os.PathLike[str]) -> list[Lock]:
    """Return the lock, or our side and then theirs if a merge left conflict markers or a duplicate package.

    A package that only one branch changed has that change on both sides. The sides may be inconsistent, so they
    serve only as versions for a solve to prefer.
    """
    path = Path(path)
    try:
        return [read_lock(path)]
    except InputError:
        sides = _sides_of_lock(path)
        # With no markers, the sides differ where both branches added a package and git kept the two entries.
        if sides[0] != sides[1] or any(_MARKER.search(read_text(file, limits.LOCK)) for file in _lock_files(path)):
            return sides
        raise


def _lock_files(path: Path) -> set[Path]:
    """Return the main file and the existing companion files that either side names."""
    files = {path}
    for _, companions in _sides_of_file(path):
        files.update(file for file in companions if file.exists())
    return files


def _sides_of_lock(path: Path) -> list[Lock]:
    sides = []
    for at, (lock, companions) in enumerate(_sides_of_file(path)):
        # The other side may have deleted a target, and its file with it.
        sides.append(lock.joined(_sides_of_file(file)[at][0] for file in companions if file.exists()))
    return sides


def _sides_of_file(file: Path) -> list[tuple[Lock, list[Path]]]:
    """Return our side and their side of one file, each with the companion files that it names."""
    text = read_text(file, limits.LOCK)
    base, ours, theirs = merge_stages(file) if _MARKER.search(text) else (None, None, None)
    if ours and theirs:
        with contextlib.suppress(InputError):
            # The base of a criss-cross merge has markers of its own.
            before = parse_lock(base, file)[0] if base and not _MARKER.search(base) else None
            our_lock, our_files = parse_lock(ours, file)
            their_lock, their_files = parse_lock(theirs, file)
            return [
                (_with_changes_of(our_lock, their_lock, before), our_files),
                (_with_changes_of(their_lock, our_lock, before), their_files),
            ]
    return [_salvage_entries(_text_of_side(text, side), file, last_wins=side == _THEIRS) for side in (_OURS, _THEIRS)]


def _with_changes_of(own: Lock, other: Lock, base: Lock | None) -> Lock:
    """Return `own` with the packages that only the other branch changed, so that the merge keeps those upgrades."""
    base_packages, other_packages = _packages_by_key(base), _packages_by_key(other)
    targets = []
    for locked in own.targets:
        packages = []
        for package in locked.packages:
            key = locked.target.name, package.manager, package.name
            in_base, in_other = base_packages.get(key), other_packages.get(key)
            if in_base and in_other and package.url == in_base.url and in_other.url != in_base.url:
                package = in_other
            packages.append(package)
        targets.append(replace(locked, packages=tuple(packages)))
    return replace(own, targets=tuple(targets))


def _packages_by_key(lock: Lock | None) -> dict[tuple[str, str, str], LockedPackage]:
    packages: dict[tuple[str, str, str], LockedPackage] = {}
    for locked in lock.targets if lock else ():
        for package in locked.packages:
            packages[locked.target.name, package.manager, package.name] = package
    return packages


def _text_of_side(text: str, side: str) -> str:
    """Return the text with every conflict resolved in favour of one side."""
    # This stack has, for each open conflict, the marker of the section that the current line is in.
    # Conflicts can nest: a criss-cross merge puts one inside the base's section.
    parts: list[str] = []
    kept = []
    for line in text.split("\n"):
        if not _MARKER.match(line):
            if all(part == side for part in parts):
                kept.append(line)
        elif line[0] == _OURS:
            parts.append(_OURS)
        else:
            parts[-1:] = [] if line[0] == ">" else [line[0]]
    return "\n".join(kept)


def _salvage_entries(text: str, path: Path, *, last_wins: bool) -> tuple[Lock, list[Path]]:
    """Parse the entries one at a time, and keep those that are valid."""
    head, *rest = re.split(r"^package:.*\n", text, maxsplit=1, flags=re.MULTILINE)
    metadata = _mapping_or_empty(_mapping_or_empty(_yaml_or_none(head)).get("metadata"))
    custom = _mapping_or_empty(metadata.get("custom_metadata"))
    shared = {key: custom[key] for key in (FORMAT_KEY, NAME_KEY, COMPANIONS_KEY) if key in custom}

    def parsed(platforms: list[str], entries: list[object], *keys: str, **more: object) -> tuple[Lock, list[Path]]:
        details = {**shared, **{key: custom[key] for key in keys if key in custom}}
        document = {
            "version": "1",
            "metadata": {**more, "platforms": platforms, "custom_metadata": details},
            "package": entries,
        }
        return parse_lock(json.dumps(document, ensure_ascii=False), path)

    lock, companions = parsed([], [], **{key: metadata.get(key) or [] for key in ("channels", "sources")})
    targets: dict[str, LockedTarget] = {}
    packages: dict[str, dict[tuple[str, str], LockedPackage]] = {}
    entries = list(_package_entries("".join(rest)))
    for entry in reversed(entries) if last_wins else entries:
        platform, manager, name = (str(entry.get(key)) for key in ("platform", "manager", "name"))
        with contextlib.suppress(InputError):
            keys = target_key(platform), package_key(platform, manager, name)
            for locked in parsed([platform], [entry], *keys)[0].targets:
                targets[platform] = locked
                if _url_matches_entry(locked.packages[0], platform):
                    _keep_first(packages.setdefault(platform, {}), locked.packages[0])
    found = (
        replace(targets[platform], packages=tuple(kept[key] for key in sorted(kept)))
        for platform, kept in packages.items()
    )
    return replace(lock, targets=tuple(found)), companions


def _yaml_or_none(text: str) -> object:
    try:
        return load_yaml(text)
    except (yaml.YAMLError, limits.LimitError):
        return None


def _mapping_or_empty(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _package_entries(text: str) -> Iterator[dict[str, Any]]:
    """Split the text of the package list into entries, and yield each that is valid YAML."""
    for chunk in re.split(r"^(?= *- name:)", text, flags=re.MULTILINE):
        lines = textwrap.dedent(chunk).replace("- ", "  ", 1).split("\n")
        keys = [line.partition(":")[0] if re.match(r"  \w+:", line) else None for line in lines]
        # A repeated key starts another package, whose `- name:` line the merge dropped.
        end = next((at for at, key in enumerate(keys) if key and key in keys[:at]), len(lines))
        entry = _mapping_or_empty(_yaml_or_none("\n".join(lines[:end])))
        if entry:
            yield entry


def _url_matches_entry(package: LockedPackage, platform: str) -> bool:
    if package.kind == "conda":
        stem = package.file_name.rpartition("-")[0]
        return stem == f"{package.name}-{package.version}" and package.url.split("/")[-2:-1] in ([platform], ["noarch"])
    if package.kind not in ("wheel", "sdist"):
        return True
    parse = parse_wheel_filename if package.kind == "wheel" else parse_sdist_filename
    try:
        return parse(package.file_name)[:2] == (canonicalize_name(package.name), Version(package.version))
    except ValueError:
        # An archive at a plain URL may have any name, so only the name of a conda package shows a mix-up.
        return package.kind == "sdist" and not package.file_name.endswith((".conda", ".tar.bz2"))


def _keep_first(kept: dict[tuple[str, str], LockedPackage], package: LockedPackage) -> None:
    """Keep the package unless one of its name is kept already. A second entry for the same file adds its category."""
    first = kept.setdefault((package.manager, package.name), package)
    if first.url == package.url:
        categories = tuple(sorted({*first.categories, *package.categories}))
        kept[package.manager, package.name] = replace(first, categories=categories)
