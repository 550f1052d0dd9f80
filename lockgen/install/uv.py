"""Running uv with no index, no network and none of the user's settings for it."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from lockgen.errors import CheckError, Problem, SystemFault
from lockgen.net.cache import cache_dir

_HIDDEN = ("UV_", "PIP_", "PYTHON", "VIRTUAL_ENV", "CONDA_PREFIX")
_SYSTEM_CAUSES = ("No space left", "quota exceeded", "Permission denied", "Read-only file system", "File too large")
_LINES_SHOWN = 25


def run_uv(
    arguments: Sequence[str | Path],
    failure: Problem,
    *,
    stdin: str = "",
    variables: Mapping[str, str] | None = None,
    holding: Collection[int] = (),
) -> None:
    """`holding` are locked files that uv inherits, so that they stay locked if it outlives a killed lockgen."""
    from uv import find_uv_bin

    environment = {name: value for name, value in os.environ.items() if not name.startswith(_HIDDEN)}
    cache = cache_dir() / "uv"
    cache.mkdir(parents=True, exist_ok=True)
    done = subprocess.run(
        [find_uv_bin(), "--no-config", "--offline", "--color=never", f"--cache-dir={cache}", *arguments],
        input=stdin,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        # setuptools calls pip for what `setup_requires` lacks.
        env={**environment, "UV_PYTHON_DOWNLOADS": "never", "PIP_NO_INDEX": "1", **(variables or {})},
        cwd=cache.parent,  # Away from the project, whose .python-version or .venv uv would heed.
        pass_fds=tuple(holding),
    )
    if done.returncode:
        said = [line for line in done.stdout.splitlines() if line.strip()][-_LINES_SHOWN:]
        if done.returncode < 0 or any(cause in done.stdout for cause in _SYSTEM_CAUSES):
            raise SystemFault([Problem(failure.message, tuple(said or [f"uv got signal {-done.returncode}"]))])
        raise CheckError([Problem(failure.message, tuple(said), failure.hints)])
