"""This module reads the metadata of an sdist or a project folder without running any of its code."""

from __future__ import annotations

import ast
import configparser
import contextlib
import re
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import PurePosixPath
from typing import IO, Any

from packaging.utils import canonicalize_name

from lockgen.base import limits
from lockgen.base.toml import parse_toml
from lockgen.net.archives import open_in_zip, open_zip, read_member, tar_members
from lockgen.sources.pypi.metadata import (
    Metadata,
    extras_of,
    parse_headers,
    parse_metadata,
    requirements_defect,
    requirements_from_egg_info,
    requirements_of_extras,
)

DYNAMIC = "has requirements that are unknown until its code is run, which only allow-build permits"

# PEP 517 prescribes these for a project that names no build system.
_LEGACY_BUILD_REQUIRES = ("setuptools>=40.8.0", "wheel")
# setuptools 82 removed pkg_resources, which an older setup.py takes for granted.
WITH_PKG_RESOURCES = "setuptools<82.0.dev0"
_METADATA_FILE = re.compile(
    r"PKG-INFO|pyproject\.toml|setup\.(py|cfg)|([^/]+/)?[^/]+\.egg-info/(requires\.txt|PKG-INFO)"
)
_COMPILED_SUFFIXES = {".c", ".cc", ".cpp", ".cxx", ".cu", ".pyx", ".rs", ".f", ".f90", ".f77", ".mm", ".go"}
# The code in folders with these names is not part of the built package.
NOT_BUILT = {"test", "tests", "testing", "doc", "docs", "example", "examples", "benchmark", "benchmarks"}
_DECLARES_EXTENSION = re.compile(rb"\b(ext[_-]modules|cffi_modules|rust_extensions|cythonize)\b")
_COMPILING_BACKENDS = ("maturin", "mesonpy", "scikit_build", "sipbuild", "py_build_cmake")
_PURE_BACKENDS = ("flit", "hatchling", "poetry", "pdm", "uv_build")


def read_sdist(file: IO[bytes], file_name: str) -> Metadata:
    """Return the metadata of an sdist, with its build requirements and whether it needs a compiler."""
    paths: list[PurePosixPath] = []
    contents: dict[str, bytes] = {}
    size = 0
    for name, member in sdist_members(file, file_name):
        path = PurePosixPath(*PurePosixPath(name).parts[1:])
        paths.append(path)
        if _METADATA_FILE.fullmatch(str(path)):
            contents[str(path)] = read_member(member, limits.METADATA)
            size += len(contents[str(path)])
            limits.METADATA.check(size)
    return read_project(paths, contents)


def read_project(paths: Iterable[PurePosixPath], contents: dict[str, bytes]) -> Metadata:
    """Return a project's metadata, given the paths of all its files and the contents of those that describe it."""
    for name in ("pyproject.toml", "setup.cfg"):
        limits.PROJECT_FILE.check(len(contents.get(name, b"")))
    try:
        pyproject = parse_toml(contents.get("pyproject.toml", b"").decode("utf-8-sig"))
        metadata = _read_requirements(contents, pyproject)
        build_requires = _build_requires(contents, pyproject)
        return replace(
            metadata,
            build_requires=build_requires,
            native=_needs_compiler(paths, contents, pyproject),
            defect=metadata.defect or requirements_defect([*metadata.requires, *build_requires]),
        )
    except (ValueError, TypeError, AttributeError, RecursionError):
        return Metadata(defect="has a pyproject.toml that is not valid")


def sdist_members(file: IO[bytes], file_name: str) -> Iterator[tuple[str, IO[bytes]]]:
    """Yield the name and contents of each file in an sdist, which may be a tar or a zip archive."""
    if not file_name.endswith(".zip"):
        yield from tar_members(file)
        return
    with open_zip(file) as archive:
        for info in archive.infolist():
            with open_in_zip(archive, info) as opened:
                yield info.filename, opened


