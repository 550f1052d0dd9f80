"""This module finds the name in a requirement, and defines a few names that several layers share."""

from __future__ import annotations

import re
from functools import cache


@cache
def name_in(text: str) -> str:
    """Return the package name that a requirement or a match spec starts with.

    The name is in lower case and has no `channel::` prefix, but is not otherwise normalised.
    """
    before_options = text.partition("[")[0]
    return re.split(r"[^\w.+-]", before_options.rpartition("::")[2].strip(), maxsplit=1)[0].lower()


# Environments go into this folder, relative to their lock, unless the user gives a prefix.
DEFAULT_PREFIXES = ".lockgen/envs"

# A project from git or a folder may compute its version when it is built. It is locked with this placeholder,
# which satisfies every requirement's bound.
UNKNOWN_VERSION = "0"

# The group of the packages that every install has.
MAIN_GROUP = "main"
