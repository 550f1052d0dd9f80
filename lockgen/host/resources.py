"""Finds the processor and the memory that this process can use, and whether it is in a container."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from lockgen.host.probe import sysctl


@dataclass(frozen=True)
class Processor:
    """The facts about a processor that decide whether published builds run on it."""

    name: str = ""
    # This is None where the system does not say.
    avx: bool | None = None
    # This is also true when an emulated x86-64 system runs on an Arm processor.
    arm: bool = False


def read_system_file(path: str | Path) -> str:
    """Return a file's text, or nothing if this system lacks it."""
    try:
        return Path(path).read_text(errors="replace")
    except OSError:
        return ""


def probe_processor(platform: str) -> Processor:
    """Describe this machine's processor. `platform` is its conda platform."""
    if platform.startswith("osx"):
        values = sysctl("machdep.cpu.brand_string", "hw.optional.avx1_0")
        arm = platform == "osx-arm64"
        avx = None if arm or "hw.optional.avx1_0" not in values else values["hw.optional.avx1_0"] == "1"
        return Processor(values.get("machdep.cpu.brand_string", ""), avx, arm)
    return linux_processor(read_system_file("/proc/cpuinfo"))


def linux_processor(cpuinfo: str) -> Processor:
    """Parse /proc/cpuinfo. Under emulation it is the Arm kernel's own, or Rosetta's with the vendor VirtualApple."""
    fields = dict(re.findall(r"^(\w[\w ]*?)\s*: *(.*)$", cpuinfo, re.MULTILINE))
    return Processor(
        name=fields.get("model name", ""),
        avx="avx" in fields["flags"].split() if "flags" in fields else None,
        arm="CPU implementer" in fields or fields.get("vendor_id") == "VirtualApple",
    )


def usable_memory() -> int | None:
    """Return the machine's memory in bytes, or a container's limit if that is lower."""
    limits = cgroup_limits(read_system_file("/proc/self/cgroup"), Path("/sys/fs/cgroup"))
    if hasattr(os, "sysconf") and "SC_PHYS_PAGES" in os.sysconf_names:
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    return min(limits, default=None)


def cgroup_limits(membership: str, mount: Path) -> list[int]:
    """Return the memory limits of this process's control group and of those above it, in cgroup version 1 or 2."""
    limits = []
    for controller, path in re.findall(r"^\d+:(memory|):/(.*)$", membership, re.MULTILINE):
        name = "memory.limit_in_bytes" if controller else "memory.max"
        for group in (PurePosixPath(path), *PurePosixPath(path).parents):
            text = read_system_file(mount / controller / group / name).strip()
            if text.isdigit():
                limits.append(int(text))
    return limits


def in_container() -> bool:
    """Tell whether this process runs under Docker, Podman, Apptainer or Kubernetes."""
    marks = ("/.dockerenv", "/run/.containerenv", "/.singularity.d")
    return any(Path(mark).exists() for mark in marks) or "KUBERNETES_SERVICE_HOST" in os.environ
