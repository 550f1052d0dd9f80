"""Which conda builds provide which distributions: known for those read, inferred for the rest."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable
from functools import cache

from packaging.version import Version

from lockgen.solver.engine.candidates import Candidate
from lockgen.solver.engine.pool import CondaPool
from lockgen.solver.provider import Sources
from lockgen.sources.conda.names import likely_names, possible_names
from lockgen.sources.conda.package import CondaPackage
from lockgen.sources.pypi.releases import parse_version


def _significant(version: Version) -> tuple[int, ...]:
    release = version.release
    while len(release) > 1 and release[-1] == 0:
        release = release[:-1]
    return release


def provided_version(conda_version: str, own_version: str) -> Version | None:
    """The conda version counts, unless the distribution's own differs in its release numbers."""
    conda, own = parse_version(conda_version), parse_version(own_version)
    return conda if conda and (own is None or _significant(conda) == _significant(own)) else own


class Providers:
    """An unread build *may* provide what any read build of its name does, or what its name suggests.
    It is *presumed* to provide what all of them do. Whatever the solver picks is then read.
    """

    def __init__(self, sources: Sources, pool: CondaPool) -> None:
        self.read: dict[CondaPackage, dict[str, Version | None]] = {}
        self.presuming = True
        self._sources = sources
        self._pool = pool
        self._read_by_name: dict[str, list[CondaPackage]] = {}
        self._names: dict[str, set[str]] = {}
        self._searched: set[str] = set()
        self._candidates: dict[tuple[str, str, str, Version | None, bool], Candidate] = {}
        # By conda name, since reading one build changes what is inferred of its siblings.
        self._offers: dict[str, dict[tuple[str, CondaPackage], Candidate | None]] = {}
        self._is_in_channels = cache(self._has_spelling)

    def is_unread(self, package: CondaPackage) -> bool:
        return package.uses_python and package not in self.read

    async def learn(self, packages: Iterable[CondaPackage]) -> None:
        unread = list(dict.fromkeys(filter(self.is_unread, packages)))
        for package, found in zip(unread, await asyncio.gather(*map(self._sources.distributions, unread)), strict=True):
            self.read[package] = {name: provided_version(package.version, own) for name, own in found.items()}
            self._read_by_name.setdefault(package.name, []).append(package)
            self._offers.pop(package.name, None)
            for name in found:
                self._names.setdefault(name, set()).add(package.name)

    def _spellings(self, names: Iterable[str]) -> list[str]:
        return [spelling for name in names for spelling in self._pool.catalogue.spelt_like(name)]

    def is_searchable(self, distribution: str) -> bool:
        """The channels have a name worth looking at, and it has not been looked at."""
        return distribution not in self._searched and self._is_in_channels(distribution)

    def _has_spelling(self, distribution: str) -> bool:
        return bool(self._spellings((*likely_names(distribution), *possible_names(distribution))))

    async def search(self, distributions: Iterable[str], known: Iterable[tuple[str, str]] = ()) -> None:
        """Offer the conda packages whose names suggest these distributions, and those `known` to hold them."""
        new = sorted(set(distributions) - self._searched)
        self._searched.update(new)
        likely = [(each, name) for each in new for name in self._spellings(likely_names(each))]
        for distribution, name in [*likely, *known]:
            self._names.setdefault(distribution, set()).add(name)
        possible = [name for each in new for name in self._spellings(possible_names(each))]
        await self._pool.load(
            [*possible, *(name for each in new for name in self._names.get(each, ()))], recursive=False
        )
        await self.learn(sample for name in possible for sample in self._pool.usable(name)[:1])

    def names(self, distribution: str) -> list[str]:
        return sorted(self._names.get(distribution, ()))

    def candidates(self, distribution: str) -> dict[Candidate, list[CondaPackage]]:
        """The builds that do or may provide the distribution, by conda name and version, newest first."""
        groups: dict[Candidate, list[CondaPackage]] = {}
        for name in self.names(distribution):
            for package in self._pool.usable(name):
                if candidate := self.candidate(distribution, package):
                    groups.setdefault(candidate, []).append(package)
        return groups

    def candidate(self, distribution: str, package: CondaPackage) -> Candidate | None:
        offers, key = self._offers.setdefault(package.name, {}), (distribution, package)
        if key not in offers:
            offers[key] = self._candidate(distribution, package)
        return offers[key]

    def _candidate(self, distribution: str, package: CondaPackage) -> Candidate | None:
        if package in self.read:
            if distribution not in self.read[package]:
                return None
            version, unknown = self.read[package][distribution], False
        elif package.uses_python:
            version, unknown = self._guess(distribution, package)
        else:
            return None
        key = (distribution, package.name, package.version, version, unknown)
        if key not in self._candidates:
            self._candidates[key] = Candidate(
                "conda",
                version,
                conda_name=package.name,
                conda_version=package.version,
                version_unknown=unknown,
            )
        return self._candidates[key]

    def _guess(self, distribution: str, package: CondaPackage) -> tuple[Version | None, bool]:
        siblings = [each for each in self._read_by_name.get(package.name, ()) if distribution in self.read[each]]
        for sibling in siblings:
            if sibling.version == package.version:
                return self.read[sibling][distribution], False
        version = parse_version(package.version)
        strays = any(self.read[each][distribution] != parse_version(each.version) for each in siblings)
        return version, strays or version is None

    def is_doubtful(self, distribution: str, name: str) -> bool:
        """Builds of this name have been read, and none held the distribution."""
        read = self._read_by_name.get(name, ())
        return bool(read) and not any(distribution in self.read[each] for each in read)

    def sampled_names(self) -> list[str]:
        return sorted(self._read_by_name)

    def presumed(self, package: CondaPackage) -> list[str]:
        if package in self.read:
            return list(self.read[package])
        siblings = self._read_by_name.get(package.name)
        if not siblings or not self.presuming or not package.uses_python:
            return []
        return [name for name in self.read[siblings[0]] if all(name in self.read[each] for each in siblings)]
