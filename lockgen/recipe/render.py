"""This module edits a recipe's YAML, and evaluates the recipe for one version, target and Python."""

from __future__ import annotations

import re
import tempfile
from dataclasses import dataclass
from typing import Any

import yaml

from lockgen.base.errors import InputError, Problem
from lockgen.spec.targets import Target

# This URL stands for the sdist while a recipe is rendered, so that no text from an index passes through Jinja.
SDIST = "https://sdist.invalid/sdist.tar.gz"

_TEST_KINDS = {"python", "script", "package_contents"}


class RecipeDocument:
    """This class edits a recipe's YAML nodes, so that the rest keeps its quoting and `3.10` does not become 3.1."""

    def __init__(self, text: str) -> None:
        root = yaml.compose(text, Loader=yaml.SafeLoader)
        self._root = root if isinstance(root, yaml.MappingNode) else _empty()

    def put(self, key: str, value: object) -> None:
        """Set a dotted key. It goes first in its mapping, so that the other entries of `context` can use it."""
        *parents, last = key.split(".")
        mapping = self._root
        for name in parents:
            child = _child(mapping, name)
            if not isinstance(child, yaml.MappingNode):
                child = _empty()
                _replace(mapping, name, child)
            mapping = child
        _replace(mapping, last, _node(value))

    def scalars(self, key: str) -> list[str]:
        """Return the text at a dotted key, or the text of each item if a list is there."""
        node: yaml.Node | None = self._root
        for name in key.split("."):
            node = _child(node, name) if isinstance(node, yaml.MappingNode) else None
        items = node.value if isinstance(node, yaml.SequenceNode) else [node]
        return [item.value for item in items if isinstance(item, yaml.ScalarNode) and item.value]

    def __str__(self) -> str:
        return str(yaml.serialize(self._root, Dumper=yaml.SafeDumper, width=1 << 30, allow_unicode=True))


def _node(value: object) -> yaml.Node:
    return yaml.compose(yaml.safe_dump(value, sort_keys=False), Loader=yaml.SafeLoader) or _empty()


def _empty() -> yaml.MappingNode:
    return yaml.MappingNode("tag:yaml.org,2002:map", [])


def _child(mapping: yaml.MappingNode, name: str) -> yaml.Node | None:
    return next((value for key, value in mapping.value if key.value == name), None)


def _replace(mapping: yaml.MappingNode, name: str, node: yaml.Node) -> None:
    mapping.value = [(_node(name), node), *(pair for pair in mapping.value if pair[0].value != name)]


@dataclass(frozen=True)
class RecipeContext:
    """The context holds everything that a recipe's conditions and variables can depend on."""

    version: str
    target: Target
    python_minor: str
    cuda: str | None = None

    @property
    def variants(self) -> dict[str, list[str]]:
        """Return the variant configuration for rattler-build: the Python version and the oldest system."""
        stdlib = "macosx_deployment_target" if self.target.macos else "sysroot"
        floor = self.target.macos or self.target.glibc or ""
        return {"python": [self.python_minor], "c_stdlib": [stdlib], "c_stdlib_version": [floor]}

    def document(self, text: str) -> RecipeDocument:
        """Return the recipe with lockgen's variables set in its `context`."""
        document = RecipeDocument(text)
        variables = {"version": self.version, "sdist_url": SDIST, "sdist_sha256": "f" * 64, "cuda": self.cuda or "none"}
        for name, value in variables.items():
            document.put(f"context.{name}", value)
        return document


@dataclass(frozen=True)
class Rendered:
    """This is a recipe with its conditions and variables evaluated.

    Its requirements are match specs, except that a pin such as `pin_compatible` stays a mapping in `run`.
    """

    name: str
    version: str
    skipped: bool
    sources: tuple[dict[str, Any], ...]
    build: tuple[str, ...]
    host: tuple[str, ...]
    run: tuple[str | dict[str, Any], ...]


def render(text: str, context: RecipeContext, shown: str, build_platform: str | None = None) -> Rendered:
    """Evaluate a recipe, for a native build unless `build_platform` is given. `shown` names the recipe in errors."""
    from rattler_build import PlatformConfig, RenderConfig, Stage0Recipe, VariantConfig

    document = context.document(text)
    # The library drops `skip` from what it renders, so the conditions are evaluated under `extra` instead.
    conditions = [scalar if "{{" in scalar else f"${{{{ {scalar} }}}}" for scalar in document.scalars("build.skip")]
    document.put("build.skip", [])
    document.put("extra", {"skip": conditions})
    platform = context.target.platform
    platforms = PlatformConfig(
        target_platform=platform, host_platform=platform, build_platform=build_platform or platform
    )
    try:
        with tempfile.TemporaryDirectory(prefix="lockgen-") as folder:
            parsed = Stage0Recipe.from_yaml(str(document), recipe_dir=folder)
            (variant,) = parsed.render(VariantConfig(dict(context.variants)), RenderConfig(platforms))
            recipe = variant.recipe.to_dict()
    except Exception as error:  # The library's errors have no common base.
        raise InputError([Problem(f"{shown} cannot be rendered for {platform}", (_cause(error),))]) from error
    for test in recipe.get("tests", ()):
        if _TEST_KINDS.isdisjoint(test):
            raise InputError(f"{shown}: tests: lockgen runs only python, script and package_contents tests")
    requirements = recipe.get("requirements", {})
    return Rendered(
        name=recipe["package"]["name"],
        version=recipe["package"]["version"],
        skipped=any(str(flag).lower() == "true" for flag in recipe.get("extra", {}).get("skip", ())),
        sources=tuple(recipe.get("source", ())),
        build=tuple(map(str, requirements.get("build", ()))),
        host=tuple(map(str, requirements.get("host", ()))),
        run=tuple(requirements.get("run", ())),
    )


def _cause(error: Exception) -> str:
    """Return the cause in an error of rattler-build, without its positions, which refer to the edited text."""
    text = str(error)
    message = re.search(r'message: "(.*?)", (span|suggestion)', text)
    return " ".join((message[1] if message else text.partition(", span:")[0]).replace("\\n", " ").split())
