"""Writing an export without harming a file of the user's own."""

from __future__ import annotations

from pathlib import Path

from lockgen.base.errors import InputError
from lockgen.base.files import write_atomically
from lockgen.base.wording import listed
from lockgen.export.model import MARK, Export


def save(export: Export, folder: Path, *, force: bool = False) -> list[Path]:
    """Write all of the files or none, and return their paths."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file", hint="--output takes a folder, or - for standard output")
    files = {folder / name: text.encode() for name, text in export.files.items() if text is not None}
    if not force and (foreign := [str(file) for file in files if file.exists() and not _is_exported(file)]):
        raise InputError(f"lockgen did not write {listed(foreign)}", hint="choose another --output, or pass --force")
    folder.mkdir(parents=True, exist_ok=True)
    write_atomically(files)
    for file in (folder / name for name, text in export.files.items() if text is None):
        if _is_exported(file):
            file.unlink()
    return list(files)


def _is_exported(file: Path) -> bool:
    return file.is_file() and MARK.encode() in file.read_bytes()
