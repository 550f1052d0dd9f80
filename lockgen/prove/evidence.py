"""Reads a failed check's output for evidence of who is at fault.

Every package that it names comes from the installed packages' own records or from the shipped table of modules. No name
is taken from an error's text, since anyone can register one.
"""

from __future__ import annotations

import ast
import difflib
import os
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from packaging.utils import canonicalize_name

from lockgen.base import limits
from lockgen.base.names import name_in
from lockgen.base.secrets import redacted
from lockgen.code.modules import distribution_for, pythons_with
from lockgen.code.scan import parse_python
from lockgen.lock.graph import dependencies
from lockgen.lock.model import LockedTarget
from lockgen.prefix.inventory import Inventory
from lockgen.prefix.result import Result
from lockgen.solver.versions import PYTHON, Package, packages_in

# Only this much of a line is read, so that the time to read an output stays in proportion to its size.
_LINE_LENGTH = 600
# pytest puts an "E" before the lines of an error, and Python a bar before those in a group of exceptions.
_MARGIN = re.compile(r"^\s*(?:(?:E|\||INTERNALERROR>)\s+)*")
_ERROR_LINE = re.compile(r"((?:\w+\.)*\w*(?:Error|Exception|Warning|Timeout|gaierror)\b(?::.*)?|Fatal Python error:.*)")
_PYTEST_ASSERTION = re.compile(r"E\s+(?=assert )")
_PYTHON_FRAME = re.compile(r'File "(.+)", line (\d+)')
_PYTEST_FRAME = re.compile(r"([^\s:][^:]*\.py):(\d+):(?: in \S+| \w*Error| \w*Exception| Failed|)$")
_PATH = re.compile(r"""(?<![^\s"'(\[])[^\s"'(\[/]*/[^\s"':,)\]]+""")
_NETWORK_EXCEPTION = re.compile(
    r"Connect(ion(Refused|Reset|Aborted)?)?Error|NewConnectionError|NameResolutionError|URLError|gaierror"
    r"|(Read|Connect)Timeout(Error)?|SSL\w*Error|MaxRetryError|ProxyError"
)
# How the C library, curl and git report a network that is out of reach.
_NETWORK_MESSAGE = re.compile(
    r"OSError: \[Errno \d+\] (Network is unreachable|No route to host)|curl: \((6|7|28|35)\) |fatal: unable to access '"
)
# A shell reports a kill of its program as 128 and the number of the signal.
_KILLED_FROM_OUTSIDE = re.compile(r"was killed by SIG(KILL|TERM|HUP|XCPU|XFSZ)|exited with (129|137|143)")
_FULL_DISK = re.compile(r"No space left on device|Disk quota exceeded|database or disk is full")
# These come from code that does not fit its libraries, even if it had handled a fault of the network before.
_CODE_EXCEPTIONS = {"AttributeError", "ImportError", "ModuleNotFoundError", "NameError", "SyntaxError", "TypeError"}


class Frame(NamedTuple):
    """A frame of a traceback, outside the standard library."""

    # The package that holds the code. None stands for the project, editable entries included.
    owner: Package | None
    # The file and the line, such as "train.py:12".
    place: str
    # All that the owner depends on, directly or not.
    dependencies: frozenset[Package] = frozenset()
    # The file on this machine, if there is one, and the line in it.
    file: Path | None = None
    line: int = 0


