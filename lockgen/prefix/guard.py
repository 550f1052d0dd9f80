"""Decides which folders lockgen may write an environment into, and lets only one install change each at a time."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from lockgen.base.errors import InputError
from lockgen.base.files import file_lock
from lockgen.base.progress import Progress
from lockgen.host.conda_roots import looks_like_base, roots
from lockgen.prefix.claims import Artifact
from lockgen.prefix.state import STATE_FILE

_LOCK_FILE = f"{STATE_FILE}.lock"
_CLUTTER = (".DS_Store", "lost+found")
_QUOTES = {"'": "an apostrophe", '"': "a quote", "\\": "a backslash"}
_ELSEWHERE = "choose another place with --prefix or --name"


def is_environment(prefix: Path) -> bool:
    """Tell whether the folder is a conda environment, made by any tool."""
    return (prefix / "conda-meta").is_dir()


def require_usable(prefix: Path) -> None:
    """Raise InputError unless the prefix is absent, empty, or a conda environment other than a base environment."""
    if os.pathsep in str(prefix) or not str(prefix).isprintable():
        raise InputError(
            f'{prefix} cannot be put on PATH: it has a "{os.pathsep}" or a control character', hint=_ELSEWHERE
        )
    if prefix.exists() and not prefix.is_dir():
        raise InputError(f"{prefix} is a file, not an environment", hint=_ELSEWHERE)
    # A lock that holds conda itself makes an environment that looks like a base.
    if prefix in roots() or (looks_like_base(prefix) and not (prefix / _LOCK_FILE).exists()):
        raise InputError(f"{prefix} is conda's base environment, which lockgen leaves alone", hint=_ELSEWHERE)
    # conda-meta is looked for last, because another lockgen may be creating the environment right now.
    if prefix.exists() and any(entry.name not in _CLUTTER for entry in prefix.iterdir()) and not is_environment(prefix):
        raise InputError(f"{prefix} is not empty, and is not a conda environment", hint=_ELSEWHERE)


def require_relocatable(prefix: Path, artifacts: Iterable[Artifact]) -> None:
    """Raise InputError if the prefix's path cannot be written into these conda packages' files.

    A quote would end the string that holds the path in a script, and a binary has only so much room for it.
    """
    quotes = [name for character, name in _QUOTES.items() if character in str(prefix)]
    length = len(os.fsencode(prefix))
    for artifact in artifacts:
        name = artifact.package.name
        for claim in artifact.claims.values():
            if not claim.placeholder:
                continue
            if quotes and not claim.is_binary:
                message = f"{prefix} has {quotes[0]} in it, which would break the scripts of {name}"
                raise InputError(message, hint=_ELSEWHERE)
            if claim.is_binary and length > len(claim.placeholder):
                room = f"the programs of {name} have room for {len(claim.placeholder)}"
                raise InputError(f"{prefix} has {length} characters, and {room}", hint=_ELSEWHERE)


def require_changeable(prefix: Path) -> None:
    """Raise InputError if lockgen itself runs from the prefix, or if the user has marked it as frozen."""
    if prefix in (Path(sys.prefix).resolve(), Path(sys.base_prefix).resolve()):
        raise InputError(f"lockgen itself runs from {prefix}, so it cannot change it", hint=_ELSEWHERE)
    if (prefix / "conda-meta/frozen").exists():
        raise InputError(f"{prefix} is marked as frozen", hint=f"delete {prefix}/conda-meta/frozen, or {_ELSEWHERE}")


@contextlib.contextmanager
def exclusive(prefix: Path, progress: Progress) -> Iterator[int]:
    """Create the prefix if it is absent, and lock it. Yield the lock's descriptor, for child processes to inherit."""
    (prefix / "conda-meta").mkdir(parents=True, exist_ok=True)
    stage, has_waited = f"waiting for another install into {prefix}", False

    def on_wait() -> None:
        nonlocal has_waited
        has_waited = True
        progress(stage, 0, 1)

    with file_lock(prefix / _LOCK_FILE, on_wait=on_wait) as descriptor:
        if has_waited:
            progress(stage, 1, 1)
        yield descriptor
