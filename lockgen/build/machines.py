"""Where a target's recipes can be built, and how many compilers may run there at once."""

from __future__ import annotations

import os
import re

from lockgen.base.errors import CheckError, Problem
from lockgen.base.settings import number_setting
from lockgen.host.probe import Host
from lockgen.host.resources import read_system_file, usable_memory
from lockgen.lock.model import LockedPackage, LockedTarget
from lockgen.prefix.emulator import GUEST, HOST
from lockgen.project.fitness import install_obstacles

# GitHub's hosted runners.
RUNNERS = {
    "linux-64": "ubuntu-24.04",
    "linux-aarch64": "ubuntu-24.04-arm",
    "osx-64": "macos-15-intel",
    "osx-arm64": "macos-15",
}


def can_build(locked: LockedTarget, host: Host) -> bool:
    """Only where the result can be tested, natively or under qemu."""
    is_cross = (host.platform, locked.target.platform) == (HOST, GUEST) and host.glibc is not None
    return is_cross or not install_obstacles(locked, host)


def cannot_build_error(package: LockedPackage, locked: LockedTarget, host: Host, *, crosses: bool = True) -> CheckError:
    """`crosses` is false for a recipe that refuses to be cross-built."""
    target = locked.target
    place = f"a machine with {target.platform} and " + (
        f"macOS {target.macos} or newer" if target.macos else f"glibc {target.glibc} or newer"
    )
    place += f", or on {HOST}" if crosses and target.platform == GUEST else ""
    return CheckError(
        [
            Problem(
                f"{package.name} {package.version} cannot be built for {target.name} on this {host.platform} machine",
                () if crosses else ("its recipe skips cross-builds",),
                (
                    f"run this on {place}",
                    "to build on GitHub's runners, use `lockgen build --matrix`; to share the result, `--channel`",
                ),
            )
        ]
    )


JOBS_VARIABLE = "LOCKGEN_BUILD_JOBS"


def job_limit(gigabytes_per_job: int) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    free = re.search(r"^MemAvailable:\s*(\d+) kB", read_system_file("/proc/meminfo"), re.MULTILINE)
    memory = min(filter(None, (usable_memory(), int(free[1]) << 10 if free else None)), default=None)
    return number_setting(JOBS_VARIABLE, 0) or jobs_for(cores, memory, gigabytes_per_job)


def jobs_for(cores: int, memory: int | None, gigabytes_per_job: int) -> int:
    return max(1, min(cores, (memory >> 30) // gigabytes_per_job)) if memory else cores
