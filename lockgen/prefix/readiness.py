"""This module lets `run` skip reading the spec and the lock when nothing has changed since the last time.

After a lock has been found current and installed, a note in the prefix remembers that answer together with every
input that it came from. The module imports little, because every `run` loads it.
"""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from lockgen.base.errors import SystemFault
from lockgen.base.files import digest_of, write_atomically
from lockgen.base.names import DEFAULT_PREFIXES
from lockgen.base.variables import Expanded, expanded_names
from lockgen.host.driver_stamp import driver_stamp
from lockgen.prefix.use import mark_in_use

_NOTE_FILE = "conda-meta/lockgen-inputs"


class Snapshot(NamedTuple):
    """This is the state of some inputs at one moment, each by its absolute path."""

    # The digest of each file, or None if the file does not exist.
    files: dict[str, str | None]
    # "file", "folder" or None for each path of which only the existence matters.
    kinds: dict[str, str | None]
    # For each local project's folder, the files that may declare its requirements. They are in `files` too.
    projects: dict[str, list[str]]


class ReadyTask(NamedTuple):
    """This is one of the spec's tasks, as `run` needs it."""

    script: str
    # The first word of its command.
    program: str
    depends_on: Sequence[str]


class ReadyPrefix(NamedTuple):
    """This is an installed environment whose inputs have not changed."""

    prefix: Path
    env: dict[str, str]
    tasks: dict[str, ReadyTask]


def take_snapshot(files: Iterable[Path], probed: Iterable[Path] = (), projects: Iterable[Path] = ()) -> Snapshot:
    """Return the present state of files that were read, of paths that were only looked for, and of local projects."""
    files = list(files)
    names_by_project = {}
    for folder in projects:
        from lockgen.declared.named_files import named_files, usual_files

        names = names_by_project[str(folder.absolute())] = [*usual_files(folder), *named_files(folder)]
        files += [folder / name for name in names]
    return Snapshot(
        {str(file.absolute()): digest_of(file) if _kind_of(file) == "file" else None for file in files},
        {str(path.absolute()): _kind_of(path) for path in probed},
        names_by_project,
    )


def _kind_of(path: Path) -> str | None:
    if os.path.isfile(path):  # noqa: PTH113
        return "file"
    return "folder" if os.path.isdir(path) else None  # noqa: PTH112


def note_ready(ready: ReadyPrefix, source: Path, is_default: bool, inputs: Snapshot, markers: Sequence[str]) -> None:
    """Write the note that a prefix holds what the spec or lock at `source` asks for.

    `is_default` says that the prefix is the one that `source` gets when no prefix is named. `markers` are paths in
    the prefix that disappear if a package or Python is removed by hand.
    """
    note = {
        "key": _key(source, ready.prefix, is_default),
        "inputs": inputs,
        "markers": sorted(markers),
        "env": ready.env,
        "tasks": ready.tasks,
        "expand": expanded_names(ready.env),
    }
    path, data = ready.prefix / _NOTE_FILE, json.dumps(note).encode()
    # A read-only prefix gets no note, and `run` then reads the spec and the lock each time.
    with contextlib.suppress(OSError, SystemFault):
        if not path.exists() or path.read_bytes() != data:
            write_atomically({path: data}, durable=False)


def find_ready(source: Path, given_prefix: Path | None, in_use: contextlib.ExitStack) -> ReadyPrefix | None:
    """Return the given prefix, or else the default one, if its note says that it is ready and no input has changed.

    That prefix then counts as in use until `in_use` is closed.
    """
    candidates = [given_prefix.expanduser()] if given_prefix else source.parent.glob(f"{DEFAULT_PREFIXES}/*")
    for candidate in candidates:
        prefix = candidate.resolve()
        # A note that is missing, damaged or from another release counts as no note.
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
            note = json.loads((prefix / _NOTE_FILE).read_bytes())
            if note["key"] != _key(source, prefix, given_prefix is None):
                continue
            in_use.enter_context(mark_in_use(prefix))
            then = Snapshot(*note["inputs"])
            now = take_snapshot(map(Path, then.files), map(Path, then.kinds), map(Path, then.projects))
            if now == then and all(os.path.exists(f"{prefix}/{marker}") for marker in note["markers"]):  # noqa: PTH110
                tasks = {name: ReadyTask(*fields) for name, fields in note["tasks"].items()}
                return ReadyPrefix(prefix, _restore_expanded(note["env"], note["expand"]), tasks)
        in_use.close()
    return None


def _restore_expanded(env: Mapping[str, str], expanded: Sequence[str]) -> dict[str, str]:
    return {name: Expanded(value) if name in expanded else value for name, value in env.items()}


def _key(source: Path, prefix: Path, is_default: bool) -> list[object]:
    """Return the inputs that are not files.

    A project's folder may be moved, or shared with a machine or a container that needs another target. Another
    installation of lockgen may judge the lock differently, and a `~` in a spec depends on the home folder.
    """
    system = os.uname()
    libc = None
    with contextlib.suppress(OSError, ValueError):  # macOS and musl do not know this name.
        libc = os.confstr("CS_GNU_LIBC_VERSION")
    lockgen_installed_at = Path(__file__).stat().st_mtime_ns
    paths = [str(source.parent.resolve() / source.name), str(prefix), is_default, os.environ.get("HOME")]
    return [*paths, system.sysname, system.machine, system.release, libc, driver_stamp(), lockgen_installed_at]
