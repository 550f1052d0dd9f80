"""Pinning a recipe's git tag or branch to a commit."""

from __future__ import annotations

import re

from lockgen.git import LISTING_SECONDS, git_output
from lockgen.locations import local_path, without_credentials
from lockgen.net.cache import Bucket
from lockgen.net.http import not_cached


def commit_of(repository: str, ref: str, *, offline: bool) -> str | None:
    """None if the repository has no such ref."""
    if re.fullmatch("[0-9a-f]{40}", ref):
        return ref
    cache, key, shown = Bucket("recipe-refs-v2"), f"{repository} {ref}", without_credentials(repository)
    if offline and not local_path(repository):
        if (cached := cache.get(key)) is None:
            raise not_cached(f"{ref} of {shown}")
        return str(cached) or None
    listing = git_output(repository, "ls-remote", "--", repository, ref, f"{ref}^{{}}", seconds=LISTING_SECONDS)
    commits = {name: commit for commit, name in (line.split("\t") for line in listing.splitlines())}
    names = (ref, f"refs/tags/{ref}", f"refs/heads/{ref}")
    # An annotated tag is listed twice, and ^{} marks its commit.
    commit = next(filter(None, (commits.get(f"{name}^{{}}") or commits.get(name) for name in names)), None)
    cache.put(key, commit or "")
    return commit
