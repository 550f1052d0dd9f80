"""Finds the lockgen program and replaces conda's process with it."""

from __future__ import annotations

import json
import os
import shutil
import sys
from collections.abc import Sequence
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path
from urllib.parse import unquote, urlsplit

_SYSTEM_FAULT = 3
NOT_FOUND = "lockgen is not on the PATH, and the clone that this plugin came from is gone or unknown"
HINT = "in a clone of lockgen, run `conda run -n base pip install ./conda-plugin`; or set LOCKGEN_EXE to a lockgen"


def hand_over(arguments: Sequence[str]) -> int:
    """Replace this process with lockgen, which so gets the signals and the terminal. Return only on failure."""
    command = find_lockgen()
    if command is None:
        return _fail(NOT_FOUND)
    sys.stdout.flush()
    sys.stderr.flush()
    try:
        os.execvp(command[0], [*command, *arguments])
    except OSError as error:
        return _fail(f"{command[0]} cannot be run: {error.strerror}")


def find_lockgen() -> list[str] | None:
    """Return the command that starts lockgen: LOCKGEN_EXE, the plugin's clone, or the program on the PATH."""
    if os.environ.get("LOCKGEN_EXE"):
        return [os.environ["LOCKGEN_EXE"]]
    bootstrap = _bootstrap()
    if bootstrap:
        return [sys.executable, str(bootstrap)]
    found = shutil.which("lockgen")
    return [found] if found else None


def _bootstrap() -> Path | None:
    """Return `bootstrap.py` in the clone that this plugin was installed from, which pip recorded (PEP 610)."""
    try:
        url = json.loads(distribution("conda-lockgen").read_text("direct_url.json") or "{}").get("url", "")
    except (PackageNotFoundError, ValueError):
        return None
    clone = Path(unquote(urlsplit(url).path)).parent
    is_clone = url.startswith("file:") and (clone / "bootstrap.py").is_file() and (clone / "lockgen").is_dir()
    return clone / "bootstrap.py" if is_clone else None


def _fail(message: str) -> int:
    print(f"error: {message}\nhint: {HINT}", file=sys.stderr)
    return _SYSTEM_FAULT
