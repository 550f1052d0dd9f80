"""This module finds and reads the recipes that are kept as files: the project's own, and those that lockgen ships."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from lockgen.base.errors import InputError
from lockgen.base.files import read_text
from lockgen.base.locations import portable_location
from lockgen.base.wording import suggestion
from lockgen.lock.plain_yaml import read_yaml
from lockgen.spec.model import Spec
from lockgen.spec.targets import Target, numbers

RECIPE_FILE = "recipe.yaml"
DEFAULT_FOLDER = "./recipes"
SHIPPED = "shipped"
GIGABYTES_PER_JOB = 2

_NAME = r"[A-Za-z0-9][A-Za-z0-9._-]*"
_KEYS = ("distribution", "versions", "provides", "cuda", "opt-in", "notice", "checkouts", "gigabytes-per-job")


@dataclass(frozen=True)
class WrittenRecipe:
    """This record holds what is known of a recipe without rendering it, which is mostly its `extra.lockgen` table."""

    # This is the main distribution, whose releases on the index give the versions.
    name: str
    folder: Path
    # The origin is "shipped", or the folder relative to the spec.
    origin: str
    text: str
    versions: SpecifierSet
    opt_in: bool
    notice: str
    also_provides: tuple[str, ...]
    # For each platform and CUDA major version, this has the distributions that a GPU build adds.
    cuda: Mapping[str, Mapping[str, tuple[str, ...]]]
    checkouts: tuple[str, ...]
    gigabytes_per_job: int

    @property
    def path(self) -> Path:
        """Return the path of the recipe's YAML file."""
        return self.folder / RECIPE_FILE

    @property
    def needs_sdist(self) -> bool:
        """Return whether the recipe builds from the release's sdist on the index."""
        return bool(re.search(r"\$\{\{\s*sdist_url\s*\}\}", self.text))

    def covers(self, version: str) -> bool:
        """Return whether the recipe can build this version."""
        return self.versions.contains(version, prereleases=True)

    def cuda_major(self, target: Target) -> str | None:
        """Return the newest CUDA major version that the recipe builds for and the target's driver runs, or None."""
        driver = numbers(target.cuda)[0] if target.cuda else 0
        return max(
            (major for major in self.cuda.get(target.platform, ()) if int(major) <= driver), key=int, default=None
        )

    def provides(self, target: Target) -> tuple[str, ...]:
        """Return the distributions that a build for this target holds, with the main one first."""
        major = self.cuda_major(target)
        return (self.name, *self.also_provides, *(self.cuda[target.platform][major] if major else ()))

    def may_provide(self, distribution: str) -> bool:
        """Return whether a build for some target holds this distribution."""
        with_cuda = (name for majors in self.cuda.values() for names in majors.values() for name in names)
        return distribution in (self.name, *self.also_provides, *with_cuda)


def shipped_folder() -> Path:
    """Return the folder of shipped recipes, which is inside an installed package and beside it in a checkout."""
    package = Path(__file__).resolve().parents[1]
    return package / "recipes" if (package / "recipes").is_dir() else package.parent / "recipes"


def written_recipes(spec: Spec) -> list[WrittenRecipe]:
    """Return the project's recipes and then the shipped ones, which is their order of precedence."""
    named = spec.recipes.folders
    recipes = []
    for location in (DEFAULT_FOLDER,) if named is None else named:
        for path in _recipe_files(spec.folder / location):
            # A folder that the spec does not name may hold recipes that are meant for other tools.
            is_ours = named is not None or b"lockgen:" in path.read_bytes()
            if is_ours and path.parent.parent.resolve() != shipped_folder():
                recipes.append(read_recipe(path.parent, portable_location(path.parent.resolve().as_uri(), spec.folder)))
    return recipes + [read_recipe(path.parent, SHIPPED) for path in _recipe_files(shipped_folder())]


def recipe_for(recipes: list[WrittenRecipe], name: str, version: str) -> WrittenRecipe | None:
    """Return the first recipe that builds this version of a distribution, or None."""
    return next((recipe for recipe in recipes if recipe.name == name and recipe.covers(version)), None)


