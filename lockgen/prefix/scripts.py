"""Deals with the shell scripts in conda packages, so that the prefix's path is never run as code.

rattler pastes the path into scripts as it is, and into the command that starts a post-link script. So lockgen quotes
the path afterwards, and runs post-link scripts itself.
"""

from __future__ import annotations

import os
import re
import shlex
import tempfile
from pathlib import Path

from lockgen.base.errors import CheckError, Problem
from lockgen.base.process import run_process
from lockgen.base.secrets import variables_without_secrets
from lockgen.prefix.activation import activated_environment, find_bash

# A Python script starts like this if its interpreter's path has a space or is too long for the first line.
_PYTHON_LAUNCHER = re.compile(r"""\A(#!/bin/sh\n'''exec' )"([^"\n]*)\"""")
_SHELL_SHEBANG = re.compile(r"#![^\n]*[/ ](ba|da|k|z)?sh\b")
# A NUL stands for the path while a script is scanned, so that the path's own characters are not read as syntax.
_PATH = "\0"
# This finds the path in a bare word, and the strings, comments and here-documents in which it is read differently.
_SHELL_PARTS = r"""
    \0 | (?P<literal>
        \\. | '[^']*' | (?<![^\s;])\#[^\n]*
        | <<-?[ ]*['"\\](?P<quoted_end>\w+).*?\n\t*(?P=quoted_end)\n
    ) | (?P<expanding>
        "(?: \\. | \$\([^()]*\) | [^"\\] )*+"
        | (?<!<)<<-?[ ]*(?P<end>\w+).*?\n\t*(?P=end)\n
    )
"""


def needs_quoting(prefix: Path) -> bool:
    """Tell whether a shell would read the path as anything but one plain word."""
    return re.search(r"[ $`;&|<>()*?\[]", str(prefix)) is not None


def quote_prefix_in(name: str, script: bytes, prefix: Path) -> bytes:
    """Return a text file with the prefix's path quoted wherever a shell will read it. Other files are unchanged."""
    text, path = os.fsdecode(script), str(prefix)
    if _PYTHON_LAUNCHER.match(text):
        return os.fsencode(_PYTHON_LAUNCHER.sub(lambda found: found[1] + shlex.quote(found[2]), text))
    if _PATH in text or not (name.endswith(".sh") or _SHELL_SHEBANG.match(text)):
        return script

    def quoted(part: re.Match[str]) -> str:
        if part["literal"]:
            return part[0].replace(_PATH, path)
        if part["expanding"]:
            return part[0].replace(_PATH, re.sub(r"[$`]", r"\\\g<0>", path))
        return shlex.quote(path)

    return os.fsencode(re.sub(_SHELL_PARTS, quoted, text.replace(path, _PATH), flags=re.VERBOSE | re.DOTALL))


def post_link_script(name: str) -> str:
    """Return the path in a prefix at which a conda package may have a script to run once it is linked."""
    return f"bin/.{name}-post-link.sh"


def run_post_link_script(prefix: Path, name: str, version: str, build_number: int) -> None:
    """Run a package's post-link script in the activated prefix, with the variables that conda gives it."""
    script = prefix / post_link_script(name)
    variables = activated_environment(prefix, {}, variables_without_secrets())
    variables.update(PREFIX=str(prefix), PKG_NAME=name, PKG_VERSION=version, PKG_BUILDNUM=str(build_number))
    # Output goes to a file, since a pipe would keep lockgen waiting for any process that the script leaves running.
    with tempfile.TemporaryFile() as log:
        done = run_process([find_bash(script, variables), script], folder=prefix, variables=variables, log=log)
        log.seek(0)
        printed = tuple(log.read().decode(errors="replace").splitlines()[-10:])
    # Scripts leave text for conda to show in this file, which no package lists.
    (prefix / ".messages.txt").unlink(missing_ok=True)
    if done.returncode:
        raise CheckError([Problem(f"the post-link script of {name} failed: {post_link_script(name)}", printed)])
