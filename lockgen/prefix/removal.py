"""Deleting packages' files from a prefix, and nothing else in it or outside it."""

from __future__ import annotations

import contextlib
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

# What uv and rattler call a file until it is whole.
_TEMPORARY = re.compile(r"\.tmp[A-Za-z0-9]{6}")
# rattler's trials of links, a record that it has not named yet, and a file that lockgen was replacing.
_SCRAP = re.compile(r"(symtest|sentinel)_[0-9a-f-]{36}|prefix_record_[A-Za-z0-9]{6}|\..+\.[0-9a-f]{12}\.tmp")


def scraps_left_in(prefix: Path) -> list[str]:
    """The temporary files of a killed install, which no package lists."""
    found = (path for pattern in ("*", "conda-meta/*", "etc/conda/*activate.d/*") for path in prefix.glob(pattern))
    return [path.relative_to(prefix).as_posix() for path in found if _SCRAP.fullmatch(path.name)]


def remove_files(prefix: Path, paths: Iterable[str]) -> None:
    """With their bytecode and the folders that become empty, which Python would import as namespace packages."""
    names: defaultdict[str, set[str]] = defaultdict(set)
    for path in paths:
        parent, _, name = path.rpartition("/")
        names[parent].add(name)
    # Deepest first, so that a folder is empty by the time that its parent is looked at.
    for parent in sorted(names, key=len, reverse=True):
        folder = prefix / parent
        if folder.is_dir() and folder.resolve().is_relative_to(prefix):
            _remove_from(folder, names[parent])
        _prune(folder, prefix)


def _remove_from(folder: Path, names: set[str]) -> None:
    for entry in list(folder.iterdir()):
        if entry.name == "__pycache__" and entry.is_dir() and not entry.is_symlink():
            for file in list(entry.iterdir()):
                if f"{file.name.partition('.')[0]}.py" in names:
                    _remove(file)
            _remove(entry)
        elif entry.name in names or _TEMPORARY.fullmatch(entry.name):
            _remove(entry)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        with contextlib.suppress(OSError):
            path.rmdir()
    else:
        path.unlink(missing_ok=True)


def _prune(folder: Path, prefix: Path) -> None:
    while folder != prefix and folder.resolve().is_relative_to(prefix):
        try:
            folder.rmdir()
        except FileNotFoundError:
            pass
        except OSError:
            return
        folder = folder.parent
