"""Reads the headers of ELF and Mach-O binaries, and checks that an environment's binaries are built for its target."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from lockgen.base.wording import listed
from lockgen.prefix.inventory import Inventory, InventoryPackage
from lockgen.prefix.result import Result, result_from_faults
from lockgen.spec.targets import Target, numbers

if TYPE_CHECKING:
    from elftools.elf.elffile import ELFFile

_ELF_PLATFORMS = {"EM_X86_64": "linux-64", "EM_AARCH64": "linux-aarch64"}
_MACH_O_PLATFORMS = {0x01000007: "osx-64", 0x0100000C: "osx-arm64"}
# A Java class starts like a universal binary, but has its version, 45 or more, where the count of slices would be.
_MOST_SLICES = 20
_EXECUTABLE = 1
# These paths are programs or shared libraries. Other files are not opened.
_MAY_BE_BINARY = re.compile(r"^s?bin/|(^|/)libexec/|\.(so(\.\d+)*|dylib|bundle)$")
# Python adds this tag to an extension module's name. It says where the module was built, and excuses nothing.
_ABI_TAG = re.compile(r"\.cpython-[^/]*$")
# A package that carries helpers for several platforms, as debuggers and cross-compilers do, says so in their paths.
_PLATFORM_WORDS = {
    "linux": r"linux",
    "osx": r"darwin|macos|osx",
    "intel": r"x86|x64|amd64|i[36]86",
    "arm": r"aarch64|arm64|armv?\d|armhf",
    "other": r"ppc|powerpc|s390|riscv|mips|loongarch|bsd|sunos|android",
}


@dataclass(frozen=True)
class Slice:
    """The code that a binary has for one platform. A universal Mac binary has several slices."""

    platform: str
    # The oldest glibc or macOS that the code runs on, if its header says.
    floor: tuple[int, ...] | None = None
    # The name by which other binaries link to this one: its soname, or on a Mac its install name.
    name: str | None = None
    # The libraries without which it cannot be loaded.
    links: tuple[str, ...] = ()
    # On a Mac, the folders that `@rpath` stands for in those links.
    rpaths: tuple[str, ...] = ()
    # It is a library that asks for an executable stack, which glibc refuses to give from 2.41 on.
    needs_executable_stack: bool = False


# The slices of each binary in an environment, by its path there. A binary with a damaged header has None.
Binaries = Mapping[str, "tuple[Slice, ...] | None"]


class DamagedBinary(Exception):
    """A file starts like a binary, but its header cannot be read."""


def read_slices(path: Path) -> tuple[Slice, ...]:
    """Return a binary's slices, or none for a file that is neither ELF nor Mach-O. Only the headers are read."""
    with path.open("rb") as file:
        magic = file.read(4)
        file.seek(0)
        try:
            if magic == b"\x7fELF":
                return (_read_elf(file),)
            if magic in (b"\xcf\xfa\xed\xfe", b"\xce\xfa\xed\xfe"):
                return (_read_mach_o(file, 0),)
            if magic in (b"\xca\xfe\xba\xbe", b"\xca\xfe\xba\xbf"):
                return _read_universal(file)
        except (struct.error, AssertionError, OSError, OverflowError, ValueError) as error:
            raise DamagedBinary from error
    return ()


