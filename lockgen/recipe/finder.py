"""Recipes as candidates for the solver: the project's, then the shipped ones, then one generated from the sdist."""

from __future__ import annotations

import hashlib
import json
import re
from dataclasses import dataclass, replace
from typing import Any

from packaging.version import InvalidVersion, Version

from lockgen.base.errors import InputError
from lockgen.base.locations import absolute_url, file_name, is_url, local_path, portable_location, without_credentials
from lockgen.base.names import name_in
from lockgen.base.wording import suggestion
from lockgen.lock.model import LockedPackage
from lockgen.net.cache import Bucket
from lockgen.net.git import LISTING_SECONDS, git_output
from lockgen.net.http import Http, not_cached_error
from lockgen.recipe.generate import generate
from lockgen.recipe.pinned import GENERATED, PinnedRecipe, address, recipe_digest
from lockgen.recipe.published import Published
from lockgen.recipe.render import SDIST, Rendered, Setting, render
from lockgen.recipe.requirements import names_in, needs_of
from lockgen.recipe.written import RECIPE_FILE, SHIPPED, WrittenRecipe, recipe_for
from lockgen.sources.pypi.files import IndexFiles
from lockgen.sources.pypi.indexes import Indexes
from lockgen.sources.pypi.metadata import Metadata, requirements_defect
from lockgen.sources.pypi.pages import IndexFile
from lockgen.sources.pypi.releases import Release
from lockgen.spec.model import Spec
from lockgen.spec.targets import Target


@dataclass(frozen=True)
class RecipeOffer:
    # By provided distribution. Any source may meet these requirements.
    metadata: dict[str, Metadata]
    # Match specs that must be in the lock: native libraries and compiler runtimes.
    conda_depends: tuple[str, ...]
    variant: str
    package: LockedPackage
    compiles: bool


class _NoOffer(Exception):
    """Its text is worded to follow "name version"."""


class RecipeFinder:
    """Blocking and thread-safe. Its answers do not depend on the host."""

    def __init__(
        self, spec: Spec, recipes: list[WrittenRecipe], http: Http, indexes: Indexes, files: IndexFiles
    ) -> None:
        self._spec, self._recipes, self._http, self._files = spec, recipes, http, files
        self._published = Published(spec, http, indexes, files)

    def offer(self, name: str, release: Release, target: Target, python_minor: str) -> RecipeOffer | str:
        """The way to build this release, or why there is none, worded to follow "name version"."""
        try:
            return self._offer(name, release, target, python_minor)
        except _NoOffer as refusal:
            return str(refusal)

    def _offer(self, name: str, release: Release, target: Target, python_minor: str) -> RecipeOffer:
        if target.system == "Windows":
            raise _NoOffer("cannot be built for Windows: recipes are for Linux and macOS")
        version = str(release.version)
        recipe = recipe_for(self._recipes, name, version)
        setting = Setting(version, target, python_minor, recipe.cuda_major(target) if recipe else None)
        sdist = self._published.sdist(release) if not recipe or recipe.needs_sdist else None
        survey = self._published.survey(sdist, release, target, python_minor) if sdist else None
        caps: dict[str, str] = {}
        if recipe and (survey or not recipe.needs_sdist):
            rendered = render(recipe.text, setting, str(recipe.path))
            metadata = self._metadata(recipe, release, setting, survey.metadata if survey else None)
        elif sdist is None or survey is None:
            raise _NoOffer("has no sdist to build from")
        elif defect := survey.metadata.defect or requirements_defect(survey.metadata.build_requires):
            raise _NoOffer(f"{defect}; `lockgen recipe new {name}=={version}` writes a recipe to complete")
        else:
            metadata, caps = {name: survey.metadata}, self._published.tool_caps(sdist, survey)
            try:
                rendered = render(generate(name, version, survey, caps)[RECIPE_FILE], setting, "its recipe")
            except InputError as error:
                raise _NoOffer(f"has no usable generated recipe: {' '.join(error.problems[0].details)}") from error
        if rendered.skipped:
            raise _NoOffer(f"has a recipe that skips {target.platform} with Python {python_minor}")
        if recipe and not _is_version(rendered.version, release.version):
            raise InputError(
                f"{recipe.path}: package.version is {rendered.version} when {version} is to be built",
                hint="write `version: ${{ version }}`, or narrow extra.lockgen.versions",
            )
        own = [recipe.name for recipe in self._recipes if recipe.origin != SHIPPED and recipe.name != name]
        needs = needs_of(rendered, metadata.values(), target, own)
        main = metadata[name]
        added = [requirement for requirement in needs.python if requirement not in names_in(main.requires)]
        metadata[name] = replace(main, requires=(*main.requires, *added), build_requires=(), native=False)
        pinned = self._pinned(name, recipe, rendered, needs.against)
        if sdist:
            url = portable_location(sdist.url, self._spec.folder)
            pinned = replace(
                pinned, sdist=url, sdist_sha256=self._files.sha256(sdist), compiled=main.native and not recipe
            )
        variant = f"cuda{setting.cuda}" if setting.cuda else "cpu"
        package = _package(
            rendered.name, setting, variant, replace(pinned, cuda=setting.cuda, caps=caps), list(metadata)
        )
        compiles = any(name_in(spec).endswith(f"_{target.platform}") for spec in rendered.build)
        return RecipeOffer(metadata, needs.conda, variant, package, compiles)

    def _metadata(
        self, recipe: WrittenRecipe, release: Release, setting: Setting, from_sdist: Metadata | None
    ) -> dict[str, Metadata]:
        """Where the index does not tell, the recipe's own run requirements are all; the build checks that."""
        found = {}
        for name in recipe.provides(setting.target):
            is_main = name == recipe.name
            theirs = release if is_main else self._published.release(name, release.version)
            metadata = from_sdist if is_main else None
            metadata = metadata or self._published.wheel_metadata(theirs, setting.target, setting.python_minor)
            if metadata is None and is_main and (sdist := self._published.sdist(release)):
                metadata = self._published.survey(sdist, release, setting.target, setting.python_minor).metadata
            if metadata is None or metadata.defect:
                tools = metadata.build_requires if metadata else ()
                metadata = Metadata(name, setting.version, build_requires=() if requirements_defect(tools) else tools)
            found[name] = metadata
        return found

    def _pinned(
        self, name: str, recipe: WrittenRecipe | None, rendered: Rendered, against: tuple[str, ...]
    ) -> PinnedRecipe:
        folder, options = self._spec.folder, self._spec.recipes.options_of(name)
        known = recipe.checkouts if recipe else ()
        for checkout in sorted(set(options.checkouts).difference(known)):
            message = f'{self._spec.path}: recipes.{name}.checkouts: the recipe takes no checkout "{checkout}"'
            raise InputError(message, hint=suggestion(checkout, known))
        pins, local = {}, []
        for at, source in enumerate(rendered.sources):
            if recipe and "path" in source:
                local.append(portable_location(absolute_url(source["path"], recipe.folder), folder))
            elif recipe and source.get("url") != SDIST:
                pins[str(at)] = self._pin(source, recipe)
        digest = recipe_digest(recipe, local, options, folder)
        origin = recipe.origin if recipe else GENERATED
        return PinnedRecipe(name, origin, digest, against, pins=pins, local_sources=tuple(local), options=options)

    def _pin(self, source: dict[str, Any], recipe: WrittenRecipe) -> str:
        url = source_url(source, recipe)
        if "git" not in source:
            return str(source.get("sha256") or self._files.sha256(IndexFile(file_name(url), url)))
        ref = str(source.get("rev") or "HEAD")
        if commit := commit_of(url, ref, offline=self._http.offline):
            return commit
        raise _NoOffer(f"has a recipe that names {ref}, which is no tag, branch or full commit of its repository")


