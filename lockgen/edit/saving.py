"""Solves a new or edited spec, and writes it together with its lock."""

from __future__ import annotations

import difflib
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

import webencodings

from lockgen.base.errors import InputError
from lockgen.base.wording import Note
from lockgen.lock.model import Lock
from lockgen.lock.write import stored_contents, write_lock_with
from lockgen.project.freshness import Purpose, earlier_locks, stale_reasons
from lockgen.solving import solve
from lockgen.spec.discovery import PYPROJECT, lock_path_of
from lockgen.spec.model import Spec

if TYPE_CHECKING:
    from lockgen.solver.explain.outcome import Resolution


def check_new_spec_path(path: Path, *, force: bool) -> bytes | None:
    """Check that a new spec may be written at this path, and return the contents that it will replace."""
    if path.suffix != ".toml" or path.name in (PYPROJECT, "pixi.toml"):
        raise InputError(f"{path} cannot be a spec", hint="give it a name of its own that ends in .toml")
    if not path.parent.is_dir():
        raise InputError(f"the folder {path.parent} does not exist")
    for taken in (path, lock_path_of(path)):
        if taken.exists() and not force:
            raise InputError(f"{taken} exists already", hint="choose another name for the spec, or pass --force")
    return read_if_present(path)


def read_if_present(path: Path) -> bytes | None:
    """Return a file's contents, or None if it does not exist."""
    return path.read_bytes() if path.exists() else None


@dataclass(frozen=True)
class SpecChange:
    """A spec's new contents, which are not on disk yet."""

    spec: Spec
    data: bytes
    # The file's present contents, or None if it does not exist yet.
    replaces: bytes | None
    notes: Sequence[Note] = ()
    # An edit prefers the versions in the spec's own lock. An import prefers those in `seed`.
    is_edit: bool = False
    seed: Lock | None = None
    # The same change as the spec's other environments see it.
    others: Sequence[SpecChange] = ()
    # The packages that an edit names.
    about: Sequence[str] = ()
    # Returns more notes once the lock is known.
    review: Callable[[Lock], Sequence[Note]] = lambda lock: ()
    # The ids of the solver's notes that would only repeat what `notes` say.
    needless_notes: tuple[str, ...] = ()
    # The result of the solve, if that has been done already.
    solved: Resolution | None = None
    # What the spec's other files held before the solve.
    stored: dict[Path, bytes | None] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not self.stored:
            self.stored.update(stored_contents(self.spec))

    @property
    def is_current(self) -> bool:
        """Say whether the spec's lock is as a solve would write it, so that the change does not concern it."""
        earlier = earlier_locks(self.spec)
        return len(earlier) == 1 and not stale_reasons(self.spec, earlier[0], Purpose.SOLVE)

    def solve(self, *, offline: bool, prove: bool, progress: Callable[[str], None]) -> tuple[Resolution, Lock | None]:
        """Solve the new spec. Return the resolution, and the lock that it will replace."""
        earlier = earlier_locks(self.spec) if self.is_edit else []
        previous = self.seed or earlier
        found = self.solved or solve(self.spec, previous=previous, offline=offline, progress=progress, prove=prove)
        solver_notes = [note for note in found.notes if note.id not in self.needless_notes]
        notes = (*self.notes, *self.review(found.lock), *solver_notes)
        return replace(found, notes=notes), earlier[0] if earlier else None

    def save(self, lock: Lock | None) -> list[Path]:
        """Write the spec and its lock, or neither, unless a file changed meanwhile. Return the lock's files."""
        path = self.spec.path
        stored = {**self.stored, path: self.replaces}
        # The spec goes first: a kill between two renames then leaves a stale lock, which `solve` updates.
        return write_lock_with({path: self.data}, lock, self.spec.lock_path, stored)


def encode_like(original: bytes, text: str) -> bytes:
    """Encode edited text as the original file was encoded.

    `text` has LF line ends. An unchanged line gets back its own line end, and a new line gets the file's commonest.
    """
    old_text, encoding = webencodings.decode(original, webencodings.UTF8)
    mark = original.removesuffix(webencodings.encode(old_text, encoding))
    parts = re.split(r"(\r\n|\r|\n)", old_text)
    old_lines, old_ends = parts[:-1:2], parts[1::2]
    *lines, last = text.split("\n")
    ends = [max(("\n", "\r\n", "\r"), key=old_ends.count)] * len(lines)
    for old, new, size in difflib.SequenceMatcher(None, old_lines, lines, autojunk=False).get_matching_blocks():
        ends[new : new + size] = old_ends[old : old + size]
    new_text = "".join(line + end for line, end in zip(lines, ends, strict=True)) + last
    return mark + bytes(webencodings.encode(new_text, encoding))
