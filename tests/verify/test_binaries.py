import platform
import shutil
import struct
import subprocess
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


def mach_o(cpu, macos=11, *, name=None, links=(), weak=(), rpaths=()):
    commands = [struct.pack("<6I", 0x32, 24, 1, macos << 16, 0, 0)]
    kinds = [(0xD, 24, [name] if name else []), (0xC, 24, links), (0x80000018, 24, weak), (0x8000001C, 12, rpaths)]
    for kind, start, texts in kinds:
        for text in texts:
            size = (start + len(text) + 8) // 8 * 8
            commands.append(
                (struct.pack("<3I", kind, size, start).ljust(start, b"\0") + text.encode()).ljust(size, b"\0")
            )
    body = b"".join(commands)
    return struct.pack("<8I", 0xFEEDFACF, cpu, 0, 8, len(commands), len(body), 0, 0) + body


def universal(*cpus):
    entries = b"".join(struct.pack(">5I", cpu, 0, 64 + 56 * at, 56, 0) for at, cpu in enumerate(cpus))
    return (struct.pack(">II", 0xCAFEBABE, len(cpus)) + entries).ljust(64, b"\0") + b"".join(map(mach_o, cpus))


def test_a_real_program_is_for_this_machine():
    own = next(found for found in read_slices(Path(shutil.which("ls"))) if found.platform == HOST_PLATFORM)
    if sys.platform == "linux":
        assert (2, 2) <= own.floor <= numbers(platform.libc_ver()[1])
        assert "libc.so.6" in own.links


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


def test_mac_links_are_followed_as_the_loader_would(project):
    def binary(**linking):
        return mach_o(CPUS[OTHER_MAC], **linking)

    met = [
        "/usr/lib/libSystem.B.dylib",
        "@loader_path/.dylibs/libnear.dylib",
        "@rpath/libfar.dylib",
        "@rpath/loaded.so",
    ]
    files = {
        "fast/a.so": binary(links=met, weak=["@rpath/libweak.dylib"], rpaths=["@loader_path/../far"]),
        "fast/.dylibs/libnear.dylib": binary(name="/DLC/libnear.dylib"),
        "far/libfar.dylib": binary(),
        "elsewhere/first.so": binary(name="@rpath/loaded.so"),
        # A file of the right name does not help if it is on no rpath and has another install name.
        "fast-plugins/libplugin.dylib": binary(links=["@rpath/core.so", "/opt/homebrew/lib/libomp.dylib"]),
        "fast/core.so": binary(name="@rpath/libcore.dylib"),
        "numba/np/ufunc/tbbpool.so": binary(links=["@rpath/libtbb.12.dylib"]),
    }
    report = foreign(project, OTHER_MAC, files)
    assert (report.code, report.with_status("warning")) == (0, ["libraries"])
    assert report.results["libraries"]["details"] == [
        "fast 1.0: fast-plugins/libplugin.dylib links to @rpath/core.so, which is not in the environment; "
        "the package also lacks /opt/homebrew/lib/libomp.dylib"
    ]
    assert "hint: such a package fails" in report.err


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("cc"), reason="it compiles ELF libraries")
def test_a_missing_soname_is_named_with_the_package_that_links_to_it(project, tmp_path):
    def library(soname, *links):
        command = ["cc", "-shared", "-nostdlib", "-x", "c", "/dev/null", "-x", "none", "-Wl,--no-as-needed", *links]
        subprocess.run([*command, f"-Wl,-soname,{soname}", "-o", soname], cwd=tmp_path, check=True)
        return (tmp_path / soname).read_bytes()

    for absent in ("libcudart.so.13", "libcuda.so.1", "libmpi.so.40"):
        library(absent)
    libraries = {
        "lib/libcudart.so.12": library("libcudart.so.12"),
        "lib/libcodec.so.1.2": library("libcodec.so.1", "libcudart.so.13", "libcuda.so.1"),
        "lib/plugins/libunused.so": library("libunused.so", "libmpi.so.40"),
    }
    project.conda("codec 1.0", on=HOST_PLATFORM, files=libraries)
    project.pypi("audio 1.0", files={"audio/_audio.so": library("_audio.so", "libcodec.so.1", "libcudart.so.12")})
    project.install('[dependencies]\naudio = "*"\n[conda-dependencies]\ncodec = "*"\n')
    assert project.verify("--static").results["libraries"]["details"] == [
        "codec 1.0: lib/libcodec.so.1.2 links to libcudart.so.13, which is not in the environment "
        "(it has libcudart.so.12)"
    ]


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("cc"), reason="it compiles ELF libraries")
def test_an_entrys_own_module_that_cannot_load_fails_and_an_executable_stack_is_named(project, tmp_path):
    def library(name, *options):
        command = ["cc", "-shared", "-nostdlib", "-x", "c", "/dev/null", "-x", "none", "-Wl,--no-as-needed", *options]
        subprocess.run([*command, f"-Wl,-soname,{name}", "-o", name], cwd=tmp_path, check=True)
        return (tmp_path / name).read_bytes()

    library("libgone.so.1")
    project.pypi("audio 1.0", files={"audio/_audio.so": library("_audio.so", "libgone.so.1")})
    project.pypi("jit 1.0", files={"jit/_jit.so": library("_jit.so", "-Wl,-z,execstack")})
    project.install('[dependencies]\naudio = "*"\njit = "*"\n')
    report = project.verify("--static")
    assert (report.code, report.with_status("failed")) == (1, ["libraries"])
    assert report.results["libraries"]["details"] == [
        "audio 1.0: audio/_audio.so links to libgone.so.1, which is not in the environment",
        "jit 1.0: jit/_jit.so asks for an executable stack, which glibc refuses from 2.41 on",
    ]


def test_a_proof_reads_the_binaries_of_the_mac_and_sees_a_second_openmp(project):
    runtime = mach_o(CPUS[OTHER_MAC], name="@rpath/libomp.dylib")
    project.conda("threads 1.0", on=OTHER_MAC, files={"lib/libomp.dylib": runtime})
    project.pypi("fast 1.0")
    project.pypi("fast 1.0", on="py3-none-macosx_11_0_universal2", files={"fast/.dylibs/libomp.dylib": runtime})
    text = f'[dependencies]\nfast = "*"\n[targets.{HOST_PLATFORM}]\n[targets.{OTHER_MAC}]\n'
    project.spec(f'{text}conda-dependencies.threads = "*"')
    outcome = project.solve("--prove")
    assert outcome.code == 1 and f"{OTHER_MAC} would not run" in outcome.err and "OpenMP" in outcome.err
    project.spec(text)
    assert project.solve("--prove").code == 0


def test_a_proof_and_a_diff_name_the_versions_that_another_target_lacks(project):
    project.pypi("fast 1.0")
    project.pypi("fast 2.0", on="py3-none-macosx_11_0_universal2")
    mac = f'[targets.{OTHER_MAC}]\ndependencies.fast = ">=2"\n'
    project.spec(f'[dependencies]\nfast = "*"\n[targets.{HOST_PLATFORM}]\n{mac}')
    assert f"{OTHER_MAC} has fast 2.0 (not 1.0)" in project.solve("--prove").err
    assert f"{OTHER_MAC} has fast 2.0 (not 1.0)" in project.run("diff", "env.toml", "env.toml").err
