"""The name at the start of a requirement or a match spec."""

from __future__ import annotations

import re
from functools import cache


@cache
def name_in(text: str) -> str:
    """In lower case, and without the channel of `channel::name`. It is not otherwise normalised."""
    before_options = text.partition("[")[0]
    return re.split(r"[^\w.+-]", before_options.rpartition("::")[2].strip(), maxsplit=1)[0].lower()


# Where a lock's environments go unless they are given a place, from the lock's folder.
DEFAULT_PREFIXES = ".lockgen/envs"
