"""Reading a project in a folder without running any of its code."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from lockgen.base.errors import SystemFault
from lockgen.net.git import git_output
from lockgen.sources.pypi.metadata import Metadata
from lockgen.sources.pypi.sdist import WITH_PKG_RESOURCES, read_project

DECLARING_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta/history")
# What builds and tools leave in a project. setuptools would take deleted modules from an old `build`.
_LEFTOVER = re.compile(
    r"^(build|dist)/|(^|/)(\.[^/]+|__pycache__|node_modules|[^/]+\.egg-info)/|(^|/)\.git$|-lock\.yml$"
)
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


def project_files(folder: Path) -> list[str]:
    """What a build of a local project sees: all that git tracks, and what is new, not ignored and not a leftover."""

    def listed(*options: str) -> list[str]:
        with contextlib.suppress(SystemFault):
            return git_output(str(folder), "-C", folder, "ls-files", "-z", *options, check=False).split("\0")[:-1]
        return []

    tracked = listed("--cached")
    others = listed("--others", "--exclude-standard")
    if set(DECLARING_FILES).isdisjoint([*tracked, *others]):
        # It is in no repository, or git ignores it whole.
        tracked, others = [], list(_walked(folder))
    environments = tuple(
        name.removesuffix(mark) for name in others for mark in _ENVIRONMENT_MARKS if name.endswith(f"/{mark}")
    )
    names = {*tracked, *(name for name in others if not (_LEFTOVER.search(name) or name.startswith(environments)))}
    found: list[str] = []
    for name in sorted(names):
        path = folder / name
        if path.is_dir() and not path.is_symlink():  # A submodule, or a repository within this one.
            found += (f"{name.rstrip('/')}/{inner}" for inner in project_files(path))
        elif path.exists():
            found.append(name)
    return found


def _walked(folder: Path) -> Iterator[str]:
    for parent, folders, files in os.walk(folder):
        inside = Path(parent).relative_to(folder)
        links = [name for name in folders if Path(parent, name).is_symlink()]
        folders[:] = [
            name
            for name in folders
            if not (_LEFTOVER.search(f"{inside / name}/") or _is_environment(Path(parent, name)))
        ]
        yield from ((inside / name).as_posix() for name in (*files, *links))


def copy_of_project(folder: Path, destination: Path) -> Path:
    """A copy at the same place in a stand-in for its repository, so that a version can still come from git."""
    top = next((above for above in (folder, *folder.parents) if (above / ".git").exists()), folder)
    copy = destination / folder.relative_to(top)
    for name in project_files(folder):
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        (shutil.copytree if (folder / name).is_dir() else shutil.copy2)(folder / name, copy / name)
    # What lies beside it, such as a README that it names or the repository's own .git, is only pointed at.
    for above in (above for above in (folder, *folder.parents) if above.is_relative_to(top)):
        for entry in [above / ".git"] if above == folder else above.iterdir():
            link = destination / entry.relative_to(top)
            if entry.exists() and not link.exists():
                link.symlink_to(entry)
    return copy
