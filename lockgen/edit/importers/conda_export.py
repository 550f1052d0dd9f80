"""Reads the output of `conda env export` and `conda list --export`, which list every package of one machine.

To make such a list fit other platforms, the packages that nothing else in it needs become the spec's entries. The other
packages, and all build strings, become pins for the first solve. The channels' repodata tells which is which.
"""

from __future__ import annotations

import asyncio
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from lockgen.base.facts import facts, is_kind
from lockgen.base.names import name_in
from lockgen.base.toml import Origin
from lockgen.base.wording import counted, listed
from lockgen.edit.entry import CONDA, PYPI, Entry
from lockgen.edit.importers.draft import CondaExport, Dependency, Draft
from lockgen.edit.importers.packages import add_dependency, read_conda, read_pip, with_system_marker
from lockgen.edit.importers.requirements import logical_lines
from lockgen.lock.model import Lock, LockedPackage, LockedTarget
from lockgen.sources.conda.package import CondaPackage
from lockgen.sources.fetcher import Fetcher
from lockgen.spec.model import Spec
from lockgen.spec.targets import PLATFORMS, Target

_PREFIX_HINTS = {r"[A-Za-z]:\\": ["win-64"], r"/Users/|/opt/homebrew/": ["osx-arm64", "osx-64"]}


def pinned_version(entry: Entry) -> str | None:
    """Return the version in `name=1.2.3` or `name=1.2.3=build`, or None if the entry is not pinned."""
    match = re.fullmatch(r"==([\w.!+]+)|(\d[\w.!+]*)\.\*", entry.text("version") or "")
    return match[1] or match[2] if match else None


def add_conda_list(
    draft: Draft, packages: list[Dependency], origin: Origin, prefix: str = "", platform: str = ""
) -> None:
    """Add a file's conda packages. If they are an export, keep them in `draft.export` until the targets are known."""
    names = {dep.entry.name for dep in packages}
    all_pinned = all(pinned_version(dep.entry) and not dep.entry.text("marker") for dep in packages)
    all_built = len(packages) > 2 and all("*" not in (dep.entry.text("build") or "*") for dep in packages)
    if draft.export or not (all_pinned and (all_built or len(names & set(facts("kinds")["python-library"])) > 2)):
        for dep in packages:
            with draft.reading(dep.origin):
                add_dependency(draft, dep)
        return
    guesses = [
        found
        for pattern, found in facts("platforms-of-package").items()
        if any(re.fullmatch(pattern, name) for name in names)
    ]
    guesses += [found for start, found in _PREFIX_HINTS.items() if re.match(start, prefix)]
    draft.export = CondaExport(origin, packages, [platform] if platform in PLATFORMS else next(iter(guesses), []))
    for dep in packages:
        if dep.entry.name == "python":
            minor = ".".join((pinned_version(dep.entry) or "").split(".")[:2])
            with draft.reading(dep.origin):
                add_dependency(draft, replace(dep, entry=Entry.of("python", version=f"{minor}.*")))


def is_conda_list(text: str) -> bool:
    """Tell whether a text is the output of `conda list --export`."""
    lines = [line for _, line in logical_lines(text)]
    says_so = "conda create --name <env> --file" in text
    return says_so or (bool(lines) and all(re.fullmatch(r"[\w.-]+=[\w.!+]+=[\w.+]+", line) for line in lines))


def read_conda_list(draft: Draft, path: Path, text: str, group: str) -> None:
    """Add the output of `conda list --export` to the draft."""
    conda = []
    for number, line in logical_lines(text):
        origin = Origin(str(path), number)
        with draft.reading(origin):
            if from_pip := re.fullmatch(r"(.+?)=(.+)=pypi_0", line):
                entry = with_system_marker(draft, read_pip(draft, f"{from_pip[1]}=={from_pip[2]}", origin), origin)
                add_dependency(draft, Dependency(PYPI, entry, origin, group))
            else:
                conda.append(Dependency(CONDA, read_conda(draft, line, origin), origin, group))
    platform = re.search(r"^#\s*platform:\s*(\S+)", text, re.MULTILINE)
    add_conda_list(draft, conda, Origin(str(path)), platform=platform[1] if platform else "")


