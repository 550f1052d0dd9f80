"""The text of a file to import, without what copying and redirecting leave in it."""

from __future__ import annotations

import re
from pathlib import Path

from lockgen.base import limits
from lockgen.base.errors import InputError
from lockgen.base.files import read_text

# A terminal's colours, a Markdown fence, a zero-width space, and the byte-order marks of files that were joined.
_DEBRIS = re.compile(r"\x1b\[[\d;]*m|^```\w*[ \t]*$|[\u200b\ufeff]", re.MULTILINE)


def source_text(path: Path) -> str:
    text = _DEBRIS.sub("", read_text(path, limits.IMPORTED))
    if marker := re.search(r"^<{7} ", text, re.MULTILINE):
        line = text.count("\n", 0, marker.start()) + 1
        raise InputError(f"{path}:{line}: there is an unresolved merge conflict")
    return text
