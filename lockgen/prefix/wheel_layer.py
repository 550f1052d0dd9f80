"""Installs wheels on top of a prefix's conda packages, with a result that does not depend on uv's order."""

from __future__ import annotations

import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path

from lockgen.base.errors import Problem, SystemFault
from lockgen.base.progress import Progress
from lockgen.lock.model import LockedTarget
from lockgen.prefix.claims import Artifact, modified_ns, site_packages_of, size_of
from lockgen.prefix.installed import distribution_folders, distribution_name, read_distribution
from lockgen.prefix.plan import contents_differ
from lockgen.prefix.removal import remove_files
from lockgen.prefix.wheels import (
    forget_links_to,
    forget_unpacked,
    install_wheels,
    into_foreign,
    into_python,
    mark_unpacked,
    unpacked_mark,
)

_STAGE = "installing wheels"


class WheelLayer:
    """Installs wheels into one prefix, and checks the installed files against the wheels.

    `shared` has the paths that several incoming packages claim, and `lock` is the descriptor of the prefix's lock.
    With `trust_dates`, a file is read only if it has been written to since uv's copy was last known to be right.
    """

    def __init__(
        self,
        locked: LockedTarget,
        prefix: Path,
        shared: Mapping[str, list[Artifact]],
        *,
        foreign: bool,
        lock: int,
        cache: Path | None = None,
        trust_dates: bool = False,
    ) -> None:
        self._trust_dates = trust_dates
        self._prefix, self._shared, self._lock, self._cache = prefix, shared, lock, cache
        self._site = prefix / (site_packages_of(locked) or "")
        self._destination = into_foreign(self._site, locked) if foreign else into_python(prefix / "bin/python")

    def install(self, wheels: Sequence[Artifact], progress: Progress) -> None:
        """Install the wheels. Where two have different files at one path, the later wheel's file stays."""
        done = 0
        for batch in self._batches(wheels):
            progress(_STAGE, done, len(wheels))
            self._install_batch(batch)
            self._reinstall_corrupted(batch)
            done += len(batch)
        mark_unpacked(wheels, checked=True)
        for folder in (self._prefix, self._site):
            (folder / ".lock").unlink(missing_ok=True)  # This is uv's lock, which lockgen's own makes needless.
        progress(_STAGE, done, len(wheels))

    def _batches(self, wheels: Sequence[Artifact]) -> list[list[Artifact]]:
        """Put all wheels in one batch, except that a wheel which overwrites another's file comes later, alone."""
        overwriting: set[str] = set()
        for path, claimants in self._shared.items():
            claiming_wheels = [claimant for claimant in claimants if claimant.package.manager == "pip"]
            if contents_differ(path, claiming_wheels):
                overwriting.update(wheel.package.name for wheel in claiming_wheels[1:])
        first = [wheel for wheel in wheels if wheel.package.name not in overwriting]
        return [first, *([wheel] for wheel in wheels if wheel.package.name in overwriting)]

    def _install_batch(self, batch: Sequence[Artifact]) -> None:
        # Copying over a file that is a hard link would write into the cache.
        in_the_way: set[str] = set()
        for wheel in batch:
            in_the_way.update(path for path in wheel.claims if path in self._shared)
        # Another tool's lock may hold a distribution twice. As with pip, the wheel then replaces conda's.
        names = {wheel.package.name for wheel in batch}
        for record in distribution_folders(self._prefix):
            if distribution_name(record) in names:
                in_the_way |= read_distribution(self._prefix, record).files
        remove_files(self._prefix, in_the_way)
        failure = Problem(f"wheels cannot be installed into {self._prefix}")
        files = [(wheel.file, wheel.sha256) for wheel in batch]
        install_wheels(files, self._destination, failure, [self._lock], self._cache)

    def _reinstall_corrupted(self, batch: Sequence[Artifact]) -> None:
        """Unpack a wheel again if an edit in another prefix has reached uv's copy of it through a hard link."""
        wrong_files = {wheel.package.name: self._wrong_files(wheel) for wheel in batch}
        corrupted = [wheel for wheel in batch if wrong_files[wheel.package.name]]
        if not corrupted:
            return
        forget_unpacked([wheel.package.name for wheel in corrupted], self._cache)
        forget_links_to([self._prefix / path for paths in wrong_files.values() for path in paths], self._cache)
        self._install_batch(corrupted)
        for wheel in corrupted:
            for path in self._wrong_files(wheel):
                raise SystemFault(f"{self._prefix / path} differs from the file in {wheel.file.name}")

    def _wrong_files(self, wheel: Artifact) -> list[str]:
        checked_ns = modified_ns(unpacked_mark(wheel)) if self._trust_dates else None
        wrong = []
        for path, claim in wheel.claims.items():
            # The installer may write its own version of what is in .dist-info.
            if claim.size is None or ".dist-info/" in path:
                continue
            file = f"{self._prefix}/{path}"
            is_trusted = checked_ns and (modified_ns(file) or 0) <= checked_ns
            if size_of(self._prefix, path) != claim.size or not (is_trusted or _crc_of(file) == claim.crc):
                wrong.append(path)
        return wrong


def _crc_of(path: str) -> int:
    crc = 0
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123
        while chunk := file.read(1 << 20):
            crc = zlib.crc32(chunk, crc)
    return crc
