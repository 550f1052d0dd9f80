"""From locked packages that need no build to checked local files."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from pathlib import Path
from types import TracebackType
from typing import Self

from lockgen.base.errors import CheckError, InputError
from lockgen.base.files import digest_of
from lockgen.base.progress import Progress, silent
from lockgen.lock.model import LockedPackage, LockedTarget
from lockgen.net.http import Http
from lockgen.prefix.claims import Artifact, site_packages_of
from lockgen.prefix.conda_packages import unpack
from lockgen.prefix.state import identity_of
from lockgen.prefix.store import Store, WantedFile
from lockgen.prefix.wheels import unpack_ahead, wheel_claims
from lockgen.project.opened import OpenedLock

_WORKERS = 12


class _Abandoned(Exception):
    """Another download failed, or the user interrupted."""


def _file_key(package: LockedPackage) -> tuple[str, str]:
    """A recipe's tests may ask for another version of a locked package."""
    return package.name, identity_of(package)


class Artifacts:
    """A `foreign` target is one whose programs cannot run here. Wheels are left zipped unless `to_install`."""

    def __init__(
        self,
        opened: OpenedLock,
        locked: LockedTarget,
        *,
        foreign: bool = False,
        to_install: bool = True,
        offline: bool = False,
        progress: Progress = silent,
    ) -> None:
        self.locked, self._to_install = locked, to_install
        self._site = site_packages_of(locked)
        self._pack, self.folder = opened.pack, opened.folder
        self._opened, self.progress, self.foreign = opened, progress, foreign
        self._http = Http(offline=offline)
        self._store = Store(self._http, opened.folder, opened.pack)
        self._ready: dict[tuple[str, str], Artifact] = {}
        self._closed = threading.Event()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self._closed.set()
        self._http.close()

    def prepare(self, packages: Sequence[LockedPackage]) -> list[Artifact]:
        """Fetch, check and unpack. No prefix is touched."""
        missing = [package for package in packages if _file_key(package) not in self._ready]
        files = {_file_key(package): self._ready_made(package) for package in missing}
        self._fetch([(package, file) for package in missing if (file := files[_file_key(package)])])
        if sources := [package for package in missing if files[_file_key(package)] is None]:
            self._build(sources)
        return [self._ready[_file_key(package)] for package in packages]

    def _build(self, sources: Sequence[LockedPackage]) -> None:
        raise CheckError(f"{sources[0].name} has to be built, and only ready-made packages can be used here")

    def _ready_made(self, package: LockedPackage) -> WantedFile | None:
        """The file to install as it is, or None if one must be built."""
        if package.manager == "pip" and self._site is None:
            raise CheckError(f"{package.name} needs Python, which is not locked")
        if self._pack and (built := self._pack.built.get(identity_of(package))):
            return WantedFile(built.file_name, built.sha256)
        if package.kind in ("sdist", "git", "path", "recipe"):
            return None
        return WantedFile(package.url, package.sha256, package.md5)

    def _fetch(self, files: Sequence[tuple[LockedPackage, WantedFile]]) -> None:
        received = dict.fromkeys((file.digest for _, file in files), 0)
        done: list[LockedPackage] = []

        def report() -> None:
            megabytes = sum(received.values()) / 1e6
            self.progress("fetching packages", len(done), len(files), f"{megabytes:,.0f} MB" if megabytes >= 1 else "")

        def counter(file: WantedFile) -> Callable[[int], None]:
            def count(size: int) -> None:
                if self._closed.is_set():
                    raise _Abandoned
                if size >> 20 != received[file.digest] >> 20:
                    received[file.digest] = size
                    report()

            return count

        def fetch(package: LockedPackage, file: WantedFile) -> Artifact:
            path = self._store.get(file, counter(file))
            artifact = self._add(package, path, file.sha256 or digest_of(path))
            done.append(package)
            report()
            return artifact

        if not files:
            return
        report()
        pool = ThreadPoolExecutor(_WORKERS)
        try:
            waiting = {pool.submit(fetch, *download) for download in files}
            while waiting:
                arrived, waiting = wait(waiting, return_when=FIRST_COMPLETED)
                artifacts = [future.result() for future in arrived]
                if self._to_install:
                    unpack_ahead((artifact for artifact in artifacts if artifact.package.manager == "pip"), self.locked)
        finally:
            # Waiting for a stalled download would hold up an error or Ctrl-C.
            pool.shutdown(wait=False, cancel_futures=True)

    def _add(self, package: LockedPackage, file: Path, sha256: str) -> Artifact:
        if file.name.endswith((".conda", ".tar.bz2")) and package.manager == "conda":
            claims = unpack(package, file, self._site)
        elif package.manager == "pip" and self._site:
            claims = wheel_claims(file, self._site)
        else:
            raise InputError(f"{file.name} is locked as a conda package, but is not named like one")
        self._ready[_file_key(package)] = Artifact(package, file, sha256, claims)
        return self._ready[_file_key(package)]
