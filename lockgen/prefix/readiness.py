"""A note in a prefix of the files that it was installed from, so that `run` need not read a spec and a lock.

It loads little, since every `run` waits for it.
"""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from lockgen.base.errors import SystemFault
from lockgen.base.files import digest_of, write_atomically
from lockgen.base.names import DEFAULT_PREFIXES
from lockgen.base.variables import Expanded, expanded_names

_FILE = "conda-meta/lockgen-inputs"


def digests(files: Iterable[Path]) -> dict[str, str | None]:
    """None for a file that does not exist."""
    return {str(file.absolute()): digest_of(file) if file.is_file() else None for file in files}


def _key(source: Path, prefix: Path, is_default: bool) -> list[object]:
    """A folder may be moved, or shared with a machine that the lock does not fit."""
    system = os.uname()
    return [
        str(source.parent.resolve() / source.name),
        str(prefix),
        is_default,
        system.sysname,
        system.machine,
        system.release,
    ]


def note_ready(
    prefix: Path,
    source: Path,
    is_default: bool,
    files: Mapping[str, str | None],
    records: Iterable[str],
    env: Mapping[str, str],
) -> None:
    """`records` are the paths in the prefix that go if a package is uninstalled by hand."""
    note = {
        "key": _key(source, prefix, is_default),
        "files": files,
        "records": sorted(records),
        "env": env,
        "expand": expanded_names(env),
    }
    data = json.dumps(note).encode()
    with contextlib.suppress(OSError, SystemFault):  # A read-only prefix takes the long way.
        if not (prefix / _FILE).exists() or (prefix / _FILE).read_bytes() != data:
            write_atomically({prefix / _FILE: data}, durable=False)


def find_ready(source: Path, given: Path | None) -> tuple[Path, dict[str, str]] | None:
    """The given prefix or the default one, with its variables, if it was installed from these very files."""
    for candidate in [given.expanduser()] if given else source.parent.glob(f"{DEFAULT_PREFIXES}/*"):
        prefix = candidate.resolve()
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
            note = json.loads((prefix / _FILE).read_bytes())
            if (
                note["key"] == _key(source, prefix, given is None)
                and note["files"] == digests(map(Path, note["files"]))
                and all(os.path.lexists(f"{prefix}/{record}") for record in note["records"])
            ):
                return prefix, {
                    name: Expanded(value) if name in note["expand"] else value for name, value in note["env"].items()
                }
    return None
