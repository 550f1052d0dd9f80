"""Checks that programs and libraries are for the target's processor and system."""

from __future__ import annotations

import re

from lockgen.targets import Target, numbers
from lockgen.verify.headers import DamagedBinary, read_slices
from lockgen.verify.inventory import Inventory
from lockgen.verify.result import Result, judged
from lockgen.wording import listed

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
            if own := next((each for each in slices if each.platform == target.platform), None):
                fitting += 1
                if floor and own.floor and own.floor > numbers(floor):
                    demands.append((own.floor, path))
            elif slices and _meant_for_elsewhere(path, target):
                elsewhere.append(path)
            elif slices:
                wrong.append(f"{path} is for {listed(each.platform for each in slices)}")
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
    return judged("binaries", f"{fitting} for {target.platform}", faults, doubts, hint=hint)


def _meant_for_elsewhere(path: str, target: Target) -> bool:
    own = (target.platform.partition("-")[0], "arm" if target.machine in ("aarch64", "arm64") else "intel")
    name = _ABI_TAG.sub("", path).lower()
    # A shared library in the other system's format, such as a .dylib on Linux, is never loaded.
    if target.system == "Linux" and name.endswith(".dylib") and not name.startswith("lib/lib"):
        return True
    return any(re.search(words, name) for kind, words in _WORDS.items() if kind not in own)
