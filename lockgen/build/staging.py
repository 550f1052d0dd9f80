"""Copying a locked recipe into a build's folder, with its sources and requirements made definite."""

from __future__ import annotations

import re
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lockgen.base.errors import CheckError
from lockgen.build.activation import ACTIVATION
from lockgen.build.pins import Requirements, pinned_requirements
from lockgen.lock.model import LockedPackage, LockedTarget
from lockgen.prefix.store import Store, WantedFile
from lockgen.recipe.finder import source_url
from lockgen.recipe.generate import generate, with_native_flag
from lockgen.recipe.pinned import PinnedRecipe, describe_origin
from lockgen.recipe.render import SDIST, Rendered, Setting, render
from lockgen.recipe.sdist_scan import scan_sdist
from lockgen.recipe.trees import copy_tree
from lockgen.recipe.written import RECIPE_FILE, WrittenRecipe
from lockgen.spec.interpreter import minor_of

# Where a recipe finds the user's checkouts, under its source folder.
CHECKOUTS = "lockgen-checkouts"

_SOLVE_AGAIN = "run `lockgen solve` on the spec"


@dataclass(frozen=True)
class Staging:
    """One locked recipe, as it is on this machine. `folder` is the lock's."""

    package: LockedPackage
    locked: LockedTarget
    folder: Path
    pinned: PinnedRecipe
    written: WrittenRecipe | None

    @classmethod
    def of(cls, package: LockedPackage, locked: LockedTarget, folder: Path) -> Staging:
        pinned = PinnedRecipe.of(package)
        written = pinned.written(folder)
        if not pinned.is_unchanged(written, folder):
            what = f"{describe_origin(pinned.origin)} for {package.name}, or a patch or local source of it,"
            raise CheckError(f"{what} changed since it was locked", hint=_SOLVE_AGAIN)
        if locked.python is None:
            raise CheckError(f"{package.name} needs Python, which is not locked", hint=_SOLVE_AGAIN)
        return cls(package, locked, folder, pinned, written)

    @property
    def setting(self) -> Setting:
        return Setting(self.package.version, self.locked.target, minor_of(self.locked.python or ""), self.pinned.cuda)

    def skips(self, build_platform: str) -> bool:
        recipe = self.written
        return recipe is not None and render(recipe.text, self.setting, str(recipe.path), build_platform).skipped

    def write(self, work: Path, store: Store, build_platform: str) -> tuple[Path, Requirements]:
        """The recipe file for rattler-build, and what it asks for."""
        path = work / "recipe" / RECIPE_FILE
        sdist = store.get(WantedFile(self.pinned.sdist, self.pinned.sdist_sha256)) if self.pinned.sdist else None
        if self.written:
            copy_tree(self.written.folder, path.parent)
            text = self.written.text
        else:
            assert sdist
            text = self._generate(sdist, path.parent)
        shown = str(self.written.path) if self.written else f"the generated recipe for {self.package.name}"
        rendered = render(text, self.setting, shown, build_platform)
        cross = build_platform != self.locked.target.platform
        requirements = pinned_requirements(rendered, self.package, self.locked, cross=cross)
        document = self.setting.document(text)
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
            survey = with_native_flag(scan_sdist(file, sdist.name), compiled=self.pinned.compiled)
        files = generate(self.pinned.distribution, self.package.version, survey, self.pinned.caps)
        folder.mkdir()
        for name, text in files.items():
            (folder / name).write_text(text, encoding="utf-8")
        return files[RECIPE_FILE]

    def _sources(self, rendered: Rendered, sdist: Path | None, work: Path, store: Store) -> list[dict[str, Any]]:
        """All but git's become copies under plain names, so that the recipe holds no text from a lock or a spec."""
        sources = []
        local = iter(self.pinned.local_sources)
        for at, source in enumerate(rendered.sources):
            kept: dict[str, Any] = {
                key: source[key] for key in ("patches", "target_directory", "file_name") if key in source
            }
            place, pin = work / "sources" / str(at), self.pinned.pins.get(str(at))
            if "path" in source and (path := next(local, None)):
                sources.append({**source, **_local(self.folder / path, place)})
            elif source.get("url") == SDIST and sdist:
                sources.append({**kept, **_archive(sdist, place, self.pinned.sdist_sha256)})
            elif not (pin and self.written):
                raise CheckError(f"the lock does not pin source {at + 1} of {self.package.name}", hint=_SOLVE_AGAIN)
            elif "git" in source:
                whole = {key: value for key, value in source.items() if key != "depth"}
                sources.append({**whole, "git": source_url(source, self.written), "rev": pin})
            else:
                archive = store.get(WantedFile(source_url(source, self.written), pin))
                sources.append({**kept, **_archive(archive, place, pin)})
        for at, patch in enumerate(self.pinned.options.patches):
            if not sources:
                raise CheckError(f"the recipe for {self.package.name} has no source that {patch} could apply to")
            shutil.copyfile(self.folder / patch, work / "recipe" / f"lockgen-{at}.patch")
            sources[0]["patches"] = [*sources[0].get("patches", ()), f"lockgen-{at}.patch"]
        for name, path in self.pinned.options.checkouts.items():
            copy = _local(self.folder / path, work / "sources" / CHECKOUTS / name)
            sources.append({**copy, "target_directory": f"{CHECKOUTS}/{name}"})
        return sources


def _plain_name(path: Path) -> str:
    return re.sub(r"[^A-Za-z0-9_.-]", "_", path.name)


def _archive(file: Path, place: Path, sha256: str | None) -> dict[str, Any]:
    place.mkdir(parents=True)
    return {"url": shutil.copyfile(file, place / _plain_name(file)).as_uri(), "sha256": sha256}


def _local(path: Path, place: Path) -> dict[str, Any]:
    place.mkdir(parents=True)
    copy = place / _plain_name(path) if path.is_file() else place
    copy_tree(path, copy)
    return {"path": str(copy), "use_gitignore": False}
