"""The shipped smoke programs: for each package, the few lines that its first tutorial runs."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import tomli
from packaging.specifiers import SpecifierSet

from lockgen.sources.pypi.releases import parse_version


@dataclass(frozen=True)
class SmokeProgram:
    package: str
    code: str
    # The releases whose API it is written for.
    versions: SpecifierSet
    # What it uses that the package may rightly go without.
    needs: tuple[str, ...]

    def suits(self, installed: Mapping[str, str]) -> bool:
        version = parse_version(installed.get(self.package, ""))
        if not self.code or version is None or not all(name in installed for name in self.needs):
            return False
        return self.versions.contains(version, prereleases=True)


@cache
def smoke_programs() -> dict[str, SmokeProgram]:
    """In the file's order, in which a package comes after those that it depends on."""
    tables = tomli.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
    return {
        name: SmokeProgram(
            name, table.get("python", ""), SpecifierSet(table["versions"]), tuple(table.get("needs", ()))
        )
        for name, table in tables.items()
    }