def _read_elf(file: BinaryIO) -> Slice:
    from elftools.common.exceptions import ELFError
    from elftools.construct import ConstructError
    from elftools.elf.elffile import ELFFile

    try:
        elf = ELFFile(file)
        if elf.elfclass != 64 or not elf.little_endian or elf["e_machine"] not in _ELF_PLATFORMS:
            return Slice(f"ELF machine {elf['e_machine']}")
        sections = _linking_sections(elf)
        # A file may be stripped of its table of sections. The loader itself reads only segments.
        dynamic = sections.get("SHT_DYNAMIC") or next(elf.iter_segments("PT_DYNAMIC"), None)
        tags = list(dynamic.iter_tags()) if dynamic else []  # type: ignore[union-attr]
        return Slice(
            _ELF_PLATFORMS[elf["e_machine"]],
            floor=max(_glibc_versions(sections.get("SHT_GNU_verneed")), default=None),
            name=next((tag.soname for tag in tags if tag["d_tag"] == "DT_SONAME"), None),
            links=tuple(tag.needed for tag in tags if tag["d_tag"] == "DT_NEEDED"),
            needs_executable_stack=_needs_executable_stack(elf),
        )
    except (ELFError, ConstructError) as error:
        raise DamagedBinary from error


def _needs_executable_stack(elf: ELFFile) -> bool:
    elf.stream.seek(elf["e_phoff"])
    headers = [elf.structs.Elf_Phdr.parse_stream(elf.stream) for _ in range(elf["e_phnum"])]
    flags = {header["p_type"]: header["p_flags"] for header in headers}
    return "PT_INTERP" not in flags and bool(flags.get("PT_GNU_STACK", 0) & _EXECUTABLE)


def _linking_sections(elf: ELFFile) -> dict[str, Any]:
    """Return, by type, the two sections that say what an ELF file links to.

    `iter_sections` would also parse the symbols' hash table, which takes up to a second in a large library.
    """
    sections = {}
    for index in range(elf.num_sections()):
        elf.stream.seek(elf["e_shoff"] + index * elf["e_shentsize"])
        kind = elf.structs.Elf_Shdr.parse_stream(elf.stream)["sh_type"]
        if kind in ("SHT_DYNAMIC", "SHT_GNU_verneed"):
            sections[kind] = elf.get_section(index)
    return sections


def _glibc_versions(needed_versions: Any) -> Iterator[tuple[int, int]]:
    for _, versions in needed_versions.iter_versions() if needed_versions else ():
        for version in versions:
            if match := re.match(r"GLIBC_(\d+)\.(\d+)", version.name):
                yield int(match[1]), int(match[2])


def _read_mach_o(file: BinaryIO, start: int) -> Slice:
    # Only macholib's structures are used, since its MachO class reads all of a library's code into memory.
    from macholib import mach_o  # type: ignore[import-untyped]

    def read(structure: Any, offset: int) -> Any:
        file.seek(offset)
        return structure.from_fileobj(file, _endian_="<")

    def text_between(first: int, end: int) -> str:
        file.seek(first)
        return file.read(end - first).partition(b"\0")[0].decode(errors="replace")

    header = read(mach_o.mach_header_64, start)
    if header.cputype not in _MACH_O_PLATFORMS:
        return Slice(f"Mach-O CPU {int(header.cputype)}")
    macos, name, links, rpaths = None, None, [], []
    offset = file.tell()
    for _ in range(header.ncmds):
        command = read(mach_o.load_command, offset)
        body, end = file.tell(), offset + command.cmdsize
        if end < body:
            raise DamagedBinary
        if command.cmd == mach_o.LC_BUILD_VERSION:
            macos = read(mach_o.build_version_command, body).minos
        elif command.cmd == mach_o.LC_VERSION_MIN_MACOSX:
            macos = read(mach_o.version_min_command, body).version
        elif command.cmd == mach_o.LC_ID_DYLIB:
            name = text_between(offset + read(mach_o.dylib_command, body).name, end)
        # LC_LOAD_WEAK_DYLIB is left out, since a weak link may be missing.
        elif command.cmd in (mach_o.LC_LOAD_DYLIB, mach_o.LC_REEXPORT_DYLIB, mach_o.LC_LOAD_UPWARD_DYLIB):
            links.append(text_between(offset + read(mach_o.dylib_command, body).name, end))
        elif command.cmd == mach_o.LC_RPATH:
            rpaths.append(text_between(offset + read(mach_o.rpath_command, body).path, end))
        offset = end
    floor = (macos >> 16, macos >> 8 & 0xFF) if macos else None
    return Slice(_MACH_O_PLATFORMS[header.cputype], floor, name, tuple(links), tuple(rpaths))


