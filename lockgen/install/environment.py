"""Installing a spec, a lock or a pack on this machine."""

from __future__ import annotations

import os
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

from lockgen.base.errors import InputError
from lockgen.base.progress import Progress, silent
from lockgen.base.wording import Note
from lockgen.host.probe import Host, probe_host
from lockgen.install.artifacts import BuildingArtifacts
from lockgen.lock.model import LockedTarget
from lockgen.lock.read import companion_path
from lockgen.prefix.guard import is_environment
from lockgen.prefix.pruning import register_prefix
from lockgen.prefix.readiness import digests, note_ready
from lockgen.prefix.state import STATE_FILE, read_state
from lockgen.prefix.sync import Changes, Policy, update_prefix
from lockgen.project.fitness import install_notes, require_fit
from lockgen.project.opened import OpenedLock, known_groups, open_lock, pick_target, resolve_prefix, with_groups
from lockgen.sources.direct.tree import DECLARING_FILES
from lockgen.spec.model import MAIN_GROUP


@dataclass(frozen=True)
class Environment:
    """A target that fits this machine, cut down to the chosen groups, and the place for it."""

    opened: OpenedLock
    locked: LockedTarget
    prefix: Path
    groups: Collection[str] | None
    notes: tuple[Note, ...]


def choose_environment(
    path: str | os.PathLike[str],
    *,
    prefix: Path | None = None,
    name: str | None = None,
    target: str | None = None,
    groups: Collection[str] | None = None,
    as_installed: bool = False,
    host: Host | None = None,
) -> Environment:
    """Decide everything and write nothing. `as_installed` defaults the target and groups to the prefix's own."""
    opened = open_lock(path)
    host = host or probe_host()
    prefix = resolve_prefix(opened, prefix, name)
    if as_installed:
        state = read_state(prefix)
        former = opened.lock.target(state.target or "")
        if target is None and former and former.target.platform == host.platform:
            target = state.target
        if groups is None and state.groups is not None:
            groups = known_groups(opened).intersection(state.groups)
    locked = with_groups(opened, pick_target(opened, target, host), groups)
    require_fit(locked, host)
    return Environment(opened, locked, prefix, groups, tuple(install_notes(locked, host)))


def inputs_of(environment: Environment) -> dict[str, str | None] | None:
    """A digest of each file that decides what the environment holds. None if that takes more than a few files."""
    opened = environment.opened
    packages = [package for locked in opened.lock.targets for package in locked.packages]
    if opened.spec is None or any(
        package.recipe or (package.kind == "path" and not package.editable) for package in packages
    ):
        return None
    companions = (companion_path(opened.path, locked.target.name) for locked in opened.lock.targets)
    projects = (opened.folder / package.url for package in packages if package.kind == "path")
    return digests(
        [
            *opened.spec.files,
            opened.path,
            *companions,
            *(project / name for project in projects for name in DECLARING_FILES),
        ]
    )


def mark_ready(environment: Environment, source: Path, inputs: dict[str, str | None] | None) -> None:
    """`inputs` are from before the install, during which the files may have changed."""
    prefix = environment.prefix
    if inputs is not None:
        records = (receipt.record for receipt in read_state(prefix).receipts.values())
        is_default = prefix == resolve_prefix(environment.opened)
        note_ready(
            prefix, source, is_default, {**inputs, **digests([prefix / STATE_FILE])}, records, environment.locked.env
        )


def environment_to_run(
    path: Path, *, prefix: Path | None, name: str | None, target: str | None, groups: Collection[str] | None
) -> Environment:
    """Like `choose_environment`, but no choice of groups takes packages from under another job."""
    usual = choose_environment(path, prefix=prefix, name=name, target=target, as_installed=True)
    if groups is None:
        return usual
    opened, whole = usual.opened, pick_target(usual.opened, usual.locked.target.name)
    asked = with_groups(opened, whole, groups)
    if prefix is None and name is None:
        if asked == usual.locked:
            return usual
        folder = "+".join([usual.prefix.name, *sorted({MAIN_GROUP, *groups})])
        return replace(usual, locked=asked, groups=groups, prefix=usual.prefix.with_name(folder))
    if is_environment(usual.prefix) and read_state(usual.prefix).target:
        groups = None if usual.groups is None else {*usual.groups, *groups}
    return replace(usual, locked=with_groups(opened, whole, groups), groups=groups)


def sync(
    opened: OpenedLock,
    locked: LockedTarget,
    prefix: Path,
    *,
    groups: Collection[str] | None = None,
    foreign: bool = False,
    offline: bool = False,
    progress: Progress = silent,
    policy: Policy | None = None,
) -> Changes:
    """Make the prefix hold exactly `locked`, which has only the packages of the chosen `groups`."""
    with BuildingArtifacts(opened, locked, foreign=foreign, offline=offline, progress=progress) as artifacts:
        register_prefix(prefix)
        return update_prefix(prefix, artifacts, groups, policy or Policy())


def lay_out(
    opened: OpenedLock, locked: LockedTarget, prefix: Path, *, offline: bool = False, progress: Progress = silent
) -> Changes:
    """Fill a prefix for another platform without running any of it, to inspect it or to run it under emulation.

    Post-link scripts are skipped, macOS binaries are not signed again, and wheels' scripts land in site-packages/bin.
    """
    if locked.target.system == "Windows":
        raise InputError(f"{locked.target.name} cannot be laid out: lockgen knows only Linux's and macOS's layout")
    return sync(opened, locked, prefix, foreign=True, offline=offline, progress=progress)
