"""A conda match spec, as an entry."""

from __future__ import annotations

import re

from rattler import MatchSpec
from rattler.exceptions import InvalidMatchSpecError

from lockgen.base.locations import file_name
from lockgen.edit.entry import Entry
from lockgen.spec.targets import PLATFORMS

_CARRIED = ("version", "build", "channel")
_SUBDIR = rf"/({'|'.join(PLATFORMS)}|noarch|linux-ppc64le)/?$"


def conda_entry(line: str) -> tuple[Entry, list[str]]:
    """The entry, and the parts of the line that a spec has no key for. Raises ValueError."""
    text = " ".join(line.split())
    if "/" in text and text.partition("#")[0].endswith((".conda", ".tar.bz2")):
        raise ValueError(f"{file_name(text)} is a package file; name the package and list its channel instead")
    # The channel is taken as written, since rattler would resolve it against the current folder.
    head, bracket, options = text.partition("[")
    channel, _, head = head.rpartition("::")
    pairs = {
        key: "".join(value) for key, *value in re.findall(r"""(\w+)\s*=\s*(?:'(.*?)'|"(.*?)"|([^,\]]*))""", options)
    }
    # Spaces around a single `=` would make rattler read the version as a build.
    head = re.sub(r"\s*(?<![<>!~=])=(?!=)\s*", "=", head.strip())
    try:
        parsed = MatchSpec(head + bracket + options)
    except InvalidMatchSpecError:
        raise ValueError(f'"{text}" is not a conda match spec such as "numpy>=1.26" or "hdf5=1.14.*=nompi*"') from None
    lost = [key for key in pairs if key not in _CARRIED]
    channel = pairs.get("channel", channel).strip()
    if re.search(_SUBDIR, channel):
        channel = re.sub(_SUBDIR, "", channel)
        lost.append("subdir")
    name = parsed.name.normalized if parsed.name else None
    if not name:
        raise ValueError(f'"{text}" names no package')
    build = None if parsed.build == "*" else parsed.build
    return Entry.of(name, version=parsed.version, build=build, channel=channel), lost
