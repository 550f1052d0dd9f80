"""Checks that an environment has every library that its compiled Python packages link to, without running anything.

The check starts from the binaries that Python packages load, and follows their links. It does not follow a library that
code opens by name while it runs, and it does not compare symbols. `libraries.toml` lists what may be absent.
"""

from __future__ import annotations

import ctypes.util
import os
import posixpath
import re
from collections.abc import Collection, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

import tomli

from lockgen.base.wording import counted, listed
from lockgen.host.probe import Host
from lockgen.lock.graph import Ancestry
from lockgen.lock.model import LockedTarget
from lockgen.prefix.binaries import Binaries, Slice, slice_for
from lockgen.prefix.inventory import Inventory
from lockgen.prefix.result import Result
from lockgen.spec.rules.model import matches_any
from lockgen.spec.targets import Target, numbers

_IN_SITE_PACKAGES = re.compile(r"lib/python[^/]*/site-packages/(.+)")
_MODULE = re.compile(r"^(?!lib)|\.(cpython-|abi3)")
_OPENMP = re.compile(r"/libi?omp5?\.dylib$")
_MOST_NAMED = 4
_HINT = (
    "such a package fails when it loads that binary, unless the machine itself has the library; "
    "add the package that has the library to the spec, or choose versions that were built for each other"
)


class _Exceptions(NamedTuple):
    """The patterns in `libraries.toml`."""

    # Names of the libraries that the machine supplies.
    from_machine: tuple[str, ...]
    # Paths, within site-packages, of the binaries that no import loads.
    optional: tuple[str, ...]


@cache
def _exceptions() -> _Exceptions:
    tables = tomli.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))

    def patterns(key: str) -> tuple[str, ...]:
        return tuple(pattern for group in tables[key].values() for pattern in group)

    return _Exceptions(patterns("from-machine"), patterns("optional"))


class _Loader:
    """Finds the libraries of an environment, much as the target's dynamic loader would."""

    def __init__(self, target: Target, inventory: Inventory, binaries: Binaries) -> None:
        self._is_mac = target.system == "Darwin"
        self._prefix = inventory.prefix.resolve()
        self.slices: dict[str, Slice] = {}
        # The loader takes a library that is already loaded if it has the name that a link asks for. Packages rely on
        # that: they import the package that has the library first.
        self._by_name: dict[str, list[str]] = {}
        for path, slices in binaries.items():
            if code := slice_for(target, slices):
                self.slices[path] = code
                if code.name:
                    self._by_name.setdefault(code.name, []).append(path)
        if not self._is_mac:
            # On Linux a link may also name a file, or a symbolic link to a file, whose soname is different.
            for package in inventory.packages:
                for path in package.files:
                    name = posixpath.basename(path)
                    if ".so" in name and name not in self._by_name and (real := self._binary_at(path)):
                        self._by_name[name] = [real]

    def _binary_at(self, path: str) -> str | None:
        """Follow symbolic links, and return the path of the environment's binary that is there, if any."""
        file = (self._prefix / path).resolve()
        real = file.relative_to(self._prefix).as_posix() if file.is_relative_to(self._prefix) else None
        return real if real in self.slices else None

    def find(self, link: str, dependent: str) -> str | None:
        """Return the path of the library that a link of the binary `dependent` leads to."""
        if link.startswith("@rpath/"):
            # A Mac binary searches its own rpaths, and then Python's, which is lib.
            folders = [*(_expand(folder, dependent) for folder in self.slices[dependent].rpaths), "lib"]
            places = [link.replace("@rpath", folder, 1) for folder in folders]
        else:
            places = [_expand(link, dependent)] if "/" in link else []
        for place in places:
            if found := self._binary_at(place):
                return found
        # Several packages may each bring a library of this name. The dependent's own copy is the nearest.
        named = self._by_name.get(link, ())
        return max(named, key=lambda path: len(posixpath.commonpath([path, dependent])), default=None)

    def other_versions(self, link: str) -> list[str]:
        """Return the sonames in the environment that differ from this one only in their version."""
        stem, has_version, _ = link.partition(".so.")
        names = {code.name for code in self.slices.values() if code.name}
        return sorted(name for name in names if has_version and name.startswith(f"{stem}.so."))


def _expand(text: str, binary: str) -> str:
    """Replace the loader's placeholders in a link or an rpath of this binary. The program that runs is bin/python."""
    folder = posixpath.dirname(binary)
    return text.replace("@loader_path", folder).replace("$ORIGIN", folder).replace("@executable_path", "bin")


