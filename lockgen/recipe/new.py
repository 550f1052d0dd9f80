"""Writing an editable recipe for a release on the index."""

from __future__ import annotations

import contextlib
import shutil
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from lockgen.base.errors import InputError, NoSolutionError
from lockgen.base.files import temporary_beside
from lockgen.net.http import Http
from lockgen.recipe.generate import generate
from lockgen.recipe.published import Published
from lockgen.recipe.written import DEFAULT_FOLDER, RECIPE_FILE
from lockgen.sources.pypi.files import IndexFiles
from lockgen.sources.pypi.indexes import Indexes
from lockgen.sources.pypi.metadata import parse_requirement, requirements_defect
from lockgen.spec.model import Spec
from lockgen.spec.targets import DEFAULT_PLATFORMS, Target

# Decides only which wheel is asked for requirements that the sdist hides; any other will do as well.
_SAMPLE = (Target.default(DEFAULT_PLATFORMS[0]), "3.12")


@dataclass(frozen=True)
class NewRecipe:
    name: str
    version: str
    path: Path
    # False if its run requirements are unknown, and must be filled in.
    complete: bool


def write_recipe(text: str, spec: Spec, parent: Path | None, *, offline: bool) -> NewRecipe:
    """For the newest release that has an sdist and meets the requirement. No recipe is ever overwritten."""
    requirement = _requirement(text)
    name = canonicalize_name(requirement.name)
    folder = (parent or spec.folder / (spec.recipes.folders or (DEFAULT_FOLDER,))[0]) / name
    if folder.exists():
        raise InputError(f"{folder} exists already", hint="edit it, delete it, or name another folder with --output")
    with contextlib.closing(Http(offline=offline)) as http:
        indexes = Indexes(spec, http)
        published = Published(spec, http, indexes, IndexFiles(http))
        releases = {release.version: release for release in indexes.releases(name)}
        allowed = (releases[version] for version in requirement.specifier.filter(releases))
        found = [(release, sdist) for release in allowed if (sdist := published.sdist(release))]
        if not found:
            cause = "has no sdist" if releases else "is on no index"
            raise NoSolutionError(f"{text} {cause}", hint="check the name, or write a recipe with a git source")
        release, sdist = min(found, key=lambda pair: pair[1].yanked is not None)
        survey = published.survey(sdist, release, *_SAMPLE)
        is_sound = not requirements_defect([*survey.metadata.requires, *survey.metadata.build_requires])
        caps = published.tool_caps(sdist, survey) if is_sound else {}
    metadata = survey.metadata
    if not metadata.name or not is_sound:
        raise NoSolutionError(f"{name} {release.version} {metadata.defect or 'has an sdist without PKG-INFO'}")
    partial = temporary_beside(folder)
    try:
        partial.mkdir(parents=True)
        for file, contents in generate(name, str(release.version), survey, caps).items():
            (partial / file).write_text(contents, encoding="utf-8")
        partial.rename(folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    return NewRecipe(name, str(release.version), folder / RECIPE_FILE, metadata.defect is None)


def _requirement(text: str) -> Requirement:
    with contextlib.suppress(InvalidRequirement):
        requirement = parse_requirement(text)
        if not (requirement.url or requirement.marker or requirement.extras):
            return requirement
    raise InputError(f'"{text}" is not a name with a version', hint="write NAME or NAME==VERSION")
