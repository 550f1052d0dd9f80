"""Writes the wrapper: the script `lockgenw`, and the folder with lockgen's wheel and the lock of its runtime."""

from __future__ import annotations

import contextlib
import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from lockgen.base.errors import InputError
from lockgen.base.files import write_atomically
from lockgen.lock.merge import read_sides
from lockgen.lock.model import Lock
from lockgen.lock.write import render_lock
from lockgen.spec.model import Spec
from lockgen.wrapper.runtime import RuntimeOptions, lock_runtime
from lockgen.wrapper.wheel import own_wheel

SCRIPT = "lockgenw"
FOLDER = "lockgen-wrapper"
LOCK = "lockgen.conda-lock.yml"

_MARK = b"# Written by lockgen wrapper."
_GIT_FILES = {
    ".gitattributes": b"# lockgenw checks these files' hashes, so git must not change their line ends.\n* -text\n",
    ".gitignore": b"# These files must be committed, even if the project ignores wheels.\n!*\n",
}


@dataclass(frozen=True)
class WrittenWrapper:
    """What `write_wrapper` did."""

    files: list[Path]
    changed: bool
    platforms: list[str]
    # The platforms of the spec or of the earlier wrapper that this wrapper does not run on.
    left_out: list[str]


def write_wrapper(spec: Spec, options: RuntimeOptions) -> WrittenWrapper:
    """Write or update the wrapper beside a spec. Files that are already right are left alone."""
    script, folder = spec.folder / SCRIPT, spec.folder / FOLDER
    if script.exists() and not (script.is_file() and _MARK in script.read_bytes()):
        raise InputError(f"{script} exists, and lockgen did not write it", hint="rename or delete it")
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, and the wrapper needs that name for a folder", hint="rename it")
    targets = [wanted.target for wanted in spec.targets if wanted.target.system != "Windows"]
    if not targets:
        raise InputError(f"{spec.path} is only for Windows, but the wrapper runs on Linux and macOS")
    previous = committed_runtime(spec.folder)
    runtime = lock_runtime(targets, spec, previous, options)
    files = {folder / name: data for name, data in _GIT_FILES.items()}
    files[spec.folder / ".gitattributes"] = _with_script_attribute(spec.folder / ".gitattributes")
    for name, data in wrapper_files(runtime, folder, "lockgen wrapper").items():
        files[spec.folder / name] = data
    changed = {path: data for path, data in files.items() if not path.is_file() or path.read_bytes() != data}
    folder.mkdir(exist_ok=True)
    write_atomically(changed)
    script.chmod(script.stat().st_mode | 0o111)
    for wheel in set(folder.glob("lockgen-*.whl")) - files.keys():
        wheel.unlink()
    platforms = _platforms_of(runtime)
    expected = {wanted.target.platform for wanted in spec.targets}.union(_platforms_of(previous) if previous else ())
    return WrittenWrapper(sorted(files), bool(changed), platforms, sorted(expected.difference(platforms)))


def _with_script_attribute(file: Path) -> bytes:
    """Return the project's .gitattributes with a line that keeps git from giving the script Windows' line ends."""
    present, line = file.read_bytes() if file.is_file() else b"", f"/{SCRIPT} text eol=lf".encode()
    if line in present:
        return present
    return present + (b"\n" if present and not present.endswith(b"\n") else b"") + line + b"\n"


def committed_runtime(folder: Path) -> Lock | None:
    """Return the lock of the wrapper in a folder. A missing or damaged one is None, since it only supplies pins."""
    with contextlib.suppress(InputError):
        return read_sides(folder / FOLDER / LOCK)[0]
    return None


def wrapper_files(runtime: Lock, existing: Path, command: str) -> dict[str, bytes]:
    """Return the wheel, the lock and the script by their relative paths.

    A wheel in the `existing` folder is reused if it is current. The script's hints say that `command` writes it anew.
    """
    wheel_name, wheel = own_wheel(existing)
    # The usual comment says how to solve and install a lock, which does not apply to this one.
    body = re.sub(r"\A(#.*\n)*", "", render_lock(runtime, Path(LOCK))[Path(LOCK)])
    lock = _MARK + f" It lists what {SCRIPT} installs to run lockgen.\n{body}".encode()
    values = {
        "PLATFORMS": " ".join(_platforms_of(runtime)),
        "LOCK": LOCK,
        "LOCK_SHA256": hashlib.sha256(lock).hexdigest(),
        "WHEEL": wheel_name,
        "WHEEL_SHA256": hashlib.sha256(wheel).hexdigest(),
        "VERSION": f"{wheel_name.split('-')[1]}-{hashlib.sha256(lock + wheel).hexdigest()[:16]}",
        "COMMAND": command,
    }
    return {f"{FOLDER}/{wheel_name}": wheel, f"{FOLDER}/{LOCK}": lock, SCRIPT: fill_template("lockgenw.sh", values)}


def fill_template(name: str, values: Mapping[str, object]) -> bytes:
    """Return one of this package's scripts with each @NAME@ replaced. The values are shell code, and are not quoted."""
    text = Path(__file__).with_name(name).read_text()
    return re.sub(r"@([A-Z0-9_]+)@", lambda match: str(values[match[1]]), text).encode(errors="surrogateescape")


def _platforms_of(lock: Lock) -> list[str]:
    return sorted(locked.target.platform for locked in lock.targets)
