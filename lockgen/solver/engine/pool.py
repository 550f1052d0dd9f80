"""Loads the conda packages that one solve may choose from, and refuses the builds that cannot suit its target."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Sequence
from operator import methodcaller

from rattler import BuildString, PackageRecord

from lockgen.base.locations import file_name
from lockgen.base.names import name_in
from lockgen.solver.engine.needs import Reason, Refusal
from lockgen.solver.engine.provider import ChannelProvider
from lockgen.solver.engine.pythons import Pythons, is_built_after
from lockgen.solver.engine.request import Request
from lockgen.sources.conda.channels import Catalogue
from lockgen.sources.conda.names import channel_url
from lockgen.sources.conda.package import CondaPackage, match_spec

_CLAUSE = re.compile(r"([<>=])=?(\d[\w.]*)")
# A match spec whose version is only comparisons joined by commas, so that the matching builds are consecutive.
_PLAIN_RANGE = re.compile(r"\S+ ((?:(?:[<>]=?|==)\d\w*(?:\.\w+)*(?:,|(?= )|$))+)(?: \S+)?")
_FEW_BUILDS = 30


class CondaPool:
    """Holds the builds of each conda name that a solve has asked for, from the one channel that owns the name."""

    def __init__(self, provider: ChannelProvider, request: Request, catalogue: Catalogue, pythons: Pythons) -> None:
        self.catalogue = catalogue
        self.refusals: dict[CondaPackage, Refusal] = {}
        self._provider = provider
        self._request = request
        self._pythons = pythons
        self._named_channels = {
            entry.name: channel_url(entry.channel, request.spec.folder)
            for entry in request.wanted.conda_entries
            if entry.channel
        }
        # The names that were asked for with their dependencies, and all names that those led to.
        self._expanded: set[str] = set()
        self._followed: set[str] = set()
        self._all: dict[str, list[CondaPackage]] = {}
        self._usable: dict[str, list[CondaPackage]] = {}
        self._matching: dict[str, list[CondaPackage]] = {}
        self._counts: dict[str, Counter[str]] = {}
        self._dependencies: dict[str, set[str]] = {}

    async def load(self, names: Iterable[str]) -> None:
        """Load every build of these names, but not their dependencies."""
        new = {name for name in names if name in self.catalogue.owner and name not in self._all}
        if not new:
            return
        for name, packages in (await self._provider.conda_packages(self._request.target.platform, new)).items():
            channel = self._named_channels.get(name, self.catalogue.owner[name])
            self._all[name] = [package for package in packages if package.channel == channel]
            for package in self._all[name]:
                refusal = self._refusal(package)
                if refusal:
                    self.refusals[package] = refusal

    async def expand(self, names: Iterable[str]) -> set[str]:
        """Load these names and all that their usable builds may need. Return the names that were not yet expanded."""
        known = self.catalogue.owner
        names = {name for name in names if name in known}
        followed, level = set(self._followed), names - self._followed
        while level:
            await self.load(level)
            followed |= level
            level = {other for name in level for other in self._dependencies_of(name) if other in known} - followed
        self._followed |= followed
        new = names - self._expanded
        self._expanded |= new
        return new

    def is_expanded(self, name: str) -> bool:
        """Say whether all that this name's builds may need has been loaded."""
        return name in self._expanded

    def _refusal(self, package: CondaPackage) -> Refusal | None:
        if package.name == "python":
            return None if package in self._pythons.builds else Refusal(Reason.OTHER_PYTHON)
        if package.is_misnamed:
            return Refusal(Reason.DEFECT, f"is listed wrongly by its channel: the file is {file_name(package.url)}")
        if not self._pythons.can_run(package):
            return Refusal(Reason.NO_BUILD_FOR_PYTHON, no_binary=True)
        if is_built_after(package, self._request.spec.cutoff_for(package.name)):
            return Refusal(Reason.AFTER_EXCLUDE_NEWER)
        return None

    def everything(self, name: str) -> list[CondaPackage]:
        """Return the usable and the refused builds of a loaded name, newest first."""
        return _newest_first(self._all.get(name, []))

    def usable(self, name: str) -> list[CondaPackage]:
        """Return the builds of a loaded name that are not refused, newest first."""
        if name not in self._usable and name in self._all:
            self._usable[name] = _newest_first(package for package in self._all[name] if package not in self.refusals)
        return self._usable.get(name, [])

    def build_counts(self, name: str) -> Counter[str]:
        """Return how many usable builds each version of a loaded name has."""
        if name not in self._counts:
            self._counts[name] = Counter(package.version for package in self.usable(name))
        return self._counts[name]

    def matching(self, spec: str) -> list[CondaPackage]:
        """Return the usable builds that meet a match spec."""
        if spec not in self._matching and name_in(spec) in self._all:
            builds = self.usable(name_in(spec))
            self._matching[spec] = [builds[at] for at in indexes_matching(builds, spec)]
        return self._matching.get(spec, [])

    def reachable(self, names: Iterable[str]) -> list[str]:
        """Return these names and all that their builds may need, sorted."""
        found = set(names)
        pending = list(found)
        while pending:
            new = self._dependencies_of(pending.pop()) - found
            found |= new
            pending += new
        return sorted(found)

    def _dependencies_of(self, name: str) -> set[str]:
        if name not in self._dependencies and name in self._all:
            specs: set[str] = set()
            for package in self.usable(name):
                # What an extra adds counts whether or not anything asks for that extra.
                specs.update(package.depends, *package.record.extra_depends.values())
            self._dependencies[name] = set(map(name_in, specs))
        return self._dependencies.get(name, set())


def indexes_matching(newest_first: Sequence[CondaPackage], spec: str) -> list[int]:
    """Return the indexes of the builds that meet a match spec.

    A plain range is narrowed by bisection first, since each of thousands of releases may ask for a range of its own,
    as boto3's do.
    """
    name, start, end = name_in(spec), 0, len(newest_first)
    plain = _PLAIN_RANGE.fullmatch(spec) if end > _FEW_BUILDS else None
    for sign, version in _CLAUSE.findall(plain[1]) if plain else ():
        if sign != ">":
            start = bisect_left(newest_first, True, start, end, key=methodcaller("matches", f"{name} <={version}"))
        if sign != "<":
            end = bisect_left(newest_first, True, start, end, key=methodcaller("matches", f"{name} <{version}"))
    return [at for at in range(start, end) if newest_first[at].matches(spec)]


def _newest_first(packages: Iterable[CondaPackage]) -> list[CondaPackage]:
    # Comparing conda versions is slow, so each version is compared once and not once for every build.
    by_version: dict[str, list[CondaPackage]] = {}
    for package in packages:
        by_version.setdefault(package.version, []).append(package)
    ordered = []
    for builds in sorted(by_version.values(), key=lambda same: (same[0].record.version, same[0].version), reverse=True):
        if len(builds) > 1:
            builds.sort(key=lambda package: (package.record.build_number, package.url), reverse=True)
        ordered += builds
    return ordered


def meets_virtual_package(spec: str, version: str, build: str) -> bool:
    """Say whether a virtual package with this version and build, such as the target's `__glibc`, meets a match spec."""
    parsed = match_spec(spec)
    return parsed is not None and parsed.matches(PackageRecord(name_in(spec), version, BuildString(build), 0, "noarch"))
