"""This module finds out what an sdist needs in order to be built, by reading its files and running none of them."""

from __future__ import annotations

import re
from dataclasses import asdict, dataclass, replace
from pathlib import PurePosixPath
from typing import IO, Any

from lockgen.base import limits
from lockgen.base.names import name_in
from lockgen.declared.metadata import (
    Metadata,
    parse_headers,
)
from lockgen.declared.project import NOT_BUILT
from lockgen.recipe.hints import build_hints
from lockgen.sources.pypi.sdist import read_sdist, sdist_members

_LANGUAGES = {
    **dict.fromkeys((".c", ".m"), "c"),
    **dict.fromkeys((".cc", ".cpp", ".cxx", ".mm"), "cxx"),
    **dict.fromkeys((".f", ".f77", ".f90", ".f95", ".f03"), "fortran"),
    ".pyx": "cython",
    ".rs": "rust",
}
_SWIG_MODULE = re.compile(rb"^\s*%module\b", re.MULTILINE)
_WITH_INCLUDES = {".i", ".swg", ".c", ".cc", ".cpp", ".cxx", ".h", ".hpp", ".pyx", ".pxd", ".pxi"}
_INCLUDE = re.compile(rb"""^\s*(?:#\s*include|cdef extern from)\s*["'<]([\w./-]+)""", re.MULTILINE)
_CYTHON_TO_CXX = re.compile(rb"""language\s*=\s*['"]?c\+\+""")
_IMPORT = re.compile(r"^[ \t]*(?:from|import)[ \t]+([\w., \t]+?)(?:[ \t]import\b|[^\w., \t]|$)", re.MULTILINE)
# This matches the first word of a string literal, which may be a program that setup.py starts.
_COMMAND = re.compile(r"""["'](?:\./)?([\w-]+)["' ]""")
_MENTIONS_REQUIREMENTS = re.compile(rb"install_requires|extras_require|\bpbr\b|^\[project\]", re.MULTILINE)


@dataclass(frozen=True)
class SdistScan:
    """A scan holds the facts about an sdist from which a recipe is generated."""

    metadata: Metadata
    languages: tuple[str, ...] = ()
    # The sources include these headers, and the sdist has no copy of them.
    headers: tuple[str, ...] = ()
    # These are the top-level packages: folders with an __init__.py whose parent has none.
    packages: tuple[str, ...] = ()
    summary: str = ""
    licence: str = ""
    licence_files: tuple[str, ...] = ()
    # Its setup.py starts these programs.
    programs: tuple[str, ...] = ()

    def to_json(self) -> dict[str, Any]:
        """Return the fields for the cache."""
        return asdict(self)

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> SdistScan:
        """Return the scan that `to_json` stored."""
        fields: dict[str, Any] = {
            key: tuple(value) if isinstance(value, list) else value for key, value in data.items()
        }
        return cls(**{**fields, "metadata": Metadata.from_json(data["metadata"])})


def scan_sdist(file: IO[bytes], file_name: str) -> SdistScan:
    """Read an sdist's metadata, languages, included headers, undeclared build tools and licence."""
    metadata = read_sdist(file, file_name)
    file.seek(0)
    paths, settings, languages, included = set(), {}, set(), set[bytes]()
    # This has the imports of each module in the sdist's top folder, which is where setup.py and its helpers are.
    imports: dict[str, list[str]] = {}
    for name, member in sdist_members(file, file_name):
        path = PurePosixPath(*PurePosixPath(name).parts[1:])
        if not NOT_BUILT.isdisjoint(path.parts[:-1]):
            continue
        paths.add(path)
        suffix, is_setting = path.suffix.lower(), str(path) in ("PKG-INFO", "setup.py", "setup.cfg", "pyproject.toml")
        is_top_module = suffix == ".py" and len(path.parts) == 1
        data = member.read(limits.METADATA.most) if is_setting or is_top_module or suffix in _WITH_INCLUDES else b""
        if is_top_module:
            imports[path.stem] = _imported_modules(data.decode(errors="replace"))
        if is_setting:
            settings[str(path)] = data
        else:
            included.update(_INCLUDE.findall(data))
        if suffix in _LANGUAGES:
            languages.add(_LANGUAGES[suffix])
        if suffix in (".i", ".swg") and _SWIG_MODULE.search(data):
            languages.add("swig")
        if suffix in (".pyx", ".py") and _CYTHON_TO_CXX.search(data):
            languages.add("cxx")
    # A setup.py that only running would explain is taken to need nothing if no file mentions requirements. The build
    # later compares that with what the built package declares.
    mentions_requirements = any(map(_MENTIONS_REQUIREMENTS.search, settings.values()))
    if metadata.dynamic and "setup.py" in settings and not mentions_requirements:
        metadata = replace(metadata, requires=(), dynamic=False, defect=None)
    file_names = {path.name for path in paths}
    folders = {path.parent for path in paths if path.name == "__init__.py"}
    setup = settings.get("setup.py", b"").decode(errors="replace")
    imported = {
        build_hints().imports.get(name) for name in _imports_of_setup(imports) if f"{name}.py" not in file_names
    }
    declared_tools = {name_in(text).replace("_", "-") for text in metadata.build_requires}
    metadata = replace(
        metadata, build_requires=(*metadata.build_requires, *sorted(filter(None, imported - declared_tools)))
    )
    programs = {program for word in _COMMAND.findall(setup) for program in build_hints().commands.get(word, ())}
    fields = parse_headers(settings.get("PKG-INFO", b""))
    return SdistScan(
        metadata,
        languages=tuple(sorted(languages)),
        headers=tuple(
            sorted(header for header in map(bytes.decode, included) if header.rpartition("/")[2] not in file_names)
        ),
        packages=tuple(sorted({folder.name for folder in folders if folder.parent not in folders})),
        programs=tuple(sorted(programs)),
        summary=" ".join(fields.get("summary", "").split()),
        licence=" ".join((fields.get("license_expression") or fields.get("license", "")).split()),
        licence_files=tuple(
            sorted(str(path) for path in paths if re.fullmatch(r"(?i)(licen[cs]e|copying)[a-z0-9_.-]*", str(path)))
        ),
    )


def _imported_modules(source: str) -> list[str]:
    """Return the top-level modules that Python source imports. A pattern is used so that Python 2 can be read too."""
    modules = []
    for names in _IMPORT.findall(source):
        for name in names.split(","):
            modules += re.findall(r"^\s*(\w+)", name)
    return modules


def _imports_of_setup(imports: dict[str, list[str]]) -> set[str]:
    """Return the modules that setup.py imports, directly or through helpers beside it such as `setup_build.py`."""
    found: set[str] = set()
    waiting = ["setup"]
    while waiting:
        new = set(imports.get(waiting.pop(), ())) - found
        found |= new
        waiting += new
    return found
