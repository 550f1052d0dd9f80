"""Install the locked environment, or bring it up to date."""

from __future__ import annotations

import argparse
import shlex
import sys
from dataclasses import asdict
from typing import TYPE_CHECKING

from lockgen.cli import installing, output
from lockgen.cli.choosing import chosen_source
from lockgen.spec.discovery import DEFAULT_ENVIRONMENT

if TYPE_CHECKING:
    from lockgen.install.environment import Environment
    from lockgen.lock.model import LockedPackage
    from lockgen.prefix.installed import Installed
    from lockgen.prefix.sync import Changes


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `lockgen install`."""
    installing.add_place_options(parser)
    parser.add_argument(
        "--dry-run", action="store_true", help="show what would be added and removed, and change nothing"
    )
    parser.add_argument(
        "--yes",
        "-y",
        action="store_true",
        help="agree to remove packages from an environment that is in use, or that lockgen did not make",
    )
    parser.add_argument(
        "--compile", action="store_true", help="compile bytecode, for an environment that jobs cannot write to"
    )
    parser.add_argument("--no-local", action="store_true", help="leave out local projects, and need none of their code")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def run(arguments: argparse.Namespace) -> None:
    """Install the environment and print its prefix, or show what an install would change."""
    from lockgen.install.environment import choose_environment, mark_ready
    from lockgen.install.places import remember_target
    from lockgen.prefix.sync import Policy, foreseen_changes

    source = chosen_source(arguments.source, arguments.environment)
    environment = choose_environment(source, with_local=not arguments.no_local, **installing.place_options(arguments))

    def consents(question: str) -> bool:
        if arguments.yes or not (sys.stdin and sys.stdin.isatty()):
            return bool(arguments.yes)
        output.remark("warning", question)
        print("Go on? [y/N] ", end="", file=sys.stderr, flush=True)
        return sys.stdin.readline().strip().lower() in ("y", "yes")

    policy = Policy(hashing=True, consents=consents, compile_bytecode=arguments.compile)
    place = shlex.quote(arguments.name or str(environment.prefix))
    option = "" if arguments.environment == DEFAULT_ENVIRONMENT else f" --environment {arguments.environment}"
    ways_to_use = f"`lockgen run{option}`, `lockgen shell{option}` or `conda activate {place}`"
    if arguments.dry_run:
        changes = foreseen_changes(environment.prefix, environment.locked, policy)
    else:
        changes = installing.install(environment, policy, offline=arguments.offline)
        if arguments.prefix is None and arguments.name is None:
            remember_target(environment.opened, environment.locked.target.platform, arguments.target)
        mark_ready(environment, source)
        if environment.opened.pack and environment.opened.pack.is_standalone:
            from lockgen.wrapper.standalone import write_activate_script

            ways_to_use = f"`. {shlex.quote(str(write_activate_script(environment.prefix)))}`"
    if arguments.json:
        output.show_json(_as_json(environment, changes))
    elif arguments.dry_run:
        _show_dry_run(environment, changes)
    else:
        if changes.written:
            output.remark("hint", f"use it with {ways_to_use}")
        output.show(str(environment.prefix))


def _show_dry_run(environment: Environment, changes: Changes) -> None:
    rows = [("remove", package.name, package.version) for package in changes.removed]
    rows += [("add", package.name, package.version) for package in changes.added]
    if rows:
        output.show_table(("change", "package", "version"), rows)
    output.remark("dry run", f"{environment.prefix} would {'change' if rows else 'keep its packages'}")


def _as_json(environment: Environment, changes: Changes) -> dict[str, object]:
    def described(package: LockedPackage | Installed) -> dict[str, str]:
        return {"name": package.name, "version": package.version, "manager": package.manager}

    return {
        "prefix": str(environment.prefix),
        "target": environment.locked.target.name,
        "packages": len(environment.locked.packages),
        "changed": changes.written,
        "added": [described(package) for package in changes.added],
        "removed": [described(package) for package in changes.removed],
        "clashes": [asdict(clash) for clash in changes.clashes],
        "notes": [note.as_json(("level", "text")) for note in environment.all_notes],
    }
