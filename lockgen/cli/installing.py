"""The options and the steps that `install`, `run` and `pack` share."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from lockgen.base.wording import counted, listed
from lockgen.cli import output
from lockgen.cli.bars import bars

if TYPE_CHECKING:
    from lockgen.install.environment import Environment
    from lockgen.prefix.sync import Changes


def add_source_options(parser: argparse.ArgumentParser, target_help: str) -> None:
    parser.add_argument("source", metavar="SPEC_OR_LOCK", type=Path, help="a spec, a conda-lock file or a pack")
    parser.add_argument("--target", metavar="T", help=target_help)
    add_group_options(parser)
    parser.add_argument("--offline", action="store_true", help="use only the cache")


def add_group_options(parser: argparse.ArgumentParser) -> None:
    groups = parser.add_mutually_exclusive_group()
    groups.add_argument(
        "--group",
        metavar="NAME",
        dest="groups",
        action="append",
        help="take this group besides the main packages (repeatable; default: every group)",
    )
    groups.add_argument(
        "--no-groups", dest="groups", action="store_const", const=[], help="take only the main packages"
    )


def add_environment_options(
    parser: argparse.ArgumentParser, target_help: str = "choose among several targets of this machine's platform"
) -> None:
    add_source_options(parser, target_help)
    place = parser.add_mutually_exclusive_group()
    place.add_argument(
        "--prefix",
        "-p",
        metavar="P",
        type=Path,
        help="the environment's folder (default: .lockgen/envs beside the lock)",
    )
    place.add_argument("--name", "-n", metavar="N", help="the environment's name for `conda activate`")


def chosen_environment(arguments: argparse.Namespace, *, as_installed: bool = False) -> Environment:
    from lockgen.install.environment import choose_environment

    return choose_environment(
        arguments.source,
        prefix=arguments.prefix,
        name=arguments.name,
        target=arguments.target,
        groups=arguments.groups,
        as_installed=as_installed,
    )


def install(environment: Environment, *, offline: bool) -> Changes:
    from lockgen.install.environment import sync

    for level, text in environment.remarks:
        output.remark(level, text)
    locked, prefix = environment.locked, environment.prefix
    with bars() as progress:
        changes = sync(
            environment.opened, locked, prefix, groups=environment.groups, offline=offline, progress=progress
        )
    for clash in changes.clashes:
        others = f" and {counted(len(clash.files) - 1, 'other file')}" if clash.files[1:] else ""
        output.remark("warning", f"{listed(clash.packages)} each have their own {clash.files[0]}{others}")
    staying = {name for package in locked.packages for name in (package.name, *package.names)}
    if gone := sorted({package.name for package in changes.removed} - staying):
        output.remark("note", f"removed {listed(gone)}")
    counts = f"{len(changes.added)} added, {len(changes.removed)} removed, " if changes.written else ""
    output.remark(
        "installed" if changes.written else "unchanged",
        f"{locked.target.name} in {prefix} ({counts}{counted(len(locked.packages), 'package')} in all)",
    )
    return changes
