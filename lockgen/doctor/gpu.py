"""Will the lock's CUDA run on this machine's GPU?"""

from __future__ import annotations

import re
from collections.abc import Iterator

from lockgen.base.wording import Note, listed
from lockgen.host.facts import MachineFacts
from lockgen.host.nvidia import WHEEL_OF_LIBRARY
from lockgen.lock.model import LockedTarget
from lockgen.spec.targets import numbers

# By CUDA's major version, from JAX's installation guide.
_OLDEST_DRIVER = {12: "525", 13: "580"}
_OLDEST_CAPABILITY = {12: "5.2", 13: "7.5"}


def gpu_findings(survey: MachineFacts, locked: LockedTarget | None) -> Iterator[Note]:
    if survey.gpu_error:
        yield Note(
            "warning",
            f"nvidia-smi finds no GPU: {survey.gpu_error}",
            id="driver-broken",
            fix="after a driver update, reboot; in a cluster, ask for a GPU node",
        )
    if locked and locked.target.cuda:
        yield from _driver(survey, locked, locked.target.cuda)
        yield from _capability(survey, locked)
        yield from _hidden(survey, locked)
    elif locked and survey.host.cuda and locked.provider("jaxlib"):
        yield Note(
            "note",
            f"this machine has an NVIDIA driver, but {locked.target.name} is locked for the CPU",
            id="gpu-unused",
            fix=_relock(locked, survey.host.cuda),
        )
    yield from _shadowing(survey, locked)


def _relock(locked: LockedTarget, value: str, key: str = "cuda") -> str:
    return f'set {key} = "{value}" under [targets.{locked.target.name}] in the spec, then run `lockgen solve` on it'


def _locked_major(locked: LockedTarget) -> int | None:
    """The CUDA of the locked packages, which may be older than the driver that the target names."""
    for package in locked.packages:
        is_runtime = re.fullmatch(r"nvidia-cuda-runtime(-cu\d+)?|cuda-version|cudatoolkit", package.name)
        found = re.match(r"(\d+)", package.version) if is_runtime else None
        if found := found or re.match(r"jax.*cuda(\d\d)", package.file_name):
            return int(found[1])
    return None


def _driver(survey: MachineFacts, locked: LockedTarget, wanted: str) -> Iterator[Note]:
    name, actual = locked.target.name, survey.host.cuda
    if actual is None:
        fix = "start the container with --gpus all" if survey.container else "install NVIDIA's driver"
        yield Note(
            "warning" if locked.target.promises_cuda else "note",
            f"{name} is for CUDA {wanted}, and there is no NVIDIA driver here: it installs, but uses no GPU",
            id="no-driver",
            fix=f"{fix}; on a login node or in an image build, verify with --skip-gpu",
        )
    elif numbers(actual) < numbers(wanted):
        major = _locked_major(locked) or numbers(wanted)[0]
        # Within one major version, CUDA runs on an older driver with some features missing.
        fails = numbers(actual)[0] < major
        oldest = f" to {_OLDEST_DRIVER[major]} or newer" if fails and major in _OLDEST_DRIVER else ""
        yield Note(
            "error" if fails else "warning",
            f"{name} is locked for a driver with CUDA {wanted}, and this one has {actual}",
            id="driver-too-old",
            fix=f"update the driver{oldest}; or {_relock(locked, actual)}",
        )


def _capability(survey: MachineFacts, locked: LockedTarget) -> Iterator[Note]:
    major, name = _locked_major(locked) or 0, locked.target.name
    floors = {f"CUDA {major}": _OLDEST_CAPABILITY.get(major)}
    for package in locked.packages:
        if re.fullmatch(r"(nvidia-|lib)?cudnn(-cu\d+)?", package.name) and re.match(
            r"9\.(1[1-9]|[2-9]\d)|[1-9]\d", package.version
        ):
            floors[f"cuDNN {package.version}"] = "7.5"
    floors[f"the spec's {name}"] = locked.target.compute_capability
    for gpu in dict.fromkeys(survey.gpus):
        actual = gpu.compute_capability
        unmet = [(who, floor) for who, floor in floors.items() if actual and floor and numbers(actual) < numbers(floor)]
        for who, floor in unmet[:1]:
            yield Note(
                "warning" if who.endswith(name) else "error",
                f"{gpu.name} has compute capability {actual}, and {who} needs {floor}",
                id="gpu-too-old",
                fix=_relock(locked, actual or "", "compute-capability"),
            )


def _hidden(survey: MachineFacts, locked: LockedTarget) -> Iterator[Note]:
    variables = {**survey.variables, **locked.env}
    for name, hiding in (("CUDA_VISIBLE_DEVICES", ("", "-1")), ("JAX_PLATFORMS", ("cpu",))):
        if variables.get(name) in hiding:
            yield Note("warning", f'{name}="{variables[name]}" hides the GPU', id="gpu-hidden", fix=f"unset {name}")


def _shadowing(survey: MachineFacts, locked: LockedTarget | None) -> Iterator[Note]:
    """The loader searches LD_LIBRARY_PATH before a wheel's own folders, and takes any file of the same soname."""
    if locked and "LD_LIBRARY_PATH" in locked.env:
        return
    wheels = {
        (re.sub(r"-cu\d+$", "", package.name), package.version.partition(".")[0])
        for package in (locked.packages if locked else ())
        if package.manager == "pip"
    }

    def shadows(soname: str) -> bool:
        library, _, major = soname.partition(".so.")
        return locked is None or (WHEEL_OF_LIBRARY[library], major) in wheels

    for folder, sonames in survey.cuda_libraries.items():
        if found := list(filter(shadows, sonames)):
            yield Note(
                "warning" if locked else "note",
                f"{folder} is on LD_LIBRARY_PATH, so its {listed(found)} would load instead of the wheels' own",
                id="cuda-shadowed",
                fix="take it off LD_LIBRARY_PATH (`module unload cuda`), "
                'or set LD_LIBRARY_PATH = "" in the spec\'s [env]',
            )
