"""Reading which platform a binary is for, and checking that a prefix's binaries are for its target."""

from __future__ import annotations

import re
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from lockgen.base.wording import listed
from lockgen.prefix.inventory import Inventory
from lockgen.prefix.result import Result, result_from_faults
from lockgen.spec.targets import Target, numbers

_ELF_MACHINES = {62: "linux-64", 183: "linux-aarch64"}
_MACH_O_CPUS = {0x01000007: "osx-64", 0x0100000C: "osx-arm64"}
_SHT_GNU_VERNEED = 0x6FFFFFFE
_LC_VERSION_MIN_MACOSX, _LC_BUILD_VERSION = 0x24, 0x32
# A Java class starts like a universal binary, but has its version, 45 or more, where the count of slices would be.
_MOST_SLICES = 20


@dataclass(frozen=True)
class Slice:
    """Code for one platform. A universal binary has several."""

    platform: str
    # The glibc or macOS that it needs, if it says.
    floor: tuple[int, ...] | None = None


class DamagedBinary(Exception):
    pass


def read_slices(path: Path) -> tuple[Slice, ...]:
    """Empty for a file that is neither ELF nor Mach-O."""
    with path.open("rb") as file:
        magic = file.read(4)
        try:
            if magic == b"\x7fELF":
                return (_elf(file),)
            if magic in (b"\xcf\xfa\xed\xfe", b"\xce\xfa\xed\xfe"):
                return (_mach_o(file, 0),)
            if magic in (b"\xca\xfe\xba\xbe", b"\xca\xfe\xba\xbf"):
                return _universal(file, ">8xQ16x" if magic.endswith(b"\xbf") else ">8xI8x")
        except (struct.error, OSError, OverflowError, ValueError) as error:
            raise DamagedBinary from error
    return ()


def _read(file: BinaryIO, offset: int, layout: str) -> tuple[int, ...]:
    file.seek(offset)
    return struct.unpack(layout, file.read(struct.calcsize(layout)))


def _elf(file: BinaryIO) -> Slice:
    width, order, machine = _read(file, 4, "<BB12xH")
    if (width, order) != (2, 1) or machine not in _ELF_MACHINES:
        return Slice(f"ELF machine {machine}")
    table, size, count = _read(file, 40, "<Q10xHH")
    versions = []
    for at in range(count):
        kind, offset, strings, libraries = _read(file, table + at * size, "<4xI16xQ8xII")
        if kind == _SHT_GNU_VERNEED:
            versions += _glibc_versions(file, offset, libraries, _read(file, table + strings * size, "<24xQ")[0])
    return Slice(_ELF_MACHINES[machine], max(versions, default=None))


def _glibc_versions(file: BinaryIO, offset: int, libraries: int, strings: int) -> list[tuple[int, ...]]:
    found: list[tuple[int, ...]] = []
    for _ in range(libraries):
        count, first, following = _read(file, offset, "<2xH4xII")
        entry = offset + first
        for _ in range(count):
            name, step = _read(file, entry, "<8xII")
            file.seek(strings + name)
            if match := re.match(rb"GLIBC_(\d+)\.(\d+)", file.read(32)):
                found.append((int(match[1]), int(match[2])))
            entry += step
        if not following:
            break
        offset += following
    return found


def _mach_o(file: BinaryIO, start: int) -> Slice:
    cpu, commands = _read(file, start, "<4xI8xI")
    if cpu not in _MACH_O_CPUS:
        return Slice(f"Mach-O CPU {cpu}")
    offset = start + 32
    for _ in range(commands):
        command, size = _read(file, offset, "<II")
        if command in (_LC_VERSION_MIN_MACOSX, _LC_BUILD_VERSION):
            (version,) = _read(file, offset + (12 if command == _LC_BUILD_VERSION else 8), "<I")
            return Slice(_MACH_O_CPUS[cpu], (version >> 16, version >> 8 & 0xFF))
        if size < 8:
            raise DamagedBinary
        offset += size
    return Slice(_MACH_O_CPUS[cpu])


def _universal(file: BinaryIO, entry: str) -> tuple[Slice, ...]:
    (count,) = _read(file, 4, ">I")
    if count > _MOST_SLICES:
        return ()
    return tuple(_mach_o(file, _read(file, 8 + at * struct.calcsize(entry), entry)[0]) for at in range(count))


_LOADED = re.compile(r"^s?bin/|(^|/)libexec/|\.(so(\.\d+)*|dylib|bundle)$")
# What Python adds to an extension module's name. It says where the module was built, and excuses nothing.
_ABI_TAG = re.compile(r"\.cpython-[^/]*$")
# A package that carries helpers for several platforms, as debuggers and cross-compilers do, says so in their paths.
_WORDS = {
    "linux": r"linux",
    "osx": r"darwin|macos|osx",
    "intel": r"x86|x64|amd64|i[36]86",
    "arm": r"aarch64|arm64|armv?\d|armhf",
    "other": r"ppc|powerpc|s390|riscv|mips|loongarch|bsd|sunos|android",
}


def check_binaries(target: Target, inventory: Inventory) -> Result:
    system, floor = ("macOS", target.macos) if target.macos else ("glibc", target.glibc)
    faults, doubts, fitting = [], [], 0
    for package in inventory.packages:
        wrong, demands, elsewhere, before = [], [], [], fitting
        for path in filter(_LOADED.search, package.files):
            file = inventory.prefix / path
            # A missing file is another check's to report.
            if file.is_symlink() or not file.is_file():
                continue
            try:
                slices = read_slices(file)
            except DamagedBinary:
                wrong.append(f"{path} has a damaged header")
                continue
            if own := next((code for code in slices if code.platform == target.platform), None):
                fitting += 1
                if floor and own.floor and own.floor > numbers(floor):
                    demands.append((own.floor, path))
            elif slices and _meant_for_elsewhere(path, target):
                elsewhere.append(path)
            elif slices:
                wrong.append(f"{path} is for {listed(code.platform for code in slices)}")
        if wrong:
            faults.append(f"{package}: {wrong[0]}" + (f", and {len(wrong) - 1} more are wrong" if wrong[1:] else ""))
        elif elsewhere and fitting == before:
            doubts.append(f"{package} has binaries only for other platforms, such as {elsewhere[0]}")
        if demands:
            needed, path = max(demands)
            doubts.append(
                f"{package}: {path} is built for {system} {needed[0]}.{needed[1]}, above the target's {floor}"
            )
    hint = "if a fresh install has the same fault, the package is mislabelled: bound it to another version in the spec"
    return result_from_faults("binaries", f"{fitting} for {target.platform}", faults, doubts, hint=hint)


def _meant_for_elsewhere(path: str, target: Target) -> bool:
    own = (target.platform.partition("-")[0], "arm" if target.machine in ("aarch64", "arm64") else "intel")
    name = _ABI_TAG.sub("", path).lower()
    # A shared library in the other system's format, such as a .dylib on Linux, is never loaded.
    if target.system == "Linux" and name.endswith(".dylib") and not name.startswith("lib/lib"):
        return True
    return any(re.search(words, name) for kind, words in _WORDS.items() if kind not in own)
