"""Prepares the command that starts the user's shell in an environment.

People's start-up files often activate conda's base, so the environment is entered again after those have run.
"""

from __future__ import annotations

import os
import re
import shlex
import tempfile
from collections.abc import Mapping
from pathlib import Path

from lockgen.prefix.activation import shell_code, syntax_of

_FISH_PROMPT = "functions -c fish_prompt lockgen_prompt; function fish_prompt; echo -n '{}'; lockgen_prompt; end"
# The shell takes this process's place, so it has to delete lockgen's start-up file itself.
_BASH_RC = """\
command rm -rf -- {folder}
{restore}
if [ -f ~/.bashrc ]; then . ~/.bashrc {redirect}; fi
{code}
"""
# zsh finds this file through ZDOTDIR. That is restored at once, so that the user's and the system's start-up files
# run as usual: macOS's /etc/zshrc keeps the history in ZDOTDIR. `sched` runs after them, before the first prompt.
_ZSHENV = """\
command rm -rf -- {folder}
{restore}
if [[ ${{HISTFILE:h}} == {folder} ]]; then HISTFILE=${{ZDOTDIR:-$HOME}}/${{HISTFILE:t}}; fi
lockgen_enter() {{
unfunction lockgen_enter
{code}
}}
if [[ -f ${{ZDOTDIR:-$HOME}}/.zshenv ]]; then . "${{ZDOTDIR:-$HOME}}/.zshenv"; fi
if [[ -o interactive ]]; then
    sched +0 lockgen_enter
else
    if [[ -f ${{ZDOTDIR:-$HOME}}/.zshrc ]]; then . "${{ZDOTDIR:-$HOME}}/.zshrc" {redirect}; fi
    lockgen_enter
fi
"""


def shell_command(
    program: str, prefix: Path, activated: Mapping[str, str], *, interactive: bool
) -> tuple[list[str], dict[str, str]]:
    """Return the command that starts the shell, and the variables to start it with.

    A shell that is not `interactive` reads its commands from a pipe or a file. It runs the same start-up files, but
    what they print goes to stderr.
    """
    shell, variables = Path(program).name, dict(activated)
    code = _entering_code(shell, activated)
    prompt = "({}) ".format(re.sub(r"[^\w.+-]", "_", prefix.name))
    if shell == "fish":
        return [program, "--init-command", code + _FISH_PROMPT.format(prompt)], variables
    if shell not in ("bash", "zsh"):
        return [program], variables
    folder = Path(tempfile.mkdtemp(prefix="lockgen-shell-"))
    start_up_file = folder / (".zshenv" if shell == "zsh" else "rc")
    command = [program, "-i"] if interactive else [program]
    if shell == "zsh":
        variables["ZDOTDIR"] = str(folder)
    elif interactive:
        command = [program, "--rcfile", str(start_up_file), "-i"]
    else:
        variables["BASH_ENV"] = re.sub(r"[$`\\]", r"\\\g<0>", str(start_up_file))  # bash expands this variable.
    # macOS removes DYLD_* from what its own shells inherit, so those variables are set again too.
    inherited = {name: value for name, value in variables.items() if not name.startswith("DYLD_")}
    text = (_ZSHENV if shell == "zsh" else _BASH_RC).format(
        folder=shlex.quote(str(folder)),
        restore=shell_code(shell, inherited, activated),
        redirect="" if interactive else ">&2",
        code=f'{code}PS1="{prompt}$PS1"' if interactive else code,
    )
    start_up_file.write_bytes(os.fsencode(text))
    return command, variables


def _entering_code(shell: str, activated: Mapping[str, str]) -> str:
    """Return the commands that enter the environment, and keep what start-up files have added to search paths."""
    syntax, after, code = syntax_of(shell), dict(activated), ""
    # conda's variables are set even if they are right already, since a start-up file may change them.
    before = {name: value for name, value in os.environ.items() if not name.startswith("CONDA_")}
    for name, value in activated.items():
        old = before.get(name)
        if name.endswith("PATH") and name.isidentifier() and old and old != value and f":{old}:" in f":{value}:":
            # Activation put folders around the old list, so the same go around the list that the shell has now.
            start = f":{value}:".rindex(f":{old}:")
            head, tail = value[:start], value[start + len(old) :]
            code += syntax.export.format(name, syntax.quote(head) + syntax.reference.format(name) + syntax.quote(tail))
            del before[name], after[name]
    return code + shell_code(shell, before, after)
