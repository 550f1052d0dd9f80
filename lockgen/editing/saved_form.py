"""Saving edited text in the encoding and with the line ends that the file had."""

from __future__ import annotations

import codecs
import difflib
import re

_ENCODINGS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (codecs.BOM_UTF8, "utf-8"),
    (b"", "utf-8"),
)


def saved_like(original: bytes, text: str) -> bytes:
    """`text` has LF line ends. Its unchanged lines keep their own ends, and the others get the commonest."""
    mark, encoding = next(each for each in _ENCODINGS if original.startswith(each[0]))
    parts = re.split(r"(\r\n|\r|\n)", original[len(mark) :].decode(encoding))
    old_lines, old_ends = parts[:-1:2], parts[1::2]
    *lines, last = text.split("\n")
    ends = [max(("\n", "\r\n", "\r"), key=old_ends.count)] * len(lines)
    for old, new, size in difflib.SequenceMatcher(None, old_lines, lines, autojunk=False).get_matching_blocks():
        ends[new : new + size] = old_ends[old : old + size]
    return mark + ("".join(line + end for line, end in zip(lines, ends, strict=True)) + last).encode(encoding)
