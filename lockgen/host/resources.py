"""The processor and the memory that this process can use."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from lockgen.host.probe import sysctl


@dataclass(frozen=True)
class Processor:
    name: str = ""
    # None where the system does not say.
    avx: bool | None = None
    # Also true when the system above it is an emulated x86-64 one.
    arm: bool = False


def read_system_file(path: str | Path) -> str:
    """A file's text, or nothing if this system lacks it."""
    try:
        return Path(path).read_text(errors="replace")
    except OSError:
        return ""


def probe_processor(platform: str) -> Processor:
    if platform.startswith("osx"):
        values = sysctl("machdep.cpu.brand_string", "hw.optional.avx1_0")
        arm = platform == "osx-arm64"
        avx = None if arm or "hw.optional.avx1_0" not in values else values["hw.optional.avx1_0"] == "1"
        return Processor(values.get("machdep.cpu.brand_string", ""), avx, arm)
    return linux_processor(read_system_file("/proc/cpuinfo"))


def linux_processor(cpuinfo: str) -> Processor:
    """Under emulation the file is either the Arm kernel's own, or Rosetta's with the vendor VirtualApple."""
    fields = dict(re.findall(r"^(\w[\w ]*?)\s*: *(.*)$", cpuinfo, re.MULTILINE))
    return Processor(
        name=fields.get("model name", ""),
        avx="avx" in fields["flags"].split() if "flags" in fields else None,
        arm="CPU implementer" in fields or fields.get("vendor_id") == "VirtualApple",
    )


def usable_memory() -> int | None:
    """In bytes: the machine's memory, or a container's limit if that is lower."""
    limits = cgroup_limits(read_system_file("/proc/self/cgroup"), Path("/sys/fs/cgroup"))
    if hasattr(os, "sysconf") and "SC_PHYS_PAGES" in os.sysconf_names:
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    return min(limits, default=None)


def cgroup_limits(membership: str, mount: Path) -> list[int]:
    """The memory limits of this process's control group and of those above it, in version 1 or 2."""
    limits = []
    for controller, path in re.findall(r"^\d+:(memory|):/(.*)$", membership, re.MULTILINE):
        name = "memory.limit_in_bytes" if controller else "memory.max"
        for group in (PurePosixPath(path), *PurePosixPath(path).parents):
            if (text := read_system_file(mount / controller / group / name).strip()).isdigit():
                limits.append(int(text))
    return limits


def in_container() -> bool:
    marks = ("/.dockerenv", "/run/.containerenv")
    return any(Path(mark).exists() for mark in marks) or "KUBERNETES_SERVICE_HOST" in os.environ
