"""The cache of package files, by hash. A file has its name there only once it is whole and checked."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from lockgen.base.errors import CheckError, InputError, SystemFault
from lockgen.base.files import digest_of, file_lock
from lockgen.base.locations import absolute_url, file_name, local_path, without_credentials
from lockgen.net.cache import cache_dir, is_read_only
from lockgen.net.http import Http, save_chunks
from lockgen.project.pack_file import Pack


@dataclass(frozen=True)
class WantedFile:
    """A URL or a relative path, and what it must hash to. MD5 counts only where a lock has nothing better."""

    url: str
    sha256: str | None
    md5: str | None = None

    @property
    def digest(self) -> str:
        if digest := self.sha256 or self.md5:
            return digest
        raise InputError(
            f"the lock has no hash for {without_credentials(self.url)}, so that cannot be checked",
            hint="write a spec for these packages, and lock it with `lockgen solve`",
        )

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
    def __init__(self, http: Http, folder: Path, pack: Pack | None = None) -> None:
        """`folder` is where relative paths start. With a pack, files come from that and from nowhere else."""
        self._http = http
        self._folder = folder
        self._pack = pack

    def get(self, wanted: WantedFile, progress: Callable[[int], None] | None = None) -> Path:
        path = cache_dir() / "files-v1" / wanted.digest / wanted.name
        if _is_stamped(path):
            return path
        with cache_entry(path.parent):
            if _is_stamped(path):
                return path
            if not (path.is_file() and digest_of(path, wanted.algorithm) == wanted.digest):
                partial = path.with_name(".partial")
                try:
                    with partial.open("w+b") as file:
                        self._copy(wanted, file, progress)
                    partial.replace(path)
                finally:
                    partial.unlink(missing_ok=True)
            if not is_read_only(path.parent):
                _stamp_path(path).write_text(_stamp(path))
        return path

    def _copy(self, wanted: WantedFile, file: IO[bytes], progress: Callable[[int], None] | None) -> None:
        url = absolute_url(wanted.url, self._folder)
        source = local_path(url)
        if self._pack:
            with self._pack.open(wanted.digest, wanted.name) as member:
                actual = save_chunks(iter(lambda: member.read(1 << 20), b""), file, progress)
        elif source and not source.is_file():
            raise InputError(f"the lock needs {source}, which does not exist", hint="restore it, or solve again")
        else:
            actual = self._http.download(url, file, None, progress)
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
    """Be the only thread or process that writes in this folder of the cache."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with contextlib.nullcontext() if is_read_only(folder) else file_lock(folder / ".lock"):
            yield
    except OSError as error:
        raise SystemFault(
            f"{folder}: cannot be written: {error.strerror or error}",
            hint="make room there, or set LOCKGEN_CACHE_DIR to another folder",
        ) from error


def _stamp_path(path: Path) -> Path:
    return path.with_name(".checked")


def _stamp(path: Path) -> str:
    status = path.stat()
    return f"{path.name} {status.st_size} {status.st_mtime_ns}"


def _is_stamped(path: Path) -> bool:
    """Has the file been left alone since it was hashed? Hashing gigabytes anew would take most of an install."""
    try:
        return _stamp_path(path).read_text() == _stamp(path)
    except (OSError, ValueError):
        return False
