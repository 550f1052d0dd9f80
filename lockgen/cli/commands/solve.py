"""Solve a spec and write its lock."""

from __future__ import annotations

import argparse
import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path

import lockgen
from lockgen.cli import output
from lockgen.cli.editing import add_prove_option
from lockgen.cli.process import tune_for_solving, unwinding_on_signals
from lockgen.spec.discovery import find_spec


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `lockgen solve`."""
    parser.add_argument(
        "spec", metavar="SPEC", type=Path, nargs="?", help="the spec (default: the one in this folder or above)"
    )
    parser.add_argument(
        "--target", metavar="T", action="append", default=[], help="solve only this target (repeatable)"
    )
    parser.add_argument(
        "--upgrade", action="store_true", help="upgrade every package; with --prove, only as far as the checks pass"
    )
    parser.add_argument(
        "--upgrade-package",
        metavar="NAME",
        action="append",
        default=[],
        help="upgrade this package, and keep the others where they fit (repeatable)",
    )
    add_prove_option(parser)
    parser.add_argument("--dry-run", action="store_true", help="show the result and write nothing")
    parser.add_argument("--offline", action="store_true", help="use only the cache")
    parser.add_argument("--refresh", action="store_true", help="fetch index listings again, however recent")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def run(arguments: argparse.Namespace) -> None:
    """Update the lock, and report what is locked and what changed."""
    from lockgen.cli.report import report_solve, report_unchanged
    from lockgen.solving import update_lock

    spec = lockgen.load_spec(arguments.spec or find_spec())
    update = update_lock(
        spec,
        targets=arguments.target,
        upgrade=arguments.upgrade,
        upgrade_packages=arguments.upgrade_package,
        offline=arguments.offline,
        refresh=arguments.refresh,
        prove=arguments.prove,
        dry_run=arguments.dry_run,
        wants_resolution=arguments.json or output.verbosity() > 0,
        while_solving=_while_solving,
    )
    if update.resolution is None:
        report_unchanged(spec, update.earlier[0], update.files)
        return
    if len(update.earlier) > 1:
        output.remark("note", "the lock had a merge conflict; both sides' versions were kept where they fit")
    report_solve(
        spec,
        update.resolution,
        next(iter(update.earlier), None),
        update.files,
        as_json=arguments.json,
        about=None if arguments.upgrade else arguments.upgrade_package,
    )


@contextlib.contextmanager
def _while_solving() -> Iterator[Callable[[str], None]]:
    tune_for_solving()
    with unwinding_on_signals(), output.progress() as progress:
        yield progress
