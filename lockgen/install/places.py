"""Where an environment goes when the user names no prefix, and which target the user has chosen for it.

Machines of several kinds may share one project folder, so each target has a prefix of its own.
"""

from __future__ import annotations

import contextlib
from pathlib import Path

from lockgen.base.files import write_atomically
from lockgen.lock.model import LockedTarget
from lockgen.prefix.state import read_state
from lockgen.project.opened import OpenedLock, resolve_prefix


def default_prefix(opened: OpenedLock, locked: LockedTarget, *, takes_over: bool = False) -> Path:
    """Return `.lockgen/envs/NAME`, or `NAME@TARGET` beside it if that holds another of the lock's targets.

    A target that `takes_over` replaces another of the same platform.
    """
    first = resolve_prefix(opened)
    holder = opened.lock.target(read_state(first).target or "")
    if holder is None or holder.target.name == locked.target.name:
        return first
    if takes_over and holder.target.platform == locked.target.platform:
        return first
    return first.with_name(f"{first.name}@{locked.target.name}")


def choice_file(opened: OpenedLock, platform: str) -> Path:
    """Return the file that holds the name of the target which the user has chosen for machines of this platform."""
    first = resolve_prefix(opened)
    return first.with_name(f".{first.name}@{platform}.target")


def remembered_target(opened: OpenedLock, platform: str) -> str | None:
    """Return the target that the last `install` on this platform was told to take, if the lock still has it."""
    with contextlib.suppress(OSError, ValueError):
        locked = opened.lock.target(choice_file(opened, platform).read_text("utf-8"))
        return locked.target.name if locked and locked.target.platform == platform else None
    return None


def remember_target(opened: OpenedLock, platform: str, name: str | None) -> None:
    """Record the user's choice of a target. With no name, each machine picks its own again."""
    file = choice_file(opened, platform)
    if name == remembered_target(opened, platform):
        return
    if name:
        # git ignores each environment by a file inside it, which does not cover this one.
        write_atomically({file: name.encode(), file.with_name(".gitignore"): b"*\n"})
    else:
        file.unlink()
