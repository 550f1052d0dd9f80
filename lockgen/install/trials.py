"""Installs the trial locks of a proof, one after another, into a scratch prefix."""

from __future__ import annotations

from pathlib import Path

from lockgen.base.progress import Progress, silent
from lockgen.install.artifacts import BuildingArtifacts
from lockgen.lock.model import LockedTarget
from lockgen.prefix.pruning import installing_trial, register_prefix
from lockgen.prefix.sync import Changes, Policy, update_prefix
from lockgen.project.opened import OpenedLock


def install_trial(
    opened: OpenedLock,
    locked: LockedTarget,
    prefix: Path,
    *,
    offline: bool = False,
    progress: Progress = silent,
    policy: Policy | None = None,
) -> Changes:
    """Make a scratch prefix hold exactly `locked`, as an ordinary install would, with three differences.

    Unpacked files in the cache are hashed only if their dates show an edit. The bytecode of a removed package is kept,
    in case a later trial brings that package back. And what only trials have used is deleted from the cache when it
    passes LOCKGEN_TRIAL_CACHE_MB.
    """
    hashes = [package.sha256 for package in locked.packages if package.sha256]
    with (
        installing_trial(hashes),
        BuildingArtifacts(opened, locked, for_trial=True, offline=offline, progress=progress) as artifacts,
    ):
        register_prefix(prefix)
        return update_prefix(prefix, artifacts, None, policy or Policy())
