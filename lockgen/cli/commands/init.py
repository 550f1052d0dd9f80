"""Start a new spec, and solve it."""

from __future__ import annotations

import argparse
from pathlib import Path

import lockgen
from lockgen.cli import editing


def configure(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    parser.add_argument(
        "spec",
        metavar="SPEC",
        type=Path,
        nargs="?",
        default=Path("environment.toml"),
        help="the spec to write (default: %(default)s)",
    )
    parser.add_argument("--name", metavar="N", help="the environment's name (default: the file's stem)")
    editing.add_new_spec_options(parser)
    parser.add_argument(
        "--cuda", metavar="V", help='lock GPU builds for this driver: the "CUDA Version" that nvidia-smi prints'
    )
    parser.add_argument(
        "--channel",
        metavar="C",
        action="append",
        default=[],
        help="use this channel instead of conda-forge (repeatable)",
    )
    parser.add_argument(
        "--index", metavar="URL", action="append", default=[], help="use this index instead of PyPI (repeatable)"
    )
    editing.add_solve_options(parser)


def run(arguments: argparse.Namespace) -> None:
    """Run the command."""
    from lockgen.base.wording import Note
    from lockgen.edit.saving import SpecChange, check_new_spec_path
    from lockgen.edit.starter import editable_project_note, starter_spec, wrapper_note
    from lockgen.host.probe import probe_host

    replaced = check_new_spec_path(arguments.spec, force=arguments.force)
    text, remarks = starter_spec(
        probe_host(),
        name=arguments.name,
        python=arguments.python,
        platforms=arguments.platform,
        cuda=arguments.cuda,
        channels=arguments.channel,
        indexes=arguments.index,
    )
    remarks += [*editable_project_note(arguments.spec), *wrapper_note(arguments.spec)]
    spec = lockgen.load_spec(arguments.spec, text=text)
    notes = [Note("note", remark) for remark in remarks]
    editing.solve_and_save(SpecChange(spec, text.encode(), replaced, notes), arguments)
