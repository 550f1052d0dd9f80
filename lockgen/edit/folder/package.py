"""Decides whether an imported folder is a package that can be installed as an editable entry."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from lockgen.base.names import MAIN_GROUP, name_in
from lockgen.base.toml import Origin
from lockgen.base.wording import listed
from lockgen.code.modules import distribution_for, pythons_with
from lockgen.code.scan import Scan, group_by_path, parse_code, required_imports
from lockgen.declared.files import ProjectFiles
from lockgen.declared.project import Declaration, read_project
from lockgen.declared.setup_files import Setup
from lockgen.edit.entry import PYPI, Entry
from lockgen.edit.importers.draft import Dependency, Draft
from lockgen.edit.parsing import local_location
from lockgen.sources.direct.tree import is_project, source_files

# The folders and the modules that setuptools passes over when it looks for a project's code by itself.
_NEVER_INSTALLED = {
    *("benchmark", "benchmarks", "build", "example", "examples", "exercise", "exercises", "fabfile", "tasks", "test"),
    "tests",
}
_IGNORED_FOLDERS = _NEVER_INSTALLED | {
    *("bin", "changelog", "ci", "dist", "doc", "docs", "documentation", "env", "manpages", "news", "python"),
    *("requirements", "scripts", "site_scons", "tools", "unit_test", "unit_tests", "util", "utils", "venv"),
}
_IGNORED_MODULES = _NEVER_INSTALLED | {"conanfile", "conftest", "dodo", "manage", "noxfile", "pavement", "setup"}


@dataclass
class OwnPackage:
    """The package that a folder is."""

    name: str
    # Its folder, relative to the spec.
    path: str
    origin: Origin
    requires_python: str | None
    # The spec lists the package's requirements itself, because the editable entry cannot bring them in as they are.
    lists_requirements: bool
    can_be_editable: bool

    def as_dependency(self) -> Dependency:
        """Return the editable entry."""
        fields: dict[str, str | bool | tuple[str, ...]] = {"path": self.path}
        fields |= {"editable": True} if self.can_be_editable else {}
        if not self.lists_requirements:
            return Dependency(PYPI, Entry(self.name, fields), self.origin)
        comment = "its requirements are listed in this file"
        return Dependency(PYPI, Entry(self.name, {**fields, "requires": ()}), self.origin, comment=comment)


def find_package(scan: Scan, home: PurePosixPath, draft: Draft) -> OwnPackage | None:
    """Return the package in the scanned folder `home`. If there is one that would not build, say so and return None."""
    folder = scan.folder / home
    project = read_project(ProjectFiles.in_folder(folder), source_files(folder), needs_extras=False)
    metadata, pyproject, name = project.metadata, project.pyproject, project.metadata.name
    try:
        canonicalize_name(name, validate=True)
        if not is_project(folder) or not _is_meant_to_be_installed(folder, pyproject):
            return None
        obstacle = _why_it_would_not_build(scan, home, project)
    except (ValueError, AttributeError):
        return None
    file = folder / "pyproject.toml"
    origin = Origin(str(file if "project" in pyproject or not (folder / "setup.py").is_file() else folder / "setup.py"))
    if obstacle:
        draft.note(origin, f"{name} itself is not installed, as {obstacle}; run its code from its folder")
        return None
    path = local_location(str(folder.resolve()), folder, draft.folder)
    if metadata.native:
        entry = f'{name} = {{ path = "{path}", editable = {str(metadata.can_be_editable).lower()} }}'
        how = f'to build it on every machine, add {entry} and allow-build = ["{name}"] to the spec'
        draft.warn(origin, f"{name} itself is not installed, as it has code to compile; {how}")
        return None
    return OwnPackage(name, path, origin, metadata.requires_python, metadata.dynamic, metadata.can_be_editable)


def _is_meant_to_be_installed(folder: Path, pyproject: dict[str, Any]) -> bool:
    tool = pyproject.get("tool", {})
    if tool.get("poetry", {}).get("package-mode") is False or tool.get("uv", {}).get("package") is False:
        return False
    return "build-system" in pyproject or "setuptools" in tool or (folder / "setup.py").is_file()


def _why_it_would_not_build(scan: Scan, home: PurePosixPath, project: Declaration) -> str | None:
    """Return the reason if the build would fail in one of the usual ways, which would stop the whole install."""
    folder = scan.folder / home
    metadata, pyproject, setup, name = project.metadata, project.pyproject, project.setup, project.metadata.name
    if setup.fault:
        return "its setup.py or setup.cfg does not parse"
    if metadata.defect and not metadata.dynamic:
        return f"it {metadata.defect}"
    if (folder / "setup.py").is_file():
        build_tools = {"setuptools", *(canonicalize_name(name_in(text)) for text in metadata.build_requires)}
        for imported, _ in required_imports(parse_code(folder / "setup.py")[0]):
            module = imported.partition(".")[0]
            if not pythons_with(module) and module != "versioneer" and distribution_for(imported) not in build_tools:
                return f"its setup.py imports {module}, which a build does not have"
    backend = pyproject.get("build-system", {}).get("build-backend", "setuptools").partition(".")[0]
    settings = pyproject.get("tool", {})
    if backend == "setuptools":
        if refused := _refused_by_setuptools(setup):
            return f"current setuptools refuses its {refused}"
        names_modules = {"packages", "py-modules", "package-dir"} & settings.get("setuptools", {}).keys()
        if names_modules or setup.names_modules or (folder / "src").is_dir():
            return None
        found = _found_by_setuptools(folder)
        return f"setuptools cannot tell which of {listed(found)} to install" if len(found) > 1 else None
    # The other backends look for a module that is named like the project, unless their settings name another.
    code = [file.relative_to(home) for file in scan.imports if file.is_relative_to(home) and file.suffix == ".py"]
    code = [file for file in code if group_by_path(file) == MAIN_GROUP]
    has_namesake = any(name == canonicalize_name(part) for file in code for part in file.with_suffix("").parts[:2])
    has_settings = "packages" in settings.get("poetry", {}) or {"hatch", "flit", "pdm", "uv"} & settings.keys()
    if backend in ("poetry", "hatchling", "flit_core") and not (has_namesake or has_settings):
        return "it has no module of that name"
    return None


def _refused_by_setuptools(setup: Setup) -> str | None:
    """Return the first value that breaks the packaging standards, such as `>=3.6.*`. Old setuptools let those pass."""
    values: list[tuple[str, str, Callable[[str], object]]] = []
    if setup.version and not setup.version.startswith(("attr:", "file:")):
        values.append(("version", setup.version, Version))
    if setup.python:
        values.append(("python_requires", setup.python.text, SpecifierSet))
    values += [("requirement", declared.text, Requirement) for declared in setup.requirements]
    for kind, text, parse in values:
        try:
            parse(text)
        except ValueError:
            return f'{kind} "{text}"'
    return None


def _found_by_setuptools(folder: Path) -> list[str]:
    """List what setuptools takes for a project's code. Any folder counts as a package, even one that holds images."""
    public = [path for path in folder.iterdir() if path.stem.isidentifier() and not path.name.startswith("_")]
    packages = {path.name for path in public if path.is_dir() and not path.suffix} - _IGNORED_FOLDERS
    modules = {path.stem for path in public if path.suffix == ".py"} - _IGNORED_MODULES
    return sorted(packages or modules)
