"""This module has the options and the steps that `install`, `run`, `shell`, `verify` and `pack` share."""

from __future__ import annotations

import argparse
import contextlib
import os
import signal
import sys
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lockgen.base.errors import BuildFailed, CheckError, Problem
from lockgen.cli import output
from lockgen.cli.choosing import add_environment_option, chosen_source

if TYPE_CHECKING:
    from lockgen.base.wording import Note
    from lockgen.install.environment import Environment
    from lockgen.prefix.readiness import ReadyPrefix
    from lockgen.prefix.sync import Changes, Policy


# These are the exit codes that a shell gives in the same cases.
_NOT_EXECUTABLE, _NOT_FOUND = 126, 127
# Each older lock that a job still runs on takes one more try.
_MOST_INSTALLS = 100


def add_source_options(parser: argparse.ArgumentParser, target_help: str, *, positional: bool = True) -> None:
    """Add the options that choose a lock, one of its targets and its groups."""
    if positional:
        parser.add_argument(
            "source", metavar="SPEC_OR_LOCK", type=Path, nargs="?", help="a spec, a conda-lock file or a pack"
        )
    add_environment_option(parser)
    parser.add_argument("--target", metavar="T", help=target_help)
    add_group_options(parser)
    parser.add_argument("--offline", action="store_true", help="use only the cache")


def add_group_options(parser: argparse.ArgumentParser) -> None:
    """Add `--group` and `--no-groups`."""
    groups = parser.add_mutually_exclusive_group()
    groups.add_argument(
        "--group",
        metavar="NAME",
        dest="groups",
        action="append",
        help="take this group besides the main packages (repeatable; a new environment has every group)",
    )
    groups.add_argument(
        "--no-groups", dest="groups", action="store_const", const=[], help="take only the main packages"
    )


def add_place_options(
    parser: argparse.ArgumentParser,
    target_help: str = "choose among several targets of this machine's platform",
    *,
    positional: bool = True,
) -> None:
    """Add the options that choose what to install and where to put it."""
    add_source_options(parser, target_help, positional=positional)
    place = parser.add_mutually_exclusive_group()
    place.add_argument(
        "--prefix",
        "-p",
        metavar="P",
        type=Path,
        help="the environment's folder (default: .lockgen/envs/NAME beside the lock)",
    )
    place.add_argument("--name", "-n", metavar="N", help="the environment's name for `conda activate`")


