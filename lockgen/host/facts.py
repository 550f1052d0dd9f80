"""Everything that doctor wants to know about this machine, as plain values."""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from lockgen.host.conda_roots import roots
from lockgen.host.nvidia import Gpu, cuda_libraries, probe_gpus
from lockgen.host.probe import Host, conda_platform, output_of, probe_host
from lockgen.host.resources import Processor, in_container, probe_processor, read_system_file, usable_memory
from lockgen.net.cache import cache_dir

_VARIABLES = ("CONDA_SUBDIR", "CUDA_VISIBLE_DEVICES", "JAX_PLATFORMS", "PYTHONPATH")
# It has to run on any Python that a user may have, Python 2 too.
_DESCRIBE = "import platform as p; print(' '.join([p.system(), p.machine(), p.python_version()]))"


@dataclass(frozen=True)
class Installation:
    """A Python or a conda. Its platform is None if that cannot be found out."""

    path: str
    platform: str | None = None
    version: str | None = None


@dataclass(frozen=True)
class MachineFacts:
    host: Host
    processor: Processor = field(default_factory=Processor)
    memory: int | None = None
    container: bool = False
    # The first on the PATH, which need not be the one that runs lockgen.
    python: Installation | None = None
    conda: Installation | None = None
    gpus: tuple[Gpu, ...] = ()
    gpu_error: str | None = None
    # By folder of LD_LIBRARY_PATH.
    cuda_libraries: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    variables: Mapping[str, str] = field(default_factory=dict)
    project_folder: str = ""
    cache_folder: str = ""


def probe_machine(project_folder: Path) -> MachineFacts:
    host = probe_host()
    gpus, gpu_error = probe_gpus()
    return MachineFacts(
        host=host,
        processor=probe_processor(host.platform),
        memory=usable_memory(),
        container=in_container(),
        python=_active_python(),
        conda=next(map(_conda, roots()), None),
        gpus=gpus,
        gpu_error=gpu_error,
        cuda_libraries=cuda_libraries(os.environ.get("LD_LIBRARY_PATH", "")),
        variables={name: os.environ[name] for name in _VARIABLES if name in os.environ},
        project_folder=str(project_folder.resolve()),
        cache_folder=str(cache_dir()),
    )


def _active_python() -> Installation | None:
    path = shutil.which("python") or shutil.which("python3")
    if path is None:
        return None
    # In the project's folder, a platform.py of the user's must not be imported.
    said = output_of([path, "-E", "-S", "-c", f"import sys; sys.path = list(filter(None, sys.path)); {_DESCRIBE}"])
    match said.split():
        case [system, machine, version]:
            return Installation(path, conda_platform(system, machine), version)
    return Installation(path)


def _conda(root: Path) -> Installation:
    """Read from the base environment's records, because an Intel conda may not even start."""

    def field_of(package: str, key: str) -> str | None:
        for file in root.glob(f"conda-meta/{package}-[0-9]*.json"):
            try:
                return str(json.loads(read_system_file(file))[key])
            except (ValueError, KeyError, TypeError):
                continue
        return None

    return Installation(str(root), field_of("python", "subdir"), field_of("conda", "version"))
