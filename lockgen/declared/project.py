"""The one reader of what a project declares. It serves sdists, folders, git, recipes, `check` and `import`."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import Any

from packaging.utils import canonicalize_name

from lockgen.base.files import decode
from lockgen.base.toml import parse_toml
from lockgen.declared.files import ProjectFiles, requirement_lines
from lockgen.declared.metadata import (
    Metadata,
    extras_of,
    parse_headers,
    parse_metadata,
    requirements_defect,
    requirements_from_egg_info,
    requirements_of_extras,
)
from lockgen.declared.poetry import poetry_metadata
from lockgen.declared.setup_files import Setup, read_setup

DYNAMIC = "has requirements that are unknown until its code is run, which only allow-build permits"

# PEP 517 prescribes these for a project that names no build system.
_LEGACY_BUILD_REQUIRES = ("setuptools>=40.8.0", "wheel")
# setuptools 82 removed pkg_resources, which an older setup.py takes for granted.
WITH_PKG_RESOURCES = "setuptools<82.0.dev0"
_COMPILED_SUFFIXES = {".c", ".cc", ".cpp", ".cxx", ".cu", ".pyx", ".rs", ".f", ".f90", ".f77", ".mm", ".go"}
# The code in folders with these names is not part of the built package.
NOT_BUILT = {"test", "tests", "testing", "doc", "docs", "example", "examples", "benchmark", "benchmarks"}
_DECLARES_EXTENSION = re.compile(rb"\b(ext[_-]modules|cffi_modules|rust_extensions|cythonize)\b")
_COMPILING_BACKENDS = ("maturin", "mesonpy", "scikit_build", "sipbuild", "py_build_cmake")
_PURE_BACKENDS = ("flit", "hatchling", "poetry", "pdm", "uv_build")


@dataclass(frozen=True)
class Declaration:
    """What a project declares."""

    metadata: Metadata
    # What setup.cfg and setup.py say, with the line of each requirement and of what only running setup.py would give.
    setup: Setup
    pyproject: dict[str, Any]
    # The requirements stand in fields that no code or other file can change. Otherwise a build may know better.
    is_fixed: bool = False


def read_project(files: ProjectFiles, paths: Iterable[PurePosixPath] = (), *, needs_extras: bool = True) -> Declaration:
    """Read a project. `paths` are all of its files, which show whether it needs a compiler.

    If the files do not list every requirement, the metadata is `dynamic`. Without `needs_extras`, those do not count.
    """
    setup, paths = read_setup(files), list(paths)
    try:
        pyproject = parse_toml(files.text("pyproject.toml"))
        named = _with_name(parse_metadata(files.read("PKG-INFO") or b""), pyproject, setup)
        fixed = _from_fixed_fields(named, files, paths, pyproject, setup)
        metadata = fixed or _from_build_settings(named, files, pyproject, setup, needs_extras=needs_extras)
        build_requires = _build_requires(files, pyproject, setup)
        metadata = replace(
            metadata,
            build_requires=build_requires,
            native=_needs_compiler(paths, files, pyproject),
            defect=metadata.defect or requirements_defect([*metadata.requires, *build_requires]),
        )
    except (ValueError, TypeError, AttributeError, LookupError, RecursionError):
        return Declaration(Metadata(defect="has a pyproject.toml that is not valid"), setup, {}, is_fixed=True)
    return Declaration(metadata, setup, pyproject, is_fixed=fixed is not None)


def _with_name(metadata: Metadata, pyproject: dict[str, Any], setup: Setup) -> Metadata:
    own = pyproject.get("project") or pyproject.get("tool", {}).get("poetry", {})
    name, version = own.get("name") or setup.name, own.get("version") or setup.version
    return replace(metadata, name=metadata.name or canonicalize_name(name), version=metadata.version or str(version))


def _from_fixed_fields(
    metadata: Metadata, files: ProjectFiles, paths: list[PurePosixPath], pyproject: dict[str, Any], setup: Setup
) -> Metadata | None:
    """Return the metadata from the first of PKG-INFO, pyproject.toml, the egg-info and setup.cfg that is complete."""
    fields = parse_headers(files.read("PKG-INFO") or b"")
    version = tuple(int(part) for part in re.findall(r"\d+", fields.get("metadata_version", "0")))
    if version >= (2, 2) and "requires-dist" not in map(str.lower, fields.get("dynamic", ())):
        return metadata
    project = pyproject.get("project")
    if project and not {"dependencies", "optional-dependencies"} & set(project.get("dynamic", ())):
        lists = {"": project.get("dependencies", ()), **project.get("optional-dependencies", {})}
        return _with_requirements(metadata, lists, project.get("requires-python", metadata.requires_python))
    for folder in sorted({path.parent for path in paths if path.parent.suffix == ".egg-info" and len(path.parts) < 4}):
        if canonicalize_name(folder.stem) == metadata.name and files.read("PKG-INFO") is not None:
            requires, extras = requirements_from_egg_info(
                decode(files.read(f"{folder}/requires.txt") or b"", "replace")
            )
            return replace(metadata, requires=requires or metadata.requires, extras=extras, defect=None)
    script = files.read("setup.py")
    is_in_setup_cfg = "install_requires" in files.text("setup.cfg") and b"require" not in (script or b"")
    if is_in_setup_cfg and not (project or setup.requirement_files or setup.fault):
        return _with_requirements(metadata, _lists_of(setup), setup.python and setup.python.text)
    # Poetry writes all of a project's requirements into PKG-INFO.
    is_from_poetry = "poetry" in pyproject.get("tool", {}) and version >= (2, 1)
    return metadata if is_from_poetry or (metadata.requires and script is None) else None


def _from_build_settings(
    metadata: Metadata, files: ProjectFiles, pyproject: dict[str, Any], setup: Setup, *, needs_extras: bool
) -> Metadata:
    """Return the metadata that the settings of Poetry or setuptools state plainly, or else mark it as dynamic."""
    project, tools = pyproject.get("project") or {}, pyproject.get("tool", {})
    backend = pyproject.get("build-system", {}).get("build-backend", "setuptools")
    python, lists = setup.python and setup.python.text, None
    if backend.startswith("poetry.") and (poetry := poetry_metadata(tools["poetry"])):
        python, lists = poetry.requires_python, {"": list(poetry.requires), **{extra: [] for extra in poetry.extras}}
    elif backend.startswith("setuptools") and "poetry" not in tools:
        lists = _from_setuptools(
            files, setup, tools.get("setuptools", {}).get("dynamic", {}), needs_extras=needs_extras
        )
    if lists is not None:
        # What [project] gives itself wins over the backend's own settings.
        if project and "dependencies" not in project.get("dynamic", ()):
            lists[""] = project.get("dependencies", [])
        lists.update(project.get("optional-dependencies", {}))
        found = _with_requirements(metadata, lists, project.get("requires-python") or python)
        if not requirements_defect(found.requires):
            return found
    return replace(metadata, dynamic=True, defect=DYNAMIC)


def _from_setuptools(
    files: ProjectFiles, setup: Setup, dynamic: dict[str, Any], *, needs_extras: bool
) -> dict[str, list[str]] | None:
    """Return the requirements by extra, with the files that the settings name read in, or None if some are computed."""
    if setup.fault or "install_requires" in setup.computed or (needs_extras and setup.computed):
        return None
    if not any(files.read(name) for name in ("setup.py", "setup.cfg", "pyproject.toml")):
        return None
    lists = _lists_of(setup)
    named = [(declared.text, declared.extra) for declared in setup.requirement_files]
    for extra, table in {"": dynamic.get("dependencies", {}), **dynamic.get("optional-dependencies", {})}.items():
        names = table.get("file", [])
        named += ((name, extra) for name in ([names] if isinstance(names, str) else names))
    for name, extra in named:
        if extra and not needs_extras:
            continue
        if files.read(name) is None:
            return None
        lists.setdefault(extra, []).extend(requirement_lines(files.text(name)))
    return lists


def _lists_of(setup: Setup) -> dict[str, list[str]]:
    lists: dict[str, list[str]] = {extra: [] for extra in ("", *setup.extras)}
    for text, _, extra in setup.requirements:
        lists[extra].append(text)
    return lists


def _with_requirements(metadata: Metadata, by_extra: dict[str, list[str]], python: str | None) -> Metadata:
    others = {extra: texts for extra, texts in by_extra.items() if extra}
    requires = (*map(str, by_extra[""]), *requirements_of_extras(others))
    return replace(metadata, requires=requires, extras=extras_of(others, requires), requires_python=python, defect=None)


def _build_requires(files: ProjectFiles, pyproject: dict[str, Any], setup: Setup) -> tuple[str, ...]:
    declared = pyproject.get("build-system", {}).get("requires", _LEGACY_BUILD_REQUIRES)
    implied = [WITH_PKG_RESOURCES] if _imports_pkg_resources(files.read("setup.py") or b"") else []
    return tuple(dict.fromkeys([*map(str, declared), *setup.build_requires, *implied]))


def _imports_pkg_resources(setup_py: bytes) -> bool:
    """Return whether setup.py imports pkg_resources at the top level. An indented import is mostly optional."""
    return bool(re.search(rb"(?m)^(from pkg_resources\b|import ([\w.]+ *, *)*pkg_resources\b)", setup_py))


def _needs_compiler(paths: Iterable[PurePosixPath], files: ProjectFiles, pyproject: dict[str, Any]) -> bool:
    """Return whether the project's backend, settings or source files show that it has compiled code."""
    backend = str(pyproject.get("build-system", {}).get("build-backend", ""))
    settings = b"\n".join(files.read(name) or b"" for name in ("setup.py", "setup.cfg", "pyproject.toml"))
    if backend.startswith(_COMPILING_BACKENDS) or _DECLARES_EXTENSION.search(settings):
        return True
    has_hook = re.search(rb"hatch\.build[\w.]*\.hooks\.(?!vcs)|poetry\.build|\nbuild\s*=\s*['\"]", settings)
    if backend.startswith(_PURE_BACKENDS) and not has_hook:
        return False
    # setuptools compiles undeclared source files only if a setup.py, a custom command or a plugin tells it to.
    runs_code = files.read("setup.py") is not None or re.search(rb"cmdclass|setuptools[_-]rust", settings)
    if backend.startswith("setuptools.") and not runs_code:
        return False
    return any(path.suffix.lower() in _COMPILED_SUFFIXES and NOT_BUILT.isdisjoint(path.parts[:-1]) for path in paths)
