"""Activating a prefix: the scripts that set `[env]`, and the variables that an activated shell has."""

from __future__ import annotations

import json
import os
import shlex
import sys
from collections.abc import Callable, Mapping
from pathlib import Path

from lockgen.base.errors import CheckError, Problem
from lockgen.base.files import write_atomically
from lockgen.base.variables import VARIABLE_NAME, in_activation_order, render_value, with_variables

# Scripts run in the order of their names, and the spec must have the last word over the packages.
_SCRIPT = "zzz-lockgen"
_SAVED = "LOCKGEN_SAVED_"
# They would make the prefix's Python load another Python's files.
_FOREIGN = ("PYTHONHOME", "VIRTUAL_ENV")
_SHELL_OWN = ("_", "SHLVL", "PWD", "OLDPWD", "LC_CTYPE", "__CF_USER_TEXT_ENCODING")
_SOURCE_AND_DUMP = """
lockgen_python=$1 lockgen_scripts=("${@:2}"); set --
for lockgen_script in "${lockgen_scripts[@]}"; do . "$lockgen_script" >&2; done
exec "$lockgen_python" -I -S -c 'import json, os; print(json.dumps(dict(os.environ)))'
"""


def activated_environment(
    prefix: Path, env: Mapping[str, str], base: Mapping[str, str] | None = None, *, run_scripts: bool = True
) -> dict[str, str]:
    """All variables after `conda activate`, starting from `base` or this process's. `env` is the target's.

    With `run_scripts` false the packages' activation scripts are skipped, as they must be in a foreign prefix.
    """
    variables = {name: value for name, value in (os.environ if base is None else base).items() if name not in _FOREIGN}
    variables.update(
        PATH=os.pathsep.join([str(prefix / "bin"), variables.get("PATH") or os.defpath]),
        CONDA_PREFIX=str(prefix),
        CONDA_DEFAULT_ENV=str(prefix),
        **_declared(prefix),
    )
    scripts = [script for script in sorted(prefix.glob("etc/conda/activate.d/*.sh")) if script.stem != _SCRIPT]
    if scripts and run_scripts:
        variables = _after_scripts(scripts, variables)
    return with_variables(variables, env)


def _declared(prefix: Path) -> dict[str, str]:
    """What packages declare as data, then what `conda env config vars` has set."""
    found: dict[str, str] = {}
    for file in [*sorted(prefix.glob("etc/conda/env_vars.d/*.json")), *prefix.glob("conda-meta/state")]:
        try:
            content = json.loads(file.read_bytes())
            found.update(content.get("env_vars", {}) if file.name == "state" else content)
        except (ValueError, TypeError, AttributeError) as error:
            raise CheckError(f"{file} is not a JSON table of variables", hint="mend or delete it") from error
    own = ("PATH", "CONDA_PREFIX", "CONDA_DEFAULT_ENV")
    return {name: str(value) for name, value in found.items() if value != "***unset***" and name not in own}


def _after_scripts(scripts: list[Path], variables: dict[str, str]) -> dict[str, str]:
    import shutil

    from lockgen.base.process import run_process

    bash = shutil.which("bash", path=os.pathsep.join([os.defpath, variables["PATH"]]))
    if bash is None:
        raise CheckError(f"{scripts[0]} needs bash, which this system lacks", hint="install bash")
    done = run_process(
        [bash, "--noprofile", "--norc", "-c", _SOURCE_AND_DUMP, "bash", sys.executable, *scripts], variables=variables
    )
    if done.returncode or not done.stdout:
        said = tuple(done.stderr.decode(errors="replace").splitlines()[-10:])
        raise CheckError([Problem(f"an activation script in {scripts[0].parent} ended its shell", said)])
    after = {name: value for name, value in json.loads(done.stdout).items() if name not in _SHELL_OWN}
    return {**after, **{name: variables[name] for name in _SHELL_OWN if name in variables}}


def _fish_quote(text: str) -> str:
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"


# By suffix: how to quote, how to name a variable, how to set one and keep its old value, and how to bring that back.
# Scripts rather than conda's env_vars.d, whose values conda and mamba put into shell code as they are.
_SHELLS: dict[str, tuple[Callable[[str], str], str, str, str]] = {
    "sh": (
        shlex.quote,
        '"${{{}-}}"',
        'if [ -n "${{{name}+x}}" ]; then export {saved}="${name}"; fi\nexport {name}={value}\n',
        'if [ -n "${{{saved}+x}}" ]; then export {name}="${saved}"; unset {saved}; else unset {name}; fi\n',
    ),
    "fish": (
        _fish_quote,
        '"${}"',
        'if set -q {name}; set -gx {saved} "${name}"; end\nset -gx {name} {value}\n',
        'if set -q {saved}; set -gx {name} "${saved}"; set -e {saved}; else; set -e {name}; end\n',
    ),
}


def _scripts(prefix: Path, env: Mapping[str, str]) -> dict[Path, bytes]:
    scripts = {}
    for suffix, (quote, reference, *templates) in _SHELLS.items():
        for folder, template in zip(("activate.d", "deactivate.d"), templates, strict=True):
            values = ((name, render_value(env[name], quote, reference.format)) for name in in_activation_order(env))
            lines = (template.format(name=name, saved=_SAVED + name, value=value) for name, value in values)
            scripts[prefix / "etc/conda" / folder / f"{_SCRIPT}.{suffix}"] = "".join(lines).encode()
    return scripts


def shell_code(shell: str, before: Mapping[str, str], after: Mapping[str, str]) -> str:
    """What takes a shell from one set of variables to the other. Any shell but fish is taken to be like sh."""
    quote, to_set, to_unset = (
        (_fish_quote, "set -gx {} {};", "set -e {};") if shell == "fish" else (shlex.quote, "export {}={}", "unset {}")
    )
    # bash passes its functions on under names that are not variables'.
    names = filter(VARIABLE_NAME.fullmatch, sorted({*before, *after}))
    changed = (name for name in names if before.get(name) != after.get(name))
    return "".join(
        (to_set.format(name, quote(after[name])) if name in after else to_unset.format(name)) + "\n" for name in changed
    )


def has_scripts(prefix: Path, env: Mapping[str, str]) -> bool:
    return all((path.read_bytes() if path.exists() else b"") == text for path, text in _scripts(prefix, env).items())


def write_scripts(prefix: Path, env: Mapping[str, str]) -> None:
    """Make activation set exactly these variables, and deactivation restore them."""
    for path, text in _scripts(prefix, env).items():
        if text:
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically({path: text}, durable=False)
        else:
            path.unlink(missing_ok=True)
