"""Compares two locks: their packages, variables, settings, build requirements and learnt rules."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal
from urllib.parse import urlsplit

from packaging.version import InvalidVersion, Version

from lockgen.base.locations import GitSource
from lockgen.base.secrets import without_credentials
from lockgen.base.variables import Expanded
from lockgen.lock.graph import Ancestry
from lockgen.lock.model import Lock, LockedPackage, LockedTarget

if TYPE_CHECKING:
    from lockgen.spec.rules.model import Rule

Kind = Literal["added", "removed", "upgraded", "downgraded", "changed source", "rebuilt", "regrouped"]
# A risk is a change that a reviewer should check:
#   downgrade: the version went down.
#   hash: the file kept its name but has other contents.
#   origin: the file comes from another host than before, or from one that the old lock did not use.
#   build: a ready-made package is now built from source, which runs its code at install time.
Risk = Literal["downgrade", "hash", "origin", "build"]
SettingKind = Literal["variables", "settings", "build_requirements"]

_READY_MADE = ("conda", "wheel")


@dataclass(frozen=True)
class Pin:
    """The state of a package in one of the two locks."""

    version: str
    # One of conda, recipe, wheel, sdist, git and path.
    source: str
    # The channel, host, repository or folder that the package comes from.
    origin: str
    # The text that tells two files of one version apart: a build string, a wheel's tags or a commit.
    build: str
    sha256: str | None
    groups: tuple[str, ...]


@dataclass(frozen=True)
class PackageChange:
    """A change of one package on one target. If both version and source changed, `kind` is about the version."""

    target: str
    name: str
    kind: Kind
    old: Pin | None
    new: Pin | None
    # Whether the spec itself names the package.
    in_spec: bool = False
    risks: tuple[Risk, ...] = ()
    # For an added package: the packages and rules that require it, and the spec's entries that lead to it.
    needed_by: tuple[str, ...] = ()
    entries: tuple[str, ...] = ()

    @property
    def flags(self) -> tuple[str, ...]:
        """Return the JSON output's `flags`. Unlike `risks`, they include every move between conda and an index."""
        applies = {
            "downgrade": "downgrade" in self.risks,
            "source": bool(self.old and self.new and _has_moved(self.old, self.new)),
            "hash": "hash" in self.risks,
        }
        return tuple(flag for flag in applies if applies[flag])


@dataclass(frozen=True)
class SettingChange:
    """A change in a target's variable, setting or build requirement. None means that it is absent."""

    target: str
    kind: SettingKind
    name: str
    old: str | None
    new: str | None


@dataclass(frozen=True)
class RuleChange:
    """A learnt rule that was added, removed or changed. `rule` is the new rule, unless the rule was removed."""

    kind: Literal["added", "removed", "changed"]
    rule: Rule
    # The earlier form of a changed rule.
    former: Rule | None = None


def targets_in(lock: Lock | None) -> dict[str, LockedTarget]:
    """Return every target of a lock by name, including those on platforms that lockgen does not support."""
    return {locked.target.name: locked for locked in (*lock.targets, *lock.other_targets)} if lock else {}


def changes(old: Lock | None, new: Lock, *, for_review: bool = False) -> list[PackageChange]:
    """Return the changed packages by target and name. A move between conda and an index is one change.

    A lock that is up `for_review` may have been edited by anyone, so an origin that the old lock did not use is a risk.
    After a solve it is not, since the solve took every file from the spec's own sources.
    """
    old_targets, new_targets = _with_provided_names(old), _with_provided_names(new)
    known_origins: set[str] = set()
    for locked in old_targets.values() if for_review else ():
        known_origins.update(_pin(package).origin for package in locked.packages)
    found = []
    for name in old_targets.keys() | new_targets.keys():
        for change in _changes_on_target(name, old_targets.get(name), new_targets.get(name)):
            found.append(replace(change, risks=tuple(_risks(change, known_origins))))
    return sorted(found, key=lambda change: (change.target, change.name, change.kind))


def setting_changes(old: Lock | None, new: Lock) -> list[SettingChange]:
    """Return the changes in each target's variables, settings and build requirements."""
    old_targets, found = targets_in(old), []
    for target, locked in sorted(targets_in(new).items()):
        before, after = _settings(old_targets.get(target)), _settings(locked)
        # Another tool's lock records no settings, and those of a new target are not worth listing.
        # Variables and build requirements are always listed, because they decide what code runs.
        compares_settings = old is not None and old.by_lockgen and new.by_lockgen and target in old_targets
        for key in sorted({*before, *after}):
            kind, name = key
            if before.get(key) != after.get(key) and (compares_settings or kind != "settings"):
                found.append(SettingChange(target, kind, name, before.get(key), after.get(key)))
    return found


def rule_changes(old: Sequence[Rule], new: Sequence[Rule]) -> list[RuleChange]:
    """Return the rules that were added, removed, or changed in what they do."""
    before, after = {rule.id: rule for rule in old}, {rule.id: rule for rule in new}
    found = []
    for name in sorted({*before, *after}):
        if name not in after:
            found.append(RuleChange("removed", before[name]))
        elif name not in before:
            found.append(RuleChange("added", after[name]))
        elif before[name].digest != after[name].digest:
            found.append(RuleChange("changed", after[name], before[name]))
    return found


