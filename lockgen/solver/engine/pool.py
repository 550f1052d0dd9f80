"""The conda packages that one solve may choose from, and the distributions that they provide."""

from __future__ import annotations

import asyncio
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from operator import methodcaller

from packaging.version import Version

from lockgen.base.locations import file_name
from lockgen.base.names import name_in
from lockgen.solver.engine.candidates import Candidate
from lockgen.solver.engine.needs import Reason, Refusal
from lockgen.solver.engine.provider import Provider
from lockgen.solver.engine.pythons import Pythons, is_too_new
from lockgen.solver.engine.request import Request
from lockgen.sources.conda.channels import Catalogue
from lockgen.sources.conda.names import likely_names, possible_names
from lockgen.sources.conda.package import CondaPackage
from lockgen.sources.pypi.releases import parse_version

_CLAUSE = re.compile(r"([<>=])=?(\d[\w.]*)")
_PLAIN_RANGE = re.compile(r"\S+ ((?:(?:[<>]=?|==)\d\w*(?:\.\w+)*(?:,|(?= )|$))+)(?: \S+)?")
_FEW_BUILDS = 30


class CondaPool:
    def __init__(self, provider: Provider, request: Request, catalogue: Catalogue, pythons: Pythons) -> None:
        self.catalogue = catalogue
        self.refusals: dict[CondaPackage, Refusal] = {}
        self._provider = provider
        self._request = request
        self._pythons = pythons
        self._owners = {
            entry.name: provider.channel_url(entry.channel) for entry in request.wanted.conda_entries if entry.channel
        }
        self._opened: set[str] = set()
        self._followed: set[str] = set()
        self._all: dict[str, list[CondaPackage]] = {}
        self._usable: dict[str, list[CondaPackage]] = {}
        self._matching: dict[str, list[CondaPackage]] = {}
        self._counts: dict[str, Counter[str]] = {}
        self._needs: dict[str, set[str]] = {}

    async def load(self, names: Iterable[str], *, recursive: bool = True) -> set[str]:
        """Add every build of these names and, if `recursive`, whatever the usable ones may need.

        Returns the names that this opened.
        """
        known = self.catalogue.owner.keys()
        names = {name for name in names if name in known}
        if not recursive:
            await self._list(names)
            return set()
        followed, level = set(self._followed), names - self._followed
        while level:
            await self._list(level)
            followed |= level
            level = {other for name in level for other in self._needs_of(name) if other in known} - followed
        self._followed |= followed
        opened = names - self._opened
        self._opened |= opened
        return opened

    async def _list(self, names: set[str]) -> None:
        if new := names - self._all.keys():
            for name, packages in (await self._provider.conda_packages(self._request.target.platform, new)).items():
                owner = self._owners.get(name, self.catalogue.owner[name])
                self._all[name] = builds = [package for package in packages if package.channel == owner]
                self.refusals.update((package, refusal) for package in builds if (refusal := self._refusal(package)))

    def _refusal(self, package: CondaPackage) -> Refusal | None:
        pythons = self._pythons
        if package.name == "python":
            return None if package in pythons.builds else Refusal(Reason.OTHER_PYTHON)
        if package.is_misnamed:
            return Refusal(Reason.DEFECT, f"is listed wrongly by its channel: the file is {file_name(package.url)}")
        if not pythons.can_run(package):
            return Refusal(Reason.NO_BUILD_FOR_PYTHON, no_binary=True)
        if is_too_new(package, self._request.spec.exclude_newer):
            return Refusal(Reason.TOO_NEW)
        return None

    def is_open(self, name: str) -> bool:
        """All that the name's builds may need has been loaded."""
        return name in self._opened

    def everything(self, name: str) -> list[CondaPackage]:
        """Usable builds and refused ones, newest first."""
        return _newest_first(self._all.get(name, []))

    def usable(self, name: str) -> list[CondaPackage]:
        if name not in self._usable and name in self._all:
            self._usable[name] = _newest_first(package for package in self._all[name] if package not in self.refusals)
        return self._usable.get(name, [])

    def build_counts(self, name: str) -> Counter[str]:
        """How many usable builds each version of a loaded name has."""
        if name not in self._counts:
            self._counts[name] = Counter(package.version for package in self.usable(name))
        return self._counts[name]

    def matching(self, spec: str) -> list[CondaPackage]:
        """The usable builds that meet a match spec."""
        if spec not in self._matching and name_in(spec) in self._all:
            builds = self.usable(name_in(spec))
            self._matching[spec] = [builds[at] for at in places_matching(builds, spec)]
        return self._matching.get(spec, [])

    def _needs_of(self, name: str) -> set[str]:
        if name not in self._needs and name in self._all:
            specs = set().union(*[package.depends for package in self.usable(name)])
            # What an extra adds counts whether or not anything asks for that extra.
            added = (texts for package in self.usable(name) for texts in package.record.extra_depends.values())
            self._needs[name] = set(map(name_in, specs.union(*added)))
        return self._needs.get(name, set())

    def reachable(self, names: Iterable[str]) -> list[str]:
        """These names and all that they may need, in a fixed order."""
        found = set(names)
        pending = list(found)
        while pending:
            new = self._needs_of(pending.pop()) - found
            found |= new
            pending += new
        return sorted(found)