class _PlatformBuilds:
    """One platform's builds of the exported packages and of all that those may need."""

    def __init__(self, platform: str, packages: Iterable[CondaPackage], python: str | None) -> None:
        self.platform = platform
        self.builds: dict[str, list[CondaPackage]] = {}
        for package in packages:
            self.builds.setdefault(package.name, []).append(package)
        self._pythons = [build for build in self.builds.get("python", ()) if build.version.startswith(f"{python}.")]
        self._usable = {*self.builds, *Target.default(platform).virtual_packages()}
        # A noarch package is listed for every platform, so drop those whose dependencies this platform lacks.
        while True:
            listed_names = self._usable & self.builds.keys()
            lost = {name for name in listed_names if not any(map(self._installable, self.builds[name]))}
            if not lost:
                break
            self._usable -= lost

    def has(self, name: str) -> bool:
        """Tell whether some build of a package can be installed here with the exported Python."""
        return any(self._installable(build) and self._suits_python(build) for build in self.builds.get(name, ()))

    def exact(self, entry: Entry) -> CondaPackage | None:
        """Return the very build that was exported, if this platform has it."""
        return next((build for build in self._of_version(entry) if build.build == entry.text("build")), None)

    def nearest(self, entry: Entry) -> CondaPackage | None:
        """Return the exported build, or else the latest build of its version that can be installed here."""
        fitting = (build for build in self._of_version(entry) if self._installable(build) and self._suits_python(build))
        return self.exact(entry) or max(
            fitting, key=lambda build: (build.record.build_number, build.build), default=None
        )

    def _of_version(self, entry: Entry) -> list[CondaPackage]:
        return [build for build in self.builds.get(entry.name, ()) if build.version == pinned_version(entry)]

    def _installable(self, package: CondaPackage) -> bool:
        return package.needs <= self._usable

    def _suits_python(self, package: CondaPackage) -> bool:
        bounds = [depend for depend in package.depends if name_in(depend) == "python"]
        return not self._pythons or all(any(python.matches(bound) for python in self._pythons) for bound in bounds)


