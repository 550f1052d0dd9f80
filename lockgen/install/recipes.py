"""The recipes of several targets at once: what is pending, building it, and publishing it."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from lockgen.base.errors import InputError, Problem
from lockgen.base.progress import Progress
from lockgen.build import cache
from lockgen.build.cache import Built
from lockgen.build.channel import write_channel
from lockgen.build.machines import RUNNERS, can_build, cannot_build_error
from lockgen.build.staging import Staging
from lockgen.host.probe import Host
from lockgen.install.artifacts import BuildingArtifacts
from lockgen.lock.model import LockedPackage, LockedTarget
from lockgen.project.opened import OpenedLock, pick_target
from lockgen.recipe.requirements import names_in


@dataclass(frozen=True)
class Outcome:
    locked: LockedTarget
    package: LockedPackage
    built: Built | None
    was_cached: bool = False
    # Where to build it, if not here.
    problem: Problem | None = None
    # The channel's file, if that has it and the cache does not.
    published: Path | None = None

    @property
    def state(self) -> str:
        if self.built is None:
            return "in channel" if self.published else "elsewhere"
        return "cached" if self.was_cached else "built"

    @property
    def needs_from_index(self) -> list[str]:
        """Its requirements that are not conda packages in this lock, though a channel's package needs them to be."""
        providers = {name: self.locked.provider(name) for name in names_in(self.package.requires)}
        return sorted(name for name, provider in providers.items() if provider and provider.manager == "pip")


def recipes_of(locked: LockedTarget) -> list[LockedPackage]:
    return [package for package in locked.packages if package.recipe]


def chosen_targets(opened: OpenedLock, names: Collection[str]) -> list[LockedTarget]:
    if opened.pack:
        raise InputError(f"{opened.path} is a pack, whose packages are built already", hint="name its spec or lock")
    return [pick_target(opened, name) for name in dict.fromkeys(names)] or list(opened.lock.targets)


def build_targets(
    opened: OpenedLock, names: Collection[str], channel: Path | None, host: Host, *, offline: bool, progress: Progress
) -> Iterator[Outcome]:
    """A target that is named must be built. With no names, one that cannot be built here is only reported."""
    for locked in chosen_targets(opened, names):
        cached = {package.name for package in recipes_of(locked) if cache.find(package)}
        foreign = locked.target.platform != host.platform
        with BuildingArtifacts(opened, locked, foreign=foreign, offline=offline, progress=progress) as artifacts:
            for package in recipes_of(locked):
                if package.name not in cached and (file := _in_channel(package, channel)):
                    yield Outcome(locked, package, None, published=file)
                elif not names and package.name not in cached and (problem := _obstacle(opened, package, locked, host)):
                    yield Outcome(locked, package, None, problem=problem)
                else:
                    yield Outcome(locked, package, artifacts.recipes.package(package), package.name in cached)


def _in_channel(package: LockedPackage, channel: Path | None) -> Path | None:
    files = (folder / package.file_name for folder in channel.glob("*/")) if channel else ()
    return next((file for file in files if file.is_file()), None)


def _obstacle(opened: OpenedLock, package: LockedPackage, locked: LockedTarget, host: Host) -> Problem | None:
    if not can_build(locked, host):
        return cannot_build_error(package, locked, host).problems[0]
    if Staging.of(package, locked, opened.folder).skips(host.platform):
        return cannot_build_error(package, locked, host, crosses=False).problems[0]
    return None


def publish(folder: Path, outcomes: Sequence[Outcome]) -> None:
    write_channel(folder, [(outcome.built.subdir, outcome.built.file) for outcome in outcomes if outcome.built])


def matrix(opened: OpenedLock, names: Collection[str], channel: Path | None) -> dict[str, list[dict[str, str]]]:
    """One job for each target, since its recipes may need each other.

    Pending is what the channel lacks; with no channel, what the cache lacks.
    """

    def is_done(package: LockedPackage) -> bool:
        return bool(_in_channel(package, channel) if channel else cache.find(package))

    jobs = []
    for locked in chosen_targets(opened, names):
        if pending := [f"{package.name} {package.version}" for package in recipes_of(locked) if not is_done(package)]:
            target = locked.target
            runner = RUNNERS[target.platform]
            jobs.append(
                {"target": target.name, "platform": target.platform, "runner": runner, "packages": ", ".join(pending)}
            )
    return {"include": jobs}
