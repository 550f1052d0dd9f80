"""Show who needs what in a lock."""

from __future__ import annotations

import argparse
from dataclasses import asdict

from lockgen.base.wording import listed
from lockgen.cli import output, viewing
from lockgen.spec.discovery import names_a_spec


def configure(parser: argparse.ArgumentParser) -> None:
    viewing.add_options(parser)
    # With "?", argparse would take it to be absent as soon as an option follows the spec.
    parser.add_argument("package", metavar="[PACKAGE]", help="start from this package").required = False
    parser.add_argument("--invert", "-i", action="store_true", help="below each package, show those that need it")


def run(arguments: argparse.Namespace) -> None:
    from lockgen.project.listing import flattened, tree

    if arguments.source and not arguments.package and not names_a_spec(str(arguments.source)):
        arguments.source, arguments.package = None, str(arguments.source)
    targets = viewing.chosen_targets(arguments)[1]
    trees = tree(targets, arguments.package, invert=arguments.invert)
    if arguments.json:
        output.show_json({"targets": {target: list(map(asdict, branches)) for target, branches in trees.items()}})
        return
    alike: dict[tuple[str, ...], list[str]] = {}
    for target, branches in trees.items():
        lines = (
            f"{'  ' * (depth + 1)}{branch.name} {branch.version} ({branch.source})"
            + f" [{branch.requirement}]" * bool(branch.requirement)
            + " (see above)" * branch.repeated
            for depth, branch in flattened(branches)
        )
        alike.setdefault(tuple(lines) or ("  not locked",), []).append(target)
    for shown, same in alike.items():
        for line in (f"{listed(same)}:", *shown):
            output.show(line)
