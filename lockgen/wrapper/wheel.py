"""Makes a wheel of the lockgen that is running, however it was installed, with no build tool and no network."""

from __future__ import annotations

import base64
import contextlib
import hashlib
import io
import zipfile
import zlib
from importlib.metadata import distribution
from pathlib import Path

from packaging.requirements import Requirement

from lockgen.recipe.written import shipped_folder

_ENTRY_POINTS = "[console_scripts]\nlockgen = lockgen.cli.main:entry_point\n"
_WHEEL = "Wheel-Version: 1.0\nGenerator: lockgen\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def own_requirements() -> list[Requirement]:
    """Return what lockgen needs to run. Nobody can add an extra to a wrapper later, so `interop` is included."""
    requirements = []
    for requirement in map(Requirement, distribution("lockgen").requires or ()):
        marker = str(requirement.marker or "")
        if marker == 'extra == "interop"':
            requirement.marker = None
        if "extra" not in str(requirement.marker or ""):
            requirements.append(requirement)
    return sorted(requirements, key=str)


def own_wheel(folder: Path) -> tuple[str, bytes]:
    """Return the wheel's file name and bytes.

    Versions of zlib compress differently, so a wheel in `folder` that holds the same files is returned as it is.
    """
    version = distribution("lockgen").version
    name, files = f"lockgen-{version}-py3-none-any.whl", _wheel_files(version)
    with contextlib.suppress(OSError, zipfile.BadZipFile, zlib.error), zipfile.ZipFile(folder / name) as existing:
        if existing.namelist() == list(files) and all(existing.read(path) == files[path] for path in files):
            return name, (folder / name).read_bytes()
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path, data in files.items():
            # A ZipInfo has a fixed date.
            info = zipfile.ZipInfo(path)
            info.external_attr = 0o100644 << 16
            archive.writestr(info, data, zipfile.ZIP_DEFLATED, 9)
    return name, buffer.getvalue()


def _wheel_files(version: str) -> dict[str, bytes]:
    found = {**_files_in(Path(__file__).parents[1], "lockgen"), **_files_in(shipped_folder(), "lockgen/recipes")}
    files = dict(sorted(found.items()))
    metadata = ["Metadata-Version: 2.1", "Name: lockgen", f"Version: {version}"]
    metadata += [f"Requires-Dist: {requirement}" for requirement in own_requirements()]
    info = f"lockgen-{version}.dist-info"
    files[f"{info}/METADATA"] = "\n".join([*metadata, ""]).encode()
    files[f"{info}/WHEEL"] = _WHEEL.encode()
    files[f"{info}/entry_points.txt"] = _ENTRY_POINTS.encode()
    files[f"{info}/licenses/LICENSE"] = (distribution("lockgen").read_text("licenses/LICENSE") or "").encode()
    record = []
    for path, data in files.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
        record.append(f"{path},sha256={digest},{len(data)}\n")
    files[f"{info}/RECORD"] = "".join([*record, f"{info}/RECORD,,\n"]).encode()
    return files


def _files_in(folder: Path, name_in_wheel: str) -> dict[str, bytes]:
    """Return a folder's files, without bytecode and without the hidden files and backups that a checkout gathers."""
    files = {}
    for file in folder.rglob("*"):
        relative = file.relative_to(folder)
        is_hidden = any(part.startswith(".") or part == "__pycache__" for part in relative.parts)
        if file.is_file() and not is_hidden and not file.name.endswith(("~", ".orig", ".rej", ".pyc")):
            files[f"{name_in_wheel}/{relative.as_posix()}"] = file.read_bytes()
    return files
