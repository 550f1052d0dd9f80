"""Writing a spec together with its lock."""

from __future__ import annotations

from pathlib import Path

from lockgen.base.errors import InputError
from lockgen.lock.model import Lock
from lockgen.lock.write import write_lock_with
from lockgen.spec.model import Spec, lock_path_of


def claim(path: Path, *, force: bool) -> bytes | None:
    """Check that a new spec may go here, and return what it will replace."""
    if path.suffix != ".toml" or path.name in ("pyproject.toml", "pixi.toml"):
        raise InputError(f"{path} cannot be a spec", hint="give it a name of its own that ends in .toml")
    if not path.parent.is_dir():
        raise InputError(f"the folder {path.parent} does not exist")
    for taken in (path, lock_path_of(path)):
        if taken.exists() and not force:
            raise InputError(f"{taken} exists already", hint="choose another name for the spec, or pass --force")
    return contents(path)


def contents(path: Path) -> bytes | None:
    return path.read_bytes() if path.exists() else None


def save(spec: Spec, data: bytes, lock: Lock | None, *, over: bytes | None) -> list[Path]:
    """Write all or nothing, provided that the spec still holds `over`. Returns the lock's files."""
    if contents(spec.path) != over:
        raise InputError(f"{spec.path} changed during the solve, so nothing was written", hint="run the command again")
    # The spec goes first: a kill between two renames then leaves a stale lock, which `solve` mends.
    return write_lock_with({spec.path: data}, lock, spec.lock_path)
