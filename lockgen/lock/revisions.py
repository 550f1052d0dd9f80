"""Reads locks out of git: at a revision, or on one side of a merge."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from lockgen.base.errors import InputError, Problem, SystemFault
from lockgen.base.files import read_text
from lockgen.lock.model import Lock
from lockgen.lock.read import parse_lock, read_lock
from lockgen.net.git import run_git
from lockgen.spec.discovery import LOCK_SUFFIX
from lockgen.spec.rules.load import LEARNT_HEADER, learnt_path, read_rules
from lockgen.spec.rules.model import Rule


class LockAtRevision(NamedTuple):
    """A lock and the learnt rules beside it, as they were at one time. `lock` is None if there was no such file."""

    lock: Lock | None
    rules: tuple[Rule, ...] = ()


def current_snapshot(path: Path) -> LockAtRevision:
    """Read a lock and its learnt rules from the working tree."""
    lock = read_lock(path)
    return LockAtRevision(lock, _learnt_rules(path, lock, lambda file: read_text(file) if file.is_file() else None))


def snapshot_at(path: Path, revision: str) -> LockAtRevision:
    """Read a lock, its companion files and its learnt rules as they were committed at a revision."""
    tree = _resolve(path.parent, revision, "tree")
    try:
        text = _committed_text(path, tree)
        if text is None:
            return LockAtRevision(None)
        lock, companions = parse_lock(text, path)
        others = []
        for file in companions:
            text = _committed_text(file, tree)
            if text is None:
                raise InputError(f"{path} names {file.name}, which was not committed")
            others.append(parse_lock(text, file)[0])
        return LockAtRevision(lock.joined(others), _learnt_rules(path, lock, lambda file: _committed_text(file, tree)))
    except InputError as error:
        raise InputError(Problem(f"at {revision}, {problem.message}") for problem in error.problems) from error


def merge_base(folder: Path, first: str, second: str) -> str:
    """Return the last commit that two revisions have in common."""
    done = _git(folder, "merge-base", _resolve(folder, first, "commit"), _resolve(folder, second, "commit"))
    if done.returncode:
        raise InputError(
            f'git finds no commit that "{first}" and "{second}" have in common',
            hint="if this clone is shallow, run `git fetch --unshallow`",
        )
    return done.stdout.decode().strip()


def _resolve(folder: Path, revision: str, kind: str) -> str:
    """Return the hash of a revision's commit or tree."""
    _require_repository(folder)
    # git must not take a revision for an option.
    found = None if revision.startswith("-") else _git(folder, "rev-parse", "--verify", f"{revision}^{{{kind}}}")
    if found is None or found.returncode:
        hint = "a first commit is needed" if revision == "HEAD" else "fetch it first if this clone is shallow"
        raise InputError(f'git has no revision "{revision}"', hint=hint)
    return found.stdout.decode().strip()


def _learnt_rules(path: Path, lock: Lock, text_of: Callable[[Path], str | None]) -> tuple[Rule, ...]:
    if not lock.by_lockgen or not Path(lock.source).name:
        return ()
    file = learnt_path(path.parent / Path(lock.source).name)
    text = text_of(file) or ""
    # A file of this name without the header is the user's own, and need not hold rules.
    return read_rules(file, text) if LEARNT_HEADER in map(str.strip, text.splitlines()) else ()


def merge_stages(file: Path) -> tuple[str | None, ...]:
    """Return the base, our and their text of a file that is unmerged in git's index. A missing stage is None."""
    try:
        return tuple(_committed_text(file, f":{stage}") for stage in (1, 2, 3))
    except SystemFault:
        return None, None, None


def locked_specs(folder: Path) -> list[Path]:
    """Return the specs below a folder whose locks git tracks."""
    _require_repository(folder)
    names = os.fsdecode(_git(folder, "ls-files", "-z", "--", f"*{LOCK_SUFFIX}").stdout).split("\0")
    stems = [name.removesuffix(LOCK_SUFFIX) for name in names if name]
    # The lock of an environment has that name after an "@".
    specs = {folder / f"{part}.toml" for stem in stems for part in (stem, stem.rpartition("@")[0]) if part}
    return sorted(filter(Path.is_file, specs))


def _require_repository(folder: Path) -> None:
    done = _git(folder, "rev-parse", "--git-dir")
    if done.returncode:
        said = done.stderr.decode(errors="replace").splitlines()
        raise InputError([Problem(f"git finds no repository at {folder.resolve()}", tuple(said))])


def _committed_text(file: Path, source: str) -> str | None:
    # For a symbolic link, git stores only the path that the link points to.
    real = file.resolve()
    done = _git(real.parent, "cat-file", "blob", f"{source}:./{real.name}")
    return None if done.returncode else done.stdout.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")


def _git(folder: Path, *arguments: str) -> subprocess.CompletedProcess[bytes]:
    """Run git in the user's repository, keeping the variables that a git hook sets.

    GIT_DIR is kept only with GIT_WORK_TREE: alone, it would make git take `folder` for the top of the work tree.
    """
    names = ("GIT_INDEX_FILE", *(("GIT_DIR", "GIT_WORK_TREE") if "GIT_WORK_TREE" in os.environ else ()))
    return run_git("-C", folder, *arguments, variables={name: os.environ[name] for name in names if name in os.environ})
