"""Makes `conda env create -f X.conda-lock.yml` work: conda creates an empty environment, and lockgen fills it.

conda's own way to install a lock's packages would lose the wheels.
"""

from __future__ import annotations

import contextlib
import re
import subprocess
import sys
from pathlib import Path

from conda import CondaError  # type: ignore[import-not-found]
from conda.base.context import context  # type: ignore[import-not-found]
from conda.models.environment import Environment  # type: ignore[import-not-found]
from conda.plugins.types import EnvironmentSpecBase  # type: ignore[import-not-found]

NAME = "lockgen"
# The locks that conda has read in this run.
_locks_read: set[str] = set()


class LockFile(EnvironmentSpecBase):  # type: ignore[misc]
    """conda's reader for a lock. It describes an empty environment, and notes the lock for `fill_environment`."""

    def __init__(self, path: str) -> None:
        self._path = path

    def _setting(self, key: str) -> str | None:
        text = Path(self._path).read_text("utf-8", "replace") if Path(self._path).is_file() else ""
        found = re.search(rf"""^ +lockgen\.{key}: ['"]?([\w.+-]+)""", text, re.MULTILINE)
        return found[1] if found else None

    def can_handle(self) -> bool:
        """Return whether lockgen wrote the file."""
        return self._setting("format") is not None

    @property
    def env(self) -> Environment:
        """Return the environment that conda should create."""
        from conda_lockgen.handover import HINT, NOT_FOUND, find_lockgen

        if not self.can_handle():
            return self._as_another_plugin_reads_it()
        if find_lockgen() is None:
            raise CondaError(f"{NOT_FOUND}; {HINT}")
        _locks_read.add(str(Path(self._path).absolute()))
        return Environment(platform=context.subdir, name=self._setting("name"))

    def _as_another_plugin_reads_it(self) -> Environment:
        """Pass another tool's lock to another plugin. conda chose this plugin by the file's name alone."""
        for other in context.plugin_manager.get_hook_results("environment_specifiers"):
            # A plugin may raise anything to say that the file is not its own.
            with contextlib.suppress(Exception):
                if "lock" in other.name and other.name != NAME and other.environment_spec(self._path).can_handle():
                    return other.environment_spec(self._path).env
        raise CondaError("this lock is not lockgen's, and no other plugin reads it; try `conda lockgen install FILE`")


def fill_environment(command: str) -> None:
    """Run `lockgen install` on the lock that conda read in this run, if there was one."""
    if not _locks_read:
        return
    from conda_lockgen.handover import find_lockgen

    if len(_locks_read) > 1 or not command.endswith("create"):
        raise CondaError("a lock describes a whole environment: use `conda lockgen install FILE --name NAME`")
    options = [f"--prefix={context.target_prefix}", *(["--offline"] if context.offline else [])]
    # With --json, conda's output has to stay alone on stdout.
    if subprocess.call([*(find_lockgen() or ()), "install", _locks_read.pop(), *options], stdout=sys.__stderr__):
        raise CondaError(
            "lockgen could not install the lock, so the new environment is not usable; its message is above"
        )
