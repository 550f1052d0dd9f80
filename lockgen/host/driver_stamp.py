"""Notices that NVIDIA's driver has changed, without importing the code that probes it."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path


def driver_stamp() -> str:
    """Return a text that differs between NVIDIA drivers, and is empty where there is no sign of one.

    It loads and starts nothing, so `run` can afford to ask.
    """
    signs = [device for device in ("/dev/nvidiactl", "/dev/dxg") if os.access(device, os.F_OK)]
    for folder in os.get_exec_path():
        with contextlib.suppress(OSError):
            signs.append(str(Path(folder, "nvidia-smi").stat().st_mtime_ns))
    with contextlib.suppress(OSError):
        signs.append(Path("/sys/module/nvidia/version").read_text("utf-8"))
    return " ".join(signs)
