"""Installing a spec, a lock or a pack on this machine."""

from __future__ import annotations

import os
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from lockgen.base.errors import InputError
from lockgen.base.progress import Progress, silent
from lockgen.host.probe import Host, probe_host
from lockgen.install.artifacts import BuildingArtifacts
from lockgen.lock.model import LockedTarget
from lockgen.prefix.state import read_state
from lockgen.prefix.sync import Changes, update_prefix
from lockgen.project.fitness import remarks, require_fit
from lockgen.project.opened import OpenedLock, known_groups, open_lock, pick_target, resolve_prefix, with_groups


@dataclass(frozen=True)
class Environment:
    """A target that fits this machine, cut down to the chosen groups, and the place for it."""

    opened: OpenedLock
    locked: LockedTarget
    prefix: Path
    groups: Collection[str] | None
    # A level and a text each.
    remarks: tuple[tuple[str, str], ...]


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
    return Environment(opened, locked, prefix, groups, tuple(remarks(locked, host)))


def sync(
    opened: OpenedLock,
    locked: LockedTarget,
    prefix: Path,
    *,
    groups: Collection[str] | None = None,
    foreign: bool = False,
    offline: bool = False,
    progress: Progress = silent,
) -> Changes:
    """Make the prefix hold exactly `locked`, which has only the packages of the chosen `groups`."""
    with BuildingArtifacts(opened, locked, foreign=foreign, offline=offline, progress=progress) as artifacts:
        return update_prefix(prefix, artifacts, groups)


def lay_out(
    opened: OpenedLock, locked: LockedTarget, prefix: Path, *, offline: bool = False, progress: Progress = silent
) -> Changes:
    """Fill a prefix for another platform without running any of it, to inspect it or to run it under emulation.

    Post-link scripts are skipped, macOS binaries are not signed again, and wheels' scripts land in site-packages/bin.
    """
    if locked.target.system == "Windows":
        raise InputError(f"{locked.target.name} cannot be laid out: lockgen knows only Linux's and macOS's layout")
    return sync(opened, locked, prefix, foreign=True, offline=offline, progress=progress)