def _read_requirements(contents: dict[str, bytes], pyproject: dict[str, Any]) -> Metadata:
    """Return the metadata from the first place that is known to list every requirement.

    The places are PKG-INFO, pyproject.toml, the egg-info and setup.cfg. If none will do, the result is `dynamic`.
    """
    metadata = parse_metadata(contents.get("PKG-INFO", b""))
    fields = parse_headers(contents.get("PKG-INFO", b""))
    version = tuple(int(part) for part in re.findall(r"\d+", fields.get("metadata_version", "0")))
    if version >= (2, 2) and "requires-dist" not in map(str.lower, fields.get("dynamic", ())):
        return metadata
    project = pyproject.get("project")
    config = _setup_cfg(contents)
    declared_fields = project or (config["metadata"] if config.has_section("metadata") else {})
    metadata = replace(
        metadata,
        name=metadata.name or canonicalize_name(declared_fields.get("name", "")),
        version=metadata.version or str(declared_fields.get("version", "")),
    )
    if project and not {"dependencies", "optional-dependencies"} & set(project.get("dynamic", ())):
        optional = project.get("optional-dependencies", {})
        requires = [str(text) for text in project.get("dependencies", ())]
        requires += requirements_of_extras(optional)
        return replace(
            metadata,
            requires=tuple(requires),
            extras=extras_of(optional, ()),
            requires_python=project.get("requires-python", metadata.requires_python),
            defect=None,
        )
    folders = sorted({path.rpartition("/")[0] for path in contents if ".egg-info/" in path})
    for folder in folders:
        if canonicalize_name(PurePosixPath(folder).stem) == metadata.name:
            text = contents.get(f"{folder}/requires.txt", b"").decode("utf-8", "replace")
            egg_requires, extras = requirements_from_egg_info(text)
            return replace(metadata, requires=egg_requires or metadata.requires, extras=extras, defect=None)
    # A missing list counts as one that is read from a file, since setup.py may then compute it.
    listed = config.get("options", "install_requires", fallback="file:")
    if "file:" not in listed and not project and b"require" not in contents.get("setup.py", b""):
        optional = config["options.extras_require"] if config.has_section("options.extras_require") else {}
        requires = requirement_lines(listed)
        requires += requirements_of_extras({extra: requirement_lines(optional[extra]) for extra in optional})
        python = config.get("options", "python_requires", fallback=None)
        return replace(metadata, requires=tuple(requires), extras=extras_of(optional, ()), requires_python=python)
    if metadata.requires and "setup.py" not in contents:
        return metadata
    if metadata.name and "poetry" in pyproject.get("tool", {}) and version >= (2, 1):
        return metadata  # Poetry writes all of a project's requirements into PKG-INFO.
    return replace(metadata, dynamic=True, defect=DYNAMIC)


def _build_requires(contents: dict[str, bytes], pyproject: dict[str, Any]) -> tuple[str, ...]:
    declared = pyproject.get("build-system", {}).get("requires", _LEGACY_BUILD_REQUIRES)
    implied = [WITH_PKG_RESOURCES] if _imports_pkg_resources(contents.get("setup.py", b"")) else []
    return tuple(dict.fromkeys([*map(str, declared), *_setup_requires(contents), *implied]))


def _imports_pkg_resources(setup_py: bytes) -> bool:
    """Return whether setup.py imports pkg_resources at the top level. An indented import is mostly optional."""
    return bool(re.search(rb"(?m)^(from pkg_resources\b|import ([\w.]+ *, *)*pkg_resources\b)", setup_py))


def _setup_cfg(contents: dict[str, bytes]) -> configparser.ConfigParser:
    config = configparser.ConfigParser(interpolation=None, strict=False)
    with contextlib.suppress(configparser.Error):
        config.read_string(contents.get("setup.cfg", b"").decode("utf-8-sig", "replace"))
    return config


def requirement_lines(value: str | list[str]) -> list[str]:
    """Return the requirements in a setuptools value, which is a list or lines of text, without comments."""
    lines = value.splitlines() if isinstance(value, str) else value
    return list(filter(None, (line.partition("#")[0].strip() for line in lines)))


def _setup_requires(contents: dict[str, bytes]) -> Iterator[str]:
    """Yield the `setup_requires` that are written out literally, so that they can be locked before the build."""
    yield from requirement_lines(_setup_cfg(contents).get("options", "setup_requires", fallback=""))
    if b"setup_requires" not in contents.get("setup.py", b""):
        return
    limits.PROJECT_FILE.check(len(contents["setup.py"]))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(contents["setup.py"])
    except (SyntaxError, ValueError, MemoryError):  # The last is how the parser refuses deep nesting.
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.keyword) and node.arg == "setup_requires":
            for item in getattr(node.value, "elts", [node.value]):
                if isinstance(item, ast.Constant) and isinstance(item.value, str):
                    yield item.value


def _needs_compiler(paths: Iterable[PurePosixPath], contents: dict[str, bytes], pyproject: dict[str, Any]) -> bool:
    """Return whether the project's backend, settings or source files show that it has compiled code."""
    backend = str(pyproject.get("build-system", {}).get("build-backend", ""))
    settings = b"\n".join(contents.get(name, b"") for name in ("setup.py", "setup.cfg", "pyproject.toml"))
    if backend.startswith(_COMPILING_BACKENDS) or _DECLARES_EXTENSION.search(settings):
        return True
    has_hook = re.search(rb"hatch\.build[\w.]*\.hooks\.(?!vcs)|poetry\.build|\nbuild\s*=\s*['\"]", settings)
    if backend.startswith(_PURE_BACKENDS) and not has_hook:
        return False
    # setuptools compiles undeclared source files only if a setup.py, a custom command or a plugin tells it to.
    runs_code = "setup.py" in contents or re.search(rb"cmdclass|setuptools[_-]rust", settings)
    if backend.startswith("setuptools.") and not runs_code:
        return False
    return any(path.suffix.lower() in _COMPILED_SUFFIXES and NOT_BUILT.isdisjoint(path.parts[:-1]) for path in paths)
