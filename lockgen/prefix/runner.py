"""Running a check's command in a prefix. A crash or a hang is reported as an outcome, never raised."""

from __future__ import annotations

import os
import re
import signal
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from lockgen.base.process import run_process
from lockgen.prefix.result import Result

# What a check prints before its answer, among whatever libraries print.
ANSWER = "lockgen-answer: "

_COLOUR = re.compile(r"\x1b\[[\d;]*[A-Za-z]")
_KEPT_BYTES = 1 << 20
_SHOWN_LINES = 20
_KNOWN_CAUSES = {
    r"SIGILL|AVX instructions": "this processor lacks an instruction that the package uses: run `lockgen doctor`",
    r"SIGKILL": "the system may have run out of memory: run `lockgen doctor`",
    r"Invalid ELF image": "under qemu, a check cannot start this machine's programs: verify on an Arm machine",
    r"did not finish": "if it is only slow, raise --timeout",
    r"_ARRAY_API not found|numpy\.dtype size changed": 'a package was built for NumPy 1: add numpy = "<2" to the spec',
    r"GLIBC_[\d.]+' not found": "a package needs a newer glibc than its label says: bound it to an older version",
    r"ModuleNotFoundError: No module named '(\w+)'": 'if "{0}" is not locked, add the package that has it to the spec',
    r"\b(lib[\w.+-]{1,100}): cannot open shared": "add the conda package that has {0} to [conda-dependencies]",
}


class NotRunnable(Exception):
    """Running this command here would prove nothing about the environment."""


@dataclass(frozen=True)
class Outcome:
    """How a command ended, and the end of what it printed."""

    # What went wrong, such as "exited with 1"; None for success.
    failure: str | None
    output: str = ""
    timed_out: bool = False

    def result(self, check: str, success: str, hints: Sequence[str] = ()) -> Result:
        """Make a check's result. `success` sums up a check that passed, and `hints` go with one that failed."""
        if self.failure is None:
            return Result(check, "passed", success)
        text = f"{self.failure}\n{self.output}"
        known = (hint.format(*match.groups()) for key, hint in _KNOWN_CAUSES.items() if (match := re.search(key, text)))
        lines = [line[:500] for line in self.output.splitlines() if line.strip()]
        return Result(
            check, "failed", self.failure, tuple(lines[-_SHOWN_LINES:]), (*known, *hints), self.output, self.timed_out
        )

    def answer(self, mark: str) -> str | None:
        """Return what follows `mark` on a line of the output, among whatever else libraries print."""
        return next((line.partition(mark)[2] for line in self.output.splitlines() if mark in line), None)


@dataclass(frozen=True)
class Runner:
    """Runs commands with a prefix's variables, each for at most `timeout` seconds."""

    prefix: Path
    variables: Mapping[str, str]
    timeout: float
    # Turns a command into the one that starts it on this machine.
    launch: Callable[[Sequence[str], Path], Sequence[str]] = lambda command, folder: command
    # It is called often while a command runs, and may raise to end the command.
    while_waiting: Callable[[], None] = lambda: None

    def python(self, code: str, *arguments: str) -> Outcome:
        """Run a program's text with the prefix's Python."""
        try:
            return self.run([str(self.prefix / "bin" / "python"), "-c", code, *arguments])
        except NotRunnable as reason:
            return Outcome(str(reason))

    def run(self, command: Sequence[str], folder: Path | None = None) -> Outcome:
        """Run a command. With no folder it runs in an empty one, so that Python cannot import a stray file."""
        # Output goes to a file: a pipe would keep us waiting for any process that the command leaves behind.
        with tempfile.TemporaryDirectory() as empty, tempfile.TemporaryFile() as log:
            folder = folder or Path(empty)
            try:
                done = run_process(
                    self.launch(command, folder),
                    folder=folder,
                    variables=self.variables,
                    log=log,
                    timeout=self.timeout,
                    contained=True,
                    while_waiting=self.while_waiting,
                )
            except TimeoutError:
                return Outcome(f"did not finish in {self.timeout:g} s", _end_of(log), timed_out=True)
            except (OSError, ValueError) as error:
                program = getattr(error, "filename", None) or command[0]
                return Outcome(f"{program} cannot be started: {getattr(error, 'strerror', error)}")
            return Outcome(_failure(done.returncode), _end_of(log))


def _end_of(log: IO[bytes]) -> str:
    log.seek(max(0, log.seek(0, os.SEEK_END) - _KEPT_BYTES))
    return _COLOUR.sub("", log.read().decode(errors="replace"))


def _failure(code: int) -> str | None:
    if code >= 0:
        return f"exited with {code}" if code else None
    return f"was killed by {next((known.name for known in signal.Signals if known == -code), f'signal {-code}')}"
