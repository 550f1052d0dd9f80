"""What differs between two locks: packages, variables, targets' settings and build requirements."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal
from urllib.parse import urlsplit

from packaging.version import InvalidVersion, Version

from lockgen.base.locations import GitSource, is_url, without_credentials
from lockgen.base.variables import Expanded
from lockgen.lock.model import Lock, LockedPackage, LockedTarget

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
    names = {*targets_in(old), *targets_in(new)}
    found = (change for name in names for change in _of_target(name, _packages(old, name), _packages(new, name)))
    return sorted(found, key=lambda change: (change.target, change.name, change.kind))


@dataclass(frozen=True)
class SettingChange:
    """A change in something other than a package. None is its absence."""

    target: str
    kind: Literal["variables", "settings", "build_requirements"]
    name: str
    old: str | None
    new: str | None


def setting_changes(old: Lock | None, new: Lock) -> list[SettingChange]:
    before, found = targets_in(old), []
    # Another tool's lock records no settings.
    both_have_settings = bool(old and old.by_lockgen and new.by_lockgen)
    for target, locked in sorted(targets_in(new).items()):
        was, now = _settings(before.get(target)), _settings(locked)
        for kind, name in sorted({*was, *now}):
            # All of a new target's settings are new, but its variables and build requirements still run.
            if was.get((kind, name)) != now.get((kind, name)) and (
                (both_have_settings and target in before) or kind != "settings"
            ):
                found.append(SettingChange(target, kind, name, was.get((kind, name)), now.get((kind, name))))
    return found


def _settings(locked: LockedTarget | None) -> dict[tuple[Any, str], str]:
    if locked is None:
        return {}
    found = {
        ("variables", name): f"expand {value}" if isinstance(value, Expanded) else value
        for name, value in locked.env.items()
    }
    settings = {key: value for key, value in vars(locked.target).items() if key != "name" and value is not None}
    found.update((("settings", key.replace("_", "-")), str(value).lower()) for key, value in settings.items())
    for package in locked.packages:
        for wheel in package.build_requires:
            origin = urlsplit(without_credentials(wheel.url)).netloc or wheel.url.rpartition("/")[0]
            found["build_requirements", f"{wheel.name}, to build {package.name}"] = (
                f"{wheel.version} from {origin} sha256:{wheel.sha256[:12]}"
            )
    return found


def targets_in(lock: Lock | None) -> dict[str, LockedTarget]:
    return {locked.target.name: locked for locked in (*lock.targets, *lock.other_targets)} if lock else {}


def _packages(lock: Lock | None, target: str) -> list[LockedPackage]:
    locked = targets_in(lock).get(target)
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
