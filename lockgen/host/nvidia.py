"""Finds NVIDIA's GPUs, their driver, and the CUDA libraries on the library path."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass

from lockgen.base.facts import facts


@dataclass(frozen=True)
class Gpu:
    """One GPU as nvidia-smi lists it. An old driver does not give the compute capability."""

    name: str
    driver: str
    compute_capability: str | None = None


def probe_gpus() -> tuple[tuple[Gpu, ...], str | None]:
    """Return the GPUs and None; or, if nvidia-smi is there and lists none, no GPUs and what it says instead."""
    from lockgen.host.probe import output_of

    printed = ""
    # Old drivers do not know compute_cap.
    for fields in ("name,driver_version,compute_cap", "name,driver_version"):
        printed = output_of(["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader"]).strip()
        gpus = gpus_in(printed)
        if gpus:
            return gpus, None
    return (), printed.partition("\n")[0] or None


def oldest_capability(gpus: Iterable[Gpu]) -> str | None:
    """Return the lowest compute capability among the GPUs, or None if none is known."""
    return min((gpu.compute_capability for gpu in gpus if gpu.compute_capability), key=float, default=None)


def gpus_in(listing: str) -> tuple[Gpu, ...]:
    """Parse nvidia-smi's lines of name, driver version and compute capability."""
    rows = re.findall(r"^(.+?), (\d+(?:\.\d+)+)(?:, (?:(\d+\.\d+)|.*))?$", listing, re.MULTILINE)
    return tuple(Gpu(name, driver, capability or None) for name, driver, capability in rows)


def cuda_libraries(library_path: str) -> dict[str, tuple[str, ...]]:
    """Return the sonames of the CUDA libraries, such as libcudnn.so.9, in each folder of the path that has any."""
    found = {}
    for folder in library_path.split(os.pathsep):
        sonames = [soname for soname in _sonames_in(folder) if soname.partition(".")[0] in facts("wheel-of-library")]
        if sonames:
            found[folder] = tuple(sonames)
    return found


def driver_folders(library_path: str) -> tuple[str, ...]:
    """Return the folders of the path that have the driver's libraries, as under Apptainer's --nv and on GKE."""
    driver = {"libcuda.so.1", "libnvidia-ml.so.1"}
    return tuple(folder for folder in library_path.split(os.pathsep) if driver.intersection(_sonames_in(folder)))


def _sonames_in(folder: str) -> list[str]:
    try:
        matches = [re.match(r"[\w-]+\.so\.\d+", name) for name in os.listdir(folder)]  # noqa: PTH208
    except OSError:
        return []
    return sorted({match[0] for match in matches if match})
