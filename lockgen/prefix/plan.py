"""Works out which packages an install keeps, removes and adds, and which files several packages claim."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from lockgen.lock.model import LockedPackage, LockedTarget
from lockgen.prefix.claims import Artifact, key_of, site_packages_of
from lockgen.prefix.installed import Installed
from lockgen.prefix.state import State, identity_of


@dataclass(frozen=True)
class Plan:
    """What an install will do. A package that is replaced or repaired is both outgoing and incoming."""

    kept: tuple[Installed, ...]
    outgoing: tuple[Installed, ...]
    incoming: tuple[LockedPackage, ...]

    @property
    def changes_packages(self) -> bool:
        return bool(self.incoming or self.outgoing)


@dataclass(frozen=True)
class Clash:
    """Files that several packages claim, with different contents."""

    packages: tuple[str, ...]
    files: tuple[str, ...]


def plan_changes(
    locked: LockedTarget, present: Sequence[Installed], state: State, edited: Collection[str], *, reusable: bool
) -> Plan:
    """Plan to keep each package that is locked, whole and not `edited`. Nothing is `reusable` in a moved prefix."""
    wanted = {key_of(package): package for package in locked.packages}
    site = site_packages_of(locked)

    def can_stay(installed: Installed) -> bool:
        if installed.key not in wanted or installed.key in edited or installed.site not in (None, site):
            return False
        identity = identity_of(wanted[installed.key])
        if installed.manager == "conda" and identity not in installed.hashes:
            return False
        receipt = state.receipts.get(installed.key)
        if receipt is None:
            # Another tool installed it. conda records the hash of what it installs, and pip does not.
            return installed.manager == "conda" and None not in installed.sizes.values()
        is_same_package = (receipt.identity, receipt.record) == (identity, installed.record)
        return is_same_package and receipt.signature == installed.signature

    return _plan_keeping([installed for installed in present if reusable and can_stay(installed)], locked, present)


def reinstall_overlapping(plan: Plan, locked: LockedTarget, changing_paths: Iterable[str]) -> Plan:
    """Extend a plan to reinstall each package that has one of `changing_paths`, or a file of an outgoing package.

    Otherwise the file that they share would be lost or wrong.
    """
    paths = set(changing_paths).union(*(installed.files for installed in plan.outgoing))
    kept = list(plan.kept)
    while True:
        overlapping = [installed for installed in kept if not paths.isdisjoint(installed.files)]
        if not overlapping:
            return _plan_keeping(kept, locked, [*plan.kept, *plan.outgoing])
        kept = [installed for installed in kept if paths.isdisjoint(installed.files)]
        paths.update(*(installed.files for installed in overlapping))


def _plan_keeping(kept: Collection[Installed], locked: LockedTarget, present: Sequence[Installed]) -> Plan:
    kept_keys = {installed.key for installed in kept}
    kept_records = {installed.record for installed in kept}
    return Plan(
        tuple(kept),
        outgoing=tuple(installed for installed in present if installed.record not in kept_records),
        incoming=tuple(package for package in locked.packages if key_of(package) not in kept_keys),
    )


def shared_files(artifacts: Iterable[Artifact]) -> dict[str, list[Artifact]]:
    """Return each path that several of the packages claim, with those packages in their order."""
    first_claimant: dict[str, Artifact] = {}
    shared: dict[str, list[Artifact]] = {}
    for artifact in artifacts:
        for path in artifact.claims:
            first = first_claimant.setdefault(path, artifact)
            if first is not artifact:
                shared.setdefault(path, [first]).append(artifact)
    return shared


def contents_differ(path: str, claimants: Iterable[Artifact]) -> bool:
    """Tell whether the packages may put different contents at this path."""
    contents = {claimant.claims[path].content for claimant in claimants}
    return None in contents or len(contents) > 1


def find_clashes(shared: Mapping[str, list[Artifact]]) -> list[Clash]:
    """Group the shared files whose contents differ by the packages that claim them. Bytecode is left out."""
    files: dict[tuple[str, ...], list[str]] = {}
    for path, claimants in sorted(shared.items()):
        if contents_differ(path, claimants) and not path.endswith(".pyc"):
            packages = [claimant.package for claimant in claimants]
            labels = tuple(f"{package.name} {package.version} ({package.kind})" for package in packages)
            files.setdefault(labels, []).append(path)
    return [Clash(labels, tuple(paths)) for labels, paths in files.items()]
