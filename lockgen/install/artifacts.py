"""Builds the locked packages that are not ready-made: recipes, sdists, and projects from git or a folder."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from lockgen.base.errors import BuildFailed, CheckError
from lockgen.install.sdists import SdistBuilder, project_source
from lockgen.lock.model import LockedPackage
from lockgen.prefix.artifacts import Artifacts
from lockgen.prefix.store import WantedFile

if TYPE_CHECKING:
    from lockgen.build.builder import RecipeBuilder


class BuildingArtifacts(Artifacts):
    """Like `Artifacts`, but it also builds the packages that have no file to fetch."""

    @cached_property
    def recipes(self) -> RecipeBuilder:
        from lockgen.build.builder import RecipeBuilder

        return RecipeBuilder(
            self._opened, self.locked, self._store, self.prepare, offline=self._http.offline, progress=self.progress
        )

    @cached_property
    def _sdists(self) -> SdistBuilder:
        known = self._opened.lock.by_lockgen
        return SdistBuilder(self.locked, self._store, self.prepare, foreign=self.foreign, requirements_known=known)

    def _build(self, sources: Sequence[LockedPackage]) -> None:
        for package in sources:
            if package.recipe:
                with _building(package):
                    built = self.recipes.package(package)
                self._add(package, built.file, built.sha256)
        projects = [package for package in sources if not package.recipe]
        for done, package in enumerate(projects):
            self.progress("building wheels", done, len(projects), package.name)
            # A pack is for another machine, which will not have this one's folder.
            editable = package.editable and self._to_install
            with _building(package):
                source = partial(self._source, package, editable)
                wheel, sha256 = self._sdists.wheel(package, source, editable=editable)
            self._add(package, wheel, sha256)
            self.progress("building wheels", done + 1, len(projects))

    def _source(self, package: LockedPackage, editable: bool, work: Path) -> Path:
        if package.kind == "sdist":
            return self._store.get(WantedFile(package.url, package.sha256, package.md5))
        return project_source(package, self.folder, self._http, work, editable=editable)


@contextlib.contextmanager
def _building(package: LockedPackage) -> Iterator[None]:
    """Name the package in a failure, unless that is the failure of another package which its build needs."""
    try:
        yield
    except BuildFailed:
        raise
    except CheckError as error:
        raise BuildFailed(error.problems, package.name, package.categories) from error
