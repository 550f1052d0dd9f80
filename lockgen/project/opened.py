"""What to install and where: the lock behind a path, its target for a machine, the groups, and the prefix."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from lockgen.base.errors import CheckError, InputError, Problem
from lockgen.base.names import DEFAULT_PREFIXES
from lockgen.base.wording import command_line, listed, suggestion
from lockgen.host.conda_roots import named_prefix
from lockgen.lock.model import Lock, LockedPackage, LockedTarget
from lockgen.lock.read import read_lock
from lockgen.project.fitness import install_obstacles
from lockgen.project.freshness import target_staleness
from lockgen.project.pack_file import Pack, is_pack, read_pack
from lockgen.sources.direct.tree import DECLARING_FILES, is_project, project_files
from lockgen.spec.load import load_spec
from lockgen.spec.model import MAIN_GROUP, Spec
from lockgen.spec.targets import numbers

if TYPE_CHECKING:
    from lockgen.host.probe import Host


_MOST_REASONS = 10


@dataclass(frozen=True)
class OpenedLock:
    lock: Lock
    # The file that the lock came from: itself, or a pack.
    path: Path
    spec: Spec | None = None
    pack: Pack | None = None

    @property
    def folder(self) -> Path:
        """What the lock's relative paths start from."""
        return self.path.parent


def open_lock(path: str | os.PathLike[str]) -> OpenedLock:
    """Open a spec, a lock or a pack, to install it. A lock that no longer satisfies the spec beside it is refused."""
    opened = open_unchecked(path)
    if opened.spec and (reasons := stale_targets(opened.spec, opened.lock)):
        raise _stale(opened.path, opened.spec, reasons)
    return opened if opened.pack else replace(opened, lock=with_build_hashes(opened.lock, opened.folder))


def open_unchecked(path: str | os.PathLike[str]) -> OpenedLock:
    path = Path(path)
    spec: Spec | None
    if is_pack(path):
        pack = read_pack(path)
        return OpenedLock(pack.lock, path, pack=pack)
    if path.suffix in (".yml", ".yaml"):
        lock = read_lock(path)
        beside = path.parent / Path(lock.source).name
        spec = load_spec(beside) if lock.by_lockgen and beside.is_file() else None
    else:
        spec = load_spec(path)
        path = spec.lock_path
        if not path.exists():
            raise CheckError(f"{spec.path} has no lock: {path} does not exist", hint=_mend(spec))
        lock = read_lock(path)
    return OpenedLock(lock, path, spec)


def with_build_hashes(lock: Lock, folder: Path) -> Lock:
    """With a hash for each package that is built from something on this machine."""
    lock = with_local_state(lock, folder)
    if not any(package.recipe for locked in lock.targets for package in locked.packages):
        return lock
    from lockgen.recipe.build_inputs import with_build_keys

    return with_build_keys(lock)


def stale_targets(spec: Spec, lock: Lock) -> list[str]:
    """A target that was never solved does not spoil the others; `pick_target` minds it when it is wanted."""
    if not lock.by_lockgen:
        return ["the lock was not written by lockgen"]
    wanted = {wanted.target.name: wanted for wanted in spec.targets}
    reasons = []
    for locked in lock.targets:
        name = locked.target.name
        found = target_staleness(spec, wanted[name], locked) if name in wanted else ["the spec has no such target"]
        reasons += [f"{name}: {reason}" for reason in found]
    return reasons


def _stale(path: Path, spec: Spec, reasons: list[str]) -> CheckError:
    if len(reasons) > _MOST_REASONS:
        reasons = [*reasons[:_MOST_REASONS], f"and {len(reasons) - _MOST_REASONS} more"]
    return CheckError([Problem(f"{path} no longer satisfies {spec.path}", tuple(reasons), (_mend(spec),))])


def _mend(spec: Spec) -> str:
    return f"run `{command_line('solve', spec.path)}`"


