"""The table that says which well-known distribution provides a module, such as pyyaml for `yaml`.

Anyone can register a name on an index, so lockgen never guesses a distribution from an import. It asks this table,
which `make_modules.py` generates.
"""

from __future__ import annotations

from functools import cache
from pathlib import Path

from packaging.utils import canonicalize_name

TABLE_FILE = Path(__file__).with_name("modules.txt")


@cache
def pythons_with(module: str) -> list[int]:
    """Return the minor versions of Python 3, from 8 on, whose standard library has this top-level module."""
    import stdlibs

    minors = [int(version[2:]) for version in stdlibs.KNOWN_VERSIONS if version.startswith("3.")]
    return [
        minor
        for minor in minors
        if minor >= 8 and (module == "__main__" or module in stdlibs.stdlib_module_names(f"3.{minor}"))
    ]


def distribution_for(module: str) -> str | None:
    """Return the distribution in common use for a module, whose name may be dotted, or None if there is none."""
    return next(iter(providers_of(module)), None)


def providers_of(module: str) -> list[str]:
    """Return every well-known distribution that provides a module, with the one in common use first."""
    while module:
        if module in _table():
            return _table()[module].split() or [canonicalize_name(module)]
        module = module.rpartition(".")[0]
    return []


def is_well_known(distribution: str) -> bool:
    """Say whether the table has a distribution of this name."""
    return distribution in _distributions()


@cache
def _distributions() -> frozenset[str]:
    return frozenset(name for module in _table() for name in providers_of(module))


@cache
def _table() -> dict[str, str]:
    table = {}
    for line in TABLE_FILE.read_text("utf-8").splitlines():
        if not line.startswith("#"):
            module, _, distributions = line.partition(" ")
            table[module] = distributions
    return table
