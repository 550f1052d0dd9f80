"""Checks that the lock's CUDA will run on this machine's driver and GPUs."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from lockgen.base import facts as package_facts
from lockgen.base.wording import Note, listed
from lockgen.host.facts import MachineFacts
from lockgen.install.gpu import cuda_alternatives, locked_cuda_major, variables_hiding_gpu
from lockgen.lock.model import LockedTarget
from lockgen.project.opened import OpenedLock
from lockgen.project.rule_matches import conflicts_with_gpu
from lockgen.spec.model import Spec
from lockgen.spec.targets import numbers

# The keys are CUDA's major versions, and the figures come from JAX's installation guide.
_OLDEST_DRIVER = {12: "525", 13: "580"}


def gpu_findings(facts: MachineFacts, opened: OpenedLock | None, locked: LockedTarget | None) -> Iterator[Note]:
    """Yield what may keep the target off the GPU. With no target, only the machine's own faults are found."""
    if facts.gpu_error:
        yield Note(
            "warning",
            f"nvidia-smi finds no GPU: {facts.gpu_error}",
            id="driver-broken",
            fix="after a driver update, reboot; in a cluster, ask for a GPU node",
        )
    if opened and locked:
        yield from _target_findings(facts, opened, locked)
    yield from _shadowing_findings(facts, locked)


def _target_findings(facts: MachineFacts, opened: OpenedLock, locked: LockedTarget) -> Iterator[Note]:
    if locked.target.cuda:
        yield from _driver_findings(facts, locked, locked.target.cuda)
        yield from _capability_findings(facts, locked, opened.spec)
        yield from _hidden_gpu_findings(facts, locked)
    elif facts.host.cuda and locked.provider("jaxlib") and not cuda_alternatives(opened.lock, locked):
        yield Note(
            "note",
            f"this machine has an NVIDIA driver, but {locked.target.name} is locked for the CPU",
            id="gpu-unused",
            fix=_relock_with(locked, facts.host.cuda),
        )


def _relock_with(locked: LockedTarget, value: str, key: str = "cuda") -> str:
    return f'set {key} = "{value}" under [targets.{locked.target.name}] in the spec, then run `lockgen solve` on it'


def _driver_findings(facts: MachineFacts, locked: LockedTarget, wanted: str) -> Iterator[Note]:
    name, actual = locked.target.name, facts.host.cuda
    if actual is None:
        fix = "start the container with --gpus all (Apptainer: --nv)" if facts.container else "install NVIDIA's driver"
        yield Note(
            "warning" if locked.target.promises_cuda else "note",
            f"{name} is for CUDA {wanted}, and there is no NVIDIA driver here: it installs, but uses no GPU",
            id="no-driver",
            fix=f"{fix}; on a login node or in an image build, verify with --skip-gpu",
        )
    elif numbers(actual) < numbers(wanted):
        major = locked_cuda_major(locked) or numbers(wanted)[0]
        # Within one major version, CUDA runs on an older driver with some features missing.
        fails = numbers(actual)[0] < major
        oldest = f" to {_OLDEST_DRIVER[major]} or newer" if fails and major in _OLDEST_DRIVER else ""
        yield Note(
            "error" if fails else "warning",
            f"{name} is locked for a driver with CUDA {wanted}, and this one has {actual}",
            id="driver-too-old",
            fix=f"update the driver{oldest}; or {_relock_with(locked, actual)}",
        )


def _capability_findings(facts: MachineFacts, locked: LockedTarget, spec: Spec | None) -> Iterator[Note]:
    """Yield at most one finding for each kind of GPU that is too old or too new for the locked builds."""
    promised = locked.target.compute_capability
    for gpu in dict.fromkeys(facts.gpus):
        actual = gpu.compute_capability
        if actual is None:
            continue
        conflicts = sorted(conflicts_with_gpu(locked, actual, spec), key=lambda note: note.level != "error")
        if promised and numbers(actual) < numbers(promised):
            conflicts.append(Note("warning", f"the spec's {locked.target.name} needs {promised}", id="gpu-too-old"))
        if conflicts:
            yield replace(
                conflicts[0],
                text=f"{gpu.name} has compute capability {actual}, and {conflicts[0].text}",
                fix=_relock_with(locked, actual, "compute-capability"),
            )


def _hidden_gpu_findings(facts: MachineFacts, locked: LockedTarget) -> Iterator[Note]:
    variables = {**facts.variables, **locked.env}
    for name in variables_hiding_gpu(variables):
        yield Note("warning", f'{name}="{variables[name]}" hides the GPU', id="gpu-hidden", fix=f"unset {name}")


def _shadowing_findings(facts: MachineFacts, locked: LockedTarget | None) -> Iterator[Note]:
    """Yield a finding for each folder of LD_LIBRARY_PATH whose CUDA libraries would load instead of the wheels'.

    The loader searches that path before a wheel's own folders, and takes any file of the same soname.
    """
    if locked and "LD_LIBRARY_PATH" in locked.env:
        return
    wheels = set()
    for package in locked.packages if locked else ():
        if package.manager == "pip":
            wheels.add((re.sub(r"-cu\d+$", "", package.name), package.version.partition(".")[0]))

    def shadows_a_wheel(soname: str) -> bool:
        library, _, major = soname.partition(".so.")
        return locked is None or (package_facts.facts("wheel-of-library")[library], major) in wheels

    for folder, sonames in facts.cuda_libraries.items():
        shadowing = list(filter(shadows_a_wheel, sonames))
        if shadowing:
            yield Note(
                "warning" if locked else "note",
                f"{folder} is on LD_LIBRARY_PATH, so its {listed(shadowing)} would load instead of the wheels' own",
                id="cuda-shadowed",
                fix=_shadowing_fix(facts, folder),
            )


def _shadowing_fix(facts: MachineFacts, folder: str) -> str:
    """Word a fix that does not take the driver off the path, where Apptainer's --nv and GKE put it."""
    if folder in facts.driver_folders:
        return (
            "it also holds the driver, so do not just remove it: link its libcuda.so* and libnvidia-*.so* into a "
            "folder of their own, and put that folder on LD_LIBRARY_PATH instead"
        )
    fix = "take it off LD_LIBRARY_PATH (`module unload cuda`)"
    if facts.driver_folders:
        return f"{fix}, but keep {listed(facts.driver_folders)} on it, for the driver"
    # The spec also applies on other machines, where this path may be the way to the driver.
    return f"{fix}; do not empty the whole path in the spec's [env], since containers find the driver through it"
