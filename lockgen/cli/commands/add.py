"""Add packages to a spec, or change their bounds, and update the lock."""

from __future__ import annotations

import argparse
from pathlib import Path

from lockgen.base.errors import InputError
from lockgen.cli import editing


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("spec", metavar="SPEC", type=Path, help="the spec, a TOML file")
    parser.add_argument(
        "packages",
        metavar="PACKAGE",
        nargs="+",
        help='a requirement such as "h5py>=3.10", a URL or a folder; with --conda, a match spec',
    )
    editing.add_scope_options(parser)
    parser.add_argument("--editable", "-e", action="store_true", help="install these folders in place")
    parser.add_argument("--index", metavar="NAME", help="tie the packages to this index of the spec")
    editing.add_solve_options(parser, provable=True)


def run(arguments: argparse.Namespace) -> None:
    from lockgen.edit.editor import SpecEditor
    from lockgen.edit.entry import CONDA
    from lockgen.edit.parsing import entry_from_argument

    conda = arguments.table == CONDA
    if conda and (arguments.editable or arguments.index):
        raise InputError("--editable and --index do not go with --conda")
    editor = SpecEditor(arguments.spec)
    for text in arguments.packages:
        entry = entry_from_argument(text, editor.spec.folder, conda=conda, editable=arguments.editable)
        editor.add(entry.changed(index=arguments.index), editing.chosen_scope(arguments))
    editing.finish_edit(editor, arguments)
