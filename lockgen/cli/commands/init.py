"""Start a new spec, and solve it."""

from __future__ import annotations

import argparse
from pathlib import Path

import lockgen
from lockgen.cli import editing


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "spec", metavar="SPEC", type=Path, nargs="?", default=Path("environment.toml"), help="default: %(default)s"
    )
    parser.add_argument("--name", metavar="N", help="the environment's name (default: the file's stem)")
    editing.add_new_spec_options(parser)
    parser.add_argument(
        "--cuda", metavar="V", help='for this platform, or else linux-64: the "CUDA Version" that nvidia-smi prints'
    )
    parser.add_argument(
        "--channel", metavar="C", action="append", default=[], help="in place of conda-forge (repeatable)"
    )
    parser.add_argument("--index", metavar="URL", action="append", default=[], help="in place of PyPI (repeatable)")
    editing.add_solve_options(parser)


def run(arguments: argparse.Namespace) -> None:
    from lockgen.base.wording import Note
    from lockgen.edit.saving import SpecChange, check_new_spec_path
    from lockgen.edit.starter import project_offer, starter_spec
    from lockgen.host.probe import probe_host

    over = check_new_spec_path(arguments.spec, force=arguments.force)
    text, remarks = starter_spec(
        probe_host(),
        name=arguments.name,
        python=arguments.python,
        platforms=arguments.platform,
        cuda=arguments.cuda,
        channels=arguments.channel,
        indexes=arguments.index,
    )
    remarks += project_offer(arguments.spec)
    spec = lockgen.load_spec(arguments.spec, text=text)
    editing.carry_out(SpecChange(spec, text.encode(), over, [Note("note", remark) for remark in remarks]), arguments)
