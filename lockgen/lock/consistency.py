"""Checks that a locked target satisfies every requirement in it.

This module shares no code with the solver, so that it can catch the solver's bugs.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename
from packaging.version import InvalidVersion, Version

from lockgen.base.names import UNKNOWN_VERSION
from lockgen.lock.model import LockedPackage, LockedTarget
from lockgen.spec.interpreter import minor_of, tag_ranks

if TYPE_CHECKING:
    from rattler import MatchSpec, PackageRecord


def inconsistencies(locked: LockedTarget) -> list[str]:
    """Return a sentence for each fault that would stop the packages from installing or from passing `pip check`."""
    contents = Contents(locked)
    found = list(_duplicate_providers(locked))
    for text in locked.requested:
        found += contents.unmet(text, "the spec")
    for text in locked.requested_conda:
        found += contents.unmet_conda(text, "the spec")
    for bound in locked.rule_bounds:
        found += contents.unmet(bound.requirement, f"rule {bound.rule}", optional=bound.optional)
    for package in locked.packages:
        who = f"{package.name} {package.version}"
        for name, text in package.dependencies.items():
            if package.manager == "conda":
                found += contents.unmet_conda(f"{name} {text}".strip(), who)
            else:
                found += contents.unmet(name if text in ("", "*") else f"{name}{text}", who)
        for text in (*package.requires, *package.needs_extras):
            found += contents.unmet(text, who)
        for text in package.constrains:
            found += contents.unmet_conda(text, who, optional=True)
        for extra, added in package.extras.items():
            for text in added:
                found += contents.unmet(text, extra)
        for bound in package.rule_bounds:
            found += contents.unmet(bound.requirement, f"{who} (rule {bound.rule})", optional=bound.optional)
        for bound in package.needs_conda:
            found += contents.unmet_conda(bound.requirement, f"{who} (rule {bound.rule})")
        found += _file_faults(package, locked)
    return found


class Contents:
    """An index of a locked target that tells whether the target satisfies a requirement."""

    def __init__(self, locked: LockedTarget) -> None:
        self._providers = {name: package for package in locked.packages for name in package.distributions}
        self._extras = {extra for package in locked.packages for extra in package.extras}
        self._conda = dict(locked.target.virtual_packages())
        for package in locked.packages:
            if package.manager == "conda":
                self._conda[package.name] = (package.version, package.build)

    def unmet(self, text: str, who: str, *, optional: bool = False) -> list[str]:
        """Return why the target fails a PEP 508 requirement of `who`, or nothing if it satisfies it.

        An `optional` requirement is satisfied when the package is absent.
        """
        try:
            requirement = _requirement(text)
        except InvalidRequirement:
            return [f'{who} needs "{text}", which is not a valid requirement']
        name = canonicalize_name(requirement.name)
        provider = self._providers.get(name)
        if provider is None:
            return [] if optional else [f"{who} needs {text}, which is not locked"]
        version = provider.distributions[name]
        has_unknown_version = version == UNKNOWN_VERSION and provider.kind in ("git", "path")
        if not has_unknown_version and not _allows(requirement.specifier, version):
            return [f"{who} needs {text}, but {name} {version} is locked"]
        extras = (f"{name}[{canonicalize_name(extra)}]" for extra in sorted(requirement.extras))
        return [f"{who} needs {extra}, which is not locked" for extra in extras if extra not in self._extras]

    def unmet_conda(self, text: str, who: str, *, optional: bool = False) -> list[str]:
        """Return why the target fails a conda match spec of `who`, or nothing if it satisfies it."""
        from rattler import exceptions

        try:
            name, spec = _match_spec(text)
            if name not in self._conda:
                return [] if optional else [f"{who} needs the conda package {text}, which is not locked"]
            version, build = self._conda[name]
            record = _record(name, version, build)
        except (exceptions.InvalidMatchSpecError, exceptions.InvalidVersionError, ValueError) as error:
            return [f'{who} needs "{text}", which cannot be checked: {error}']
        return [] if spec.matches(record) else [f"{who} needs {text}, but {name} {version} {build} is locked"]


# The targets of a lock have mostly the same requirements, so parse them once.
_requirement = cache(Requirement)
_version = cache(Version)


@cache
def _match_spec(text: str) -> tuple[str, MatchSpec]:
    from rattler import MatchSpec

    spec = MatchSpec(text)
    return spec.name.normalized, spec


@cache
def _record(name: str, version: str, build: str) -> PackageRecord:
    from rattler import BuildString, PackageRecord

    number = build.rpartition("_")[2]
    return PackageRecord(name, version, BuildString(build), int(number) if number.isdigit() else 0, "noarch")


def _allows(specifier: SpecifierSet, version: str) -> bool:
    try:
        return not specifier or specifier.contains(_version(version), prereleases=True)
    except InvalidVersion:
        return False


def _duplicate_providers(locked: LockedTarget) -> Iterator[str]:
    first: dict[str, LockedPackage] = {}
    for package in locked.packages:
        for name in package.distributions:
            other = first.setdefault(name, package)
            # A conda package split in two may carry the same metadata in both is_split_package.
            is_split_package = other.manager == package.manager == "conda" and (
                other.name in package.dependencies or package.name in other.dependencies
            )
            if other is not package and not is_split_package:
                yield f"{name} is provided twice: by {other.file_name} and by {package.file_name}"


def _file_faults(package: LockedPackage, locked: LockedTarget) -> Iterator[str]:
    """Yield what is wrong with a package's file: a missing hash, a name that differs, or the wrong platform."""
    platform, python = locked.target.platform, locked.python
    if package.kind == "recipe":
        return
    if package.kind not in ("git", "path") and not (package.sha256 and (package.md5 or package.manager == "pip")):
        yield f"{package.file_name} lacks a hash"
    if package.manager == "conda":
        if not package.file_name.startswith(f"{package.name}-{package.version}-"):
            yield f"{package.file_name} is not {package.name} {package.version}"
        elif package.url.split("/")[-2:-1] not in ([platform], ["noarch"]):
            yield f"{package.file_name} is not for {platform}"
        return
    if python is None:
        yield f"{package.name} needs Python, which is not locked"
        return
    try:
        if not _allows(SpecifierSet(package.requires_python or ""), python):
            yield f"{package.name} {package.version} needs Python {package.requires_python}, but {python} is locked"
        if package.kind == "wheel":
            name, version, _, tags = parse_wheel_filename(package.file_name)
            if (name, version) != (package.name, Version(package.version)):
                yield f"{package.file_name} is not {package.name} {package.version}"
            if tag_ranks(locked.target, minor_of(python)).keys().isdisjoint(tags):
                yield f"{package.file_name} does not install on {locked.target.name} with Python {python}"
    except (InvalidWheelFilename, InvalidVersion, InvalidSpecifier) as error:
        yield f"{package.name} cannot be checked: {error}"
