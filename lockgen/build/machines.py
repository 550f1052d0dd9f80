"""This module decides where a target's recipes can be built, and how many compilers may run at once."""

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

# These are the labels of GitHub's hosted runners.
RUNNERS = {
    "linux-64": "ubuntu-24.04",
    "linux-aarch64": "ubuntu-24.04-arm",
    "osx-64": "macos-15-intel",
    "osx-arm64": "macos-15",
}


def can_build(locked: LockedTarget, host: Host) -> bool:
    """Return whether this host can build for the target, which includes testing the result natively or under qemu."""
    is_cross = (host.platform, locked.target.platform) == (HOST, GUEST) and host.glibc is not None
    return is_cross or not install_obstacles(locked, host)


def cannot_build_error(package: LockedPackage, locked: LockedTarget, host: Host, *, crosses: bool = True) -> CheckError:
    """Return the error that says where to build instead. `crosses` is false if the recipe skips cross-builds."""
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
    """Return how many compilers to run at once: the user's setting, or what this machine's cores and memory allow."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    free = re.search(r"^MemAvailable:\s*(\d+) kB", read_system_file("/proc/meminfo"), re.MULTILINE)
    memory = min(filter(None, (usable_memory(), int(free[1]) << 10 if free else None)), default=None)
    return number_setting(JOBS_VARIABLE, 0) or jobs_for(cores, memory, gigabytes_per_job)


def jobs_for(cores: int, memory: int | None, gigabytes_per_job: int) -> int:
    """Return one job for each core, but no more than fit into `memory` bytes, and at least one."""
    return max(1, min(cores, (memory >> 30) // gigabytes_per_job)) if memory else cores
