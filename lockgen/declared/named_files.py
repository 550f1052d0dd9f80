"""This module finds the files from which a local project may compute its requirements, without running its code.

It imports little, because `run` calls it for every editable project.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from lockgen.base.errors import InputError
from lockgen.base.files import read_text

METADATA_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
# Build backends run these scripts to compute a project's metadata.
_SCRIPTS = ("setup.py", "hatch_build.py", "pdm_build.py")
_ABOUT_REQUIREMENTS = re.compile(r"require|dependenc|(?<![a-z])(reqs?|deps?)(?![a-z])", re.IGNORECASE)
# Scripts read these text files too, but an ordinary commit changes them and they hold no requirements.
_PROSE = re.compile(
    r"readme|licen[cs]e|copying|notice|change|history|news|authors|version|description|manifest|cmakelists",
    re.IGNORECASE,
)
_INCLUDE = re.compile(r"^[ \t]*(?:-r|-c|--requirement|--constraint)[ \t=]*([^#\n]+)", re.MULTILINE)


def usual_files(folder: Path) -> list[str]:
    """Return the names of the files in which projects usually declare requirements. Some may not exist."""
    return [*METADATA_FILES, *sorted(path.name for path in folder.glob("requirements*.txt"))]


def named_files(folder: Path) -> list[str]:
    """Return the other files that the project's metadata names, relative to its folder. Some may not exist.

    They are named by `pyproject.toml`, `setup.cfg` or a build script, or included by a file of requirements.
    """
    usual = usual_files(folder)
    names = {*usual, *_named_by_pyproject(folder), *_named_by_setup_cfg(folder)}
    for script in {*_SCRIPTS, *(name for name in names if name.endswith(".py"))}:
        if os.path.isfile(folder / script):  # noqa: PTH113
            names.update([script, *_named_by_script(folder, script)])
    pending = [os.path.normpath(name) for name in names]
    found = set()
    while pending:
        name = pending.pop()
        if name not in found and not PurePosixPath(name).is_absolute():
            found.add(name)
            for included in _included_by(folder / name):
                pending.append(os.path.normpath(PurePosixPath(name).parent / included))
    return sorted(name.replace(os.sep, "/") for name in found.difference(usual, ["requirements.txt"]))


def text_of(path: Path) -> str:
    """Return a file's text with LF line ends, or "" if there is no such file."""
    # Unlike Path.is_file, os.path.isfile also answers for text that is too long to be a path.
    return path.read_text("utf-8", errors="replace") if os.path.isfile(path) else ""  # noqa: PTH113


def _included_by(path: Path) -> list[str]:
    """Return the paths that a file of requirements includes with -r or -c."""
    if not os.path.isfile(path):  # noqa: PTH113
        return []
    try:
        return [name.strip().strip("\"'") for name in _INCLUDE.findall(read_text(path))]
    except InputError:
        return []


def _named_by_pyproject(folder: Path) -> Iterator[str]:
    """Yield the files that the `[tool]` tables name under a key about requirements, or under a metadata hook."""
    text = text_of(folder / "pyproject.toml").removeprefix("\ufeff")
    if "tool" not in text:
        return
    from lockgen.base.toml import parse_toml

    try:
        pending: list[tuple[str, object]] = [("", parse_toml(text).get("tool"))]
    except (ValueError, InputError):
        return
    while pending:
        key, value = pending.pop()
        if isinstance(value, dict):
            pending += [(f"{key}.{name}", item) for name, item in value.items()]
        elif isinstance(value, list):
            pending += [(key, item) for item in value]
        elif isinstance(value, str):
            is_relevant = _ABOUT_REQUIREMENTS.search(key) or key.startswith(".hatch.metadata.hooks.custom.")
            if is_relevant and os.path.isfile(folder / value):  # noqa: PTH113
                yield value


def _named_by_setup_cfg(folder: Path) -> Iterator[str]:
    """Yield the files that `install_requires` and the extras name with `file:`."""
    if "file:" in text_of(folder / "setup.cfg"):
        from lockgen.declared.files import ProjectFiles
        from lockgen.declared.setup_files import read_setup

        yield from (declared.text for declared in read_setup(ProjectFiles.in_folder(folder)).requirement_files)


def _named_by_script(folder: Path, script: str) -> Iterator[str]:
    """Yield the files that a build script may read requirements from, judging by the paths that its text mentions.

    A script often joins a path from parts, so each mention is also looked for in each folder that it mentions.
    """
    mentions = sorted(_paths_mentioned(text_of(folder / script)))
    names = [name for name in mentions if _may_hold_requirements(name)]
    # A file that does not exist yet counts too, since the script may read it once it does.
    yield from (name for name in names if name.endswith((".txt", ".in")))
    for subfolder in _folders_mentioned(folder, mentions):
        paths = [subfolder / name for name in names]
        if _ABOUT_REQUIREMENTS.search(subfolder.name):
            # The script may list this folder, or compute the names of the files in it.
            paths += [subfolder / path.name for path in (folder / subfolder).glob("[!.]*")]
        yield from (str(path) for path in paths if os.path.isfile(folder / path))  # noqa: PTH113


def _paths_mentioned(code: str) -> set[str]:
    """Return the strings in Python code that could be relative paths, and the files of the modules that it imports."""
    import ast

    from lockgen.code.scan import parse_python

    try:
        tree = parse_python(code.removeprefix("\ufeff"))
    except SyntaxError:
        return set()
    texts, modules = set(), []
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            # Of a pattern such as "requirements/*.txt" or "requirements/%s.txt", the folder is what can be found.
            texts.add(re.sub(r"/[^/*{%]*[*{%].*", "", node.value))
        elif isinstance(node, ast.Import):
            modules += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module:
            modules += [node.module, *(f"{node.module}.{alias.name}" for alias in node.names)]
    texts.update(module.replace(".", "/") + ".py" for module in modules)
    return {text for text in texts if re.fullmatch(r"[\w.][\w./ -]{0,200}", text)}


def _folders_mentioned(folder: Path, mentions: list[str]) -> list[PurePosixPath]:
    """Return the project's folder, and the folders that up to three of the mentions lead to when they are joined."""
    found = level = [PurePosixPath()]
    names = [name for name in mentions if name.strip("./")]
    for _ in range(3):
        deeper = []
        for parent in level:
            deeper += [parent / name for name in names if os.path.isdir(folder / parent / name)]  # noqa: PTH112
        found, level = [*found, *deeper], deeper
    return found


def _may_hold_requirements(name: str) -> bool:
    if _ABOUT_REQUIREMENTS.search(name):
        return True
    return name.endswith((".txt", ".in")) and not _PROSE.search(name)
