"""Remove packages from a spec, and update the lock."""

from __future__ import annotations

import argparse
from pathlib import Path

from lockgen.cli import editing


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("spec", metavar="SPEC", type=Path, help="the spec, a TOML file")
    parser.add_argument("names", metavar="NAME", nargs="+", help="removed from every table, unless options narrow that")
    editing.add_scope_options(parser)
    editing.add_solve_options(parser)


def run(arguments: argparse.Namespace) -> None:
    from lockgen.edit.editor import SpecEditor

    editor = SpecEditor(arguments.spec)
    for name in dict.fromkeys(arguments.names):
        editor.remove(name, editing.chosen_scope(arguments))
    editing.finish_edit(editor, arguments)
