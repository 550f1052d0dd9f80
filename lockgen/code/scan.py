"""Finds the Python files and notebooks of a folder, and the modules that they import from outside it."""

from __future__ import annotations

import ast
import contextlib
import itertools
import json
import os
import re
import warnings
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePosixPath

from lockgen.base import limits
from lockgen.base.errors import InputError, SystemFault
from lockgen.base.files import read_bytes
from lockgen.base.names import MAIN_GROUP
from lockgen.code.modules import distribution_for, pythons_with
from lockgen.net.git import git_output

EXAMPLES_GROUP = "examples"
_GROUP_FOLDERS = {
    "test": re.compile(r"(unit_?)?tests?|testing"),
    "docs": re.compile(r"docs?|docs[_-].+|documentation"),
    EXAMPLES_GROUP: re.compile(r"(example|demo|notebook|tutorial|colab|benchmark)s?|third[_-]?party|vendor"),
}
_TEST_FILE = re.compile(r"test_.*|.*_tests?|conftest")
# These run in a tool's own environment, so what they import is not needed in the project's.
_TOOL_SCRIPTS = ("setup.py", "noxfile.py", "versioneer.py")
_NEVER_READ = re.compile(r"\..*|.*\.egg-info|__pycache__|node_modules|site-packages|lockgen-wrapper")
# Such a folder is read only if it is a package, or if the code imports it by name.
_DATA_FOLDER = re.compile(r"data|datasets?|checkpoints?|logs?|outputs?|results?|runs|wandb|mlruns|build|dist")
# A condition with one of these names in it picks between environments, so what it guards may rightly be missing.
_GUARDS = {"TYPE_CHECKING", "hasattr", "find_spec", "version_info", "__version__", "platform", "PY2"}
# IPython's own syntax: `%magic`, `!command`, `files = !ls` and `name?`.
_IPYTHON_LINE = re.compile(r"^([ \t]*)(?:[%!?].*(?:(?<=\\)\n.*)*|\w+ *= *[%!].*|[\w.]+\?+)$", re.MULTILINE)
_BLOCKS = (
    *(ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.If, ast.Try, ast.Match, ast.match_case),
    *(ast.For, ast.AsyncFor, ast.While, ast.With, ast.AsyncWith),
)
# A syntax tree takes hundreds of times the memory of its code, and a file of more bytes than this was generated.
_LARGEST_TREE = 500_000
_TOP_LEVEL_IMPORT = re.compile(
    rb"^(?:import [\w., ]+|from [\w.]+ import (?:\([^()]{0,9999}\)|[\w., *]+))", re.MULTILINE
)
_MOST_NAMES_TO_ASK = 5000
_SCRIPT_BLOCK = re.compile(rb"# /// script[ \t]*[\r\n]")
_MAKES_ARRAY = re.compile(r"(np|jnp|(jax\.)?numpy)\.(array|asarray|zeros|ones|eye|full|arange|linspace)|.*\bPRNGKey")
_PYTHON_CELL_MAGICS = ("%%time", "%%capture", "%%prun")


Parser = Callable[[bytes], ast.Module | None]


@dataclass(frozen=True)
class Use:
    """A dotted name that a file imports or uses. In a notebook, `line` is the number of the cell."""

    name: str
    file: PurePosixPath
    line: int

    @property
    def top_module(self) -> str:
        return self.name.partition(".")[0]


