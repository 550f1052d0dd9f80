"""Reads a pack, which is a zip file with a manifest, the lock of one target, and every file that the lock needs."""

from __future__ import annotations

import contextlib
import json
import re
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import IO

from lockgen.base.errors import InputError
from lockgen.lock.model import Lock
from lockgen.lock.read import NewerFormatError, read_lock

FORMAT = 1
PACK_SUFFIX = ".lockgen.zip"
STANDALONE_SUFFIX = ".lockgen.sh"
MANIFEST = "lockgen-pack.json"
LOCK = "pack.conda-lock.yml"

_LARGEST_TEXT = 64 << 20
_ZIP_START = b"PK\x03\x04"
# A standalone pack is a shell script that ends with the zip file.
_STANDALONE_START = b"#!/bin/sh\n# A standalone pack, written by lockgen.\n"


@dataclass(frozen=True)
class BuiltFile:
    """A package that was built from a locked source, and that the pack holds instead of the source."""

    file_name: str
    sha256: str


@dataclass(frozen=True)
class Pack:
    """A pack whose manifest and lock have been read."""

    path: Path
    lock: Lock
    # The built packages, by the locked hash of their source.
    built: Mapping[str, BuiltFile]

    @property
    def is_standalone(self) -> bool:
        """Return whether the file is a script that can install itself."""
        return _starts_with(self.path, _STANDALONE_START)

    @contextlib.contextmanager
    def open(self, digest: str, file_name: str) -> Iterator[IO[bytes]]:
        """Open the packed file that has this hash and name."""
        with _reading(self.path) as archive, _member(archive, member_name(digest, file_name)) as member:
            yield member


def member_name(digest: str, file_name: str) -> str:
    """Return where a package's file is stored inside a pack."""
    return f"files/{digest}/{file_name}"


def manifest_text(built: Mapping[str, BuiltFile]) -> str:
    """Return the text of a pack's manifest."""
    manifest = {"format": FORMAT, "built": {digest: asdict(file) for digest, file in built.items()}}
    return json.dumps(manifest, indent=2, sort_keys=True) + "\n"


def is_pack(path: Path) -> bool:
    """Return whether the file begins like a pack. It may still be damaged."""
    return _starts_with(path, _ZIP_START, _STANDALONE_START)


def _starts_with(path: Path, *starts: bytes) -> bool:
    with contextlib.suppress(OSError), path.open("rb") as file:
        return file.read(max(map(len, starts))).startswith(starts)
    return False


def has_manifest(path: Path) -> bool:
    """Return whether the file is a zip file with a pack's manifest."""
    with contextlib.suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return MANIFEST in archive.namelist()
    return False


def read_pack(path: Path) -> Pack:
    """Read a pack's manifest and lock. Raise InputError if the pack is damaged or from a newer lockgen."""
    with _reading(path) as archive, tempfile.TemporaryDirectory() as folder:
        built = _built_files(path, _member(archive, MANIFEST).read(_LARGEST_TEXT))
        lock_path = Path(folder, LOCK)
        lock_path.write_bytes(_member(archive, LOCK).read(_LARGEST_TEXT))
        try:
            return Pack(path, read_lock(lock_path), built)
        except InputError as error:
            raise _damaged(path, error.problems[0].message.replace(str(lock_path), LOCK)) from error


def _built_files(path: Path, text: bytes) -> dict[str, BuiltFile]:
    try:
        manifest = json.loads(text)
        if manifest["format"] > FORMAT:
            raise NewerFormatError(
                f"{path} is a pack in format {manifest['format']}; this lockgen reads up to {FORMAT}",
                hint="upgrade lockgen",
            )
        built = {digest: BuiltFile(**fields) for digest, fields in manifest["built"].items()}
        for file in built.values():
            if not (re.fullmatch(r"[0-9a-f]{64}", file.sha256) and re.fullmatch(r"\w[\w.!+-]*", file.file_name)):
                raise ValueError(file)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise _damaged(path, f"its {MANIFEST} is malformed") from error
    return built


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError) as error:
        raise _damaged(path, f"it is damaged or cut short ({error})") from error


def _member(archive: zipfile.ZipFile, name: str) -> IO[bytes]:
    try:
        return archive.open(name)
    except (KeyError, RuntimeError) as error:
        raise _damaged(Path(str(archive.filename)), f"it has no readable {name}") from error


def _damaged(path: Path, cause: str) -> InputError:
    return InputError(
        f"{path} is not a usable pack: {cause}", hint="copy it again, or make a new one with `lockgen pack`"
    )
