"""Making a prefix hold exactly a locked target.

First every new file is fetched and checked. Then the state file is rewritten to say which paths are in doubt,
the prefix is changed, and the state file is rewritten to say that it is complete. After a kill in between,
the next run deletes the paths in doubt and installs their packages again.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from lockgen.base.errors import CheckError, Problem
from lockgen.base.files import write_atomically
from lockgen.lock.model import LockedPackage, LockedTarget
from lockgen.prefix import activation, guard
from lockgen.prefix.artifacts import Artifacts
from lockgen.prefix.claims import Artifact, key_of, site_packages_of
from lockgen.prefix.conda_packages import link
from lockgen.prefix.installed import Installed, read_installed
from lockgen.prefix.plan import Clash, Plan, clashes, difference, shared_files, with_sharers
from lockgen.prefix.removal import remove_files, scraps_left_in
from lockgen.prefix.state import Receipt, State, fingerprint_of, identity_of, read_state, write_state
from lockgen.prefix.wheel_layer import WheelLayer


@dataclass(frozen=True)
class Changes:
    """A package that was replaced or repaired is both removed and added."""

    added: tuple[LockedPackage, ...] = ()
    removed: tuple[Installed, ...] = ()
    clashes: tuple[Clash, ...] = ()
    # False if the prefix was already right.
    written: bool = False


def update_prefix(prefix: Path, artifacts: Artifacts, groups: Collection[str] | None = None) -> Changes:
    """Install the target that `artifacts` is for. `groups` is only recorded, so that `run` can choose the same."""
    locked, foreign, progress = artifacts.locked, artifacts.foreign, artifacts.progress
    prefix = prefix.resolve()
    guard.require_usable(prefix)
    chosen = None if groups is None else tuple(sorted(set(groups)))
    goal = State(str(prefix), locked.target.name, chosen, foreign, fingerprint_of(locked))
    if _is_settled(locked, prefix, goal):
        return Changes()
    guard.require_changeable(prefix)
    if not guard.is_environment(prefix):
        artifacts.prepare(locked.packages)  # So that a failure leaves no folder behind.
    with guard.exclusive(prefix, progress) as lock:
        before = read_state(prefix)
        plan = _plan(locked, prefix, before, goal)
        claimed = (path for artifact in artifacts.prepare(plan.incoming) for path in artifact.claims)
        plan = with_sharers(plan, locked, [*before.pending, *claimed])
        incoming = artifacts.prepare(plan.incoming)
        shared = shared_files(incoming)

        doomed = set(before.pending).union(scraps_left_in(prefix), *(installed.files for installed in plan.outgoing))
        kept = {
            installed.key: before.receipts[installed.key] for installed in plan.kept if installed.key in before.receipts
        }
        pending = tuple(doomed.union(*(artifact.claims for artifact in incoming), _set_aside(shared)))
        write_state(prefix, replace(goal, fingerprint=None, receipts=kept, pending=pending))
        _mark_as_environment(prefix)
        remove_files(prefix, doomed)
        conda = [artifact for artifact in incoming if artifact.package.manager == "conda"]
        link(conda, prefix, locked.target.platform, artifacts.folder, foreign=foreign, progress=progress)
        if wheels := [artifact for artifact in incoming if artifact.package.manager == "pip"]:
            WheelLayer(locked, prefix, shared, foreign=foreign, lock=lock).install(wheels, progress)
        activation.write_scripts(prefix, locked.env)
        write_state(prefix, replace(goal, receipts=_receipts(locked, prefix, kept, wheels)))
    written = bool(plan.incoming or plan.outgoing) or before.fingerprint != goal.fingerprint
    return Changes(plan.incoming, plan.outgoing, tuple(clashes(shared)), written)


def _is_settled(locked: LockedTarget, prefix: Path, goal: State) -> bool:
    """Needs no lock and writes nothing, so that it works on a prefix that is read-only."""
    state = read_state(prefix)
    if replace(state, receipts={}) != goal or not activation.has_scripts(prefix, locked.env):
        return False
    plan = _plan(locked, prefix, state, goal)
    return not plan.incoming and not plan.outgoing


def _plan(locked: LockedTarget, prefix: Path, state: State, goal: State) -> Plan:
    reusable = state.prefix in ("", goal.prefix) and state.foreign == goal.foreign
    present = read_installed(prefix, [receipt.record for receipt in state.receipts.values()])
    return difference(locked, present, state, reusable=reusable)


def _set_aside(shared: dict[str, list[Artifact]]) -> list[str]:
    """Where rattler keeps the losers' copies of a file that several conda packages claim."""
    return [
        f"__clobbers__/{claimant.package.name}/{path}" for path, claimants in shared.items() for claimant in claimants
    ]


def _mark_as_environment(prefix: Path) -> None:
    markers = {prefix / ".gitignore": b"*\n", prefix / "conda-meta/history": b""}
    write_atomically({path: text for path, text in markers.items() if not path.exists()}, durable=False)


def _receipts(
    locked: LockedTarget, prefix: Path, kept: dict[str, Receipt], wheels: Sequence[Artifact]
) -> dict[str, Receipt]:
    records = {key: receipt.record for key, receipt in kept.items()}
    records.update((key_of(wheel.package), _dist_info(wheel, site_packages_of(locked))) for wheel in wheels)
    found = {installed.record: installed for installed in read_installed(prefix, records.values())}
    records.update((installed.key, installed.record) for installed in found.values() if installed.manager == "conda")
    receipts = {}
    for package in locked.packages:
        installed = found.get(records.get(key_of(package), ""))
        if installed is None:
            raise CheckError([Problem(f"{package.name} {package.version} is not in {prefix} after it was installed")])
        receipts[key_of(package)] = Receipt(identity_of(package), installed.record, installed.signature)
    return receipts


def _dist_info(wheel: Artifact, site: str | None) -> str:
    folders = (path.removesuffix("/RECORD") for path in wheel.claims if path.endswith(".dist-info/RECORD"))
    return next(folder for folder in folders if folder.rpartition("/")[0] == site)
