"""Makes a prefix hold exactly a locked target.

First every new file is fetched and checked. Then the state file is rewritten to list the paths that will change, the
prefix is changed, and the state file is rewritten to say that it is complete. After a kill in between, the next run
deletes the listed paths and installs their packages again.
"""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from lockgen.base.errors import CheckError
from lockgen.base.files import write_atomically
from lockgen.base.wording import listed
from lockgen.lock.model import LockedPackage, LockedTarget
from lockgen.prefix import activation, bytecode, guard, icloud, preloading
from lockgen.prefix.artifacts import Artifacts
from lockgen.prefix.claims import Artifact, key_of, site_packages_of
from lockgen.prefix.conda_packages import has_post_link_script, link
from lockgen.prefix.installed import Installed, read_conda_packages, read_distribution, read_installed
from lockgen.prefix.inventory import take_inventory, wrong_files
from lockgen.prefix.plan import Clash, Plan, find_clashes, plan_changes, reinstall_overlapping, shared_files
from lockgen.prefix.removal import leftovers_in, remove_files
from lockgen.prefix.state import STATE_FILE, Receipt, State, fingerprint_of, identity_of, read_state, write_state
from lockgen.prefix.use import keeping_users_out
from lockgen.prefix.wheel_layer import WheelLayer


class PrefixInUse(CheckError):
    """An install would take packages from under a running program."""


@dataclass(frozen=True)
class Changes:
    """What an install did. A package that was replaced or repaired is both removed and added."""

    added: tuple[LockedPackage, ...] = ()
    removed: tuple[Installed, ...] = ()
    clashes: tuple[Clash, ...] = ()
    # This is false if the prefix already held the target.
    written: bool = False


@dataclass(frozen=True)
class Policy:
    """The choices in which one command's install differs from another's."""

    # Hash the installed files, to find edits that leave a file's size the same.
    hashing: bool = False
    # Remove only the packages that lockgen installed.
    sparing: bool = False
    # This is asked before packages are taken from another tool's environment, or from one that is in use.
    consents: Callable[[str], bool] = lambda question: False
    # Compile every Python file at the end, even if no package changed.
    compile_bytecode: bool = False


def foreseen_changes(prefix: Path, locked: LockedTarget, policy: Policy) -> Changes:
    """Return what `update_prefix` would do, as far as that can be told without fetching or writing anything."""
    prefix = prefix.resolve()
    guard.require_usable(prefix)
    state = read_state(prefix)
    plan = _Comparison(prefix, locked, policy, foreign=False).plan(state)
    plan = reinstall_overlapping(plan, locked, state.pending)
    return Changes(plan.incoming, plan.outgoing, written=plan.changes_packages)


def update_prefix(prefix: Path, artifacts: Artifacts, groups: Collection[str] | None, policy: Policy) -> Changes:
    """Install the target that `artifacts` is for. `groups` is only recorded, so that `run` can choose the same."""
    prefix, locked = prefix.resolve(), artifacts.locked
    guard.require_usable(prefix)
    sorted_groups = None if groups is None else tuple(sorted(set(groups)))
    goal = State(str(prefix), locked.target.name, sorted_groups, artifacts.foreign, fingerprint_of(locked))
    comparison = _Comparison(prefix, locked, policy, foreign=artifacts.foreign)
    changes = Changes() if _is_up_to_date(comparison, goal) else _install(comparison, artifacts, goal)
    site = site_packages_of(locked)
    if policy.compile_bytecode and site and not artifacts.foreign:
        bytecode.compile_bytecode(prefix, site, artifacts.progress)
    return changes


class _Comparison:
    """Compares a prefix with a locked target. Files are hashed at most once, however often a plan is made."""

    def __init__(self, prefix: Path, locked: LockedTarget, policy: Policy, *, foreign: bool) -> None:
        self.prefix, self.locked, self.policy, self._foreign = prefix, locked, policy, foreign
        # A change of size is left to the receipts, which unlike a package's own records are right to begin with.
        edited = wrong_files(take_inventory(prefix), same_size=True) if policy.hashing else ()
        self._edited = {f"{package.manager}:{package.name}" for package, _ in edited}

    def plan(self, state: State) -> Plan:
        reusable = state.prefix in ("", str(self.prefix)) and state.foreign == self._foreign
        present = read_installed(self.prefix, [receipt.record for receipt in state.receipts.values()])
        if self.policy.sparing:
            ours, pending = {*state.receipts, *map(key_of, self.locked.packages)}, set(state.pending)
            present = [installed for installed in present if installed.key in ours or installed.record in pending]
        return plan_changes(self.locked, present, state, self._edited, reusable=reusable)


