"""Starting an interactive shell in an environment.

People's start-up files often activate conda's base, so the environment has to be entered after those have run.
"""

from __future__ import annotations

import os
import re
import shlex
import tempfile
from collections.abc import Mapping
from pathlib import Path

from lockgen.prefix.activation import shell_code

_FISH_PROMPT = "functions -c fish_prompt lockgen_prompt; function fish_prompt; echo -n '{}'; lockgen_prompt; end"


def interactive_shell(program: str, prefix: Path, after: Mapping[str, str]) -> tuple[list[str], dict[str, str]]:
    """The command that starts the shell, and the variables to start it with."""
    shell, variables = Path(program).name, dict(after)
    # Even those that are right already, since a start-up file may change them.
    before = {name: value for name, value in os.environ.items() if not name.startswith(("PATH", "CONDA_"))}
    code, prompt = shell_code(shell, before, after), "({}) ".format(re.sub(r"[^\w.+-]", "_", prefix.name))
    if shell == "fish":
        return [program, "--init-command", code + _FISH_PROMPT.format(prompt)], variables
    if shell not in ("bash", "zsh"):
        return [program], variables
    folder = Path(tempfile.mkdtemp(prefix="lockgen-shell-"))
    # The shell takes this process's place, so it has to delete the files itself.
    tidy, code = f"command rm -rf -- {shlex.quote(str(folder))}\n", f'{code}PS1="{prompt}$PS1"\n'
    if shell == "bash":
        (folder / "rc").write_bytes(os.fsencode(f"{tidy}[ -f ~/.bashrc ] && . ~/.bashrc\n{code}"))
        return [program, "--rcfile", str(folder / "rc"), "-i"], variables
    theirs = "".join(f'[ -f "$ZDOTDIR/{name}" ] && . "$ZDOTDIR/{name}"\n' for name in (".zshenv", ".zshrc"))
    home = shlex.quote(os.environ.get("ZDOTDIR") or str(Path.home()))
    (folder / ".zshrc").write_bytes(os.fsencode(f"{tidy}ZDOTDIR={home}\n{theirs}{code}"))
    return [program, "-i"], {**variables, "ZDOTDIR": str(folder)}
