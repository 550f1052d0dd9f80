"""This module finds the spec when a command is given no path. It imports little, because every `run` loads it."""

from __future__ import annotations

import contextlib
import os
import re
import stat
from pathlib import Path

from lockgen.base.errors import InputError, Problem
from lockgen.base.files import read_text

LOCK_SUFFIX = ".conda-lock.yml"
PYPROJECT = "pyproject.toml"
DEFAULT_ENVIRONMENT = "default"

_TOOL_TABLE = re.compile(r"""^[ \t]*\[*[ \t]*["']?tool["']?[ \t]*\.[ \t]*["']?lockgen["']?[ \t]*[].=]""", re.MULTILINE)
_TABLE_HEADER = re.compile(r"""^[ \t]*\[+[\w"' .-]+\]+[ \t]*(?:#|$)""", re.MULTILINE)
_SPEC_KEY = re.compile(r"""^[ \t]*["']?(python|extends)["']?[ \t]*=(?:[ \t]*["'\[]|[ \t]+\d)""", re.MULTILINE)


def find_spec() -> Path:
    """Return the spec in the current folder, or in the nearest folder above it that has a spec.

    LOCKGEN_SPEC names the file to look for. Otherwise environment.toml comes first, and then pyproject.toml.
    """
    here = Path.cwd()
    chosen = os.environ.get("LOCKGEN_SPEC")
    for folder in (here, *here.parents):
        # Anyone can leave a file in a shared folder such as /tmp, so the search stops below it.
        if folder != here and folder.stat().st_mode & stat.S_ISVTX:
            break
        relative = Path(os.path.relpath(folder))
        if chosen and (relative / chosen).is_file():
            return relative / chosen
        for name in () if chosen else ("environment.toml", PYPROJECT):
            if is_spec(relative / name):
                return relative / name
        specs = _specs_in(relative)
        if len(specs) == 1 and not chosen:
            return specs[0]
        if specs:
            cause = f"LOCKGEN_SPEC is {chosen}, which does not exist" if chosen else "there are several specs here"
            raise InputError(
                [Problem(cause, tuple(map(str, specs)), ("name one of these, or set LOCKGEN_SPEC to it",))]
            )
        if (folder / ".git").exists():
            break
    also = f", and LOCKGEN_SPEC is {chosen}, which does not exist" if chosen else ""
    raise InputError(
        f"there is no spec in this folder or above it{also}",
        hint="name one, or make one with `lockgen init` or `lockgen import`",
    )


def is_spec(path: Path) -> bool:
    """Return whether a file sets `python` or `extends` above its first table, or is a pyproject.toml for lockgen.

    The file is not parsed, because a spec with a syntax error must still be found so that the error can be reported.
    """
    with contextlib.suppress(InputError):
        if path.name == PYPROJECT:
            return bool(_TOOL_TABLE.search(read_text(path)))
        top_level = _TABLE_HEADER.split(read_text(path), maxsplit=1)[0]
        return bool(_SPEC_KEY.search(top_level))
    return False


def _specs_in(folder: Path) -> list[Path]:
    """Return the specs in a folder, leaving out any that another spec there extends."""
    specs = [path for path in sorted(folder.glob("*.toml")) if path.is_file() and is_spec(path)]
    if len(specs) < 2:
        return specs
    bases = set()
    for path in specs:
        bases.update(_bases_of(path))
    return [path for path in specs if path.resolve() not in bases] or specs


def _bases_of(path: Path) -> list[Path]:
    from lockgen.base.toml import Document

    with contextlib.suppress(InputError, ValueError, OSError):
        root = Document(path).root
        items = (root["tool"]["lockgen"] if path.name == PYPROJECT else root)["extends"].one_or_more()
        return [(path.parent / (item.text() or "")).resolve() for item in items]
    return []


def names_a_spec(word: str) -> bool:
    """Return whether a command's first word is a path and not a package or a program. A missing .toml file counts."""
    return word.endswith(".toml") or os.path.isfile(word)  # noqa: PTH113


def lock_path_of(spec_path: Path, environment: str = DEFAULT_ENVIRONMENT) -> Path:
    """Return the path of the lock of one environment of the spec at this path. A target's own file has a dot there."""
    own = "" if environment == DEFAULT_ENVIRONMENT else f"@{environment}"
    return spec_path.with_name(f"{spec_path.stem}{own}{LOCK_SUFFIX}")
