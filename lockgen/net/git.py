"""This module runs git without prompts, and with the user's credentials for private servers."""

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

# git sets these when it runs a hook. They would make our commands act on the user's own repository.
_HOOK_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR")
_FETCH_SECONDS = 1800
LISTING_SECONDS = 300


def run_git(
    *arguments: str | Path, variables: Mapping[str, str] | None = None, seconds: int = _FETCH_SECONDS
) -> subprocess.CompletedProcess[bytes]:
    """Run git and return its status and output. Raises SystemFault if git is missing or exceeds `seconds`."""
    inherited = {name: value for name, value in os.environ.items() if name not in _HOOK_VARIABLES}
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
    """Run git for the repository at `location`, and return what it prints.

    If git fails, this raises SystemFault, or returns "" when `check` is false. With `access`, credentials are sent.
    """
    done = run_git(*arguments, variables=_access_variables(location, access) if access else None, seconds=seconds)
    if done.returncode and check:
        stderr = done.stderr.decode(errors="replace")
        cause = next((line for line in stderr.splitlines() if line.startswith("fatal:")), " ".join(stderr.split()))
        shown = without_credentials(location) if is_url(location) else location
        raise SystemFault(f"git cannot read {shown}: {re.sub(r'://[^/ ]*@', '://', cause)}")
    return "" if done.returncode else os.fsdecode(done.stdout)


def _access_variables(url: str, access: Access) -> dict[str, str]:
    """Return the variables that limit git's protocols, and give it the credential for this server alone.

    The credential is passed in the environment because other users can read a command line.
    """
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
