"""This module reads which Python distributions a conda package holds, and their metadata.

A solve reads only a few blocks of an untrusted remote file. rattler needs the whole file on disk, and
conda-package-streaming puts no limit on what a header may claim, so the limited readers of `net.archives` are used.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import IO

from packaging.utils import canonicalize_name

from lockgen.base import limits
from lockgen.declared.metadata import Metadata, parse_metadata, requirements_from_egg_info
from lockgen.net.archives import BrokenArchive, open_in_zip, open_zip, read_member, tar_members

_INFO_PATH = re.compile(
    r"(?:[Ll]ib/(?:python[\d.]*t?/)?)?site-packages/"
    r"(?P<stem>[^/]+?)(?:\.dist-info|\.egg-info|\.egg/EGG-INFO)(?:/(?P<file>.*))?"
)
_FIRST_READ = 1 << 20


def _name_and_version(stem: str) -> tuple[str, str]:
    match = re.fullmatch(r"(.+?)-(\d[^-]*)(?:-.*)?", stem) or re.fullmatch(r"(.+)-(.*)", stem)
    return (canonicalize_name(match[1]), match[2]) if match else (canonicalize_name(stem), "")


def read_distributions(file: IO[bytes], name: str) -> dict[str, str]:
    """Return the version of each distribution in the package's site-packages, or "" where it is unknown."""
    matches = (_INFO_PATH.fullmatch(path) for path in _paths(file, name) if "-info" in path or "EGG-INFO" in path)
    return dict(sorted({_name_and_version(match["stem"]) for match in matches if match}))


def _members(file: IO[bytes], name: str, component: str) -> Iterator[tuple[str, IO[bytes]]]:
    """Yield the files of a package's `info` or `pkg` component.

    A .conda file is a zip with a tar archive for each component. A .tar.bz2 file has both in one archive.
    """
    if not name.endswith(".conda"):
        return tar_members(file)
    archive = open_zip(file)
    found = [member for member in archive.infolist() if member.filename.startswith(f"{component}-")]
    if len(found) != 1:
        raise BrokenArchive(f"it should have exactly one {component} component")
    # Reading ahead fetches an ordinary `info` component in one request. The extra kilobyte is for its zip header.
    file.seek(max(0, found[0].header_offset))
    file.read(min(found[0].compress_size + 1024, _FIRST_READ))
    return tar_members(open_in_zip(archive, found[0]))


def _paths(file: IO[bytes], name: str) -> list[str]:
    """Return the paths that the package installs, from its list of them or else from the archive itself."""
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


def read_metadata(file: IO[bytes], name: str, distribution: str) -> Metadata:
    """Return the metadata of one distribution in the package, from its dist-info or its egg-info."""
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
