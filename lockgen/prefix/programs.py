"""This module tells whether a command would run on a Python from outside the environment.

Such a Python does not see the locked packages. The module imports little, because every `run` loads it.
"""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

_PYTHON_NAME = re.compile(r"(python|pypy)w?[0-9.]*[td]?", re.IGNORECASE)
# pip and uv start a script with a line of shell code if the path of its Python is long or has a space.
_SHELL_LAUNCHER = re.compile(r"""^'''exec' +("[^"\n]+"|'[^'\n]+'|\S+)""", re.MULTILINE)
# pyenv puts a shell script of this kind on the PATH for each program of each Python that it manages.
_PYENV_SHIM = re.compile(r"""^exec "?(\S*pyenv)"? exec """, re.MULTILINE)


class OutsidePython(NamedTuple):
    """This describes a command that would run on a Python from outside the environment."""

    # The file that the command's first word leads to, and the Python that would run it. They may be the same.
    program: Path
    interpreter: Path
    # A Python was asked for by its bare name, and the PATH led outside only because the environment has none so named.
    is_fallback: bool

    def __str__(self) -> str:
        if self.program == self.interpreter:
            return f"{self.program} is a Python from outside the environment, so it does not see the locked packages"
        return (
            f"{self.program} runs on {self.interpreter}, which is outside the environment, "
            "so it does not see the locked packages"
        )


def find_program(word: str, variables: Mapping[str, str], folder: Path = Path()) -> Path | None:
    """Return the executable file that a command's first word names, for a process with these variables in `folder`."""
    if os.sep in word:
        found = shutil.which(folder.absolute() / word) if "\0" not in word else None
    else:
        search_path = (str(folder.absolute() / entry) for entry in os.get_exec_path(variables))
        found = shutil.which(word, path=os.pathsep.join(search_path)) if word and "\0" not in word else None
    return Path(found) if found else None


def outside_python(
    word: str, prefix: Path, variables: Mapping[str, str], folder: Path = Path()
) -> OutsidePython | None:
    """Return the details if a command that starts with `word` would run on a Python from outside `prefix`.

    Return None if it would run on the environment's Python, is no Python program, or does not exist.
    """
    program = find_program(word, variables, folder)
    if program is None:
        return None
    python_word = word if _PYTHON_NAME.fullmatch(program.name) else _python_of_script(program)
    interpreter = find_program(python_word, variables, folder) if python_word else None
    # The file itself is not resolved, because a virtual environment's Python is a link to the one that it was made of.
    if not python_word or interpreter is None or interpreter.parent.resolve().is_relative_to(prefix.resolve()):
        return None
    is_fallback = os.sep not in python_word and not os.access(prefix / "bin" / python_word, os.X_OK)
    return OutsidePython(program, interpreter, is_fallback)


def _python_of_script(program: Path) -> str | None:
    """Return the name or path of the Python that a script asks for, or None if it is no Python script."""
    try:
        with program.open("rb") as file:
            start = os.fsdecode(file.read(2048))
    except OSError:
        return None
    if not start.startswith("#!"):
        return None
    shim = _PYENV_SHIM.search(start)
    if shim:
        return shim[1]
    launcher = _SHELL_LAUNCHER.search(start)
    if launcher:
        words = [launcher[1].strip("\"'")]
    else:
        words = start[2:].partition("\n")[0].split()
        if words and Path(words[0]).name == "env":
            words = [word for word in words[1:] if not word.startswith("-") and "=" not in word]
    return words[0] if words and _PYTHON_NAME.fullmatch(Path(words[0]).name) else None
