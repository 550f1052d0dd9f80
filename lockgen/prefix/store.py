"""Keeps package files in the cache, in one folder for each hash. A file gets its name only once it is checked."""

from __future__ import annotations

import contextlib
import errno
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from lockgen.base.errors import CheckError, InputError, SystemFault
from lockgen.base.files import digest_of, file_lock
from lockgen.base.locations import absolute_url, file_name, local_path
from lockgen.base.secrets import without_credentials
from lockgen.net.cache import cache_dir, is_read_only
from lockgen.net.http import Http, save_chunks
from lockgen.project.pack_file import Pack
from lockgen.spec.model import Spec

FILES_FOLDER = "files-v1"
# Beside the package, its folder may hold these three files.
LOCK_FILE = ".lock"
# This one has the package's size and date from when it was hashed.
STAMP_FILE = ".checked"
# This one is there if a proof's trial fetched the package and nothing but trials has used it since.
TRIAL_MARK = ".trial"


@dataclass(frozen=True)
class WantedFile:
    """A URL or a relative path, with the hash that the file must have. MD5 counts only if there is no SHA-256."""

    url: str
    sha256: str | None
    md5: str | None = None

    @property
    def digest(self) -> str:
        digest = self.sha256 or self.md5
        if not digest:
            raise InputError(
                f"the lock has no hash for {without_credentials(self.url)}, so that cannot be checked",
                hint="write a spec for these packages, and lock it with `lockgen solve`",
            )
        return digest

    @property
    def algorithm(self) -> str:
        return "sha256" if self.sha256 else "md5"

    @property
    def name(self) -> str:
        name = file_name(self.url)
        if not name or name.startswith(".") or "\\" in name or not name.isprintable():
            raise InputError(f"the lock's address {without_credentials(self.url)} does not end in a file's name")
        return name


class Store:
    """Gives the local path of a locked file, and first copies the file into the cache if it is not there.

    Relative paths start from `folder`. With a pack, files come from the pack and from nowhere else.
    With a spec, a wheel that is not at its locked address is looked for on the spec's indexes.
    """

    def __init__(
        self, http: Http, folder: Path, pack: Pack | None = None, spec: Spec | None = None, *, for_trial: bool = False
    ) -> None:
        self._http = http
        self._folder = folder
        self._pack = pack
        self._spec = spec
        self._for_trial = for_trial
        self.cache = cache_dir()

    def get(self, wanted: WantedFile, progress: Callable[[int], None] | None = None) -> Path:
        """Return the checked file. `progress` is told how many bytes have arrived."""
        path = self.cache / FILES_FOLDER / wanted.digest / wanted.name
        trial_mark = path.with_name(TRIAL_MARK)
        if (self._for_trial or not trial_mark.exists()) and _is_unchanged(path):
            return path
        with cache_entry(path.parent):
            is_writable = not is_read_only(path.parent)
            if is_writable and not self._for_trial:
                trial_mark.unlink(missing_ok=True)
            elif is_writable and not any(path.parent.glob("[!.]*")):
                trial_mark.write_bytes(b"")
            if _is_unchanged(path):
                return path
            if not (path.is_file() and digest_of(path, wanted.algorithm) == wanted.digest):
                partial = path.with_name(".partial")
                try:
                    with partial.open("w+b") as file:
                        self._copy_and_check(wanted, file, progress)
                    partial.replace(path)
                finally:
                    partial.unlink(missing_ok=True)
            if is_writable:
                path.with_name(STAMP_FILE).write_text(_stamp(path))
        return path

    def _copy_and_check(self, wanted: WantedFile, file: IO[bytes], progress: Callable[[int], None] | None) -> None:
        url = absolute_url(wanted.url, self._folder)
        source = local_path(url)
        if self._pack:
            with self._pack.open(wanted.digest, wanted.name) as member:
                actual = save_chunks(iter(lambda: member.read(1 << 20), b""), file, progress)
        elif source and not source.is_file():
            raise InputError(f"the lock needs {source}, which does not exist", hint="restore it, or solve again")
        else:
            from lockgen.sources.pypi.relocation import download_locked_file

            actual = download_locked_file(self._http, url, file, wanted.sha256, self._spec, progress)
        if not wanted.sha256:
            actual = digest_of(Path(file.name), wanted.algorithm)
        if actual == wanted.digest:
            return
        differs = f"has {'SHA-256' if wanted.sha256 else 'MD5'} {actual}, but the lock says {wanted.digest}"
        if self._pack:
            raise CheckError(f"{wanted.name} in {self._pack.path} {differs}", hint="copy or make the pack again")
        if source:
            raise CheckError(f"{source} {differs}", hint="restore the file, or lock the new one with `lockgen solve`")
        raise SystemFault(
            f"{without_credentials(url)} {differs}", hint="a proxy or a mirror may be serving another file"
        )


@contextlib.contextmanager
def cache_entry(folder: Path) -> Iterator[None]:
    """Create a folder in the cache, and lock it so that no other thread or process writes there."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with contextlib.nullcontext() if is_read_only(folder) else file_lock(folder / LOCK_FILE):
            yield
    except OSError as error:
        hint = "set LOCKGEN_CACHE_DIR to a folder that you can write to"
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            hint = "make room there, or set LOCKGEN_CACHE_DIR to another folder"
        elif error.errno in (errno.EROFS, errno.EACCES):
            hint = f"the cache is read-only: {hint}"
        raise SystemFault(f"{folder}: cannot be written: {error.strerror or error}", hint=hint) from error


def _stamp(path: Path) -> str:
    status = path.stat()
    return f"{path.name} {status.st_size} {status.st_mtime_ns}"


def _is_unchanged(path: Path) -> bool:
    """Tell whether the file is as it was when it was hashed. Hashing gigabytes again would take most of an install."""
    try:
        return path.with_name(STAMP_FILE).read_text() == _stamp(path)
    except (OSError, ValueError):
        return False