def _settings(locked: LockedTarget | None) -> dict[tuple[SettingKind, str], str]:
    found: dict[tuple[SettingKind, str], str] = {}
    if locked is None:
        return found
    for name, value in locked.env.items():
        found["variables", name] = f"expand {value}" if isinstance(value, Expanded) else value
    for key, setting in vars(locked.target).items():
        if key != "name" and setting is not None:
            found["settings", key.replace("_", "-")] = str(setting).lower()
    if locked.cutoff:
        found["settings", "exclude-newer"] = locked.cutoff
    for package in locked.packages:
        for wheel in package.build_requires:
            described = f"{wheel.version} from {_host_or_folder(wheel.url)} sha256:{wheel.sha256[:12]}"
            found["build_requirements", f"{wheel.name}, to build {package.name}"] = described
    return found


def _with_provided_names(lock: Lock | None) -> dict[str, LockedTarget]:
    if lock is None:
        return {}
    return {
        name: replace(locked, packages=tuple(lock.packages_of(locked))) for name, locked in targets_in(lock).items()
    }


def _changes_on_target(target: str, old: LockedTarget | None, new: LockedTarget | None) -> Iterator[PackageChange]:
    old_ancestry, new_ancestry = Ancestry(old), Ancestry(new)
    for name, was, now in _paired_packages(old.packages if old else (), new.packages if new else ()):
        if was and now:
            switched = was.manager != now.manager
            # A distribution may have another version than the conda package that provides it.
            before = _pin(was, was.distributions[name] if switched else None)
            after = _pin(now, now.distributions[name] if switched else None)
            kind = _kind(before, after, conda=was.manager == now.manager == "conda")
            if kind:
                yield PackageChange(target, name, kind, before, after, new_ancestry.is_entry(now))
        elif now:
            needed_by, entries = new_ancestry.dependents(now), new_ancestry.entries_behind(now)
            yield PackageChange(
                target, name, "added", None, _pin(now), new_ancestry.is_entry(now), (), needed_by, entries
            )
        elif was:
            yield PackageChange(target, name, "removed", _pin(was), None, old_ancestry.is_entry(was))


def _paired_packages(
    old: Sequence[LockedPackage], new: Sequence[LockedPackage]
) -> Iterator[tuple[str, LockedPackage | None, LockedPackage | None]]:
    """Yield each name with its old and its new package, leaving out packages that are the same in both locks."""
    old_providers, new_providers = _providers(old), _providers(new)
    switched = set()
    for name in old_providers.keys() & new_providers.keys():
        was, now = old_providers[name], new_providers[name]
        if was.manager != now.manager:
            switched |= {(was.manager, was.name), (now.manager, now.name)}
            yield name, was, now
    before = {(package.manager, package.name): package for package in old}
    after = {(package.manager, package.name): package for package in new}
    for key in before.keys() | after.keys():
        is_in_both = key in before and key in after
        if before.get(key) != after.get(key) and (is_in_both or key not in switched):
            yield key[1], before.get(key), after.get(key)


def _providers(packages: Sequence[LockedPackage]) -> dict[str, LockedPackage]:
    providers: dict[str, LockedPackage] = {}
    for package in packages:
        providers.update(dict.fromkeys(package.distributions, package))
    return providers


def _risks(change: PackageChange, known_origins: set[str]) -> Iterator[Risk]:
    old, new = change.old, change.new
    if new is None:
        return
    if change.kind == "downgraded":
        yield "downgrade"
    has_same_name = old and (old.version, old.build) == (new.version, new.build)
    if change.kind == "rebuilt" and has_same_name and new.source in ("conda", "wheel", "sdist"):
        yield "hash"
    # A move between a channel and an index that were both in use is routine. A move between two indexes is not.
    is_same_ecosystem = old and (old.source in ("conda", "recipe")) == (new.source in ("conda", "recipe"))
    has_left_its_origin = old and is_same_ecosystem and old.origin != new.origin
    if has_left_its_origin or (known_origins and new.origin not in known_origins):
        yield "origin"
    if old and old.source in _READY_MADE and new.source not in _READY_MADE:
        yield "build"


def _pin(package: LockedPackage, version: str | None = None) -> Pin:
    url = without_credentials(package.url)
    if package.kind == "git":
        origin, build, _ = GitSource.parse(url)
    elif package.kind in ("path", "recipe"):
        origin, build = url.rpartition("/")[0] if url.endswith(".conda") else url, ""
    elif package.kind == "conda":
        origin, build = url.rsplit("/", 2)[0], package.build
    else:
        origin, build = _host_or_folder(url), package.wheel_tag
    groups = tuple(sorted(package.categories))
    return Pin(version or package.version, package.kind, origin, build, package.sha256, groups)


def _host_or_folder(location: str) -> str:
    """Return a wheel's origin. An index spreads its files over many folders, so only the host counts."""
    return urlsplit(without_credentials(location)).netloc or location.rpartition("/")[0]


def _has_moved(old: Pin, new: Pin) -> bool:
    return (old.source, old.origin) != (new.source, new.origin)


def _kind(old: Pin, new: Pin, *, conda: bool) -> Kind | None:
    direction = _compare_versions(old.version, new.version, conda=conda)
    if direction:
        return "upgraded" if direction > 0 else "downgraded"
    if _has_moved(old, new):
        return "changed source"
    if (old.version, old.build) != (new.version, new.build) or (old.sha256 and new.sha256 and old.sha256 != new.sha256):
        return "rebuilt"
    return "regrouped" if old.groups != new.groups else None


def _compare_versions(old: str, new: str, *, conda: bool) -> int:
    """Return 1 for an upgrade, -1 for a downgrade and else 0. conda orders versions, such as 2024a, in its own way."""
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
