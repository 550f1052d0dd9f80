"""This module reads the metadata of a wheel."""

from __future__ import annotations

import re
from typing import IO

from lockgen.base import limits
from lockgen.declared.metadata import Metadata, parse_metadata
from lockgen.net.archives import BrokenArchive, open_in_zip, open_zip, read_member

_METADATA = re.compile(r"[^/]+\.dist-info/METADATA")


def read_wheel(file: IO[bytes]) -> Metadata:
    """Return a wheel's metadata. Raises BrokenArchive unless it has exactly one METADATA file."""
    with open_zip(file) as wheel:
        found = [member for member in wheel.infolist() if _METADATA.fullmatch(member.filename)]
        if len(found) != 1:
            raise BrokenArchive("it should have exactly one .dist-info/METADATA")
        with open_in_zip(wheel, found[0]) as member:
            return parse_metadata(read_member(member, limits.METADATA))