def _read_universal(file: BinaryIO) -> tuple[Slice, ...]:
    from macholib import mach_o

    header = mach_o.fat_header.from_fileobj(file)
    if header.nfat_arch > _MOST_SLICES:
        return ()
    entry = mach_o.fat_arch64 if header.magic == mach_o.FAT_MAGIC_64 else mach_o.fat_arch
    offsets = [entry.from_fileobj(file).offset for _ in range(header.nfat_arch)]
    return tuple(_read_mach_o(file, offset) for offset in offsets)


def read_binaries(inventory: Inventory) -> Binaries:
    """Read every program and shared library that the environment's packages list."""
    binaries: dict[str, tuple[Slice, ...] | None] = {}
    for package in inventory.packages:
        for path in filter(_MAY_BE_BINARY.search, package.files):
            file = inventory.prefix / path
            # A missing file is reported by another check.
            if file.is_symlink() or not file.is_file():
                continue
            try:
                if slices := read_slices(file):
                    binaries[path] = slices
            except DamagedBinary:
                binaries[path] = None
    return binaries


def slice_for(target: Target, slices: tuple[Slice, ...] | None) -> Slice | None:
    """Return the slice that runs on the target, if the binary has one."""
    return next((code for code in slices or () if code.platform == target.platform), None)


def check_binaries(target: Target, inventory: Inventory, binaries: Binaries | None = None) -> Result:
    """Check that each binary is for the target's platform, and warn of those that need a newer glibc or macOS."""
    if binaries is None:
        binaries = read_binaries(inventory)
    faults, warnings = [], []
    for package in inventory.packages:
        own = {path: binaries[path] for path in package.files if path in binaries}
        fitting = {path: code for path in own if (code := slice_for(target, own[path]))}
        wrong = []
        for path, slices in own.items():
            if slices is None:
                wrong.append(f"{path} has a damaged header")
            elif path not in fitting and not _is_helper_for_other_platform(path, target):
                wrong.append(f"{path} is for {listed(code.platform for code in slices)}")
        if wrong:
            faults.append(f"{package}: {wrong[0]}" + (f", and {len(wrong) - 1} more are wrong" if wrong[1:] else ""))
        elif own and not fitting:
            warnings.append(f"{package} has binaries only for other platforms, such as {next(iter(own))}")
        warnings += _warn_of_newer_system(package, fitting, target)
    count = sum(slice_for(target, slices) is not None for slices in binaries.values())
    hint = "if a fresh install has the same fault, the package is mislabelled: bound it to another version in the spec"
    return result_from_faults("binaries", f"{count} for {target.platform}", faults, warnings, hint=hint)


def _warn_of_newer_system(package: InventoryPackage, slices: Mapping[str, Slice], target: Target) -> Iterator[str]:
    system, oldest = ("macOS", target.macos) if target.macos else ("glibc", target.glibc)
    floors = [(code.floor, path) for path, code in slices.items() if code.floor]
    if oldest and floors:
        needed, path = max(floors)
        if needed > numbers(oldest):
            yield f"{package}: {path} is built for {system} {needed[0]}.{needed[1]}, above the target's {oldest}"


def _is_helper_for_other_platform(path: str, target: Target) -> bool:
    own = (target.platform.partition("-")[0], "arm" if target.machine in ("aarch64", "arm64") else "intel")
    name = _ABI_TAG.sub("", path).lower()
    # A shared library in the other system's format, such as a .dylib on Linux, is never loaded.
    if target.system == "Linux" and name.endswith(".dylib") and not name.startswith("lib/lib"):
        return True
    return any(re.search(words, name) for kind, words in _PLATFORM_WORDS.items() if kind not in own)
