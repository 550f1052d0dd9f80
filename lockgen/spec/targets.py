"""The machines that a lock is for. Nothing here looks at the host."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple


class Platform(NamedTuple):
    """A conda platform, with its `platform_system` and `platform_machine` markers and its `__archspec`."""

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
DEFAULT_GLIBC = "2.28"
DEFAULT_MACOS = "13.0"
# The target's setting behind each virtual package.
FLOOR_OF = {"__glibc": "glibc", "__osx": "macos", "__cuda": "cuda", "__cuda_arch": "compute_capability"}
# The kernel of the oldest distribution with the default glibc.
LINUX_KERNEL = "4.18.0"


@dataclass(frozen=True)
class Target:
    """One kind of machine: a platform, the oldest system to support, and its GPU."""

    name: str
    platform: str
    glibc: str | None = None
    macos: str | None = None
    cuda: str | None = None
    metal: bool = False
    require_gpu: bool = True
    # Of the oldest GPU to support.
    compute_capability: str | None = None

    @classmethod
    def default(cls, platform: str, name: str | None = None) -> Target:
        system = PLATFORMS[platform].system
        return cls(
            name or platform,
            platform,
            glibc=DEFAULT_GLIBC if system == "Linux" else None,
            macos=DEFAULT_MACOS if system == "Darwin" else None,
        )

    @property
    def system(self) -> str:
        return PLATFORMS[self.platform].system

    @property
    def machine(self) -> str:
        return PLATFORMS[self.platform].machine

    @property
    def promises_cuda(self) -> bool:
        return self.cuda is not None and self.require_gpu

    def virtual_packages(self) -> dict[str, tuple[str, str]]:
        """Version and build of each conda virtual package that this target has."""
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
    """A dotted version such as a glibc's, in a form that compares."""
    return tuple(int(part) for part in version.split("."))


def platforms_meant_by(spelling: str) -> list[str]:
    """The conda platforms that another tool's name for a platform may stand for."""
    text = spelling.lower().replace("_", "-")
    systems = {"osx": ("osx", "mac", "darwin", "apple", "m1", "m2", "m3", "m4"), "linux": ("linux", "ubuntu")}
    system = next((name for name, words in systems.items() if any(word in text for word in words)), None)
    if system is None and text.startswith("win"):
        system = "win"
    is_arm = any(word in text for word in ("arm", "aarch", "silicon", "m1", "m2", "m3", "m4"))
    is_intel = not is_arm and any(word in text for word in ("x86", "amd64", "intel", "64"))
    if system is None and not is_arm and not is_intel:
        return []
    return [
        name
        for name, platform in PLATFORMS.items()
        if name.startswith(system or "")
        and (not (is_arm or is_intel) or is_arm == (platform.machine in ("arm64", "aarch64")))
    ]
