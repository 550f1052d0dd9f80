import platform
import shutil
import struct
import sys
from pathlib import Path

import pytest
from support.runnable import HOST_PLATFORM, PYTHON_MINOR

from lockgen.prefix.binaries import DamagedBinary, Slice, read_slices
from lockgen.spec.targets import numbers

INTEL, ARM = 0x01000007, 0x0100000C
OTHER_LINUX = "linux-64" if HOST_PLATFORM == "linux-aarch64" else "linux-aarch64"
OTHER_MAC = "osx-64" if HOST_PLATFORM == "osx-arm64" else "osx-arm64"
CPUS = {"osx-64": INTEL, "osx-arm64": ARM}


def elf(platform):
    machine = {"linux-64": 62, "linux-aarch64": 183}[platform]
    return struct.pack("<4sBBB9xHH44x", b"\x7fELF", 2, 1, 1, 3, machine)


def mach_o(cpu, macos=11):
    return struct.pack("<8I6I", 0xFEEDFACF, cpu, 0, 8, 1, 24, 0, 0, 0x32, 24, 1, macos << 16, 0, 0)


def universal(*cpus):
    entries = b"".join(struct.pack(">5I", cpu, 0, 64 + 56 * at, 56, 0) for at, cpu in enumerate(cpus))
    return (struct.pack(">II", 0xCAFEBABE, len(cpus)) + entries).ljust(64, b"\0") + b"".join(map(mach_o, cpus))


def test_a_real_program_is_for_this_machine():
    own = next(found for found in read_slices(Path(shutil.which("ls"))) if found.platform == HOST_PLATFORM)
    if sys.platform == "linux":
        assert (2, 2) <= own.floor <= numbers(platform.libc_ver()[1])


def test_headers(tmp_path):
    def slices(data):
        (tmp_path / "file").write_bytes(data)
        return read_slices(tmp_path / "file")

    assert slices(universal(INTEL, ARM)) == (Slice("osx-64", (11, 0)), Slice("osx-arm64", (11, 0)))
    assert slices(b"\xca\xfe\xba\xbe\0\0\0\x34 a Java class") == slices(b"#!/bin/sh") == slices(b"") == ()
    for cut in (elf("linux-64")[:30], mach_o(ARM)[:36], universal(ARM)[:40]):
        with pytest.raises(DamagedBinary):
            slices(cut)


def foreign(project, target, files):
    system = {"linux-64": "manylinux2014_x86_64", "linux-aarch64": "manylinux2014_aarch64"}.get(target)
    tag = f"cp{PYTHON_MINOR.replace('.', '')}-abi3-{system or 'macosx_11_0_universal2'}"
    project.pypi("fast 1.0", on=tag, files={"fast/__init__.py": "raise SystemExit('ran')", **files})
    project.lock(f'[dependencies]\nfast = "*"\n[targets.{target}]\n')
    return project.verify("--target", target)


def test_a_foreign_target_is_checked_without_running_or_leaving_anything(project):
    files = {
        "fast/a.so": mach_o(CPUS[OTHER_MAC]),
        "fast/b.so": universal(INTEL, ARM),
        "fast/linux/c.so": elf("linux-64"),
    }
    (project.root / "cache/scratch/left-by-a-kill/conda-meta").mkdir(parents=True)
    report = foreign(project, OTHER_MAC, files)
    assert (report.code, report.data["mode"], report.data["prefix"]) == (0, "static", None)
    assert report.text("binaries") == f"2 for {OTHER_MAC}" and report.with_status("skipped") == ["running"]
    assert not list((project.root / "cache/scratch").iterdir()) and not project.prefix.exists()


@pytest.mark.parametrize(
    ("target", "name", "data", "said"),
    [
        (OTHER_MAC, "a.so", mach_o(INTEL + ARM - CPUS[OTHER_MAC]), "fast/a.so is for osx-"),
        (OTHER_MAC, "a.cpython-311-x86_64-linux-gnu.so", elf("linux-64"), "-gnu.so is for linux-64"),
        (OTHER_LINUX, "liba.so.1", mach_o(ARM), "fast/liba.so.1 is for osx-arm64"),
        (OTHER_LINUX, "a.so", elf(OTHER_LINUX)[:20], "fast/a.so has a damaged header"),
    ],
    ids=["other processor", "other system", "versioned library", "cut short"],
)
def test_a_mislabelled_wheel_fails(project, target, name, data, said):
    report = foreign(project, target, {f"fast/{name}": data})
    assert (report.code, report.with_status("failed")) == (1, ["binaries"])
    assert said in report.text("binaries")


def test_a_binary_above_the_targets_floor_warns(project):
    report = foreign(project, OTHER_MAC, {"fast/a.so": mach_o(CPUS[OTHER_MAC], macos=14)})
    assert report.code == 0 and "is built for macOS 14.0, above the target's 13.0" in report.err


def test_helpers_for_other_platforms_alone_warn(project):
    report = foreign(project, OTHER_MAC, {"fast/linux/a.so": elf("linux-64")})
    assert report.code == 0 and "fast 1.0 has binaries only for other platforms" in report.err
