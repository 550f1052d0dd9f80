"""This module offers recipes to the solver: the project's, else a shipped one, else one generated from the sdist."""

from __future__ import annotations

import hashlib
import json
import re
from dataclasses import dataclass, replace
from typing import Any

from packaging.version import InvalidVersion, Version

from lockgen.base.errors import InputError
from lockgen.base.locations import absolute_url, file_name, is_url, local_path, portable_location
from lockgen.base.names import name_in
from lockgen.base.secrets import without_credentials
from lockgen.base.wording import suggestion
from lockgen.declared.metadata import Metadata, requirements_defect
from lockgen.lock.model import LockedPackage
from lockgen.net.cache import Bucket
from lockgen.net.git import LISTING_SECONDS, git_output
from lockgen.net.http import Http, not_cached_error
from lockgen.recipe.generate import generate
from lockgen.recipe.pinned import GENERATED, PinnedRecipe, placeholder_url, recipe_digest
from lockgen.recipe.published import PublishedFiles
from lockgen.recipe.render import SDIST, RecipeContext, Rendered, render
from lockgen.recipe.requirements import names_in, needs_of
from lockgen.recipe.written import RECIPE_FILE, SHIPPED, WrittenRecipe, recipe_for
from lockgen.sources.pypi.files import IndexFiles
from lockgen.sources.pypi.indexes import Indexes
from lockgen.sources.pypi.pages import IndexFile
from lockgen.sources.pypi.releases import Release
from lockgen.spec.model import Spec
from lockgen.spec.targets import Target


@dataclass(frozen=True)
class RecipeOffer:
    """An offer says what building one release would provide and need, and how the lock would record the build."""

    # This is the metadata of each distribution that the build provides. Any source may meet its requirements.
    metadata: dict[str, Metadata]
    # Conda packages in the lock must meet these match specs, which name native libraries and compiler runtimes.
    conda_depends: tuple[str, ...]
    # The variant is "cpu", or "cuda" with a major version.
    variant: str
    package: LockedPackage
    compiles: bool


class _NoOffer(Exception):
    """A release cannot be built. The message is worded to follow the release's name and version."""


class RecipeFinder:
    """This class makes offers for releases. It is blocking and thread-safe, and gives the same answers on any host."""

    def __init__(
        self, spec: Spec, recipes: list[WrittenRecipe], http: Http, indexes: Indexes, files: IndexFiles
    ) -> None:
        self._spec, self._recipes, self._http, self._files = spec, recipes, http, files
        self._published = PublishedFiles(spec, http, indexes, files)

    def offer(self, name: str, release: Release, target: Target, python_minor: str) -> RecipeOffer | str:
        """Return how to build this release or, if it cannot be built, the reason in words that follow its version."""
        try:
            return self._offer(name, release, target, python_minor)
        except _NoOffer as refusal:
            return str(refusal)

    def _offer(self, name: str, release: Release, target: Target, python_minor: str) -> RecipeOffer:
        if target.system == "Windows":
            raise _NoOffer("cannot be built for Windows: recipes are for Linux and macOS")
        version = str(release.version)
        recipe = recipe_for(self._recipes, name, version)
        context = RecipeContext(version, target, python_minor, recipe.cuda_major(target) if recipe else None)
        sdist = self._published.sdist(release) if not recipe or recipe.needs_sdist else None
        scan = self._published.scan(sdist, release, target, python_minor) if sdist else None
        caps: dict[str, str] = {}
        if recipe and (scan or not recipe.needs_sdist):
            rendered = render(recipe.text, context, str(recipe.path))
            metadata = self._metadata(recipe, release, context, scan.metadata if scan else None)
        elif sdist is None or scan is None:
            raise _NoOffer("has no sdist to build from")
        elif defect := scan.metadata.defect or requirements_defect(scan.metadata.build_requires):
            raise _NoOffer(f"{defect}; `lockgen recipe new {name}=={version}` writes a recipe to complete")
        else:
            metadata, caps = {name: scan.metadata}, self._published.tool_caps(sdist, scan)
            try:
                rendered = render(generate(name, version, scan, caps)[RECIPE_FILE], context, "its recipe")
            except InputError as error:
                raise _NoOffer(f"has no usable generated recipe: {' '.join(error.problems[0].details)}") from error
        if rendered.skipped:
            raise _NoOffer(f"has a recipe that skips {target.platform} with Python {python_minor}")
        if recipe and not _is_version(rendered.version, release.version):
            raise InputError(
                f"{recipe.path}: package.version is {rendered.version} when {version} is to be built",
                hint="write `version: ${{ version }}`, or narrow extra.lockgen.versions",
            )
        project_recipes = [recipe.name for recipe in self._recipes if recipe.origin != SHIPPED and recipe.name != name]
        needs = needs_of(rendered, metadata.values(), target, project_recipes)
        main = metadata[name]
        added = [requirement for requirement in needs.python if requirement not in names_in(main.requires)]
        metadata[name] = replace(main, requires=(*main.requires, *added), build_requires=(), native=False)
        pinned = self._pin_recipe(name, recipe, rendered, needs.against)
        if sdist:
            url = portable_location(sdist.url, self._spec.folder)
            pinned = replace(
                pinned, sdist=url, sdist_sha256=self._files.sha256(sdist), compiled=main.native and not recipe
            )
        variant = f"cuda{context.cuda}" if context.cuda else "cpu"
        package = _locked_package(
            rendered.name, context, variant, replace(pinned, cuda=context.cuda, caps=caps), list(metadata)
        )
        compiles = any(name_in(spec).endswith(f"_{target.platform}") for spec in rendered.build)
        return RecipeOffer(metadata, needs.conda, variant, package, compiles)

    def _metadata(
        self, recipe: WrittenRecipe, release: Release, context: RecipeContext, from_sdist: Metadata | None
    ) -> dict[str, Metadata]:
        """Return the metadata of each distribution that a written recipe provides.

        If the index has none, only the recipe's own run requirements count, and the build checks that they suffice.
        """
        found = {}
        for name in recipe.provides(context.target):
            is_main = name == recipe.name
            its_release = release if is_main else self._published.release(name, release.version)
            metadata = from_sdist if is_main else None
            metadata = metadata or self._published.wheel_metadata(its_release, context.target, context.python_minor)
            if metadata is None and is_main and (sdist := self._published.sdist(release)):
                metadata = self._published.scan(sdist, release, context.target, context.python_minor).metadata
            if metadata is None or metadata.defect:
                tools = metadata.build_requires if metadata else ()
                metadata = Metadata(name, context.version, build_requires=() if requirements_defect(tools) else tools)
            found[name] = metadata
        return found

    def _pin_recipe(
        self, name: str, recipe: WrittenRecipe | None, rendered: Rendered, against: tuple[str, ...]
    ) -> PinnedRecipe:
        """Return what the lock records of the recipe: its origin, its digest and the pins of its sources."""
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
                pins[str(at)] = self._pin_source(source, recipe)
        digest = recipe_digest(recipe, local, options, folder)
        origin = recipe.origin if recipe else GENERATED
        return PinnedRecipe(name, origin, digest, against, pins=pins, local_sources=tuple(local), options=options)

    def _pin_source(self, source: dict[str, Any], recipe: WrittenRecipe) -> str:
        """Return the SHA-256 of an archive or the commit of a git source."""
        url = source_url(source, recipe)
        if "git" not in source:
            return str(source.get("sha256") or self._files.sha256(IndexFile(file_name(url), url)))
        ref = str(source.get("rev") or "HEAD")
        if commit := _resolve_ref(url, ref, offline=self._http.offline):
            return commit
        raise _NoOffer(f"has a recipe that names {ref}, which is no tag, branch or full commit of its repository")


