"""Show what is newer than the lock, what an upgrade would take, and what holds the rest back."""

from __future__ import annotations

import argparse
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from lockgen.base.wording import counted, listed
from lockgen.cli import output
from lockgen.cli.choosing import Json, add_environments_option, for_each_environment, with_targets
from lockgen.cli.process import tune_for_solving
from lockgen.spec.discovery import find_spec

if TYPE_CHECKING:
    from lockgen.solver.outdated import Outdated
    from lockgen.spec.model import Spec


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    parser.add_argument("spec", metavar="SPEC", type=Path, nargs="?", help="a spec that has been solved")
    add_environments_option(parser)
    parser.add_argument("--target", metavar="T", action="append", default=[], help="only this target (repeatable)")
    parser.add_argument("--offline", action="store_true", help="use only the cache")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def run(arguments: argparse.Namespace) -> int:
    """Solve each environment without its lock's pins, and print how the result differs from the lock."""
    from lockgen.spec.load import load_environments

    tune_for_solving()
    chosen = with_targets(load_environments(arguments.spec or find_spec(), arguments.environments), arguments.target)
    work = {spec.environment: partial(_compare, spec, targets, arguments) for spec, targets in chosen}
    return for_each_environment(work, as_json=arguments.json)


def _compare(spec: Spec, targets: list[str], arguments: argparse.Namespace) -> Json | None:
    from lockgen.project.freshness import lock_of
    from lockgen.solver.outdated import find_outdated

    with output.progress() as progress:
        found = find_outdated(spec, lock_of(spec), targets, offline=arguments.offline, progress=progress)
    if arguments.json:
        return {"targets": {target: list(map(asdict, rows)) for target, rows in found.items()}}
    if any(found.values()):
        _show_table(found)
        _show_learnt_rules(spec, [row for rows in found.values() for row in rows])
    else:
        output.remark("ok", "every locked package is at its newest release")
    return None


def _show_table(found: dict[str, list[Outdated]]) -> None:
    """Show one line for all the targets on which a package is alike. The spec's own packages come first."""
    alike: dict[tuple[bool, str, str, str, str, str], list[str]] = {}
    for target, rows in found.items():
        for row in rows:
            cells = (not row.named, row.name, row.locked, row.solves or "-", row.newest, row.held_by or "-")
            alike.setdefault(cells, []).append(target)
    table = []
    for (_, name, locked, solves, newest, held_by), targets in sorted(alike.items()):
        where = "all" if len(targets) == len(found) else ", ".join(targets)
        table.append([name, locked, solves, newest, where, held_by])
    output.show_table(["package", "locked", "upgrade", "newest", "targets", "held by"], table)


def _show_learnt_rules(spec: Spec, rows: list[Outdated]) -> None:
    """Tell the story of each rule from `--prove` that holds something back."""
    from lockgen.project.learnt import learnt_evidence, learnt_headline, learnt_origin

    for rule in spec.rules:
        held = {row.name: row for row in rows if rule.id in row.learnt_rules}
        if not held:
            continue
        shown = [row for row in held.values() if row.named] or list(held.values())[:5]
        packages = [f"{row.name} at {row.solves} (newest {row.newest})" for row in shown]
        if len(held) > len(shown):
            packages.append(counted(len(held) - len(shown), "other package"))
        output.show()
        output.show(f"held: {learnt_headline(rule)}")
        for line in (*learnt_evidence(rule), f"this holds {listed(packages)}", learnt_origin(rule, spec)):
            output.show(f"  {line}")