@dataclass
class Scan:
    """What was found in a folder. All paths are relative to it."""

    folder: Path
    # This is given the code that lockgen's own Python cannot parse, and returns its tree if another Python can.
    other_parser: Parser | None = None
    # Every file in the folders that were read, whether or not it holds code.
    files: list[PurePosixPath] = field(default_factory=list)
    # For each file of code, the imports that it cannot do without. A relative import's name starts with a dot.
    imports: dict[PurePosixPath, list[Use]] = field(default_factory=dict)
    # The Python files that seem to declare their own requirements in a `# /// script` block.
    scripts_with_metadata: list[PurePosixPath] = field(default_factory=list)
    # The files that could not be parsed, in whole or in part, each with the cause.
    unreadable: dict[PurePosixPath, str] = field(default_factory=dict)
    # For each name under which a part of the folder could be imported, the folders that hold such a part.
    own_modules: dict[str, set[PurePosixPath]] = field(default_factory=dict)
    # Names such as `evaluate.metrics`, for what lies in a folder that has no `__init__.py`.
    own_submodules: set[str] = field(default_factory=set)
    # The files in which a class gives a field an array as its default. A dataclass may do that only before Python 3.11.
    with_array_defaults: list[PurePosixPath] = field(default_factory=list)

    def is_third_party(self, use: Use) -> bool:
        """Tell whether a name belongs to neither the standard library nor the folder itself."""
        module = use.top_module
        if not module or pythons_with(module) or ".".join(use.name.split(".")[:2]) in self.own_submodules:
            return False
        if module not in self.own_modules:
            return True
        # A file such as `mylib/backends/torch.py` does not hide the well-known module of the same name.
        return bool(distribution_for(use.name)) and not any(
            self._can_import_from(parent, use) for parent in self.own_modules[module]
        )

    def third_party_imports(self) -> list[Use]:
        """Return every import of a module from outside the folder and the standard library."""
        return [use for uses in self.imports.values() for use in uses if self.is_third_party(use)]

    def group_of(self, file: PurePosixPath) -> str:
        """Return the group that a file's imports belong in. Without other code, examples are the main code."""
        group = group_by_path(file)
        return group if self._has_main_code else MAIN_GROUP

    @cached_property
    def _has_main_code(self) -> bool:
        return any(group_by_path(file) == MAIN_GROUP for file in self.imports)

    def _can_import_from(self, parent: PurePosixPath, use: Use) -> bool:
        if not parent.parts or parent / "__init__.py" not in self.imports:
            return True
        # Inside a package, only a script in the same folder can import a file by its bare name.
        imports_as_package = any(other.top_module in ("", *parent.parts) for other in self.imports[use.file])
        return use.file.parent == parent and use.file.stem != use.top_module and not imports_as_package


def group_by_path(file: PurePosixPath) -> str:
    """Return "test", "docs" or "examples" if the path shows that the file is one of those, and else the main group."""
    for folder in file.parts[:-1]:
        for group, pattern in _GROUP_FOLDERS.items():
            if pattern.fullmatch(folder.lower()):
                return group
    return "test" if _TEST_FILE.fullmatch(file.stem) else MAIN_GROUP


def scan_folder(folder: Path, other_parser: Parser | None = None) -> Scan:
    """Read a folder's code. Data folders, environments, what git ignores and links that lead outside are left out."""
    scan = Scan(folder, other_parser, own_modules={folder.resolve().name: {PurePosixPath("..")}})
    ignored = _ignored_by_git(folder)
    data_folders = _read_tree(scan, PurePosixPath(), ignored)
    while True:
        imported = {use.name for uses in scan.imports.values() for use in uses}
        wanted = [path for path in data_folders if _is_imported(folder, path, imported)]
        if not wanted:
            break
        for path in wanted:
            data_folders.remove(path)
            data_folders += _read_tree(scan, path, ignored)
    # A clone is often named after the library that it uses, and a folder with no `__init__.py` cannot hide that.
    name = folder.resolve().name
    if distribution_for(name) and PurePosixPath("__init__.py") not in scan.imports:
        scan.own_modules[name].discard(PurePosixPath(".."))
    _add_ignored_modules(scan, ignored)
    return scan


def _is_imported(top: Path, folder: PurePosixPath, imported: Collection[str]) -> bool:
    """Say whether an import means a data folder. `import wandb` and `import torch.utils.data` mean libraries."""
    for name in imported:
        parts = name.split(".")
        if folder.name in parts:
            before, after = parts[: parts.index(folder.name)], parts[parts.index(folder.name) + 1 :]
            names_a_file = bool(after) and (top / folder / f"{after[0]}.py").is_file()
            if (not before or before[-1] in ("", folder.parent.name)) and (names_a_file or not distribution_for(name)):
                return True
    return False


def _add_ignored_modules(scan: Scan, ignored: Collection[PurePosixPath]) -> None:
    """Count a module that git ignores, such as a `config.py` of private settings, as the folder's own.

    A clone lacks such a file, so git is also asked whether it would ignore one of each imported name.
    """
    for path in ignored:
        if path.suffix in (".py", ".so") or (scan.folder / path / "__init__.py").is_file():
            scan.own_modules.setdefault(path.name.partition(".")[0], set()).add(path.parent)
    uses = scan.third_party_imports()
    files = sorted(
        {str(folder / f"{use.top_module}.py") for use in uses for folder in (use.file.parent, PurePosixPath())}
    )
    if not files or len(files) > _MOST_NAMES_TO_ASK:
        return
    answers = git_in(scan.folder, "-c", "core.quotePath=false", "check-ignore", "--verbose", "--", *files)
    for answer in answers.splitlines():
        rule, _, file = answer.partition("\t")
        path = PurePosixPath(file)
        # Only a rule that spells out the file's name shows that there is such a file.
        if re.search(rf"[:/]{re.escape(path.name)}$", rule):
            scan.own_modules.setdefault(path.stem, set()).add(path.parent)


