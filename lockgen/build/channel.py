"""This module makes a folder of packages into a conda channel."""

from __future__ import annotations

import asyncio
import shutil
from collections.abc import Iterable
from pathlib import Path

from lockgen.base.errors import InputError, SystemFault
from lockgen.base.files import temporary_beside


def write_channel(folder: Path, packages: Iterable[tuple[str, Path]]) -> None:
    """Copy each `(subdirectory, file)` into the folder, and index everything that the folder holds.

    A file that is already there is kept, since locks may pin its hash. Its name includes the key of its build.
    """
    from rattler.index import index_fs

    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is not a folder, so it cannot be a channel")
    (folder / "noarch").mkdir(parents=True, exist_ok=True)
    for subdir, file in packages:
        path = folder / subdir / file.name
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            partial = temporary_beside(path)
            try:
                shutil.copyfile(file, partial)
                partial.replace(path)
            finally:
                partial.unlink(missing_ok=True)
    try:
        asyncio.run(index_fs(folder.resolve(), write_zst=True, write_shards=False))
    except Exception as error:  # rattler's errors have no common base.
        raise SystemFault(f"{folder} cannot be indexed: {' '.join(str(error).split())}") from error
