"""Reads the shipped smoke programs. Each is a few lines of Python that try the main APIs of one package."""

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
    """One table of `smoke.toml`."""

    package: str
    code: str
    # The releases that the program is written for.
    versions: SpecifierSet
    # The distributions that the program uses and that the package does not have to depend on.
    needs: tuple[str, ...]
    # The program and its measured rules count only where the spec names the package.
    named: bool = False

    def suits(self, installed: Mapping[str, str]) -> bool:
        """Return whether the program can run where these distributions, by name and version, are installed."""
        version = parse_version(installed.get(self.package, ""))
        if not self.code or version is None or not all(name in installed for name in self.needs):
            return False
        return self.versions.contains(version, prereleases=True)


@cache
def smoke_programs() -> dict[str, SmokeProgram]:
    """Return the programs by package. A package comes after the packages that it depends on."""
    tables = tomli.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
    return {
        name: SmokeProgram(
            name,
            table.get("python", ""),
            SpecifierSet(table["versions"]),
            tuple(table.get("needs", ())),
            table.get("named", False),
        )
        for name, table in tables.items()
    }
