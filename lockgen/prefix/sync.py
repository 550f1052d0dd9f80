"""Making a prefix hold exactly a locked target.

First every new file is fetched and checked. Then the state file is rewritten to say which paths are in doubt,
the prefix is changed, and the state file is rewritten to say that it is complete. After a kill in between,
the next run deletes the paths in doubt and installs their packages again.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Sequence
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
from lockgen.prefix.inventory import take_inventory, wrong_files
from lockgen.prefix.plan import Clash, Plan, clashes, difference, shared_files, with_sharers
from lockgen.prefix.removal import remove_files, scraps_left_in
from lockgen.prefix.state import STATE_FILE, Receipt, State, fingerprint_of, identity_of, read_state, write_state
from lockgen.prefix.wheel_layer import WheelLayer


@dataclass(frozen=True)
class Changes:
    """A package that was replaced or repaired is both removed and added."""

    added: tuple[LockedPackage, ...] = ()
    removed: tuple[Installed, ...] = ()
    clashes: tuple[Clash, ...] = ()
    # False if the prefix was already right.
    written: bool = False


@dataclass(frozen=True)
class Policy:
    """How far an install goes."""

    # Hash the files that are there, and do not go by their sizes alone.
    hashing: bool = False
    # Remove only what lockgen installed.
    sparing: bool = False
    # Given what would go from an environment that lockgen did not make. It may raise to stop the install.
    confirm: Callable[[Sequence[Installed]], None] = lambda doomed: None


def foreseen_changes(prefix: Path, locked: LockedTarget, policy: Policy) -> Changes:
    """What `update_prefix` would do, as far as can be told without fetching or writing anything."""
    prefix = prefix.resolve()
    guard.require_usable(prefix)
    state = read_state(prefix)
    plan = with_sharers(
        _plan(locked, prefix, state, State(str(prefix)), policy, _altered(prefix, policy)), locked, state.pending
    )
    return Changes(plan.incoming, plan.outgoing, written=bool(plan.incoming or plan.outgoing))


def update_prefix(prefix: Path, artifacts: Artifacts, groups: Collection[str] | None, policy: Policy) -> Changes:
    """Install the target that `artifacts` is for. `groups` is only recorded, so that `run` can choose the same."""
    locked, foreign, progress = artifacts.locked, artifacts.foreign, artifacts.progress
    prefix = prefix.resolve()
    guard.require_usable(prefix)
    chosen = None if groups is None else tuple(sorted(set(groups)))
    goal = State(str(prefix), locked.target.name, chosen, foreign, fingerprint_of(locked))
    altered = _altered(prefix, policy)
    if _is_settled(locked, prefix, goal, policy, altered):
        return Changes()
    guard.require_changeable(prefix)
    if not guard.is_environment(prefix):
        guard.require_relocatable(
            prefix, artifacts.prepare(locked.packages)
        )  # So that a failure leaves no folder behind.
    is_adopted = guard.is_environment(prefix) and not (prefix / STATE_FILE).exists()
    if is_adopted and (outgoing := _plan(locked, prefix, State(), goal, policy, altered).outgoing):
        policy.confirm(outgoing)
    with guard.exclusive(prefix, progress) as lock:
        before = read_state(prefix)
        plan = _plan(locked, prefix, before, goal, policy, altered)
        claimed = (path for artifact in artifacts.prepare(plan.incoming) for path in artifact.claims)
        plan = with_sharers(plan, locked, [*before.pending, *claimed])
        incoming = artifacts.prepare(plan.incoming)
        guard.require_relocatable(prefix, incoming)
        shared = shared_files(incoming)

        doomed = set(before.pending).union(scraps_left_in(prefix), *(installed.files for installed in plan.outgoing))
        kept = {
            installed.key: before.receipts[installed.key] for installed in plan.kept if installed.key in before.receipts
        }
        pending = tuple(doomed.union(*(artifact.claims for artifact in incoming), _set_aside(shared)))
        write_state(prefix, replace(goal, fingerprint=None, receipts=kept, pending=pending))
        _mark_as_environment(prefix)
        if is_adopted:
            _add_to_history(prefix, plan)
        remove_files(prefix, doomed)
        conda = [artifact for artifact in incoming if artifact.package.manager == "conda"]
        link(conda, prefix, locked.target.platform, artifacts.folder, foreign=foreign, progress=progress)
        if wheels := [artifact for artifact in incoming if artifact.package.manager == "pip"]:
            WheelLayer(locked, prefix, shared, foreign=foreign, lock=lock).install(wheels, progress)
        activation.write_scripts(prefix, locked.env)
        write_state(prefix, replace(goal, receipts=_receipts(locked, prefix, kept, wheels)))
    written = bool(plan.incoming or plan.outgoing) or before.fingerprint != goal.fingerprint
    return Changes(plan.incoming, plan.outgoing, tuple(clashes(shared)), written)


def _is_settled(locked: LockedTarget, prefix: Path, goal: State, policy: Policy, altered: Collection[str]) -> bool:
    """Needs no lock and writes nothing, so that it works on a prefix that is read-only."""
    state = read_state(prefix)
    if replace(state, receipts={}) != goal or not activation.has_scripts(prefix, locked.env):
        return False
    plan = _plan(locked, prefix, state, goal, policy, altered)
    return not plan.incoming and not plan.outgoing


def _plan(
    locked: LockedTarget, prefix: Path, state: State, goal: State, policy: Policy, altered: Collection[str]
) -> Plan:
    reusable = state.prefix in ("", goal.prefix) and state.foreign == goal.foreign
    present = read_installed(prefix, [receipt.record for receipt in state.receipts.values()])
    if policy.sparing:
        known = {*state.receipts, *map(key_of, locked.packages)}
        present = [installed for installed in present if installed.key in known or installed.record in state.pending]
    return difference(locked, present, state, altered, reusable=reusable)


def _altered(prefix: Path, policy: Policy) -> set[str]:
    # Receipts show a change of size, and unlike a package's own records they are never wrong from the start.
    found = wrong_files(take_inventory(prefix), same_size=True) if policy.hashing else ()
    return {f"{package.manager}:{package.name}" for package, _ in found}


def _add_to_history(prefix: Path, plan: Plan) -> None:
    """In conda's format, so that `conda list --revisions` shows it. Wheels can only be comments there."""
    lines = [f"==> {time.strftime('%Y-%m-%d %H:%M:%S')} <==", "# cmd: lockgen install"]
    for gone in plan.outgoing:
        lines.append(
            f"-{Path(gone.record).stem}" if gone.manager == "conda" else f"# removed {gone.name} {gone.version}"
        )
    lines += (f"+{new.name}-{new.version}-{new.build}" for new in plan.incoming if new.manager == "conda")
    with (prefix / "conda-meta/history").open("a", encoding="utf-8") as history:
        history.writelines(f"{line}\n" for line in lines)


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
