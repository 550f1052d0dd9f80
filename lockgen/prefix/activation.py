"""Works out the variables of an activated prefix, and writes the scripts with which conda sets the spec's `[env]`."""

from __future__ import annotations

import json
import os
import shlex
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from lockgen.base.errors import CheckError, Problem
from lockgen.base.files import write_atomically
from lockgen.base.variables import VARIABLE_NAME, in_activation_order, render_value, with_variables

# Scripts run in the order of their names, and the spec must have the last word over the packages.
_OWN_SCRIPT = "zzz-lockgen"
_SAVED = "LOCKGEN_SAVED_"
# These would make the prefix's Python load another Python's files.
_DROPPED_VARIABLES = ("PYTHONHOME", "VIRTUAL_ENV")
# bash and Python set these for themselves, so their values after the scripts say nothing about the scripts.
_SHELL_VARIABLES = ("_", "SHLVL", "PWD", "OLDPWD", "LC_CTYPE", "__CF_USER_TEXT_ENCODING")
# macOS removes DYLD_* from what /bin/bash inherits, so those variables go in and come out under another name.
_CARRIED = "LOCKGEN_CARRIED_"
_SOURCE_AND_DUMP = """
lockgen_python=$1 lockgen_scripts=("${@:2}"); set --
for lockgen_name in ${!LOCKGEN_CARRIED_*}; do
    export "${lockgen_name#LOCKGEN_CARRIED_}=${!lockgen_name}"; unset "$lockgen_name"
done
for lockgen_script in "${lockgen_scripts[@]}"; do . "$lockgen_script" >&2; done
unset IFS
for lockgen_name in ${!DYLD_*}; do
    export "LOCKGEN_CARRIED_$lockgen_name=${!lockgen_name}"; unset "$lockgen_name"
done
exec "$lockgen_python" -I -S -c 'import json, os; print(json.dumps(dict(os.environ)))'
"""


def activated_environment(
    prefix: Path, env: Mapping[str, str], base: Mapping[str, str] | None = None, *, run_scripts: bool = True
) -> dict[str, str]:
    """Return all variables as `conda activate` would leave them, starting from `base` or from this process's.

    `env` has the target's own variables. With `run_scripts` false the packages' activation scripts are skipped, as
    they must be in a prefix for another platform.
    """
    variables = dict(os.environ if base is None else base)
    for name in _DROPPED_VARIABLES:
        variables.pop(name, None)
    variables.update(
        declared_variables(prefix),
        PATH=os.pathsep.join([str(prefix / "bin"), variables.get("PATH") or os.defpath]),
        CONDA_PREFIX=str(prefix),
        CONDA_DEFAULT_ENV=str(prefix),
    )
    scripts = [script for script in sorted(prefix.glob("etc/conda/activate.d/*.sh")) if script.stem != _OWN_SCRIPT]
    if scripts and run_scripts:
        variables = _variables_after(scripts, variables)
    return with_variables(variables, env)


def declared_variables(prefix: Path) -> dict[str, str]:
    """Read the variables that packages declare as data, and then those that `conda env config vars` has set."""
    found: dict[str, str] = {}
    for file in [*sorted(prefix.glob("etc/conda/env_vars.d/*.json")), *prefix.glob("conda-meta/state")]:
        try:
            content = json.loads(file.read_bytes())
            found.update(content.get("env_vars", {}) if file.name == "state" else content)
        except (ValueError, TypeError, AttributeError) as error:
            raise CheckError(f"{file} is not a JSON table of variables", hint="fix or delete it") from error
    return {name: str(value) for name, value in found.items() if value != "***unset***"}


def find_bash(script: Path, variables: Mapping[str, str]) -> str:
    """Return the path of the system's bash, or else of one on PATH. The error for having none names `script`."""
    import shutil

    bash = shutil.which("bash", path=os.pathsep.join([os.defpath, variables["PATH"]]))
    if bash is None:
        raise CheckError(f"{script} needs bash, which this system lacks", hint="install bash")
    return bash


