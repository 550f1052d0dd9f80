"""This module builds and publishes the recipes of all of a lock's targets, for `lockgen build`."""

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
class RecipeOutcome:
    """An outcome says what became of one recipe for one target."""

    locked: LockedTarget
    package: LockedPackage
    built: Built | None
    was_cached: bool = False
    # If this machine cannot build the package, this says where to build it.
    problem: Problem | None = None
    # This is the package's file in the channel, if the channel has it and the cache does not.
    published: Path | None = None

    @property
    def state(self) -> str:
        """Return the word that the `build` command shows for this outcome."""
        if self.built is None:
            return "in channel" if self.published else "elsewhere"
        return "cached" if self.was_cached else "built"

    @property
    def needs_from_index(self) -> list[str]:
        """Return the requirements that this lock meets with wheels. From a channel, they would need conda packages."""
        providers = {name: self.locked.provider(name) for name in names_in(self.package.requires)}
        return sorted(name for name, provider in providers.items() if provider and provider.manager == "pip")


def _chosen_targets(opened: OpenedLock, names: Collection[str]) -> list[LockedTarget]:
    if opened.pack:
        raise InputError(f"{opened.path} is a pack, whose packages are built already", hint="name its spec or lock")
    return [pick_target(opened, name) for name in dict.fromkeys(names)] or list(opened.lock.targets)


def build_targets(
    opened: OpenedLock, names: Collection[str], channel: Path | None, host: Host, *, offline: bool, progress: Progress
) -> Iterator[RecipeOutcome]:
    """Build the recipes of the named targets, or of all targets, and yield the outcome of each.

    If this machine cannot build for a target, that is an error if the target was named, and is otherwise only reported.
    """
    for locked in _chosen_targets(opened, names):
        cached = {package.name for package in locked.recipes if cache.find(package)}
        foreign = locked.target.platform != host.platform
        with BuildingArtifacts(opened, locked, foreign=foreign, offline=offline, progress=progress) as artifacts:
            for package in locked.recipes:
                was_cached = package.name in cached
                published = None if was_cached else _in_channel(package, channel)
                problem = None if was_cached or published or names else _obstacle(opened, package, locked, host)
                if published or problem:
                    yield RecipeOutcome(locked, package, None, problem=problem, published=published)
                else:
                    yield RecipeOutcome(locked, package, artifacts.recipes.package(package), was_cached)


def _in_channel(package: LockedPackage, channel: Path | None) -> Path | None:
    files = (folder / package.file_name for folder in channel.glob("*/")) if channel else ()
    return next((file for file in files if file.is_file()), None)


def _obstacle(opened: OpenedLock, package: LockedPackage, locked: LockedTarget, host: Host) -> Problem | None:
    """Return why this machine cannot build the package, or None if it can."""
    if not can_build(locked, host):
        return cannot_build_error(package, locked, host).problems[0]
    if Staging.of(package, locked, opened.folder).skips(host.platform):
        return cannot_build_error(package, locked, host, crosses=False).problems[0]
    return None


def publish(folder: Path, outcomes: Sequence[RecipeOutcome]) -> None:
    """Add the built packages to the conda channel in `folder`."""
    write_channel(folder, [(outcome.built.subdir, outcome.built.file) for outcome in outcomes if outcome.built])


def matrix(opened: OpenedLock, names: Collection[str], channel: Path | None) -> dict[str, list[dict[str, str]]]:
    """Return a GitHub Actions matrix of the builds that `channel` lacks or, with no channel, that the cache lacks.

    There is one job for each target, since a target's recipes may need each other.
    """

    def is_done(package: LockedPackage) -> bool:
        return bool(_in_channel(package, channel) if channel else cache.find(package))

    jobs = []
    for locked in _chosen_targets(opened, names):
        if pending := [f"{package.name} {package.version}" for package in locked.recipes if not is_done(package)]:
            target = locked.target
            runner = RUNNERS[target.platform]
            jobs.append(
                {"target": target.name, "platform": target.platform, "runner": runner, "packages": ", ".join(pending)}
            )
    return {"include": jobs}