def source_url(source: dict[str, Any], recipe: WrittenRecipe) -> str:
    """The first address of an archive or a repository; a repository may be a path relative to the recipe."""
    location = source.get("git") or source["url"]
    text = str(location[0] if isinstance(location, list) else location)
    return text if is_url(text) or ":" in text.partition("/")[0] else absolute_url(text, recipe.folder)


def _is_version(text: str, version: Version) -> bool:
    try:
        return Version(text) == version
    except InvalidVersion:
        return False


def _package(name: str, setting: Setting, variant: str, pinned: PinnedRecipe, provides: list[str]) -> LockedPackage:
    """No file has these hashes: a package's own cannot be known before it is built."""
    mapping = pinned.to_mapping()
    build = f"{variant}_py{setting.python_minor.replace('.', '')}_0"
    url = address(setting.target.platform, name, setting.version, build)
    identity = json.dumps([url, mapping]).encode()
    return LockedPackage(
        name,
        setting.version,
        "conda",
        url,
        hashlib.sha256(identity).hexdigest(),
        hashlib.md5(identity, usedforsecurity=False).hexdigest(),
        provides=dict.fromkeys(provides, setting.version),
        recipe=mapping,
    )


def commit_of(repository: str, ref: str, *, offline: bool) -> str | None:
    """None if the repository has no such ref."""
    if re.fullmatch("[0-9a-f]{40}", ref):
        return ref
    cache, key, shown = Bucket("recipe-refs-v2"), f"{repository} {ref}", without_credentials(repository)
    if offline and not local_path(repository):
        if (cached := cache.get(key)) is None:
            raise not_cached_error(f"{ref} of {shown}")
        return str(cached) or None
    listing = git_output(repository, "ls-remote", "--", repository, ref, f"{ref}^{{}}", seconds=LISTING_SECONDS)
    commits = {name: commit for commit, name in (line.split("\t") for line in listing.splitlines())}
    names = (ref, f"refs/tags/{ref}", f"refs/heads/{ref}")
    # An annotated tag is listed twice, and ^{} marks its commit.
    commit = next(filter(None, (commits.get(f"{name}^{{}}") or commits.get(name) for name in names)), None)
    cache.put(key, commit or "")
    return commit
