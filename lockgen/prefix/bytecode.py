"""Compiles a prefix's Python files, and keeps compiled files while a proof swaps packages in and out."""

from __future__ import annotations

import contextlib
import hashlib
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from lockgen.base.errors import Problem, SystemFault
from lockgen.base.process import run_process
from lockgen.base.progress import Progress
from lockgen.prefix.installed import Installed
from lockgen.prefix.removal import names_by_folder, source_name

_STAGE = "compiling bytecode"
_FILES_PER_PROCESS = 400
# A login node has many cores, and other people.
_MOST_PROCESSES = 8
# compileall skips what is up to date, but does not say why a file failed. Packages ship templates and tests that are
# not valid Python, so only a failure to write counts.
_COMPILE = """
import compileall, os, py_compile, sys
for path in map(os.fsdecode, sys.stdin.buffer.read().split(b"\\0")):
    if not compileall.compile_file(path, quiet=2):
        try:
            py_compile.compile(path, doraise=True)
        except py_compile.PyCompileError:
            pass
        except OSError as error:
            sys.exit(str(error))
"""


def compile_bytecode(prefix: Path, site: str, progress: Progress) -> None:
    """Compile the standard library and site-packages with the prefix's own Python, skipping what is up to date."""
    sources = []
    for folder, _, names in os.walk((prefix / site).parent):
        sources += [os.fsencode(f"{folder}/{name}") for name in names if name.endswith(".py")]
    batches = [sources[start : start + _FILES_PER_PROCESS] for start in range(0, len(sources), _FILES_PER_PROCESS)]
    # With this variable Python writes bytecode that it must check against the source's hash at every import.
    variables = {name: value for name, value in os.environ.items() if name != "SOURCE_DATE_EPOCH"}
    command = [str(prefix / "bin/python"), "-I", "-S", "-W", "ignore", "-c", _COMPILE]

    def compile_batch(batch: list[bytes]) -> int:
        done = run_process(command, variables=variables, stdin=b"\0".join(batch), merge_stderr=True)
        if done.returncode:
            printed = tuple(done.stdout.decode(errors="replace").splitlines()[-10:])
            hint = "the environment works without it; to compile it, its folder must be writable and have room"
            raise SystemFault([Problem(f"bytecode cannot be written in {prefix}", printed, (hint,))])
        return len(batch)

    compiled = 0
    progress(_STAGE, compiled, len(sources))
    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_PROCESSES)) as threads:
        for count in threads.map(compile_batch, batches):
            compiled += count
            progress(_STAGE, compiled, len(sources))


def _saved_folder(prefix: Path, identity: str) -> Path:
    return prefix / "conda-meta/lockgen-bytecode" / hashlib.sha256(identity.encode()).hexdigest()[:32]


def save_bytecode(installed: Installed, identity: str) -> None:
    """Move aside what Python has compiled from a package's files, before the package is removed."""
    prefix, saved = installed.prefix, _saved_folder(installed.prefix, identity)
    for folder, sources in names_by_folder(path for path in installed.files if path.endswith(".py")).items():
        pycache = f"{folder}/__pycache__"
        # Most folders have no bytecode. Failing to save it costs only time.
        with contextlib.suppress(OSError):
            names = [
                entry.name
                for entry in os.scandir(f"{prefix}/{pycache}")
                if source_name(entry.name) in sources and f"{pycache}/{entry.name}" not in installed.files
            ]
            if names and Path(f"{prefix}/{pycache}").resolve().is_relative_to(prefix):
                _move(names, Path(f"{prefix}/{pycache}"), Path(f"{saved}/{pycache}"))


def restore_bytecode(prefix: Path, identity: str) -> None:
    """Put back the bytecode that was saved when this very package was last removed.

    Python still compares each file with the size and date of its source, which a link from the cache preserves.
    """
    saved = _saved_folder(prefix, identity)
    for folder, _, names in os.walk(saved):
        if names:
            with contextlib.suppress(OSError):
                _move(names, Path(folder), prefix / Path(folder).relative_to(saved))


def _move(names: list[str], source: Path, destination: Path) -> None:
    destination.mkdir(parents=True, exist_ok=True)
    for name in names:
        (source / name).replace(destination / name)
