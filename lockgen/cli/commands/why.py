"""Show who needs a locked package, what bounds it, and why it has its source."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING

import lockgen
from lockgen.cli import editing, output, viewing
from lockgen.cli.choosing import add_environment_option

if TYPE_CHECKING:
    from lockgen.project.why import Explanation, WhyLine


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `lockgen why`."""
    editing.add_spec_and_packages(parser, "PACKAGE", "the name of a locked package")
    add_environment_option(parser)
    parser.add_argument("--target", metavar="T", action="append", default=[], help="only this target (repeatable)")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def run(arguments: argparse.Namespace) -> None:
    """Print the explanation of one package for each target."""
    from lockgen.project.freshness import lock_of
    from lockgen.project.why import why

    path, (package, *others) = editing.spec_and_packages(arguments)
    if others:
        raise lockgen.InputError(f"{package} is not a spec, and `why` takes one package")
    spec = lockgen.load_spec(path, environment=arguments.environment)
    lock = lock_of(spec)
    by_target = why(spec, lock, package, spec.select(arguments.target))
    viewing.warn_if_stale(spec, lock)
    if arguments.json:
        output.show_json({"targets": {name: list(map(asdict, found)) for name, found in by_target.items()}})
    else:
        viewing.show_by_target({name: list(_format_lines(found)) for name, found in by_target.items()})


def _format_lines(explanations: list[Explanation]) -> Iterator[str]:
    for explanation in explanations:
        yield f"{explanation.name} {explanation.version} ({explanation.source})"
        yield f"  source:    {explanation.source_reason}"
        yield f"  chain:     {' -> '.join(explanation.chain)}"
        if explanation.needed_by:
            yield f"  needed by: {', '.join(dict.fromkeys(map(_with_rule, explanation.needed_by)))}"
        for reason in explanation.bounded_by:
            yield f"  bound:     {reason.requirement}, by {_with_rule(reason)}"
        if not explanation.bounded_by and not explanation.learnt:
            yield "  bound:     none"
        if explanation.day:
            yield f"  day:       {explanation.day}; `lockgen solve --upgrade-package {explanation.name}` goes past it"
        for learnt in explanation.learnt:
            yield f"  held:      {learnt.headline}"
            yield from (f"             {line}" for line in learnt.details)


def _with_rule(reason: WhyLine) -> str:
    return f"{reason.by} (rule {reason.rule})" if reason.rule else reason.by
