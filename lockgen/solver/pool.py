"""The conda packages that one solve may choose from."""

from __future__ import annotations

from collections.abc import Iterable

from lockgen.solver.needs import Refusal
from lockgen.solver.pythons import Pythons, is_too_new
from lockgen.solver.request import Request
from lockgen.sources.channels import Catalogue
from lockgen.sources.conda_package import CondaPackage, name_in
from lockgen.sources.hub import Sources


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
        self._listed: set[str] = set()
        self._opened: set[str] = set()
        self._seen: set[CondaPackage] = set()
        self._all: dict[str, list[CondaPackage]] = {}
        self._usable: dict[str, list[CondaPackage]] = {}
        self._needs: dict[str, set[str]] = {}

    async def load(self, names: Iterable[str], *, recursive: bool = True) -> bool:
        """Add every build of these names and, if `recursive`, whatever those may need. True if a name was new."""
        done = self._opened if recursive else self._listed
        new = frozenset(name for name in names if name not in done and name in self.catalogue.owner)
        if not new:
            return False
        packages = await self._sources.conda_packages(self._request.target.platform, new, recursive=recursive)
        self._listed |= new
        done |= new
        for package in packages:
            if package in self._seen:
                continue
            self._seen.add(package)
            name = package.name
            if package.record.channel != self._owners.get(name, self.catalogue.owner.get(name)):
                continue
            self._all.setdefault(name, []).append(package)
            self._usable.pop(name, None)
            if refusal := self._refusal(package):
                self.refusals[package] = refusal
            self._needs.pop(name, None)
        return True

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
        if name not in self._usable:
            self._usable[name] = _newest_first(each for each in self._all.get(name, ()) if each not in self.refusals)
        return self._usable[name]

    def reachable(self, names: Iterable[str]) -> list[str]:
        """These names and all that they may need, in a fixed order."""
        found = set(names)
        pending = list(found)
        while pending:
            name = pending.pop()
            if name not in self._needs:
                self._needs[name] = set(map(name_in, {spec for each in self.usable(name) for spec in each.depends}))
            new = self._needs[name] - found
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
        for package in sorted(group, key=lambda each: (each.record.build_number, each.url), reverse=True)
    ]
