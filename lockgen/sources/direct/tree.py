"""This module reads and copies a project in a local folder, without running any of its code."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath

from lockgen.base.errors import SystemFault
from lockgen.base.toml import parse_toml
from lockgen.declared.files import ProjectFiles
from lockgen.declared.metadata import Metadata
from lockgen.declared.named_files import METADATA_FILES, named_files, text_of, usual_files
from lockgen.declared.project import DYNAMIC, WITH_PKG_RESOURCES, Declaration, read_project
from lockgen.net.git import git_output
from lockgen.spec.model import PythonEntry

_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta/history")
# Builds and tools leave these in a project. From an old `build` folder, setuptools would take deleted modules.
_LEFTOVER = re.compile(
    r"^(build|dist)/|(^|/)(\.[^/]+|__pycache__|node_modules|[^/]+\.egg-info)/|(^|/)\.git$|-lock\.yml$"
)
_NOT_SOURCE = ("build", "dist", "node_modules", "__pycache__")


def is_project(folder: Path) -> bool:
    """Return whether a folder holds a Python project that can be built."""
    return any((folder / name).is_file() for name in ("pyproject.toml", "setup.py"))


def read_folder(folder: Path, pyproject: str | None = None) -> Declaration:
    """Return what the project in a folder declares, without looking through its sources for compiled code."""
    return read_project(ProjectFiles.in_folder(folder, pyproject), needs_extras=False)


def read_tree_of_entry(entry: PythonEntry, folder: Path, pyproject: str | None, *, may_build: bool) -> Metadata:
    """Return the metadata of the project that an entry names. If it `may_build`, only fixed fields count as known."""
    project = read_project(
        ProjectFiles.in_folder(folder, pyproject), source_files(folder), needs_extras=bool(entry.extras)
    )
    if project.is_fixed or not may_build:
        return project.metadata
    return replace(project.metadata, dynamic=True, defect=DYNAMIC)


def declared_digests(folder: Path, requires: tuple[str, ...] | None, pyproject: str | None = None) -> Iterator[str]:
    """Yield a digest that changes when a project's requirements may have changed, but not with an ordinary commit.

    `requires` are the project's requirements if the spec lists them. A second digest is the one that older locks have.
    """
    project = read_folder(folder, pyproject)
    metadata = project.metadata if project.is_fixed else replace(project.metadata, requires_python=None)
    if requires is not None or project.is_fixed:
        yield _digest(metadata, sorted(metadata.requires if requires is None else requires))
    else:
        named = [f"{name}\n{text_of(folder / name)}" for name in named_files(folder)]
        yield _digest(metadata, [*_usual_texts(folder, pyproject), *named])
    if requires is None:
        yield _digest(metadata, _usual_texts(folder, pyproject))


def declared_digest(folder: Path, requires: tuple[str, ...] | None, pyproject: str | None = None) -> str:
    """Return the digest of a project's requirements that a solve records."""
    return next(declared_digests(folder, requires, pyproject))


def _usual_texts(folder: Path, pyproject: str | None) -> list[str]:
    texts = {name: text_of(folder / name) for name in usual_files(folder) if (folder / name).is_file()}
    if pyproject:
        # The spec's own tables and the groups are compared entry by entry, and a new task changes no requirement.
        tables = parse_toml(pyproject)
        tables.pop("dependency-groups", None)
        tables.get("tool", {}).pop("lockgen", None)
        texts["pyproject.toml"] = repr(tables)
    return list(texts.values())


def _digest(metadata: Metadata, requirements: list[str]) -> str:
    build_requires = sorted(text for text in metadata.build_requires if text != WITH_PKG_RESOURCES)
    parts = [*build_requires, metadata.requires_python or "", *requirements]
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:16]


def file_stamps(folder: Path, names: Iterable[str]) -> list[tuple[str, int, int]]:
    """Return the name, the size and the time of the last change of each of these files that exists."""
    stats = [(name, (folder / name).stat()) for name in names if (folder / name).exists()]
    return [(name, stat.st_size, stat.st_mtime_ns) for name, stat in stats]


