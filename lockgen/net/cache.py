"""The disk cache. It only saves time: an entry that is damaged or cannot be written is a miss."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import zlib
from pathlib import Path
from typing import Any

from lockgen.errors import SystemFault
from lockgen.files import write_atomically


def cache_dir() -> Path:
    if folder := os.environ.get("LOCKGEN_CACHE_DIR"):
        return Path(folder).expanduser().absolute()
    import platformdirs

    return platformdirs.user_cache_path("lockgen")


class Bucket:
    """JSON values by key, in one folder of the cache. Its name carries the version of their shape."""

    def __init__(self, name: str) -> None:
        self._folder = cache_dir() / name

    def path(self, key: str) -> Path:
        digest = hashlib.sha256(key.encode()).hexdigest()
        return self._folder / digest[:2] / digest[2:]

    def get(self, key: str) -> Any:
        try:
            return json.loads(zlib.decompress(self.path(key).read_bytes()))
        except (OSError, ValueError, zlib.error):
            return None

    def put(self, key: str, value: object) -> None:
        path = self.path(key)
        with contextlib.suppress(OSError, SystemFault):
            path.parent.mkdir(parents=True, exist_ok=True)
            # zlib is here for its checksum as much as for the space.
            write_atomically({path: zlib.compress(json.dumps(value).encode(), 1)}, durable=False)
