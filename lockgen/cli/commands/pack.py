"""Write one archive that `install` turns into the environment with no network."""

from __future__ import annotations

import argparse
from pathlib import Path

from lockgen.base.wording import counted
from lockgen.cli import installing, output
from lockgen.cli.bars import bars
from lockgen.spec.discovery import find_spec


def configure(parser: argparse.ArgumentParser) -> None:
    installing.add_source_options(parser, "the target to pack, of any platform (default: this machine's)")
    parser.add_argument("--output", "-o", metavar="FILE", type=Path, help="default: NAME-TARGET.lockgen.zip")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def run(arguments: argparse.Namespace) -> None:
    from lockgen.host.probe import probe_host
    from lockgen.install.pack import default_pack_path, write_pack
    from lockgen.project.opened import open_lock, pick_target, with_groups

    opened, host = open_lock(arguments.source or find_spec()), probe_host()
    locked = with_groups(opened, pick_target(opened, arguments.target, host), arguments.groups)
    path = arguments.output or default_pack_path(opened, locked)
    with bars() as progress:
        write_pack(opened, locked, path, host, offline=arguments.offline, progress=progress)
    target, count, size = locked.target.name, len(locked.packages), path.stat().st_size
    output.remark("packed", f"{target}: {counted(count, 'package')}, {size / 1e6:,.1f} MB")
    if arguments.json:
        output.show_json({"file": str(path), "target": target, "packages": count, "bytes": size})
    else:
        output.show(str(path))
