"""The options and the steps that `install`, `run` and `pack` share."""

from __future__ import annotations

import argparse
import os
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lockgen.base.wording import counted, listed
from lockgen.cli import output
from lockgen.spec.discovery import find_spec

if TYPE_CHECKING:
    from lockgen.install.environment import Environment
    from lockgen.prefix.sync import Changes, Policy


# As a shell has them.
_NOT_EXECUTABLE, _NOT_FOUND = 126, 127


def add_source_options(parser: argparse.ArgumentParser, target_help: str, *, positional: bool = True) -> None:
    if positional:
        parser.add_argument(
            "source", metavar="SPEC_OR_LOCK", type=Path, nargs="?", help="a spec, a conda-lock file or a pack"
        )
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
    parser: argparse.ArgumentParser,
    target_help: str = "choose among several targets of this machine's platform",
    *,
    positional: bool = True,
) -> None:
    add_source_options(parser, target_help, positional=positional)
    place = parser.add_mutually_exclusive_group()
    place.add_argument(
        "--prefix",
        "-p",
        metavar="P",
        type=Path,
        help="the environment's folder (default: .lockgen/envs beside the lock)",
    )
    place.add_argument("--name", "-n", metavar="N", help="the environment's name for `conda activate`")


def place_options(arguments: argparse.Namespace) -> dict[str, Any]:
    return {key: getattr(arguments, key) for key in ("prefix", "name", "target", "groups")}


def entered(arguments: argparse.Namespace) -> tuple[Path, dict[str, str]]:
    """The environment, installed if it has to be, and all the variables of a process in it."""
    from lockgen.prefix.activation import activated_environment
    from lockgen.prefix.readiness import find_ready

    source = arguments.source or find_spec()
    is_plain = arguments.name is None and arguments.target is None and arguments.groups is None
    prefix, env = (is_plain and find_ready(source, arguments.prefix)) or _made_ready(source, arguments)
    # Packages in the user's own site-packages would come before the locked ones.
    return prefix, activated_environment(prefix, {"PYTHONNOUSERSITE": "1", **env})


def _made_ready(source: Path, arguments: argparse.Namespace) -> tuple[Path, dict[str, str]]:
    from lockgen.install.environment import environment_to_run, inputs_of, mark_ready
    from lockgen.prefix.state import is_complete
    from lockgen.prefix.sync import Policy

    environment = environment_to_run(source, **place_options(arguments))
    inputs = inputs_of(environment)
    if not is_complete(environment.prefix, environment.locked):
        install(environment, Policy(sparing=True), offline=arguments.offline)
    mark_ready(environment, source, inputs)
    return environment.prefix, dict(environment.locked.env)


def become(words: list[str], prefix: Path, variables: dict[str, str]) -> int:
    """The command takes over this process, so signals and the exit code are its own. Returns only on failure."""
    sys.stdout.flush()
    sys.stderr.flush()
    # Python ignores these, and the command would inherit that.
    former = {number: signal.signal(number, signal.SIG_DFL) for number in (signal.SIGPIPE, signal.SIGXFSZ)}
    try:
        os.execvpe(words[0], words, variables)
    except (FileNotFoundError, ValueError):
        output.remark("error", f'there is no program "{words[0]}" in {prefix} or on PATH')
        return _NOT_FOUND
    except OSError as error:
        output.remark("error", f'"{words[0]}" cannot be run: {error.strerror}')
        return _NOT_EXECUTABLE
    finally:
        for number, handler in former.items():
            signal.signal(number, handler)


def install(environment: Environment, policy: Policy, *, offline: bool) -> Changes:
    from lockgen.cli.bars import bars
    from lockgen.install.environment import sync

    for note in environment.notes:
        output.remark(note.level, note.text)
    locked, prefix = environment.locked, environment.prefix
    with bars() as progress:
        changes = sync(
            environment.opened,
            locked,
            prefix,
            groups=environment.groups,
            offline=offline,
            progress=progress,
            policy=policy,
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
