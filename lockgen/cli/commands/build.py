"""Build the packages that a lock has recipes for."""

from __future__ import annotations

import argparse
import json
from pathlib import Path
from typing import TYPE_CHECKING

from lockgen.base.wording import listed
from lockgen.cli import output
from lockgen.cli.bars import bars
from lockgen.cli.choosing import add_environment_option, chosen_source

if TYPE_CHECKING:
    from lockgen.install.recipes import RecipeOutcome


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to its parser."""
    parser.add_argument("source", metavar="SPEC_OR_LOCK", type=Path, nargs="?", help="a spec or its lock")
    parser.add_argument(
        "--target",
        metavar="T",
        dest="targets",
        action="append",
        default=[],
        help="build for this target (repeatable; default: every target that this machine can build for)",
    )
    add_environment_option(parser)
    parser.add_argument("--channel", metavar="DIR", type=Path, help="add the packages to this conda channel")
    parser.add_argument(
        "--matrix",
        action="store_true",
        help="build nothing; print the pending builds as a GitHub Actions matrix",
    )
    parser.add_argument("--offline", action="store_true", help="use only the cache")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def run(arguments: argparse.Namespace) -> None:
    """Build the lock's recipes, or print the matrix of pending builds."""
    from lockgen.host.probe import probe_host
    from lockgen.install import recipes
    from lockgen.project.opened import open_lock

    opened = open_lock(chosen_source(arguments.source, arguments.environment))
    if arguments.matrix:
        # The JSON is on one line, as the output of a GitHub Actions step must be.
        output.show(json.dumps(recipes.matrix(opened, arguments.targets, arguments.channel)))
        return
    with bars() as progress:
        outcomes = list(
            recipes.build_targets(
                opened, arguments.targets, arguments.channel, probe_host(), offline=arguments.offline, progress=progress
            )
        )
    for problem in (outcome.problem for outcome in outcomes if outcome.problem):
        output.remark("note", "; ".join([problem.message, *problem.details, problem.hints[0]]))
    if arguments.channel:
        recipes.publish(arguments.channel, outcomes)
        _explain_channel(arguments.channel, outcomes)
    rows = [_row(outcome) for outcome in outcomes]
    if arguments.json:
        output.show_json({"builds": rows, "channel": arguments.channel and str(arguments.channel)})
    elif rows:
        columns = ("target", "name", "version", "state", "file")
        output.show_table(columns, ([row[key] or "" for key in columns] for row in rows))
    else:
        output.remark("note", "nothing to build: the lock has no recipe for these targets")


def _row(outcome: RecipeOutcome) -> dict[str, str | None]:
    from lockgen.build.cache import log_path

    built, log = outcome.built, log_path(outcome.package)
    return {
        "target": outcome.locked.target.name,
        "name": outcome.package.name,
        "version": outcome.package.version,
        "state": outcome.state,
        "file": str(built.file if built else outcome.published or "") or None,
        "sha256": built.sha256 if built else None,
        "record": str(built.record) if built else None,
        "log": str(log) if log.exists() else None,
    }


def _explain_channel(channel: Path, outcomes: list[RecipeOutcome]) -> None:
    """Tell the user how to use the channel, and which of its packages still need wheels."""
    wheel_needs = {(outcome.package.name, tuple(outcome.needs_from_index)) for outcome in outcomes if outcome.built}
    for name, needs in sorted(wheel_needs):
        if needs:
            output.remark("warning", f"from a channel, {name} needs conda packages of {listed(needs)}, not wheels")
    output.remark("indexed", str(channel))
    output.remark("hint", 'put it or its URL first in the spec\'s channels, drop any source = "recipe", and solve')
