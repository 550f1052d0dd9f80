"""Print the JSON Schema of a spec, for editors."""

from __future__ import annotations

import argparse

from lockgen.cli import output


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the one option, and say in the help how an editor uses the schema."""
    parser.add_argument("--pyproject", action="store_true", help="for a pyproject.toml that has [tool.lockgen]")
    parser.epilog = 'Save it, and put "#:schema ./FILE" on the first line of the spec.'


def run(arguments: argparse.Namespace) -> None:
    """Print the schema."""
    from lockgen.spec.schema import spec_schema

    output.show_json(spec_schema(for_pyproject=arguments.pyproject))
