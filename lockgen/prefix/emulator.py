"""Runs linux-aarch64 programs on linux-64 with user-mode qemu, which needs no root and no kernel setting."""

from __future__ import annotations

import asyncio
import contextlib
import os
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from lockgen.base.errors import InputError, Problem, SystemFault
from lockgen.base.progress import Progress
from lockgen.host.probe import Host
from lockgen.lock.model import Lock, LockedPackage, LockedTarget
from lockgen.lock.read import read_lock
from lockgen.lock.write import write_lock
from lockgen.net.cache import cache_folder
from lockgen.prefix.artifacts import Artifacts
from lockgen.prefix.binaries import DamagedBinary, read_slices
from lockgen.prefix.claims import site_packages_of
from lockgen.prefix.runner import NotRunnable, Runner
from lockgen.prefix.sync import Policy, update_prefix
from lockgen.project.opened import OpenedLock
from lockgen.spec.targets import DEFAULT_GLIBC, Target, numbers

HOST, GUEST = "linux-64", "linux-aarch64"

_CHANNEL = "conda-forge"
# Unlike the plain qemu, this one also emulates the programs that its guest starts.
_QEMU = "qemu-execve-aarch64"
_SYSROOT = "sysroot_linux-aarch64"


@dataclass(frozen=True)
class Emulator:
    """The qemu program, and the folder with the Arm C library that emulated programs load."""

    qemu: Path
    sysroot: Path

    def runner(self, locked: LockedTarget, prefix: Path, variables: Mapping[str, str], timeout: float) -> Runner:
        """Return a runner that starts the prefix's programs and Python scripts under qemu."""
        # In a prefix that was laid out for another platform, this is where wheels' scripts are.
        scripts = prefix / (site_packages_of(locked) or "") / "bin"
        path = os.pathsep.join([str(prefix / "bin"), str(scripts), variables["PATH"]])

        def launch(command: Sequence[str], folder: Path) -> Sequence[str]:
            program = shutil.which(str(folder / command[0]) if "/" in command[0] else command[0], path=path)
            if program and _is_guest_binary(Path(program)):
                return [str(self.qemu), program, *command[1:]]
            if program and _is_python_script(Path(program)):
                return [str(self.qemu), str(prefix / "bin" / "python"), program, *command[1:]]
            if program:
                # A shell here would pass over the environment's programs, and find this machine's instead.
                raise NotRunnable(f"{command[0]} is neither a {GUEST} program nor a Python script")
            return command

        emulating = {"PATH": path, "QEMU_LD_PREFIX": str(self.sysroot), "QEMU_EXECVE": str(self.qemu)}
        return Runner(prefix, {**variables, **emulating}, timeout, launch)


def _is_guest_binary(program: Path) -> bool:
    with contextlib.suppress(DamagedBinary):
        return any(code.platform == GUEST for code in read_slices(program))
    return False


def _is_python_script(program: Path) -> bool:
    """Look for Python on the first line, or on the second, where installers put a path that is too long."""
    with program.open("rb") as file:
        first, second = file.readline(4096), file.readline(4096)
    return first.startswith(b"#!") and b"python" in (second if second.startswith(b"'''exec'") else first)


def require_emulable(target: Target, host: Host) -> None:
    """Raise InputError unless this machine can emulate the target."""
    if (host.platform, target.platform) != (HOST, GUEST) or host.glibc is None:
        raise InputError(
            f"--emulate runs {GUEST} on {HOST} with glibc, but this is {target.platform} on {host.platform}",
            hint=f"pass --target {GUEST}, or leave out --emulate",
        )


def fetch_emulator(target: Target, host: Host, *, offline: bool, progress: Progress) -> Emulator:
    """Install qemu and the oldest C library that the target allows, as a locked environment in the cache."""
    glibc = max(target.glibc or DEFAULT_GLIBC, DEFAULT_GLIBC, key=numbers)
    folder = cache_folder("emulator-v1") / glibc
    path = folder / "emulator.conda-lock.yml"
    try:
        lock = read_lock(path)
    except InputError:
        here = Target(HOST, HOST, glibc=host.glibc)
        packages = _solve_emulator(here, glibc, offline=offline)
        lock = Lock("emulator", "", (_CHANNEL,), (LockedTarget(here, packages),))
        folder.mkdir(parents=True, exist_ok=True)
        write_lock(lock, path)
    prefix = folder / "env"
    with Artifacts(OpenedLock(lock, path), lock.targets[0], offline=offline, progress=progress) as artifacts:
        update_prefix(prefix, artifacts, None, Policy())
    return Emulator(prefix / "bin" / _QEMU, prefix / "aarch64-conda-linux-gnu" / "sysroot")


def _solve_emulator(here: Target, glibc: str, *, offline: bool) -> tuple[LockedPackage, ...]:
    from lockgen.sources.conda.channels import Channels
    from lockgen.sources.conda.plain_solve import solve_specs

    with contextlib.closing(Channels([_CHANNEL], Path(), offline=offline)) as channels:
        sysroots = {record.version for record in asyncio.run(channels.packages(HOST, [_SYSROOT]))[_SYSROOT]}
    oldest = min((version for version in sysroots if numbers(version) >= numbers(glibc)), key=numbers, default=glibc)
    packages = solve_specs([f"{_QEMU} >=10.2", f"{_SYSROOT} =={oldest}"], here, [_CHANNEL], offline=offline)
    if isinstance(packages, str):
        message = f"{_CHANNEL} has no qemu with glibc {glibc} that installs on this machine"
        hint = "leave out --emulate for the static checks, or verify on an Arm machine"
        raise SystemFault([Problem(message, tuple(packages.splitlines()), (hint,))])
    return tuple(packages)
