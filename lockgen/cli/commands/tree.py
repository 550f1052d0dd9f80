"""Show the locked packages as a tree of dependencies."""

from __future__ import annotations

import argparse
from dataclasses import asdict
from typing import TYPE_CHECKING

from lockgen.cli import output, viewing
from lockgen.spec.discovery import names_a_spec

if TYPE_CHECKING:
    from lockgen.project.listing import Branch


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `lockgen tree`."""
    viewing.add_options(parser)
    # With "?", argparse would take the package to be absent as soon as an option follows the spec.
    parser.add_argument("package", metavar="[PACKAGE]", help="start from this package").required = False
    parser.add_argument(
        "--invert", "-i", action="store_true", help="below each package, show the packages that need it"
    )


def run(arguments: argparse.Namespace) -> None:
    """Print the tree of dependencies for each target."""
    from lockgen.project.listing import flattened, tree

    # A single word that is no path names the package.
    if arguments.source and not arguments.package and not names_a_spec(str(arguments.source)):
        arguments.source, arguments.package = None, str(arguments.source)
    targets = viewing.chosen_targets(arguments)[1]
    trees = tree(targets, arguments.package, invert=arguments.invert)
    if arguments.json:
        output.show_json({"targets": {target: list(map(asdict, branches)) for target, branches in trees.items()}})
        return
    lines_by_target = {}
    for target, branches in trees.items():
        lines_by_target[target] = [_format_branch(branch, depth) for depth, branch in flattened(branches)]
    viewing.show_by_target(lines_by_target)


def _format_branch(branch: Branch, depth: int) -> str:
    line = f"{'  ' * depth}{branch.name} {branch.version} ({branch.source})"
    if branch.requirement:
        line += f" [{branch.requirement}]"
    return f"{line} (see above)" if branch.repeated else line
