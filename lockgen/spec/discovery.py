"""Finding the spec when a command is given no path. It loads little, since `run` waits for it."""

from __future__ import annotations

import contextlib
import os
import re
import stat
from pathlib import Path

from lockgen.base.errors import InputError, Problem
from lockgen.base.files import read_text

_TABLE = re.compile(r"""^[ \t]*\[+[\w"' .-]+\]+[ \t]*(?:#|$)""", re.MULTILINE)
_OWN_KEY = re.compile(r"""^[ \t]*["']?(python|extends)["']?[ \t]*=(?:[ \t]*["'\[]|[ \t]+\d)""", re.MULTILINE)


def find_spec() -> Path:
    """The one spec in the current folder, or in the nearest above it that has any."""
    here = Path.cwd()
    chosen = os.environ.get("LOCKGEN_SPEC")
    for folder in (here, *here.parents):
        # Anyone can leave a file in a folder such as /tmp.
        if folder != here and folder.stat().st_mode & stat.S_ISVTX:
            break
        relative = Path(os.path.relpath(folder))
        specs = _specs_in(relative)
        if len(specs) == 1:
            return specs[0]
        if chosen and (relative / chosen).is_file():
            return relative / chosen
        if relative / "environment.toml" in specs and not chosen:
            return relative / "environment.toml"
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
    """By its look, not by parsing it: a spec with a mistake in it has to be found, and then reported."""
    with contextlib.suppress(InputError):
        return bool(_OWN_KEY.search(_TABLE.split(read_text(path), maxsplit=1)[0]))
    return False


def _specs_in(folder: Path) -> list[Path]:
    specs = [path for path in sorted(folder.glob("*.toml")) if path.is_file() and is_spec(path)]
    if len(specs) < 2:
        return specs
    bases = {base for path in specs for base in _bases_of(path)}
    return [path for path in specs if path.resolve() not in bases] or specs


def _bases_of(path: Path) -> list[Path]:
    from lockgen.base.toml import Document

    with contextlib.suppress(InputError, ValueError, OSError):
        return [(path.parent / (item.text() or "")).resolve() for item in Document(path).root["extends"].one_or_more()]
    return []


def names_a_spec(word: str) -> bool:
    """Can a command's first word be a path, and not a package or a program? A missing .toml file is one too."""
    return word.endswith(".toml") or os.path.isfile(word)  # noqa: PTH113
