"""Putting wheels on top of a prefix's conda packages, with the same result whatever uv does first."""

from __future__ import annotations

import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from lockgen.base.errors import Problem, SystemFault
from lockgen.base.progress import Progress
from lockgen.lock.model import LockedTarget
from lockgen.prefix.claims import Artifact, site_packages_of, size_of
from lockgen.prefix.installed import distribution_folders, distribution_name, read_distribution
from lockgen.prefix.plan import differs
from lockgen.prefix.removal import remove_files
from lockgen.prefix.wheels import forget_unpacked, install_wheels, into_foreign, into_python

_STAGE = "installing wheels"


class WheelLayer:
    def __init__(
        self, locked: LockedTarget, prefix: Path, shared: Mapping[str, list[Artifact]], *, foreign: bool, lock: int
    ) -> None:
        self._prefix, self._shared, self._lock = prefix, shared, lock
        self._site = prefix / (site_packages_of(locked) or "")
        self._destination = into_foreign(self._site, locked) if foreign else into_python(prefix / "bin/python")

    def install(self, wheels: Sequence[Artifact], progress: Progress) -> None:
        done = 0
        for batch in self._batches(wheels):
            progress(_STAGE, done, len(wheels))
            self._install(batch)
            # Prefixes may share uv's unpacked files by hard link, so an edit in one of them spoils the next.
            if spoilt := [wheel for wheel in batch if self._wrong_file(wheel)]:
                forget_unpacked(wheel.package.name for wheel in spoilt)
                self._install(spoilt)
                for wheel in spoilt:
                    if path := self._wrong_file(wheel):
                        raise SystemFault(f"{self._prefix / path} is not as {wheel.file.name} has it")
            done += len(batch)
        for folder in (self._prefix, self._site):
            (folder / ".lock").unlink(missing_ok=True)  # uv's; ours covers it.
        progress(_STAGE, done, len(wheels))

    def _batches(self, wheels: Sequence[Artifact]) -> Iterator[list[Artifact]]:
        """All at once, except that a wheel which overwrites another's file comes after it, alone."""
        late: set[str] = set()
        for path, claimants in self._shared.items():
            rivals = [claimant for claimant in claimants if claimant.package.manager == "pip"]
            if differs(path, rivals):
                late.update(rival.package.name for rival in rivals[1:])
        yield [wheel for wheel in wheels if wheel.package.name not in late]
        yield from ([wheel] for wheel in wheels if wheel.package.name in late)

    def _install(self, batch: Sequence[Artifact]) -> None:
        names = {wheel.package.name for wheel in batch}
        # Copying over a file that is a hard link would write into the cache.
        in_the_way = {path for path in self._shared if any(path in wheel.claims for wheel in batch)}
        # Another tool's lock may hold a distribution twice. As with pip, the wheel then replaces conda's.
        for record in distribution_folders(self._prefix):
            if distribution_name(record) in names:
                in_the_way |= read_distribution(self._prefix, record).files
        remove_files(self._prefix, in_the_way)
        failure = Problem(f"wheels cannot be installed into {self._prefix}")
        install_wheels([(wheel.file, wheel.sha256) for wheel in batch], self._destination, failure, [self._lock])

    def _wrong_file(self, wheel: Artifact) -> str | None:
        for path, claim in wheel.claims.items():
            # The installer may write its own version of what is in .dist-info.
            is_copied = claim.size is not None and ".dist-info/" not in path
            if is_copied and (
                size_of(self._prefix, path) != claim.size or _crc_of(f"{self._prefix}/{path}") != claim.crc
            ):
                return path
        return None


def _crc_of(path: str) -> int:
    crc = 0
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123
        while chunk := file.read(1 << 20):
            crc = zlib.crc32(chunk, crc)
    return crc
