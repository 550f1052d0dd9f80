"""This module writes a build's log, and explains a failed build from the log's last lines."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from lockgen.base.errors import CheckError, LockgenError, Problem, SystemFault
from lockgen.build.machines import JOBS_VARIABLE
from lockgen.recipe.hints import build_hints

_READ_BYTES = 1 << 20
_SHOWN_LINES = 12
_RELEVANT = re.compile(
    r"(?i)\berror\b|\bfatal\b|\bkilled\b|undefined (reference|symbol)|not found|^\s*\w+Error\b"
    # Cython gives the cause of an error on a line that starts with its position.
    r"|^\s*\S+\.pyx:\d+:\d+: "
)
_BOILERPLATE = re.compile(r"subprocess-exited-with-error|originates from a subprocess|-Werror|-Wno-error|^\+ ")
_FORMER_PYTHON_HEADERS = ("longintrepr.h", "funcobject.h", "eval.h", "pytime.h", "symtable.h", "graminit.h")
_MISSING_HEADER = re.compile(r"(?:error: '?|include file: ')([\w./+-]+\.h\w*)(?:: No such file|' file not found)")
_OUT_OF_MEMORY = re.compile(
    r"Killed signal terminated|\bKilled\b|signal 9\b|SIGKILL|[Oo]ut of memory|Cannot allocate memory"
    r"|memory exhausted|Socket closed|Server terminated abruptly|MemoryError"
)
_KNOWN_CAUSES = {
    r"Exec format error|file in wrong format|wrong ELF class|[Ii]ncompatible (architecture|target)|bad CPU type"
    r"|cannot execute binary|skipping incompatible|Illegal instruction|SIGILL": (
        "a program or library is for the wrong architecture: build on the target's own platform, "
        "and on a Mac outside Rosetta"
    ),
    r"Cannot solve the request": (
        "the channels lack a build requirement that suits the lock: they must include conda-forge, "
        "and a recipe of your own (`lockgen recipe new`) can name another"
    ),
    r"Patch application error": "a patch does not fit this version's source",
    r"without its compiled code": "the package fell back to pure Python; the log shows why compiling failed",
    r"No module named '(\w+)'": "if the module \"{0}\" is another package's, add that to the recipe's requirements",
    r"xcrun: error|SDK .* cannot be located": "install Apple's SDK with `xcode-select --install`",
}
_SYSTEM_FAULTS = {
    r"No space left on device|quota exceeded": "the disk is full: make room, or set TMPDIR to a larger one",
    r"error sending request|[Cc]ould not resolve host|dns error|Connection refused|Error downloading"
    # rattler-build says only this when a download fails. If requirements conflict, more text follows the second.
    r"|Could not collect run exports|Failed to resolve dependencies\s*$": (
        "the build needs the network for its toolchain and sources: check it and HTTPS_PROXY"
    ),
}


class BuildLog:
    """This class writes the log at `path`, and passes the current step or line to `show` as progress."""

    def __init__(self, path: Path, show: Callable[[str], None]) -> None:
        self.path, self._show = path, show
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"")
        self.file = path.open("ab", buffering=0)
        self._copied = 0
        self._step_start = 0

    def begin(self, step: str) -> None:
        """Start a step of the build. If the step fails, only its own output is quoted."""
        self.file.write(f"== {step}\n".encode())
        self._step_start = self.path.stat().st_size
        self._show(step)

    def follow(self, source: Path) -> None:
        """Append whatever has been added to another log since the last call."""
        with contextlib.suppress(FileNotFoundError), source.open("rb") as file:
            file.seek(self._copied)
            data = file.read()
            self._copied += len(data)
            self.file.write(data)
            if lines := data.decode(errors="replace").split("\n")[:-1]:
                self._show(_clean(lines[-1]).strip()[:60])

    def failure(self, message: str, status: int = 1) -> LockgenError:
        """Return the error for the step that failed, with the lines that matter and a hint for each known cause."""
        with self.path.open("rb") as file:
            start = max(0, file.seek(0, os.SEEK_END) - _READ_BYTES)
            file.seek(start)
            whole = file.read()
        text = _clean(whole[max(0, self._step_start - start) :].decode(errors="replace"))
        text += f"\nended by signal {-status}" if status < 0 else ""
        faults = [hint for pattern, hint in _SYSTEM_FAULTS.items() if re.search(pattern, text)]
        # A header that is missing at one step may make a later one fail.
        causes = [*faults, *_hints(text, _clean(whole.decode(errors="replace")))]
        problem = Problem(message, _relevant_lines(text), (*causes, f"the whole log is {self.path}"))
        return (SystemFault if faults else CheckError)([problem])


def _clean(text: str) -> str:
    """Remove colour codes, and the padding that conda adds to a build prefix."""
    return re.sub(r"\x1b\[[\d;]*[A-Za-z]|(_placehold)+\w*", "", text)


def _relevant_lines(text: str) -> tuple[str, ...]:
    """Return the first lines that report an error, which usually hold the cause, and the last lines of all."""
    lines = [line.rstrip()[:240] for line in text.splitlines() if line.strip()]
    head, tail = lines[:-_SHOWN_LINES], lines[-_SHOWN_LINES:]
    errors = dict.fromkeys(line for line in head if _RELEVANT.search(line) and not _BOILERPLATE.search(line))
    return (*list(errors)[:_SHOWN_LINES], *(["..."] if head else []), *tail)


def _hints(text: str, whole: str) -> Iterator[str]:
    """Yield a hint for each known cause in the failed step's `text`, and for headers missing in the `whole` log."""
    if _OUT_OF_MEMORY.search(text):
        yield f"the build ran out of memory: set {JOBS_VARIABLE}=1, or give the machine or container more"
    for header in list(dict.fromkeys(_MISSING_HEADER.findall(whole)))[-2:]:
        if header.rpartition("/")[2] in _FORMER_PYTHON_HEADERS:
            yield f"this Python no longer has {header}: take a later release, or an older Python"
            continue
        library = (
            f'"{build_hints().headers[header]}"' if header in build_hints().headers else "the conda package that has it"
        )
        yield f"the header {header} is missing: add {library} to the recipe's host requirements (`lockgen recipe new`)"
    for pattern, hint in _KNOWN_CAUSES.items():
        if match := re.search(pattern, text):
            yield hint.format(*match.groups())
