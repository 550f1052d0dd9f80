"""Writing one target of a lock, with all of its files, as a pack."""

from __future__ import annotations

import os
import shutil
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import IO

from lockgen.base.errors import InputError, SystemFault
from lockgen.base.files import temporary_beside
from lockgen.base.locations import is_url, without_credentials
from lockgen.base.progress import Progress, silent
from lockgen.host.probe import Host
from lockgen.install.artifacts import BuildingArtifacts
from lockgen.lock.model import Lock, LockedTarget
from lockgen.lock.write import render_lock
from lockgen.prefix.claims import Artifact
from lockgen.prefix.state import identity_of
from lockgen.project import pack_file
from lockgen.project.fitness import install_obstacles
from lockgen.project.opened import OpenedLock, folder_name


def default_pack_path(opened: OpenedLock, locked: LockedTarget) -> Path:
    return Path(f"{folder_name(opened.lock)}-{locked.target.name}{pack_file.PACK_SUFFIX}")


def write_pack(
    opened: OpenedLock,
    locked: LockedTarget,
    path: Path,
    host: Host,
    *,
    offline: bool = False,
    progress: Progress = silent,
) -> None:
    """The file appears whole or not at all, and replaces nothing but another pack."""
    if path.exists() and not pack_file.has_manifest(path):
        raise InputError(f"{path} exists, and is not a pack", hint="name another file with --output")
    if not path.parent.is_dir():
        raise InputError(f"{path} cannot be written: there is no folder {path.parent}")
    foreign = bool(install_obstacles(locked, host))
    with BuildingArtifacts(
        opened, locked, foreign=foreign, to_install=False, offline=offline, progress=progress
    ) as artifacts:
        files = artifacts.prepare(locked.packages)
    partial = temporary_beside(path)
    try:
        with partial.open("xb") as file:
            _write(file, _packed_lock(opened.lock, locked), files, progress)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise SystemFault(f"{path}: cannot be written: {error.strerror}") from error
    finally:
        partial.unlink(missing_ok=True)


def _packed_lock(lock: Lock, locked: LockedTarget) -> Lock:
    """A pack is made to be handed on, and another tool's lock may hold passwords."""

    def public(url: str) -> str:
        return without_credentials(url) if is_url(url) else url

    packages = tuple(replace(package, url=public(package.url)) for package in locked.packages)
    return replace(lock, channels=tuple(map(public, lock.channels)), targets=(replace(locked, packages=packages),))


def _write(file: IO[bytes], lock: Lock, artifacts: list[Artifact], progress: Progress) -> None:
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
