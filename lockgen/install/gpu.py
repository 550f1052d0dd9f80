"""Notices when an environment will run on the CPU although the user has a GPU, and a target for it."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from lockgen.base.errors import CheckError, Problem
from lockgen.base.facts import is_kind
from lockgen.base.wording import Note, command_line
from lockgen.host.nvidia import probe_gpus
from lockgen.host.probe import Host
from lockgen.lock.model import Lock, LockedTarget
from lockgen.project.opened import OpenedLock
from lockgen.spec.targets import numbers

# With these values a user asks for the CPU, and Slurm hides the GPUs from a job that asked for none.
_HIDING_VALUES = {"CUDA_VISIBLE_DEVICES": ("", "-1", "NoDevFiles"), "JAX_PLATFORMS": ("cpu",)}
# These are the commands that submit a job to Slurm, PBS and LSF.
_SUBMIT_COMMANDS = ("sbatch", "qsub", "bsub")


def variables_hiding_gpu(variables: Mapping[str, str]) -> list[str]:
    """Return the names of the variables whose values keep programs off the GPU."""
    return [name for name, values in _HIDING_VALUES.items() if variables.get(name) in values]


def cuda_alternatives(lock: Lock, locked: LockedTarget) -> list[LockedTarget]:
    """If `locked` is for the CPU, return the lock's CUDA targets of the same platform, the oldest CUDA first."""
    if locked.target.cuda:
        return []
    found = [other for other in lock.targets if other.target.cuda and other.target.platform == locked.target.platform]
    return sorted(found, key=lambda other: numbers(other.target.cuda or "0"))


def unused_gpu_note(opened: OpenedLock, locked: LockedTarget, host: Host, prefix: Path | None = None) -> Note | None:
    """Warn if `locked` is a CPU target, the lock also has a CUDA target, and this machine has an NVIDIA driver.

    `prefix` is given only if the user chose it. On a cluster's login node with no driver, such a prefix gets a note.
    """
    alternatives = cuda_alternatives(opened.lock, locked)
    if not alternatives or locked.target.platform != host.platform:
        return None
    if variables_hiding_gpu({**os.environ, **locked.env}):
        return None
    driver = numbers(host.cuda) if host.cuda else ()
    runnable = [other for other in alternatives if numbers(other.target.cuda or "0") <= driver]
    cpu, gpu = locked.target, (runnable[-1] if runnable else alternatives[0]).target
    options = ["--target", gpu.name, *(["--prefix", str(prefix)] if prefix else [])]
    install = f"run `{command_line('install', opened.spec.path if opened.spec else opened.path, *options)}`"
    if host.cuda is None:
        if prefix is None or not any(map(shutil.which, _SUBMIT_COMMANDS)):
            return None
        text = f"this node has no NVIDIA driver, and the CPU target {cpu.name} will use no GPU on other nodes either"
        return Note("note", text, id="gpu-unused", fix=f"for jobs on GPU nodes, {install}")
    text = f"this machine has an NVIDIA driver, but the environment is the CPU target {cpu.name}"
    if runnable:
        text, fix = f"{text}, and not {gpu.name}", f"{install}; or, to use the CPU on purpose, pass --target {cpu.name}"
    else:
        text = f"{text}: {gpu.name} is for CUDA {gpu.cuda}, and the driver has only {host.cuda}"
        fix = (
            f'set cuda = "{host.cuda}" under [targets.{gpu.name}] and solve again, or update the driver; then {install}'
        )
    return Note("warning", text, id="gpu-unused", fix=fix)


def locked_cuda_major(locked: LockedTarget) -> int | None:
    """Return the CUDA of the locked packages, which may be older than the driver that the target names."""
    for package in locked.packages:
        is_runtime = is_kind(package.name, "cuda-toolkit")
        found = re.match(r"(\d+)", package.version) if is_runtime else re.match(r"jax.*cuda(\d\d)", package.file_name)
        if found:
            return int(found[1])
    return None


def require_usable_gpu(opened: OpenedLock, locked: LockedTarget, host: Host) -> None:
    """Refuse a CUDA target that this machine's driver or GPUs are known not to run, unless the GPU is hidden."""
    target = locked.target
    if not (target.promises_cuda and host.cuda) or variables_hiding_gpu({**os.environ, **locked.env}):
        return
    hidden = "to install it for another machine, or for the CPU, set CUDA_VISIBLE_DEVICES=-1"

    def refusal(cause: str, setting: str) -> CheckError:
        hint = f"set {setting} under [targets.{target.name}] in the spec, then run `lockgen solve` on it"
        return CheckError([Problem(f"{target.name} would not run on this machine's GPU", (cause,), (hint, hidden))])

    major = locked_cuda_major(locked)
    if major and numbers(host.cuda)[0] < major:
        raise refusal(f"its packages need CUDA {major}, and the driver has only {host.cuda}", f'cuda = "{host.cuda}"')
    from lockgen.project.rule_matches import conflicts_with_gpu

    faults = {}
    for capability in {gpu.compute_capability or "" for gpu in probe_gpus()[0]}:
        notes = conflicts_with_gpu(locked, capability, opened.spec) if capability else ()
        faults[capability] = next((note.text for note in notes if note.level == "error"), "")
    # With several kinds of GPU, the user may mean the one that works.
    if faults and all(faults.values()):
        oldest = min(faults, key=numbers)
        raise refusal(
            f"the GPU has compute capability {oldest}, and {faults[oldest]}", f'compute-capability = "{oldest}"'
        )
