"""This module limits the size and nesting of inputs. Each limit is well above real use, and the manual lists them."""

from __future__ import annotations

import re
from typing import NamedTuple

from lockgen.base.errors import InputError

_MIB = 1 << 20


class LimitError(InputError):
    """An input exceeds a limit. A caller that knows the file or URL can raise `cause` again with that place."""

    def __init__(self, cause: str, place: object = None) -> None:
        super().__init__(f"{place}: {cause}" if place else cause)
        self.cause = cause


class Limit(NamedTuple):
    """A limit allows at most `most` of `unit`. `what` and `excess` are the words for its error message."""

    what: str
    most: int
    unit: str = "bytes"
    excess: str = "too large"

    @property
    def amount(self) -> str:
        """Return the limit as a message shows it, such as "32 MiB"."""
        return f"{self.most // _MIB:,} MiB" if self.unit == "bytes" else f"{self.most:,} {self.unit}"

    def check(self, found: int, place: object = None) -> None:
        """Raise LimitError if `found` exceeds the limit. `place` names the file or URL in the message."""
        if found > self.most:
            raise LimitError(f"{self.excess}: the limit for {self.what} is {self.amount}", place)


DOCUMENT = Limit("a spec or another file of settings", _MIB)
DOCUMENT_VALUES = Limit("an imported YAML file, with its aliases expanded", 100_000, "values")
NESTING = Limit("nesting", 64, "levels", "nested too deeply")
LOCK = Limit("a lock", 32 * _MIB)
LOCK_VALUES = Limit("a lock, with its aliases expanded", 1_000_000, "values")
LOCK_DETAIL = Limit("one entry of a lock's custom_metadata", _MIB)
DIGITS = Limit("a number", 4_000, "digits", "too long")
WHEEL_NAME = Limit("a wheel's name", 255, "characters", "too long")
IMPORTED = Limit("a file to import", 8 * _MIB)
INCLUDES = Limit("what one requirements file includes", 1_000, "files")
TEMPLATE_STEPS = Limit("a Jinja template", 100_000, "steps", "too much work")

PAGE = Limit("an index page", 64 * _MIB)
PAGE_FILES = Limit("an index page", 200_000, "files")
METADATA = Limit("a package's metadata", 16 * _MIB)
METADATA_LINES = Limit("a package's metadata fields", 100_000, "lines")
PROJECT_FILE = Limit("a project's pyproject.toml, setup.cfg or setup.py", 2 * _MIB)
PATHS_FILE = Limit("a conda package's list of files", 64 * _MIB)

DOWNLOAD = Limit("a download", 32_768 * _MIB)
UNPACKED = Limit("an unpacked archive", 32_768 * _MIB)
MEMBERS = Limit("an archive", 250_000, "members")
DIRECTORY = Limit("an archive's names and headers", 32 * _MIB)
MEMBER_HEADER = Limit("one member's header", _MIB)


def check_parentheses(text: str, place: object = None) -> None:
    """Raise LimitError if parentheses nest too deeply.

    The parsers of markers and match specs are recursive, and rattler's would overflow its stack.
    """
    if text.count("(") <= NESTING.most:
        return
    depth = 0
    for bracket in re.findall(r"[()]", text):
        depth += 1 if bracket == "(" else -1
        NESTING.check(depth, place)


def check_expression(text: str, place: object = None) -> None:
    """Raise LimitError if a requirement or version has too long a number, or nests too deeply.

    Python refuses to convert a very long number, and `packaging` would only fail later, when it compares versions.
    """
    if len(text) > DIGITS.most:
        for number in re.findall(r"\d+", text):
            DIGITS.check(len(number), place)
    check_parentheses(text, place)