def git_in(folder: Path, *arguments: str) -> str:
    """Return what git prints in a folder, or nothing if it fails. The folder's settings cannot start a program."""
    settings = ("-c", "core.fsmonitor=false", "-c", "log.showSignature=false")
    with contextlib.suppress(SystemFault):
        return git_output(str(folder), "-C", folder, *settings, *arguments, check=False)
    return ""


def _ignored_by_git(folder: Path) -> set[PurePosixPath]:
    listing = git_in(folder, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
    paths = set(map(PurePosixPath, listing.split("\0")[:-1]))
    # A repository further up may ignore the whole folder, which says nothing about the files in it.
    return set() if PurePosixPath() in paths else paths


def _read_tree(scan: Scan, top: PurePosixPath, ignored: set[PurePosixPath]) -> list[PurePosixPath]:
    """Add the files under `top` to the scan, and return the data folders that were passed over."""
    data_folders = []
    real_folder = scan.folder.resolve()
    for parent, folders, files in os.walk(scan.folder / top):
        inside = PurePosixPath(Path(parent).relative_to(scan.folder).as_posix())
        names, folders[:] = sorted(folders), []
        for name in names:
            path = Path(parent, name)
            is_environment = any(os.path.exists(path / mark) for mark in ("pyvenv.cfg", "conda-meta"))  # noqa: PTH110
            if _NEVER_READ.fullmatch(name) or inside / name in ignored or is_environment:
                continue
            if path.is_symlink():
                scan.own_modules.setdefault(name, set()).add(inside)
            elif _DATA_FOLDER.fullmatch(name.lower()) and not os.path.exists(path / "__init__.py"):  # noqa: PTH110
                data_folders.append(inside / name)
            else:
                folders.append(name)
        for name in sorted(files):
            path = Path(parent, name)
            stays_inside = not path.is_symlink() or Path(os.path.realpath(path)).is_relative_to(real_folder)
            if stays_inside and inside / name not in ignored and path.is_file():
                _add_file(scan, inside / name)
    return data_folders


def _add_file(scan: Scan, file: PurePosixPath) -> None:
    scan.files.append(file)
    if file.suffix in (".py", ".pyx", ".so"):
        scan.own_modules.setdefault(file.name.partition(".")[0], set()).add(file.parent)
        for inner, folder in itertools.pairwise([file, *file.parents[:-1]]):
            is_package = (scan.folder / folder / "__init__.py").exists()
            # A folder such as `examples/flax` is no package, and Python prefers an installed module to it.
            if is_package or not distribution_for(folder.name):
                scan.own_modules.setdefault(folder.name, set()).add(folder.parent)
            else:
                scan.own_submodules.add(f"{folder.name}.{inner.stem}")
    if file.suffix not in (".py", ".ipynb") or file.name in _TOOL_SCRIPTS or file.name.startswith("._"):
        return
    tree, fault = parse_code(scan.folder / file, scan.other_parser)
    if fault:
        scan.unreadable[file] = fault
    elif file.suffix == ".py" and _SCRIPT_BLOCK.search((scan.folder / file).read_bytes()):
        scan.scripts_with_metadata.append(file)
    scan.imports[file] = [Use(name, file, line) for name, line in required_imports(tree)]
    if any(_has_array_default(node) for node in tree.body if isinstance(node, ast.ClassDef)):
        scan.with_array_defaults.append(file)


def _has_array_default(cls: ast.ClassDef) -> bool:
    """Say whether a dataclass, or a module of Flax or Equinox, makes an array for the default of a field."""
    if not any(
        name in ("dataclass", "Module") for node in (*cls.decorator_list, *cls.bases) for name in _names_in(node)
    ):
        return False
    defaults = (node.value for node in cls.body if isinstance(node, ast.AnnAssign))
    return any(isinstance(call, ast.Call) and _MAKES_ARRAY.fullmatch(ast.unparse(call.func)) for call in defaults)


def parse_code(path: Path, other_parser: Parser | None = None) -> tuple[ast.Module, str | None]:
    """Return the syntax tree of as much of a Python file or a notebook as parses, and what is wrong with the rest."""
    try:
        if path.suffix == ".ipynb":
            return _parse_notebook(read_bytes(path, limits.LOCK), other_parser)
        return parse_python(read_bytes(path, limits.IMPORTED), other_parser), None
    except SyntaxError as error:
        fault = f"line {error.lineno}: {error.msg}" if error.lineno else error.msg
    except OSError as error:
        fault = error.strerror or "it cannot be read"
    except InputError:
        fault = "it is too large"
    return ast.Module([], []), fault


def parse_python(source: str | bytes, other_parser: Parser | None = None) -> ast.Module:
    """Return the syntax tree of some code, or raise SyntaxError."""
    if len(source) > _LARGEST_TREE:
        return _tree_of_imports(source.encode() if isinstance(source, str) else source)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(source)
    except SyntaxError:
        tree = other_parser(source.encode() if isinstance(source, str) else source) if other_parser else None
        if tree is None:
            raise
        return tree
    except (ValueError, MemoryError, RecursionError) as error:
        raise SyntaxError(str(error) or "it is nested too deeply") from error


def _tree_of_imports(source: bytes) -> ast.Module:
    """Return a tree of only the top-level imports. It ends in a call, so the file never counts as safe to import."""
    body, line, position = [], 0, 0
    for match in _TOP_LEVEL_IMPORT.finditer(source):
        line, position = line + source.count(b"\n", position, match.start()), match.start()
        with contextlib.suppress(SyntaxError, ValueError):
            body += ast.increment_lineno(ast.parse(match[0]), line).body
    return ast.Module([*body, *ast.parse("the_rest()").body], [])


def _parse_notebook(data: bytes, other_parser: Parser | None) -> tuple[ast.Module, str | None]:
    """Join a notebook's code cells into one tree, in which each node has its cell's number for a line number."""
    try:
        notebook = json.loads(data)
        language = notebook.get("metadata", {}).get("kernelspec", {}).get("language", "python").lower()
        cells = notebook["cells"] if "cells" in notebook else notebook["worksheets"][0]["cells"]
        sources = {
            number: "".join(cell.get("source") or cell.get("input") or "")
            for number, cell in enumerate(cells, start=1)
            if cell["cell_type"] == "code" and language.startswith("python")
        }
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise SyntaxError("it is not a valid notebook") from None
    tree, fault = ast.Module([], []), None
    for number, source in sources.items():
        if source.lstrip().startswith("%%") and not source.lstrip().startswith(_PYTHON_CELL_MAGICS):
            continue
        try:
            cell = _parse_cell(source, other_parser)
        except SyntaxError as error:
            fault = fault or f"cell {number}: {error.msg}"
            continue
        for node in ast.walk(cell):
            node.lineno = number  # type: ignore[attr-defined]
        tree.body += cell.body
    return tree, fault


def _parse_cell(source: str, other_parser: Parser | None) -> ast.Module:
    try:
        return parse_python(source)
    except SyntaxError:
        return parse_python(_IPYTHON_LINE.sub(r"\1pass", source.replace("\r\n", "\n")).lstrip(), other_parser)


def is_guard(node: ast.AST) -> bool:
    """Tell whether a statement expects that the modules or names in it may be missing."""
    if isinstance(node, ast.Try | ast.TryStar):
        return bool(node.handlers)
    if isinstance(node, ast.With):
        return any("suppress" in _names_in(item.context_expr) for item in node.items)
    return isinstance(node, ast.If | ast.IfExp) and not _GUARDS.isdisjoint(_names_in(node.test))


def _names_in(expression: ast.expr) -> set[str]:
    return {getattr(node, "id", None) or getattr(node, "attr", "") for node in ast.walk(expression)}


def required_imports(tree: ast.Module) -> Iterator[tuple[str, int]]:
    """Yield the dotted name and the line of each import that no guard protects."""
    pending: list[ast.AST] = list(reversed(tree.body))
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Import | ast.ImportFrom):
            yield from ((imported_name(node, alias), node.lineno) for alias in node.names)
        elif isinstance(node, _BLOCKS) and not is_guard(node):
            for block in ("finalbody", "orelse", "cases", "body"):
                pending += reversed(getattr(node, block, ()))


def imported_name(statement: ast.Import | ast.ImportFrom, alias: ast.alias) -> str:
    """Return the dotted name of one thing that a statement imports, such as `flax.optim` or `.layers.Dense`."""
    if isinstance(statement, ast.Import):
        return alias.name
    parts = filter(None, (statement.module, alias.name.strip("*")))
    return "." * statement.level + ".".join(parts)
