"""What goes into an export, and what comes out."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from lockgen.lock.model import Lock, LockedPackage, LockedTarget

# In every exported file, so that a later export can tell it from a user's own.
MARK = "Exported by lockgen"


@dataclass(frozen=True)
class Subject:
    """One target of a lock, cut down to the chosen groups."""

    lock: Lock
    locked: LockedTarget
    # What the lock's relative paths start from, and where the export goes.
    folder: Path
    destination: Path

    def of_kind(self, *kinds: str) -> list[LockedPackage]:
        return [package for package in self.locked.packages if package.kind in kinds]


@dataclass(frozen=True)
class Export:
    # By file name. None for a file that this format sometimes has, but not this time.
    files: Mapping[str, str | None]
    # What to run in the export's folder.
    commands: Sequence[str] = ()
    # What the format cannot carry, as sentences.
    limits: Sequence[str] = ()
    # The packages that an environment made from the export would lack, each with the reason.
    missing: Mapping[str, str] = field(default_factory=dict)


def header(subject: Subject, commands: Sequence[str], limits: Sequence[str], missing: Mapping[str, str]) -> str:
    """The comment that opens a file."""
    # The first two lines are constant: pip and Docker take directives from there.
    lines = [f"{MARK}. Do not edit: change the spec, solve, and export again.", ""]
    lines.append(f"{subject.lock.name}, for {subject.locked.target.name}. In this folder, run:")
    lines += [f"    {command}" for command in commands]
    for text in [*omission_notes(missing), *limits]:
        lines += textwrap.wrap(f"- {text}", 110, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False)
    safe = ("".join(char if " " <= char <= "~" else "?" for char in line) for line in lines)
    return "".join(f"# {line}".rstrip("\\ ") + "\n" for line in safe)


def omission_notes(missing: Mapping[str, str]) -> list[str]:
    return [f"{name} is left out: {reason}" for name, reason in missing.items()]


def as_lines(lines: Iterable[str]) -> str:
    return "".join(f"{line}\n" for line in lines)
