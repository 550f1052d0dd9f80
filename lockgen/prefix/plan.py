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


def difference(
    locked: LockedTarget, present: Sequence[Installed], state: State, altered: Collection[str], *, reusable: bool
) -> Plan:
    """Keep what is locked, whole and not `altered`. Nothing is `reusable` in a prefix that has moved."""
    wanted = {key_of(package): package for package in locked.packages}
    site = site_packages_of(locked)

    def is_good(installed: Installed) -> bool:
        if installed.key not in wanted or installed.key in altered or installed.site not in (None, site):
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

    return _keeping([installed for installed in present if reusable and is_good(installed)], locked, present)


def with_sharers(plan: Plan, locked: LockedTarget, disturbed: Iterable[str]) -> Plan:
    """Also redo each package that shares a file with one that goes or comes, or the file would be lost or wrong."""
    paths = set(disturbed).union(*(installed.files for installed in plan.outgoing))
    kept = list(plan.kept)
    while sharers := [installed for installed in kept if not paths.isdisjoint(installed.files)]:
        kept = [installed for installed in kept if paths.isdisjoint(installed.files)]
        paths.update(*(installed.files for installed in sharers))
    return _keeping(kept, locked, [*plan.kept, *plan.outgoing])


def _keeping(kept: Collection[Installed], locked: LockedTarget, present: Sequence[Installed]) -> Plan:
    keys, records = {installed.key for installed in kept}, {installed.record for installed in kept}
    return Plan(
        tuple(kept),
        tuple(installed for installed in present if installed.record not in records),
        tuple(package for package in locked.packages if key_of(package) not in keys),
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
    contents = {claimant.claims[path].content for claimant in claimants}
    return None in contents or len(contents) > 1


def clashes(shared: dict[str, list[Artifact]]) -> list[Clash]:
    files: dict[tuple[str, ...], list[str]] = {}
    for path, claimants in sorted(shared.items()):
        if differs(path, claimants) and not path.endswith(".pyc"):
            packages = (claimant.package for claimant in claimants)
            files.setdefault(
                tuple(f"{package.name} {package.version} ({package.kind})" for package in packages), []
            ).append(path)
    return [Clash(packages, tuple(paths)) for packages, paths in files.items()]
