"""This module copies a locked recipe into a build's folder, with its sources and requirements pinned."""

from __future__ import annotations

import re
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lockgen.base.errors import CheckError
from lockgen.build.pins import Requirements, pinned_requirements
from lockgen.build.workdir import ACTIVATION
from lockgen.lock.model import LockedPackage, LockedTarget
from lockgen.prefix.store import Store, WantedFile
from lockgen.recipe.finder import source_url
from lockgen.recipe.generate import generate, with_native_flag
from lockgen.recipe.pinned import PinnedRecipe, describe_origin
from lockgen.recipe.render import SDIST, RecipeContext, Rendered, render
from lockgen.recipe.sdist_scan import scan_sdist
from lockgen.recipe.trees import copy_tree
from lockgen.recipe.written import RECIPE_FILE, WrittenRecipe
from lockgen.spec.interpreter import minor_of

# A recipe finds the user's checkouts in this subfolder of its source folder.
CHECKOUTS = "lockgen-checkouts"

_SOLVE_AGAIN = "run `lockgen solve` on the spec"


@dataclass(frozen=True)
class Staging:
    """This class holds one locked recipe as it is on this machine. `folder` is the lock's folder."""

    package: LockedPackage
    locked: LockedTarget
    folder: Path
    pinned: PinnedRecipe
    written: WrittenRecipe | None

    @classmethod
    def of(cls, package: LockedPackage, locked: LockedTarget, folder: Path) -> Staging:
        """Find a locked package's recipe. Raises CheckError if the recipe has changed since it was locked."""
        pinned = PinnedRecipe.of(package)
        written = pinned.written(folder)
        if not pinned.is_unchanged(written, folder):
            what = f"{describe_origin(pinned.origin)} for {package.name}, or a patch or local source of it,"
            raise CheckError(f"{what} changed since it was locked", hint=_SOLVE_AGAIN)
        if locked.python is None:
            raise CheckError(f"{package.name} needs Python, which is not locked", hint=_SOLVE_AGAIN)
        return cls(package, locked, folder, pinned, written)

    @property
    def context(self) -> RecipeContext:
        """Return the version, target and Python that the recipe is rendered for."""
        return RecipeContext(
            self.package.version, self.locked.target, minor_of(self.locked.python or ""), self.pinned.cuda
        )

    def skips(self, build_platform: str) -> bool:
        """Return whether the recipe refuses to be built on this platform."""
        recipe = self.written
        return recipe is not None and render(recipe.text, self.context, str(recipe.path), build_platform).skipped

    def write(self, work: Path, store: Store, build_platform: str) -> tuple[Path, Requirements]:
        """Write the recipe for rattler-build under `work`, and return its path and its pinned requirements."""
        path = work / "recipe" / RECIPE_FILE
        sdist = store.get(WantedFile(self.pinned.sdist, self.pinned.sdist_sha256)) if self.pinned.sdist else None
        if self.written:
            copy_tree(self.written.folder, path.parent)
            text = self.written.text
        else:
            assert sdist
            text = self._generate(sdist, path.parent)
        shown = str(self.written.path) if self.written else f"the generated recipe for {self.package.name}"
        rendered = render(text, self.context, shown, build_platform)
        cross = build_platform != self.locked.target.platform
        requirements = pinned_requirements(rendered, self.package, self.locked, cross=cross)
        document = self.context.document(text)
        document.put("source", self._sources(rendered, sdist, work, store))
        document.put("build.string", self.package.build)
        document.put("build.number", 0)
        document.put("requirements.build", [*requirements.build, ACTIVATION])
        document.put("requirements.host", requirements.host)
        document.put("requirements.run", requirements.run)
        path.unlink(missing_ok=True)
        path.write_text(str(document), encoding="utf-8")
        return path, requirements

    def _generate(self, sdist: Path, folder: Path) -> str:
        with sdist.open("rb") as file:
            scan = with_native_flag(scan_sdist(file, sdist.name), compiled=self.pinned.compiled)
        files = generate(self.pinned.distribution, self.package.version, scan, self.pinned.caps)
        folder.mkdir()
        for name, text in files.items():
            (folder / name).write_text(text, encoding="utf-8")
        return files[RECIPE_FILE]

    def _sources(self, rendered: Rendered, sdist: Path | None, work: Path, store: Store) -> list[dict[str, Any]]:
        """Return the recipe's sources, pinned and with the user's patches and checkouts added.

        Every source but a git repository is copied under a plain name, so that no text from a lock or a spec gets into
        the recipe.
        """
        sources = []
        local = iter(self.pinned.local_sources)
        for at, source in enumerate(rendered.sources):
            kept: dict[str, Any] = {
                key: source[key] for key in ("patches", "target_directory", "file_name") if key in source
            }
            place, pin = work / "sources" / str(at), self.pinned.pins.get(str(at))
            if "path" in source and (path := next(local, None)):
                sources.append({**source, **_local_source(self.folder / path, place)})
            elif source.get("url") == SDIST and sdist:
                sources.append({**kept, **_archive_source(sdist, place, self.pinned.sdist_sha256)})
            elif not (pin and self.written):
                raise CheckError(f"the lock does not pin source {at + 1} of {self.package.name}", hint=_SOLVE_AGAIN)
            elif "git" in source:
                whole = {key: value for key, value in source.items() if key != "depth"}
                sources.append({**whole, "git": source_url(source, self.written), "rev": pin})
            else:
                archive = store.get(WantedFile(source_url(source, self.written), pin))
                sources.append({**kept, **_archive_source(archive, place, pin)})
        for at, patch in enumerate(self.pinned.options.patches):
            if not sources:
                raise CheckError(f"the recipe for {self.package.name} has no source that {patch} could apply to")
            shutil.copyfile(self.folder / patch, work / "recipe" / f"lockgen-{at}.patch")
            sources[0]["patches"] = [*sources[0].get("patches", ()), f"lockgen-{at}.patch"]
        for name, path in self.pinned.options.checkouts.items():
            copy = _local_source(self.folder / path, work / "sources" / CHECKOUTS / name)
            sources.append({**copy, "target_directory": f"{CHECKOUTS}/{name}"})
        return sources


def _plain_name(path: Path) -> str:
    return re.sub(r"[^A-Za-z0-9_.-]", "_", path.name)


def _archive_source(file: Path, place: Path, sha256: str | None) -> dict[str, Any]:
    place.mkdir(parents=True)
    return {"url": shutil.copyfile(file, place / _plain_name(file)).as_uri(), "sha256": sha256}


def _local_source(path: Path, place: Path) -> dict[str, Any]:
    place.mkdir(parents=True)
    copy = place / _plain_name(path) if path.is_file() else place
    copy_tree(path, copy)
    return {"path": str(copy), "use_gitignore": False}
