"""A temporary folder for a build, which is deleted even if lockgen is killed."""

from __future__ import annotations

import contextlib
import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

from lockgen.base.errors import SystemFault
from lockgen.base.process import watchdog

# With no message, lockgen was killed, so the build's processes get a second to die before their folder goes.
_DELETE_FOLDER = '[ -n "$message" ] || sleep 1; chmod -R u+w "$1"; rm -rf "$1"'


@contextlib.contextmanager
def work_folder() -> Iterator[Path]:
    """Yield an empty folder to build in, and delete it afterwards."""
    folder = Path(tempfile.mkdtemp(prefix="lockgen-", dir=_plain_temporary_folder()))
    with watchdog(_DELETE_FOLDER, folder) as tell_watchdog:
        try:
            yield folder
        finally:
            tell_watchdog("finished")


def _plain_temporary_folder() -> str:
    """Compilers' flags and Bazel break on a path with a space."""
    for folder in map(os.path.realpath, (tempfile.gettempdir(), "/var/tmp", "/tmp")):
        if re.fullmatch(r"[A-Za-z0-9_./+-]+", folder) and os.access(folder, os.W_OK):
            return folder
    raise SystemFault("there is no folder to build in", hint="set TMPDIR to a folder whose path has no space")