def place_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Return the options that choose an environment, as keyword arguments for `choose_environment`."""
    return {key: getattr(arguments, key) for key in ("prefix", "name", "target", "groups")}


@contextlib.contextmanager
def entered(arguments: argparse.Namespace) -> Iterator[ReadyPrefix]:
    """Install the environment if that is needed, and yield it with all the variables of a process in it.

    The prefix counts as in use during the block, and for as long as a program that replaces this one runs.
    """
    from lockgen.prefix.activation import activated_environment
    from lockgen.prefix.readiness import find_ready

    source = chosen_source(arguments.source, arguments.environment)
    has_choices = arguments.name is not None or arguments.target is not None or arguments.groups is not None
    with contextlib.ExitStack() as in_use:
        ready = None if has_choices else find_ready(source, arguments.prefix, in_use)
        ready = ready or _make_ready(source, arguments, in_use)
        # Packages in the user's own site-packages would come before the locked ones.
        yield ready._replace(env=activated_environment(ready.prefix, {"PYTHONNOUSERSITE": "1", **ready.env}))


def _make_ready(source: Path, arguments: argparse.Namespace, in_use: contextlib.ExitStack) -> ReadyPrefix:
    """Check the lock, install what the prefix lacks, and mark it as in use.

    If a running job is in the way of the install, a spare prefix is taken.
    """
    from dataclasses import replace

    from lockgen.base.names import MAIN_GROUP
    from lockgen.install.environment import environment_to_run, is_installed, mark_ready, without_groups
    from lockgen.prefix.state import is_complete
    from lockgen.prefix.sync import Policy, PrefixInUse
    from lockgen.prefix.use import mark_in_use

    environment = usual = environment_to_run(source, **place_options(arguments))
    if is_installed(environment) and environment.gpu_note and environment.gpu_note.level == "warning":
        _show_note(environment.gpu_note)
    spares = (usual.prefix.with_name(f"{usual.prefix.name}@@{number}") for number in range(2, _MOST_INSTALLS + 2))
    just_installed = None
    for _ in range(_MOST_INSTALLS):
        # The mark comes first, so that no other install can come between the answer and the command.
        in_use.enter_context(mark_in_use(environment.prefix))
        is_new = environment is just_installed
        if is_complete(environment.prefix, environment.locked) if is_new else is_installed(environment):
            mark_ready(environment, source)
            return environment.as_ready
        in_use.close()
        try:
            install(environment, Policy(sparing=True), offline=arguments.offline)
            just_installed = environment
        except BuildFailed as failure:
            if MAIN_GROUP in failure.groups or arguments.groups is not None:
                raise
            output.remark("warning", f"{failure.going_on}; `lockgen install` shows why")
            environment = usual = replace(without_groups(environment, failure.groups), notes=())
        except PrefixInUse:
            if arguments.prefix is not None or arguments.name is not None:
                raise
            output.remark("note", f"a running program uses {environment.prefix}, so this one gets another environment")
            environment = replace(usual, prefix=next(spares), notes=())
    raise CheckError(f"{environment.prefix} is not complete after installing it", hint="run `lockgen install`")


def _show_note(note: Note) -> None:
    output.remark(note.level, note.text)
    if note.fix:
        output.remark("hint", note.fix)


def check_program(word: str, prefix: Path, variables: dict[str, str]) -> int:
    """Warn of a program that would not see the locked packages. Return an exit code if it must not start, or else 0."""
    from lockgen.prefix.programs import outside_python

    outside = outside_python(word, prefix, variables)
    if outside and outside.is_fallback:
        message = f'there is no program "{outside.interpreter.name}" in {prefix}'
        detail = f"{outside.interpreter} was not started in its place, because it does not see the locked packages"
        hint = "use `python` for the environment's Python, or give the other Python's full path"
        output.show_problems([Problem(message, (detail,), (hint,))])
        return _NOT_FOUND
    if outside:
        output.remark("warning", str(outside))
        if outside.program != outside.interpreter:
            output.remark("hint", "add its package to the spec, or run it with the environment's `python`")
    return 0


def become(words: list[str], prefix: Path, variables: dict[str, str], tasks: Collection[str] = ()) -> int:
    """Replace this process with a command, so that signals and the exit code are the command's own.

    The function returns only if the command cannot be started, and then with the exit code for that.
    """
    from lockgen.prefix.programs import find_program

    if code := check_program(words[0], prefix, variables):
        return code
    sys.stdout.flush()
    sys.stderr.flush()
    # Python ignores these signals, and the command would inherit that.
    former = {number: signal.signal(number, signal.SIG_DFL) for number in (signal.SIGPIPE, signal.SIGXFSZ)}
    program = find_program(words[0], variables)
    try:
        # Given a bare name, exec would go on along the PATH if the environment's own program fails to start.
        os.execvpe(program or words[0], words, variables)
    except (FileNotFoundError, ValueError):
        if program:
            output.remark("error", f"{program} cannot be run, because the interpreter that it names does not exist")
        else:
            output.remark("error", f'there is no program "{words[0]}" in {prefix} or on PATH')
            if tasks:
                from lockgen.base.wording import listed

                output.remark("hint", f"the spec's tasks are {listed(sorted(tasks))}")
        return _NOT_FOUND
    except OSError as error:
        output.remark("error", f'"{words[0]}" cannot be run: {error.strerror}')
        return _NOT_EXECUTABLE
    finally:
        for number, handler in former.items():
            signal.signal(number, handler)


def install(environment: Environment, policy: Policy, *, offline: bool) -> Changes:
    """Install an environment with progress bars, and tell the user what changed."""
    from lockgen.base.wording import counted, listed
    from lockgen.cli.bars import bars
    from lockgen.host.probe import probe_host
    from lockgen.install.environment import sync
    from lockgen.install.gpu import require_usable_gpu

    require_usable_gpu(environment.opened, environment.locked, probe_host())
    for note in environment.all_notes:
        _show_note(note)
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
    # A package that was replaced or repaired is among the removed ones too, but it is not gone.
    gone = {package.name for package in changes.removed}
    for package in locked.packages:
        gone -= {package.name, *package.names}
    if gone:
        output.remark("note", f"removed {listed(sorted(gone))}")
    counts = f"{len(changes.added)} added, {len(changes.removed)} removed, " if changes.written else ""
    output.remark(
        "installed" if changes.written else "unchanged",
        f"{locked.target.name} in {prefix} ({counts}{counted(len(locked.packages), 'package')} in all)",
    )
    return changes
