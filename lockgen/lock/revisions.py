"""Locks as git has them: at a revision, or on one side of a merge."""

from __future__ import annotations

import os
import subprocess
from pathlib import Path

from lockgen.base.errors import InputError, Problem, SystemFault
from lockgen.lock.model import Lock
from lockgen.lock.read import parse_lock
from lockgen.net.git import run_git
from lockgen.spec.model import LOCK_SUFFIX


def lock_at(path: Path, revision: str) -> Lock | None:
    """None if the revision has no such file."""
    _require_repository(path.parent)
    # A revision must not pass for an option.
    found = None if revision.startswith("-") else _git(path.parent, "rev-parse", "--verify", f"{revision}^{{tree}}")
    if found is None or found.returncode:
        hint = "a first commit is needed" if revision == "HEAD" else "fetch it first if this clone is shallow"
        raise InputError(f'git has no revision "{revision}"', hint=hint)
    tree = found.stdout.decode().strip()

    def parsed(file: Path) -> tuple[Lock, list[Path]] | None:
        text = _text(file, tree)
        try:
            return None if text is None else parse_lock(text, file)
        except InputError as error:
            raise InputError(Problem(f"at {revision}, {problem.message}") for problem in error.problems) from error

    if not (main := parsed(path)):
        return None
    lock, companions = main
    others = []
    for file in companions:
        if not (companion := parsed(file)):
            raise InputError(f"at {revision}, {path} names {file.name}, which was not committed")
        others.append(companion[0])
    return lock.joined(others)


def merge_stages(file: Path) -> tuple[str | None, ...]:
    """The base, ours and theirs of a file that is unmerged in git's index; None for each that is not there."""
    try:
        return tuple(_text(file, f":{stage}") for stage in (1, 2, 3))
    except SystemFault:
        return None, None, None


def locked_specs(folder: Path) -> list[Path]:
    """The specs below a folder that have a lock beside them in git's index."""
    _require_repository(folder)
    names = os.fsdecode(_git(folder, "ls-files", "-z", "--", f"*{LOCK_SUFFIX}").stdout).split("\0")
    specs = {folder / f"{name.removesuffix(LOCK_SUFFIX)}.toml" for name in names if name}
    return sorted(filter(Path.is_file, specs))


def _require_repository(folder: Path) -> None:
    done = _git(folder, "rev-parse", "--git-dir")
    if done.returncode:
        said = done.stderr.decode(errors="replace").splitlines()
        raise InputError([Problem(f"git finds no repository at {folder.resolve()}", tuple(said))])


def _text(file: Path, source: str) -> str | None:
    real = file.resolve()  # Of a symbolic link, git holds only where it points.
    done = _git(real.parent, "cat-file", "blob", f"{source}:./{real.name}")
    return None if done.returncode else done.stdout.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")


def _git(folder: Path, *arguments: str) -> subprocess.CompletedProcess[bytes]:
    """Run git in the user's repository, keeping the variables that a git hook sets.

    GIT_DIR is kept only with GIT_WORK_TREE: alone, it would make git take `folder` for the top of the work tree.
    """
    names = ("GIT_INDEX_FILE", *(("GIT_DIR", "GIT_WORK_TREE") if "GIT_WORK_TREE" in os.environ else ()))
    return run_git("-C", folder, *arguments, variables={name: os.environ[name] for name in names if name in os.environ})
