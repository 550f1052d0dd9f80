"""The check `{ imports = FOLDER }`: the third-party names that a folder's code uses exist, and its modules import.

It starts none of the folder's scripts. It imports only those modules whose top level just imports and defines.
"""

from __future__ import annotations

import ast
import json
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any

from lockgen.code import names_probe, tree_probe
from lockgen.code.scan import Scan, scan_folder
from lockgen.code.usage import find_usage
from lockgen.prefix.runner import Runner


@dataclass(frozen=True)
class MissingName:
    """A third-party name that does not exist in an environment, or a module of the folder that fails to import."""

    # A dotted name such as `jax.tree_map`. It is the same in every environment, so results can be compared by it.
    name: str
    # Where the folder's code first uses it. The path is relative to the folder; in a notebook, `line` is the cell.
    file: str
    line: int
    # The error in one line, such as "AttributeError: module 'jax' has no attribute 'tree_map'".
    error: str
    # The traceback as Python prints it. Its outermost frame is the folder's own file.
    traceback: str
    timed_out: bool = False

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.name}: {self.error}"


def scan_with(runner: Runner, folder: Path) -> Scan:
    """Scan a folder's code, with the environment's Python for what lockgen's own cannot parse."""
    probe = Path(tree_probe.__file__).read_text("utf-8")

    @cache
    def parse(code: bytes) -> ast.Module | None:
        with tempfile.NamedTemporaryFile() as file:
            file.write(code)
            file.flush()
            if runner.python(probe, file.name).failure:
                return None
            tree: ast.Module = json.loads(Path(file.name).read_bytes(), object_hook=_as_node)
        return tree

    return scan_folder(folder.resolve(), parse)


def _as_node(fields: dict[str, Any]) -> ast.AST:
    """Return a node of a tree from JSON. For a kind that this Python lacks, a class is made up."""
    kind = fields.pop("node")
    children = tuple(name for name in fields if name not in ast.stmt._attributes)
    node_class: type[ast.AST] = getattr(ast, kind, None) or type(kind, (ast.AST,), {"_fields": children})
    node: ast.AST = node_class.__new__(node_class)
    vars(node).update(fields)
    return node


def missing_names(runner: Runner, scan: Scan) -> list[MissingName]:
    """Look up, in the runner's environment, every name that a folder's main code uses. Return those that fail."""
    folder = scan.folder
    usage = find_usage(scan)
    tasks: list[dict[str, Any]] = [
        {"name": use.name, "file": str(use.file), "line": use.line, "path": []} for use in usage.names
    ]
    for file in usage.importable:
        name, search_path = _how_to_import(scan, file)
        tasks.append({"name": name, "file": str(file), "line": 1, "path": list(map(str, search_path))})
    probe = Path(names_probe.__file__).read_text("utf-8")
    own = [module for module, places in scan.own_modules.items() if places]
    harmless = [str(folder / file) for file in usage.harmless]
    missing: list[MissingName] = []
    while tasks:
        with tempfile.TemporaryDirectory() as scratch:
            request, answers = Path(scratch, "request.json"), Path(scratch, "answers.jsonl")
            request.write_text(json.dumps({"folder": str(folder), "own": own, "harmless": harmless, "tasks": tasks}))
            answers.touch()
            outcome = runner.python(probe, str(request), str(answers))
            failures = [json.loads(line) for line in answers.read_text().split("\n")[:-1]]
        missing += (MissingName(**failure) for failure in failures if failure)
        tasks = tasks[len(failures) :]
        if tasks:
            # The first task that has no answer ended the process. The others of its package would do the same.
            package = tasks[0]["name"].partition(".")[0]
            lost = [task for task in tasks if outcome.timed_out or task["name"].partition(".")[0] == package]
            error = f"importing {tasks[0]['name']} {outcome.failure or 'ended Python'}"
            missing += (_lost_name(task, error, outcome.output, outcome.timed_out) for task in lost)
            tasks = [task for task in tasks if task not in lost]
    return missing


def _lost_name(task: dict[str, Any], error: str, output: str, timed_out: bool) -> MissingName:
    return MissingName(task["name"], task["file"], task["line"], error, output, timed_out)


def _how_to_import(scan: Scan, file: PurePosixPath) -> tuple[str, list[Path]]:
    """Return the module name of one of the folder's files, and the folders that Python must search for its imports."""
    path = scan.folder / file
    packages = [parent for parent in path.parents if (parent / "__init__.py").is_file()]
    packages = [package for package in packages if package.is_relative_to(scan.folder)]
    top = scan.folder / "src" if file.parts[0] == "src" else scan.folder
    root = packages[-1].parent if packages else top
    parts = path.relative_to(root).with_suffix("").parts
    if not all(part.isidentifier() for part in parts[:-1]):
        root, parts = path.parent, (path.stem,)
    name = ".".join(parts).removesuffix(".__init__")
    return name, [root, scan.folder, path.parent]
