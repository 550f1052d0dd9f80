"""This module chooses the environment that a spec, a lock or a pack gives on this machine, and installs it."""

from __future__ import annotations

import os
import time
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path

from lockgen.base.errors import InputError
from lockgen.base.names import MAIN_GROUP
from lockgen.base.progress import Progress, silent
from lockgen.base.wording import Note
from lockgen.host.probe import Host, probe_host
from lockgen.install.artifacts import BuildingArtifacts
from lockgen.install.gpu import unused_gpu_note
from lockgen.install.places import choice_file, default_prefix, remembered_target
from lockgen.lock.model import LockedTarget
from lockgen.lock.read import companion_path
from lockgen.prefix.guard import is_environment
from lockgen.prefix.preloading import preload_files
from lockgen.prefix.pruning import register_prefix
from lockgen.prefix.readiness import ReadyPrefix, ReadyTask, Snapshot, note_ready, take_snapshot
from lockgen.prefix.state import STATE_FILE, is_complete, read_state
from lockgen.prefix.sync import Changes, Policy, update_prefix
from lockgen.project.fitness import install_notes, require_fit
from lockgen.project.opened import (
    OpenedLock,
    known_groups,
    open_lock,
    open_without_local,
    pick_target,
    resolve_prefix,
    suitability,
    with_groups,
)
from lockgen.spec.interpreter import minor_of
from lockgen.spec.rules.load import SHIPPED
from lockgen.spec.tasks import script_of


@dataclass(frozen=True)
class Environment:
    """This is a locked target that fits this machine, with only the chosen groups, and the prefix for it."""

    opened: OpenedLock
    locked: LockedTarget
    prefix: Path
    groups: Collection[str] | None
    notes: tuple[Note, ...]
    # This says that a GPU goes unused. Unlike the other notes, `run` repeats it when there is nothing to install.
    gpu_note: Note | None = None
    # The inputs from which the lock was found current. If this is None, `run` may not remember that answer.
    inputs: Snapshot | None = field(default=None, compare=False)
    # The name of the target that this machine gets if the user names none.
    suited_target: str = ""

    @property
    def all_notes(self) -> tuple[Note, ...]:
        """Return everything that an install tells the user about this environment."""
        return (*self.notes, self.gpu_note) if self.gpu_note else self.notes

    @property
    def as_ready(self) -> ReadyPrefix:
        """Return what `run` needs to know, once the environment is installed."""
        spec = self.opened.spec
        tasks = {
            name: ReadyTask(script_of(name, task, self.opened.folder), task.command.partition(" ")[0], task.depends_on)
            for name, task in (spec.tasks.items() if spec else ())
        }
        return ReadyPrefix(self.prefix, dict(self.locked.env), tasks)


def choose_environment(
    path: str | os.PathLike[str],
    *,
    prefix: Path | None = None,
    name: str | None = None,
    target: str | None = None,
    groups: Collection[str] | None = None,
    as_installed: bool = False,
    with_local: bool = True,
    host: Host | None = None,
) -> Environment:
    """Open a current lock and choose its target, groups and prefix. Nothing is written.

    With `as_installed`, the groups default to those that were installed, and so does the target if the user named it
    or its prefix. Without `with_local`, the local projects are left out.
    """
    opened_at = time.time_ns()
    opened = open_lock(path) if with_local else open_without_local(Path(path))
    inputs = _snapshot_of_inputs(opened, opened_at) if with_local else None
    host = host or probe_host()
    names_prefix = prefix is not None or name is not None
    prefix = resolve_prefix(opened, prefix, name)
    state = read_state(prefix)
    remembered = None if names_prefix else remembered_target(opened, host.platform)
    # Only a user who has named no target needs to hear that a GPU goes unused.
    names_target = target is not None or bool(as_installed and remembered)
    if as_installed and target is None:
        installed = opened.lock.target(state.target or "")
        is_usable = installed and installed.target.platform == host.platform
        target = state.target if names_prefix and is_usable else remembered
    locked = pick_target(opened, target, host)
    if not names_prefix:
        prefix = default_prefix(opened, locked, takes_over=not as_installed and bool(target or remembered))
        state = read_state(prefix) if is_environment(prefix) else state
    if as_installed and groups is None and state.groups is not None:
        groups = known_groups(opened).intersection(state.groups)
    locked = with_groups(opened, locked, groups)
    require_fit(locked, host)
    gpu_note = None if names_target else unused_gpu_note(opened, locked, host, prefix if names_prefix else None)
    suited = max(opened.lock.targets, key=lambda other: suitability(other, host)).target.name
    return Environment(opened, locked, prefix, groups, tuple(install_notes(locked, host)), gpu_note, inputs, suited)


