"""Create or update the environment of a spec, a lock or a pack."""

from __future__ import annotations

import argparse
import shlex
from dataclasses import asdict

from lockgen.cli import installing, output


def configure(parser: argparse.ArgumentParser) -> None:
    installing.add_environment_options(parser)
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def run(arguments: argparse.Namespace) -> None:
    environment = installing.chosen_environment(arguments)
    changes = installing.install(environment, offline=arguments.offline)
    if not arguments.json:
        if changes.written:
            place = shlex.quote(arguments.name or str(environment.prefix))
            output.remark("hint", f"use it with `lockgen run`, or `conda activate {place}`")
        output.show(str(environment.prefix))
        return
    output.show_json(
        {
            "prefix": str(environment.prefix),
            "target": environment.locked.target.name,
            "packages": len(environment.locked.packages),
            "changed": changes.written,
            **{
                key: [
                    {"name": package.name, "version": package.version, "manager": package.manager}
                    for package in packages
                ]
                for key, packages in (("added", changes.added), ("removed", changes.removed))
            },
            "clashes": [asdict(clash) for clash in changes.clashes],
            "notes": [{"level": level, "text": text} for level, text in environment.remarks],
        }
    )
