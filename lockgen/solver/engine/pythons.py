"""Finds the Pythons that a target may get, and tells what wheel tags, markers and Requires-Python say about them."""

from __future__ import annotations

import datetime
import re
from collections.abc import Iterable
from functools import cache

from packaging.markers import Marker
from packaging.specifiers import SpecifierSet

from lockgen.base.names import name_in
from lockgen.declared.metadata import python_bound
from lockgen.solver.engine.provider import Provider
from lockgen.sources.conda.package import CondaPackage
from lockgen.sources.pypi.releases import parse_version, tags_in
from lockgen.spec.interpreter import marker_environment, minor_of, tag_ranks
from lockgen.spec.model import OLDEST_PYTHON, Spec
from lockgen.spec.targets import Target, numbers

# Wheels for plain CPython do not run on these builds.
_OTHER_ABI = re.compile(r"cp\d+t|pypy|graalpy|debug")


def is_built_after(package: CondaPackage, cutoff: datetime.datetime | None) -> bool:
    """Say whether `exclude-newer` rules out a conda build."""
    if cutoff is None:
        return False
    # A record with no time at all is from before channels kept times.
    built = package.record.indexed_timestamp or package.record.timestamp
    return built is not None and built > cutoff


async def python_builds(provider: Provider, spec: Spec, target: Target) -> list[CondaPackage]:
    """Return every build of a final CPython release that lockgen can lock, whatever the spec's bound on Python is."""
    owner = (await provider.catalogue(target.platform)).owner.get("python")
    builds = (await provider.conda_packages(target.platform, ["python"]))["python"]

    def is_lockable(package: CondaPackage) -> bool:
        return (
            package.channel == owner
            and re.fullmatch(r"\d+\.\d+(\.\d+)?", package.version) is not None
            and numbers(package.version) >= OLDEST_PYTHON
            and not _OTHER_ABI.search(package.build)
            and not is_built_after(package, spec.exclude_newer)
        )

    return provider.shared(("pythons", target.platform, spec.exclude_newer), lambda: list(filter(is_lockable, builds)))


def minors_of(builds: Iterable[CondaPackage], allowed: SpecifierSet) -> set[str]:
    """Return the minor versions, such as "3.11", of those builds of Python that the bound allows."""
    return set(map(minor_of, allowed.filter({package.version for package in builds})))


def python_spec(versions: Iterable[str]) -> str:
    """Return a match spec for exactly these versions of Python."""
    return "python " + "|".join(f"=={version}" for version in sorted(versions, key=numbers))


class Pythons:
    """Holds the patch releases of one minor version. The solve picks one of them, so a bound may hold for only some."""

    def __init__(self, target: Target, minor: str, builds: list[CondaPackage]) -> None:
        self.target = target
        self.minor = minor
        self.builds = builds
        self.versions = frozenset(package.version for package in builds)
        self._ranks = tag_ranks(target, minor)
        self.abis = {(tag.interpreter, tag.abi) for tag in self._ranks}
        self.tag_rank = cache(self._tag_rank)
        self.allowed_by = cache(self._allowed_by)
        self._meets = cache(self._can_meet)
        self._markers: dict[tuple[str, str], frozenset[str]] = {}

    def _tag_rank(self, tag_text: str) -> int | None:
        """Return how well a wheel with these tags fits, with 0 for the best, or None if it does not install."""
        return min((self._ranks[tag] for tag in tags_in(tag_text) if tag in self._ranks), default=None)

    def _allowed_by(self, requires_python: str | None) -> frozenset[str]:
        bound = python_bound(requires_python)
        return frozenset(version for version in self.versions if bound.contains(parse_version(version) or version))

    def where(self, marker: Marker, extra: str) -> frozenset[str]:
        """Return the versions on which a marker holds. Raise ValueError if it cannot be evaluated."""
        text = str(marker)

        def holds(version: str) -> bool:
            try:
                return marker.evaluate({**marker_environment(self.target, version), "extra": extra})
            except KeyError as error:
                raise ValueError(text) from error

        if (text, extra) not in self._markers:
            if "python_full_version" in text or "implementation_version" in text:
                found = frozenset(filter(holds, self.versions))
            else:
                found = self.versions if holds(max(self.versions)) else frozenset()
            self._markers[text, extra] = found
        return self._markers[text, extra]

    def can_run(self, package: CondaPackage) -> bool:
        """Say whether a conda package's dependencies on `python` and `python_abi` allow one of these Pythons."""
        return all(map(self._meets, package.depends))

    def _can_meet(self, dependency: str) -> bool:
        name = name_in(dependency)
        if name == "python_abi":
            minor = re.match(r"python_abi[ =]+(\d+\.\d+)", dependency)
            return (not minor or minor[1] == self.minor) and not _OTHER_ABI.search(dependency)
        return name != "python" or any(package.matches(dependency) for package in self.builds)
