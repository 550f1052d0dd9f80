"""Check that a lock still satisfies its spec, without solving or using the network."""

from __future__ import annotations

import argparse
import contextlib
from collections.abc import Iterator
from pathlib import Path

from lockgen.base.errors import InputError, LockgenError
from lockgen.cli import output
from lockgen.cli.choosing import add_environments_option
from lockgen.spec.discovery import find_spec


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `lockgen check`."""
    parser.add_argument("specs", metavar="SPEC", type=Path, nargs="*", help="the specs, TOML files")
    parser.add_argument("--all", action="store_true", help="check every spec below this folder whose lock is in git")
    add_environments_option(parser)
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def run(arguments: argparse.Namespace) -> int:
    """Check each spec, and return the highest of their exit codes."""
    from lockgen.project.freshness import require_current
    from lockgen.spec.load import load_environments

    results = []
    code = 0
    for path in _chosen_specs(arguments):
        errors: list[LockgenError] = []
        with _collecting(errors):
            for spec in load_environments(path, arguments.environments):
                with _collecting(errors):
                    require_current(spec)
                    output.remark("ok", f"{spec.title} is satisfied by its lock")
        code = max([code, *(error.exit_code for error in errors)])
        problems = [problem._asdict() for error in errors for problem in error.problems]
        results.append({"spec": str(path), "ok": not errors, "errors": problems})
    if arguments.json:
        output.show_json({"ok": code == 0, "specs": results})
    return code


@contextlib.contextmanager
def _collecting(errors: list[LockgenError]) -> Iterator[None]:
    """Show an error of the block, and add it to `errors`."""
    try:
        yield
    except LockgenError as error:
        output.show_problems(error.problems)
        errors.append(error)


def _chosen_specs(arguments: argparse.Namespace) -> list[Path]:
    paths = list(arguments.specs)
    if arguments.all:
        from lockgen.lock.revisions import locked_specs

        paths += locked_specs(Path())
    if not paths and arguments.all:
        raise InputError("git has no lock with a spec beside it here", hint="`git add` the lock, or name the spec")
    return list(dict.fromkeys(paths)) or [find_spec()]
