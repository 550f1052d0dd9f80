"""This module runs git without prompts, and with the user's credentials for private servers."""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from lockgen.base.errors import SystemFault
from lockgen.base.process import run_process
from lockgen.base.secrets import without_credentials
from lockgen.base.settings import certificate_variables

if TYPE_CHECKING:
    from lockgen.net.http import Http

# git sets these when it runs a hook. They would make our commands act on the user's own repository.
_HOOK_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR")
_STOPPED_AT_REDIRECT = re.compile(r"unable to access '(https?://[^']+?)/?': .*\b30[12378]\b")
_FETCH_SECONDS = 1800
LISTING_SECONDS = 300


def run_git(
    *arguments: str | Path, variables: Mapping[str, str] | None = None, seconds: int = _FETCH_SECONDS
) -> subprocess.CompletedProcess[bytes]:
    """Run git and return its status and output. Raises SystemFault if git is missing or exceeds `seconds`."""
    inherited = {name: value for name, value in os.environ.items() if name not in _HOOK_VARIABLES}
    environment = {**inherited, **certificate_variables(), "GIT_TERMINAL_PROMPT": "0", **(variables or {})}
    try:
        return run_process(["git", *arguments], variables=environment, timeout=seconds)
    except TimeoutError as error:
        raise SystemFault(str(error)) from error
    except OSError as error:
        raise SystemFault(f"git cannot be run: {error.strerror}", hint="install git") from error


def git_output(
    location: str,
    *arguments: str | Path,
    http: Http | None = None,
    check: bool = True,
    seconds: int = _FETCH_SECONDS,
) -> str:
    """Run git for the repository at `location`, and return what it prints.

    If git fails, this raises SystemFault, or returns "" when `check` is false. With `http`, its credentials are sent.
    """
    may_redirect: list[str] = []
    while True:
        variables = _access_variables(location, http, may_redirect) if http else None
        done = run_git(*arguments, variables=variables, seconds=seconds)
        stopped = _STOPPED_AT_REDIRECT.search(os.fsdecode(done.stderr)) if done.returncode else None
        if not (http and stopped and stopped[1] not in may_redirect):
            break
        _require_same_server(http, stopped[1])
        may_redirect.append(stopped[1])
    if done.returncode and check:
        stderr = done.stderr.decode(errors="replace")
        cause = next((line for line in stderr.splitlines() if line.startswith("fatal:")), " ".join(stderr.split()))
        raise SystemFault(without_credentials(f"git cannot read {location}: {cause}"))
    return "" if done.returncode else os.fsdecode(done.stdout)


def _require_same_server(http: Http, repository: str) -> None:
    """Raise SystemFault if a repository redirects to another server, to which git would send the credential too."""
    address = f"{repository}/info/refs?service=git-upload-pack"
    moved_to = http.stream(address, lambda reply: str(reply.url), also=(401, 403, 404))
    if urlsplit(moved_to)[:2] != urlsplit(address)[:2]:
        raise SystemFault(
            without_credentials(f"git cannot read {repository}: it redirects to {moved_to.partition('/info/refs')[0]}"),
            hint="a credential is never sent on to another server, so give the new address",
        )


def _access_variables(url: str, http: Http, may_redirect: Sequence[str]) -> dict[str, str]:
    """Return the variables that limit git's protocols, and give it the credential for this server alone.

    The credential is passed in the environment because other users can read a command line.
    """
    variables = {"GIT_ALLOW_PROTOCOL": "https:http:ssh:file", "LC_ALL": "C"}
    parts = urlsplit(url)
    if header := http.access.authorization(parts.hostname or ""):
        settings = {
            f"http.{parts.scheme}://{parts.netloc}/.extraHeader": f"Authorization: {header}",
            "http.followRedirects": "false",
            **{f"http.{repository}.followRedirects": "initial" for repository in may_redirect},
        }
        variables["GIT_CONFIG_COUNT"] = str(len(settings))
        for number, (key, value) in enumerate(settings.items()):
            variables.update({f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value})
    return variables
