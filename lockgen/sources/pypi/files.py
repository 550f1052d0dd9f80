"""Metadata and hashes of the files on an index, by the cheapest way that the server offers."""

from __future__ import annotations

import hashlib
import os
import tempfile

from packaging.utils import canonicalize_name

from lockgen.base import limits
from lockgen.base.errors import SystemFault
from lockgen.base.locations import local_path, without_credentials
from lockgen.net.cache import Bucket
from lockgen.net.http import Http, check_digest, not_cached_error
from lockgen.sources.pypi.metadata import Metadata, parse_metadata
from lockgen.sources.pypi.pages import IndexFile


class IndexFiles:
    def __init__(self, http: Http) -> None:
        self._http = http
        self._metadata = Bucket("metadata-v3")
        self._hashes = Bucket("hashes-v2")
        self._stamps = Bucket("stamps-v2")

    def cached_metadata(self, file: IndexFile) -> Metadata | None:
        """What can be told without asking a server or opening the file."""
        return self._remembered(None if local_path(file.url) else file.sha256)

    def _remembered(self, key: str | None) -> Metadata | None:
        cached = key and self._metadata.get(key)
        return Metadata.from_json(cached) if cached else None

    def metadata(self, file: IndexFile) -> Metadata:
        key = self._identity(file)
        if cached := self._remembered(key):
            return cached
        metadata = self._from_pep_658(file) or self._from_archive(file)
        if key:
            self._metadata.put(key, metadata.to_json())
        return metadata

    def sha256(self, file: IndexFile) -> str:
        """The file's hash. Where the index gives none, the file is downloaded for it."""
        if file.sha256:
            return file.sha256
        key = self._identity(file)
        if key and (cached := self._hashes.get(key)):
            return str(cached)
        from lockgen.net.remote_file import download_archive

        with tempfile.TemporaryFile() as spool:
            digest = download_archive(self._http, file.url, spool, file.size, None)
        if key:
            self._hashes.put(key, digest)
        return digest

    def _identity(self, file: IndexFile) -> str | None:
        """A cache key that changes with the file's contents, if one can be had."""
        if local_path(file.url):
            return None
        if file.sha256:
            return file.sha256
        if self._http.offline:
            stamp = self._stamps.get(file.url)
            if stamp is None:
                raise not_cached_error(file.name)
            return str(stamp)
        headers = self._http.stream(file.url, lambda reply: reply.headers, {"Range": "bytes=0-0"}, (206, 416, 501))
        size = headers.get("content-range") or headers.get("content-length")
        # With no validator nothing says that the file is the same, so the key is new each time.
        changed = headers.get("etag") or headers.get("last-modified") or os.urandom(8).hex()
        stamp = f"{file.url} {size} {changed}"
        self._stamps.put(file.url, stamp)
        return stamp

    def _from_pep_658(self, file: IndexFile) -> Metadata | None:
        if file.metadata is None or not file.is_wheel or local_path(file.url):
            return None
        base, mark, query = file.url.partition("?")
        url = f"{base}.metadata{mark}{query}"
        reply = self._http.get(url, also=(403, 404), limit=limits.METADATA)
        if reply.status != 200 or not (file.metadata or reply.is_delimited):
            return None
        check_digest(url, hashlib.sha256(reply.body).hexdigest(), file.metadata)
        try:
            metadata = parse_metadata(reply.body)
        except limits.LimitError as error:
            raise SystemFault(f"{without_credentials(url)}: {error.cause}") from error
        # With no hash to vouch for it, only the wheel itself may condemn a release.
        is_plausible = not metadata.defect and _is_about(metadata, file)
        return metadata if is_plausible or (file.metadata and metadata.name) else None

    def _from_archive(self, file: IndexFile) -> Metadata:
        from lockgen.net.archives import BrokenArchive
        from lockgen.net.remote_file import read_archive
        from lockgen.sources.pypi.sdist import read_sdist
        from lockgen.sources.pypi.wheel import read_wheel

        read = read_wheel if file.is_wheel else lambda data: read_sdist(data, file.name)
        try:
            return read_archive(self._http, file.url, file.size, file.sha256, read, whole=not file.is_wheel)
        except BrokenArchive as error:
            return Metadata(defect=f"has a file that cannot be read: {file.name} ({error})")


def _is_about(metadata: Metadata, wheel: IndexFile) -> bool:
    name, version, *_ = [*wheel.name.split("-"), ""]
    return (metadata.name, metadata.version) == (canonicalize_name(name), version)
