"""Making one machine's export fit every target, by what the channels say of its packages.

The packages that nothing else in it needs become the spec. The rest, and all build strings, become pins.
"""

from __future__ import annotations

import asyncio
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from lockgen.base.names import name_in
from lockgen.base.wording import counted, listed
from lockgen.edit.entry import PYPI, Entry
from lockgen.edit.importers.draft import Draft, Export, Wanted
from lockgen.edit.importers.exports import pinned_version
from lockgen.edit.importers.packages import want
from lockgen.lock.model import Lock, LockedPackage, LockedTarget
from lockgen.sources.conda.package import CondaPackage
from lockgen.sources.fetcher import Fetcher
from lockgen.spec.model import Spec
from lockgen.spec.targets import Target

# Runtimes that come with whatever needs them, even where the export's own channel arranged that differently.
_RUNTIME = re.compile(
    r"_.*|ld_impl_.*|lib(gcc|stdcxx|gfortran)(-ng)?|libgomp|libcxx|vc|vc14_runtime|vs2015_runtime|ucrt|pip|python(_abi)?"
)


class _Offer:
    """What the channels have for one platform, of the exported packages and all that those may need."""

    def __init__(self, platform: str, packages: Iterable[CondaPackage], python: str | None) -> None:
        self.platform = platform
        self.builds: dict[str, list[CondaPackage]] = {}
        for package in packages:
            self.builds.setdefault(package.name, []).append(package)
        self._pythons = [build for build in self.builds.get("python", ()) if build.version.startswith(f"{python}.")]
        self._usable = {*self.builds, *Target.default(platform).virtual_packages()}
        # A noarch package is listed everywhere, though what it needs may not be.
        while lost := {
            name for name in self._usable & self.builds.keys() if not any(map(self._runs, self.builds[name]))
        }:
            self._usable -= lost

    def has(self, name: str) -> bool:
        return any(self._runs(build) and self._suits_python(build) for build in self.builds.get(name, ()))

    def exact(self, entry: Entry) -> CondaPackage | None:
        return next((build for build in self._of_version(entry) if build.build == entry.text("build")), None)

    def nearest(self, entry: Entry) -> CondaPackage | None:
        """The exported build, or else the latest of its version that suits this platform and Python."""
        fitting = (build for build in self._of_version(entry) if self._runs(build) and self._suits_python(build))
        return self.exact(entry) or max(
            fitting, key=lambda build: (build.record.build_number, build.build), default=None
        )

    def _of_version(self, entry: Entry) -> list[CondaPackage]:
        return [build for build in self.builds.get(entry.name, ()) if build.version == pinned_version(entry)]

    def _runs(self, package: CondaPackage) -> bool:
        return package.needs <= self._usable

    def _suits_python(self, package: CondaPackage) -> bool:
        bounds = [depend for depend in package.depends if name_in(depend) == "python"]
        return not self._pythons or all(any(python.matches(bound) for python in self._pythons) for bound in bounds)


