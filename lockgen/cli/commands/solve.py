"""Solve a spec and write its lock, one for each of its environments."""

from __future__ import annotations

import argparse
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import lockgen
from lockgen.cli import output
from lockgen.cli.choosing import Json, add_environments_option, for_each_environment, with_targets
from lockgen.cli.editing import add_prove_option, sharing_learnt_rules, while_solving
from lockgen.spec.discovery import find_spec

if TYPE_CHECKING:
    from lockgen.spec.model import Spec


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `lockgen solve`."""
    parser.add_argument(
        "spec", metavar="SPEC", type=Path, nargs="?", help="the spec (default: the one in this folder or above)"
    )
    add_environments_option(parser)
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


def run(arguments: argparse.Namespace) -> int:
    """Update the lock of each environment, and report what is locked and what changed."""
    from lockgen.spec.load import load_environments

    path = arguments.spec or find_spec()
    specs = load_environments(path, arguments.environments)
    names = _upgraded_names(specs, arguments.upgrade_package)
    work = {
        spec.environment: partial(_solve, spec, targets, names[spec.environment], arguments)
        for spec, targets in with_targets(specs, arguments.target)
    }
    with sharing_learnt_rules(specs[0], arguments):
        code = for_each_environment(work, as_json=arguments.json)
    if not (arguments.environments or arguments.dry_run):
        from lockgen.lock.write import remove_locks_of_former_environments

        for file in remove_locks_of_former_environments(specs[0]):
            output.remark("removed", f"{file}, whose environment the spec no longer has")
    return code


def _upgraded_names(specs: list[Spec], names: list[str]) -> dict[str, list[str]]:
    """Give each environment the packages to upgrade that it has. One that none has goes to all, for the error."""
    if len(specs) == 1 or not names:
        return {spec.environment: names for spec in specs}
    from packaging.utils import canonicalize_name

    from lockgen.project.freshness import earlier_locks
    from lockgen.solver.api import upgradable_names

    known = {spec.environment: upgradable_names(spec, earlier_locks(spec, replacing=True)) for spec in specs}
    unknown = set(map(canonicalize_name, names)).difference(*known.values())
    return {key: [name for name in names if canonicalize_name(name) in own | unknown] for key, own in known.items()}


def _solve(spec: Spec, targets: list[str], upgraded: list[str], arguments: argparse.Namespace) -> Json | None:
    from lockgen.cli.report import report_solve, report_unchanged
    from lockgen.solving import update_lock

    if arguments.prove and len(spec.environments) > 1:
        # The proof of an earlier environment may have learnt a rule.
        spec = lockgen.load_spec(spec.path, environment=spec.environment)
    update = update_lock(
        spec,
        targets=targets,
        upgrade=arguments.upgrade,
        upgrade_packages=upgraded,
        offline=arguments.offline,
        refresh=arguments.refresh,
        prove=arguments.prove,
        dry_run=arguments.dry_run,
        wants_resolution=arguments.json or output.verbosity() > 0,
        while_solving=while_solving,
    )
    if update.resolution is None:
        report_unchanged(spec, update.earlier[0], update.files)
        return None
    if len(update.earlier) > 1:
        output.remark("note", "the lock had a merge conflict; both sides' versions were kept where they fit")
    return report_solve(
        spec,
        update.resolution,
        next(iter(update.earlier), None),
        update.files,
        as_json=arguments.json,
        about=None if arguments.upgrade else upgraded,
    )
