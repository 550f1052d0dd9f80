"""Takes a quick look at this machine: enough to pick a target, and to tell whether its system is too old."""

from __future__ import annotations

import ctypes
import os
import platform
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from lockgen.base.process import run_process

_SYSTEMS = {"Linux": "linux", "Darwin": "osx", "Windows": "win"}
_MACHINES = {"x86_64": "64", "amd64": "64", "i386": "32", "i686": "32", "x86": "32"}


@dataclass(frozen=True)
class Host:
    """The facts about a machine that decide which target it can install."""

    # The conda platform of the hardware, which is osx-arm64 even under Rosetta.
    platform: str
    # This process is an Intel one on Apple Silicon.
    rosetta: bool = False
    # Versions are "major.minor".
    glibc: str | None = None
    musl: bool = False
    macos: str | None = None
    # The newest CUDA that the NVIDIA driver runs.
    cuda: str | None = None


def probe_host() -> Host:
    """Describe the machine that this process runs on."""
    system, machine = platform.system(), platform.machine()
    if system == "Darwin":
        return mac_host(machine, sysctl("hw.optional.arm64", "sysctl.proc_translated", "kern.osproductversion"))
    glibc = _glibc()
    musl = glibc is None and any(Path("/lib").glob("ld-musl-*"))
    return Host(conda_platform(system, machine), glibc=glibc, musl=musl, cuda=_driver_cuda(system))


def conda_platform(system: str, machine: str) -> str:
    """Return conda's name for what `platform.system()` and `platform.machine()` say."""
    machine = machine.lower()
    return f"{_SYSTEMS.get(system, system.lower())}-{_MACHINES.get(machine, machine)}"


def mac_host(machine: str, values: Mapping[str, str]) -> Host:
    """Describe a Mac from this process's architecture and from the kernel's values, which tell the hardware's."""
    arm = machine == "arm64" or "1" in (values.get("hw.optional.arm64"), values.get("sysctl.proc_translated"))
    return Host(
        "osx-arm64" if arm else "osx-64",
        rosetta=arm and machine != "arm64",
        macos=_major_minor(values.get("kern.osproductversion", "")),
    )


def sysctl(*names: str) -> dict[str, str]:
    """Read values from the macOS kernel. A name that this Mac lacks is left out."""
    lines = (line.partition(": ") for line in output_of(["/usr/sbin/sysctl", "-i", *names]).splitlines())
    return {name: value.strip() for name, _, value in lines if name in names}


def has_developer_tools() -> bool | None:
    """Tell whether this Mac has Apple's command line tools. On other systems, return None."""
    if platform.system() != "Darwin":
        return None
    # Asking for their folder opens no dialog. After an upgrade of macOS the folder may be gone or empty.
    folder = output_of([shutil.which("xcode-select") or "/usr/bin/xcode-select", "-p"]).strip()
    return bool(folder) and Path(folder, "usr/bin").is_dir()


def find_developer_tool(name: str) -> str | None:
    """Find a program such as git or python3 on PATH.

    On a Mac without the developer tools, the one in /usr/bin only opens a dialog, so it does not count.
    """
    folders = os.get_exec_path()
    found = shutil.which(name)
    if found and Path(found).parent == Path("/usr/bin") and has_developer_tools() is False:
        return shutil.which(
            name, path=os.pathsep.join(folder for folder in folders if Path(folder) != Path("/usr/bin"))
        )
    return found


def output_of(command: Sequence[str]) -> str:
    """Return what a system tool prints, or nothing if it is absent or hangs."""
    # Without this, macOS tells programs started by an old Python that it is 10.16.
    variables = {**os.environ, "SYSTEM_VERSION_COMPAT": "0"}
    try:
        return run_process(command, variables=variables, timeout=30).stdout.decode(errors="replace")
    except OSError:
        return ""


def _major_minor(text: str) -> str | None:
    match = re.search(r"(\d+)(?:\.(\d+))?", text)
    return f"{match[1]}.{match[2] or 0}" if match else None


def _glibc() -> str | None:
    try:
        return _major_minor(os.confstr("CS_GNU_LIBC_VERSION") or "")
    except (AttributeError, OSError, ValueError):
        return None


def _driver_cuda(system: str) -> str | None:
    """Return the driver's CUDA version. Its library is asked first, since nvidia-smi wakes the GPUs and is slow."""
    version = ctypes.c_int()
    try:
        driver = ctypes.CDLL("nvcuda.dll" if system == "Windows" else "libcuda.so.1")
        failed = driver.cuDriverGetVersion(ctypes.byref(version))
    except (AttributeError, OSError):
        # Some systems keep the library off the loader's path. From driver 610 the label has "UMD" in it.
        printed = re.search(r"CUDA (?:UMD )?Version *: *(\d+\.\d+)", output_of(["nvidia-smi"]))
        return printed[1] if printed else None
    return None if failed or not version.value else f"{version.value // 1000}.{version.value % 1000 // 10}"