def pick_target(opened: OpenedLock, name: str | None, host: Host | None = None) -> LockedTarget:
    """The target with this name, whatever its platform; with no name, the one that suits the host best."""
    targets = opened.lock.targets
    if opened.spec and opened.path == opened.spec.lock_path:
        wanted = (wanted.target for wanted in opened.spec.targets)
        meant = [
            target.name
            for target in wanted
            if (target.name == name if name else host and target.platform == host.platform)
        ]
        if unsolved := [target_name for target_name in meant if not opened.lock.target(target_name)]:
            raise _stale(
                opened.path, opened.spec, [f"{target_name}: this target is not in the lock" for target_name in unsolved]
            )
    if name:
        if locked := opened.lock.target(name):
            return locked
        known = [candidate.target.name for candidate in targets]
        raise InputError(f'{opened.path} has no target "{name}"', hint=suggestion(name, known))
    if host is None:
        raise ValueError("a target is picked by name or for a host")
    own = [candidate for candidate in targets if candidate.target.platform == host.platform]
    if not own:
        has = listed(candidate.target.name for candidate in targets) if targets else "no platform that lockgen knows"
        hint = f"add [targets.{host.platform}] to the spec, then run `lockgen solve` on it"
        if opened.pack:
            hint = f"make a pack with `lockgen pack SPEC --target {host.platform}`"
        raise CheckError(f"{opened.path} is for {has}, but this machine is {host.platform}", hint=hint)
    return max(own, key=lambda candidate: suitability(candidate, host))


def suitability(locked: LockedTarget, host: Host) -> tuple[object, ...]:
    """The newest CUDA that the driver runs, else no CUDA; then the target that is named after the platform."""
    target = locked.target
    cuda = numbers(target.cuda) if target.cuda else ()
    drives = not cuda or (host.cuda is not None and cuda <= numbers(host.cuda))
    return not install_obstacles(locked, host), drives, cuda if drives else (), target.name == target.platform


def known_groups(opened: OpenedLock) -> set[str]:
    packages = (package for locked in opened.lock.targets for package in locked.packages)
    return {MAIN_GROUP, *(group for package in packages for group in package.categories)}


def with_groups(opened: OpenedLock, locked: LockedTarget, groups: Collection[str] | None) -> LockedTarget:
    """The target's main packages and those of these groups. None means every group."""
    if groups is None:
        return locked
    known = known_groups(opened)
    for group in sorted(set(groups) - known):
        raise InputError(f'{opened.path} has no group "{group}"', hint=suggestion(group, known))
    chosen = {MAIN_GROUP, *groups}
    return replace(
        locked, packages=tuple(package for package in locked.packages if chosen.intersection(package.categories))
    )


def resolve_prefix(opened: OpenedLock, prefix: Path | None = None, name: str | None = None) -> Path:
    """The environment's absolute path: as given, by name where conda looks, or beside the lock."""
    if prefix is not None:
        return prefix.expanduser().resolve()
    if name is not None:
        return named_prefix(name).resolve()
    return (opened.folder / DEFAULT_PREFIXES / folder_name(opened.lock)).resolve()


def folder_name(lock: Lock) -> str:
    """The lock's name, made safe as one part of a path."""
    return re.sub(r"[^\w.+-]", "_", lock.name).lstrip(".-") or "default"


def with_local_state(lock: Lock, folder: Path) -> Lock:
    """Give each local project a stand-in hash that changes whenever an installed copy would be out of date."""

    def stamped(package: LockedPackage) -> LockedPackage:
        if package.kind != "path":
            return package
        tree = (folder / package.url).resolve()
        if not is_project(tree):
            raise InputError(f"{package.name} is locked as the project in {tree}, but there is none")
        names = DECLARING_FILES if package.editable else project_files(tree)
        stats = [(name, (tree / name).stat()) for name in names if (tree / name).exists()]
        state = [str(tree), package.editable, [(name, stat.st_size, stat.st_mtime_ns) for name, stat in stats]]
        return replace(package, sha256=hashlib.sha256(repr(state).encode()).hexdigest())

    return replace(
        lock, targets=tuple(replace(locked, packages=tuple(map(stamped, locked.packages))) for locked in lock.targets)
    )
