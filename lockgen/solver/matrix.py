"""Finds which forms of one package exist for each version, target and Python. Dependencies play no part."""

from __future__ import annotations

import asyncio
import datetime
import re
from collections.abc import Collection
from dataclasses import dataclass

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from lockgen.base.errors import InputError, NoSolutionError
from lockgen.base.wording import did_you_mean
from lockgen.declared.metadata import parse_requirement
from lockgen.solver.engine.candidates import index_candidate
from lockgen.solver.engine.conda_contents import provided_version
from lockgen.solver.engine.pythons import Pythons, is_built_after, minors_of, python_builds
from lockgen.solver.provider import Sources
from lockgen.sources.conda.names import likely_names, possible_names
from lockgen.sources.conda.package import CondaPackage
from lockgen.sources.pypi.releases import Release
from lockgen.spec.interpreter import minor_of
from lockgen.spec.model import Spec
from lockgen.spec.targets import Target, numbers

# This many versions show a package's recent history on one screen.
_DEFAULT_VERSIONS = 15


@dataclass(frozen=True)
class Matrix:
    """Holds the table that `lockgen matrix` shows."""

    name: str
    # By version (newest first), target and Python, a cell has "wheel", "conda", both, "sdist" alone, or nothing.
    cells: dict[str, dict[str, dict[str, list[str]]]]
    versions_left_out: int


def find_matrix(
    spec: Spec, targets: list[Target], package: str, pythons: Collection[str], *, every: bool, offline: bool
) -> Matrix:
    """Look up a package, whose name may have a bound. Unless `every` is set, only the newest versions are covered."""
    try:
        requirement = parse_requirement(package)
    except InvalidRequirement:
        raise InputError(f'"{package}" is not a name with an optional bound, such as "h5py<3.12"') from None
    for python in pythons:
        if not re.fullmatch(r"3\.[0-9]+", python):
            raise InputError(f'--python "{python}" is not a minor version such as 3.11')

    async def run() -> Matrix:
        async with Sources(spec, offline=offline) as sources:
            return await _matrix(sources, spec, targets, requirement, pythons, None if every else _DEFAULT_VERSIONS)

    return asyncio.run(run())


async def _matrix(
    sources: Sources,
    spec: Spec,
    targets: list[Target],
    requirement: Requirement,
    pythons: Collection[str],
    most: int | None,
) -> Matrix:
    name = canonicalize_name(requirement.name)
    releases = {release.version: release for release in await sources.releases(name)}
    builds_by_target = await asyncio.gather(*(_conda_builds(sources, spec, target, name) for target in targets))
    versions = sorted(requirement.specifier.filter(set(releases).union(*builds_by_target)), reverse=True)
    if not versions:
        names = (await sources.catalogue(targets[0].platform)).owner.keys() - {name}
        hint = None if releases else did_you_mean(name, names)
        raise NoSolutionError(f"no index or channel has {requirement}", hint=hint)
    cells: dict[str, dict[str, dict[str, list[str]]]] = {str(version): {} for version in versions[:most]}
    for target, builds in zip(targets, builds_by_target, strict=True):
        interpreters = await python_builds(sources, spec, target)
        for minor in sorted(minors_of(interpreters, SpecifierSet()), key=numbers):
            if pythons and minor not in pythons:
                continue
            python = Pythons(target, minor, [package for package in interpreters if minor_of(package.version) == minor])
            for version in versions[:most]:
                forms = _forms(spec.cutoff_for(name), python, releases.get(version), builds.get(version, []))
                cells[str(version)].setdefault(target.name, {})[minor] = forms
    return Matrix(name, cells, len(versions) - len(cells))


def _forms(
    cutoff: datetime.datetime | None, python: Pythons, release: Release | None, builds: list[CondaPackage]
) -> list[str]:
    forms = []
    candidate = index_candidate(release, python, cutoff) if release else None
    if candidate and candidate.kind == "wheel" and not candidate.is_yanked:
        forms.append("wheel")
    if any(map(python.can_run, builds)):
        forms.append("conda")
    sdists = release.sdists if release and not forms else ()
    if any(file.yanked is None and python.allowed_by(file.requires_python) for file in sdists):
        forms.append("sdist")
    return forms


async def _conda_builds(sources: Sources, spec: Spec, target: Target, name: str) -> dict[Version, list[CondaPackage]]:
    """Return the conda builds of a distribution. Of each name, one CPU and one CUDA build are read to confirm it."""
    catalogue = await sources.catalogue(target.platform)
    guesses = (*likely_names(name), *possible_names(name))
    names = {spelling for guess in guesses for spelling in catalogue.spelt_like(guess)}
    variants: dict[tuple[str, bool], list[CondaPackage]] = {}
    for conda_name, packages in (await sources.conda_packages(target.platform, names)).items():
        for package in packages:
            needs_cuda = "__cuda" in package.needs
            is_offered = package.channel == catalogue.owner[conda_name] and (target.cuda or not needs_cuda)
            if is_offered and not is_built_after(package, spec.cutoff_for(package.name)):
                variants.setdefault((conda_name, needs_cuda), []).append(package)
    # A library with no Python in it, such as hdf5, is shown under its own name if no index has that name.
    is_only_in_conda = not await sources.releases(name)
    found: dict[Version, list[CondaPackage]] = {}
    for (conda_name, _), packages in variants.items():
        newest = max(packages, key=lambda package: (package.record.version, package.url))
        provided = await sources.distributions(newest) if newest.uses_python else {}
        if name not in provided and not (is_only_in_conda and canonicalize_name(conda_name) == name):
            continue
        for package in packages:
            own_version = provided.get(name, "") if package.version == newest.version else ""
            version = provided_version(package.version, own_version)
            if version:
                found.setdefault(version, []).append(package)
    return found