class Porting:
    def __init__(self, draft: Draft, export: Export, *, offline: bool) -> None:
        self._draft = draft
        self._export = export
        self._offline = offline
        self._exported = {wanted.entry.name: wanted for wanted in export.packages}
        self._offers: dict[str, _Offer] = {}

    def home(self, platforms: Sequence[str]) -> str:
        """The platform that the export was made on: of those in question, the one that has most of its builds."""

        def matches(platform: str) -> tuple[int, int]:
            offer = self._offer(platform)
            entries = [wanted.entry for wanted in self._export.packages]
            return sum(bool(offer.exact(entry)) for entry in entries), sum(
                bool(offer.nearest(entry)) for entry in entries
            )

        return max(self._export.platforms or platforms, key=matches)

    def spread(self, home: str, platforms: Sequence[str], *, will_lock: bool) -> Lock:
        """Put the spec's entries into the draft, and return the pins."""
        draft, at_home = self._draft, self._offer(home)
        records = {
            name: at_home.nearest(wanted.entry) or next(iter(at_home.builds.get(name, ())), None)
            for name, wanted in self._exported.items()
        }
        needs = {name: record.needs & records.keys() if record else frozenset() for name, record in records.items()}
        optional = [name for name in records if not _RUNTIME.fullmatch(name)]
        roots = [name for name in _tops(list(records), needs) if name in optional]
        modules = [name for name in optional if (record := records[name]) and record.uses_python]
        for platform in platforms:
            offer = self._offer(platform)
            there = offer.builds.__contains__ if platform == home else offer.has
            # Where a root is missing, the Python packages beneath it are still worth having.
            candidates = (name for name in dict.fromkeys((*roots, *modules, "python", "pip")) if name in records)
            for name in _tops(list(filter(there, candidates)), needs):
                if name in optional:
                    self._want(self._exported[name], offer)
            if missing := [name for name in roots if not there(name)]:
                draft.warn(
                    self._export.origin,
                    f"left out on {platform}, where the channels have no build that fits: {listed(missing)}",
                )
        rest = [wanted for name, wanted in self._exported.items() if name not in roots and name != "python"]
        named = f"the spec names the {counted(len(roots), 'package')} that nothing else in it needs"
        others = "the lock keeps the builds and the other versions" if will_lock else f"the rest are for {home} only"
        draft.note(self._export.origin, f"this is an export from {home}: {named}, and {others}")
        for wanted in () if will_lock or home not in platforms else rest:
            if at_home.exact(wanted.entry):
                want(draft, replace(wanted, platforms=frozenset({home})))
        self._free_local_versions(home)
        return Lock("", "", (), tuple(self._pins(platform, home) for platform in platforms), by_lockgen=False)

    def _want(self, wanted: Wanted, offer: _Offer) -> None:
        entry = wanted.entry
        version = pinned_version(entry)
        if not offer.nearest(entry):
            self._draft.warn(
                wanted.origin, f"{offer.platform} has no {entry.name} {version}, so any version will do there"
            )
            version = None
        entry = entry.changed(version=version and f"=={version}", build=None)
        want(self._draft, replace(wanted, entry=entry, platforms=frozenset({offer.platform})))

    def _free_local_versions(self, home: str) -> None:
        """A wheel such as torch 2.1.0+cu118 is one platform's build of the public version."""
        entries = self._draft.wanted
        for wanted in list(entries):
            public, plus, _ = (wanted.entry.text("version") or "").partition("+")
            if plus and wanted.table == PYPI and wanted.origin.file == self._export.origin.file:
                elsewhere = replace(
                    wanted, entry=wanted.entry.changed(version=public), platforms=wanted.platforms - {home}
                )
                entries[entries.index(wanted)] = replace(wanted, platforms=frozenset({home}))
                entries.append(elsewhere)

    def _pins(self, platform: str, home: str) -> LockedTarget:
        offer = self._offer(platform)
        packages = []
        for name, wanted in self._exported.items():
            if record := offer.nearest(wanted.entry):
                bounds = {name_in(depend): depend[len(name_in(depend)) :].strip() for depend in record.depends}
                exact = platform == home and offer.exact(wanted.entry)
                packages.append(
                    LockedPackage(
                        name, record.version, "conda", record.url, record.sha256, None, bounds if exact else {}
                    )
                )
            elif platform == home:
                # It pins nothing, but the comparison with the new lock then tells what became of it.
                version = pinned_version(wanted.entry) or "0"
                packages.append(LockedPackage(name, version, "conda", f"{name}-{version}-0.conda", None))
        return LockedTarget(Target(platform, platform), tuple(packages))

    def _offer(self, platform: str) -> _Offer:
        async def read() -> list[CondaPackage]:
            spec = replace(Spec.default(), path=self._draft.folder / "spec", channels=tuple(self._draft.channels))
            async with Fetcher(spec, offline=self._offline) as sources:
                found: dict[str, list[CondaPackage]] = {}
                names = set(self._exported)
                while names := (names & (await sources.catalogue(platform)).owner.keys()) - found.keys():
                    level = await sources.conda_packages(platform, names)
                    found |= level
                    names = {name for builds in level.values() for build in builds for name in build.needs}
                return [build for builds in found.values() for build in builds]

        if platform not in self._offers:
            python = pinned_version(self._exported["python"].entry) if "python" in self._exported else None
            minor = python and ".".join(python.split(".")[:2])
            self._offers[platform] = _Offer(platform, asyncio.run(read()), minor)
        return self._offers[platform]


def _tops(names: Sequence[str], needs: Mapping[str, Collection[str]]) -> list[str]:
    """Those that no other one brings in. Of several that need each other, the first."""
    beneath = {}
    for name in names:
        found, pending = set(), list(needs[name])
        while pending:
            if (needed := pending.pop()) not in found:
                found.add(needed)
                pending += needs[needed]
        beneath[name] = found
    return [
        name
        for at, name in enumerate(names)
        if not any(name in beneath[other] and (other not in beneath[name] or other in names[:at]) for other in names)
    ]
