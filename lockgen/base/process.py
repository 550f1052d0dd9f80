"""The one place that starts other programs, and that makes sure they end."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO

_POLL_SECONDS = 0.2
# The shell waits until its input ends. The system ends that input however lockgen dies, even by SIGKILL.
_WAIT_FOR_END = "trap '' INT TERM HUP; while read -r line; do message=$line; done; "
_KILL_GROUP = '[ -z "$message" ] || kill -s KILL -- "-$message"'


def run_process(
    command: Sequence[str | Path],
    *,
    folder: Path | None = None,
    variables: Mapping[str, str] | None = None,
    stdin: bytes = b"",
    log: IO[bytes] | None = None,
    merge_stderr: bool = False,
    timeout: float | None = None,
    contained: bool = False,
    inherited_files: Collection[int] = (),
    while_waiting: Callable[[], None] = lambda: None,
) -> subprocess.CompletedProcess[bytes]:
    """Run a program to its end, with no shell, and return its exit status and its output.

    With `log`, all output goes to that file instead. A `contained` program has no terminal, and every process that it
    starts is killed when it ends or when lockgen dies.
    Raises OSError if the program cannot start. After `timeout` seconds, kills it and raises TimeoutError.
    """
    deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
    with contextlib.ExitStack() as stack:
        tell_watchdog = stack.enter_context(watchdog(_KILL_GROUP)) if contained else None
        process = subprocess.Popen(
            command,
            cwd=folder,
            env=variables,
            stdin=subprocess.PIPE if stdin else subprocess.DEVNULL,
            stdout=log or subprocess.PIPE,
            stderr=subprocess.STDOUT if log or merge_stderr else subprocess.PIPE,
            start_new_session=contained,
            pass_fds=tuple(inherited_files),
        )
        stack.enter_context(process)
        stack.callback(process.kill)
        if tell_watchdog:
            tell_watchdog(str(process.pid))
            # Once the group is gone its number may be reused, so the watchdog must forget it.
            stack.callback(tell_watchdog, "")
            stack.callback(_kill_group, process.pid)
        # subprocess cannot go on writing the input after a timeout, so a program with input is not polled.
        poll_seconds = (timeout or 86_400) if stdin else _POLL_SECONDS
        while (seconds_left := deadline - time.monotonic()) > 0:
            with contextlib.suppress(subprocess.TimeoutExpired):
                stdout, stderr = process.communicate(stdin or None, min(poll_seconds, seconds_left))
                return subprocess.CompletedProcess(command, process.returncode, stdout or b"", stderr or b"")
            while_waiting()
        raise TimeoutError(f"{command[0]} did not finish in {timeout:g} s")


def _kill_group(leader: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)


@contextlib.contextmanager
def watchdog(script: str, *arguments: str | Path) -> Iterator[Callable[[str], None]]:
    """Run a shell script when this block ends, or when lockgen dies inside it.

    Yields a function that sends the script one line. The script finds the last line that was sent in `$message`.
    """
    with subprocess.Popen(
        ["/bin/sh", "-c", f"message=; {_WAIT_FOR_END}{script}", "sh", *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
        bufsize=0,
    ) as shell:

        def tell(line: str) -> None:
            assert shell.stdin
            shell.stdin.write(f"{line}\n".encode())

        yield tell
