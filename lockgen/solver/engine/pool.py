"""The conda packages that one solve may choose from."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from lockgen.base.names import name_in
from lockgen.solver.engine.needs import Refusal
from lockgen.solver.engine.pythons import Pythons, is_too_new
from lockgen.solver.engine.request import Request
from lockgen.solver.provider import Sources
from lockgen.sources.conda.channels import Catalogue
from lockgen.sources.conda.package import CondaPackage


class CondaPool:
    def __init__(self, sources: Sources, request: Request, catalogue: Catalogue, pythons: Pythons) -> None:
        self.catalogue = catalogue
        self.refusals: dict[CondaPackage, Refusal] = {}
        self._sources = sources
        self._request = request
        self._pythons = pythons
        self._owners = {
            entry.name: sources.channels.urls[entry.channel] for entry in request.wanted.conda_entries if entry.channel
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
            for name, packages in (await self._sources.conda_packages(self._request.target.platform, new)).items():
                owner = self._owners.get(name, self.catalogue.owner[name])
                self._all[name] = builds = [each for each in packages if each.channel == owner]
                self.refusals.update((each, refusal) for each in builds if (refusal := self._refusal(each)))

    def _refusal(self, package: CondaPackage) -> Refusal | None:
        pythons = self._pythons
        if package.name == "python":
            return None if package in pythons.builds else Refusal(f"is not the spec's CPython {pythons.minor}")
        if not pythons.can_run(package):
            return Refusal(f"has no build for Python {pythons.minor}", no_binary=True)
        if is_too_new(package, self._request.spec.exclude_newer):
            return Refusal("is newer than exclude-newer")
        return None

    def is_open(self, name: str) -> bool:
        """All that the name's builds may need has been loaded."""
        return name in self._opened

    def everything(self, name: str) -> list[CondaPackage]:
        """Usable builds and refused ones, newest first."""
        return _newest_first(self._all.get(name, []))

    def usable(self, name: str) -> list[CondaPackage]:
        if name not in self._usable and name in self._all:
            self._usable[name] = _newest_first(each for each in self._all[name] if each not in self.refusals)
        return self._usable.get(name, [])

    def build_counts(self, name: str) -> Counter[str]:
        """How many usable builds each version of a loaded name has."""
        if name not in self._counts:
            self._counts[name] = Counter(each.version for each in self.usable(name))
        return self._counts[name]

    def matching(self, spec: str) -> list[CondaPackage]:
        """The usable builds that meet a match spec."""
        if spec not in self._matching and name_in(spec) in self._all:
            self._matching[spec] = [each for each in self.usable(name_in(spec)) if each.matches(spec)]
        return self._matching.get(spec, [])

    def _needs_of(self, name: str) -> set[str]:
        if name not in self._needs and name in self._all:
            self._needs[name] = set(map(name_in, set().union(*[each.depends for each in self.usable(name)])))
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
