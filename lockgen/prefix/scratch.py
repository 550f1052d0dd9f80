"""A folder that is needed only for one run."""

from __future__ import annotations

import contextlib
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from lockgen.base.files import file_lock
from lockgen.net.cache import cache_folder


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    """Make a folder for a prefix or a copy, and delete it at the end, along with any that killed runs left behind.

    It is in the cache, so that files are linked and not copied.
    """
    parent = cache_folder("scratch")
    parent.mkdir(parents=True, exist_ok=True)
    # A live run holds a shared lock on its folder. Empty folders are skipped: their run may not have locked them yet.
    for earlier in {path.parent for path in parent.glob("*/*")}:
        with contextlib.suppress(OSError), file_lock(earlier, wait=False):
            shutil.rmtree(earlier)
    with (
        tempfile.TemporaryDirectory(dir=parent, ignore_cleanup_errors=True) as folder,
        file_lock(Path(folder), shared=True),
    ):
        yield Path(folder).resolve()
