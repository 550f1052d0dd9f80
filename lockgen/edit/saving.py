"""Solving a new or edited spec, and writing it together with its lock."""

from __future__ import annotations

import difflib
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from json import detect_encoding
from pathlib import Path
from typing import TYPE_CHECKING

from lockgen.base.errors import InputError
from lockgen.base.wording import Note
from lockgen.lock.model import Lock
from lockgen.lock.write import write_lock_with
from lockgen.project.freshness import earlier_locks
from lockgen.solving import solve
from lockgen.spec.model import Spec, lock_path_of

if TYPE_CHECKING:
    from lockgen.solver.explain.outcome import Resolution


def check_new_spec_path(path: Path, *, force: bool) -> bytes | None:
    """Check that a new spec may go here, and return what it will replace."""
    if path.suffix != ".toml" or path.name in ("pyproject.toml", "pixi.toml"):
        raise InputError(f"{path} cannot be a spec", hint="give it a name of its own that ends in .toml")
    if not path.parent.is_dir():
        raise InputError(f"the folder {path.parent} does not exist")
    for taken in (path, lock_path_of(path)):
        if taken.exists() and not force:
            raise InputError(f"{taken} exists already", hint="choose another name for the spec, or pass --force")
    return contents(path)


def contents(path: Path) -> bytes | None:
    return path.read_bytes() if path.exists() else None


@dataclass(frozen=True)
class SpecChange:
    """A spec's new contents, which are not on disk yet."""

    spec: Spec
    data: bytes
    # What the file holds now; None if there is none.
    over: bytes | None
    notes: Sequence[Note] = ()
    # An edit starts from the spec's own lock, and an import from another tool's `seed`.
    is_edit: bool = False
    seed: Lock | None = None
    # New files that it needs, such as the spec that it extends.
    others: Mapping[Path, bytes] = field(default_factory=dict)
    # The packages that an edit names.
    about: Sequence[str] = ()
    # Further notes, on the lock that is found.
    review: Callable[[Lock], Sequence[Note]] = lambda lock: ()

    def solve(self, *, offline: bool, prove: bool, progress: Callable[[str], None]) -> tuple[Resolution, Lock | None]:
        """The resolution, and the lock that it replaces."""
        earlier = earlier_locks(self.spec) if self.is_edit else []
        found = solve(self.spec, previous=self.seed or earlier, offline=offline, progress=progress, prove=prove)
        return replace(found, notes=(*self.notes, *self.review(found.lock), *found.notes)), next(iter(earlier), None)

    def save(self, lock: Lock | None) -> list[Path]:
        """Write all or nothing, provided that the spec has not changed meanwhile. Returns the lock's files."""
        path = self.spec.path
        if contents(path) != self.over:
            raise InputError(f"{path} changed during the solve, so nothing was written", hint="run the command again")
        # The spec goes first: a kill between two renames then leaves a stale lock, which `solve` mends.
        return write_lock_with({**self.others, path: self.data}, lock, self.spec.lock_path)


def saved_like(original: bytes, text: str) -> bytes:
    """`text` has LF line ends. Its unchanged lines keep their own ends, and the others get the commonest."""
    encoding = detect_encoding(original)
    parts = re.split(r"(\r\n|\r|\n)", original.decode(encoding))
    old_lines, old_ends = parts[:-1:2], parts[1::2]
    *lines, last = text.split("\n")
    ends = [max(("\n", "\r\n", "\r"), key=old_ends.count)] * len(lines)
    for old, new, size in difflib.SequenceMatcher(None, old_lines, lines, autojunk=False).get_matching_blocks():
        ends[new : new + size] = old_ends[old : old + size]
    return ("".join(line + end for line, end in zip(lines, ends, strict=True)) + last).encode(encoding)
