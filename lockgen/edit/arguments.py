"""The packages named on a command line, as entries."""

from __future__ import annotations

from pathlib import Path

from lockgen.base.errors import InputError
from lockgen.base.wording import listed
from lockgen.edit import credentials
from lockgen.edit.conda_line import conda_entry
from lockgen.edit.entry import Entry
from lockgen.edit.pip_line import pip_entry


def entry_from_argument(text: str, spec_folder: Path, *, conda: bool = False, editable: bool = False) -> Entry:
    clean = credentials.scrubbed(text)
    if clean != text:
        raise InputError(f"{clean}: the URL holds a credential, which would be committed", hint=credentials.ADVICE)
    try:
        if conda:
            entry, lost = conda_entry(text)
            if lost:
                raise ValueError(f'"{text}": a spec has no key for {listed(lost)}')
        elif "::" in text.partition("/")[0]:
            raise InputError(f'"{text}" names a conda channel', hint="add it with --conda")
        else:
            entry = pip_entry(text, Path(), spec_folder, editable=editable)
    except ValueError as error:
        raise InputError(str(error)) from error
    if editable and not entry.fields.get("editable"):
        raise InputError(f'"{text}" is not a folder, and only a folder can be editable')
    if entry.name == "python":
        raise InputError("Python is not a dependency here", hint='it is the python key of a spec: python = "3.12"')
    return entry
