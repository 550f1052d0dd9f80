"""Resolving a git ref to a commit, and checking that commit out in the cache."""

from __future__ import annotations

import hashlib
import os
import re
import shutil
import subprocess
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from lockgen.errors import InputError, SystemFault
from lockgen.locations import absolute_url, is_url
from lockgen.net.cache import cache_dir
from lockgen.net.http import Http, not_cached

_COMMIT = r"[0-9a-f]{40}|[0-9a-f]{64}"


def git_url(repository: str, commit: str, subdirectory: str | None) -> str:
    """pip's spelling of a locked source."""
    return f"git+{repository}@{commit}" + (f"#subdirectory={quote(subdirectory)}" if subdirectory else "")


def split_git_url(url: str) -> tuple[str, str, str]:
    """The repository, the commit and the subdirectory of a locked source."""
    match = re.fullmatch(rf"git\+(.+)@({_COMMIT})(?:#(?:.*&)?subdirectory=([^&]+).*|#.*)?", url)
    subdirectory = unquote(match[3] or "") if match else ""
    if not match or subdirectory.startswith("/") or ".." in subdirectory.split("/"):
        raise InputError(f"{url} is not a git source with a full commit")
    return match[1], match[2], subdirectory


class Repository:
    def __init__(self, location: str, folder: Path, http: Http) -> None:
        self._location = location
        self._url = absolute_url(location, folder)
        self._http = http
        self._home = cache_dir() / "git-v1" / hashlib.sha256(self._url.encode()).hexdigest()[:32]
        self._mirror = self._home / "objects.git"

    def resolve(self, ref: str | None) -> str:
        import filelock

        self._home.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(self._home / "lock"):
            is_commit = bool(ref and re.fullmatch(_COMMIT, ref))
            if not (is_commit and self._commit(ref or "")):
                self._fetch(ref if is_commit else None)
            commit = self._commit(ref or "refs/remote-head")
        if commit is None:
            raise InputError(f'{self._location} has no branch, tag or commit "{ref or "HEAD"}"')
        return commit

    def checkout(self, commit: str) -> Path:
        import filelock

        tree = self._home / commit
        if not tree.is_dir():
            self.resolve(commit)
            with filelock.FileLock(self._home / "lock"):
                if not tree.is_dir():
                    staging = self._home / "staging"
                    shutil.rmtree(staging, ignore_errors=True)
                    self._git("clone", "--no-checkout", "--", str(self._mirror), str(staging))
                    self._git("-C", str(staging), "remote", "set-url", "origin", "--", self._url)
                    self._git("-C", str(staging), "checkout", "--detach", commit)
                    if (staging / ".gitmodules").exists():
                        self._git("-C", str(staging), "submodule", "update", "--init", "--recursive")
                    staging.rename(tree)
        return tree

    def _commit(self, ref: str) -> str | None:
        found = self._git(
            f"--git-dir={self._mirror}", "rev-parse", "--verify", "--quiet", f"{ref}^{{commit}}", check=False
        )
        return found or None

    def _fetch(self, commit: str | None) -> None:
        if self._http.offline and is_url(self._location):
            if commit or not self._mirror.exists():
                raise not_cached(self._location)
            return
        self._git("init", "--bare", str(self._mirror))
        fetch = (f"--git-dir={self._mirror}", "fetch", "--force", "--prune", "--", self._url)
        self._git(*fetch, "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")
        self._git(*fetch, "+HEAD:refs/remote-head", check=False)
        if commit and not self._commit(commit):
            self._git(*fetch, f"{commit}:refs/heads/locked-{commit}", check=False)

    def _git(self, *arguments: str, check: bool = True) -> str:
        # A hook that calls lockgen has variables set that point at the user's own repository.
        hidden = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR")
        environment = {name: value for name, value in os.environ.items() if name not in hidden}
        environment.update(GIT_TERMINAL_PROMPT="0", GIT_ALLOW_PROTOCOL="https:http:ssh:file")
        parts = urlsplit(self._url)
        if header := self._http.access.authorization(parts.hostname or ""):
            # Through the environment, where other users cannot see it, and for this server alone.
            environment.update(
                GIT_CONFIG_COUNT="2",
                GIT_CONFIG_KEY_0=f"http.{parts.scheme}://{parts.netloc}/.extraHeader",
                GIT_CONFIG_VALUE_0=f"Authorization: {header}",
                GIT_CONFIG_KEY_1="http.followRedirects",
                GIT_CONFIG_VALUE_1="false",
            )
        try:
            done = subprocess.run(
                ["git", *arguments], capture_output=True, text=True, env=environment, stdin=subprocess.DEVNULL
            )
        except FileNotFoundError:
            raise SystemFault(f"{self._location} needs git, which is not installed") from None
        if done.returncode and check:
            cause = next((line for line in done.stderr.splitlines() if line.startswith("fatal:")), done.stderr.strip())
            raise SystemFault(f"cannot fetch {self._location}: {cause}")
        return "" if done.returncode else done.stdout.strip()
