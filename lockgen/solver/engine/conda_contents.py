"""Finds out which Python distributions the conda packages provide, and makes candidates of those packages.

Repodata does not say what a package provides, so a build has to be read. Until then it *may* provide what its name
suggests or what any read build of its name does, and it is *assumed* to provide what all of those do. Whatever the
solver picks is then read.
"""

from __future__ import annotations

import asyncio
from collections.abc import Iterable
from functools import cache

from packaging.version import Version

from lockgen.solver.engine.candidates import Candidate
from lockgen.solver.engine.pool import CondaPool
from lockgen.solver.engine.provider import ChannelProvider
from lockgen.sources.conda.names import likely_names, possible_names
from lockgen.sources.conda.package import CondaPackage
from lockgen.sources.pypi.releases import parse_version


def provided_version(conda_version: str, own_version: str) -> Version | None:
    """Return the conda package's version, unless the distribution inside it has other release numbers."""
    conda, own = parse_version(conda_version), parse_version(own_version)
    return conda if conda and (own is None or _without_zeros(conda) == _without_zeros(own)) else own


def _without_zeros(version: Version) -> tuple[int, ...]:
    release = version.release
    while len(release) > 1 and release[-1] == 0:
        release = release[:-1]
    return release


class KnownContents:
    """Holds what one solve has learnt about the distributions inside conda packages."""

    def __init__(self, provider: ChannelProvider, pool: CondaPool) -> None:
        # The distributions in each build that has been read, with their versions.
        self.read: dict[CondaPackage, dict[str, Version | None]] = {}
        # While this is set, an unread build is assumed to provide what its read siblings do.
        self.assuming = True
        self._provider = provider
        self._pool = pool
        self._read_by_name: dict[str, list[CondaPackage]] = {}
        self._conda_names: dict[str, set[str]] = {}
        self._searched: set[str] = set()
        self._candidates: dict[tuple[str, str, str, Version | None, bool], Candidate] = {}
        # This is kept by conda name, since reading one build changes what is inferred about its siblings.
        self._candidate_of_build: dict[str, dict[tuple[str, CondaPackage], Candidate | None]] = {}
        self._is_in_channels = cache(self._has_similar_name)

    def is_unread(self, package: CondaPackage) -> bool:
        """Say whether a build could hold a distribution and has not been read."""
        return package.uses_python and package not in self.read

    async def read_builds(self, packages: Iterable[CondaPackage]) -> None:
        """Read which distributions these builds hold."""
        unread = list(dict.fromkeys(filter(self.is_unread, packages)))
        contents = await asyncio.gather(*map(self._provider.distributions, unread))
        for package, found in zip(unread, contents, strict=True):
            self.read[package] = {name: provided_version(package.version, own) for name, own in found.items()}
            self._read_by_name.setdefault(package.name, []).append(package)
            self._candidate_of_build.pop(package.name, None)
            for name in found:
                self._conda_names.setdefault(name, set()).add(package.name)

    def spellings(self, names: Iterable[str]) -> list[str]:
        """Return the conda names that differ from these normalised names only in their punctuation."""
        return [spelling for name in names for spelling in self._pool.catalogue.spelt_like(name)]

    def is_searchable(self, distribution: str) -> bool:
        """Say whether the channels have a name that suggests this distribution, and no search has looked at it."""
        return distribution not in self._searched and self._is_in_channels(distribution)

    def _has_similar_name(self, distribution: str) -> bool:
        return bool(self.spellings((*likely_names(distribution), *possible_names(distribution))))

    async def search(self, distributions: Iterable[str], known: Iterable[tuple[str, str]] = ()) -> None:
        """Load the conda packages whose names suggest these distributions.

        `known` pairs further distributions with a conda name that is known to hold them.
        """
        new = sorted(set(distributions) - self._searched)
        self._searched.update(new)
        for distribution, name in known:
            self._conda_names.setdefault(distribution, set()).add(name)
        likely: list[str] = []
        possible: list[str] = []
        for distribution in new:
            for name in self.spellings(likely_names(distribution)):
                self._conda_names.setdefault(distribution, set()).add(name)
            likely += self._conda_names.get(distribution, ())
            possible += self.spellings(possible_names(distribution))
        await self._pool.load([*possible, *likely])
        # A name such as python-foo counts only if its newest build really holds the distribution.
        await self.read_builds(newest for name in possible for newest in self._pool.usable(name)[:1])

    def conda_names(self, distribution: str) -> list[str]:
        """Return the conda names whose builds do or may provide a distribution."""
        return sorted(self._conda_names.get(distribution, ()))

    def read_names(self) -> list[str]:
        """Return the conda names of which some build has been read."""
        return sorted(self._read_by_name)

    def distributions(self) -> set[str]:
        """Return the distributions that any read build provides."""
        return {name for provided in self.read.values() for name in provided}

    def is_namesake(self, distribution: str, conda_name: str) -> bool:
        """Say whether builds of this conda name have been read, and none of them held the distribution."""
        read = self._read_by_name.get(conda_name, ())
        return bool(read) and not any(distribution in self.read[package] for package in read)

    def likely_distributions(self, package: CondaPackage) -> list[str]:
        """Return what a build provides or, if it is unread, what all of its read siblings provide."""
        if package in self.read:
            return list(self.read[package])
        siblings = self._read_by_name.get(package.name)
        if not siblings or not package.uses_python:
            return []
        return [name for name in self.read[siblings[0]] if all(name in self.read[sibling] for sibling in siblings)]

    def assumed_distributions(self, package: CondaPackage) -> list[str]:
        """Return the distributions that the solver must treat this build as providing."""
        return self.likely_distributions(package) if self.assuming or package in self.read else []

    def candidates(self, distribution: str) -> dict[Candidate, list[CondaPackage]]:
        """Return the builds that do or may provide a distribution, grouped into one candidate for each version."""
        groups: dict[Candidate, list[CondaPackage]] = {}
        for name in self.conda_names(distribution):
            for package in self._pool.usable(name):
                candidate = self.candidate(distribution, package)
                if candidate:
                    groups.setdefault(candidate, []).append(package)
        return groups

    def candidate(self, distribution: str, package: CondaPackage) -> Candidate | None:
        """Return the distribution's candidate that a build belongs to, or None if the build cannot provide it."""
        known = self._candidate_of_build.setdefault(package.name, {})
        if (distribution, package) not in known:
            known[distribution, package] = self._make_candidate(distribution, package)
        return known[distribution, package]

    def _make_candidate(self, distribution: str, package: CondaPackage) -> Candidate | None:
        if package in self.read:
            if distribution not in self.read[package]:
                return None
            version, unknown = self.read[package][distribution], False
        elif package.uses_python:
            version, unknown = self._guess_version(distribution, package)
        else:
            return None
        key = (distribution, package.name, package.version, version, unknown)
        if key not in self._candidates:
            self._candidates[key] = Candidate(
                "conda", version, conda_name=package.name, conda_version=package.version, version_unknown=unknown
            )
        return self._candidates[key]

    def _guess_version(self, distribution: str, package: CondaPackage) -> tuple[Version | None, bool]:
        """Return the version that an unread build is likely to provide, and whether that guess is unreliable."""
        siblings = [build for build in self._read_by_name.get(package.name, ()) if distribution in self.read[build]]
        for sibling in siblings:
            if sibling.version == package.version:
                return self.read[sibling][distribution], False
        version = parse_version(package.version)
        has_own_numbers = any(self.read[build][distribution] != parse_version(build.version) for build in siblings)
        return version, has_own_numbers or version is None