def source_files(folder: Path) -> Iterator[PurePosixPath]:
    """Yield a project's files, leaving out hidden folders, environments and what builds leave behind."""

    def holds_source(path: Path) -> bool:
        is_leftover = path.name.startswith(".") or path.name.endswith(".egg-info") or path.name in _NOT_SOURCE
        return not is_leftover and not _is_environment(path)

    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if holds_source(Path(parent, name))]
        yield from (PurePosixPath(Path(parent, name).relative_to(folder).as_posix()) for name in files)


def _is_environment(folder: Path) -> bool:
    return (folder / "pyvenv.cfg").exists() or (folder / "conda-meta").exists()


def project_files(folder: Path) -> list[str]:
    """Return the files that a build of a local project sees.

    They are all that git tracks, and the untracked files that are neither ignored nor left over from a build.
    """
    tracked = _list_with_git(folder, "--cached")
    untracked = _list_with_git(folder, "--others", "--exclude-standard")
    if set(METADATA_FILES).isdisjoint([*tracked, *untracked]):
        # The project is in no repository, or git ignores all of it.
        tracked, untracked = [], list(_list_without_git(folder))
    environments: tuple[str, ...] = ()
    for mark in _ENVIRONMENT_MARKS:
        environments += tuple(name.removesuffix(mark) for name in untracked if name.endswith(f"/{mark}"))
    untracked = [name for name in untracked if not (_LEFTOVER.search(name) or name.startswith(environments))]
    found: list[str] = []
    for name in sorted({*tracked, *untracked}):
        path = folder / name
        if path.is_dir() and not path.is_symlink():
            # This is a submodule, or another repository within this one.
            found += (f"{name.rstrip('/')}/{inner}" for inner in project_files(path))
        elif path.exists():
            found.append(name)
    return found


def _list_with_git(folder: Path, *options: str) -> list[str]:
    from lockgen.host.probe import find_developer_tool

    if not find_developer_tool("git"):
        return []
    with contextlib.suppress(SystemFault):
        return git_output(str(folder), "-C", folder, "ls-files", "-z", *options, check=False).split("\0")[:-1]
    return []


def _list_without_git(folder: Path) -> Iterator[str]:
    for parent, folders, files in os.walk(folder):
        inside = Path(parent).relative_to(folder)
        links = [name for name in folders if Path(parent, name).is_symlink()]
        folders[:] = [
            name
            for name in folders
            if not (_LEFTOVER.search(f"{inside / name}/") or _is_environment(Path(parent, name)))
        ]
        yield from ((inside / name).as_posix() for name in (*files, *links))


def copy_of(folder: Path, destination: Path) -> Path:
    """Copy a whole folder apart from any environments in it, so that a build leaves nothing in the original."""

    def ignored(parent: str, names: list[str]) -> list[str]:
        return [name for name in names if name == "node_modules" or _is_environment(Path(parent, name))]

    return Path(shutil.copytree(folder, destination, symlinks=True, ignore=ignored))


def copy_of_project(folder: Path, destination: Path) -> Path:
    """Copy the `project_files` of a local project for a build, and return the copy's folder.

    The copy lies at the same place in a stand-in for its repository, so that its version can still come from git.
    """
    folders_above = (folder, *folder.parents)
    top = next((above for above in folders_above if (above / ".git").exists()), folder)
    copy = destination / folder.relative_to(top)
    for name in project_files(folder):
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        if (folder / name).is_dir():
            shutil.copytree(folder / name, copy / name)
        else:
            shutil.copy2(folder / name, copy / name)
    # What lies beside the project, such as a README that it names or the repository's own .git, is only linked to.
    beside = [folder / ".git"]
    for above in folder.parents:
        if above.is_relative_to(top):
            beside += above.iterdir()
    for entry in beside:
        link = destination / entry.relative_to(top)
        if entry.exists() and not link.exists():
            link.symlink_to(entry)
    return copy
