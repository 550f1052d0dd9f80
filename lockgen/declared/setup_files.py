"""What a project declares in setup.cfg and setup.py."""

from __future__ import annotations

import ast
import configparser
import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from lockgen.base import limits
from lockgen.base.toml import Origin
from lockgen.code.scan import parse_python
from lockgen.declared.files import Declared, ProjectFiles, requirement_lines
from lockgen.declared.metadata import with_markers

_REQUIREMENT_KEYS = ("install_requires", "extras_require")
_LAYOUT_KEYS = ("packages", "py_modules", "package_dir", "ext_modules")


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
    # The extras, including those that need nothing.
    extras: list[str] = field(default_factory=list)
    # The `setup_requires` that are written out, so that they can be locked before the build.
    build_requires: list[str] = field(default_factory=list)
    # Why one of the two files does not parse.
    fault: str | None = None


def read_setup(files: ProjectFiles) -> Setup:
    """Read whichever of setup.cfg and setup.py a project has."""
    setup = Setup()
    _read_setup_cfg(files.folder / "setup.cfg", files.text("setup.cfg"), setup)
    script = files.read("setup.py")
    if script is not None:
        limits.PROJECT_FILE.check(len(script), files.folder / "setup.py")
        _read_setup_py(files.folder / "setup.py", script, setup)
    return setup


def _read_setup_cfg(path: Path, text: str, setup: Setup) -> None:
    config = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        config.read_string(text, str(path))
    except configparser.Error as error:
        setup.fault = f"{path}: not a valid setup.cfg: {' '.join(error.message.split())}"
        return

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
    setup.build_requires += requirement_lines(option("options", "setup_requires"))
    for key, value in lists.items():
        extra, _, marker = key.partition(":")
        setup.extras += filter(None, [extra])
        if value.strip().startswith("file:"):
            names = value.strip().removeprefix("file:").split(",")
            setup.requirement_files += (declared(name.strip(), extra) for name in names)
        else:
            # On a single line, setuptools takes a semicolon to separate requirements.
            lines = requirement_lines(value if "\n" in value else value.replace(";", "\n"))
            for line in lines:
                marked = with_markers(line, [f"({marker})"]) if marker else line
                setup.requirements.append(declared(line, extra)._replace(text=marked))


def _read_setup_py(path: Path, code: bytes, setup: Setup) -> None:
    try:
        tree = parse_python(code)
    except SyntaxError as error:
        setup.fault = f"{path}: it cannot be read as Python 3: line {error.lineno}: {error.msg}"
        return
    for keyword in ast.walk(tree):
        if isinstance(keyword, ast.keyword) and keyword.arg == "setup_requires":
            items = (getattr(item, "value", None) for item in getattr(keyword.value, "elts", [keyword.value]))
            setup.build_requires += (item for item in items if isinstance(item, str))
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
            for requirement in requirement_lines(text):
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
                setup.extras += filter(None, (extra.partition(":")[0] for extra in script.mapping(node)))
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
