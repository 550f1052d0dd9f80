"""NVIDIA's GPUs, and CUDA libraries on the library path."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass

from lockgen.host.probe import output_of

# The libraries that NVIDIA also ships as wheels, with each wheel's name before any -cuNN.
WHEEL_OF_LIBRARY = {
    "libcublas": "nvidia-cublas",
    "libcudart": "nvidia-cuda-runtime",
    "libcudnn": "nvidia-cudnn",
    "libcufft": "nvidia-cufft",
    "libcupti": "nvidia-cuda-cupti",
    "libcusolver": "nvidia-cusolver",
    "libcusparse": "nvidia-cusparse",
    "libnccl": "nvidia-nccl",
    "libnvJitLink": "nvidia-nvjitlink",
    "libnvrtc": "nvidia-cuda-nvrtc",
}


@dataclass(frozen=True)
class Gpu:
    name: str
    driver: str
    compute_capability: str | None = None


def probe_gpus() -> tuple[tuple[Gpu, ...], str | None]:
    """The GPUs; or, when nvidia-smi is there and lists none, what it says instead."""
    said = ""
    # Old drivers do not know compute_cap.
    for fields in ("name,driver_version,compute_cap", "name,driver_version"):
        said = output_of(["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader"]).strip()
        if gpus := gpus_in(said):
            return gpus, None
    return (), said.partition("\n")[0] or None


def oldest_capability(gpus: Iterable[Gpu]) -> str | None:
    return min((gpu.compute_capability for gpu in gpus if gpu.compute_capability), key=float, default=None)


def gpus_in(listing: str) -> tuple[Gpu, ...]:
    rows = re.findall(r"^(.+?), (\d+(?:\.\d+)+)(?:, (?:(\d+\.\d+)|.*))?$", listing, re.MULTILINE)
    return tuple(Gpu(name, driver, capability or None) for name, driver, capability in rows)


def cuda_libraries(library_path: str) -> dict[str, tuple[str, ...]]:
    """For each folder of the path that has any, its CUDA libraries by soname, such as libcudnn.so.9."""
    found = {}
    for folder in filter(None, library_path.split(os.pathsep)):
        try:
            matches = [re.match(r"(\w+)\.so\.\d+", name) for name in os.listdir(folder)]  # noqa: PTH208
        except OSError:
            continue
        if sonames := {match[0] for match in matches if match and match[1] in WHEEL_OF_LIBRARY}:
            found[folder] = tuple(sorted(sonames))
    return found
