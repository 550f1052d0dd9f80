"""A target is a kind of machine that a lock is for. Nothing in this module looks at the machine that it runs on."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple


class Platform(NamedTuple):
    """This holds a conda platform's `platform_system` and `platform_machine` markers, and its `__archspec`."""

    system: str
    machine: str
    archspec: str


PLATFORMS = {
    "linux-64": Platform("Linux", "x86_64", "x86_64"),
    "linux-aarch64": Platform("Linux", "aarch64", "aarch64"),
    "osx-64": Platform("Darwin", "x86_64", "x86_64"),
    "osx-arm64": Platform("Darwin", "arm64", "m1"),
    "win-64": Platform("Windows", "AMD64", "x86_64"),
}
DEFAULT_PLATFORMS = ("linux-64", "linux-aarch64", "osx-arm64")
# A proof on another platform runs a copy of a target, whose name ends in this.
STAND_IN = " (stand-in)"
DEFAULT_GLIBC = "2.28"
DEFAULT_MACOS = "13.0"
# The field of `Target` that gives each conda virtual package its version.
FLOOR_OF = {"__glibc": "glibc", "__osx": "macos", "__cuda": "cuda", "__cuda_arch": "compute_capability"}
# The kernel of the oldest distribution with the default glibc.
LINUX_KERNEL = "4.18.0"


@dataclass(frozen=True)
class Target:
    """A target is one kind of machine: a platform, the oldest system to support, and its GPU."""

    name: str
    platform: str
    glibc: str | None = None
    macos: str | None = None
    cuda: str | None = None
    metal: bool = False
    require_gpu: bool = True
    # The compute capability of the oldest GPU to support.
    compute_capability: str | None = None

    @classmethod
    def default(cls, platform: str, name: str | None = None) -> Target:
        """Return a target for this platform with no GPU and the default oldest system."""
        system = PLATFORMS[platform].system
        return cls(
            name or platform,
            platform,
            glibc=DEFAULT_GLIBC if system == "Linux" else None,
            macos=DEFAULT_MACOS if system == "Darwin" else None,
        )

    @property
    def system(self) -> str:
        """Return "Linux", "Darwin" or "Windows"."""
        return PLATFORMS[self.platform].system

    @property
    def machine(self) -> str:
        """Return the processor's name as `platform.machine()` gives it there."""
        return PLATFORMS[self.platform].machine

    @property
    def promises_cuda(self) -> bool:
        """Return whether the locked packages must be able to use an NVIDIA GPU."""
        return self.cuda is not None and self.require_gpu

    def virtual_packages(self) -> dict[str, tuple[str, str]]:
        """Return the version and the build of each conda virtual package that this target has."""
        versions = {
            "__unix": None if self.system == "Windows" else "0",
            "__linux": LINUX_KERNEL if self.system == "Linux" else None,
            "__win": "10" if self.system == "Windows" else None,
            "__glibc": self.glibc,
            "__osx": self.macos,
            "__cuda": self.cuda,
            "__cuda_arch": self.compute_capability,
        }
        packages = {name: (version, "0") for name, version in versions.items() if version}
        return {**packages, "__archspec": ("1", PLATFORMS[self.platform].archspec)}


def numbers(version: str) -> tuple[int, ...]:
    """Return a dotted version such as "2.28" as a tuple of numbers, which can be compared."""
    return tuple(int(part) for part in version.split("."))


def platforms_meant_by(spelling: str) -> list[str]:
    """Return the conda platforms that another tool's name for a platform, such as "macos-arm", may stand for."""
    text = spelling.lower()

    def mentions(*words: str) -> bool:
        return any(word in text for word in words)

    apple_chips = ("m1", "m2", "m3", "m4")
    if mentions("osx", "mac", "darwin", "apple", *apple_chips):
        system = "osx"
    elif mentions("linux", "ubuntu"):
        system = "linux"
    else:
        system = "win" if text.startswith("win") else ""
    candidates = [name for name in PLATFORMS if name.startswith(system)]
    arm = [name for name in candidates if PLATFORMS[name].machine in ("arm64", "aarch64")]
    if mentions("arm", "aarch", "silicon", *apple_chips):
        return arm
    if mentions("x86", "intel", "64"):
        return [name for name in candidates if name not in arm]
    return candidates if system else []
