"""Reading `[recipes]`."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from packaging.utils import canonicalize_name

from lockgen.base.locations import absolute_url, is_url, portable
from lockgen.base.toml import Value


@dataclass(frozen=True)
class RecipeOptions:
    """What a spec adds to one package's recipe. Paths are relative to the spec."""

    patches: tuple[str, ...] = ()
    # The user's own checkouts, by the name under which the recipe asks for them.
    checkouts: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class RecipeSettings:
    # The project's recipe folders, relative to the spec; None if it names none.
    folders: tuple[str, ...] | None = None
    options: Mapping[str, RecipeOptions] = field(default_factory=dict)

    def options_of(self, name: str) -> RecipeOptions:
        return self.options.get(name, RecipeOptions())


def read_recipe_settings(table: Value) -> RecipeSettings:
    options: dict[str, RecipeOptions] = {}
    for key, value in table.table().items():
        if key != "folders" and not isinstance(value.raw, dict):
            value.report("unknown key", "use folders, or a table for one package such as [recipes.jaxlib]")
        elif key != "folders":
            options[canonicalize_name(key)] = _options(value)
    folders = tuple(filter(None, (_path(item, "folder") for item in table["folders"].items())))
    return RecipeSettings(folders if table["folders"].given else None, options)


def _options(table: Value) -> RecipeOptions:
    table.allow_only(("patches", "checkouts"))
    checkouts = {}
    for name, value in sorted(table["checkouts"].table().items()):
        if not re.fullmatch(r"[a-z][a-z0-9_-]*", name):
            value.report("a checkout's name may hold only small letters, digits, '_' and '-'")
        elif path := _path(value, "folder"):
            checkouts[name] = path
    return RecipeOptions(tuple(filter(None, (_path(item, "file") for item in table["patches"].items()))), checkouts)


def _path(value: Value, kind: str) -> str | None:
    folder = value.document.path.parent

    def parse(text: str) -> str:
        usable = text and text.isprintable() and not is_url(text)
        if not usable or not ((folder / text).is_dir() if kind == "folder" else (folder / text).is_file()):
            raise ValueError(f'"{text}" is not a {kind} (paths are relative to the spec)')
        return portable(absolute_url(text, folder), folder)

    return value.parsed(parse)
