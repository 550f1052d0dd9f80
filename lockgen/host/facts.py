"""Gathers everything that `doctor` wants to know about this machine, as plain values."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from lockgen.host.conda_roots import roots
from lockgen.host.nvidia import Gpu, cuda_libraries, driver_folders, probe_gpus
from lockgen.host.probe import Host, conda_platform, find_developer_tool, has_developer_tools, output_of, probe_host
from lockgen.host.resources import Processor, in_container, probe_processor, read_system_file, usable_memory
from lockgen.net.cache import cache_dir

_VARIABLES = ("CONDA_SUBDIR", "CUDA_VISIBLE_DEVICES", "JAX_PLATFORMS", "LD_LIBRARY_PATH", "PYTHONPATH")
# This has to run on any Python that a user may have, Python 2 too, and must not import the project's own platform.py.
_DESCRIBE_PYTHON = """
import sys; sys.path = list(filter(None, sys.path))
import platform; print(" ".join([platform.system(), platform.machine(), platform.python_version()]))
"""


@dataclass(frozen=True)
class Installation:
    """A Python or a conda. Its platform is None if that cannot be found out."""

    path: str
    platform: str | None = None
    version: str | None = None


@dataclass(frozen=True)
class MachineFacts:
    """What was found out about one machine. `doctor --json` prints these fields."""

    host: Host
    processor: Processor = field(default_factory=Processor)
    memory: int | None = None
    container: bool = False
    # This is the first on the PATH, which need not be the one that runs lockgen.
    python: Installation | None = None
    conda: Installation | None = None
    gpus: tuple[Gpu, ...] = ()
    gpu_error: str | None = None
    # The CUDA libraries in each folder of LD_LIBRARY_PATH.
    cuda_libraries: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    variables: Mapping[str, str] = field(default_factory=dict)
    project_folder: str = ""
    cache_folder: str = ""
    # The folders of LD_LIBRARY_PATH that hold the NVIDIA driver's own library.
    driver_folders: tuple[str, ...] = ()
    # Whether Apple's command line tools are installed, or None on other systems.
    developer_tools: bool | None = None
    git: str | None = None


def probe_machine(project_folder: Path) -> MachineFacts:
    """Gather the facts. This starts a few programs, so it is slower than `probe_host`."""
    host = probe_host()
    library_path = os.environ.get("LD_LIBRARY_PATH", "")
    gpus, gpu_error = probe_gpus()
    return MachineFacts(
        host=host,
        processor=probe_processor(host.platform),
        memory=usable_memory(),
        container=in_container(),
        python=_active_python(),
        conda=next(map(_describe_conda, roots()), None),
        gpus=gpus,
        gpu_error=gpu_error,
        cuda_libraries=cuda_libraries(library_path),
        variables={name: os.environ[name] for name in _VARIABLES if name in os.environ},
        project_folder=str(project_folder.resolve()),
        cache_folder=str(cache_dir()),
        driver_folders=driver_folders(library_path),
        developer_tools=has_developer_tools(),
        git=find_developer_tool("git"),
    )


def _active_python() -> Installation | None:
    path = find_developer_tool("python") or find_developer_tool("python3")
    if path is None:
        return None
    match output_of([path, "-E", "-S", "-c", _DESCRIBE_PYTHON]).split():
        case [system, machine, version]:
            return Installation(path, conda_platform(system, machine), version)
    return Installation(path)


def _describe_conda(root: Path) -> Installation:
    """Describe a conda from its base environment's records, because an Intel conda may not even start."""

    def field_of(package: str, key: str) -> str | None:
        for file in root.glob(f"conda-meta/{package}-[0-9]*.json"):
            try:
                return str(json.loads(read_system_file(file))[key])
            except (ValueError, KeyError, TypeError):
                continue
        return None

    return Installation(str(root), field_of("python", "subdir"), field_of("conda", "version"))
