"""This module opens the lock behind a path, and chooses from it a target, the groups and the prefix to install."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from lockgen.base.errors import CheckError, InputError
from lockgen.base.names import DEFAULT_PREFIXES, MAIN_GROUP
from lockgen.base.wording import listed, suggestion
from lockgen.declared.named_files import METADATA_FILES
from lockgen.host.conda_roots import named_prefix
from lockgen.lock.model import Lock, LockedPackage, LockedTarget
from lockgen.lock.read import read_lock
from lockgen.project.fitness import install_obstacles
from lockgen.project.freshness import Purpose, solve_hint, stale_error, stale_reasons, unsolved_targets
from lockgen.project.pack_file import Pack, is_pack, read_pack
from lockgen.sources.direct.tree import file_stamps, is_project, project_files, read_folder
from lockgen.spec.discovery import lock_path_of
from lockgen.spec.load import load_spec, open_spec, read_spec
from lockgen.spec.model import Spec
from lockgen.spec.targets import numbers

if TYPE_CHECKING:
    from lockgen.host.probe import Host


@dataclass(frozen=True)
class OpenedLock:
    """This is a lock together with where it came from, and with its spec or its pack if it has one."""

    lock: Lock
    # The file that the lock was read from, which may be a pack.
    path: Path
    spec: Spec | None = None
    pack: Pack | None = None

    @property
    def folder(self) -> Path:
        """Return the folder that the lock's relative paths start from."""
        return self.path.parent


def open_lock(path: str | os.PathLike[str]) -> OpenedLock:
    """Open a spec, a lock or a pack, to install it. A lock that no longer satisfies the spec beside it is refused."""
    opened = open_unchecked(path)
    _require_current(opened)
    return opened if opened.pack else replace(opened, lock=with_build_hashes(opened.lock, opened.folder))


def open_without_local(path: Path) -> OpenedLock:
    """Open a spec or a lock less its local projects, whose code need not be here.

    The spec is compared with the lock only if the files that declare those projects' requirements are here.
    """
    lock_path = lock_path_of(path) if path.suffix == ".toml" else path
    if is_pack(path) or not lock_path.exists():
        opened = open_unchecked(path)
    else:
        opened = OpenedLock(read_lock(lock_path), lock_path)
        packages = (package for locked in opened.lock.targets for package in locked.packages)
        folders = {opened.folder / package.url for package in packages if package.kind == "path"}
        beside = opened.folder / Path(opened.lock.source).name
        if beside.is_file() and all(is_project(folder) and read_folder(folder).is_fixed for folder in folders):
            document = open_spec(beside)
            document.may_lack_code = True
            opened = replace(opened, spec=read_spec(document, opened.lock.environment))
            _require_current(opened)
    targets = tuple(
        replace(locked, packages=tuple(package for package in locked.packages if package.kind != "path"))
        for locked in opened.lock.targets
    )
    lock = replace(opened.lock, targets=targets)
    return replace(opened, lock=lock if opened.pack else with_build_hashes(lock, opened.folder))


def _require_current(opened: OpenedLock) -> None:
    if opened.spec and (reasons := stale_reasons(opened.spec, opened.lock, Purpose.INSTALL)):
        raise stale_error(opened.spec, opened.path, reasons)


def open_unchecked(path: str | os.PathLike[str]) -> OpenedLock:
    """Open a spec, a lock or a pack without asking whether the lock is current."""
    path = Path(path)
    spec: Spec | None
    if is_pack(path):
        pack = read_pack(path)
        return OpenedLock(pack.lock, path, pack=pack)
    if path.suffix in (".yml", ".yaml"):
        lock = read_lock(path)
        beside = path.parent / Path(lock.source).name
        spec = load_spec(beside, environment=lock.environment) if lock.by_lockgen and beside.is_file() else None
    else:
        spec = load_spec(path)
        path = spec.lock_path
        if not path.exists():
            raise CheckError(f"{spec.path} has no lock: {path} does not exist", hint=solve_hint(spec))
        lock = read_lock(path)
    return OpenedLock(lock, path, spec)


def with_build_hashes(lock: Lock, folder: Path) -> Lock:
    """Return the lock with a stand-in hash for each package that is built from something on this machine.

    The hash changes whenever an installed copy of the package would be out of date.
    """
    targets, has_recipe = [], False
    for locked in lock.targets:
        packages = []
        for package in locked.packages:
            has_recipe = has_recipe or bool(package.recipe)
            packages.append(_with_project_hash(package, folder) if package.kind == "path" else package)
        targets.append(replace(locked, packages=tuple(packages)))
    lock = replace(lock, targets=tuple(targets))
    if not has_recipe:
        return lock
    from lockgen.recipe.build_inputs import with_build_keys

    return with_build_keys(lock)


