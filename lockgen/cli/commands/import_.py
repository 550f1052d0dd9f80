"""Make a spec and its lock from the files of conda, pip, pixi, Poetry or uv."""

from __future__ import annotations

import argparse
from pathlib import Path

from lockgen.base.errors import LockgenError, NoSolutionError
from lockgen.cli import editing, output


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files",
        metavar="FILE",
        type=Path,
        nargs="+",
        help="environment.yml, requirements.in or .txt, pixi.toml, pyproject.toml, meta.yaml, or a conda-lock file",
    )
    parser.add_argument(
        "--output", "-o", metavar="SPEC", type=Path, help="default: environment.toml beside the first FILE"
    )
    parser.add_argument(
        "--group",
        metavar=("NAME", "FILE"),
        nargs=2,
        action="append",
        default=[],
        help="import a file as this group (repeatable)",
    )
    parser.add_argument(
        "--without-group",
        metavar="NAME",
        action="append",
        default=[],
        help="leave out an extra or a group (repeatable)",
    )
    parser.add_argument("--environment", metavar="NAME", help="import this pixi environment alone")
    parser.add_argument("--no-pins", action="store_true", help="ignore a conda-lock file beside the first FILE")
    editing.add_new_spec_options(parser)
    editing.add_solve_options(parser, provable=True)


def run(arguments: argparse.Namespace) -> None:
    from lockgen.edit.importers.project import Choices, ImportedProject
    from lockgen.edit.saving import SpecChange, claim
    from lockgen.host.probe import probe_host

    path = arguments.output or arguments.files[0].parent / "environment.toml"
    files = [*((file, None) for file in arguments.files), *((Path(file), name) for name, file in arguments.group)]
    over = claim(path, force=arguments.force)
    choices = Choices(
        python=arguments.python,
        platforms=arguments.platform,
        pixi_environment=arguments.environment,
        without_groups=arguments.without_group,
        find_lock=not arguments.no_pins,
        will_lock=not arguments.no_solve,
        offline=arguments.offline,
    )
    project = ImportedProject(path, probe_host(), choices)
    spec = project.read(files)
    if arguments.dry_run and not arguments.json:
        for line in project.text.splitlines():
            output.show(line)
    try:
        with project.in_terms_of_the_files():
            change = SpecChange(
                spec, project.text.encode(), over, project.notes, seed=project.seed, review=project.review
            )
            editing.carry_out(change, arguments)
    except LockgenError as error:
        for note in project.notes:
            output.remark(note.level, note.text)
        ways = "--no-solve writes the spec for you to edit"
        if isinstance(error, NoSolutionError):
            ways += "; --platform, --python and --without-group narrow it"
        output.remark("note", f"nothing was written; {ways}")
        raise
