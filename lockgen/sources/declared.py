"""Reads what a project declares in setup.py, setup.cfg or Poetry's tables, without running its code."""

from __future__ import annotations

import ast
import configparser
import contextlib
import re
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from lockgen.base import limits
from lockgen.base.errors import InputError
from lockgen.base.files import read_text
from lockgen.base.toml import Origin, parse_toml
from lockgen.sources.code.scan import parse_code
from lockgen.sources.pypi.metadata import Metadata, extras_of, requirements_defect, with_markers

_REQUIREMENT_KEYS = ("install_requires", "extras_require")
_LAYOUT_KEYS = ("packages", "py_modules", "package_dir", "ext_modules")
_POETRY_KEYS = {"version", "extras", "optional", "python", "platform", "markers", "source", "allow-prereleases"}


class Declared(NamedTuple):
    """One requirement of a project. It belongs to `extra`, or to the project itself if that is empty."""

    text: str
    origin: Origin
    extra: str = ""


@dataclass
class Setup:
    """What a project's setup.cfg and setup.py say."""

    name: str = ""
    version: str = ""
    python: Declared | None = None
    requirements: list[Declared] = field(default_factory=list)
    # The files that setup.cfg names with `file:`. The text of each is the file's name.
    requirement_files: list[Declared] = field(default_factory=list)
    # Which of `install_requires` and `extras_require` only running setup.py would reveal, and where each is set.
    computed: dict[str, Origin] = field(default_factory=dict)
    # Whether the files say which modules to install, so that setuptools need not guess.
    names_modules: bool = False


def read_setup(folder: Path) -> Setup:
    """Read whichever of setup.cfg and setup.py a folder has. Raises InputError if one of them does not parse."""
    setup = Setup()
    if (folder / "setup.cfg").is_file():
        _read_setup_cfg(folder / "setup.cfg", setup)
    if (folder / "setup.py").is_file():
        _read_setup_py(folder / "setup.py", setup)
    return setup


def _read_setup_cfg(path: Path, setup: Setup) -> None:
    text = read_text(path, limits.PROJECT_FILE)
    config = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        config.read_string(text, str(path))
    except configparser.Error as error:
        raise InputError(f"{path}: not a valid setup.cfg: {' '.join(error.message.split())}") from None

    def option(section: str, key: str) -> str:
        return config.get(section, key, fallback="") or config.get(section, key.replace("_", "-"), fallback="")

    def declared(value: str, extra: str = "") -> Declared:
        place = re.search(rf"(?<![\w.-]){re.escape(value)}(?![\w.-])", text[options_start:])
        line = text.count("\n", 0, options_start + place.start()) + 1 if place else None
        return Declared(value, Origin(str(path), line), extra)

    options_start = max(0, text.find("[options"))
    setup.name, setup.version = option("metadata", "name"), option("metadata", "version")
    setup.names_modules = any(option("options", key) for key in _LAYOUT_KEYS)
    if python := option("options", "python_requires"):
        setup.python = declared(python)
    lists = {"": option("options", "install_requires")}
    if config.has_section("options.extras_require"):
        lists.update(config["options.extras_require"])
    for extra, value in lists.items():
        if value.strip().startswith("file:"):
            names = value.strip().removeprefix("file:").split(",")
            setup.requirement_files += (declared(name.strip(), extra) for name in names)
        else:
            # On a single line, setuptools takes a semicolon to separate requirements.
            lines = _requirement_lines(value if "\n" in value else value.replace(";", "\n"))
            setup.requirements += (declared(line, extra) for line in lines)


def _requirement_lines(text: str) -> list[str]:
    lines = (re.sub(r"(^|\s)#.*", "", line).strip() for line in text.splitlines())
    return [line for line in lines if line]


def _read_setup_py(path: Path, setup: Setup) -> None:
    tree, fault = parse_code(path)
    if fault:
        raise InputError(f"{path}: it cannot be read as Python 3: {fault}")
    script = _SetupScript(tree)
    try:
        arguments = script.setup_arguments()
    except (_NotLiteral, RecursionError):
        setup.computed = dict.fromkeys(_REQUIREMENT_KEYS, Origin(str(path)))
        arguments = {
            keyword.arg: keyword.value for call in script.setup_calls for keyword in call.keywords if keyword.arg
        }
    setup.names_modules |= not arguments.keys().isdisjoint(_LAYOUT_KEYS)

    def declared(node: ast.expr, extra_and_marker: str = "") -> list[Declared]:
        extra, _, marker = extra_and_marker.partition(":")
        found = []
        for text, line in script.strings(node):
            for requirement in _requirement_lines(text):
                marked = with_markers(requirement, [f"({marker})"]) if marker else requirement
                found.append(Declared(marked, Origin(str(path), line), extra))
        return found

    for key, node in arguments.items():
        try:
            if key in ("name", "version"):
                setattr(setup, key, script.string(node))
            elif key == "python_requires":
                setup.python = Declared(script.string(node), Origin(str(path), node.lineno))
            elif key == "install_requires":
                setup.requirements = [*declared(node), *(other for other in setup.requirements if other.extra)]
            elif key == "extras_require":
                lists = [declared(value, extra) for extra, value in script.mapping(node).items()]
                setup.requirements += (requirement for requirements in lists for requirement in requirements)
            elif key == "pbr":  # This plugin takes the requirements from other files.
                setup.computed["install_requires"] = Origin(str(path), node.lineno)
        except (_NotLiteral, RecursionError):
            if key in _REQUIREMENT_KEYS:
                setup.computed[key] = Origin(str(path), node.lineno)


