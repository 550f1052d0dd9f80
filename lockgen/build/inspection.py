"""This module checks a built package against what the lock says about it."""

from __future__ import annotations

import itertools
import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml
from packaging.requirements import InvalidRequirement
from packaging.utils import canonicalize_name

from lockgen.base.errors import CheckError, Problem
from lockgen.build.cache import Built
from lockgen.declared.metadata import Metadata, parse_metadata, parse_requirement
from lockgen.lock.consistency import Contents
from lockgen.lock.model import LockedPackage, LockedTarget
from lockgen.prefix.binaries import check_binaries
from lockgen.prefix.claims import Artifact
from lockgen.prefix.inventory import take_inventory
from lockgen.recipe.requirements import conda_name
from lockgen.sources.pypi.releases import parse_version
from lockgen.spec.interpreter import marker_environment, minor_of


def describe(artifact: Artifact, unpacked: Path, locked: LockedTarget) -> Built:
    """Return a built package's real dependencies.

    Raises CheckError unless it holds exactly the locked distributions.
    """
    package = artifact.package
    index = json.loads((unpacked / "info/index.json").read_bytes())
    found = _distributions(unpacked)
    faults = []
    if index["subdir"] not in (locked.target.platform, "noarch"):
        faults.append(f"it is for {index['subdir']}")
    for name in sorted({*found, *package.provides}):
        if name not in found:
            faults.append(f"it does not hold {name}")
        elif name not in package.provides:
            faults.append(f"it holds {name}, which the recipe's extra.lockgen.provides does not list")
        elif parse_version(found[name].version) != parse_version(package.provides[name]):
            faults.append(f"it holds {name} {found[name].version}, not {package.provides[name]}")
    if faults:
        raise CheckError([Problem(f"the build of {package.name} {package.version} is not what is locked", (*faults,))])
    requires = tuple(text for metadata in found.values() for text in metadata.requires)
    return Built(artifact.file, artifact.sha256, index["subdir"], tuple(index.get("depends", ())), requires)


def _distributions(unpacked: Path) -> dict[str, Metadata]:
    sites = [*unpacked.glob("site-packages"), *unpacked.glob("lib/python*/site-packages")]
    patterns = ("*.dist-info/METADATA", "*.egg-info/PKG-INFO", "*.egg-info")
    found = {}
    for site, pattern in itertools.product(sites, patterns):
        for file in filter(Path.is_file, site.glob(pattern)):
            metadata = parse_metadata(file.read_bytes())
            found[metadata.name] = metadata
    return found


def toolchain(unpacked: Path) -> dict[str, list[dict[str, Any]]]:
    """Return every package of the build and host environments that a package was built in."""
    recipe = yaml.load((unpacked / "info/recipe/rendered_recipe.yaml").read_bytes(), Loader=yaml.BaseLoader)
    environments = recipe["finalized_dependencies"]
    packages = {}
    for name in ("build", "host"):
        if isinstance(environments.get(name), dict):
            records = sorted(environments[name]["resolved"], key=lambda record: record["name"])
            packages[name] = [_summary(record) for record in records]
    return packages


def _summary(record: dict[str, Any]) -> dict[str, Any]:
    return {key: record.get(key) for key in ("name", "version", "build", "sha256")}


def require_satisfied(built: Built, package: LockedPackage, locked: LockedTarget) -> None:
    """Raise CheckError if the lock does not meet every dependency that the built package declares."""
    if unmet := tuple(dict.fromkeys(_unmet(built, package, locked))):
        hint = (
            "add what is missing to the spec, or to the run requirements of a recipe (`lockgen recipe new`); then solve"
        )
        raise CheckError([Problem(f"the lock does not satisfy the built {package.name}", unmet, (hint,))])


def _unmet(built: Built, package: LockedPackage, locked: LockedTarget) -> Iterator[str]:
    who = f"{package.name} {package.version}"
    contents = Contents(locked)
    environment = {**marker_environment(locked.target, locked.python or ""), "extra": ""}
    for text in built.requires:
        try:
            marker = parse_requirement(text).marker
        except InvalidRequirement:
            marker = None
        if marker is None or marker.evaluate(environment):
            yield from contents.unmet(text.partition(";")[0].strip(), who)
    contents = Contents(replace(locked, packages=(*_stand_ins(package, locked), *locked.packages)))
    for spec in built.depends:
        yield from contents.unmet_conda(spec, who)


def _stand_ins(package: LockedPackage, locked: LockedTarget) -> Iterator[LockedPackage]:
    """Yield conda packages that stand for what the lock has in another form: wheels, and the empty python_abi."""

    def stand_in(name: str, version: str, build: str) -> LockedPackage:
        return LockedPackage(name, version, "conda", f"{name}-{version}-{build}.conda", None)

    minor = minor_of(locked.python or "")
    python = locked.conda_package("python")
    threads = "t" if python and python.build.endswith("t") else ""
    yield stand_in("python_abi", minor, f"0_cp{minor.replace('.', '')}{threads}")
    for name in (canonicalize_name(parse_requirement(text).name) for text in package.requires):
        if provider := locked.provider(name):
            yield stand_in(conda_name(name), provider.distributions[name], "0")


def require_own_architecture(prefix: Path, package: LockedPackage, locked: LockedTarget) -> None:
    """Raise CheckError if the package's binaries in `prefix` are for another CPU, or need too new a system."""
    inventory = take_inventory(prefix)
    own = [installed for installed in inventory.packages if installed.name == package.name]
    result = check_binaries(locked.target, replace(inventory, packages=own))
    if result.status != "passed":
        message = f"the build of {package.name} {package.version} has the wrong architecture or needs too new a system"
        hint = "its script must compile with $CC and $CXX, and the recipe must ask for ${{ compiler('c') }}"
        raise CheckError([Problem(message, (result.summary, *result.details), (hint,))])
