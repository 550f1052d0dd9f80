"""A project's files, wherever they are, and one thing that they declare."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from lockgen.base import limits
from lockgen.base.files import decode, read_bytes
from lockgen.base.toml import Origin


class ProjectFiles(NamedTuple):
    """The files of a project. `read` gives the contents of one by its relative path, or None if it is missing."""

    read: Callable[[str], bytes | None]
    # Messages name the files as lying here.
    folder: Path = Path()

    @classmethod
    def in_folder(cls, folder: Path, pyproject: str | None = None) -> ProjectFiles:
        """Return the files of a local project. Its PKG-INFO is only what some earlier build left behind.

        `pyproject` is the text of a pyproject.toml that has been edited, and is not saved yet.
        """

        def read(name: str) -> bytes | None:
            if name == "pyproject.toml" and pyproject is not None:
                return pyproject.encode()
            is_there = name != "PKG-INFO" and ".egg-info/" not in name and os.path.isfile(folder / name)  # noqa: PTH113
            return read_bytes(folder / name, limits.PROJECT_FILE) if is_there else None

        return cls(read, folder)

    def text(self, name: str) -> str:
        """Return a file's text with LF line ends, or "" if it is missing."""
        data = self.read(name) or b""
        limits.PROJECT_FILE.check(len(data), self.folder / name)
        return re.sub(r"\r\n?", "\n", decode(data, "replace"))


class Declared(NamedTuple):
    """One requirement of a project. It belongs to `extra`, or to the project itself if that is empty."""

    text: str
    origin: Origin
    extra: str = ""


def requirement_lines(text: str) -> list[str]:
    """Return the lines of a list of requirements, without comments."""
    lines = (re.sub(r"(^|\s)#.*", "", line).strip() for line in text.splitlines())
    return [line for line in lines if line]
