"""Finds the third-party names that a folder's code uses, and the modules of its own that are safe to import."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath

from lockgen.base.names import MAIN_GROUP
from lockgen.code.modules import pythons_with
from lockgen.code.scan import Scan, Use, imported_name, is_guard, parse_code

# Calls that only make a value. A module may assign their results at its top level, and still only define things.
_HARMLESS_CALLS = {
    *("TypeVar", "NewType", "ParamSpec", "NamedTuple", "namedtuple", "getLogger", "partial", "compile", "field"),
    *("dict", "list", "tuple", "set", "frozenset", "float", "int", "str", "len", "range", "object", "property"),
}


@dataclass(frozen=True)
class Usage:
    """What a folder's main code needs in order to run. Tests, docs and examples are left out."""

    # The first use of each third-party name, such as `jax.tree_map`.
    names: list[Use]
    # The Python files whose top level only imports and defines, as does that of each own module that they import.
    importable: list[PurePosixPath]
    # Every file that is as harmless to import, also outside the main code. No other file of the folder may run.
    harmless: list[PurePosixPath]


def find_usage(scan: Scan) -> Usage:
    """Parse the scanned files again, and collect the names that they use."""
    names: dict[str, Use] = {}
    active = set(scan.unreadable)
    all_imports: dict[PurePosixPath, set[str]] = {}
    main_files = []
    for file, imports in scan.imports.items():
        tree, _ = parse_code(scan.folder / file, scan.other_parser)
        bindings = list(_bindings(ast.walk(tree)))
        all_imports[file] = {name for _, name in bindings}
        library_names = {bound for bound, name in bindings if _is_library(scan, Use(name, file, 0))}
        if file.suffix != ".py" or not _only_defines(tree.body, library_names):
            active.add(file)
        if scan.group_of(file) == MAIN_GROUP:
            main_files.append(file)
            for use in (*imports, *_attribute_uses(tree, file)):
                if scan.is_third_party(use):
                    names.setdefault(use.name, use)
    unsafe = _with_importers(active, all_imports)
    importable = [file for file in main_files if file not in unsafe and file.name != "__main__.py"]
    return Usage(list(names.values()), importable, [file for file in scan.imports if file not in unsafe])


def _is_library(scan: Scan, use: Use) -> bool:
    return scan.is_third_party(use) or (bool(pythons_with(use.top_module)) and use.top_module not in scan.own_modules)


def _bindings(nodes: Iterator[ast.AST]) -> Iterator[tuple[str, str]]:
    """Yield each variable that an import binds, with the dotted name that is imported."""
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                yield alias.asname or alias.name.partition(".")[0], imported_name(node, alias)


def _unguarded_nodes(tree: ast.Module) -> list[ast.AST]:
    """Return the nodes that run in any environment. Annotations do not run if the file postpones them."""
    postpones = any(name == "__future__.annotations" for _, name in _bindings(iter(tree.body)))
    found: list[ast.AST] = [tree]
    for node in found:
        skipped = [getattr(node, key, None) for key in ("annotation", "returns")] if postpones else []
        found += (child for child in ast.iter_child_nodes(node) if not is_guard(child) and child not in skipped)
    return found


def _attribute_uses(tree: ast.Module, file: PurePosixPath) -> list[Use]:
    """Return the attributes that the file reads from what it imported: `jnp.sum` counts as `jax.numpy.sum`."""
    nodes = _unguarded_nodes(tree)
    meanings = _import_meanings(tree)
    required = {bound for bound, _ in _bindings(iter(nodes))}
    inner = {node.value for node in nodes if isinstance(node, ast.Attribute)}
    uses, assigned = [], set()
    for node in nodes:
        if not isinstance(node, ast.Attribute) or node in inner:
            continue
        variable, *attributes = _dotted_parts(node)
        if variable in meanings and variable in required:
            name = ".".join([meanings[variable], *attributes])
            if isinstance(node.ctx, ast.Load):
                uses.append(Use(name, file, node.lineno))
            else:
                assigned.add(name)
    return sorted((use for use in uses if use.name not in assigned), key=lambda use: use.line)


