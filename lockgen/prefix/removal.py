"""Deletes packages' files from a prefix, and nothing else in it or outside it."""

from __future__ import annotations

import contextlib
import os
import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from pathlib import Path

# uv and rattler give a file such a name until it is whole.
_PARTIAL_FILE = re.compile(r"\.tmp[A-Za-z0-9]{6}")
# These are rattler's tests of links, a record that it has not named yet, and a file that lockgen was replacing.
_LEFTOVER = re.compile(r"(symtest|sentinel)_[0-9a-f-]{36}|prefix_record_[A-Za-z0-9]{6}|\..+\.[0-9a-f]{12}\.tmp")


def leftovers_in(prefix: Path) -> list[str]:
    """List the temporary files that a killed install left behind, which no package's record names."""
    found = []
    for pattern in ("*", "conda-meta/*", "etc/conda/*activate.d/*"):
        found += [path for path in prefix.glob(pattern) if _LEFTOVER.fullmatch(path.name)]
    return [path.relative_to(prefix).as_posix() for path in found]


def names_by_folder(paths: Iterable[str]) -> dict[str, set[str]]:
    """Group relative paths by their folder, which is "" for the top."""
    names: defaultdict[str, set[str]] = defaultdict(set)
    for path in paths:
        folder, _, name = path.rpartition("/")
        names[folder].add(name)
    return names


def remove_files(prefix: Path, paths: Iterable[str]) -> None:
    """Delete these files, their bytecode, and the folders that become empty.

    Python would import an empty folder as a namespace package.
    """

    @cache
    def is_inside(folder: str) -> bool:
        """Tell whether a folder is really in the prefix, since a symbolic link may lead out of it."""
        if not folder:
            return True
        if (prefix / folder).is_symlink() or not is_inside(folder.rpartition("/")[0]):
            return (prefix / folder).resolve().is_relative_to(prefix)
        return True

    visited = set()
    for folder, names in names_by_folder(paths).items():
        if is_inside(folder):
            _remove_from(prefix / folder, names)
        while folder and folder not in visited:
            visited.add(folder)
            folder = folder.rpartition("/")[0]
    # The deepest go first, so that a folder is empty by the time that its parent is tried.
    for folder in sorted(visited, key=len, reverse=True):
        if is_inside(folder):
            with contextlib.suppress(OSError):
                (prefix / folder).rmdir()


def _remove_from(folder: Path, names: set[str]) -> None:
    if not folder.is_dir():
        return
    for entry in list(os.scandir(folder)):
        if entry.name == "__pycache__" and entry.is_dir(follow_symlinks=False):
            for compiled in list(os.scandir(entry)):
                if source_name(compiled.name) in names:
                    _remove(compiled)
            _remove(entry)
        elif entry.name in names or _PARTIAL_FILE.fullmatch(entry.name):
            _remove(entry)


def source_name(bytecode_name: str) -> str:
    """Return the name of the source file that a file in __pycache__ was compiled from."""
    return f"{bytecode_name.partition('.')[0]}.py"


def _remove(entry: os.DirEntry[str]) -> None:
    """Delete a file or a link, or a folder if it is empty."""
    if entry.is_dir(follow_symlinks=False):
        with contextlib.suppress(OSError):
            os.rmdir(entry)  # noqa: PTH106
    else:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(entry)  # noqa: PTH108