class ExportConverter:
    """Turns an export into entries and pins for every platform. `home` is the platform that it was made on."""

    def __init__(self, draft: Draft, export: CondaExport, *, offline: bool) -> None:
        self._draft = draft
        self._export = export
        self._offline = offline
        self._exported = {dep.entry.name: dep for dep in export.packages}
        self._by_platform: dict[str, _PlatformBuilds] = {}

    def home(self, platforms: Sequence[str]) -> str:
        """Return the platform that the export was made on: the likely one that has the most of its builds."""

        def matches(platform: str) -> tuple[int, int]:
            available = self._available(platform)
            entries = [dep.entry for dep in self._export.packages]
            exact = sum(bool(available.exact(entry)) for entry in entries)
            return exact, sum(bool(available.nearest(entry)) for entry in entries)

        return max(self._export.platforms or platforms, key=matches)

    def convert(self, home: str, platforms: Sequence[str], *, will_lock: bool) -> Lock:
        """Put the spec's entries into the draft, and return the pins."""
        draft, on_home = self._draft, self._available(home)
        records: dict[str, CondaPackage | None] = {}
        needs: dict[str, frozenset[str]] = {}
        modules = []
        for name, dep in self._exported.items():
            record = records[name] = on_home.nearest(dep.entry) or next(iter(on_home.builds.get(name, ())), None)
            needs[name] = frozenset(record.needs & self._exported.keys() if record else ())
            if record and record.uses_python and not is_kind(name, "runtime"):
                modules.append(name)
        optional = [name for name in records if not is_kind(name, "runtime")]
        roots = [name for name in _top_level_names(list(records), needs) if name in optional]
        for platform in platforms:
            available = self._available(platform)
            exists = available.builds.__contains__ if platform == home else available.has
            # Where a root is missing, the Python packages that it needs are still worth having.
            candidates = (name for name in dict.fromkeys((*roots, *modules, "python", "pip")) if name in records)
            for name in _top_level_names(list(filter(exists, candidates)), needs):
                if name in optional:
                    self._add_entry(self._exported[name], available)
            if missing := [name for name in roots if not exists(name)]:
                draft.warn(
                    self._export.origin,
                    f"left out on {platform}, where the channels have no build that fits: {listed(missing)}",
                )
        rest = [dep for name, dep in self._exported.items() if name not in roots and name != "python"]
        named = f"the spec names the {counted(len(roots), 'package')} that nothing else in it needs"
        others = "the lock keeps the builds and the other versions" if will_lock else f"the rest are for {home} only"
        draft.note(self._export.origin, f"this is an export from {home}: {named}, and {others}")
        for dep in () if will_lock or home not in platforms else rest:
            if on_home.exact(dep.entry):
                add_dependency(draft, replace(dep, platforms=frozenset({home})))
        self._strip_local_versions(home)
        return Lock("", "", (), tuple(self._pins(platform, home) for platform in platforms), by_lockgen=False)

    def _add_entry(self, dep: Dependency, available: _PlatformBuilds) -> None:
        entry = dep.entry
        version = pinned_version(entry)
        if not available.nearest(entry):
            self._draft.warn(
                dep.origin, f"{available.platform} has no {entry.name} {version}, so any version will do there"
            )
            version = None
        entry = entry.changed(version=version and f"=={version}", build=None)
        add_dependency(self._draft, replace(dep, entry=entry, platforms=frozenset({available.platform})))

    def _strip_local_versions(self, home: str) -> None:
        """Ask for torch 2.1.0+cu118 on `home` alone, and for 2.1.0 elsewhere: a local version is one platform's."""
        entries = self._draft.deps
        for dep in list(entries):
            public, plus, _ = (dep.entry.text("version") or "").partition("+")
            if plus and dep.table == PYPI and dep.origin.file == self._export.origin.file:
                elsewhere = replace(dep, entry=dep.entry.changed(version=public), platforms=dep.platforms - {home})
                entries[entries.index(dep)] = replace(dep, platforms=frozenset({home}))
                entries.append(elsewhere)

    def _pins(self, platform: str, home: str) -> LockedTarget:
        available = self._available(platform)
        packages = []
        for name, dep in self._exported.items():
            if record := available.nearest(dep.entry):
                bounds = {name_in(depend): depend[len(name_in(depend)) :].strip() for depend in record.depends}
                exact = platform == home and available.exact(dep.entry)
                packages.append(
                    LockedPackage(
                        name, record.version, "conda", record.url, record.sha256, None, bounds if exact else {}
                    )
                )
            elif platform == home:
                # The channels lack it. This stand-in pins nothing, but lets the review report the lost version.
                version = pinned_version(dep.entry) or "0"
                packages.append(LockedPackage(name, version, "conda", f"{name}-{version}-0.conda", None))
        return LockedTarget(Target(platform, platform), tuple(packages))

    def _available(self, platform: str) -> _PlatformBuilds:
        async def read() -> list[CondaPackage]:
            spec = replace(Spec.default(), path=self._draft.folder / "spec", channels=tuple(self._draft.channels))
            async with Fetcher(spec, offline=self._offline) as sources:
                seen: set[str] = set()
                known = (await sources.catalogue(platform)).owner.keys()
                pending = self._exported.keys() & known
                packages: list[CondaPackage] = []
                while pending:
                    seen |= pending
                    for builds in (await sources.conda_packages(platform, pending)).values():
                        packages += builds
                    pending = {name for package in packages for name in package.needs if name in known} - seen
                return packages

        if platform not in self._by_platform:
            python = pinned_version(self._exported["python"].entry) if "python" in self._exported else None
            minor = python and ".".join(python.split(".")[:2])
            self._by_platform[platform] = _PlatformBuilds(platform, asyncio.run(read()), minor)
        return self._by_platform[platform]


def _top_level_names(names: Sequence[str], needs: Mapping[str, Collection[str]]) -> list[str]:
    """Return the names that none of the others needs, even indirectly. Of a cycle, return the first name."""
    closure = {}
    for name in names:
        found, pending = set(), list(needs[name])
        while pending:
            if (needed := pending.pop()) not in found:
                found.add(needed)
                pending += needs[needed]
        closure[name] = found
    top_level = []
    for at, name in enumerate(names):
        dependents = [other for other in names if name in closure[other]]
        if all(other in closure[name] and other not in names[:at] for other in dependents):
            top_level.append(name)
    return top_level
