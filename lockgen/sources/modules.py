"""The table that says which well-known distribution provides a module, such as pyyaml for `yaml`.

Anyone can register a name on an index, so lockgen never guesses a distribution from an import. It asks this table,
which `make_modules.py` generates.
"""

from __future__ import annotations

import sys
from functools import cache
from pathlib import Path

from packaging.utils import canonicalize_name

TABLE_FILE = Path(__file__).with_name("modules.txt")

# By minor version of Python 3, the top-level modules that the standard library gained and lost since 3.8.
_ADDED = {9: "graphlib zoneinfo", 11: "tomllib", 14: "annotationlib compression", 15: "profiling"}
_REMOVED = {
    9: "dummy_threading",
    10: "formatter parser symbol",
    11: "binhex",
    12: "asynchat asyncore distutils imp smtpd",
    13: "aifc audioop cgi cgitb chunk crypt imghdr lib2to3 mailcap msilib nis nntplib ossaudiodev pipes sndhdr spwd "
    "sunau telnetlib uu xdrlib",
    15: "sre_compile sre_constants sre_parse",
}


@cache
def pythons_with(module: str) -> range:
    """Return the minor versions of Python 3, from 8 on, whose standard library has this top-level module."""
    added = [minor for minor, modules in _ADDED.items() if module in modules.split()]
    removed = [minor for minor, modules in _REMOVED.items() if module in modules.split()]
    is_standard = added or removed or module in sys.stdlib_module_names or module == "__main__"
    return range(min(added, default=8), min(removed, default=100)) if is_standard else range(0)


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


@cache
def _table() -> dict[str, str]:
    table = {}
    for line in TABLE_FILE.read_text("utf-8").splitlines():
        if not line.startswith("#"):
            module, _, distributions = line.partition(" ")
            table[module] = distributions
    return table
