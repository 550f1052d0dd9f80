"""The difference between a prefix and a locked target, and the files that two packages claim."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from lockgen.lock.model import LockedPackage, LockedTarget
from lockgen.prefix.claims import Artifact, key_of, site_packages_of
from lockgen.prefix.installed import Installed
from lockgen.prefix.state import State, identity_of


@dataclass(frozen=True)
class Plan:
    kept: tuple[Installed, ...]
    outgoing: tuple[Installed, ...]
    incoming: tuple[LockedPackage, ...]


@dataclass(frozen=True)
class Clash:
    """Files that several packages claim, with different contents."""

    packages: tuple[str, ...]
    files: tuple[str, ...]


def difference(locked: LockedTarget, present: Sequence[Installed], state: State, *, reusable: bool) -> Plan:
    """Keep what is locked and whole. Nothing is `reusable` in a prefix that has moved."""
    wanted = {key_of(each): each for each in locked.packages}
    site = site_packages_of(locked)

    def is_good(installed: Installed) -> bool:
        if installed.key not in wanted or installed.site not in (None, site):
            return False
        identity = identity_of(wanted[installed.key])
        if installed.manager == "conda" and identity not in installed.hashes:
            return False
        if receipt := state.receipts.get(installed.key):
            return (receipt.identity, receipt.record, receipt.signature) == (
                identity,
                installed.record,
                installed.signature,
            )
        # conda records the hash of what it installs, and pip does not.
        return installed.manager == "conda" and None not in installed.sizes.values()

    return _keeping([each for each in present if reusable and is_good(each)], locked, present)


def with_sharers(plan: Plan, locked: LockedTarget, disturbed: Iterable[str]) -> Plan:
    """Also redo each package that shares a file with one that goes or comes, or the file would be lost or wrong."""
    paths = set(disturbed).union(*(each.files for each in plan.outgoing))
    kept = list(plan.kept)
    while sharers := [each for each in kept if not paths.isdisjoint(each.files)]:
        kept = [each for each in kept if paths.isdisjoint(each.files)]
        paths.update(*(each.files for each in sharers))
    return _keeping(kept, locked, [*plan.kept, *plan.outgoing])


def _keeping(kept: Collection[Installed], locked: LockedTarget, present: Sequence[Installed]) -> Plan:
    keys, records = {each.key for each in kept}, {each.record for each in kept}
    return Plan(
        tuple(kept),
        tuple(each for each in present if each.record not in records),
        tuple(each for each in locked.packages if key_of(each) not in keys),
    )


def shared_files(artifacts: Iterable[Artifact]) -> dict[str, list[Artifact]]:
    first: dict[str, Artifact] = {}
    shared: dict[str, list[Artifact]] = {}
    for artifact in artifacts:
        for path in artifact.claims:
            if (earlier := first.setdefault(path, artifact)) is not artifact:
                shared.setdefault(path, [earlier]).append(artifact)
    return shared


def differs(path: str, claimants: Iterable[Artifact]) -> bool:
    contents = {each.claims[path].content for each in claimants}
    return None in contents or len(contents) > 1


def clashes(shared: dict[str, list[Artifact]]) -> list[Clash]:
    files: dict[tuple[str, ...], list[str]] = {}
    for path, claimants in sorted(shared.items()):
        if differs(path, claimants) and not path.endswith(".pyc"):
            packages = (each.package for each in claimants)
            files.setdefault(tuple(f"{each.name} {each.version} ({each.kind})" for each in packages), []).append(path)
    return [Clash(packages, tuple(paths)) for packages, paths in files.items()]