def _import_meanings(tree: ast.Module) -> dict[str, str]:
    """Map each variable to the dotted name that it stands for, if an import is all that ever binds it."""
    meanings: dict[str, set[str | None]] = defaultdict(set)
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                bound = alias.asname or alias.name.partition(".")[0]
                is_top_package = isinstance(node, ast.Import) and not alias.asname
                meanings[bound].add(bound if is_top_package else imported_name(node, alias))
        elif isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            meanings[node.id].add(None)
        elif isinstance(node, ast.arg):
            meanings[node.arg].add(None)
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            meanings[node.name].add(None)
    return {bound: name for bound, names in meanings.items() for name in names if name and len(names) == 1}


def _dotted_parts(node: ast.expr) -> list[str]:
    """Return the parts of `a.b.c`. The first part is empty if the expression does not start with a variable."""
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    return [node.id if isinstance(node, ast.Name) else "", *reversed(parts)]


def _only_defines(body: list[ast.stmt], library_names: set[str], *, in_class: bool = False) -> bool:
    """Tell whether running these statements only imports and defines.

    A decorator, a default value or a class attribute may call a library, as in `init = nn.initializers.normal()`.
    Only a decorator may be given anything that could name a file.
    """
    for node in body:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            is_class = isinstance(node, ast.ClassDef)
            decorators = [
                item if isinstance(item, ast.Call) else ast.Call(item, [], []) for item in node.decorator_list
            ]
            header = [*node.bases, *node.keywords] if isinstance(node, ast.ClassDef) else [node.args]
            builtin_decorators = {"staticmethod", "classmethod", *(getattr(other, "name", "") for other in body)}
            allowed = library_names | builtin_decorators if in_class else library_names
            is_harmless = all(_calls_are_harmless(part, allowed, decorators) for part in (*decorators, *header))
            is_harmless &= not is_class or _only_defines(node.body, library_names, in_class=True)
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            is_harmless = _calls_are_harmless(node, library_names if in_class else set())
        elif isinstance(node, ast.If):
            runs_as_script = _is_main_test(node.test)
            branches = node.orelse if runs_as_script else [*node.body, *node.orelse]
            is_harmless = _calls_are_harmless(node.test, set()) and _only_defines(branches, library_names)
        elif isinstance(node, ast.Try):
            handled = (statement for handler in node.handlers for statement in handler.body)
            is_harmless = _only_defines([*node.body, *handled, *node.orelse, *node.finalbody], library_names)
        elif isinstance(node, ast.Expr):
            is_harmless = isinstance(node.value, ast.Constant)
        else:
            is_harmless = isinstance(node, ast.Import | ast.ImportFrom | ast.Pass)
        if not is_harmless:
            return False
    return True


def _is_main_test(test: ast.expr) -> bool:
    match test:
        case ast.Compare(ast.Name("__name__"), [ast.Eq()], [ast.Constant("__main__")]):
            return True
    return False


def _calls_are_harmless(node: ast.AST, allowed_variables: set[str], decorators: Collection[ast.Call] = ()) -> bool:
    for call in ast.walk(node):
        if isinstance(call, ast.Call):
            parts = _dotted_parts(call.func)
            arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
            is_allowed = parts[0] in allowed_variables and (call in decorators or all(map(_is_number, arguments)))
            if not is_allowed and parts[-1] not in _HARMLESS_CALLS:
                return False
    return True


def _is_number(node: ast.expr) -> bool:
    value = node.operand if isinstance(node, ast.UnaryOp) else node
    return isinstance(value, ast.Constant) and not isinstance(value.value, str | bytes)


def _with_importers(active: set[PurePosixPath], imports: Mapping[PurePosixPath, set[str]]) -> set[PurePosixPath]:
    """Return the `active` files, and each file whose import might run one of them.

    Which file an import finds depends on `sys.path`, so any file that is named like a part of the import counts.
    """
    importers: dict[str, set[PurePosixPath]] = defaultdict(set)
    for file, names in imports.items():
        # Importing a file also runs the `__init__.py` of each package above it.
        for part in {*file.parts[:-1], "", *(part for name in names for part in name.split("."))}:
            importers[part].add(file)
    found = set(active)
    pending = [file for file in active if file.suffix == ".py"]
    while pending:
        file = pending.pop()
        new = importers[file.parent.name if file.stem == "__init__" else file.stem] - found
        found |= new
        pending += (importer for importer in new if importer.suffix == ".py")
    return found
