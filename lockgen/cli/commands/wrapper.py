"""Write ./lockgenw, a script to commit that runs lockgen on a machine with nothing installed."""

from __future__ import annotations

import argparse
from dataclasses import replace
from functools import partial
from pathlib import Path

from lockgen.base.wording import listed
from lockgen.cli import output
from lockgen.spec.discovery import find_spec


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "spec", metavar="SPEC", type=Path, nargs="?", help="the wrapper is written beside this spec, for its platforms"
    )
    parser.add_argument("--upgrade", action="store_true", help="take the newest versions of lockgen's own dependencies")
    parser.add_argument("--offline", action="store_true", help="use only the cache")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def run(arguments: argparse.Namespace) -> None:
    from lockgen.spec.load import load_environments
    from lockgen.wrapper.files import FOLDER, SCRIPT, write_wrapper
    from lockgen.wrapper.runtime import RuntimeOptions

    specs = load_environments(arguments.spec or find_spec())
    spec = replace(specs[0], targets=tuple(wanted for each in specs for wanted in each.targets))
    with output.progress() as progress:
        options = RuntimeOptions(progress, partial(output.remark, "note"), arguments.upgrade, arguments.offline)
        written = write_wrapper(spec, options)
    if arguments.json:
        files = [str(file) for file in written.files]
        output.show_json({"files": files, "changed": written.changed, "platforms": written.platforms})
    if written.left_out:
        output.remark("warning", f"this wrapper does not run on {listed(written.left_out)}")
    paths = f"{spec.folder / SCRIPT} and {spec.folder / FOLDER}/"
    output.remark("wrote" if written.changed else "unchanged", f"{paths}, for {listed(written.platforms)}")
    if written.changed:
        output.remark("hint", f"commit both with the lock; a new machine then needs only `./{SCRIPT} run COMMAND`")
