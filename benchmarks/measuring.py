"""Timing whole processes, taking turns so that all contestants meet the same machine."""

from __future__ import annotations

import compileall
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import lockgen

LOCKGEN = os.environ.get("BENCHMARKED_LOCKGEN") or str(Path(sys.executable).with_name("lockgen"))
# The default targets, as uv names them.
UV_PLATFORMS = {
    "linux-64": "x86_64-manylinux_2_28",
    "linux-aarch64": "aarch64-manylinux_2_28",
    "osx-arm64": "aarch64-apple-darwin",
}


@dataclass(frozen=True)
class Job:
    """Commands that are timed together. `reset` runs before them, untimed."""

    commands: Sequence[Sequence[str]]
    folder: Path
    variables: Mapping[str, str] = field(default_factory=dict)
    reset: Callable[[], object] = lambda: None


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float
    # The processor time of the commands and their children, which other work on the machine changes less.
    cpu_seconds: float = 0.0

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.megabytes:.0f} MB"


def run(job: Job) -> Cost:
    job.reset()
    seconds, cpu_seconds, peak = 0.0, 0.0, 0
    for command in job.commands:
        with tempfile.TemporaryFile("w+") as log:
            started = time.perf_counter()
            process = subprocess.Popen(
                command, cwd=job.folder, env={**os.environ, **job.variables}, stdout=log, stderr=log
            )
            _, status, usage = os.wait4(process.pid, 0)
            seconds += time.perf_counter() - started
            process.returncode = os.waitstatus_to_exitcode(status)
            cpu_seconds += usage.ru_utime + usage.ru_stime
            peak = max(peak, usage.ru_maxrss)
            if process.returncode:
                log.seek(0)
                raise subprocess.CalledProcessError(process.returncode, command, log.read()[-2000:])
    return Cost(seconds, peak / (1 << 20 if sys.platform == "darwin" else 1 << 10), cpu_seconds)


def medians(jobs: Mapping[str, Job], rounds: int) -> dict[str, Cost]:
    """A job that fails is reported and left out."""
    # An installed lockgen has its bytecode, which a checkout lacks under PYTHONDONTWRITEBYTECODE.
    compileall.compile_dir(Path(lockgen.__file__).parent, quiet=1)
    costs: dict[str, list[Cost]] = {name: [] for name in jobs}
    for _ in range(rounds):
        for name in list(costs):
            try:
                costs[name].append(run(jobs[name]))
            except subprocess.CalledProcessError as error:
                print(f"{name} failed:\n{error.output}", file=sys.stderr)
                del costs[name]
    return {
        name: Cost(
            statistics.median(cost.seconds for cost in found),
            statistics.median(cost.megabytes for cost in found),
            statistics.median(cost.cpu_seconds for cost in found),
        )
        for name, found in costs.items()
    }
