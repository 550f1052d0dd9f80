"""Reading `[recipes]`."""

from __future__ import annotations

from dataclasses import dataclass

from lockgen.toml.document import Value


@dataclass(frozen=True)
class RecipeSettings:
    # The project's recipe folders, relative to the spec.
    folders: tuple[str, ...] = ()


def read_recipe_settings(table: Value) -> RecipeSettings:
    table.allow_only(("folders",))
    return RecipeSettings(tuple(filter(None, (item.text() for item in table["folders"].items()))))