class _NotLiteral(Exception):
    """Only running the script would give the value of an expression."""


class _SetupScript:
    """Evaluates the literals in a setup.py, and the variables that are assigned once and never changed."""

    def __init__(self, tree: ast.Module) -> None:
        self._steps = 0
        calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)]
        self.setup_calls = [
            call for call in calls if getattr(call.func, "id", getattr(call.func, "attr", "")) == "setup"
        ]
        writes: Counter[str] = Counter()
        values = {}
        for node in ast.walk(tree):
            if isinstance(node, ast.Name | ast.Subscript) and not isinstance(node.ctx, ast.Load):
                writes[_variable_of(node)] += 1
            elif isinstance(node, ast.arg | ast.alias):
                writes[node.arg if isinstance(node, ast.arg) else node.asname or node.name] += 1
            elif isinstance(node, ast.Call) and node not in self.setup_calls:
                # A method such as `append` may change its object, and a function may change its arguments.
                is_pure = _variable_of(node.func) in ("dict", "print", "len")
                writes.update(map(_variable_of, [node.func] if is_pure else [node.func, *node.args]))
            elif isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
                target = node.targets[0] if isinstance(node, ast.Assign) else node.target
                if isinstance(target, ast.Name):
                    values[target.id] = node.value
        assignments = Counter(
            node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
        )
        # No call can change a string.
        self._variables = {
            name: value
            for name, value in values.items()
            if (assignments if isinstance(value, ast.Constant) else writes)[name] == 1
        }

    def setup_arguments(self) -> dict[str, ast.expr]:
        """Return the keyword arguments of the script's one call of `setup`."""
        if len(self.setup_calls) != 1:
            raise _NotLiteral
        return self._keywords(self.setup_calls[0])

    def mapping(self, node: ast.expr) -> dict[str, ast.expr]:
        """Return the keys of a dict, each with the expression of its value."""
        match self._resolve(node):
            case ast.Dict(keys, values):
                found: dict[str, ast.expr] = {}
                for key, value in zip(keys, values, strict=True):
                    found.update({self.string(key): value} if key else self.mapping(value))
                return found
            case ast.Call(ast.Name("dict"), []) as call:
                return self._keywords(call)
        raise _NotLiteral

    def string(self, node: ast.expr) -> str:
        """Return the value of an expression that is one string."""
        match self._resolve(node):
            case ast.Constant(str(text)):
                return text
        raise _NotLiteral

    def strings(self, node: ast.expr) -> list[tuple[str, int]]:
        """Return the strings of a list, or one string, each with its line."""
        match self._resolve(node):
            case ast.Constant(str(text)) as constant:
                return [(text, constant.lineno)]
            case ast.List(items) | ast.Tuple(items):
                return [string for item in items for string in self.strings(item)]
            case ast.Starred(inner):
                return self.strings(inner)
            case ast.BinOp(left, ast.Add(), right) if not isinstance(self._resolve(right), ast.Constant):
                return [*self.strings(left), *self.strings(right)]
        raise _NotLiteral

    def _keywords(self, call: ast.Call) -> dict[str, ast.expr]:
        found: dict[str, ast.expr] = {}
        for keyword in call.keywords:
            found.update({keyword.arg: keyword.value} if keyword.arg else self.mapping(keyword.value))
        return found

    def _resolve(self, node: ast.expr) -> ast.expr:
        """Replace a variable with its value. The steps are counted, since variables can form a cycle or multiply."""
        while True:
            self._steps += 1
            if self._steps > limits.TEMPLATE_STEPS.most or (
                isinstance(node, ast.Name) and node.id not in self._variables
            ):
                raise _NotLiteral
            if not isinstance(node, ast.Name):
                return node
            node = self._variables[node.id]


def _variable_of(node: ast.expr) -> str:
    """Return the variable at the start of an expression such as `extras["dev"].append`, or else an empty string."""
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return node.id if isinstance(node, ast.Name) else ""


def poetry_bound(text: str | None) -> tuple[str, list[str]]:
    """Translate Poetry's bound on a version to PEP 440, which has no `||`.

    Returns the bound for the newest alternative and those that adjoin it, and a list of the other alternatives.
    """
    *older, bound = sorted(map(_to_pep_440, re.split(r"\|\|?", text or "*")), key=_lowest_version)
    left_out = []
    for alternative in reversed(older):
        # Pre-releases are let in for the union, or those of 2.0 would be a gap between `<2` and `>=2.0`.
        first, second = (
            SpecifierSet(re.sub(r">=[\d.]+(?=,|$)", r"\g<0>.dev0", part), prereleases=True).to_range()
            for part in (alternative, bound)
        )
        union = (first | second).to_specifier_set()
        if union is None:
            left_out.append(alternative)
        else:
            bound = str(union).replace(".dev0", "")
    return bound, left_out