def _is_up_to_date(comparison: _Comparison, goal: State) -> bool:
    """Tell whether there is nothing to install. This takes no lock, so that it works on a read-only prefix."""
    prefix, locked = comparison.prefix, comparison.locked
    state = read_state(prefix)
    if replace(state, receipts={}, found=()) != goal or not activation.has_scripts(prefix, locked.env):
        return False
    if not all((prefix / path).exists() for path in preloading.preload_files(locked)):
        return False
    return not comparison.plan(state).changes_packages


def _install(comparison: _Comparison, artifacts: Artifacts, goal: State) -> Changes:
    prefix, locked = comparison.prefix, comparison.locked
    guard.require_changeable(prefix)
    artifacts.use_temporary_cache_if_needed(prefix)
    if not guard.is_environment(prefix):
        # Fetching before the folder is made means that a failure leaves no folder behind.
        guard.require_relocatable(prefix, artifacts.prepare(locked.packages))
    is_another_tools = guard.is_environment(prefix) and not (prefix / STATE_FILE).exists()
    found = read_state(prefix).found
    if is_another_tools:
        found = tuple(installed.key for installed in read_installed(prefix, []))
    # The question comes before anything is written, so that a refusal leaves no trace.
    if found:
        outgoing = [installed for installed in comparison.plan(read_state(prefix)).outgoing if installed.key in found]
        _require_consent(comparison, outgoing, f"lockgen did not make {prefix}", CheckError)
        goal = replace(goal, found=found if comparison.policy.sparing else ())

    with guard.exclusive(prefix, artifacts.progress) as lock, contextlib.ExitStack() as stack:
        before = read_state(prefix)
        plan = comparison.plan(before)
        changing_paths = set(before.pending)
        for artifact in artifacts.prepare(plan.incoming):
            changing_paths.update(artifact.claims)
        plan = reinstall_overlapping(plan, locked, changing_paths)
        incoming = artifacts.prepare(plan.incoming)
        guard.require_relocatable(prefix, incoming)
        if not stack.enter_context(keeping_users_out(prefix)):
            _require_consent(comparison, plan.outgoing, f"a running program uses {prefix}", PrefixInUse)
        shared = shared_files(incoming)

        to_remove = {*before.pending, *leftovers_in(prefix), *icloud.own_sitecustomize(prefix)}
        to_remove.update(preloading.earlier_preload_files(prefix))
        to_remove.update(*(installed.files for installed in plan.outgoing))
        pending = to_remove.union(*(artifact.claims for artifact in incoming), _clobber_paths(shared))
        kept_keys = {installed.key for installed in plan.kept}
        kept_receipts = {key: receipt for key, receipt in before.receipts.items() if key in kept_keys}
        write_state(prefix, replace(goal, fingerprint=None, receipts=kept_receipts, pending=tuple(pending)))

        _mark_as_environment(prefix)
        if is_another_tools:
            _add_to_history(prefix, plan)
        if artifacts.for_trial:
            for installed in plan.outgoing:
                if installed.key in before.receipts:
                    bytecode.save_bytecode(installed, before.receipts[installed.key].identity)
        remove_files(prefix, to_remove)
        _add_packages(prefix, incoming, shared, artifacts, lock)
        activation.write_scripts(prefix, locked.env)
        packages = _packages_after(prefix, locked, plan.kept, incoming)
        icloud.write_sitecustomize(prefix, locked, packages)
        preloading.write_preload_files(prefix, locked)
        write_state(prefix, replace(goal, receipts=_receipts(prefix, locked, packages)))
    written = plan.changes_packages or before.fingerprint != goal.fingerprint
    return Changes(plan.incoming, plan.outgoing, tuple(find_clashes(shared)), written)