def places_matching(newest_first: Sequence[CondaPackage], spec: str) -> list[int]:
    """By bisection where it can, since each of thousands of releases may ask for a range of its own, as boto3's do."""
    name, start, end = name_in(spec), 0, len(newest_first)
    plain = _PLAIN_RANGE.fullmatch(spec) if end > _FEW_BUILDS else None
    for sign, version in _CLAUSE.findall(plain[1]) if plain else ():
        if sign != ">":
            start = bisect_left(newest_first, True, start, end, key=methodcaller("matches", f"{name} <={version}"))
        if sign != "<":
            end = bisect_left(newest_first, True, start, end, key=methodcaller("matches", f"{name} <{version}"))
    return [at for at in range(start, end) if newest_first[at].matches(spec)]


def _newest_first(packages: Iterable[CondaPackage]) -> list[CondaPackage]:
    by_version: dict[str, list[CondaPackage]] = {}
    for package in packages:
        by_version.setdefault(package.version, []).append(package)
    groups = sorted(by_version.values(), key=lambda group: (group[0].record.version, group[0].version), reverse=True)
    return [
        package
        for group in groups
        for package in (sorted(group, key=_build_order, reverse=True) if len(group) > 1 else group)
    ]


def _build_order(package: CondaPackage) -> tuple[int, str]:
    return package.record.build_number, package.url


def _significant(version: Version) -> tuple[int, ...]:
    release = version.release
    while len(release) > 1 and release[-1] == 0:
        release = release[:-1]
    return release


def provided_version(conda_version: str, own_version: str) -> Version | None:
    """The conda version counts, unless the distribution's own differs in its release numbers."""
    conda, own = parse_version(conda_version), parse_version(own_version)
    return conda if conda and (own is None or _significant(conda) == _significant(own)) else own


class Provisions:
    """An unread build *may* provide what any read build of its name does, or what its name suggests.
    It is *presumed* to provide what all of them do. Whatever the solver picks is then read.
    """

    def __init__(self, provider: Provider, pool: CondaPool) -> None:
        self.read: dict[CondaPackage, dict[str, Version | None]] = {}
        self.presuming = True
        self._provider = provider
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
        for package, found in zip(
            unread, await asyncio.gather(*map(self._provider.distributions, unread)), strict=True
        ):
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
        likely = [(wanted, name) for wanted in new for name in self._spellings(likely_names(wanted))]
        for distribution, name in [*likely, *known]:
            self._names.setdefault(distribution, set()).add(name)
        possible = [name for wanted in new for name in self._spellings(possible_names(wanted))]
        await self._pool.load(
            [*possible, *(name for wanted in new for name in self._names.get(wanted, ()))], recursive=False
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
        siblings = [build for build in self._read_by_name.get(package.name, ()) if distribution in self.read[build]]
        for sibling in siblings:
            if sibling.version == package.version:
                return self.read[sibling][distribution], False
        version = parse_version(package.version)
        strays = any(self.read[package][distribution] != parse_version(package.version) for package in siblings)
        return version, strays or version is None

    def is_doubtful(self, distribution: str, name: str) -> bool:
        """Builds of this name have been read, and none held the distribution."""
        read = self._read_by_name.get(name, ())
        return bool(read) and not any(distribution in self.read[package] for package in read)

    def distributions(self) -> list[str]:
        """Return the distributions that any read build provides."""
        return sorted({name for provided in self.read.values() for name in provided})

    def sampled_names(self) -> list[str]:
        return sorted(self._read_by_name)

    def presumed(self, package: CondaPackage) -> list[str]:
        return self.likely_distributions(package) if self.presuming or package in self.read else []

    def likely_distributions(self, package: CondaPackage) -> list[str]:
        """Return what a build provides or, if it is unread, what all of its read siblings provide."""
        if package in self.read:
            return list(self.read[package])
        siblings = self._read_by_name.get(package.name)
        if not siblings or not package.uses_python:
            return []
        return [name for name in self.read[siblings[0]] if all(name in self.read[package] for package in siblings)]
