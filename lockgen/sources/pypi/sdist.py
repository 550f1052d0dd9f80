"""The files of an sdist, and the metadata that they declare."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import IO

from lockgen.base import limits
from lockgen.declared.files import ProjectFiles
from lockgen.declared.metadata import (
    Metadata,
)
from lockgen.declared.project import read_project
from lockgen.net.archives import open_in_zip, open_zip, read_member, tar_members

_METADATA_FILE = re.compile(
    r"PKG-INFO|pyproject\.toml|setup\.(py|cfg)|requirements[\w-]*\.txt|([^/]+/)?[^/]+\.egg-info/(requires\.txt|PKG-INFO)"
)


def read_sdist(file: IO[bytes], file_name: str) -> Metadata:
    """Return the metadata of an sdist, with its build requirements and whether it needs a compiler."""
    paths: list[PurePosixPath] = []
    contents: dict[str, bytes] = {}
    size = 0
    for name, member in sdist_members(file, file_name):
        path = PurePosixPath(*PurePosixPath(name).parts[1:])
        paths.append(path)
        if _METADATA_FILE.fullmatch(str(path)):
            contents[str(path)] = read_member(member, limits.METADATA)
            size += len(contents[str(path)])
            limits.METADATA.check(size)
    return read_project(ProjectFiles(contents.get), paths).metadata


def sdist_members(file: IO[bytes], file_name: str) -> Iterator[tuple[str, IO[bytes]]]:
    """Yield the name and contents of each file in an sdist, which may be a tar or a zip archive."""
    if not file_name.endswith(".zip"):
        yield from tar_members(file)
        return
    with open_zip(file) as archive:
        for info in archive.infolist():
            with open_in_zip(archive, info) as opened:
                yield info.filename, opened
