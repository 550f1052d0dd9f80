"""Reading a project in a folder without running any of its code."""

from __future__ import annotations

import hashlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from lockgen.sources.pypi.metadata import Metadata
from lockgen.sources.pypi.sdist import WITH_PKG_RESOURCES, read_project

DECLARING_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
_NOT_SOURCE = ("build", "dist", "node_modules", "__pycache__")


def read_tree(folder: Path) -> Metadata:
    """Not from an egg-info: in a working folder that is only what some earlier build left behind."""
    contents = {name: (folder / name).read_bytes() for name in DECLARING_FILES if (folder / name).is_file()}
    return read_project(source_files(folder), contents)


def is_project(folder: Path) -> bool:
    return any((folder / name).is_file() for name in ("pyproject.toml", "setup.py"))


def _is_environment(folder: Path) -> bool:
    return (folder / "pyvenv.cfg").exists() or (folder / "conda-meta").exists()


def source_files(folder: Path) -> Iterator[PurePosixPath]:
    for parent, folders, files in os.walk(folder):
        folders[:] = [
            name
            for name in folders
            if not (
                name.startswith(".")
                or name.endswith(".egg-info")
                or name in _NOT_SOURCE
                or _is_environment(Path(parent, name))
            )
        ]
        yield from (PurePosixPath(Path(parent, name).relative_to(folder).as_posix()) for name in files)


def declared_digest(folder: Path, requires: tuple[str, ...] | None) -> str:
    """Changes when the project's requirements may have, and not with an ordinary commit."""
    metadata = read_tree(folder)
    parts = [
        *sorted(text for text in metadata.build_requires if text != WITH_PKG_RESOURCES),
        metadata.requires_python or "",
    ]
    if requires is None and metadata.dynamic:
        files = [*(folder / name for name in DECLARING_FILES), *sorted(folder.glob("requirements*.txt"))]
        parts += [file.read_text(errors="replace") for file in files if file.is_file()]
    else:
        parts += sorted(metadata.requires if requires is None else requires)
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:16]


def copy_of(folder: Path, destination: Path) -> Path:
    """A copy to build in, since a build leaves files behind."""

    def ignored(parent: str, names: list[str]) -> list[str]:
        return [name for name in names if name == "node_modules" or _is_environment(Path(parent, name))]

    return Path(shutil.copytree(folder, destination, symlinks=True, ignore=ignored))
