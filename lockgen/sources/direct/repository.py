"""This module resolves a git ref to a commit, and checks that commit out in the cache."""

from __future__ import annotations

import hashlib
import re
import shutil
from pathlib import Path

from lockgen.base.errors import InputError
from lockgen.base.files import file_lock
from lockgen.base.locations import COMMIT, absolute_url, is_url
from lockgen.net.cache import cache_folder
from lockgen.net.git import git_output
from lockgen.net.http import Http, not_cached_error


class Repository:
    """This is a git repository, with a bare mirror of it and a checkout of each used commit in the cache."""

    def __init__(self, location: str, folder: Path, http: Http) -> None:
        self._location = location
        self._url = absolute_url(location, folder)
        self._http = http
        self._cache_folder = cache_folder("git-v1") / hashlib.sha256(self._url.encode()).hexdigest()[:32]
        self._mirror = self._cache_folder / "objects.git"

    def resolve(self, ref: str | None) -> str:
        """Return the commit that a branch, a tag or a commit names now. None means the default branch."""
        self._cache_folder.mkdir(parents=True, exist_ok=True)
        with file_lock(self._cache_folder / "lock"):
            is_commit = bool(ref and re.fullmatch(COMMIT, ref))
            if not (is_commit and self._find_commit(ref or "")):
                self._fetch(ref if is_commit else None)
            commit = self._find_commit(ref or "refs/remote-head")
        if commit is None:
            raise InputError(f'{self._location} has no branch, tag or commit "{ref or "HEAD"}"')
        return commit

    def checkout(self, commit: str) -> Path:
        """Return the folder in the cache that holds this commit, with its submodules."""
        tree = self._cache_folder / commit
        if not tree.is_dir():
            self.resolve(commit)
            with file_lock(self._cache_folder / "lock"):
                if not tree.is_dir():
                    staging = self._cache_folder / "staging"
                    shutil.rmtree(staging, ignore_errors=True)
                    self._git("clone", "--no-checkout", "--", str(self._mirror), str(staging))
                    self._git("-C", str(staging), "remote", "set-url", "origin", "--", self._url)
                    self._git("-C", str(staging), "checkout", "--detach", commit)
                    if (staging / ".gitmodules").exists():
                        self._git("-C", str(staging), "submodule", "update", "--init", "--recursive")
                    staging.rename(tree)
        return tree

    def _find_commit(self, ref: str) -> str | None:
        found = self._git(
            f"--git-dir={self._mirror}", "rev-parse", "--verify", "--quiet", f"{ref}^{{commit}}", check=False
        )
        return found or None

    def _fetch(self, commit: str | None) -> None:
        """Update the mirror, and ask for this commit by its id if no branch or tag leads to it."""
        if self._http.offline and is_url(self._location):
            if commit or not self._mirror.exists():
                raise not_cached_error(self._location)
            return
        self._git("init", "--bare", str(self._mirror))
        fetch = (f"--git-dir={self._mirror}", "fetch", "--force", "--prune", "--", self._url)
        self._git(*fetch, "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")
        self._git(*fetch, "+HEAD:refs/remote-head", check=False)
        if commit and not self._find_commit(commit):
            self._git(*fetch, f"{commit}:refs/heads/locked-{commit}", check=False)

    def _git(self, *arguments: str, check: bool = True) -> str:
        return git_output(self._url, *arguments, http=self._http, check=check).strip()
