"""What a failed check's output says about who is at fault. Every name comes from installed packages' own records."""

from __future__ import annotations

import difflib
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass

from packaging.utils import canonicalize_name

from lockgen.base import limits
from lockgen.base.names import name_in
from lockgen.prefix.inventory import Inventory
from lockgen.prefix.result import Result
from lockgen.solver.trials import PYTHON, Package

# Modules that packages often import without saying so, and the distributions that are known to hold them.
_OFTEN_UNDECLARED = {
    **{name: name for name in ("six", "packaging", "numpy", "scipy", "requests", "decorator", "tqdm", "setuptools")},
    **{name: name for name in ("matplotlib", "seaborn", "pandas", "psutil", "jinja2")},
    **{name: name.replace("_", "-") for name in ("typing_extensions", "importlib_resources", "importlib_metadata")},
    "pkg_resources": "setuptools",
    "distutils": "setuptools",
    "yaml": "pyyaml",
    "dateutil": "python-dateutil",
    "absl": "absl-py",
    "pytz": "pytz",
    "jaxlib": "jaxlib",
}
_ERROR_LINE = re.compile(r"(?:E\s+)?((?:\w+\.)*\w*(?:Error|Exception|Warning)\b(?::.*)?|Fatal Python error:.*)")
_NETWORK_FAULT = re.compile(
    r"\b(Connect(ion\w*)?Error|URLError|gaierror|(Read|Connect)Timeout\w*|SSL\w*Error|MaxRetryError|ProxyError)\b"
    r"|Could not resolve host|Network is unreachable|Connection refused"
)
_PATH = re.compile(r"""[^\s"'(\[]*/[^\s"':,)\]]+""")


@dataclass(frozen=True)
class Failure:
    result: Result
    # The line that says what went wrong, without this machine's paths.
    error: str
    # The owner of the module that the error names, then those of the traceback's frames, innermost first.
    suspects: tuple[Package, ...] = ()
    # The owner of the innermost frame.
    raiser: Package | None = None
    # A top-level module that nothing installed has.
    missing: str | None = None
    # Distributions that may hold it, likeliest first.
    additions: tuple[str, ...] = ()

    @property
    def signature(self) -> object:
        """Equal for two runs that fail in the same way, whatever numbers the message holds."""
        return self.result.check, re.sub(r"0x\w+|\d+", "", self.error), frozenset(self.suspects)

    @property
    def is_about_versions(self) -> bool:
        """No other version would mend a missing GPU or network, and a hang would use up the time."""
        return not (self.result.check.split()[0] == "gpu" or self.result.timed_out or _NETWORK_FAULT.search(self.error))


def read_failure(result: Result, inventory: Inventory, subject: str | None = None) -> Failure:
    """`subject` is the distribution that the check is about."""
    owners = _Owners(inventory)
    lines = [line.strip() for line in result.output.splitlines() if line.strip()]
    errors = [(at, match[1]) for at, line in enumerate(lines) if (match := _ERROR_LINE.fullmatch(line))]
    at, error = errors[-1] if errors else (len(lines), ": ".join([result.summary, *lines[-1:]]))
    if error.endswith(":"):
        error = " ".join([error, *lines[at + 1 : at + 2]])
    # Warnings name files too, so only a traceback's own lines count where there are any.
    frames = [line for line in lines if line.startswith('File "')] or lines
    if "most recent call first" not in result.output:
        frames.reverse()
    raisers = [owner for line in frames for owner in owners.of_paths(line)]
    absent = re.findall(r"No module named '(\w+)'", result.output)
    missing = next((name for name in reversed(absent) if not owners.of_module(name)), None)
    known = _OFTEN_UNDECLARED.get(missing or "")
    named = [*owners.of_paths(error), *filter(None, map(owners.of_module, _modules_in(error)))]
    # Most tracebacks pass through the standard library, which matters only if they end there.
    callers = [owner for owner in raisers if owner != PYTHON]
    suspects = [*named, *owners.installed(known), *callers, *owners.installed(subject), *raisers[:1]]
    return Failure(
        result,
        _portable(error),
        tuple(dict.fromkeys(suspects)),
        next(iter([*callers, *owners.installed(subject)]), None),
        missing,
        _additions(missing, known, callers, inventory) if missing and callers else (),
    )


def _portable(error: str) -> str:
    """Short, without this machine's paths, and within the nesting that a rule file may have."""
    error = _PATH.sub(lambda path: path[0].partition("site-packages/")[2] or "...", error)
    return "(".join(error[:200].split("(")[: limits.NESTING.most])


def _modules_in(error: str) -> list[str]:
    quoted = re.findall(r"(?:module|from|named) ['\"]([\w.]+)['\"]", error)
    return [*quoted, *re.findall(r"\b[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)+", _PATH.sub("", error))]


def _additions(missing: str, known: str | None, callers: list[Package], inventory: Inventory) -> tuple[str, ...]:
    """Anyone can register a name, so one is taken only from the table above or from the callers' own metadata."""
    present = {distribution.name for distribution in inventory.distributions}
    offered = {
        str(canonicalize_name(name_in(requirement)))
        for distribution in inventory.distributions
        if Package(distribution.name) in callers
        for requirement in distribution.requires
        if "@" not in requirement
    }
    names = dict.fromkeys([*filter(None, [known]), *likeliest_for(missing, offered)])
    return tuple(name for name in names if name not in present)


def likeliest_for(module: str, distributions: set[str]) -> list[str]:
    """Those whose names are most like the module's come first."""
    wanted = module.lower().replace("_", "-")
    return sorted(distributions, key=lambda name: (-difflib.SequenceMatcher(None, wanted, name).ratio(), name))


class _Owners:
    def __init__(self, inventory: Inventory) -> None:
        self._folder = f"{inventory.prefix.name}/"
        self._sites = {distribution.site for distribution in inventory.distributions}
        self._names = {distribution.name for distribution in inventory.distributions}
        held = {distribution.owner.name: Package(distribution.name) for distribution in inventory.distributions}
        self._by_path = {
            path: held.get(package.name) or Package(package.name, native=True)
            for package in inventory.packages
            for path in package.files
        }

    def installed(self, name: str | None) -> list[Package]:
        return [Package(name)] if name and name in self._names else []

    def of_paths(self, text: str) -> Iterator[Package]:
        """By the part after the prefix's own name, since test runners print relative paths."""
        for tail in text.split(self._folder)[1:]:
            if (path := _PATH.match(tail)) and (owner := self._by_path.get(os.path.normpath(path[0]))):
                yield owner

    def of_module(self, dotted: str) -> Package | None:
        """The owner of the module, or of the nearest package above it."""
        parts = dotted.split(".")
        stems = ("/".join([site, *parts[:end]]) for end in range(len(parts), 0, -1) for site in self._sites)
        files = (stem + ending for stem in stems for ending in ("/__init__.py", ".py"))
        return next((self._by_path[file] for file in files if file in self._by_path), None)
