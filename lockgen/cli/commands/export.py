"""Write one target of a lock in another tool's format."""

from __future__ import annotations

import argparse
import sys
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from lockgen.base.errors import CheckError, InputError, Problem
from lockgen.base.wording import listed
from lockgen.cli import output
from lockgen.cli.installing import add_group_options

if TYPE_CHECKING:
    from lockgen.export.model import Export, Subject

# Each is the module of lockgen.export with a function `export_<module>`.
FORMATS = {
    "explicit": "explicit",
    "pylock": "pylock",
    "environment": "environment_yml",
    "dockerfile": "dockerfile",
    "cyclonedx": "cyclonedx",
}
_STDOUT = "-"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="SPEC_OR_LOCK", type=Path, help="a spec that has been solved, or a lock")
    parser.add_argument("--format", "-f", choices=FORMATS, type=str.lower, required=True, help="what to write")
    parser.add_argument("--target", metavar="T", help="of any platform (default: the only one, or this machine's)")
    add_group_options(parser)
    parser.add_argument("--output", "-o", metavar="FOLDER", help="default: NAME-TARGET; - prints a single file")
    parser.add_argument("--partial", action="store_true", help="go on if the format cannot hold some package")
    parser.add_argument("--force", action="store_true", help="replace files that lockgen did not write")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def run(arguments: argparse.Namespace) -> None:
    from lockgen.export.model import left_out
    from lockgen.export.saving import save

    subject, module = _subject(arguments), FORMATS[arguments.format]
    export: Export = getattr(import_module(f"lockgen.export.{module}"), f"export_{module}")(subject)
    if export.missing and not arguments.partial:
        message = f"the {arguments.format} export of {subject.locked.target.name} would be incomplete"
        hints = ("pass --partial to export the rest", "`lockgen pack` carries every package")
        raise CheckError([Problem(message, tuple(left_out(export.missing)), hints)])
    if arguments.output == _STDOUT:
        _print(export, arguments)
    elif arguments.json:
        files = list(map(str, save(export, subject.destination, force=arguments.force)))
        facts = {"commands": export.commands, "limits": export.limits, "missing": export.missing}
        output.show_json({"target": subject.locked.target.name, "files": files, **facts})
    else:
        for file in save(export, subject.destination, force=arguments.force):
            output.show(str(file))
    for text in left_out(export.missing):
        output.remark("warning", text)
    for text in export.limits:
        output.remark("note", text)
    for command in export.commands:
        output.remark("run", command)


def _subject(arguments: argparse.Namespace) -> Subject:
    from lockgen.export.model import Subject
    from lockgen.host.probe import probe_host
    from lockgen.project.opened import folder_name, open_lock, pick_target, with_groups

    opened = open_lock(arguments.source)
    if opened.pack:
        raise InputError(f"{opened.path} is a pack", hint="export the spec or the lock that it was made from")
    names = [holder.target.name for holder in (opened.spec or opened.lock).targets]
    name = arguments.target or (names[0] if len(names) == 1 else None)
    host = None if name else probe_host()
    if host and all(locked.target.platform != host.platform for locked in opened.lock.targets) and names:
        raise InputError(f"{opened.path} has no target for this machine", hint=f"pass --target {listed(names, 'or')}")
    locked = with_groups(opened, pick_target(opened, name, host), arguments.groups)
    folder = "." if arguments.output == _STDOUT else arguments.output
    return Subject(
        opened.lock, locked, opened.folder, Path(folder or f"{folder_name(opened.lock)}-{locked.target.name}")
    )


def _print(export: Export, arguments: argparse.Namespace) -> None:
    files = {name: text for name, text in export.files.items() if text}
    if len(files) > 1:
        raise InputError(f"this export is {listed(files)}, so it cannot be printed", hint="pass --output a folder")
    if arguments.json:
        raise InputError("--json and --output - would both print", hint="drop one of them")
    sys.stdout.write(*files.values())