def _variables_after(scripts: list[Path], variables: dict[str, str]) -> dict[str, str]:
    from lockgen.base.process import run_process

    bash = find_bash(scripts[0], variables)
    given = {_CARRIED + name if name.startswith("DYLD_") else name: value for name, value in variables.items()}
    command = [bash, "--noprofile", "--norc", "-c", _SOURCE_AND_DUMP, "bash", sys.executable]
    done = run_process([*command, *scripts], variables=given)
    if done.returncode or not done.stdout:
        printed = tuple(done.stderr.decode(errors="replace").splitlines()[-10:])
        raise CheckError([Problem(f"an activation script in {scripts[0].parent} ended its shell", printed)])
    dumped = json.loads(done.stdout)
    after = {name.removeprefix(_CARRIED): value for name, value in dumped.items() if name not in _SHELL_VARIABLES}
    after.update({name: variables[name] for name in _SHELL_VARIABLES if name in variables})
    return after


def _fish_quote(text: str) -> str:
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"


class Syntax(NamedTuple):
    """How one family of shells quotes text, with templates for what it does with variables."""

    quote: Callable[[str], str]
    reference: str
    export: str
    unset: str
    export_and_save: str
    restore_saved: str


# The keys are the suffixes of activation scripts.
_SYNTAXES = {
    "sh": Syntax(
        shlex.quote,
        reference='"${{{}-}}"',
        export="export {}={}\n",
        unset="unset {}\n",
        export_and_save='if [ -n "${{{name}+x}}" ]; then export {saved}="${name}"; fi\nexport {name}={value}\n',
        restore_saved=(
            'if [ -n "${{{saved}+x}}" ]; then export {name}="${saved}"; unset {saved}; else unset {name}; fi\n'
        ),
    ),
    "fish": Syntax(
        _fish_quote,
        reference='"${}"',
        export="set -gx {} {};\n",
        unset="set -e {};\n",
        export_and_save='if set -q {name}; set -gx {saved} "${name}"; end\nset -gx {name} {value}\n',
        restore_saved='if set -q {saved}; set -gx {name} "${saved}"; set -e {saved}; else; set -e {name}; end\n',
    ),
}


def syntax_of(shell: str) -> Syntax:
    """Return the syntax of the shell with this name. Any shell but fish is taken to be like sh."""
    return _SYNTAXES["fish" if shell == "fish" else "sh"]


def shell_code(shell: str, before: Mapping[str, str], after: Mapping[str, str]) -> str:
    """Return the commands that take a shell from one set of variables to the other."""
    syntax, code = syntax_of(shell), ""
    # bash passes its functions on under names that no variable can have.
    for name in filter(VARIABLE_NAME.fullmatch, sorted({*before, *after})):
        if name not in after:
            code += syntax.unset.format(name)
        elif after[name] != before.get(name):
            code += syntax.export.format(name, syntax.quote(after[name]))
    return code


def _activation_scripts(prefix: Path, env: Mapping[str, str]) -> dict[Path, bytes]:
    """Return each script by its path. conda's env_vars.d is not used, since conda runs its values as shell code."""
    scripts = {}
    for suffix, syntax in _SYNTAXES.items():
        activate = deactivate = ""
        for name in in_activation_order(env):
            value = render_value(env[name], syntax.quote, syntax.reference.format)
            activate += syntax.export_and_save.format(name=name, saved=_SAVED + name, value=value)
            deactivate += syntax.restore_saved.format(name=name, saved=_SAVED + name)
        scripts[prefix / f"etc/conda/activate.d/{_OWN_SCRIPT}.{suffix}"] = activate.encode()
        scripts[prefix / f"etc/conda/deactivate.d/{_OWN_SCRIPT}.{suffix}"] = deactivate.encode()
    return scripts


def has_scripts(prefix: Path, env: Mapping[str, str]) -> bool:
    """Tell whether the prefix has exactly the scripts that `write_scripts` would write."""
    scripts = _activation_scripts(prefix, env)
    return all((path.read_bytes() if path.exists() else b"") == text for path, text in scripts.items())


def write_scripts(prefix: Path, env: Mapping[str, str]) -> None:
    """Write the scripts with which activation sets exactly these variables, and deactivation restores them."""
    for path, text in _activation_scripts(prefix, env).items():
        if text:
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically({path: text}, durable=False)
        else:
            path.unlink(missing_ok=True)
