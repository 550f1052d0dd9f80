"""Evaluating a recipe for one version, target and Python. The host plays no part unless it is named."""

from __future__ import annotations

import re
import tempfile
from dataclasses import dataclass
from typing import Any

from lockgen.base.errors import InputError, Problem
from lockgen.recipe.document import RecipeDocument
from lockgen.spec.targets import Target

# Stands for the sdist while a recipe is rendered, so that no text from an index passes through Jinja.
SDIST = "https://sdist.invalid/sdist.tar.gz"

_TEST_KINDS = {"python", "script", "package_contents"}


@dataclass(frozen=True)
class Setting:
    """All that a recipe can ask about."""

    version: str
    target: Target
    python_minor: str
    cuda: str | None = None

    @property
    def variants(self) -> dict[str, list[str]]:
        stdlib = "macosx_deployment_target" if self.target.macos else "sysroot"
        floor = self.target.macos or self.target.glibc or ""
        return {"python": [self.python_minor], "c_stdlib": [stdlib], "c_stdlib_version": [floor]}

    def document(self, text: str) -> RecipeDocument:
        document = RecipeDocument(text)
        context = {"version": self.version, "sdist_url": SDIST, "sdist_sha256": "f" * 64, "cuda": self.cuda or "none"}
        for name, value in context.items():
            document.put(f"context.{name}", value)
        return document


@dataclass(frozen=True)
class Rendered:
    """Requirements are match specs; pins such as `pin_compatible` are in `run` as they were written."""

    name: str
    version: str
    skipped: bool
    sources: tuple[dict[str, Any], ...]
    build: tuple[str, ...]
    host: tuple[str, ...]
    run: tuple[str | dict[str, Any], ...]


def render(text: str, setting: Setting, shown: str, build_platform: str | None = None) -> Rendered:
    """`shown` names the recipe in errors."""
    from rattler_build import PlatformConfig, RenderConfig, Stage0Recipe, VariantConfig

    document = setting.document(text)
    # The library drops `skip` from what it renders.
    conditions = [scalar if "{{" in scalar else f"${{{{ {scalar} }}}}" for scalar in document.scalars("build.skip")]
    document.put("build.skip", [])
    document.put("extra", {"skip": conditions})
    platform = setting.target.platform
    platforms = PlatformConfig(
        target_platform=platform, host_platform=platform, build_platform=build_platform or platform
    )
    try:
        with tempfile.TemporaryDirectory(prefix="lockgen-") as folder:
            parsed = Stage0Recipe.from_yaml(str(document), recipe_dir=folder)
            (variant,) = parsed.render(VariantConfig(dict(setting.variants)), RenderConfig(platforms))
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
    """Without the positions, which are those of the edited text."""
    text = str(error)
    message = re.search(r'message: "(.*?)", (span|suggestion)', text)
    return " ".join((message[1] if message else text.partition(", span:")[0]).replace("\\n", " ").split())
