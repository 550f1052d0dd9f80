"""How many compilers may run at once."""

from __future__ import annotations

import os
import re

from lockgen.host.resources import system_text, usable_memory
from lockgen.settings import number_setting

JOBS_VARIABLE = "LOCKGEN_BUILD_JOBS"


def job_limit(gigabytes_per_job: int) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    free = re.search(r"^MemAvailable:\s*(\d+) kB", system_text("/proc/meminfo"), re.MULTILINE)
    memory = min(filter(None, (usable_memory(), int(free[1]) << 10 if free else None)), default=None)
    return number_setting(JOBS_VARIABLE, 0) or jobs_for(cores, memory, gigabytes_per_job)


def jobs_for(cores: int, memory: int | None, gigabytes_per_job: int) -> int:
    return max(1, min(cores, (memory >> 30) // gigabytes_per_job)) if memory else cores