def _to_pep_440(bound: str) -> str:
    clauses = []
    for operator, version in re.findall(r"([\^~<>=!]*)\s*([^\s,\^~<>=]+)", bound):
        if operator in ("^", "~"):
            release = Version(version).release
            first_nonzero = next((at for at, number in enumerate(release) if number), len(release) - 1)
            at = first_nonzero if operator == "^" else min(1, len(release) - 1)
            clauses += [f">={version}", "<" + ".".join(map(str, (*release[:at], release[at] + 1)))]
        elif version != "*":
            clauses.append(("==" if operator in ("", "=") else operator) + version)
    return ",".join(clauses)


def _lowest_version(bound: str) -> Version:
    floors = (clause.version for clause in SpecifierSet(bound) if clause.operator not in ("<", "<=", "!="))
    return max((Version(floor.removesuffix(".*")) for floor in floors), default=Version("0"))


def poetry_markers(python: str | None, platform: str | None) -> list[str]:
    """Return the markers that stand for the keys `python` and `platform` of one of Poetry's dependencies."""
    markers = []
    for clause in sorted(SpecifierSet(poetry_bound(python)[0]), key=str):
        variable = "python_full_version" if clause.version.count(".") > 1 else "python_version"
        markers.append(f'{variable} {clause.operator} "{clause.version}"')
    return [*markers, f'sys_platform == "{platform}"'] if platform else markers


def with_declared_requirements(metadata: Metadata, folder: Path, *, needs_extras: bool) -> Metadata:
    """Complete the metadata of a project whose requirements no standard field gives, if its files state them plainly.

    If they do not, the metadata is returned as it is, and only a build can tell.
    """
    found = None
    with contextlib.suppress(InputError, ValueError, LookupError, TypeError, AttributeError):
        file = folder / "pyproject.toml"
        pyproject = parse_toml(read_text(file, limits.PROJECT_FILE)) if file.is_file() else {}
        project = pyproject.get("project")
        backend = pyproject.get("build-system", {}).get("build-backend", "setuptools")
        if project is not None and ("dependencies" not in project["dynamic"] or "optional-dependencies" in project):
            return metadata
        if backend.startswith("poetry."):
            found = _poetry_metadata(pyproject["tool"]["poetry"])
        elif backend.startswith("setuptools") and not {"poetry", "setuptools"} & pyproject.get("tool", {}).keys():
            found = _setup_metadata(folder, needs_extras=needs_extras)
    if found is None or requirements_defect(found.requires):
        return metadata
    return replace(
        metadata,
        name=metadata.name or canonicalize_name(found.name),
        version=metadata.version or found.version,
        requires=found.requires,
        extras=extras_of(found.extras, found.requires),
        requires_python=(project or {}).get("requires-python") or found.requires_python,
        dynamic=False,
        defect=None,
    )


def _setup_metadata(folder: Path, *, needs_extras: bool) -> Metadata | None:
    setup = read_setup(folder)
    if setup.requirement_files or "install_requires" in setup.computed or (needs_extras and setup.computed):
        return None
    requires = [with_markers(text, [f'extra == "{extra}"'] if extra else []) for text, _, extra in setup.requirements]
    return Metadata(setup.name, setup.version, tuple(requires), requires_python=setup.python and setup.python.text)


def _poetry_metadata(poetry: dict[str, Any]) -> Metadata | None:
    dependencies = dict(poetry.get("dependencies", {}))
    python = poetry_bound(dependencies.pop("python", None))[0]
    extras = {extra: set(map(canonicalize_name, names)) for extra, names in poetry.get("extras", {}).items()}
    requires: list[str] = []
    for name, value in dependencies.items():
        for option in value if isinstance(value, list) else [value]:
            keys = option if isinstance(option, dict) else {"version": option}
            if not keys.keys() <= _POETRY_KEYS:  # It comes from git, a URL or a folder.
                return None
            own_extras = f"[{','.join(keys['extras'])}]" if keys.get("extras") else ""
            text = name + own_extras + poetry_bound(keys.get("version"))[0]
            markers = poetry_markers(keys.get("python"), keys.get("platform"))
            markers += [f"({keys['markers']})"] if "markers" in keys else []
            asking = [f'extra == "{extra}"' for extra in extras if canonicalize_name(name) in extras[extra]]
            if keys.get("optional"):
                requires += (with_markers(text, [*markers, extra]) for extra in asking)
            else:
                requires.append(with_markers(text, markers))
    return Metadata(poetry.get("name", ""), poetry.get("version", ""), tuple(requires), tuple(extras), python or None)
