"""What a lock holds: its packages with their sizes, and the tree of who needs what."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from packaging.utils import canonicalize_name

from lockgen.base.errors import InputError, SystemFault
from lockgen.base.locations import absolute_url, local_path
from lockgen.base.wording import did_you_mean, format_size
from lockgen.lock.graph import dependencies
from lockgen.lock.model import LockedPackage, LockedTarget

if TYPE_CHECKING:
    from pathlib import Path

_REQUESTS_AT_ONCE = 24


@dataclass(frozen=True)
class Download:
    bytes: int
    # How many files are not counted, since their size is not known.
    unknown: int

    @classmethod
    def of(cls, sizes: Iterable[int | None]) -> Download:
        sizes = list(sizes)
        return cls(sum(filter(None, sizes)), sizes.count(None))

    def __str__(self) -> str:
        return "unknown" if self.unknown and not self.bytes else "over " * bool(self.unknown) + format_size(self.bytes)


def has_a_file(package: LockedPackage) -> bool:
    return package.kind in ("conda", "wheel", "sdist")


def sizes_of(packages: Iterable[LockedPackage], folder: Path, *, offline: bool) -> dict[str, int | None]:
    """By URL. A lock holds no sizes, so each file's server is asked once, and the answer is kept under its hash."""
    from concurrent.futures import ThreadPoolExecutor

    from lockgen.net.cache import Bucket
    from lockgen.net.http import Http

    known = Bucket("sizes-v1")

    def size_of(package: LockedPackage) -> int | None:
        if path := local_path(absolute_url(package.url, folder)):
            return path.stat().st_size if path.is_file() else None
        key = package.sha256 or package.url
        size: int | None = known.get(key)
        if size is None:
            try:
                size = http.size(package.url)
            except SystemFault:
                http.offline = True  # One failure has waited through every retry, and the others would too.
                return None
            known.put(key, size)
        return size

    files = {package.url: package for package in packages if has_a_file(package)}
    with contextlib.closing(Http(offline=offline)) as http, ThreadPoolExecutor(_REQUESTS_AT_ONCE) as threads:
        return dict(zip(files, threads.map(size_of, files.values()), strict=True))


@dataclass(frozen=True)
class Branch:
    name: str
    version: str
    source: str
    # The bound between this package and the one above it, if there is one.
    requirement: str
    # Its own branches are shown where it first appears.
    repeated: bool
    children: list[Branch] = field(default_factory=list)


def tree(targets: Sequence[LockedTarget], name: str | None, *, invert: bool) -> dict[str, list[Branch]]:
    """By target: from the named package or else the spec's entries, what each needs; if `invert`, who needs each."""
    known = {known for locked in targets for package in locked.packages for known in package.names}
    if name and canonicalize_name(name) not in known:
        raise InputError(f'"{name}" is not in the lock', hint=did_you_mean(name, known))
    return {locked.target.name: _tree(locked, name, invert) for locked in targets}


def _tree(locked: LockedTarget, name: str | None, invert: bool) -> list[Branch]:
    edges = [edge for edge in dependencies(locked) if not edge.optional]
    below: dict[str, dict[str, tuple[LockedPackage, str]]] = {}
    for edge in edges:
        if edge.holder:
            upper, lower = (edge.package, edge.holder) if invert else (edge.holder, edge.package)
            below.setdefault(upper.url, {}).setdefault(lower.url, (lower, edge.requirement * edge.has_bound))
    if name:
        tops = [package for package in locked.packages if canonicalize_name(name) in package.names]
    else:
        lower_ones = {url for lowers in below.values() for url in lowers}
        named = set() if invert else {edge.package.url for edge in edges if edge.holder is None}
        tops = [package for package in locked.packages if package.url in named or package.url not in lower_ones]
    seen: set[str] = set()
    roots: list[Branch] = []
    # Packages that need each other in a circle may be below no top.
    for top in (*sorted(tops, key=lambda package: package.name), *(() if name else locked.packages)):
        pending = [(top, "", roots)] if top in tops or top.url not in seen else []
        while pending:
            package, requirement, siblings = pending.pop()
            lowers = sorted(below.get(package.url, {}).values(), key=lambda pair: pair[0].name, reverse=True)
            branch = Branch(
                package.name, package.version, package.kind, requirement, bool(lowers) and package.url in seen
            )
            siblings.append(branch)
            pending += [] if branch.repeated else [(*pair, branch.children) for pair in lowers]
            seen.add(package.url)
    return roots


def flattened(branches: list[Branch]) -> Iterator[tuple[int, Branch]]:
    """Each with its depth, from the top down."""
    pending = [(0, branch) for branch in reversed(branches)]
    while pending:
        depth, branch = pending.pop()
        yield depth, branch
        pending += ((depth + 1, child) for child in reversed(branch.children))