def _require_consent(
    comparison: _Comparison, outgoing: Sequence[Installed], reason: str, refusal: type[CheckError]
) -> None:
    if not outgoing:
        return
    question = f"{reason}, and this would remove or replace {listed(f'{old.name} {old.version}' for old in outgoing)}"
    if not comparison.policy.consents(question):
        hint = "nothing was changed; choose another --prefix or --name, or run `lockgen install` with --yes"
        raise refusal(question, hint=hint)


def _add_packages(
    prefix: Path, incoming: Sequence[Artifact], shared: Mapping[str, list[Artifact]], artifacts: Artifacts, lock: int
) -> None:
    locked, foreign, progress = artifacts.locked, artifacts.foreign, artifacts.progress
    conda = [artifact for artifact in incoming if artifact.package.manager == "conda"]
    link(conda, prefix, locked.target.platform, artifacts.folder, foreign=foreign, progress=progress)
    wheels = [artifact for artifact in incoming if artifact.package.manager == "pip"]
    if wheels:
        layer = WheelLayer(
            locked, prefix, shared, foreign=foreign, lock=lock, cache=artifacts.cache, trust_dates=artifacts.for_trial
        )
        layer.install(wheels, progress)
    if artifacts.for_trial:
        for artifact in incoming:
            bytecode.restore_bytecode(prefix, identity_of(artifact.package))


def _add_to_history(prefix: Path, plan: Plan) -> None:
    """Record the change in conda's format, for `conda list --revisions`. Wheels can only be comments there."""
    lines = [f"==> {time.strftime('%Y-%m-%d %H:%M:%S')} <==", "# cmd: lockgen install"]
    for old in plan.outgoing:
        lines.append(f"-{Path(old.record).stem}" if old.manager == "conda" else f"# removed {old.name} {old.version}")
    lines += (f"+{new.name}-{new.version}-{new.build}" for new in plan.incoming if new.manager == "conda")
    with (prefix / "conda-meta/history").open("a", encoding="utf-8") as history:
        history.writelines(f"{line}\n" for line in lines)


def _clobber_paths(shared: Mapping[str, list[Artifact]]) -> list[str]:
    """List the paths at which rattler may keep the other copies of a file that several conda packages claim."""
    paths = []
    for path, claimants in shared.items():
        paths += [f"__clobbers__/{claimant.package.name}/{path}" for claimant in claimants]
    return paths


def _mark_as_environment(prefix: Path) -> None:
    markers = {prefix / ".gitignore": b"*\n", prefix / "conda-meta/history": b""}
    write_atomically({path: text for path, text in markers.items() if not path.exists()}, durable=False)


def _packages_after(
    prefix: Path, locked: LockedTarget, kept: Sequence[Installed], incoming: Sequence[Artifact]
) -> list[Installed]:
    """List the packages in the prefix after an install, reading only the records of those that are new."""
    packages = list(kept)
    wheels = [artifact for artifact in incoming if artifact.package.manager == "pip"]
    # A script, or a wheel that replaces conda's copy of its distribution, may have changed a package that was kept.
    names = {wheel.package.name for wheel in wheels}
    conda = [package for package in locked.packages if package.manager == "conda"]
    if any(map(has_post_link_script, incoming)) or any(names & package.names for package in conda):
        packages = [replace(installed) for installed in kept]  # A copy measures its files again.
    packages += read_conda_packages(prefix, except_records=[installed.record for installed in kept])
    site = site_packages_of(locked)
    for wheel in wheels:
        folders = [path.removesuffix("/RECORD") for path in wheel.claims if path.endswith(".dist-info/RECORD")]
        record = next(folder for folder in folders if folder.rpartition("/")[0] == site)
        if (prefix / record).is_dir():
            packages.append(replace(read_distribution(prefix, record), name=wheel.package.name))
    return packages


def _receipts(prefix: Path, locked: LockedTarget, packages: Sequence[Installed]) -> dict[str, Receipt]:
    by_key = {installed.key: installed for installed in packages}
    receipts = {}
    for package in locked.packages:
        installed = by_key.get(key_of(package))
        if installed is None:
            raise CheckError(f"{package.name} {package.version} is not in {prefix} after it was installed")
        receipts[key_of(package)] = Receipt(identity_of(package), installed.record, installed.signature)
    return receipts
