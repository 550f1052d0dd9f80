"""Start a new spec, or add one to a project's pyproject.toml, and solve it."""

from __future__ import annotations

import argparse
from pathlib import Path

import lockgen
from lockgen.cli import editing
from lockgen.spec.discovery import PYPROJECT


def configure(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    parser.add_argument(
        "spec",
        metavar="SPEC",
        type=Path,
        nargs="?",
        help="the spec to write (default: the pyproject.toml of the project here, or else environment.toml)",
    )
    parser.add_argument(
        "--name", metavar="N", help="the environment's name (default: the project's, or the file's stem)"
    )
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
    from lockgen.edit.adopting import Adoption, is_adoptable
    from lockgen.edit.saving import SpecChange, check_new_spec_path
    from lockgen.edit.starter import starter_targets, starter_text, wrapper_note
    from lockgen.host.probe import probe_host

    usual = Path("environment.toml")
    path = arguments.spec or (Path(PYPROJECT) if not usual.exists() and is_adoptable(Path()) else usual)
    targets, remarks = starter_targets(probe_host(), arguments.platform, arguments.cuda)
    notes = [Note("note", remark) for remark in (*remarks, *wrapper_note(path))]
    settings = {
        "name": arguments.name,
        "python": arguments.python,
        "channels": arguments.channel,
        "indexes": arguments.index,
    }
    if path.name == PYPROJECT:
        adoption = Adoption(path, settings, targets, arguments.without_group, notes)
        if not arguments.no_solve:
            with editing.while_solving() as progress:
                adoption.fit(offline=arguments.offline, progress=progress)
        change = adoption.change(force=arguments.force)
    elif arguments.without_group:
        raise lockgen.InputError(f"{path} starts with no groups, so --without-group has none to leave out")
    else:
        replaced, text = check_new_spec_path(path, force=arguments.force), starter_text(settings, targets)
        change = SpecChange(lockgen.load_spec(path, text=text), text.encode(), replaced, notes)
    editing.solve_and_save(change, arguments)
