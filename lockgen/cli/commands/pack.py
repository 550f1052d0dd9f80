"""Write one file from which the environment can be installed with no network."""

from __future__ import annotations

import argparse
import shlex
from functools import partial
from pathlib import Path

from lockgen.base.wording import counted
from lockgen.cli import installing, output
from lockgen.cli.bars import bars
from lockgen.cli.choosing import chosen_source


def configure(parser: argparse.ArgumentParser) -> None:
    installing.add_source_options(parser, "the target to pack, of any platform (default: this machine's)")
    parser.add_argument(
        "--output", "-o", metavar="FILE", type=Path, help="the file to write (default: NAME-TARGET.lockgen.zip, or .sh)"
    )
    parser.add_argument(
        "--standalone",
        action="store_true",
        help="write a script that also holds lockgen, so that `sh FILE --prefix P` needs nothing installed",
    )
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def run(arguments: argparse.Namespace) -> None:
    from lockgen.host.probe import probe_host
    from lockgen.install.pack import default_pack_path, require_replaceable, write_pack
    from lockgen.project.opened import open_lock, pick_target, with_groups

    opened, host = open_lock(chosen_source(arguments.source, arguments.environment)), probe_host()
    locked = with_groups(opened, pick_target(opened, arguments.target, host), arguments.groups)
    path = arguments.output or default_pack_path(opened, locked, standalone=arguments.standalone)
    require_replaceable(path)
    enclose = None
    if arguments.standalone:
        from lockgen.wrapper.runtime import RuntimeOptions
        from lockgen.wrapper.standalone import standalone_runtime, standalone_writer

        with output.progress() as report:
            options = RuntimeOptions(report, partial(output.remark, "note"), offline=arguments.offline)
            runtime = standalone_runtime(opened, locked, options)
        with bars() as progress:
            enclose = standalone_writer(runtime, opened.folder, offline=arguments.offline, progress=progress)
    with bars() as progress:
        write_pack(opened, locked, path, host, offline=arguments.offline, progress=progress, enclose=enclose)
    target, count, size = locked.target.name, len(locked.packages), path.stat().st_size
    output.remark("packed", f"{target}: {counted(count, 'package')}, {size / 1e6:,.1f} MB")
    if arguments.standalone:
        output.remark("hint", f"on the other machine, run `sh {shlex.quote(path.name)} --prefix FOLDER`")
    if arguments.json:
        output.show_json({"file": str(path), "target": target, "packages": count, "bytes": size})
    else:
        output.show(str(path))