@dataclass(frozen=True)
class CheckFailure:
    """A failed check, with what its output says."""

    result: Result
    # The line that says what went wrong, without this machine's paths.
    error: str
    # Innermost first.
    frames: tuple[Frame, ...] = ()
    # The packages that hold the modules and files which the error names.
    named: tuple[Package, ...] = ()
    # The package whose own import or smoke program this check is.
    subject: Package | None = None
    # The traceback ends in the standard library, or the error is about Python's syntax or its modules.
    blames_python: bool = False
    # A top-level module that nothing installed has, and the distributions that may hold it, likeliest first.
    missing: str | None = None
    additions: tuple[str, ...] = ()
    # What got in the way, if the check did not fail by itself: the network, the disk or a kill from outside.
    interference: str | None = None
    # The other packages that the file of the innermost frame imports, and those of them that its failing line uses.
    imported: tuple[Package, ...] = ()
    used: tuple[Package, ...] = ()

    @property
    def suspects(self) -> tuple[Package, ...]:
        """The packages whose version may be the cause, likeliest first."""
        owners = [frame.owner for frame in self.frames]
        found = [*self.named, *self.used, *owners, self.subject, PYTHON if self.blames_python else None]
        return tuple(dict.fromkeys(filter(None, found)))

    @property
    def importer(self) -> Package | None:
        """The package whose code ran last, unless that was the project's."""
        return self.frames[0].owner if self.frames else self.subject

    @property
    def is_missing_from_the_project(self) -> bool:
        """The project's own code imports a module that no version of an installed package is known to hold."""
        return bool(self.missing and self.frames and self.importer is None and not self.named)

    @property
    def is_assertion(self) -> bool:
        return self.error.startswith("AssertionError")

    @property
    def mentioned_versions(self) -> list[str]:
        """The version numbers in the error, as in "was removed in NumPy 2.0"."""
        return re.findall(r"(?<![\d.])\d{1,4}(?:\.\d{1,4}){1,2}(?!\.?\d)", self.error)

    @property
    def signature(self) -> object:
        """A value that is equal for two runs that fail in the same way, whatever numbers the message holds."""
        owners = [frame.owner for frame in self.frames]
        culprit = next(iter([*self.named, *owners]), None)
        caller = next((frame.place for frame in self.frames if frame.owner != culprit), None)
        # A package rewords its errors over the releases, but the line that calls it stays where it is.
        wording = (_exception_of(self.error), caller) if culprit and caller else re.sub(r"0x\w+|\d+", "", self.error)
        return wording, frozenset([*self.named, *owners])

    @property
    def is_about_versions(self) -> bool:
        """Return False where no other version would help."""
        result = self.result
        return not (result.on_gpu or result.outside_program or result.lacks_secret or self.interference)


