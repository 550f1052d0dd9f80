"""Write a spec's lock."""

from __future__ import annotations

import argparse
from pathlib import Path

import lockgen
from lockgen.cli import output
from lockgen.cli.editing import add_prove_option
from lockgen.cli.process import tune_for_solving, unwinding_on_signals
from lockgen.spec.discovery import find_spec


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("spec", metavar="SPEC", type=Path, nargs="?", help="the spec, a TOML file")
    parser.add_argument(
        "--target", metavar="T", action="append", default=[], help="solve only this target (repeatable)"
    )
    parser.add_argument("--upgrade", action="store_true", help="ignore the versions in the existing lock")
    parser.add_argument(
        "--upgrade-package",
        metavar="N",
        action="append",
        default=[],
        help="release one locked version (repeatable)",
    )
    add_prove_option(parser)
    parser.add_argument("--dry-run", action="store_true", help="show the result and write nothing")
    parser.add_argument("--offline", action="store_true", help="use only the cache")
    parser.add_argument("--refresh", action="store_true", help="fetch index listings again, however recent")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def run(arguments: argparse.Namespace) -> None:
    from lockgen.project.freshness import earlier_locks, is_settled

    spec = lockgen.load_spec(arguments.spec or find_spec())
    sides = earlier_locks(spec, replacing=arguments.upgrade and not arguments.target)
    wants_a_solve = any(getattr(arguments, flag) for flag in ("json", "refresh", "prove", "upgrade", "upgrade_package"))
    if not wants_a_solve and output.verbosity() <= 0 and len(sides) == 1 and is_settled(spec, sides[0]):
        from lockgen.cli.report import report_unchanged

        spec.select(arguments.target)
        # Writing it mends its layout, if that was changed by hand.
        report_unchanged(spec, sides[0], [] if arguments.dry_run else lockgen.write_lock(sides[0], spec.lock_path))
        return
    tune_for_solving()
    with unwinding_on_signals(), output.progress() as progress:
        resolution = lockgen.solve(
            spec,
            previous=sides,
            targets=arguments.target,
            upgrade=arguments.upgrade,
            upgrade_packages=arguments.upgrade_package,
            offline=arguments.offline,
            refresh=arguments.refresh,
            progress=progress,
            prove=arguments.prove,
        )
    from lockgen.cli.report import report_solve

    if len(sides) > 1:
        output.remark("note", "the lock had a merge conflict; both sides' versions were kept where they fit")
    files = [] if arguments.dry_run else lockgen.write_lock(resolution.lock, spec.lock_path)
    report_solve(
        spec,
        resolution,
        next(iter(sides), None),
        files,
        as_json=arguments.json,
        about=None if arguments.upgrade else arguments.upgrade_package,
    )
