"""Writes one target of a lock, together with all of its files, as a pack."""

from __future__ import annotations

import os
import shutil
import zipfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import IO

from lockgen.base.errors import InputError, SystemFault
from lockgen.base.files import temporary_beside
from lockgen.base.progress import Progress, silent
from lockgen.base.secrets import without_credentials
from lockgen.host.probe import Host
from lockgen.install.artifacts import BuildingArtifacts
from lockgen.lock.model import Lock, LockedTarget
from lockgen.lock.write import render_lock
from lockgen.prefix.claims import Artifact
from lockgen.prefix.state import identity_of
from lockgen.project import pack_file
from lockgen.project.fitness import install_obstacles
from lockgen.project.opened import OpenedLock, folder_name

# A function that writes a pack's zip file at the current position of an open file.
PackWriter = Callable[[IO[bytes]], None]


def default_pack_path(opened: OpenedLock, locked: LockedTarget, *, standalone: bool = False) -> Path:
    """Return the name that a pack gets when the user gives none."""
    suffix = pack_file.STANDALONE_SUFFIX if standalone else pack_file.PACK_SUFFIX
    return Path(f"{folder_name(opened.lock)}-{locked.target.name}{suffix}")


def require_replaceable(path: Path) -> None:
    """Raise an InputError unless a pack may be written at this path. It may replace only another pack."""
    if path.exists() and not pack_file.has_manifest(path):
        raise InputError(f"{path} exists, and is not a pack", hint="name another file with --output")
    if not path.parent.is_dir():
        raise InputError(f"{path} cannot be written: there is no folder {path.parent}")


def write_pack(
    opened: OpenedLock,
    locked: LockedTarget,
    path: Path,
    host: Host,
    *,
    offline: bool = False,
    progress: Progress = silent,
    enclose: Callable[[IO[bytes], PackWriter], None] | None = None,
) -> None:
    """Fetch or build the target's packages, and write them as a pack. The file appears whole or not at all.

    `enclose` writes a file that ends with the pack, such as a standalone pack.
    """
    require_replaceable(path)
    foreign = bool(install_obstacles(locked, host))
    with BuildingArtifacts(
        opened, locked, foreign=foreign, to_install=False, offline=offline, progress=progress
    ) as artifacts:
        files = artifacts.prepare(locked.packages)

    def write_zip(file: IO[bytes]) -> None:
        _write_zip(file, _without_credentials(opened.lock, locked), files, progress)

    partial = temporary_beside(path)
    try:
        with partial.open("xb") as file:
            if enclose:
                enclose(file, write_zip)
                partial.chmod(partial.stat().st_mode | 0o111)
            else:
                write_zip(file)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise SystemFault(f"{path}: cannot be written: {error.strerror}") from error
    finally:
        partial.unlink(missing_ok=True)


def _without_credentials(lock: Lock, locked: LockedTarget) -> Lock:
    """Return a lock of this one target with no credentials, which another tool's lock may have in its URLs."""

    packages = []
    for package in locked.packages:
        tools = tuple(replace(wheel, url=without_credentials(wheel.url)) for wheel in package.build_requires)
        packages.append(replace(package, url=without_credentials(package.url), build_requires=tools))
    channels = tuple(map(without_credentials, lock.channels))
    return replace(lock, channels=channels, targets=(replace(locked, packages=tuple(packages)),))


def _write_zip(file: IO[bytes], lock: Lock, artifacts: list[Artifact], progress: Progress) -> None:
    built = {
        identity_of(artifact.package): pack_file.BuiltFile(artifact.file.name, artifact.sha256)
        for artifact in artifacts
        if artifact.package.recipe or artifact.file.name != artifact.package.file_name
    }
    # Packages are compressed already. A ZipInfo has a fixed date, so the same inputs give the same bytes.
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(pack_file.MANIFEST), pack_file.manifest_text(built))
        archive.writestr(zipfile.ZipInfo(pack_file.LOCK), render_lock(lock, Path(pack_file.LOCK))[Path(pack_file.LOCK)])
        for done, artifact in enumerate(artifacts):
            progress("writing the pack", done, len(artifacts))
            digest = artifact.sha256 if identity_of(artifact.package) in built else identity_of(artifact.package)
            info = zipfile.ZipInfo(pack_file.member_name(digest, artifact.file.name))
            info.file_size = artifact.file.stat().st_size
            with artifact.file.open("rb") as source, archive.open(info, "w") as member:
                shutil.copyfileobj(source, member, 1 << 20)
        progress("writing the pack", len(artifacts), len(artifacts))