class FailureReader:
    """Reads the failures of checks that ran in one prefix. `folder` is the project's.

    An error goes into the rule file, so the values in `secrets` are taken out of it.
    """

    def __init__(self, locked: LockedTarget, inventory: Inventory, folder: Path, secrets: Collection[str] = ()) -> None:
        self._secrets = secrets
        self._inventory, self._folder = inventory, folder.resolve()
        self._sites = {distribution.site for distribution in inventory.distributions}
        self._installed = {distribution.name for distribution in inventory.distributions}
        self._local = {Package(package.name) for package in locked.packages if package.kind == "path"}
        self._graph = dependency_graph(locked)
        held = {distribution.owner.name: Package(distribution.name) for distribution in inventory.distributions}
        self._owners = {
            path: held.get(package.name) or Package(package.name, native=True)
            for package in inventory.packages
            for path in package.files
        }

    def read(self, result: Result, subject: str | None = None, defined_at: str | None = None) -> CheckFailure:
        """`subject` is the distribution that the check is about, and `defined_at` the spec's line with its code."""
        lines = list(filter(None, map(_plain_line, result.output.splitlines())))
        errors = list(_errors_in(lines))
        real_errors = [error for error in errors if not _exception_of(error).endswith("Warning")]
        error = (real_errors or errors or [": ".join([result.summary, *lines[-1:]])])[-1]
        frames = list(self._frames(lines, f"<{result.check}>", defined_at))
        # Python's fault handler prints a crash's frames in the other order.
        if "most recent call first" not in result.output:
            frames.reverse()
        outside_python = tuple(frame for frame in frames if frame.owner != PYTHON)
        missing = self._missing_module(real_errors)
        known = distribution_for(missing) if missing else None
        named = [*self._owners_in(error), *([Package(known)] if known in self._installed else [])]
        blames_python = (
            bool(frames and frames[0].owner == PYTHON and not missing)
            or PYTHON in named
            or _exception_of(error) == "SyntaxError"
            or any(pythons_with(module.partition(".")[0]) for module in _modules_in(error))
        )
        is_own_package = subject is not None and subject in self._installed and Package(subject) not in self._local
        return CheckFailure(
            result,
            _portable(redacted(error, self._secrets)),
            outside_python,
            tuple(package for package in dict.fromkeys(named) if package not in (PYTHON, *self._local)),
            Package(subject) if subject and is_own_package else None,
            blames_python,
            missing,
            self._additions(missing, known, outside_python) if missing else (),
            _interference(result, real_errors, lines),
            *(self._imports_at(outside_python[0]) if outside_python else ((), ())),
        )

    def _imports_at(self, frame: Frame) -> tuple[tuple[Package, ...], tuple[Package, ...]]:
        """Return the other packages that a frame's file imports, and those of them that its line uses.

        An error such as "'Config' object has no attribute 'x'" names no module, but the line that raised it does.
        """
        try:
            tree = parse_python(frame.file.read_bytes() if frame.file else "")
        except (OSError, SyntaxError):
            return (), ()
        modules: dict[str, str] = {}
        on_the_line = []
        for node in ast.walk(tree):
            if isinstance(node, ast.Import):
                modules.update((alias.asname or alias.name.partition(".")[0], alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                modules.update((alias.asname or alias.name, f"{node.module}.{alias.name}") for alias in node.names)
            elif isinstance(node, ast.Name) and node.lineno == frame.line:
                on_the_line.append(node.id)
        owners = {name: self._owner_of_module(module) for name, module in modules.items()}
        others = {name: owner for name, owner in owners.items() if owner and owner not in (frame.owner, *self._local)}
        used = [others[name] for name in on_the_line if name in others]
        return tuple(dict.fromkeys(others.values())), tuple(dict.fromkeys(used))

    def _frames(self, lines: Sequence[str], check_file: str, defined_at: str | None) -> Iterator[Frame]:
        for line in lines:
            match = _PYTHON_FRAME.match(line) or _PYTEST_FRAME.match(line)
            if match is None:
                continue
            file, number = match.groups()
            if file == check_file and defined_at:
                yield Frame(None, defined_at)
            elif (inside := self._in_prefix(file)) is not None:
                if owner := self._owners.get(inside):
                    place = f"{inside.rpartition('site-packages/')[2]}:{number}"
                    depends_on, path = reachable(self._graph, [owner]), self._inventory.prefix / inside
                    yield Frame(None if owner in self._local else owner, place, depends_on, path, int(number))
            elif frame := self._frame_outside_the_prefix(file, number):
                yield frame

    def _in_prefix(self, file: str) -> str | None:
        """Return a file's path within the prefix. Only the prefix's name counts, as pytest prints relative paths."""
        _, found, tail = file.partition(f"{self._inventory.prefix.name}/")
        return os.path.normpath(tail) if found else None

    def _frame_outside_the_prefix(self, file: str, number: str) -> Frame | None:
        path = Path(os.path.normpath(self._folder / file))
        if "lib/python3" in file and "site-packages" not in file:
            return Frame(PYTHON, f"{path.name}:{number}")
        if os.path.isfile(path):  # noqa: PTH113 - Path.is_file raises for a name that is too long.
            return Frame(None, f"{os.path.relpath(path, self._folder)}:{number}", file=path, line=int(number))
        # Compiled Cython code names its source relative to its package, and that file is often not installed.
        owner = self._owner_of_module(file.partition("/")[0]) if file.endswith(".pyx") else None
        return Frame(owner, f"{file}:{number}", reachable(self._graph, [owner])) if owner else None

    def _owners_in(self, error: str) -> Iterator[Package]:
        for path in _PATH.findall(error):
            if owner := self._owners.get(self._in_prefix(path) or ""):
                yield owner
        yield from filter(None, map(self._owner_of_module, _modules_in(error)))

    def _owner_of_module(self, dotted: str) -> Package | None:
        """Return the package that holds a module, or else the nearest module above it."""
        parts = dotted.split(".")
        for end in range(len(parts), 0, -1):
            for site in self._sites:
                stem = "/".join([site, *parts[:end]])
                if owner := self._owners.get(f"{stem}/__init__.py") or self._owners.get(f"{stem}.py"):
                    return owner
        return None

    def _missing_module(self, errors: Sequence[str]) -> str | None:
        """Return the module whose absence led to the last error, which may be a package's own advice to install it."""
        if not errors or _exception_of(errors[-1]) in _CODE_EXCEPTIONS - {"ImportError", "ModuleNotFoundError"}:
            return None
        for error in reversed(errors):
            if match := re.search(r"No module named '([\w.]+)'", error):
                return None if self._owner_of_module(match[1]) else match[1]
        return None

    def _additions(self, missing: str, known: str | None, frames: Sequence[Frame]) -> tuple[str, ...]:
        """List what may hold a missing module: the table's answer, and what the importers' own metadata offers."""
        importers = {frame.owner for frame in frames} if frames and frames[0].owner else set()
        offered = {
            str(canonicalize_name(name_in(requirement)))
            for distribution in self._inventory.distributions
            if Package(distribution.name) in importers
            for requirement in distribution.requires
            if "@" not in requirement
        }
        names = dict.fromkeys([*filter(None, [known]), *likeliest_for(missing, offered)])
        return tuple(name for name in names if name not in self._installed)


def dependency_graph(locked: LockedTarget) -> dict[Package | None, set[Package]]:
    """Return what each package directly depends on. None stands for the spec. Python's own needs are left out."""
    graph: dict[Package | None, set[Package]] = {}
    for dependency in dependencies(locked):
        holders: Sequence[Package | None] = packages_in(dependency.holder) if dependency.holder else [None]
        for holder in holders:
            if holder != PYTHON and not dependency.optional:
                graph.setdefault(holder, set()).update(packages_in(dependency.package))
    return graph


def reachable(graph: dict[Package | None, set[Package]], roots: Collection[Package | None]) -> frozenset[Package]:
    """Return all that the roots depend on, directly or not."""
    found: set[Package] = set()
    waiting = list(roots)
    while waiting:
        fresh = graph.get(waiting.pop(), set()) - found
        found |= fresh
        waiting += fresh
    return frozenset(found)


def likeliest_for(module: str, distributions: Collection[str]) -> list[str]:
    """Sort distributions so that those whose names are most like a module's come first."""
    wanted = module.lower().replace("_", "-")
    return sorted(distributions, key=lambda name: (-difflib.SequenceMatcher(None, wanted, name).ratio(), name))


def _plain_line(line: str) -> str:
    """Return a line of output as it would be in a plain traceback."""
    line = line[:_LINE_LENGTH]
    assertion = _PYTEST_ASSERTION.match(line)
    return (f"AssertionError: {line[assertion.end() :]}" if assertion else _MARGIN.sub("", line)).strip()


def _errors_in(lines: Sequence[str]) -> Iterator[str]:
    for at, line in enumerate(lines):
        if match := _ERROR_LINE.fullmatch(line):
            # A message may begin on the next line.
            yield " ".join([match[1], *lines[at + 1 : at + 2]]) if match[1].endswith(":") else match[1]


def _exception_of(error: str) -> str:
    return error.partition(":")[0].rpartition(".")[2]


def _interference(result: Result, errors: Sequence[str], lines: Sequence[str]) -> str | None:
    if result.timed_out:
        return "it did not finish in time"
    if _KILLED_FROM_OUTSIDE.fullmatch(result.summary):
        return "it was killed from outside, perhaps for lack of memory"
    if any(map(_FULL_DISK.search, errors[-2:] or lines[-3:])):
        return "the disk is full"
    return "the network failed" if _is_network_fault(errors, lines) else None


def _is_network_fault(errors: Sequence[str], lines: Sequence[str]) -> bool:
    """Judge by the kind of exception that was raised, and never by a word in its message."""
    if errors and _exception_of(errors[-1]) in _CODE_EXCEPTIONS:
        return False
    # Libraries often raise an error of their own from the network's, so the one before the last counts too.
    is_raised = any(_NETWORK_EXCEPTION.fullmatch(_exception_of(error)) for error in errors[-2:])
    return is_raised or any(map(_NETWORK_MESSAGE.match, errors[-1:] or lines[-3:]))


def _portable(error: str) -> str:
    """Shorten an error, take this machine's paths out of it, and keep it within the nesting that a rule file allows."""
    error = _PATH.sub(lambda path: path[0].partition("site-packages/")[2] or "...", error)
    return "(".join(error[:200].split("(")[: limits.NESTING.most])


def _modules_in(error: str) -> list[str]:
    message = _PATH.sub("", error)
    quoted = re.findall(r"(?:module|from|named) ['\"]([\w.]+)['\"]", message)
    return [*quoted, *re.findall(r"\b[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)+", message)]
