"""Checks that this machine's software suits its processor and its C library, and that it can build packages."""

from __future__ import annotations

from collections.abc import Iterator

from lockgen.base.wording import Level, Note
from lockgen.host.facts import MachineFacts
from lockgen.lock.model import LockedTarget

_MINIFORGE = "install the arm64 Miniforge from https://github.com/conda-forge/miniforge and open a new terminal"
_NEED_AVX = ("jaxlib", "tensorflow", "tensorflow-cpu")
_GIB = 2**30
# This is a rule of thumb: enough for a few C++ compilers at once, beside the build tool.
_ENOUGH_MEMORY = 7 * _GIB


def architecture_findings(facts: MachineFacts, locked: LockedTarget | None) -> Iterator[Note]:
    """Yield a finding for each Python, conda or system that is made for another processor or C library."""
    host = facts.host
    if host.platform == "osx-arm64":
        yield from _intel_on_apple_silicon(facts)
    if facts.python and facts.python.platform is None:
        yield Note(
            "warning",
            f"{facts.python.path}, the first Python on the PATH, does not start",
            id="python-broken",
            fix="take its folder off the PATH, or install it again for this machine",
        )
    subdir = facts.variables.get("CONDA_SUBDIR")
    if subdir and subdir != host.platform:
        yield Note(
            "warning",
            f"CONDA_SUBDIR makes conda and mamba install {subdir} packages on this {host.platform} machine",
            id="conda-subdir",
            fix="run `unset CONDA_SUBDIR`, and remove it from your shell's start-up files",
        )
    if host.platform.endswith("-64"):
        yield from _missing_avx(facts, locked)
    if host.platform == "linux-aarch64" and facts.container:
        yield Note(
            "note",
            "this container is linux-aarch64, also on a Mac: macOS packages and a Mac's GPU are out of its reach",
            id="aarch64-container",
            fix="keep [targets.linux-aarch64] in the spec; there, jaxlib has wheels from 0.4.18",
        )
    # With a lock, this is one of the obstacles to installing it.
    if host.musl and locked is None:
        yield Note(
            "error",
            "this system has musl, and conda packages and manylinux wheels need glibc",
            id="musl",
            fix="use an image such as Debian's instead of Alpine",
        )


def _intel_on_apple_silicon(facts: MachineFacts) -> Iterator[Note]:
    if facts.host.rosetta:
        yield Note(
            "warning",
            "lockgen runs under Rosetta; it installs osx-arm64 all the same, but tools started here may not",
            id="rosetta",
            fix='untick "Open using Rosetta" in the terminal\'s Get Info; '
            f"if `arch` already prints arm64, {_MINIFORGE}",
        )
    if facts.conda and facts.conda.platform == "osx-64":
        yield Note(
            "warning",
            f"the conda in {facts.conda.path} is an Intel one, so every environment that it creates is too",
            id="intel-conda",
            fix=f"run `conda init --reverse --all`, then {_MINIFORGE}",
        )
    if facts.python and facts.python.platform == "osx-64":
        yield Note(
            "warning",
            f"{facts.python.path} runs as an Intel Python: it refuses arm64 wheels, and Intel's jaxlib needs AVX",
            id="intel-python",
            fix=f"use the environment's own Python, as in `lockgen run SPEC -- python`; or {_MINIFORGE}",
        )


def _missing_avx(facts: MachineFacts, locked: LockedTarget | None) -> Iterator[Note]:
    dependents = [name for name in _NEED_AVX if locked and locked.provider(name)]
    processor = facts.processor
    if processor.arm:
        yield Note(
            "error" if dependents and not processor.avx else "warning",
            "this x86-64 system is emulated on an Arm processor: it is slow, and often lacks the AVX that jaxlib needs",
            id="emulated-x86",
            fix="start the container with --platform linux/arm64, and unset DOCKER_DEFAULT_PLATFORM",
        )
    elif processor.avx is False:
        yield Note(
            "error" if dependents else "warning",
            f"this processor has no AVX, which published builds of {dependents[0] if dependents else 'jaxlib'} need",
            id="no-avx",
            fix="in a virtual machine, pass the host's CPU through (qemu: -cpu host); otherwise build it from source",
        )


def building_findings(facts: MachineFacts, locked: LockedTarget | None) -> Iterator[Note]:
    """Yield what may stop a build from source. It is a warning if the lock has such a build, and else a note."""
    kinds = {package.kind for package in locked.packages} if locked else set()
    level: Level = "warning" if "recipe" in kinds else "note"
    if facts.developer_tools is False:
        needs_them = "recipe" in kinds or ("git" in kinds and facts.git is None)
        yield Note(
            "warning" if needs_them else "note",
            "Apple's developer tools are not installed, so this Mac has no SDK for source builds"
            + ("" if facts.git else ", and no git"),
            id="no-developer-tools",
            fix="run `xcode-select --install`" + ("" if needs_them else "; ready-made packages install without them"),
        )
    if facts.memory is not None and facts.memory < _ENOUGH_MEMORY:
        more_memory = "add swap"
        if facts.container:
            more_memory = "raise the container's limit (Docker Desktop: Settings, Resources)"
        yield Note(
            level,
            f"with {facts.memory / _GIB:.1f} GiB of memory, a large source build such as jaxlib's may be killed",
            id="little-memory",
            fix=f"{more_memory}, or build with fewer jobs",
        )
    for folder, fix in (
        (facts.project_folder, "if a build fails, move the project to a path without one"),
        (facts.cache_folder, "set LOCKGEN_CACHE_DIR to a path without one"),
    ):
        if any(map(str.isspace, folder)):
            yield Note(level, f'"{folder}" has a space, which breaks many source builds', id="space-in-path", fix=fix)
