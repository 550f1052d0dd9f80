"""A temporary folder and the processes in it, which go when lockgen does, even if it is killed."""

from __future__ import annotations

import contextlib
import os
import re
import signal
import subprocess
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import TracebackType
from typing import IO

from lockgen.base.errors import SystemFault

# Told the running process group line by line, it acts when its input ends: the system closes that however we die.
_JANITOR = """
trap '' INT TERM HUP
while read -r line; do group=$line; done
if [ -n "$group" ]; then kill -s KILL -- "-$group"; sleep 1; fi
chmod -R u+w "$1"
rm -rf "$1"
"""
_POLL_SECONDS = 0.2


class WorkDir:
    def __enter__(self) -> WorkDir:
        self.folder = Path(tempfile.mkdtemp(prefix="lockgen-", dir=_plain_temporary_folder()))
        self._janitor = subprocess.Popen(
            ["/bin/sh", "-c", _JANITOR, "sh", self.folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self._janitor.communicate()

    def run(
        self,
        command: Sequence[str],
        folder: Path,
        variables: Mapping[str, str],
        log: IO[bytes],
        meanwhile: Callable[[], None] = lambda: None,
    ) -> int:
        """The exit status, negative for a signal. Whatever the command leaves running is ended."""
        process = subprocess.Popen(
            command, cwd=folder, env=variables, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
        )
        try:
            self._tell(str(process.pid))
            while True:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    return process.wait(_POLL_SECONDS)
                meanwhile()
        finally:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            self._tell("")

    def _tell(self, group: str) -> None:
        assert self._janitor.stdin
        self._janitor.stdin.write(f"{group}\n".encode())
        self._janitor.stdin.flush()


def _plain_temporary_folder() -> str:
    """Compilers' flags and Bazel break on a path with a space."""
    for folder in map(os.path.realpath, (tempfile.gettempdir(), "/var/tmp", "/tmp")):
        if re.fullmatch(r"[A-Za-z0-9_./+-]+", folder) and os.access(folder, os.W_OK):
            return folder
    raise SystemFault("there is no folder to build in", hint="set TMPDIR to a folder whose path has no space")
