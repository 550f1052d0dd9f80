"""This module gets the metadata and hashes of the files on an index, in the cheapest way that the server offers."""

from __future__ import annotations

import hashlib
import os
import tempfile
from dataclasses import replace
from typing import IO

from packaging.utils import canonicalize_name

from lockgen.base import limits
from lockgen.base.errors import SystemFault
from lockgen.base.locations import local_path
from lockgen.base.secrets import without_credentials
from lockgen.declared.metadata import Metadata, parse_metadata
from lockgen.net.cache import Bucket
from lockgen.net.http import Http, check_digest, not_cached_error
from lockgen.sources.pypi.pages import IndexFile


class IndexFiles:
    """This class reads metadata and hashes, and caches them by each file's contents. It is blocking and thread-safe."""

    def __init__(self, http: Http) -> None:
        self._http = http
        self._metadata = Bucket("metadata-v4")
        self._hashes = Bucket("hashes-v2")
        self._stamps = Bucket("stamps-v2")

    def cached_metadata(self, file: IndexFile) -> Metadata | None:
        """Return a file's metadata if that takes no request and no reading of the file, and otherwise None."""
        return self._cached(file, None if local_path(file.url) else file.sha256)

    def _cached(self, file: IndexFile, key: str | None) -> Metadata | None:
        cached = key and self._metadata.get(_metadata_key(file, key))
        return Metadata.from_json(cached) if cached else None

    def metadata(self, file: IndexFile) -> Metadata:
        """Return a file's metadata from the cache, its PEP 658 file, range requests or a download, in that order."""
        key = self._content_key(file)
        if cached := self._cached(file, key):
            return cached
        metadata = self._from_pep_658(file) or self._from_archive(file)
        if key:
            self._metadata.put(_metadata_key(file, key), metadata.to_json())
        return metadata

    def sha256(self, file: IndexFile) -> str:
        """Return a file's SHA-256. If the index gives none, the file is downloaded to compute it."""
        if file.sha256:
            return file.sha256
        key = self._content_key(file)
        if key and (cached := self._hashes.get(key)):
            return str(cached)
        from lockgen.net.remote_file import download_archive

        with tempfile.TemporaryFile() as spool:
            digest = download_archive(self._http, file.download_url, spool, file.size, None)
        if key:
            self._hashes.put(key, digest)
        return digest

    def _content_key(self, file: IndexFile) -> str | None:
        """Return a cache key that changes with the file's contents, or None for a local file."""
        if local_path(file.url):
            return None
        if file.sha256:
            return file.sha256
        if self._http.offline:
            stamp = self._stamps.get(file.url)
            if stamp is None:
                raise not_cached_error(file.name)
            return str(stamp)
        first_byte = {"Range": "bytes=0-0"}
        headers = self._http.stream(file.download_url, lambda reply: reply.headers, first_byte, (206, 416, 501))
        size = headers.get("content-range") or headers.get("content-length")
        # Without either header nothing shows that the file is unchanged, so the key is new each time.
        changed = headers.get("etag") or headers.get("last-modified") or os.urandom(8).hex()
        stamp = f"{file.url} {size} {changed}"
        self._stamps.put(file.url, stamp)
        return stamp

    def _from_pep_658(self, file: IndexFile) -> Metadata | None:
        """Return the metadata that the index serves beside a wheel, or None if the wheel itself must be read."""
        if file.metadata is None or not file.is_wheel or local_path(file.url):
            return None
        if not file.uploaded and not file.name.endswith("-any.whl"):
            return None  # The rules on NumPy's ABI need a compiled wheel's date, and only the wheel itself has that.
        base, mark, query = file.download_url.partition("?")
        url = f"{base}.metadata{mark}{query}"
        reply = self._http.get(url, also=(403, 404), limit=limits.METADATA)
        if reply.status != 200 or not (file.metadata or reply.is_delimited):
            return None
        check_digest(url, hashlib.sha256(reply.body).hexdigest(), file.metadata)
        try:
            metadata = parse_metadata(reply.body)
        except limits.LimitError as error:
            raise SystemFault(f"{without_credentials(url)}: {error.cause}") from error
        # If this file has no hash and looks wrong, the wheel is read, so that a bad proxy cannot rule out a release.
        is_plausible = not metadata.defect and _is_about(metadata, file)
        return metadata if is_plausible or (file.metadata and metadata.name) else None

    def _from_archive(self, file: IndexFile) -> Metadata:
        """Read the metadata from the wheel or sdist itself. If the index gives no date, note when it was built."""
        from lockgen.net.archives import BrokenArchive, creation_time
        from lockgen.net.remote_file import read_archive
        from lockgen.sources.pypi.sdist import read_sdist
        from lockgen.sources.pypi.wheel import read_wheel

        def read(archive: IO[bytes]) -> Metadata:
            metadata = read_wheel(archive) if file.is_wheel else read_sdist(archive, file.name)
            built = None if file.uploaded else creation_time(archive)
            return replace(metadata, built=built.isoformat()) if built else metadata

        try:
            return read_archive(self._http, file.download_url, file.size, file.sha256, read, whole=not file.is_wheel)
        except BrokenArchive as error:
            return Metadata(defect=f"has a file that cannot be read: {file.name} ({error})")


def _metadata_key(file: IndexFile, content_key: str) -> str:
    """Return the cache key of a file's metadata, which has a build time only where the index gives no date."""
    return content_key if file.uploaded else f"{content_key} undated"


def _is_about(metadata: Metadata, wheel: IndexFile) -> bool:
    """Return whether the metadata has the name and version that are in the wheel's file name."""
    name, version, *_ = [*wheel.name.split("-"), ""]
    return (metadata.name, metadata.version) == (canonicalize_name(name), version)
