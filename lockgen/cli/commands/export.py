"""Write one target of a lock in another tool's format."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from lockgen.base.errors import InputError
from lockgen.base.wording import listed
from lockgen.cli import output
from lockgen.cli.choosing import add_environment_option, chosen_source
from lockgen.cli.installing import add_group_options
from lockgen.export.exporting import FORMATS, export_as, save, subject_of
from lockgen.export.model import Export, omission_notes

_STDOUT = "-"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source", metavar="SPEC_OR_LOCK", type=Path, nargs="?", help="a spec that has been solved, or a lock"
    )
    parser.add_argument(
        "--format", "-f", choices=list(FORMATS), type=str.lower, required=True, help="the format to write"
    )
    parser.add_argument("--target", metavar="T", help="the target to export (default: the only one, or this machine's)")
    add_environment_option(parser)
    add_group_options(parser)
    parser.add_argument(
        "--output", "-o", metavar="FOLDER", help="where to write (default: NAME-TARGET); - prints a single file"
    )
    parser.add_argument("--partial", action="store_true", help="leave out packages that the format cannot hold")
    parser.add_argument("--force", action="store_true", help="replace files that lockgen did not write")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def run(arguments: argparse.Namespace) -> None:
    folder = "." if arguments.output == _STDOUT else arguments.output
    subject = subject_of(
        chosen_source(arguments.source, arguments.environment),
        arguments.target,
        arguments.groups,
        Path(folder) if folder else None,
    )
    export = export_as(arguments.format, subject, partial=arguments.partial)
    if arguments.output == _STDOUT:
        _print(export, arguments)
    elif arguments.json:
        files = list(map(str, save(export, subject.destination, force=arguments.force)))
        facts = {"commands": export.commands, "limits": export.limits, "missing": export.missing}
        output.show_json({"target": subject.locked.target.name, "files": files, **facts})
    else:
        for file in save(export, subject.destination, force=arguments.force):
            output.show(str(file))
    for text in omission_notes(export.missing):
        output.remark("warning", text)
    for text in export.limits:
        output.remark("note", text)
    for command in export.commands:
        output.remark("run", command)


def _print(export: Export, arguments: argparse.Namespace) -> None:
    files = {name: text for name, text in export.files.items() if text}
    if len(files) > 1 or export.projects:
        raise InputError(f"this export is {listed(files)}, so it cannot be printed", hint="pass --output a folder")
    if arguments.json:
        raise InputError("--json and --output - would both print", hint="drop one of them")
    sys.stdout.write(*files.values())
