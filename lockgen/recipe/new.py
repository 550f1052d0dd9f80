"""This module writes an editable recipe for a release on an index, for `lockgen recipe new`."""

from __future__ import annotations

import contextlib
import shutil
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from lockgen.base.errors import InputError, NoSolutionError
from lockgen.base.files import temporary_beside
from lockgen.declared.metadata import parse_requirement, requirements_defect
from lockgen.net.http import Http
from lockgen.recipe.generate import generate
from lockgen.recipe.published import PublishedFiles
from lockgen.recipe.written import DEFAULT_FOLDER, RECIPE_FILE
from lockgen.sources.pypi.files import IndexFiles
from lockgen.sources.pypi.indexes import Indexes
from lockgen.spec.model import Spec
from lockgen.spec.targets import DEFAULT_PLATFORMS, Target

# This target and Python only choose the wheel to read when the sdist does not state its requirements.
_SAMPLE = (Target.default(DEFAULT_PLATFORMS[0]), "3.12")


@dataclass(frozen=True)
class NewRecipe:
    """This record says which release a recipe was written for, and where."""

    name: str
    version: str
    path: Path
    # This is false if its run requirements are unknown, and must be filled in.
    complete: bool


def write_recipe(text: str, spec: Spec, parent: Path | None, *, offline: bool) -> NewRecipe:
    """Write a recipe for the newest release that has an sdist and meets the requirement `text`.

    It goes into `parent`, or else into the spec's first folder of recipes. An existing recipe is never overwritten.
    """
    requirement = _parse_argument(text)
    name = canonicalize_name(requirement.name)
    folder = (parent or spec.folder / (spec.recipes.folders or (DEFAULT_FOLDER,))[0]) / name
    if folder.exists():
        raise InputError(f"{folder} exists already", hint="edit it, delete it, or name another folder with --output")
    with contextlib.closing(Http(offline=offline)) as http:
        indexes = Indexes(spec, http)
        published = PublishedFiles(spec, http, indexes, IndexFiles(http))
        releases = {release.version: release for release in indexes.releases(name)}
        found = []
        for version in requirement.specifier.filter(releases):
            if sdist := published.sdist(releases[version]):
                found.append((releases[version], sdist))
        if not found:
            cause = "has no sdist" if releases else "is on no index"
            raise NoSolutionError(f"{text} {cause}", hint="check the name, or write a recipe with a git source")
        release, sdist = min(found, key=lambda pair: pair[1].yanked is not None)
        scan = published.scan(sdist, release, *_SAMPLE)
        is_valid = not requirements_defect([*scan.metadata.requires, *scan.metadata.build_requires])
        caps = published.tool_caps(sdist, scan) if is_valid else {}
    metadata = scan.metadata
    if not metadata.name or not is_valid:
        raise NoSolutionError(f"{name} {release.version} {metadata.defect or 'has an sdist without PKG-INFO'}")
    partial = temporary_beside(folder)
    try:
        partial.mkdir(parents=True)
        for file, contents in generate(name, str(release.version), scan, caps).items():
            (partial / file).write_text(contents, encoding="utf-8")
        partial.rename(folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    return NewRecipe(name, str(release.version), folder / RECIPE_FILE, metadata.defect is None)


def _parse_argument(text: str) -> Requirement:
    with contextlib.suppress(InvalidRequirement):
        requirement = parse_requirement(text)
        if not (requirement.url or requirement.marker or requirement.extras):
            return requirement
    raise InputError(f'"{text}" is not a name with a version', hint="write NAME or NAME==VERSION")
