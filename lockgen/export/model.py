"""Defines the input and the result of an export, and the comment that opens each exported file."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from lockgen.lock.model import Lock, LockedPackage, LockedTarget

# Every exported file contains this text, so that a later export can tell the file from one that the user wrote.
MARK = "Exported by lockgen"
# It is hidden, so that test runners and linters do not take the copies for the projects themselves.
PROJECTS = ".projects"


@dataclass(frozen=True)
class Exported:
    """The input of an export: one target of a lock, with only the packages of the chosen groups."""

    lock: Lock
    locked: LockedTarget
    # The lock's relative paths start from this folder.
    folder: Path
    # The export is written into this folder.
    destination: Path

    def of_kind(self, *kinds: str) -> list[LockedPackage]:
        """Return the packages of these kinds, such as "conda" or "wheel"."""
        return [package for package in self.locked.packages if package.kind in kinds]


@dataclass(frozen=True)
class Export:
    """The result of an export: its files, and what the user should know about them."""

    # The text of each file by name. None marks a file that this export does not need, so an old copy is deleted.
    files: Mapping[str, str | None]
    # The commands that create the environment when they are run in the export's folder.
    commands: Sequence[str] = ()
    # A sentence for each part of the lock that the format cannot hold.
    limits: Sequence[str] = ()
    # The packages that an environment made from the export would lack, each with the reason.
    missing: Mapping[str, str] = field(default_factory=dict)
    # The local projects to copy into the folder `PROJECTS` of the export, by name.
    projects: Mapping[str, Path] = field(default_factory=dict)


def header(subject: Exported, commands: Sequence[str], limits: Sequence[str], missing: Mapping[str, str]) -> str:
    """Return the comment that opens an exported file. It says how to use the file and what the file lacks."""
    # The first two lines are constant: pip and Docker take directives from there.
    lines = [f"{MARK}. Do not edit: change the spec, solve, and export again.", ""]
    lines.append(f"{subject.lock.name}, for {subject.locked.target.name}. In this folder, run:")
    lines += [f"    {command}" for command in commands]
    for text in [*omission_notes(missing), *limits]:
        lines += textwrap.wrap(f"- {text}", 110, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False)
    # A line break or a trailing backslash in a lock's text would otherwise end the comment or extend it.
    return as_lines(f"# {re.sub('[^ -~]', '?', line)}".rstrip("\\ ") for line in lines)


def omission_notes(missing: Mapping[str, str]) -> list[str]:
    """Return a sentence for each package that the export leaves out."""
    return [f"{name} is left out: {reason}" for name, reason in missing.items()]


def as_lines(lines: Iterable[str]) -> str:
    """Join the lines into a text that ends with a line break."""
    return "".join(f"{line}\n" for line in lines)
