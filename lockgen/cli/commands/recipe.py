"""Write an editable recipe for a package that has to be built."""

from __future__ import annotations

import argparse
from pathlib import Path

from lockgen.cli import output


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's actions and arguments to its parser."""
    actions = parser.add_subparsers(dest="action", metavar="ACTION", required=True)
    summary = "write a recipe from a release's sdist, without running any of it"
    new = actions.add_parser("new", help=summary, description=summary, allow_abbrev=False)
    new.add_argument("requirement", metavar="NAME[==VERSION]", help="default: the newest release with an sdist")
    new.add_argument("--spec", metavar="SPEC", type=Path, help="use this spec's indexes and its first recipe folder")
    new.add_argument("--output", "-o", metavar="DIR", type=Path, help="write DIR/NAME (default: recipes/NAME)")
    new.add_argument("--offline", action="store_true", help="use only the cache")
    new.add_argument("--json", action="store_true", help="print the result as JSON")


def run(arguments: argparse.Namespace) -> None:
    """Write the recipe, and print its path."""
    from lockgen.recipe.new import write_recipe
    from lockgen.spec.load import load_spec
    from lockgen.spec.model import Spec

    spec = load_spec(arguments.spec) if arguments.spec else Spec.default()
    recipe = write_recipe(arguments.requirement, spec, arguments.output, offline=arguments.offline)
    if not recipe.complete:
        output.remark("warning", f"{recipe.name} tells its requirements only when run: list them in requirements.run")
    output.remark("hint", "a spec finds it in the folder recipes beside itself, or in those of [recipes] folders")
    if arguments.json:
        output.show_json({**vars(recipe), "path": str(recipe.path)})
    else:
        output.show(str(recipe.path))
