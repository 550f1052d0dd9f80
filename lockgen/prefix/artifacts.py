"""Fetches, checks and unpacks the locked packages that need no build."""

from __future__ import annotations

import contextlib
import os
import tempfile
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from queue import SimpleQueue
from types import TracebackType
from typing import Self

from lockgen.base.errors import CheckError, InputError
from lockgen.base.files import digest_of
from lockgen.base.process import watchdog
from lockgen.base.progress import Progress, silent
from lockgen.lock.model import LockedPackage, LockedTarget
from lockgen.net.http import Http
from lockgen.prefix.claims import Artifact, site_packages_of
from lockgen.prefix.conda_packages import unpack
from lockgen.prefix.state import identity_of
from lockgen.prefix.store import FILES_FOLDER, Store, WantedFile
from lockgen.prefix.wheels import unpack_ahead, wheel_claims
from lockgen.project.opened import OpenedLock

_WORKERS = 12


class _Abandoned(Exception):
    """Stops a download because another one failed, or because the user interrupted."""


def _file_key(package: LockedPackage) -> tuple[str, str]:
    """The name is not enough, since a recipe's tests may ask for another version of a locked package."""
    return package.name, identity_of(package)


class Artifacts:
    """Turns the packages of one locked target into local files. Use it as a context manager.

    A `foreign` target is one whose programs cannot run here. Wheels are left zipped unless they are `to_install`.
    What is first fetched `for_trial` of a proof may be deleted from the cache when that grows too large.
    """

    def __init__(
        self,
        opened: OpenedLock,
        locked: LockedTarget,
        *,
        foreign: bool = False,
        to_install: bool = True,
        for_trial: bool = False,
        offline: bool = False,
        progress: Progress = silent,
    ) -> None:
        self.locked, self.folder, self.progress = locked, opened.folder, progress
        self.foreign, self.for_trial, self._to_install = foreign, for_trial, to_install
        self._opened, self._site = opened, site_packages_of(locked)
        self._http = Http(offline=offline)
        self._store = Store(self._http, opened.folder, opened.pack, opened.spec, for_trial=for_trial)
        self._ready: dict[tuple[str, str], Artifact] = {}
        self._closed = threading.Event()
        self._cleanup = contextlib.ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self._closed.set()
        self._http.close()
        self._cleanup.close()

    @property
    def cache(self) -> Path:
        """The folder that holds the files: the user's cache, or a temporary one."""
        return self._store.cache

    def use_temporary_cache_if_needed(self, prefix: Path) -> None:
        """Unpack a pack in a temporary folder if the cache cannot be written. It is deleted even after a kill."""
        if not self._opened.pack or _can_create_files_in(self.cache / FILES_FOLDER):
            return
        # Beside the prefix there is likely to be room, and files can be linked instead of copied.
        beside = _nearest_existing(prefix.parent)
        folder = tempfile.mkdtemp(prefix=".lockgen-pack-", dir=beside if _can_create_files_in(beside) else None)
        self._cleanup.enter_context(watchdog('PATH=$PATH:/usr/bin:/bin; rm -rf -- "$1"', folder))
        self._store.cache = Path(folder)

    def prepare(self, packages: Sequence[LockedPackage]) -> list[Artifact]:
        """Return an artifact for each package, fetching or building those that are new. No prefix is touched."""
        downloads, sources = [], []
        for package in packages:
            if _file_key(package) in self._ready:
                continue
            file = self._installable_file(package)
            if file:
                downloads.append((package, file))
            else:
                sources.append(package)
        if downloads:
            self._fetch(downloads)
        if sources:
            self._build(sources)
        return [self._ready[_file_key(package)] for package in packages]

    def _build(self, sources: Sequence[LockedPackage]) -> None:
        raise CheckError(f"{sources[0].name} has to be built, and only ready-made packages can be used here")

    def _installable_file(self, package: LockedPackage) -> WantedFile | None:
        """Return the file to install as it is, or None if one must be built."""
        if package.manager == "pip" and self._site is None:
            raise CheckError(f"{package.name} needs Python, which is not locked")
        built = self._opened.pack.built.get(identity_of(package)) if self._opened.pack else None
        if built:
            return WantedFile(built.file_name, built.sha256)
        if package.kind in ("sdist", "git", "path", "recipe"):
            return None
        return WantedFile(package.url, package.sha256, package.md5)

    def _fetch(self, downloads: Sequence[tuple[LockedPackage, WantedFile]]) -> None:
        meter = _DownloadMeter(len(downloads), self.progress, self._closed)

        def fetch(package: LockedPackage, file: WantedFile) -> Artifact:
            path = self._store.get(file, meter.byte_counter())
            artifact = self._add(package, path, file.sha256 or digest_of(path))
            meter.add(files=1)
            return artifact

        meter.add()
        finished: SimpleQueue[Future[Artifact]] = SimpleQueue()
        pool = ThreadPoolExecutor(_WORKERS)
        try:
            for download in downloads:
                pool.submit(fetch, *download).add_done_callback(finished.put)
            remaining = len(downloads)
            while remaining:
                arrived = [finished.get().result() for _ in range(finished.qsize() or 1)]
                remaining -= len(arrived)
                # A trial's prefix need not survive a full disk, so it unpacks ahead only to overlap with downloads.
                if self._to_install and (remaining or not self.for_trial):
                    wheels = [artifact for artifact in arrived if artifact.package.manager == "pip"]
                    unpack_ahead(wheels, self.locked, self.cache)
        finally:
            # Waiting for a stalled download would hold up an error or Ctrl-C.
            pool.shutdown(wait=False, cancel_futures=True)

    def _add(self, package: LockedPackage, file: Path, sha256: str) -> Artifact:
        if file.name.endswith((".conda", ".tar.bz2")) and package.manager == "conda":
            claims = unpack(package, file, self._site, trust_dates=self.for_trial)
        elif package.manager == "pip" and self._site:
            claims = wheel_claims(file, self._site)
        else:
            raise InputError(f"{file.name} is locked as a conda package, but is not named like one")
        self._ready[_file_key(package)] = Artifact(package, file, sha256, claims)
        return self._ready[_file_key(package)]


class _DownloadMeter:
    """Adds up the progress of downloads in several threads, and stops them once `cancelled` is set."""

    def __init__(self, total_files: int, progress: Progress, cancelled: threading.Event) -> None:
        self._total_files, self._progress, self._cancelled = total_files, progress, cancelled
        self._files = self._bytes = 0
        self._lock = threading.Lock()

    def add(self, *, files: int = 0, size: int = 0) -> None:
        with self._lock:
            self._files += files
            self._bytes += size
            detail = f"{self._bytes / 1e6:,.0f} MB" if self._bytes >= 1e6 else ""
            self._progress("fetching packages", self._files, self._total_files, detail)

    def byte_counter(self) -> Callable[[int], None]:
        """Return the function that one download calls with the number of bytes that it has so far."""
        reported = 0

        def count(received: int) -> None:
            nonlocal reported
            if self._cancelled.is_set():
                raise _Abandoned
            if abs(received - reported) >= 1 << 20:
                self.add(size=received - reported)
                reported = received

        return count


def _nearest_existing(path: Path) -> Path:
    return next(candidate for candidate in (path, *path.parents) if os.access(candidate, os.F_OK))


def _can_create_files_in(folder: Path) -> bool:
    existing = _nearest_existing(folder)
    return existing.is_dir() and os.access(existing, os.W_OK | os.X_OK)
