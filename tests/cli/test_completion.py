import argparse
import os
import pkgutil
import shutil
import subprocess

import pytest

from lockgen.cli import commands
from lockgen.cli.commands.completion import script_for

BASH = """
source ./script
read -ra COMP_WORDS <<< "$LINE"
[[ $LINE == *" " ]] && COMP_WORDS+=("")
COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
read -ra registered <<< "$(complete -p lockgen)"
"${registered[-2]}"
printf '%s\\n' "${COMPREPLY[@]}"
"""
# zsh completes only on a terminal, so the line is typed into one, and what gets added is printed.
ZSH = r"""
zmodload zsh/zpty
zpty shell zsh -f -i
cat > setup <<'END'
autoload -U compinit; compinit -u -D; source ./script
compadd() {
    if (( ${@[(I)-[OAD]]} == 0 )); then local -a found; builtin compadd -O found "$@"; print -l -- $found >> matches; fi
    builtin compadd "$@"
}
finish() { zle complete-word; BUFFER=exit; zle accept-line }
zle -N finish; bindkey '^I' finish; unsetopt autolist; print ready-$((1 + 1))
END
zpty -w shell 'source ./setup'
zpty -r shell seen '*ready-2*'
zpty -n -w shell "$LINE"$'\t'
while zpty -r shell seen; do :; done
cat matches
"""
FISH = 'source ./script; complete -C "$LINE"'


@pytest.fixture(params=["bash", "zsh", "fish"])
def shell(request):
    if not shutil.which(request.param):
        pytest.skip(f"{request.param} is not installed")
    return request.param


def completions(shell, script, line, folder):
    (folder / "script").write_text(script)
    (folder / "env.toml").touch()
    options = {"bash": ["-c", BASH], "zsh": ["-f", "-c", ZSH], "fish": ["--no-config", "-c", FISH]}[shell]
    variables = {"PATH": os.environ["PATH"], "HOME": str(folder), "TERM": "dumb", "LINE": line}
    done = subprocess.run([shell, *options], cwd=folder, env=variables, capture_output=True, text=True, timeout=60)
    assert done.stderr == ""
    return {row.split("\t")[0].rstrip("=") for row in done.stdout.splitlines() if row}


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("lockgen ", {module.name.rstrip("_").replace("_", "-") for module in pkgutil.iter_modules(commands.__path__)}),
        ("lockgen solve env.toml --up", {"--upgrade", "--upgrade-package"}),
        ("lockgen add en", {"env.toml"}),
        ("lockgen init --platform osx", {"osx-64", "osx-arm64"}),
        ("lockgen completion ", {"bash", "zsh", "fish"}),
    ],
)
def test_the_real_shell_completes(bare_world, shell, line, expected):
    script = bare_world.run("completion", shell).out
    found = completions(shell, script, line, bare_world.project)
    typed = line.rpartition(" ")[2]
    # fish also offers what merely contains the typed letters.
    assert {word for word in found if word.startswith(typed)} == expected


def test_nested_commands_and_awkward_help_stay_text(shell, tmp_path):
    awkward = "it's [odd]: `touch ran` $(touch ran) \\ 100%%"
    parser = argparse.ArgumentParser(prog="lockgen")
    inner = parser.add_subparsers().add_parser("outer", help="a").add_subparsers().add_parser("inner", help=awkward)
    inner.add_argument("--colour", choices=["red"], help=awkward)
    script = script_for(parser, shell)
    assert completions(shell, script, "lockgen outer in", tmp_path) == {"inner"}
    assert "red" in completions(shell, script, "lockgen outer inner --colour ", tmp_path)
    assert not (tmp_path / "ran").exists()
