"""Remembering that a spec and its lock passed, so that checking the same bytes again parses nothing."""

from __future__ import annotations

import hashlib
import os
from pathlib import Path
from typing import TYPE_CHECKING

from lockgen import limits
from lockgen.files import read_bytes, read_text
from lockgen.net.cache import Bucket

if TYPE_CHECKING:
    from lockgen.lock.model import Lock
    from lockgen.spec.model import Spec


class Verdict:
    def __init__(self, spec_path: Path) -> None:
        self._path = spec_path
        self._passed = Bucket("checks-v2")
        self._key = _fingerprint(spec_path)

    @property
    def passed_before(self) -> bool:
        return self._key is not None and self._passed.get(self._key) is True

    def remember_pass(self, spec: Spec, lock: Lock) -> None:
        # A file that was saved during the check may not be the one that passed.
        if self._key and _is_self_contained(spec, lock) and _fingerprint(self._path) == self._key:
            self._passed.put(self._key, True)


def _fingerprint(spec_path: Path) -> str | None:
    """Of the spec, of every file that may be part of its lock, and of this lockgen. None if one is unreadable."""
    digest = hashlib.sha256(os.fsencode(spec_path.absolute()))
    try:
        beside = (file for file in spec_path.parent.iterdir() if file.name.startswith(f"{spec_path.stem}."))
        for file in [spec_path, *sorted(file for file in beside if file.suffix == ".yml")]:
            digest.update(os.fsencode(file.name) + hashlib.sha256(read_bytes(file, limits.LOCK)).digest())
        for folder, _, names in sorted(os.walk(Path(__file__).parents[1])):
            stats = (Path(folder, name).stat() for name in sorted(names) if name.endswith((".py", ".toml")))
            digest.update(repr([(each.st_size, each.st_mtime_ns) for each in stats]).encode())
    except (OSError, limits.LimitError):
        return None
    return digest.hexdigest()


def _is_self_contained(spec: Spec, lock: Lock) -> bool:
    """The verdict rests on no other file: no local project, folder, recipe or file of rules."""
    import tomllib

    directs = (entry.direct for wanted in spec.targets for entry in wanted.python_entries)
    locations = [*spec.channels, *spec.find_links, *(each.location for each in (*spec.indexes, *directs) if each)]
    return not (
        any(location.startswith((".", "file:")) for location in locations)
        or any(each.needs_lockgen for each in lock.targets)
        or {"rules", "recipes"} & tomllib.loads(read_text(spec.path)).keys()
    )
