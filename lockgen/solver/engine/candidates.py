"""The ways to get one version of a distribution on a target."""

from __future__ import annotations

from typing import Literal

from packaging.version import Version

from lockgen.solver.engine.needs import Refusal
from lockgen.sources.pypi.pages import IndexFile
from lockgen.sources.pypi.releases import Release
from lockgen.spec.model import Source

Kind = Literal["wheel", "sdist", "tree", "recipe", "conda", "some-conda", "nothing"]

_SOURCES: dict[Kind, Source] = {"recipe": "recipe", "conda": "conda", "some-conda": "conda"}


class Candidate:
    """Never changed, and compared by identity. Not a dataclass, since a solve makes tens of thousands.

    `tree` is a project in a folder or from git.
    `nothing` is a release that the target cannot use, kept so that a failure can say why.
    `some-conda` stands for the conda packages that have not been looked at yet.
    """

    __slots__ = (
        *("kind", "version", "release", "_at", "refusal", "conda_name", "conda_version", "version_unknown"),
        *("source", "is_yanked", "is_prerelease"),
    )

    def __init__(
        self,
        kind: Kind,
        version: Version | None,
        release: Release | None = None,
        at: int = 0,
        refusal: Refusal | None = None,
        conda_name: str = "",
        conda_version: str = "",
        version_unknown: bool = False,
    ) -> None:
        """`at` is the place of its file in the release."""
        self.kind = kind
        self.version = version
        self.release = release
        self._at = at
        self.refusal = refusal
        self.conda_name = conda_name
        self.conda_version = conda_version
        # The version is a guess, so no bound may exclude it yet.
        self.version_unknown = version_unknown
        self.source = _SOURCES.get(kind, "pypi")
        self.is_yanked = release is not None and release.shape.forms[at].is_yanked
        self.is_prerelease = version is not None and version.is_prerelease

    @property
    def file(self) -> IndexFile | None:
        return self.release.files[self._at] if self.release else None

    @property
    def is_compiled_wheel(self) -> bool:
        return (
            self.kind == "wheel" and self.release is not None and not self.release.shape.forms[self._at].is_pure_wheel
        )


SOME_CONDA = Candidate("some-conda", None, version_unknown=True)
