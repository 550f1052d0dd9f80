"""The throw-away copy of a project in which a proof runs its checks, so that they cannot harm the user's files.

Each file lies at its own absolute path below a scratch folder. So the copy keeps the project's name, and its place
beside other local projects.
"""

from __future__ import annotations

import contextlib
import os
import shutil
import stat
import sys
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from lockgen.base.errors import InputError, Problem
from lockgen.base.process import run_process
from lockgen.base.settings import number_setting
from lockgen.base.wording import format_size
from lockgen.net.cache import cache_dir

_LIMIT = "LOCKGEN_TRIAL_COPY_MB"
_DEFAULT_MEGABYTES = 2000
# Even an empty file takes time and a block of the disk.
_SMALLEST_FILE = 4096
_LEFT_OUT = ("__pycache__", ".lockgen")
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")


class _Stamp(NamedTuple):
    """What shows that a file has changed. A folder has only its mode."""

    mode: int
    size: int = 0
    changed_ns: int = 0
    inode: int = 0


def project_root(folder: Path) -> Path:
    """Return the git repository that a folder lies in, or else that folder."""
    folder = folder.resolve()
    return next((above for above in (folder, *folder.parents) if (above / ".git").exists()), folder)


class ProjectCopy:
    """A copy of the folders `roots` in the empty folder `scratch`. The paths in `shared` are linked instead."""

    def __init__(self, roots: Collection[Path], shared: Collection[Path], scratch: Path) -> None:
        self._roots = sorted({root for root in roots if set(roots).isdisjoint(root.parents)})
        self._shared = {path for path in shared if os.path.lexists(path) and set(shared).isdisjoint(path.parents)}
        self._top, self._built = scratch / "copy", scratch / "built"
        # For each path in the copy, where its contents come from.
        self._sources = {self.path_of(path): path for path in self._originals()}
        self._top.mkdir()
        for copy in self._sources:
            self._put_back(copy)
        self._stamps = self._present_stamps()

    def path_of(self, original: Path) -> Path:
        """Return the place in the copy of an absolute path."""
        return self._top / original.relative_to(original.anchor)

    def into_copy(self, text: str) -> str:
        """Return a text with the copy's path in place of the project's, if it starts with that."""
        is_inside = text.startswith("/") and any(map(Path(text).is_relative_to, self._roots))
        # The cache, which holds the trial's environment, may lie in the project.
        return f"{self._top}{text}" if is_inside and not Path(text).is_relative_to(cache_dir().resolve()) else text

    def out_of_copy(self, text: str) -> str:
        """Return a program's output with the project's own paths in place of the copy's."""
        return text.replace(str(self._top), "")

    def has_new_results(self) -> bool:
        """Return whether files have been written, other than in hidden folders, where tools keep their caches."""
        for path in self._changed_paths():
            root = next((root for root in map(self.path_of, self._roots) if path.is_relative_to(root)), self._top)
            if not any(part.startswith(".") for part in path.relative_to(root).parts):
                return True
        return False

    def restore(self) -> None:
        """Undo every change to the copy."""
        changed = self._changed_paths()
        for path in changed:
            was_folder = path in self._stamps and stat.S_ISDIR(self._stamps[path].mode)
            if path.is_symlink() or not path.is_dir():
                path.unlink(missing_ok=True)
            elif not was_folder:
                shutil.rmtree(path)
            if path in self._sources:
                self._put_back(path)
        if changed:
            self._stamps = self._present_stamps()

    def keep_changes(self) -> None:
        """Make the copy's present state the one to restore. An editable install leaves files there that it needs."""
        for path in self._changed_paths():
            if os.path.lexists(path):
                self._sources[path] = self._built / path.relative_to(self._top)
                _copy_one(path, self._sources[path])
        self._stamps = self._present_stamps()

    def _originals(self) -> list[Path]:
        """List what is to be copied or linked, each folder before its contents. Refuse a copy that is too large."""
        limit = number_setting(_LIMIT, _DEFAULT_MEGABYTES) * 10**6
        found, sizes = [*self._roots, *self._shared], Counter[Path]()
        cache = cache_dir().resolve()

        def is_entered(folder: Path) -> bool:
            return folder not in self._shared and not _is_git_store(folder)

        def is_left_out(folder: Path) -> bool:
            return folder == cache or any(os.path.lexists(folder / mark) for mark in _ENVIRONMENT_MARKS)

        total = 0
        for root in self._roots:
            for path, status in _walk(root, is_entered, is_left_out):
                found.append(path)
                if path not in self._shared:
                    size = max(status.st_size, _SMALLEST_FILE)
                    sizes[root / path.relative_to(root).parts[0]] += size
                    total += size
                # Some way past the limit, the largest folders are known well enough.
                if total > limit and len(found) * _SMALLEST_FILE > limit:
                    break
        if total > limit:
            raise _too_large_error(sizes, limit)
        return sorted(set(found))

    def _put_back(self, copy: Path) -> None:
        source = self._sources[copy]
        copy.parent.mkdir(parents=True, exist_ok=True)
        if source in self._shared or (_is_git_store(source) and source.name != "objects"):
            copy.symlink_to(source)
        elif source.is_symlink() and not source.is_relative_to(self._built):
            # A link into the project leads into the copy, and any other leads where it did.
            target = os.path.normpath(source.parent / source.readlink())
            copy.symlink_to(self.into_copy(target))
        elif _is_git_store(source):
            # git reads the original's objects through this file, and writes new ones here.
            (copy / "info").mkdir(parents=True, exist_ok=True)
            (copy / "info/alternates").write_bytes(os.fsencode(source) + b"\n")
        else:
            # The user may delete a file while the proof runs, and may not be allowed to read one.
            with contextlib.suppress(FileNotFoundError, PermissionError):
                _copy_one(source, copy)

    def _present_stamps(self) -> dict[Path, _Stamp]:
        stamps = {}
        for path, status in _walk(self._top, lambda folder: not _is_git_store(folder), lambda folder: False):
            details = () if stat.S_ISDIR(status.st_mode) else (status.st_size, status.st_ctime_ns, status.st_ino)
            stamps[path] = _Stamp(status.st_mode, *details)
        return stamps

    def _changed_paths(self) -> list[Path]:
        """List what was added, changed or deleted, each folder before its contents."""
        present = self._present_stamps()
        return sorted(path for path in {*present, *self._stamps} if present.get(path) != self._stamps.get(path))


