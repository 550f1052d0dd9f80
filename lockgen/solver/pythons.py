"""The Pythons that a target may get, and what markers and Requires-Python say about them."""

from __future__ import annotations

import datetime
import re
from collections.abc import Iterable
from functools import cache

from packaging.markers import Marker
from packaging.specifiers import SpecifierSet

from lockgen.interpreter import marker_environment, minor_of, tag_ranks
from lockgen.sources.conda_package import CondaPackage, name_in
from lockgen.sources.hub import Sources
from lockgen.sources.metadata import python_bound
from lockgen.sources.releases import parse_version, tags_in
from lockgen.spec.model import OLDEST_PYTHON, Spec
from lockgen.targets import Target, numbers

# Wheels for plain CPython do not run on these.
_OTHER_ABI = re.compile(r"cp\d+t|pypy|graalpy|debug")


def is_too_new(package: CondaPackage, cutoff: datetime.datetime | None) -> bool:
    if cutoff is None:
        return False
    # A record with no time at all is from before channels kept times.
    built = package.record.indexed_timestamp or package.record.timestamp
    return built is not None and built > cutoff


async def python_builds(sources: Sources, spec: Spec, target: Target) -> list[CondaPackage]:
    """Every final CPython release in the channels that lockgen can lock, whatever the spec's bound."""
    owner = (await sources.catalogue(target.platform)).owner.get("python")
    return [
        package
        for package in await sources.conda_packages(target.platform, frozenset(["python"]), recursive=False)
        if package.record.channel == owner
        and re.fullmatch(r"\d+\.\d+(\.\d+)?", package.version)
        and numbers(package.version) >= OLDEST_PYTHON
        and not _OTHER_ABI.search(package.build)
        and not is_too_new(package, spec.exclude_newer)
    ]


def minors_of(builds: Iterable[CondaPackage], allowed: SpecifierSet) -> set[str]:
    return {minor_of(package.version) for package in builds if allowed.contains(package.version)}


class Pythons:
    """The patch releases of one minor version. The solve picks one, so a bound may hold for only some."""

    def __init__(self, target: Target, minor: str, builds: list[CondaPackage]) -> None:
        self.target = target
        self.minor = minor
        self.builds = builds
        self.versions = frozenset(package.version for package in builds)
        self.tag_rank = cache(self._tag_rank)
        self._allowed: dict[str | None, frozenset[str]] = {}
        self._accepted: dict[str, bool] = {}
        self._markers: dict[tuple[str, str], frozenset[str]] = {}

    def _tag_rank(self, tag_text: str) -> int | None:
        """How good a wheel with these tags is, with 0 for the best. None if it does not install."""
        ranks = tag_ranks(self.target, self.minor)
        return min((ranks[tag] for tag in tags_in(tag_text) if tag in ranks), default=None)

    def allowed_by(self, requires_python: str | None) -> frozenset[str]:
        if requires_python not in self._allowed:
            bound = python_bound(requires_python)
            self._allowed[requires_python] = frozenset(
                each for each in self.versions if bound.contains(parse_version(each) or each)
            )
        return self._allowed[requires_python]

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
        return all(self._accepts(each) for each in package.depends if each.startswith("python"))

    def _accepts(self, dependency: str) -> bool:
        if dependency not in self._accepted:
            name = name_in(dependency)
            if name == "python_abi":
                minor = re.match(r"python_abi[ =]+(\d+\.\d+)", dependency)
                accepted = (not minor or minor[1] == self.minor) and not _OTHER_ABI.search(dependency)
            else:
                accepted = name != "python" or any(package.matches(dependency) for package in self.builds)
            self._accepted[dependency] = accepted
        return self._accepted[dependency]


def python_spec(versions: Iterable[str]) -> str:
    return "python " + "|".join(f"=={version}" for version in sorted(versions, key=numbers))
