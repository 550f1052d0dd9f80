"""Runs all of `verify`'s checks on one target.

A target of this machine's platform is checked where it is installed. Any other is first unpacked in a scratch folder.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from lockgen.base.errors import CheckError
from lockgen.base.progress import Progress, silent
from lockgen.base.wording import command_line
from lockgen.host.probe import Host, probe_host
from lockgen.install.environment import Environment, choose_environment, lay_out
from lockgen.install.gpu import unused_gpu_note
from lockgen.lock.model import LockedPackage, LockedTarget
from lockgen.net.cache import lock_cache
from lockgen.prefix.emulator import fetch_emulator, require_emulable
from lockgen.prefix.guard import is_environment
from lockgen.prefix.inventory import take_inventory
from lockgen.prefix.result import Result
from lockgen.prefix.runner import Runner
from lockgen.prefix.scratch import scratch_folder
from lockgen.project.opened import open_lock, pick_target, resolve_prefix, with_groups
from lockgen.verify.running import check_variables, running_checks, skipped
from lockgen.verify.static import static_checks

Mode = Literal["native", "emulated", "static"]


@dataclass(frozen=True)
class Options:
    """The options of `lockgen verify`, under the names of its flags."""

    prefix: Path | None = None
    name: str | None = None
    target: str | None = None
    groups: Collection[str] | None = None
    static: bool = False
    emulate: bool = False
    skip_gpu: bool = False
    skip: Sequence[str] = ()
    offline: bool = False
    # How many seconds each command may take.
    timeout: float = 900


@dataclass(frozen=True)
class Verification:
    """The results of every check on one target."""

    target: str
    mode: Mode
    # This is None if the target was checked in a scratch folder.
    prefix: str | None
    results: tuple[Result, ...]

    @property
    def passed(self) -> bool:
        """Return whether no check failed. A warning does not count as a failure."""
        return all(result.status != "failed" for result in self.results)


def verify(
    path: Path,
    options: Options,
    *,
    fetching: Callable[[], contextlib.AbstractContextManager[Progress]] = lambda: contextlib.nullcontext(silent),
    announce: Callable[[str], None] = lambda text: None,
) -> Verification:
    """Verify the environment of the spec or lock at `path`.

    A failed check is part of the result, and an error is raised only if nothing can be checked. `fetching` opens a
    progress display for downloads, and `announce` is told of each step before it starts.
    """
    host = probe_host()
    environment = _environment_to_check(path, options, host)
    locked = environment.locked
    foreign = locked.target.platform != host.platform
    mode: Mode = "static" if foreign or options.static else "native"
    if options.emulate:
        mode = "emulated"
    scratch = foreign and options.prefix is None and options.name is None
    emulator = None
    unbuilt: list[LockedPackage] = []
    with contextlib.ExitStack() as stack:
        stack.enter_context(lock_cache())
        if options.emulate:
            require_emulable(locked.target, host)
            with fetching() as progress:
                emulator = fetch_emulator(locked.target, host, offline=options.offline, progress=progress)
        if scratch:
            unbuilt = [] if emulator else _unbuilt_recipes(locked)
            locked = replace(locked, packages=tuple(each for each in locked.packages if each not in unbuilt))
            environment = replace(environment, locked=locked, prefix=stack.enter_context(scratch_folder()))
            with fetching() as progress:
                lay_out(environment.opened, locked, environment.prefix, offline=options.offline, progress=progress)
        prefix, install = environment.prefix, _install_command(path, options, environment.groups)
        if not is_environment(prefix):
            raise CheckError(f"there is no environment in {prefix}", hint=f"run `{install}`")
        announce(f"reading the environment of {locked.target.name}")
        repair = "a package is faulty as published: bound it to another version" if scratch else f"run `{install}`"
        inventory = take_inventory(prefix)
        results = list(static_checks(environment, inventory, host, repair, unbuilt))
        results = [skipped(result.check, options.skip) or result for result in results]
        if mode == "static":
            results.append(Result("running", "skipped", "nothing was imported or run"))
        else:
            variables = check_variables(locked, prefix, skip_gpu=options.skip_gpu, foreign=foreign)
            if emulator:
                runner = emulator.runner(locked, prefix, variables, options.timeout)
            else:
                runner = Runner(prefix, variables, options.timeout)
            results += running_checks(
                environment,
                inventory,
                runner,
                host,
                repair,
                skip_gpu=options.skip_gpu,
                skip=options.skip,
                announce=announce,
            )
    # Either flag says that the user wants this target whatever the machine has.
    if not (options.skip_gpu or options.target):
        note = unused_gpu_note(environment.opened, locked, host, prefix if options.prefix or options.name else None)
        if note and note.level == "warning":
            results.append(Result("gpu", "warning", "the GPU is not used", (note.text,), (note.fix,)))
    return Verification(locked.target.name, mode, None if scratch else str(prefix), tuple(results))


def _unbuilt_recipes(locked: LockedTarget) -> list[LockedPackage]:
    """Return the recipes that have no build in the cache. For another platform, a build is slow or impossible."""
    from lockgen.build import cache

    return [package for package in locked.recipes if cache.find(package) is None]


def _environment_to_check(path: Path, options: Options, host: Host) -> Environment:
    """Choose the target and the prefix as `install` does, but also allow a target of another platform."""
    if options.target:
        opened = open_lock(path)
        locked = pick_target(opened, options.target)
        if locked.target.platform != host.platform:
            prefix = resolve_prefix(opened, options.prefix, options.name)
            return Environment(opened, with_groups(opened, locked, options.groups), prefix, options.groups, ())
    return choose_environment(
        path,
        prefix=options.prefix,
        name=options.name,
        target=options.target,
        groups=options.groups,
        as_installed=True,
        host=host,
    )


def _install_command(path: Path, options: Options, groups: Collection[str] | None) -> str:
    """Return the command that installs the environment which these options refer to."""
    words = []
    for flag, value in (("--prefix", options.prefix), ("--name", options.name), ("--target", options.target)):
        if value:
            words += [flag, str(value)]
    for group in sorted(groups or ()):
        words += ["--group", group]
    if groups is not None and not groups:
        words.append("--no-groups")
    return command_line("install", path, *words)
