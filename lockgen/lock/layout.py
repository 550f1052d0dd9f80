"""Which file of a lock holds which target, and the keys of lockgen's own data in it."""

from __future__ import annotations

from pathlib import Path

from lockgen.lock.model import Lock, LockedTarget
from lockgen.spec.model import LOCK_SUFFIX

FORMAT = 1

FORMAT_KEY = "lockgen.format"
NAME_KEY = "lockgen.name"
COMPANIONS_KEY = "lockgen.companions"


def target_key(platform: str) -> str:
    return f"lockgen.{platform}"


def package_key(platform: str, manager: str, name: str) -> str:
    return f"lockgen.{platform}.{manager}.{name}"


def companion_path(path: Path, target_name: str) -> Path:
    return path.with_name(f"{path.name.removesuffix(LOCK_SUFFIX)}.{target_name}{LOCK_SUFFIX}")


def split_targets(lock: Lock) -> tuple[list[LockedTarget], list[LockedTarget]]:
    """The targets of the main file, and those that get a file each because their platform is taken."""
    main: dict[str, LockedTarget] = {}
    others = []
    for each in sorted(lock.targets, key=lambda each: (each.target.name != each.target.platform, each.target.name)):
        if main.setdefault(each.target.platform, each) is not each:
            others.append(each)
    return [main[platform] for platform in sorted(main)], others
