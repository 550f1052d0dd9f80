"""Show what is newer than the lock, what an upgrade would take, and what holds the rest back."""

from __future__ import annotations

import argparse
from dataclasses import asdict
from pathlib import Path

import lockgen
from lockgen.cli import output
from lockgen.cli.process import tune_for_solving
from lockgen.spec.discovery import find_spec


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("spec", metavar="SPEC", type=Path, nargs="?", help="a spec that has been solved")
    parser.add_argument("--target", metavar="T", action="append", default=[], help="only this target (repeatable)")
    parser.add_argument("--offline", action="store_true", help="use only the cache")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def run(arguments: argparse.Namespace) -> None:
    tune_for_solving()
    from lockgen.project.freshness import lock_of
    from lockgen.solver.outdated import outdated

    spec = lockgen.load_spec(arguments.spec or find_spec())
    with output.progress() as progress:
        found = outdated(spec, lock_of(spec), arguments.target, offline=arguments.offline, progress=progress)
    if arguments.json:
        output.show_json({"targets": {target: list(map(asdict, rows)) for target, rows in found.items()}})
        return
    alike: dict[tuple[bool, str, str, str, str, str], list[str]] = {}
    for target, rows in found.items():
        for row in rows:
            cells = (not row.named, row.name, row.locked, row.solves or "-", row.newest, row.held_by or "-")
            alike.setdefault(cells, []).append(target)
    if not alike:
        output.remark("ok", "every locked package is at its newest release")
        return
    table = (
        [*cells[1:-1], "all" if len(on) == len(found) else ", ".join(on), cells[-1]]
        for cells, on in sorted(alike.items())
    )
    output.show_table(["package", "locked", "solves", "newest", "targets", "held by"], table)
