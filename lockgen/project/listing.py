"""This module lists what a lock holds: the sizes of its packages, and the tree of their dependencies."""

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
    """This is the total size of some files that must be downloaded."""

    bytes: int
    # The number of files that are not counted, because their size is not known.
    unknown: int

    @classmethod
    def of(cls, sizes: Iterable[int | None]) -> Download:
        """Add up sizes in bytes, where None is a size that is not known."""
        sizes = list(sizes)
        return cls(sum(filter(None, sizes)), sizes.count(None))

    def __str__(self) -> str:
        if not self.unknown:
            return format_size(self.bytes)
        return f"over {format_size(self.bytes)}" if self.bytes else "unknown"


def has_a_file(package: LockedPackage) -> bool:
    """Return whether a package is one file to download, unlike a recipe, a git repository or a folder."""
    return package.kind in ("conda", "wheel", "sdist")


def sizes_of(packages: Iterable[LockedPackage], folder: Path, *, offline: bool) -> dict[str, int | None]:
    """Return the size of each package's file by its URL, or None where that is not known.

    A lock holds no sizes, so each file's server is asked once, and the answer is cached under the file's hash.
    """
    from concurrent.futures import ThreadPoolExecutor

    from lockgen.net.cache import Bucket
    from lockgen.net.http import Http

    known = Bucket("sizes-v1")

    def size_of(package: LockedPackage) -> int | None:
        path = local_path(absolute_url(package.url, folder))
        if path:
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
    """This is a package in the tree of dependencies. The fields' names are the keys of `tree --json`."""

    name: str
    version: str
    source: str
    # The bound between this package and the one above it, if there is one.
    requirement: str
    # The package's children are left out here, because they are shown where it first appears.
    repeated: bool
    children: list[Branch] = field(default_factory=list)


def locked_names(targets: Iterable[LockedTarget]) -> set[str]:
    """Return every normalised name by which a user may mean a package of these targets."""
    names = set()
    for locked in targets:
        for package in locked.packages:
            names.update(package.names)
    return names


def tree(targets: Sequence[LockedTarget], name: str | None, *, invert: bool) -> dict[str, list[Branch]]:
    """Return each target's tree of dependencies, from the named package or else from the spec's entries.

    With `invert`, a package's children are its dependents.
    """
    known = locked_names(targets)
    if name and canonicalize_name(name) not in known:
        raise InputError(f'"{name}" is not in the lock', hint=did_you_mean(name, known))
    return {locked.target.name: _tree_of_target(locked, name, invert) for locked in targets}


# For each package's URL, its children by their URLs, each with the bound between the two.
_Children = dict[str, dict[str, tuple[LockedPackage, str]]]


def _tree_of_target(locked: LockedTarget, name: str | None, invert: bool) -> list[Branch]:
    children: _Children = {}
    child_urls, entry_urls = set(), set()
    for edge in dependencies(locked):
        if edge.optional:
            continue
        if edge.holder:
            parent, child = (edge.package, edge.holder) if invert else (edge.holder, edge.package)
            bound = edge.requirement if edge.has_bound else ""
            children.setdefault(parent.url, {}).setdefault(child.url, (child, bound))
            child_urls.add(child.url)
        elif not invert:
            entry_urls.add(edge.package.url)
    if name:
        roots = [package for package in locked.packages if canonicalize_name(name) in package.names]
    else:
        roots = [package for package in locked.packages if package.url in entry_urls or package.url not in child_urls]
    seen: set[str] = set()
    branches = [_branch_from(root, children, seen) for root in sorted(roots, key=lambda package: package.name)]
    if not name:
        # Packages that need each other in a circle may be below no root.
        for package in locked.packages:
            if package.url not in seen:
                branches.append(_branch_from(package, children, seen))
    return branches


def _branch_from(root: LockedPackage, children: _Children, seen: set[str]) -> Branch:
    """Build a package's branch depth first. A loop is used, since a chain may be too long for recursion."""
    top: list[Branch] = []
    pending = [(root, "", top)]
    while pending:
        package, bound, siblings = pending.pop()
        own_children = children.get(package.url, {}).values()
        is_repeated = bool(own_children) and package.url in seen
        branch = Branch(package.name, package.version, package.kind, bound, is_repeated)
        siblings.append(branch)
        seen.add(package.url)
        if not is_repeated:
            for child, child_bound in sorted(own_children, key=lambda pair: pair[0].name, reverse=True):
                pending.append((child, child_bound, branch.children))
    return top[0]


def flattened(branches: list[Branch]) -> Iterator[tuple[int, Branch]]:
    """Yield each branch with its depth, in the order in which they are printed."""
    pending = [(0, branch) for branch in reversed(branches)]
    while pending:
        depth, branch = pending.pop()
        yield depth, branch
        pending += ((depth + 1, child) for child in reversed(branch.children))
