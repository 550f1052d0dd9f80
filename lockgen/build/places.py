"""Where a target's recipes can be built."""

from __future__ import annotations

from lockgen.errors import CheckError, Problem
from lockgen.host.probe import Host
from lockgen.install.fitness import obstacles
from lockgen.lock.model import LockedPackage, LockedTarget
from lockgen.verify.emulator import GUEST, HOST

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
    return is_cross or not obstacles(locked, host)


def elsewhere(package: LockedPackage, locked: LockedTarget, host: Host, *, crosses: bool = True) -> CheckError:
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