def _with_project_hash(package: LockedPackage, folder: Path) -> LockedPackage:
    tree = (folder / package.url).resolve()
    if not is_project(tree):
        raise InputError(f"{package.name} is locked as the project in {tree}, but there is none")
    # An editable install follows the code by itself, so only its metadata can be out of date.
    state = [
        str(tree),
        package.editable,
        file_stamps(tree, METADATA_FILES if package.editable else project_files(tree)),
    ]
    if not read_folder(tree).is_fixed:
        state.append(package.declared)
    return replace(package, sha256=hashlib.sha256(repr(state).encode()).hexdigest())


def pick_target(opened: OpenedLock, name: str | None, host: Host | None = None) -> LockedTarget:
    """Return the target with this name, whatever its platform. With no name, return the best one for the host."""
    _require_solved(opened, name, host)
    targets = opened.lock.targets
    names = [locked.target.name for locked in targets]
    if name:
        if name not in names:
            raise InputError(f'{opened.path} has no target "{name}"', hint=suggestion(name, names))
        return targets[names.index(name)]
    if host is None:
        raise ValueError("a target is picked by name or for a host")
    candidates = [locked for locked in targets if locked.target.platform == host.platform]
    if not candidates:
        locked_for = listed(names) if names else "no platform that lockgen knows"
        hint = f"add [targets.{host.platform}] to the spec, then run `lockgen solve` on it"
        if opened.pack:
            hint = f"make a pack with `lockgen pack SPEC --target {host.platform}`"
        raise CheckError(f"{opened.path} is for {locked_for}, but this machine is {host.platform}", hint=hint)
    return max(candidates, key=lambda locked: suitability(locked, host))


def _require_solved(opened: OpenedLock, name: str | None, host: Host | None) -> None:
    """Refuse a lock that lacks the named target or, with no name, any of the spec's targets for the host's platform."""
    spec = opened.spec
    if spec is None or opened.path != spec.lock_path:
        return
    if name:
        meant = [name]
    else:
        meant = [wanted.target.name for wanted in spec.targets if host and wanted.target.platform == host.platform]
    reasons = [reason for reason in unsolved_targets(spec, opened.lock) if reason.target in meant]
    if reasons:
        raise stale_error(spec, opened.path, reasons)


def suitability(locked: LockedTarget, host: Host) -> tuple[object, ...]:
    """Return a key by which the best target for a host sorts last.

    Among targets that can be installed, the best has the newest CUDA that the driver runs, or else no CUDA. A tie goes
    to the target that is named after its platform.
    """
    target = locked.target
    cuda = numbers(target.cuda) if target.cuda else ()
    driver_suffices = not cuda or (host.cuda is not None and cuda <= numbers(host.cuda))
    usable_cuda = cuda if driver_suffices else ()
    return not install_obstacles(locked, host), driver_suffices, usable_cuda, target.name == target.platform


def known_groups(opened: OpenedLock) -> set[str]:
    """Return the names of the groups that any target of the lock has, including the main group."""
    groups = {MAIN_GROUP, *(opened.spec.groups if opened.spec else ())}
    for locked in opened.lock.targets:
        for package in locked.packages:
            groups.update(package.categories)
    return groups


def with_groups(opened: OpenedLock, locked: LockedTarget, groups: Collection[str] | None) -> LockedTarget:
    """Return the target with only its main packages and the packages of these groups. None means every group."""
    if groups is None:
        return locked
    known = known_groups(opened)
    for group in sorted(set(groups) - known):
        raise InputError(f'{opened.path} has no group "{group}"', hint=suggestion(group, known))
    chosen = {MAIN_GROUP, *groups}
    packages = tuple(package for package in locked.packages if chosen.intersection(package.categories))
    return replace(locked, packages=packages)


def resolve_prefix(opened: OpenedLock, prefix: Path | None = None, name: str | None = None) -> Path:
    """Return the environment's absolute path: the given one, a named one where conda looks, or one beside the lock."""
    if prefix is not None:
        return prefix.expanduser().resolve()
    if name is not None:
        return named_prefix(name).resolve()
    return (opened.folder / DEFAULT_PREFIXES / folder_name(opened.lock)).resolve()


def folder_name(lock: Lock) -> str:
    """Return the lock's name, made safe as one part of a path."""
    return re.sub(r"[^\w.+-]", "_", lock.name).lstrip(".-") or "default"
