"""`shell`, `shell-hook` and expanded variables; and what `run` may trust and may remove."""

import fcntl
import os
import pty
import shlex
import shutil
import subprocess
import termios

import pytest
from support.installs import LOCKGEN, finish, install, lock, printed, python_says, start, succeed

from lockgen.prefix.activation import activated_environment
from lockgen.prefix.shells import shell_command

SHELLS = {name: shutil.which(name) for name in ("bash", "zsh", "fish")}
ODD = "a 'b' \"c\" $(touch ran) `touch ran` \\"
SHOW = "python -c \"import os, lib; print('<' + os.environ['DATA'] + '|' + os.environ['ODD'] + '>')\""


@pytest.fixture(params=SHELLS)
def shell(request, world):
    if not SHELLS[request.param]:
        pytest.skip(f"{request.param} is not installed")
    world.pypi("lib 1.0")
    env = f"DATA = {{ expand = '${{HOME}}/$$ x' }}\nODD = '''{ODD} '''"
    lock(world, f"[dependencies]\nlib = '*'\n[env]\n{env}")
    return SHELLS[request.param]


def test_the_hook_installs_and_activates(world, shell):
    hook = shlex.join([*LOCKGEN, "shell-hook", "--shell", shell.rpartition("/")[2]])
    script = f"{hook} | source; {SHOW}" if shell.endswith("fish") else f'eval "$({hook})"; {SHOW}'
    done = subprocess.run([shell, "-c", script], cwd=world.project, capture_output=True, text=True)
    assert done.stdout == f"<{os.environ['HOME']}/$ x|{ODD} >\n", done.stderr
    assert not (world.project / "ran").exists()


def test_a_shell_enters_after_the_users_own_start_up(world, shell, prefix, tmp_path):
    home = tmp_path / "home"
    (home / ".config/fish").mkdir(parents=True)
    for name in (".bashrc", ".zshrc", ".config/fish/config.fish"):
        (home / name).write_text("export PATH=/usr/bin:/bin:/my/tools\nexport DATA=theirs\n")
    ours, theirs = pty.openpty()
    terminal = {"stdin": theirs, "preexec_fn": lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0)}
    process = start(world.project, "shell", "--shell", shell, env={**os.environ, "TERM": "dumb"}, **terminal)
    os.write(ours, f"{SHOW} > said; printenv PATH > path; exit 7\n".encode())
    assert (done := finish(process)).returncode == 7, done.stderr
    os.close(ours), os.close(theirs)
    assert (world.project / "said").read_text() == f"<{home}/$ x|{ODD} >\n"
    assert (world.project / "path").read_text() == f"{prefix}/bin:/usr/bin:/bin:/my/tools\n"

    script = f"{SHOW}; printenv PATH; printenv BASH_ENV ZDOTDIR"
    piped = subprocess.run(
        [*LOCKGEN, "shell", "--shell", shell], cwd=world.project, input=script, capture_output=True, text=True
    )
    assert piped.stdout == f"<{home}/$ x|{ODD} >\n{prefix}/bin:/usr/bin:/bin:/my/tools\n", piped.stderr


@pytest.mark.skipif(not SHELLS["zsh"], reason="zsh is not installed")
def test_zsh_keeps_the_users_history_and_start_up_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("ZDOTDIR", raising=False)
    (tmp_path / "config").mkdir()
    (tmp_path / ".zshenv").write_text("ZDOTDIR=~/config\n")
    # macOS's /etc/zshrc has the first of these lines.
    (tmp_path / "config/.zshrc").write_text("HISTFILE=${ZDOTDIR:-$HOME}/.zsh_history\nSAVEHIST=9 HISTSIZE=9\n")
    command, variables = shell_command(SHELLS["zsh"], tmp_path / "env", os.environ, interactive=True)
    subprocess.run(command, env=variables, input=b"echo remember me\nexit\n", check=True, start_new_session=True)
    assert "echo remember me" in (tmp_path / "config/.zsh_history").read_text()
    assert not os.path.lexists(variables["ZDOTDIR"])


def test_dyld_variables_survive_a_bash_that_drops_them(tmp_path):
    scripts = tmp_path / "etc/conda/activate.d"
    scripts.mkdir(parents=True)
    (scripts / "a.sh").write_text('export DYLD_EXTENDED="new:$DYLD_EXTENDED" DYLD_NEW=1; unset DYLD_DROPPED\n')
    # This does to any bash what macOS does to /bin/bash.
    (tmp_path / "sip").write_text("unset ${!DYLD_*}\n")
    base = {"BASH_ENV": str(tmp_path / "sip"), "DYLD_KEPT": ODD, "DYLD_EXTENDED": "old", "DYLD_DROPPED": "x"}
    after = activated_environment(tmp_path, {}, base)
    assert {name: value for name, value in after.items() if "DYLD_" in name} == {
        "DYLD_KEPT": ODD,
        "DYLD_EXTENDED": "new:old",
        "DYLD_NEW": "1",
    }


def test_only_an_expanded_variable_is_filled_in(world):
    world.spec("[env]\nPATH = 'tools:$PATH'")
    assert 'PATH = { expand = "tools:$PATH" }' in world.solve().err
    lock(world, "[env]\nPATH = { expand = 'tools:$PATH' }")
    assert printed(world.project, "run", "printenv", "PATH").startswith(f"tools:{world.project}/.lockgen/envs/env/bin:")
    assert printed(world.project, "run", "printenv", "PYTHONNOUSERSITE") == "1"


def test_run_notices_each_file_that_it_was_installed_from(world, site):
    world.pypi("lib 1.0")
    world.pypi("lib 2.0")
    version = ("run", "python", "-c", "import lib; print(lib.__version__)")
    (world.project / "base.toml").write_text("[constraints]\nlib = '<2'\n")
    lock(world, "extends = 'base.toml'\n[dependencies]\nlib = '*'")
    assert printed(world.project, *version) == "1.0"
    (world.project / "base.toml").write_text("[constraints]\nlib = '>1'\n")
    assert "no longer satisfies" in finish(start(world.project, *version)).stderr
    world.solve()
    assert printed(world.project, *version) == "2.0"
    shutil.rmtree(site / "lib-2.0.dist-info")
    shutil.rmtree(site / "lib")
    assert printed(world.project, *version) == "2.0"


def test_run_spares_what_lockgen_did_not_install(world, prefix, site):
    world.pypi("lib 1.0")
    world.pypi("dropped 1.0")
    lock(world, "[dependencies]\ndropped = '*'")
    install(world)
    (site / "mine-1.0.dist-info").mkdir()
    (site / "mine-1.0.dist-info/METADATA").write_text("Name: mine\nVersion: 1.0\n")
    (site / "mine-1.0.dist-info/RECORD").write_text("mine.py,,\n")
    (site / "mine.py").write_text("")
    lock(world, "[dependencies]\nlib = '*'")
    succeed(world.project, "run", "python", "-c", "import mine, lib")
    assert "No module named 'dropped'" in python_says(prefix, "import dropped")


def test_other_groups_get_a_prefix_of_their_own(world, prefix):
    world.pypi("tester 1.0")
    lock(world, "[groups.test.dependencies]\ntester = '*'")
    where = ("printenv", "CONDA_PREFIX")
    assert printed(world.project, "run", *where) == str(prefix)
    assert printed(world.project, "run", "--group", "test", *where) == str(prefix)
    lean = printed(world.project, "run", "--no-groups", *where)
    assert lean != str(prefix) and python_says(prefix, "import tester; print(1)") == "1"
    assert "No module" in python_says(prefix.parent / lean, "import tester")
