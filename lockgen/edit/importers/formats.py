"""Telling which kind of file this is, and handing it to its reader."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path

from lockgen.base.errors import InputError
from lockgen.base.toml import Document
from lockgen.base.wording import command_line
from lockgen.edit.importers.draft import Draft
from lockgen.edit.importers.environment import read_environment
from lockgen.edit.importers.exports import is_conda_list, read_conda_list
from lockgen.edit.importers.meta_yaml import read_meta_yaml
from lockgen.edit.importers.pixi import read_pixi
from lockgen.edit.importers.pyproject import read_pyproject
from lockgen.edit.importers.requirements import PipReader
from lockgen.edit.importers.source_text import source_text
from lockgen.edit.importers.yaml_document import YamlDocument
from lockgen.spec.model import MAIN_GROUP

_KNOWN = "environment.yml, requirements.in or .txt, pixi.toml, pyproject.toml and meta.yaml"
_OTHER_TOOLS = re.compile(r"setup\.(py|cfg)|pipfile(\.lock)?|(poetry|uv|pixi|pdm)\.lock|pylock\..*|recipe\.yaml")


def is_lock(path: Path) -> bool:
    return {"metadata", "package", "version"} <= _yaml_keys(source_text(path))


def read_source(draft: Draft, path: Path, group: str | None, pixi_environment: str | None) -> None:
    """Its name says what a file is where it can, and its contents otherwise."""
    text, suffix = source_text(path), path.suffix.lower()
    keys = _yaml_keys(text)
    if _OTHER_TOOLS.fullmatch(path.name.lower()):
        raise InputError(f"{path}: this kind of file cannot be imported", hint=f"lockgen reads {_KNOWN}")
    if re.search(r"^[ \t]*@EXPLICIT", text, re.MULTILINE):
        hint = "import the environment.yml that it came from, or the output of `conda env export`"
        raise InputError(f"{path}: an @EXPLICIT file lists one platform's files, not what was asked for", hint=hint)
    if suffix == ".toml":
        _read_toml(draft, path, text, group, pixi_environment)
    elif "dependencies" not in keys and (path.name.lower() == "meta.yaml" or keys & {"package", "requirements"}):
        read_meta_yaml(draft, path, text, group)
    elif suffix in (".yml", ".yaml") or "dependencies" in keys:
        document = YamlDocument(path, text)
        read_environment(draft, document, group)
        document.raise_problems()
    elif is_conda_list(text):
        read_conda_list(draft, path, text, group or MAIN_GROUP)
    else:
        PipReader(draft, group or MAIN_GROUP).file(path)


def _read_toml(draft: Draft, path: Path, text: str, group: str | None, pixi_environment: str | None) -> None:
    try:
        document = Document(path, text)
    except InputError as error:
        # The details quote the line, which may hold a secret.
        raise InputError(replace(problem, details=()) for problem in error.problems) from None
    root = document.root
    if path.name.lower() == "pixi.toml" or root["workspace"].given or root["project"]["channels"].given:
        read_pixi(draft, root, group, pixi_environment)
    elif root["python"].given:
        raise InputError(f"{path} is a lockgen spec already", hint=f"run: {command_line('solve', path)}")
    else:
        read_pyproject(draft, root, group, pixi_environment)
    document.raise_problems()


def _yaml_keys(text: str) -> set[str]:
    return {key.lower() for key in re.findall(r"^[\"']?([\w-]+)[\"']?\s*:(?:\s|$)", text, re.MULTILINE)}