def _loaded_by_packages(loader: _Loader) -> Iterator[str]:
    """Yield the binaries in site-packages: extension modules, and libraries that are opened by path or as plugins."""
    for path in loader.slices:
        inside = _IN_SITE_PACKAGES.fullmatch(path)
        if inside and not matches_any(inside[1], _exceptions().optional):
            yield path


def _missing_links(loader: _Loader) -> dict[str, list[str]]:
    """Return, for each binary that Python packages load directly or through links, the libraries that it lacks."""
    missing: dict[str, list[str]] = {path: [] for path in _loaded_by_packages(loader)}
    pending = list(missing)
    while pending:
        path = pending.pop()
        for link in loader.slices[path].links:
            library = loader.find(link, path)
            if library is None and not matches_any(link, _exceptions().from_machine):
                missing[path].append(link)
            elif library is not None and library not in missing:
                missing[library] = []
                pending.append(library)
    return missing


def check_libraries(
    locked: LockedTarget,
    inventory: Inventory,
    binaries: Binaries,
    host: Host | None = None,
    only: Collection[str] | None = None,
) -> Result:
    """Find what would keep the compiled packages, or `only` those of these names, from loading.

    It is a fault in an entry's own module, and otherwise a warning, since nothing may ever load that binary. `host` is
    the machine on which the environment is installed, if it is one.
    """
    loader = _Loader(locked.target, inventory, binaries)
    missing, ancestry = _missing_links(loader), Ancestry(locked)
    entries = {package.name for package in locked.packages if ancestry.is_entry(package)}
    faults: list[str] = []
    warnings: list[str] = []
    for package in inventory.packages:
        if only is not None and package.name not in only:
            continue
        # For each missing library, this has the first of the package's binaries that links to it.
        dependents: dict[str, str] = {}
        is_fatal = False
        for path in package.files:
            for link in missing.get(path, ()):
                dependents.setdefault(link, path)
                is_fatal |= _is_module(path) and not (host and _machine_has(link))
        if dependents:
            found = faults if is_fatal and package.name in entries else warnings
            found.append(f"{package}: {_describe_missing(dependents, loader)}")
        loaded = (path for path in package.files if path in missing)
        if path := next((path for path in loaded if loader.slices[path].needs_executable_stack), ""):
            is_refused = host and host.glibc and numbers(host.glibc) >= (2, 41) and _is_module(path)
            text = f"{package}: {_short(path)} asks for an executable stack, which glibc refuses from 2.41 on"
            (faults if is_refused else warnings).append(text)
    faults += _second_openmp(inventory, loader) if locked.target.system == "Darwin" else ()
    if faults or warnings:
        summary = f"{counted(len(faults) or len(warnings), 'package')} {'cannot' if faults else 'may not'} be loaded"
        return Result("libraries", "failed" if faults else "warning", summary, (*faults, *warnings), (_HINT,))
    return Result("libraries", "passed", f"every library is there for {counted(len(missing), 'compiled file')}")


def _is_module(path: str) -> bool:
    """Say whether Python imports a binary. Of any other, only its package knows when it is loaded."""
    name = posixpath.basename(path)
    return bool(_IN_SITE_PACKAGES.fullmatch(path)) and name.endswith(".so") and bool(_MODULE.search(name))


def _machine_has(link: str) -> bool:
    if link.startswith("/"):
        return Path(link).exists()
    folders = os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep)
    is_on_path = any(Path(folder, link).exists() for folder in folders if folder)
    return is_on_path or ctypes.util.find_library(link.removeprefix("lib").partition(".so")[0]) == link


def _second_openmp(inventory: Inventory, loader: _Loader) -> Iterator[str]:
    """On a Mac, a process aborts when it starts a second OpenMP runtime."""
    runtimes = {
        package.manager: str(package)
        for package in inventory.packages
        if any(_OPENMP.search(path) and path in loader.slices for path in package.files)
    }
    if len(runtimes) > 1:
        yield f"{runtimes['pip']} brings an OpenMP runtime beside conda's {runtimes['conda']}, and two of them abort"


def _short(path: str) -> str:
    inside = _IN_SITE_PACKAGES.fullmatch(path)
    return inside[1] if inside else path


def _describe_missing(missing: dict[str, str], loader: _Loader) -> str:
    first, *others = missing
    text = f"{_short(missing[first])} links to {first}, which is not in the environment"
    if versions := loader.other_versions(first):
        text += f" (it has {listed(versions)})"
    if len(others) > _MOST_NAMED:
        others = [*others[: _MOST_NAMED - 1], f"{len(others) - _MOST_NAMED + 1} more"]
    return f"{text}; the package also lacks {listed(others)}" if others else text
