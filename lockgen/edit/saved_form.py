"""Saving edited text in the encoding and with the line ends that the file had."""

from __future__ import annotations

import difflib
import re

from lockgen.base.files import encoding_of


def saved_like(original: bytes, text: str) -> bytes:
    """`text` has LF line ends. Its unchanged lines keep their own ends, and the others get the commonest."""
    mark, encoding = encoding_of(original)
    parts = re.split(r"(\r\n|\r|\n)", original[len(mark) :].decode(encoding))
    old_lines, old_ends = parts[:-1:2], parts[1::2]
    *lines, last = text.split("\n")
    ends = [max(("\n", "\r\n", "\r"), key=old_ends.count)] * len(lines)
    for old, new, size in difflib.SequenceMatcher(None, old_lines, lines, autojunk=False).get_matching_blocks():
        ends[new : new + size] = old_ends[old : old + size]
    return mark + ("".join(line + end for line, end in zip(lines, ends, strict=True)) + last).encode(encoding)
