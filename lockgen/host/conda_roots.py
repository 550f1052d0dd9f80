"""Finds where conda keeps its environments, without running it."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

import yaml

from lockgen.base.errors import InputError
from lockgen.base.files import read_text

_HOME_FOLDERS = ("miniforge3", "mambaforge")


def roots() -> list[Path]:
    """Return the base folders of this user's conda and mamba, the active one first."""
    programs = [os.environ.get("CONDA_EXE"), shutil.which("conda")]
    above_programs = [Path(program).resolve().parent.parent for program in programs if program]
    found = [folder for folder in above_programs if (folder / "conda-meta").is_dir()]
    found += [Path(os.environ[name]) for name in ("CONDA_ROOT", "MAMBA_ROOT_PREFIX") if os.environ.get(name)]
    found += [Path.home() / name for name in _HOME_FOLDERS if (Path.home() / name / "conda-meta").is_dir()]
    return [root.expanduser().resolve() for root in found]


def named_prefix(name: str) -> Path:
    """Return the environment that `conda activate NAME` finds, or else where `conda create -n NAME` would put it."""
    if name in ("base", "root"):
        raise InputError(f'"{name}" is conda\'s own environment, which lockgen leaves alone', hint="use another name")
    if not re.fullmatch(r"\w[\w.+-]*", name):
        raise InputError(f'"{name}" cannot name an environment', hint="for a path, use --prefix")
    folders = list(_environment_folders())
    existing = next((folder for folder in folders if (folder / name / "conda-meta").is_dir()), None)
    return (existing or next(filter(_is_writable, folders), folders[-1])) / name


def _environment_folders() -> Iterator[Path]:
    """Yield the folders that hold named environments, in the order in which conda searches them."""
    configured = []
    for variable in ("CONDA_ENVS_DIRS", "CONDA_ENVS_PATH"):
        configured += os.environ.get(variable, "").split(os.pathsep)
    bases = roots()[:1]
    files = [Path(os.environ["CONDARC"])] if os.environ.get("CONDARC") else []
    files += [Path.home() / location for location in (".condarc", ".conda/.condarc", ".config/conda/.condarc")]
    for file in [*files, *(base / ".condarc" for base in bases)]:
        with contextlib.suppress(InputError, yaml.YAMLError):
            settings = yaml.safe_load(read_text(file))
            if isinstance(settings, dict) and isinstance(settings.get("envs_dirs"), list):
                configured += map(str, settings["envs_dirs"])
    yield from (Path(os.path.expandvars(folder)).expanduser() for folder in configured if folder)
    yield from (base / "envs" for base in bases)
    # Every conda looks here, also one that is installed later.
    yield Path.home() / ".conda" / "envs"


def _is_writable(folder: Path) -> bool:
    folder = folder.absolute()
    return os.access(next(path for path in (folder, *folder.parents) if path.exists()), os.W_OK)


def looks_like_base(prefix: Path) -> bool:
    """Tell whether an environment has the folders that only a conda installation's base has."""
    return (prefix / "conda-meta").is_dir() and any((prefix / name).is_dir() for name in ("condabin", "pkgs", "envs"))
