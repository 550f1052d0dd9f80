"""Running git, on the repository that its arguments name and no other."""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import urlsplit

from lockgen.base.errors import SystemFault
from lockgen.base.locations import is_url, without_credentials
from lockgen.base.process import run_process
from lockgen.net.access import Access

# git sets these for a hook, and they point at the user's own repository.
_OF_A_HOOK = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR")
_FETCH_SECONDS = 1800
LISTING_SECONDS = 300


def run_git(
    *arguments: str | Path, variables: Mapping[str, str] | None = None, seconds: int = _FETCH_SECONDS
) -> subprocess.CompletedProcess[bytes]:
    inherited = {name: value for name, value in os.environ.items() if name not in _OF_A_HOOK}
    environment = {**inherited, "GIT_TERMINAL_PROMPT": "0", **(variables or {})}
    try:
        return run_process(["git", *arguments], variables=environment, timeout=seconds)
    except TimeoutError as error:
        raise SystemFault(str(error)) from error
    except OSError as error:
        raise SystemFault(f"git cannot be run: {error.strerror}", hint="install git") from error


def git_output(
    location: str,
    *arguments: str | Path,
    access: Access | None = None,
    check: bool = True,
    seconds: int = _FETCH_SECONDS,
) -> str:
    """What git prints about the repository at `location`. Without `check`, a failure prints nothing."""
    done = run_git(*arguments, variables=_reaching(location, access) if access else None, seconds=seconds)
    if done.returncode and check:
        said = done.stderr.decode(errors="replace")
        cause = next((line for line in said.splitlines() if line.startswith("fatal:")), " ".join(said.split()))
        shown = without_credentials(location) if is_url(location) else location
        raise SystemFault(f"git cannot read {shown}: {re.sub(r'://[^/ ]*@', '://', cause)}")
    return "" if done.returncode else os.fsdecode(done.stdout)


def _reaching(url: str, access: Access) -> dict[str, str]:
    """A credential goes through the environment, where other users cannot see it, and to this server alone."""
    variables = {"GIT_ALLOW_PROTOCOL": "https:http:ssh:file"}
    parts = urlsplit(url)
    if header := access.authorization(parts.hostname or ""):
        variables.update(
            GIT_CONFIG_COUNT="2",
            GIT_CONFIG_KEY_0=f"http.{parts.scheme}://{parts.netloc}/.extraHeader",
            GIT_CONFIG_VALUE_0=f"Authorization: {header}",
            GIT_CONFIG_KEY_1="http.followRedirects",
            GIT_CONFIG_VALUE_1="false",
        )
    return variables