def _snapshot_of_inputs(opened: OpenedLock, opened_at: int) -> Snapshot | None:
    """Return the state of everything that `open_lock` read, or None if that cannot stand in for reading it again."""
    if opened.spec is None:
        return None
    files = [*opened.spec.files, SHIPPED, opened.path]
    projects = set()
    for locked in opened.lock.targets:
        files.append(companion_path(opened.path, locked.target.name))
        for package in locked.packages:
            # These depend on whole folders of source, which a snapshot would take too long to compare.
            if package.recipe or (package.kind == "path" and not package.editable):
                return None
            if package.kind == "path":
                projects.add(opened.folder / package.url)
    snapshot = take_snapshot(files, opened.spec.probed_paths(), sorted(projects))
    # If a file was saved while the lock was being judged, the judgement may be about its former contents.
    existing = (Path(name) for name, digest in snapshot.files.items() if digest)
    return None if any(file.stat().st_ctime_ns >= opened_at for file in existing) else snapshot


def environment_to_run(
    path: Path, *, prefix: Path | None, name: str | None, target: str | None, groups: Collection[str] | None
) -> Environment:
    """Choose the environment for `run`, so that a choice of groups never removes packages that another job may use.

    Another choice of groups gets a prefix of its own. In a prefix that the user named, groups are only added.
    """
    usual = choose_environment(path, prefix=prefix, name=name, target=target, as_installed=True)
    if groups is None:
        return usual
    opened = usual.opened
    with_all_groups = pick_target(opened, usual.locked.target.name)
    asked_for = with_groups(opened, with_all_groups, groups)
    if prefix is None and name is None:
        if asked_for == usual.locked:
            return usual
        folder = "+".join([usual.prefix.name, *sorted({MAIN_GROUP, *groups})])
        return replace(usual, locked=asked_for, groups=groups, prefix=usual.prefix.with_name(folder))
    if is_environment(usual.prefix) and read_state(usual.prefix).target:
        groups = None if usual.groups is None else {*usual.groups, *groups}
    return replace(usual, locked=with_groups(opened, with_all_groups, groups), groups=groups)


def without_groups(environment: Environment, names: Collection[str]) -> Environment:
    """Return an environment less these groups."""
    opened = environment.opened
    groups = set(known_groups(opened) if environment.groups is None else environment.groups).difference(names)
    return replace(environment, locked=with_groups(opened, environment.locked, groups), groups=groups - {MAIN_GROUP})


def is_installed(environment: Environment) -> bool:
    """Return whether an install of the environment finished, and its packages and its Python are still there."""
    prefix = environment.prefix
    has_python = all(
        (prefix / path).exists() for path in (*_python_paths(environment.locked), *preload_files(environment.locked))
    )
    return has_python and is_complete(prefix, environment.locked)


def _python_paths(locked: LockedTarget) -> list[str]:
    """Return Python's names in a prefix. If one is lost, a shell in the environment finds another Python by it."""
    return ["bin/python", "bin/python3", f"bin/python{minor_of(locked.python)}"] if locked.python else []


def mark_ready(environment: Environment, source: Path) -> None:
    """Note in the prefix that it is installed from `source`, so that the next `run` can start at once."""
    prefix, inputs = environment.prefix, environment.inputs
    # Only the long way can warn that a GPU goes unused.
    if inputs is None or (environment.gpu_note and environment.gpu_note.level == "warning"):
        return
    markers = [receipt.record for receipt in read_state(prefix).receipts.values()]
    markers += _python_paths(environment.locked)
    opened, target = environment.opened, environment.locked.target
    later_inputs = take_snapshot([prefix / STATE_FILE, choice_file(opened, target.platform)])
    inputs = inputs._replace(files={**inputs.files, **later_inputs.files})
    usual_target = remembered_target(opened, target.platform) or environment.suited_target
    is_default = target.name == usual_target and prefix == default_prefix(opened, environment.locked)
    note_ready(environment.as_ready, source, is_default, inputs, markers)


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
