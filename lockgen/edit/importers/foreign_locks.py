"""The versions in uv.lock, poetry.lock, pdm.lock, pylock.toml and pixi.lock, as a lock that can only give pins."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from lockgen.base import limits
from lockgen.base.errors import InputError
from lockgen.base.files import read_text
from lockgen.base.locations import file_name
from lockgen.base.toml import parse_toml
from lockgen.edit.importers.conditions import holds
from lockgen.lock.model import Lock, LockedPackage, LockedTarget
from lockgen.lock.plain_yaml import read_yaml
from lockgen.sources.pypi.releases import parse_version
from lockgen.spec.targets import PLATFORMS, Target

NAMES = re.compile(r"(uv|poetry|pdm|pixi)\.lock|pylock(\.[^.]+)?\.toml", re.IGNORECASE)
_HINT = "mend it with its own tool, or pass --no-pins"


@dataclass(frozen=True)
class _Pin:
    package: LockedPackage
    # It applies if any of these holds, or if there is none.
    markers: tuple[str, ...] = ()
    platform: str | None = None
    # The minor versions of Python 3 that it has wheels for, if each needs its own.
    minors: frozenset[int] = frozenset()


@dataclass
class ForeignLock:
    pins: list[_Pin] = field(default_factory=list)
    # Packages from git or a URL, whose commit or file is not kept.
    unpinned: list[str] = field(default_factory=list)

    def minor_among(self, minors: Iterable[int]) -> int:
        """The Python that it was locked with or, if it is for a range, the newest with the most wheels."""
        own = {
            pin.package.version.split(".")[1]
            for pin in self.pins
            if pin.package.name == "python" and "." in pin.package.version
        }

        def rank(minor: int) -> tuple[bool, int, int]:
            lacking = sum(
                bool(pin.minors) and minor not in pin.minors and _applies(pin, "linux-64", minor) for pin in self.pins
            )
            return str(minor) in own, -lacking, minor

        return max(minors, key=rank)

    def as_lock(self, platforms: Iterable[str], minor: int) -> Lock:
        targets = []
        for platform in platforms:
            found = {("conda", "python"): LockedPackage("python", f"3.{minor}", "conda", "", None)}
            found.update(
                ((pin.package.manager, pin.package.name), pin.package)
                for pin in self.pins
                if _applies(pin, platform, minor)
            )
            targets.append(LockedTarget(Target(platform, platform), tuple(found.values())))
        return Lock("", "", (), tuple(targets), by_lockgen=False)


def _applies(pin: _Pin, platform: str, minor: int) -> bool:
    def may_hold(marker: str) -> bool:
        try:
            return holds(marker, Target.default(platform), minor)
        except (ValueError, KeyError):
            return True  # One about extras or groups. A pin for a package that is not needed does no harm.

    return pin.platform in (None, platform) and (not pin.markers or any(map(may_hold, pin.markers)))


def read_foreign_lock(path: Path, environment: str | None) -> ForeignLock:
    text = read_text(path, limits.LOCK)
    if marker := re.search(r"^<{7} ", text, re.MULTILINE):
        raise InputError(
            f"{path}:{text.count(chr(10), 0, marker.start()) + 1}: there is an unresolved merge conflict", hint=_HINT
        )
    found = ForeignLock()
    try:
        if path.name.lower() == "pixi.lock":
            found.pins += _of_pixi(read_yaml(text, path, hint=_HINT), environment or "default")
        else:
            _read_python_lock(parse_toml(text), found)
    except ValueError as error:
        raise InputError(f"{path}: not a valid lock: {error}", hint=_HINT) from error
    except (KeyError, TypeError, AttributeError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else "a key has a value of the wrong kind"
        raise InputError(f"{path}: not a valid lock: {cause}", hint=_HINT) from error
    return found


def _wheel(name: str, version: str) -> LockedPackage:
    limits.check_expression(version)
    if parse_version(version) is None:
        raise ValueError(f'the version of {name} is "{version}"')
    return LockedPackage(canonicalize_name(name, validate=True), version, "pip", "", None)


def _read_python_lock(data: dict[str, Any], found: ForeignLock) -> None:
    if not data.keys() & {"package", "packages", "metadata", "version", "lock-version"}:
        raise KeyError("package")
    for package in data.get("package") or data.get("packages") or ():
        source = package.get("source", {})
        kinds = {*source, source.get("type"), *package}
        if kinds & {"git", "vcs", "archive"} or ("url" in source and source.get("type") != "legacy"):
            found.unpinned.append(package["name"])
        elif not kinds & {"editable", "virtual", "directory", "path"}:
            markers = package.get("resolution-markers") or package.get("marker") or package.get("markers") or ()
            markers = (
                [markers] if isinstance(markers, str) else markers.values() if isinstance(markers, dict) else markers
            )
            files = " ".join(
                str(value) for file in package.get("wheels") or package.get("files") or () for value in file.values()
            )
            minors = frozenset(() if re.search(r"-(abi3|none)-", files) else map(int, re.findall(r"-cp3(\d+)-", files)))
            # A marker that is only about extras says nothing of the machine.
            kept = tuple(marker for marker in markers if "extra" not in marker)
            found.pins.append(_Pin(_wheel(package["name"], package["version"]), kept, minors=minors))


def _of_pixi(data: Any, environment: str) -> Iterator[_Pin]:
    subdirs = {entry["name"]: entry.get("subdir", entry["name"]) for entry in data.get("platforms", ())}
    described = {entry.get("conda") or entry.get("pypi") or entry.get("url"): entry for entry in data["packages"]}
    for name, entries in data["environments"].get(environment, {}).get("packages", {}).items():
        platform = subdirs.get(name, name)
        for entry in entries if platform in PLATFORMS else ():
            url = entry.get("conda") or entry.get("pypi") or ""
            details = described.get(url, {})
            if parts := re.fullmatch(r"(.+)-([^-]+)-[^-]+\.(conda|tar\.bz2)", file_name(url)):
                needs = {text.partition(" ")[0]: text.partition(" ")[2] for text in details.get("depends") or ()}
                yield _Pin(LockedPackage(parts[1], parts[2], "conda", url, None, dependencies=needs), platform=platform)
            elif "pypi" in entry and url.startswith("http"):
                yield _Pin(_wheel(details["name"], details["version"]), platform=platform)
