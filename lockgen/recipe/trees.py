"""This module lists the files of a recipe or a local source, so that the files that are hashed are the ones built."""

from __future__ import annotations

import hashlib
import os
import shutil
from pathlib import Path

from lockgen.base.errors import InputError
from lockgen.net.git import LISTING_SECONDS, git_output
from lockgen.spec.discovery import LOCK_SUFFIX

_SKIPPED = {".git", ".lockgen", "__pycache__", ".DS_Store"}


def files_of(path: Path) -> dict[str, Path]:
    """Return the files under a path by their relative names.

    In a git checkout, what git ignores is left out. If the path is a single file, its name is "".
    """
    if path.is_file():
        return {"": path}
    if not path.is_dir():
        raise InputError(f"{path} does not exist, but a recipe needs it")
    if (path / ".git").exists():
        arguments = ("ls-files", "-z", "--cached", "--others", "--exclude-standard")
        listing = git_output(str(path), "-C", path, *arguments, seconds=LISTING_SECONDS)
        names = listing.split("\0")[:-1]
    else:
        names = os.listdir(path)  # noqa: PTH208
    files = {}
    for name in sorted(names):
        child = path / name
        # A lock cannot hold a digest of itself.
        if not _SKIPPED.isdisjoint(name.split("/")) or name.endswith(LOCK_SUFFIX):
            continue
        if child.is_symlink() or child.is_file():
            files[name] = child
        elif child.is_dir():
            files.update((f"{name.rstrip('/')}/{inner}", file) for inner, file in files_of(child).items())
    return files


def tree_digest(path: Path) -> str:
    """Return one SHA-256 of the names and contents of the files under a path."""
    digest = hashlib.sha256()
    for name, file in sorted(files_of(path).items()):
        if _is_kept_as_link(file, path):
            contents = b"link " + os.fsencode(file.readlink())
        else:
            with file.open("rb") as opened:
                contents = hashlib.file_digest(opened, "sha256").digest()
        digest.update(os.fsencode(name) + b"\0" + contents + b"\0")
    return digest.hexdigest()


def copy_tree(path: Path, destination: Path) -> None:
    """Copy the files that `tree_digest` covers to `destination`."""
    for name, file in files_of(path).items():
        (destination / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, destination / name, follow_symlinks=not _is_kept_as_link(file, path))


def _is_kept_as_link(file: Path, root: Path) -> bool:
    """Return whether a link is hashed and copied as a link.

    A link to a file outside the tree would break in a copy, so it counts as that file.
    """
    return file.is_symlink() and (
        not file.is_file() or (file != root and file.resolve().is_relative_to(root.resolve()))
    )
