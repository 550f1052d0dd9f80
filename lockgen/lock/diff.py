"""What differs between two locks, package by package."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal
from urllib.parse import urlsplit

from packaging.version import InvalidVersion, Version

from lockgen.base.locations import GitSource, is_url, without_credentials
from lockgen.lock.model import Lock, LockedPackage

Kind = Literal["added", "removed", "upgraded", "downgraded", "changed source", "rebuilt", "regrouped"]


@dataclass(frozen=True)
class Pin:
    """A package as one lock has it."""

    version: str
    # conda, recipe, wheel, sdist, git or path.
    source: str
    # The channel, host, repository or folder.
    origin: str
    # What tells two files of one version apart: a build string, a wheel's tags or a commit.
    build: str
    sha256: str | None
    groups: tuple[str, ...]


@dataclass(frozen=True)
class Change:
    """A new version decides `kind`. If the source changed as well, `flags` says so."""

    target: str
    name: str
    kind: Kind
    old: Pin | None
    new: Pin | None

    @property
    def flags(self) -> tuple[str, ...]:
        """What a reviewer should look at twice."""
        old, new = self.old, self.new
        if not (old and new):
            return ()
        same_name = (old.version, old.build) == (new.version, new.build)
        found = {
            "downgrade": self.kind == "downgraded",
            "source": _moved(old, new),
            "hash": self.kind == "rebuilt" and same_name and new.source in ("conda", "wheel", "sdist"),
        }
        return tuple(flag for flag, applies in found.items() if applies)


def changes(old: Lock | None, new: Lock) -> list[Change]:
    """By target and name. A distribution that moves between conda and an index is one change."""
    names = {locked.target.name for lock in (old, new) if lock for locked in lock.targets}
    found = (change for name in names for change in _of_target(name, _packages(old, name), _packages(new, name)))
    return sorted(found, key=lambda change: (change.target, change.name, change.kind))


def _packages(lock: Lock | None, target: str) -> list[LockedPackage]:
    locked = lock.target(target) if lock else None
    return lock.packages_of(locked) if lock and locked else []


def _of_target(target: str, old: list[LockedPackage], new: list[LockedPackage]) -> Iterator[Change]:
    before, after = ({(package.manager, package.name): package for package in side} for side in (old, new))
    provided, provides = ({name: package for package in side for name in package.distributions} for side in (old, new))
    switched = set()
    for name in provided.keys() & provides.keys():
        was, now = provided[name], provides[name]
        if was.manager != now.manager:
            switched |= {(was.manager, was.name), (now.manager, now.name)}
            pins = _pin(was, was.distributions[name]), _pin(now, now.distributions[name])
            yield Change(target, name, _kind(*pins, conda=False) or "changed source", *pins)
    for key in before.keys() | after.keys():
        manager, name = key
        if key in before and key in after:
            pins = _pin(before[key]), _pin(after[key])
            if kind := _kind(*pins, conda=manager == "conda"):
                yield Change(target, name, kind, *pins)
        elif key in switched:
            continue
        elif key in after:
            yield Change(target, name, "added", None, _pin(after[key]))
        else:
            yield Change(target, name, "removed", _pin(before[key]), None)


def _pin(package: LockedPackage, version: str | None = None) -> Pin:
    url = without_credentials(package.url) if is_url(package.url) else package.url
    build = ""
    if package.kind == "git":
        origin, build, _ = GitSource.parse(url)
    elif package.kind in ("path", "recipe"):
        origin = url.rpartition("/")[0] if url.endswith(".conda") else url
    elif package.kind == "conda":
        origin, build = url.rsplit("/", 2)[0], package.build
    else:
        # An index spreads its files over many folders, so only the host says where they are from.
        origin = urlsplit(url).netloc or url.rpartition("/")[0]
        build = package.file_name.removesuffix(".whl").split("-", 2)[-1] if package.kind == "wheel" else ""
    groups = tuple(sorted(package.categories))
    return Pin(version or package.version, package.kind, origin, build, package.sha256, groups)


def _moved(old: Pin, new: Pin) -> bool:
    return (old.source, old.origin) != (new.source, new.origin)


def _kind(old: Pin, new: Pin, *, conda: bool) -> Kind | None:
    if direction := _direction(old.version, new.version, conda=conda):
        return "upgraded" if direction > 0 else "downgraded"
    if _moved(old, new):
        return "changed source"
    if (old.version, old.build) != (new.version, new.build) or (old.sha256 and new.sha256 and old.sha256 != new.sha256):
        return "rebuilt"
    return "regrouped" if old.groups != new.groups else None


def _direction(old: str, new: str, *, conda: bool) -> int:
    """By the ecosystem's own order: to conda 1.1.1a is before 1.1.1b, and 2024a is a version."""
    if old == new:
        return 0
    if not conda:
        try:
            return (Version(new) > Version(old)) - (Version(new) < Version(old))
        except InvalidVersion:
            pass
    import rattler
    from rattler.exceptions import InvalidVersionError

    try:
        return (rattler.Version(new) > rattler.Version(old)) - (rattler.Version(new) < rattler.Version(old))
    except InvalidVersionError:
        return 0
