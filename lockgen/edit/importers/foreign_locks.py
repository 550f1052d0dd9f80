"""Reads the versions in uv.lock, poetry.lock, pdm.lock, pylock.toml and pixi.lock, to use them as pins."""

from __future__ import annotations

import contextlib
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
from lockgen.edit.importers.conditions import marker_holds
from lockgen.lock.model import Lock, LockedPackage, LockedTarget
from lockgen.lock.plain_yaml import read_yaml
from lockgen.sources.pypi.releases import parse_version
from lockgen.spec.interpreter import minor_of
from lockgen.spec.targets import PLATFORMS, Target

NAMES = re.compile(r"(uv|poetry|pdm|pixi)\.lock|pylock(\.[^.]+)?\.toml", re.IGNORECASE)
_HINT = "repair it with its own tool, or pass --no-pins"


@dataclass(frozen=True)
class _ForeignPin:
    package: LockedPackage
    # The pin applies if it has no markers, or if one of them holds.
    markers: tuple[str, ...] = ()
    platform: str | None = None
    # The minor versions of Python 3 that the package has wheels for. It is empty if one wheel suits them all.
    minors: frozenset[int] = frozenset()


@dataclass
class ForeignLock:
    """The versions that another tool locked."""

    pins: list[_ForeignPin] = field(default_factory=list)
    # Packages from git or a URL, whose commit or file is not kept.
    unpinned: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, versions: Iterable[tuple[str, str, str | None]]) -> ForeignLock:
        """Make pins of a frozen file's names, versions and markers. Versions that PEP 440 cannot read are left out."""
        pins = []
        for name, version, marker in versions:
            with contextlib.suppress(ValueError):
                pins.append(_ForeignPin(_wheel(name, version), (marker,) if marker else ()))
        return cls(pins)

    @property
    def python(self) -> str | None:
        """Return the minor version of Python that was locked, if the lock has Python."""
        return next((minor_of(pin.package.version) for pin in self.pins if pin.package.name == "python"), None)

    def minor_among(self, minors: Iterable[int]) -> int:
        """Return the Python that was locked or, if there is none, the newest one with the most wheels."""

        def rank(minor: int) -> tuple[bool, int, int]:
            without_wheel = [pin for pin in self.pins if pin.minors and minor not in pin.minors]
            return self.python == f"3.{minor}", -sum(_applies(pin, "linux-64", minor) for pin in without_wheel), minor

        return max(minors, key=rank)

    def as_lock(self, platforms: Iterable[str], minor: int) -> Lock:
        """Return the pins that apply to these platforms and this Python, as a lock that can seed a solve."""
        targets = []
        for platform in platforms:
            found = {("conda", "python"): LockedPackage("python", f"3.{minor}", "conda", "", None)}
            for pin in self.pins:
                if _applies(pin, platform, minor):
                    found[pin.package.manager, pin.package.name] = pin.package
            targets.append(LockedTarget(Target(platform, platform), tuple(found.values())))
        return Lock("", "", (), tuple(targets), by_lockgen=False)


def _applies(pin: _ForeignPin, platform: str, minor: int) -> bool:
    def may_hold(marker: str) -> bool:
        try:
            return marker_holds(marker, Target.default(platform), minor)
        except (ValueError, KeyError):
            return True  # The marker is about extras or groups. A pin for a package that is not needed does no harm.

    return pin.platform in (None, platform) and (not pin.markers or any(map(may_hold, pin.markers)))


def read_foreign_lock(path: Path, environment: str | None) -> ForeignLock:
    """Read another tool's lock. `environment` chooses among the environments of a pixi.lock."""
    text = read_text(path, limits.LOCK)
    if marker := re.search(r"^<{7} ", text, re.MULTILINE):
        line = text.count("\n", 0, marker.start()) + 1
        raise InputError(f"{path}:{line}: there is an unresolved merge conflict", hint=_HINT)
    found = ForeignLock()
    try:
        if path.name.lower() == "pixi.lock":
            found.pins += _pixi_pins(read_yaml(text, path, hint=_HINT), environment or "default")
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
    if not data.keys() & {"package", "packages", "distribution", "metadata", "version", "lock-version"}:
        raise KeyError("package")
    # Until August 2024, uv called its tables [[distribution]], and at first it wrote a source as "KIND+URL".
    for package in data.get("package") or data.get("packages") or data.get("distribution") or ():
        source = package.get("source", {})
        if isinstance(source, str):
            source = {source.partition("+")[0].replace("direct", "url"): source}
        kinds = {*source, source.get("type"), *package}
        if kinds & {"git", "vcs", "archive"} or ("url" in source and source.get("type") != "legacy"):
            found.unpinned.append(package["name"])
        elif not kinds & {"editable", "virtual", "directory", "path"}:
            pinned = _wheel(package["name"], package["version"])
            found.pins.append(_ForeignPin(pinned, _markers_of(package), minors=_minors_with_wheels(package)))


def _markers_of(package: dict[str, Any]) -> tuple[str, ...]:
    markers = package.get("resolution-markers") or package.get("marker") or package.get("markers") or ()
    if isinstance(markers, str):
        markers = [markers]
    elif isinstance(markers, dict):  # Poetry may give one for each group.
        markers = markers.values()
    # A marker about extras says nothing of the machine.
    return tuple(marker for marker in markers if "extra" not in marker)


def _minors_with_wheels(package: dict[str, Any]) -> frozenset[int]:
    files = str([list(file.values()) for file in package.get("wheels") or package.get("files") or ()])
    if re.search(r"-(abi3|none)-", files):
        return frozenset()
    return frozenset(map(int, re.findall(r"-cp3(\d+)-", files)))


def _pixi_pins(data: Any, environment: str) -> Iterator[_ForeignPin]:
    subdirs = {entry["name"]: entry.get("subdir", entry["name"]) for entry in data.get("platforms", ())}
    described = {entry.get("conda") or entry.get("pypi") or entry.get("url"): entry for entry in data["packages"]}
    for name, entries in data["environments"].get(environment, {}).get("packages", {}).items():
        platform = subdirs.get(name, name)
        for entry in entries if platform in PLATFORMS else ():
            url = entry.get("conda") or entry.get("pypi") or ""
            details = described.get(url, {})
            if parts := re.fullmatch(r"(.+)-([^-]+)-[^-]+\.(conda|tar\.bz2)", file_name(url)):
                needs = {text.partition(" ")[0]: text.partition(" ")[2] for text in details.get("depends") or ()}
                yield _ForeignPin(
                    LockedPackage(parts[1], parts[2], "conda", url, None, dependencies=needs), platform=platform
                )
            elif "pypi" in entry and url.startswith("http"):
                yield _ForeignPin(_wheel(details["name"], details["version"]), platform=platform)
