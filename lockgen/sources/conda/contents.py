"""This module fetches facts that only a conda package's own file has, and caches them by the package's hash."""

from __future__ import annotations

import hashlib
import tempfile
from collections.abc import Callable
from typing import IO, TypeVar

from lockgen.base.errors import SystemFault
from lockgen.base.locations import file_name
from lockgen.base.secrets import without_credentials
from lockgen.declared.metadata import Metadata
from lockgen.net.cache import Bucket
from lockgen.net.http import Http
from lockgen.sources.conda.package import CondaPackage

T = TypeVar("T")


class CondaContents:
    """This class reads inside conda packages. It is blocking and thread-safe."""

    def __init__(self, http: Http) -> None:
        self._http = http
        self._cache = Bucket("conda-contents-v3")

    def cached_distributions(self, package: CondaPackage) -> dict[str, str] | None:
        """Return what `distributions` found earlier, or None if the package has not been read."""
        found: dict[str, str] | None = self._cache.get(_key(package, "distributions"))
        return found

    def distributions(self, package: CondaPackage) -> dict[str, str]:
        """Read the package, and return the version of each Python distribution in it."""
        from lockgen.sources.conda.archive import read_distributions

        found = self._read(package, read_distributions)
        self._cache.put(_key(package, "distributions"), found)
        return found

    def metadata(self, package: CondaPackage, distribution: str) -> Metadata:
        """Return the metadata of one distribution in the package."""
        key = _key(package, f"metadata {distribution}")
        if cached := self._cache.get(key):
            return Metadata.from_json(cached)
        from lockgen.sources.conda.archive import read_metadata

        metadata = self._read(package, lambda file, name: read_metadata(file, name, distribution))
        self._cache.put(key, metadata.to_json())
        return metadata

    def hashes(self, package: CondaPackage) -> tuple[str, str]:
        """Return the MD5 and SHA-256 of a package whose repodata lacks either. This downloads the package."""
        md5 = package.record.md5
        key = _key(package, "hashes")
        hashes = self._cache.get(key)
        if hashes is None:
            from lockgen.net.remote_file import download_archive

            with tempfile.TemporaryFile() as spool:
                sha256 = download_archive(self._http, package.url, spool, package.record.size, package.sha256)
                digest = hashlib.md5(usedforsecurity=False)
                while chunk := spool.read(1 << 20):
                    digest.update(chunk)
            if md5 and md5 != digest.digest():
                raise SystemFault(f"{without_credentials(package.url)} does not have its channel's MD5")
            hashes = [digest.hexdigest(), sha256]
            self._cache.put(key, hashes)
        return hashes[0], hashes[1]

    def _read(self, package: CondaPackage, read: Callable[[IO[bytes], str], T]) -> T:
        from lockgen.net.archives import BrokenArchive
        from lockgen.net.remote_file import read_archive

        name = file_name(package.url)
        try:
            return read_archive(
                self._http, package.url, package.record.size, package.sha256, lambda file: read(file, name)
            )
        except BrokenArchive as error:
            raise SystemFault(f"{without_credentials(package.url)} is not a conda package: {error}") from error


def _key(package: CondaPackage, what: str) -> str:
    identity = package.sha256 or f"{package.url} {package.record.md5!r} {package.record.size}"
    return f"{identity} {what}"
