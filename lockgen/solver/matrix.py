"""What exists of one package, for each version, target and Python. Dependencies play no part."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Collection
from dataclasses import dataclass

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from lockgen.base.errors import InputError, NoSolutionError
from lockgen.base.wording import did_you_mean
from lockgen.solver.engine.candidates import index_candidate
from lockgen.solver.engine.pool import provided_version
from lockgen.solver.engine.pythons import Pythons, is_too_new, minors_of, python_builds
from lockgen.solver.provider import Sources
from lockgen.sources.conda.names import likely_names, possible_names
from lockgen.sources.conda.package import CondaPackage
from lockgen.sources.pypi.metadata import parse_requirement
from lockgen.sources.pypi.releases import Release
from lockgen.spec.interpreter import minor_of
from lockgen.spec.model import Spec
from lockgen.spec.targets import Target, numbers

# Enough to show a package's recent history on one screen.
_DEFAULT_VERSIONS = 15


@dataclass(frozen=True)
class Matrix:
    name: str
    # By version (newest first), target and Python: "wheel", "conda", both, "sdist" alone, or nothing.
    cells: dict[str, dict[str, dict[str, list[str]]]]
    versions_left_out: int


def find_matrix(
    spec: Spec, targets: list[Target], package: str, pythons: Collection[str], *, every: bool, offline: bool
) -> Matrix:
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
    listed = {release.version: release for release in await sources.releases(name)}
    builds = await asyncio.gather(*(_builds(sources, spec, target, name) for target in targets))
    versions = sorted(
        requirement.specifier.filter({*listed, *(version for build in builds for version in build)}), reverse=True
    )
    if not versions:
        names = (await sources.catalogue(targets[0].platform)).owner.keys() - {name}
        raise NoSolutionError(
            f"no index or channel has {requirement}", hint=None if listed else did_you_mean(name, names)
        )
    cells: dict[str, dict[str, dict[str, list[str]]]] = {str(version): {} for version in versions[:most]}
    for target, conda in zip(targets, builds, strict=True):
        interpreters = await python_builds(sources, spec, target)
        minors = sorted(minors_of(interpreters, SpecifierSet()), key=numbers)
        for minor in (minor for minor in minors if not pythons or minor in pythons):
            python = Pythons(target, minor, [package for package in interpreters if minor_of(package.version) == minor])
            for version in versions[:most]:
                forms = _forms(spec, python, listed.get(version), conda.get(version, []))
                cells[str(version)].setdefault(target.name, {})[minor] = forms
    return Matrix(name, cells, len(versions) - len(cells))


def _forms(spec: Spec, python: Pythons, release: Release | None, builds: list[CondaPackage]) -> list[str]:
    candidate = release and index_candidate(release, python, spec.exclude_newer)
    forms = ["wheel"] if candidate and candidate.kind == "wheel" and not candidate.is_yanked else []
    forms += ["conda"] if any(map(python.can_run, builds)) else []
    sdists = (file for file in (release.sdists if release else ()) if file.yanked is None)
    return forms or (["sdist"] if any(python.allowed_by(file.requires_python) for file in sdists) else [])


async def _builds(sources: Sources, spec: Spec, target: Target, name: str) -> dict[Version, list[CondaPackage]]:
    """The conda builds of the distribution. One build of each name and flavour is read to confirm it."""
    catalogue = await sources.catalogue(target.platform)
    names = frozenset(
        spelling for guess in (*likely_names(name), *possible_names(name)) for spelling in catalogue.spelt_like(guess)
    )
    packages = [
        package for builds in (await sources.conda_packages(target.platform, names)).values() for package in builds
    ]
    flavours: dict[tuple[str, bool], list[CondaPackage]] = {}
    for package in packages:
        if package.channel == catalogue.owner[package.name] and not is_too_new(package, spec.exclude_newer):
            flavours.setdefault((package.name, "__cuda" in package.needs), []).append(package)
    # A library with no Python in it, such as hdf5, is shown under its own name if no index has that.
    conda_only = not await sources.releases(name)
    found: dict[Version, list[CondaPackage]] = {}
    for (conda_name, needs_cuda), group in flavours.items():
        sample = max(group, key=lambda package: (package.record.version, package.url))
        provided = await sources.distributions(sample) if sample.uses_python else {}
        if (name in provided or (conda_only and canonicalize_name(conda_name) == name)) and (
            target.cuda or not needs_cuda
        ):
            for package in group:
                own = provided.get(name, "") if package.version == sample.version else ""
                if version := provided_version(package.version, own):
                    found.setdefault(version, []).append(package)
    return found
