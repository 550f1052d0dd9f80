"""Reads setup.py, setup.cfg and a script's inline metadata (PEP 723) into a draft. None of their code runs."""

from __future__ import annotations

import re
from pathlib import Path

from lockgen.base.errors import InputError
from lockgen.base.toml import Document
from lockgen.declared.metadata import python_bound
from lockgen.edit.entry import PYPI
from lockgen.edit.importers.draft import Dependency, Draft, group_name
from lockgen.edit.importers.packages import add_dependency, read_pip
from lockgen.edit.importers.requirements import PipReader
from lockgen.sources.direct.tree import read_folder

SETUP_FILES = ("setup.py", "setup.cfg")
_SCRIPT_BLOCK = re.compile(r"^# /// script[ \t]*\n((?:#(?: .*)?\n)*?)# ///[ \t]*$", re.MULTILINE)


def read_setup_files(draft: Draft, folder: Path, main: str) -> None:
    """Add what a folder's setup.cfg and setup.py declare: requirements to the group `main`, and extras as groups."""
    setup = read_folder(folder).setup
    if setup.fault:
        raise InputError(setup.fault)
    draft.set_name(setup.name)
    if setup.python and (bound := python_bound(setup.python.text)):
        draft.python.append((bound, setup.python.origin))
    elif setup.python and setup.python.text.strip():
        draft.warn(setup.python.origin, f"python_requires is left out, as {setup.python.text} is not a version range")
    for text, origin, extra in setup.requirements:
        with draft.reading(origin):
            entry = read_pip(draft, text, origin)
            add_dependency(draft, Dependency(PYPI, entry, origin, group_name(extra) if extra else main))
    for name, origin, extra in setup.requirement_files:
        with draft.reading(origin):
            PipReader(draft, group_name(extra) if extra else main).include(name, origin, PYPI)
    if "install_requires" in setup.computed:
        hint = (
            f'to let it run, write allow-build = ["{setup.name or "NAME"}"] in a spec that has this folder as a path '
            "entry; or import the requirements file that it reads"
        )
        origin = setup.computed["install_requires"]
        draft.fail(origin, "the requirements are computed, so only running this file would give them", hint)
    elif setup.computed:
        draft.not_carried(setup.computed["extras_require"], "extras_require", "only running this file would give it")


def script_metadata(path: Path, text: str) -> Document | None:
    """Return the TOML in a script's `# /// script` block, with the script's line numbers, if it has such a block."""
    block = _SCRIPT_BLOCK.search(text)
    if block is None:
        return None
    lines_before = text.count("\n", 0, block.start(1))
    return Document(path, "\n" * lines_before + re.sub(r"(?m)^# ?", "", block[1]))
