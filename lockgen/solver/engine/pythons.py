"""The Pythons that a target may get, and what markers and Requires-Python say about them."""

from __future__ import annotations

import datetime
import re
from collections.abc import Iterable
from functools import cache

from packaging.markers import Marker
from packaging.specifiers import SpecifierSet

from lockgen.base.names import name_in
from lockgen.solver.engine.provider import Provider
from lockgen.sources.conda.package import CondaPackage
from lockgen.sources.pypi.metadata import python_bound
from lockgen.sources.pypi.releases import parse_version, tags_in
from lockgen.spec.interpreter import marker_environment, minor_of, tag_ranks
from lockgen.spec.model import OLDEST_PYTHON, Spec
from lockgen.spec.targets import Target, numbers

# Wheels for plain CPython do not run on these.
_OTHER_ABI = re.compile(r"cp\d+t|pypy|graalpy|debug")


def is_too_new(package: CondaPackage, cutoff: datetime.datetime | None) -> bool:
    if cutoff is None:
        return False
    # A record with no time at all is from before channels kept times.
    built = package.record.indexed_timestamp or package.record.timestamp
    return built is not None and built > cutoff


async def python_builds(provider: Provider, spec: Spec, target: Target) -> list[CondaPackage]:
    """Every final CPython release in the channels that lockgen can lock, whatever the spec's bound."""
    owner = (await provider.catalogue(target.platform)).owner.get("python")
    builds = (await provider.conda_packages(target.platform, ["python"]))["python"]
    return provider.shared(("pythons", target.platform, spec.exclude_newer), lambda: _lockable(builds, owner, spec))


def _lockable(builds: list[CondaPackage], owner: str | None, spec: Spec) -> list[CondaPackage]:
    return [
        package
        for package in builds
        if package.channel == owner
        and re.fullmatch(r"\d+\.\d+(\.\d+)?", package.version)
        and numbers(package.version) >= OLDEST_PYTHON
        and not _OTHER_ABI.search(package.build)
        and not is_too_new(package, spec.exclude_newer)
    ]


def minors_of(builds: Iterable[CondaPackage], allowed: SpecifierSet) -> set[str]:
    return set(map(minor_of, allowed.filter({package.version for package in builds})))


class Pythons:
    """The patch releases of one minor version. The solve picks one, so a bound may hold for only some."""

    def __init__(self, target: Target, minor: str, builds: list[CondaPackage]) -> None:
        self.target = target
        self.minor = minor
        self.builds = builds
        self.versions = frozenset(package.version for package in builds)
        self._ranks = tag_ranks(target, minor)
        self.abis = {(tag.interpreter, tag.abi) for tag in self._ranks}
        self.tag_rank = cache(self._tag_rank)
        self.allowed_by = cache(self._allowed_by)
        self._accepts = cache(self._is_acceptable)
        self._markers: dict[tuple[str, str], frozenset[str]] = {}

    def _tag_rank(self, tag_text: str) -> int | None:
        """How good a wheel with these tags is, with 0 for the best. None if it does not install."""
        return min((self._ranks[tag] for tag in tags_in(tag_text) if tag in self._ranks), default=None)

    def _allowed_by(self, requires_python: str | None) -> frozenset[str]:
        bound = python_bound(requires_python)
        return frozenset(version for version in self.versions if bound.contains(parse_version(version) or version))

    def where(self, marker: Marker, extra: str) -> frozenset[str]:
        """The versions on which the marker holds. Raises ValueError if it cannot be evaluated."""
        text = str(marker)
        if (text, extra) not in self._markers:

            def holds(version: str) -> bool:
                try:
                    return marker.evaluate({**marker_environment(self.target, version), "extra": extra})
                except KeyError as error:
                    raise ValueError(text) from error

            if "python_full_version" in text or "implementation_version" in text:
                found = frozenset(filter(holds, self.versions))
            else:
                found = self.versions if holds(max(self.versions)) else frozenset()
            self._markers[text, extra] = found
        return self._markers[text, extra]

    def can_run(self, package: CondaPackage) -> bool:
        """Do the conda package's `python` and `python_abi` dependencies allow one of these?"""
        return all(map(self._accepts, package.depends))

    def _is_acceptable(self, dependency: str) -> bool:
        name = name_in(dependency)
        if name == "python_abi":
            minor = re.match(r"python_abi[ =]+(\d+\.\d+)", dependency)
            return (not minor or minor[1] == self.minor) and not _OTHER_ABI.search(dependency)
        return name != "python" or any(package.matches(dependency) for package in self.builds)


def python_spec(versions: Iterable[str]) -> str:
    return "python " + "|".join(f"=={version}" for version in sorted(versions, key=numbers))
