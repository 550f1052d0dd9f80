"""Remove packages from a spec, and update the lock."""

from __future__ import annotations

import argparse

from lockgen.cli import editing


def configure(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    editing.add_spec_and_packages(parser, "NAME", "a package to remove from every table, unless options narrow that")
    editing.add_scope_options(parser)
    editing.add_solve_options(parser)


def run(arguments: argparse.Namespace) -> None:
    """Run the command."""
    from lockgen.edit.editor import SpecEditor

    path, names = editing.spec_and_packages(arguments)
    editor = SpecEditor(path, arguments.environment)
    for name in dict.fromkeys(names):
        editor.remove(name, editing.chosen_scope(arguments))
    editing.finish_edit(editor, arguments)