def _is_git_store(folder: Path) -> bool:
    """Return whether a folder holds git's history, which is large and is only ever added to."""
    return folder.name in ("objects", "lfs") and ".git" in folder.parts and (folder.parent / "HEAD").is_file()


def _walk(
    top: Path, is_entered: Callable[[Path], bool], is_left_out: Callable[[Path], bool]
) -> Iterator[tuple[Path, os.stat_result]]:
    """Yield the folders, files and links below a folder. Links are not followed."""
    for parent, folders, files in os.walk(top):
        folders[:] = [name for name in folders if name not in _LEFT_OUT]
        folders[:] = [
            name for name in folders if Path(parent, name).is_symlink() or not is_left_out(Path(parent, name))
        ]
        for name in (*folders, *files):
            with contextlib.suppress(FileNotFoundError):
                status = os.lstat(f"{parent}/{name}")
                if stat.S_IFMT(status.st_mode) in (stat.S_IFDIR, stat.S_IFREG, stat.S_IFLNK):
                    yield Path(parent, name), status
        folders[:] = [name for name in folders if is_entered(Path(parent, name))]


def _copy_one(source: Path, copy: Path) -> None:
    """Copy a link, a folder without its contents, or a file. A file is cloned where the file system can do that."""
    copy.parent.mkdir(parents=True, exist_ok=True)
    if source.is_dir() and not source.is_symlink():
        copy.mkdir(exist_ok=True)
        copy.chmod(0o755)
    elif not source.is_symlink() and source.stat().st_size > 1 << 20 and _clone(source, copy):
        shutil.copystat(source, copy)
    else:
        copy.unlink(missing_ok=True)
        shutil.copy2(source, copy, follow_symlinks=False)


def _clone(source: Path, copy: Path) -> bool:
    """Clone a file with the system's `cp`, since Python has no call for it, and return whether that worked."""
    option = "-c" if sys.platform == "darwin" else "--reflink=always"
    with contextlib.suppress(OSError):
        return run_process(["cp", option, source, copy]).returncode == 0
    return False


def _too_large_error(sizes: Counter[Path], limit: int) -> InputError:
    largest = [(os.path.relpath(path), size) for path, size in sizes.most_common(5)]
    message = f"a proof runs in a copy of the project, which would take more than {format_size(limit)}"
    hints = (
        f'link what the checks only read: add shared = ["{largest[0][0]}"] to a check, or pass --shared to `import`',
        f"or raise {_LIMIT}",
    )
    return InputError([Problem(message, tuple(f"{path}: {format_size(size)}" for path, size in largest), hints)])
