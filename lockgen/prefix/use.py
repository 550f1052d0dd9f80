"""The lock by which running programs show that they use a prefix. It imports little, because every `run` loads it."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from lockgen.base.files import file_lock

_USE_FILE = "conda-meta/lockgen.in-use"


def mark_in_use(prefix: Path) -> contextlib.ExitStack:
    """Mark a prefix as in use until the result is closed, or until the program that replaces this one has ended.

    This waits for an install that is removing packages.
    """
    held = contextlib.ExitStack()
    # Some network file systems have no locks.
    with contextlib.suppress(OSError):
        os.set_inheritable(held.enter_context(file_lock(prefix / _USE_FILE, shared=True)), True)
    return held


@contextlib.contextmanager
def keeping_users_out(prefix: Path) -> Iterator[bool]:
    """Yield whether the prefix is unused. If it is, no program can start to use it during the block."""
    with contextlib.ExitStack() as held:
        is_unused = True
        try:
            held.enter_context(file_lock(prefix / _USE_FILE, wait=False))
        except BlockingIOError:
            is_unused = False
        yield is_unused
