"""Is the software on this machine made for its processor and its C library?"""

from __future__ import annotations

from collections.abc import Iterator

from lockgen.base.wording import Note
from lockgen.host.facts import MachineFacts
from lockgen.lock.model import LockedTarget

_MINIFORGE = "install the arm64 Miniforge from https://github.com/conda-forge/miniforge and open a new terminal"
_NEED_AVX = ("jaxlib", "tensorflow", "tensorflow-cpu")


def architecture_findings(survey: MachineFacts, locked: LockedTarget | None) -> Iterator[Note]:
    host = survey.host
    if host.platform == "osx-arm64":
        yield from _intel_on_apple_silicon(survey)
    if survey.python and survey.python.platform is None:
        yield Note(
            "warning",
            f"{survey.python.path}, the first Python on the PATH, does not start",
            id="python-broken",
            fix="take its folder off the PATH, or install it again for this machine",
        )
    if (subdir := survey.variables.get("CONDA_SUBDIR")) and subdir != host.platform:
        yield Note(
            "warning",
            f"CONDA_SUBDIR makes conda and mamba install {subdir} packages on this {host.platform} machine",
            id="conda-subdir",
            fix="run `unset CONDA_SUBDIR`, and remove it from your shell's start-up files",
        )
    if host.platform.endswith("-64"):
        yield from _x86(survey, locked)
    if host.platform == "linux-aarch64" and survey.container:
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


def _intel_on_apple_silicon(survey: MachineFacts) -> Iterator[Note]:
    if survey.host.rosetta:
        yield Note(
            "warning",
            "lockgen runs under Rosetta; it installs osx-arm64 all the same, but tools started here may not",
            id="rosetta",
            fix='untick "Open using Rosetta" in the terminal\'s Get Info; '
            f"if `arch` already prints arm64, {_MINIFORGE}",
        )
    if survey.conda and survey.conda.platform == "osx-64":
        yield Note(
            "warning",
            f"the conda in {survey.conda.path} is an Intel one, so every environment that it creates is too",
            id="intel-conda",
            fix=f"run `conda init --reverse --all`, then {_MINIFORGE}",
        )
    if survey.python and survey.python.platform == "osx-64":
        yield Note(
            "warning",
            f"{survey.python.path} runs as an Intel Python: it refuses arm64 wheels, and Intel's jaxlib needs AVX",
            id="intel-python",
            fix=f"use the environment's own Python, as in `lockgen run SPEC -- python`; or {_MINIFORGE}",
        )


def _x86(survey: MachineFacts, locked: LockedTarget | None) -> Iterator[Note]:
    needing = [name for name in _NEED_AVX if locked and locked.provider(name)]
    processor = survey.processor
    if processor.arm:
        yield Note(
            "error" if needing and not processor.avx else "warning",
            "this x86-64 system is emulated on an Arm processor: it is slow, and often lacks the AVX that jaxlib needs",
            id="emulated-x86",
            fix="start the container with --platform linux/arm64, and unset DOCKER_DEFAULT_PLATFORM",
        )
    elif processor.avx is False:
        yield Note(
            "error" if needing else "warning",
            f"this processor has no AVX, which published builds of {needing[0] if needing else 'jaxlib'} need",
            id="no-avx",
            fix="in a virtual machine, pass the host's CPU through (qemu: -cpu host); otherwise build it from source",
        )
