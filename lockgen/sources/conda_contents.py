"""Which Python distributions a conda package holds, read from the package itself."""

from __future__ import annotations

import hashlib
import json
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import IO, TypeVar

from packaging.utils import canonicalize_name

from lockgen import limits
from lockgen.errors import SystemFault
from lockgen.locations import file_name, without_credentials
from lockgen.net.archives import BrokenArchive, open_in_zip, open_zip, read_member, tar_members
from lockgen.net.cache import Bucket
from lockgen.net.http import Http
from lockgen.net.remote_file import download_archive, read_archive
from lockgen.sources.conda_package import CondaPackage
from lockgen.sources.metadata import Metadata, parse_metadata, requirements_from_egg_info

T = TypeVar("T")

_INFO_PATH = re.compile(
    r"(?:[Ll]ib/(?:python[\d.]+t?/)?)?site-packages/"
    r"(?P<stem>[^/]+?)(?:\.dist-info|\.egg-info|\.egg/EGG-INFO)(?:/(?P<file>.*))?"
)


def _name_and_version(stem: str) -> tuple[str, str]:
    match = re.fullmatch(r"(.+?)-(\d[^-]*)(?:-.*)?", stem) or re.fullmatch(r"(.+)-(.*)", stem)
    return (canonicalize_name(match[1]), match[2]) if match else (canonicalize_name(stem), "")


def distributions_in(paths: Iterable[str]) -> dict[str, str]:
    """Name and version (empty if unknown) of each distribution at the top of site-packages."""
    matches = (_INFO_PATH.fullmatch(path) for path in paths if "-info" in path or "EGG-INFO" in path)
    return dict(sorted({_name_and_version(match["stem"]) for match in matches if match}))


class CondaContents:
    def __init__(self, http: Http) -> None:
        self._http = http
        self._cache = Bucket("conda-contents-v1")

    def distributions(self, package: CondaPackage) -> dict[str, str]:
        key = _key(package, "distributions")
        found: dict[str, str] | None = self._cache.get(key)
        if found is None:
            found = distributions_in(self._read(package, _paths))
            self._cache.put(key, found)
        return found

    def metadata(self, package: CondaPackage, distribution: str) -> Metadata:
        key = _key(package, f"metadata {distribution}")
        if cached := self._cache.get(key):
            return Metadata.from_json(cached)
        metadata = self._read(package, lambda file, name: _metadata(file, name, distribution))
        self._cache.put(key, metadata.to_json())
        return metadata

    def hashes(self, package: CondaPackage) -> tuple[str, str]:
        """MD5 and SHA-256 from a download, for a package whose repodata lacks either."""
        md5 = package.record.md5
        key = _key(package, "hashes")
        hashes = self._cache.get(key)
        if hashes is None:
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


def _members(file: IO[bytes], name: str, component: str) -> Iterator[tuple[str, IO[bytes]]]:
    """A .conda file is a zip with a tar archive for each component; a .tar.bz2 file has both in one."""
    if not name.endswith(".conda"):
        return tar_members(file)
    archive = open_zip(file)
    found = [each for each in archive.infolist() if each.filename.startswith(f"{component}-")]
    if len(found) != 1:
        raise BrokenArchive(f"it should have exactly one {component} component")
    return tar_members(open_in_zip(archive, found[0]))


def _paths(file: IO[bytes], name: str) -> list[str]:
    members = []
    for path, member in _members(file, name, "info"):
        if path == "info/paths.json":
            data = read_member(member, limits.PATHS_FILE)
            limits.MEMBERS.check(data.count(b"{") + data.count(b"["))
            try:
                return [str(entry["_path"]) for entry in json.loads(data)["paths"]]
            except (ValueError, TypeError) as error:
                raise BrokenArchive("its info/paths.json is not valid") from error
        if path == "info/files":
            data = read_member(member, limits.PATHS_FILE)
            limits.MEMBERS.check(data.count(b"\n"))
            return [line.rstrip("\r") for line in data.decode("utf-8", "replace").split("\n")]
        members.append(path)
    return members


def _metadata(file: IO[bytes], name: str, distribution: str) -> Metadata:
    metadata = Metadata()
    egg_requires = None
    for path, member in _members(file, name, "pkg"):
        match = _INFO_PATH.fullmatch(path)
        if not match or _name_and_version(match["stem"])[0] != distribution:
            continue
        if match["file"] == "METADATA":
            return parse_metadata(read_member(member, limits.METADATA))
        if match["file"] in ("PKG-INFO", None):
            metadata = parse_metadata(read_member(member, limits.METADATA))
        elif match["file"] == "requires.txt":
            egg_requires = requirements_from_egg_info(read_member(member, limits.METADATA).decode("utf-8", "replace"))
    return replace(metadata, requires=egg_requires[0], extras=egg_requires[1]) if egg_requires else metadata
