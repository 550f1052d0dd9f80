"""Writes a standalone pack, which is a shell script, a tar file with the wrapper and its runtime, and a pack.

A zip file is read from its end, so the whole file is also an ordinary pack.
"""

from __future__ import annotations

import io
import shlex
import tarfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import IO

from lockgen.base.errors import InputError
from lockgen.base.files import write_atomically
from lockgen.base.progress import Progress
from lockgen.base.variables import VARIABLE_NAME
from lockgen.install.pack import PackWriter
from lockgen.lock.model import Lock, LockedTarget
from lockgen.prefix.activation import declared_variables
from lockgen.prefix.artifacts import Artifacts
from lockgen.project.opened import OpenedLock
from lockgen.wrapper.files import FOLDER, committed_runtime, fill_template, wrapper_files
from lockgen.wrapper.runtime import RuntimeOptions, lock_runtime

# The script is padded to this size, so that it can hold the place of the tar file.
_SCRIPT_KB = 4


def standalone_runtime(opened: OpenedLock, locked: LockedTarget, options: RuntimeOptions) -> Lock:
    """Lock lockgen's runtime for the packed target, with the versions of the project's wrapper if it has one."""
    if locked.target.system == "Windows":
        raise InputError(f"{locked.target.name} is Windows, but a standalone pack runs on Linux and macOS")
    return lock_runtime([locked.target], opened.spec, committed_runtime(opened.folder), options)


def standalone_writer(
    runtime: Lock, folder: Path, *, offline: bool, progress: Progress
) -> Callable[[IO[bytes], PackWriter], None]:
    """Fetch the runtime's files, and return a function that writes them and a pack into one file."""
    (locked,) = runtime.targets
    opened = OpenedLock(runtime, folder / FOLDER)
    with Artifacts(opened, locked, foreign=True, to_install=False, offline=offline, progress=progress) as artifacts:
        packages = {f"{FOLDER}/{artifact.file.name}": artifact.file for artifact in artifacts.prepare(locked.packages)}
    members: dict[str, bytes | Path] = {
        **wrapper_files(runtime, folder / FOLDER, "lockgen pack --standalone"),
        **packages,
    }

    def write(file: IO[bytes], write_zip: PackWriter) -> None:
        file.write(b"\n" * _SCRIPT_KB * 1024)
        _write_tar(file, members)
        # A tar file's size is a multiple of 10 kB.
        tar_size = file.tell() // 1024 - _SCRIPT_KB
        write_zip(file)
        script = fill_template("standalone.sh", {"SIZE": file.tell(), "TAR_START": _SCRIPT_KB, "TAR_SIZE": tar_size})
        assert len(script) < _SCRIPT_KB * 1024
        file.seek(0)
        file.write(script)

    return write


def write_activate_script(prefix: Path) -> Path:
    """Write `activate.sh` into an environment, so that a job can use it without lockgen or conda. Return its path."""
    variables = {"CONDA_PREFIX": str(prefix), "CONDA_DEFAULT_ENV": str(prefix), **declared_variables(prefix)}
    names = filter(VARIABLE_NAME.fullmatch, variables)
    exports = "\n".join(f"export {name}={shlex.quote(variables[name])}" for name in names)
    path = prefix / "activate.sh"
    script = fill_template("activate.sh", {"EXPORTS": exports, "SCRIPT": shlex.quote(str(path))})
    # Every job of an array may install at once, and later ones may find the environment read-only.
    if not path.is_file() or path.read_bytes() != script:
        write_atomically({path: script})
    return path


def _write_tar(file: IO[bytes], members: Mapping[str, bytes | Path]) -> None:
    with tarfile.open(fileobj=file, mode="w|", format=tarfile.GNU_FORMAT) as tar:
        for name, content in members.items():
            # A new TarInfo has a fixed date and owner, so the same inputs give the same bytes.
            info = tarfile.TarInfo(name)
            info.size = len(content) if isinstance(content, bytes) else content.stat().st_size
            with io.BytesIO(content) if isinstance(content, bytes) else content.open("rb") as source:
                tar.addfile(info, source)