def _recipe_files(folder: Path) -> list[Path]:
    return [folder / RECIPE_FILE] if (folder / RECIPE_FILE).is_file() else sorted(folder.glob(f"*/{RECIPE_FILE}"))


def read_recipe(folder: Path, origin: str) -> WrittenRecipe:
    """Read the recipe in a folder. Raises InputError, naming the key, if lockgen cannot use it."""
    path = folder / RECIPE_FILE
    text = read_text(path)
    root = _Table(path, "", read_yaml(text, path))
    if "outputs" in root.raw:
        raise root.error("outputs", "lockgen builds one package from a recipe", "list further ones in `provides`")
    context, own = root.table("context"), root.table("extra").table("lockgen")
    for key in own.raw:
        if key not in _KEYS:
            raise own.error(key, "unknown key", suggestion(key, _KEYS))
    package = root.table("package")
    if "distribution" in own.raw:
        name = own.text("distribution", _NAME)
    elif "name" in context.raw and "{{" in str(package.raw.get("name")):
        name = context.text("name", _NAME)
    else:
        name = package.text("name", _NAME)
    cuda = own.table("cuda")
    return WrittenRecipe(
        name=canonicalize_name(name),
        folder=folder,
        origin=origin,
        text=text,
        versions=_versions(own, context, package),
        opt_in=own.text("opt-in", "true|false", "false") == "true",
        notice=" ".join(own.text("notice", "(?s).*", "").split()),
        also_provides=own.names("provides"),
        cuda={platform: _by_major(cuda.table(platform)) for platform in cuda.raw},
        checkouts=own.names("checkouts"),
        gigabytes_per_job=int(own.text("gigabytes-per-job", "[1-9][0-9]{0,3}", str(GIGABYTES_PER_JOB))),
    )


def _by_major(table: _Table) -> dict[str, tuple[str, ...]]:
    for key in table.raw:
        if not re.fullmatch("[0-9]{1,3}", key):
            raise table.error(key, "expected a major version of CUDA, such as 12")
    return {major: table.names(major) for major in table.raw}


def _versions(own: _Table, context: _Table, package: _Table) -> SpecifierSet:
    """Return the versions that a recipe builds. One that names a version and no range builds only that version."""
    named = (str(table.raw["version"]) for table in (context, package) if "version" in table.raw)
    default = next((f"=={version}" for version in named if "{{" not in version), "*")
    text = own.text("versions", ".*", default)
    try:
        return SpecifierSet("" if text == "*" else text)
    except InvalidSpecifier:
        raise own.error("versions", f'"{text}" is not a range such as ">=3.7,<4"') from None


class _Table:
    """This wraps a mapping in a recipe, and checks its values so that an error can name the file and key."""

    def __init__(self, path: Path, key: str, raw: object) -> None:
        if raw not in (None, "") and not isinstance(raw, dict):
            raise InputError(f"{path}: {key.rstrip('.') or 'the file'} should be a mapping")
        self._path, self._key = path, key
        self.raw: dict[str, Any] = raw if isinstance(raw, dict) else {}

    def error(self, key: str, cause: str, hint: str | None = None) -> InputError:
        return InputError(f"{self._path}: {self._key}{key}: {cause}", hint=hint)

    def table(self, key: str) -> _Table:
        return _Table(self._path, f"{self._key}{key}.", self.raw.get(key))

    def text(self, key: str, pattern: str, default: str | None = None) -> str:
        value = self.raw.get(key, default)
        if not isinstance(value, str) or not re.fullmatch(pattern, value):
            raise self.error(key, "this key is required" if value is None else f'it cannot be "{str(value)[:80]}"')
        return value

    def names(self, key: str) -> tuple[str, ...]:
        items = self.raw.get(key, [])
        if not isinstance(items, list) or not all(re.fullmatch(_NAME, str(item)) for item in items):
            raise self.error(key, "expected a list of names")
        return tuple(map(canonicalize_name, items))
