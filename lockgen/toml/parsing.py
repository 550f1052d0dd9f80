"""`tomllib` within the limit on nesting. It recurses on brackets, and a long dotted key costs it quadratic memory."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Callable, Iterator
from typing import Any

from lockgen import limits

# Strings and comments are matched only to be skipped. One that is never closed runs on, so nothing is scanned twice.
_TOKEN = re.compile(
    r'''"""(?:[^"\\]++|\\[\s\S]|"(?!""))*+"{0,5}'''
    r"""|'''(?:[^']++|'(?!''))*+'{0,5}"""
    r"""|"(?:[^"\\\n]++|\\.)*+"?|'[^'\n]*+'?|#.*|([\[\]{}.,=\n])"""
)


def marks(text: str) -> Iterator[tuple[str, int, int]]:
    """Each line end and piece of punctuation, with the offset after it and the brackets that are open there."""
    depth = 0
    for token in _TOKEN.finditer(text):
        if mark := token[1]:
            depth += (mark in "[{") - (mark in "]}")
            yield mark, token.end(), depth


def parse_toml(text: str, parse_float: Callable[[str], Any] = float) -> dict[str, Any]:
    """Raises LimitError, or a ValueError such as TOMLDecodeError."""
    dots = 0
    for mark, _, depth in marks(text):
        dots = dots + 1 if mark == "." else 0
        limits.NESTING.check(depth + dots)
    try:
        return tomllib.loads(text, parse_float=parse_float)
    except tomllib.TOMLDecodeError:
        raise
    except (ValueError, ArithmeticError) as error:
        raise ValueError("a number is too large") from error