def source_url(source: dict[str, Any], recipe: WrittenRecipe) -> str:
    """Return the first address of a source's archive or repository. A path is taken relative to the recipe."""
    location = source.get("git") or source["url"]
    text = str(location[0] if isinstance(location, list) else location)
    return text if is_url(text) or ":" in text.partition("/")[0] else absolute_url(text, recipe.folder)


def _is_version(text: str, version: Version) -> bool:
    try:
        return Version(text) == version
    except InvalidVersion:
        return False


def _locked_package(
    name: str, context: RecipeContext, variant: str, pinned: PinnedRecipe, provides: list[str]
) -> LockedPackage:
    """Return the lock's entry for a recipe. Its hashes stand for the recipe, since the file does not exist yet."""
    mapping = pinned.to_mapping()
    build = f"{variant}_py{context.python_minor.replace('.', '')}_0"
    url = placeholder_url(context.target.platform, name, context.version, build)
    identity = json.dumps([url, mapping]).encode()
    return LockedPackage(
        name,
        context.version,
        "conda",
        url,
        hashlib.sha256(identity).hexdigest(),
        hashlib.md5(identity, usedforsecurity=False).hexdigest(),
        provides=dict.fromkeys(provides, context.version),
        recipe=mapping,
    )


def _resolve_ref(repository: str, ref: str, *, offline: bool) -> str | None:
    """Return the commit of a tag or a branch, or None if the repository has no such ref."""
    if re.fullmatch("[0-9a-f]{40}", ref):
        return ref
    cache, key, shown = Bucket("recipe-refs-v2"), f"{repository} {ref}", without_credentials(repository)
    if offline and not local_path(repository):
        cached = cache.get(key)
        if cached is None:
            raise not_cached_error(f"{ref} of {shown}")
        return str(cached) or None
    listing = git_output(repository, "ls-remote", "--", repository, ref, f"{ref}^{{}}", seconds=LISTING_SECONDS)
    commits = {name: commit for commit, name in (line.split("\t") for line in listing.splitlines())}
    commit = None
    for name in (ref, f"refs/tags/{ref}", f"refs/heads/{ref}"):
        # An annotated tag is listed twice, and the line that ends in ^{} has its commit.
        commit = commit or commits.get(f"{name}^{{}}") or commits.get(name)
    cache.put(key, commit or "")
    return commit
