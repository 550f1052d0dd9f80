"""Makes conda's libstdc++ the one that a Python process loads, whatever it imports first and however it is started.

A wheel takes libstdc++ from the system. If it is imported first, conda's libraries later get that older copy too, and
fail on a missing symbol. Python runs the lines of a .pth file before anything else, so one such line loads conda's.
"""

from __future__ import annotations

from pathlib import Path

from lockgen.base.files import write_atomically
from lockgen.lock.model import LockedTarget
from lockgen.prefix.claims import site_packages_of

# The files are read in the order of their names.
_NAME = "00-lockgen-libstdcxx.pth"
_TEXT = b"""# Written by lockgen, so that wheels and conda's packages share conda's libstdc++.
import ctypes, os, sys; paths = [top + "/lib/libstdc++.so.6" for top in (sys.prefix, sys.base_prefix)]; \
list(map(ctypes.CDLL, filter(os.path.exists, paths)))
"""


def preload_files(locked: LockedTarget) -> list[str]:
    """Return the path of the .pth file within the prefix, or nothing if the target needs none."""
    site = site_packages_of(locked)
    has_own_copy = locked.conda_package("libstdcxx") or locked.conda_package("libstdcxx-ng")
    is_needed = site and has_own_copy and any(package.is_compiled_wheel for package in locked.packages)
    return [f"{site}/{_NAME}"] if is_needed else []


def earlier_preload_files(prefix: Path) -> list[str]:
    """List the files that earlier installs wrote, so that an install can delete them first."""
    return [str(path.relative_to(prefix)) for path in prefix.glob(f"lib/python*/site-packages/{_NAME}")]


def write_preload_files(prefix: Path, locked: LockedTarget) -> None:
    """Write the .pth file if the target needs it."""
    write_atomically({prefix / path: _TEXT for path in preload_files(locked)}, durable=False)
