"""Add packages to a spec, or change their bounds, and update the lock."""

from __future__ import annotations

import argparse

from lockgen.base.errors import InputError
from lockgen.cli import editing


def configure(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    editing.add_spec_and_packages(
        parser, "PACKAGE", 'a requirement such as "h5py>=3.10", a URL or a folder; with --conda, a match spec'
    )
    editing.add_scope_options(parser)
    parser.add_argument("--editable", "-e", action="store_true", help="install these folders in place")
    parser.add_argument(
        "--index", metavar="INDEX", help="take the packages from this index only: a name in the spec, or a URL to add"
    )
    editing.add_solve_options(parser, provable=True)


def run(arguments: argparse.Namespace) -> None:
    """Run the command."""
    from lockgen.edit.editor import SpecEditor
    from lockgen.edit.entry import CONDA
    from lockgen.edit.parsing import entry_from_argument

    conda = arguments.table == CONDA
    if conda and (arguments.editable or arguments.index):
        raise InputError("--editable and --index do not go with --conda")
    path, packages = editing.spec_and_packages(arguments)
    editor, scope = SpecEditor(path, arguments.environment), editing.chosen_scope(arguments)
    index = arguments.index and editor.list_index(arguments.index)
    for text in packages:
        entry = entry_from_argument(
            text, editor.spec.folder, conda=conda, editable=arguments.editable, offline=arguments.offline
        )
        editor.add(entry.changed(index=index), scope, offline=arguments.offline, check_sources=not arguments.no_solve)
        if entry.text("path"):
            editor.explain_groups_of(entry)
    editing.finish_edit(editor, arguments)
