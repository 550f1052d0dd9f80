"""The name of the Python project in a folder, read without running any of it."""

from __future__ import annotations

import ast
import configparser
import contextlib
import tomllib
from pathlib import Path

from lockgen.base.files import read_text


def project_name(folder: Path) -> str:
    """Raises ValueError if no file states it."""
    for file, read in (("pyproject.toml", _in_pyproject), ("setup.cfg", _in_setup_cfg), ("setup.py", _in_setup_py)):
        with contextlib.suppress(ValueError, SyntaxError, AttributeError, configparser.Error):
            if (folder / file).is_file() and isinstance(name := read(read_text(folder / file)), str):
                return name
    raise ValueError(f'no pyproject.toml, setup.cfg or setup.py in {folder} states a name; write "NAME @ PATH"')


def _in_pyproject(text: str) -> object:
    data = tomllib.loads(text)
    return data.get("project", {}).get("name") or data.get("tool", {}).get("poetry", {}).get("name")


def _in_setup_cfg(text: str) -> object:
    parser = configparser.ConfigParser(interpolation=None)
    parser.read_string(text)
    return parser.get("metadata", "name", fallback=None)


def _in_setup_py(text: str) -> object:
    module = ast.parse(text)
    constants = {
        ast.unparse(node.targets[0]): node.value.value
        for node in module.body
        if isinstance(node, ast.Assign) and isinstance(node.value, ast.Constant)
    }
    calls = (
        node for node in ast.walk(module) if isinstance(node, ast.Call) and ast.unparse(node.func).endswith("setup")
    )
    for value in (keyword.value for call in calls for keyword in call.keywords if keyword.arg == "name"):
        return value.value if isinstance(value, ast.Constant) else constants.get(ast.unparse(value))
    return None
