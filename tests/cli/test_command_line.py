import ast
import asyncio
import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest

import lockgen

ROOT = Path(__file__).parents[2]


def on_a_terminal(world, **variables):
    reader, writer = pty.openpty()
    environment = {**os.environ, "TERM": "xterm", "NO_COLOR": "", **variables}
    command = [sys.executable, "-m", "lockgen", "solve", "env.toml"]
    with subprocess.Popen(command, cwd=world.project, env=environment, stdout=writer, stderr=writer):
        os.close(writer)
        shown = b""
        with pytest.raises((OSError, EOFError)):
            while chunk := os.read(reader, 4096):
                shown += chunk
            raise EOFError
    os.close(reader)
    return shown


def test_colour_is_for_terminals_that_want_it(world):
    world.spec("[dependencies]\nabsent = '*'")
    assert b"\x1b[1;31merror:" in on_a_terminal(world)
    assert b"\nerror: absent" in on_a_terminal(world, NO_COLOR="1").replace(b"\x1b[2K", b"\n")
    assert "\x1b" not in world.solve().err


def test_the_table_is_on_stdout_and_all_else_on_stderr(world):
    world.conda("tool 1.0")
    world.pypi("app 1.0", yanked="\x1b[2Jgone")
    world.spec("[dependencies]\napp = '==1.0'\n[targets.osx-arm64]\n[targets.linux-64.conda-dependencies]\ntool = '*'")
    outcome = world.solve()
    assert outcome.out == (
        "package  linux-64      osx-arm64\n"
        "python   3.11.9 conda  3.11.9 conda\n"
        "app      1.0 wheel     1.0 wheel\n"
        "tool     1.0 conda     -\n"
        "(all)    4 packages    3 packages\n"
    )
    assert outcome.err.splitlines()[-2:] == [
        "warning: app 1.0 was yanked from its index: \\x1b[2Jgone",
        "wrote: env.conda-lock.yml",
    ]


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        (["solve", "missing.toml"], "missing.toml: cannot be read"),
        (["solve", "."], "cannot be read: Is a directory"),
        (["solve", "env.conda-lock.yml"], "is a lock, not a spec"),
        (["slove"], "invalid choice"),
        ([], "required"),
    ],
)
def test_bad_arguments_exit_2(world, arguments, text):
    outcome = world.run(*arguments)
    assert (outcome.code, text in outcome.err) == (2, True)


def test_the_api_solves_inside_a_running_event_loop_and_writes_nothing(world):
    world.pypi("app 1.0")
    world.spec("[dependencies]\napp = '*'")

    async def notebook_cell():
        return lockgen.solve(lockgen.load_spec(world.spec_path))

    assert asyncio.run(notebook_cell()).lock.target("linux-64").provider("app").version == "1.0"
    assert not world.lock_path.exists()
    assert all(getattr(lockgen, name) for name in lockgen.__all__)


def test_the_bootstrap_parses_on_old_pythons_and_says_how_to_get_a_new_one(tmp_path):
    script = (ROOT / "bootstrap.py").read_text()
    ast.parse(script, feature_version=(3, 6))
    # No Python is as new as this copy demands.
    (tmp_path / "bootstrap.py").write_text(script.replace("(3, 11)", "(9, 0)"))
    (tmp_path / "pyproject.toml").touch()
    variables = {"PATH": str(tmp_path), "HOME": str(tmp_path)}
    done = subprocess.run([sys.executable, tmp_path / "bootstrap.py"], env=variables, capture_output=True, text=True)
    assert (done.returncode, "install Miniforge" in done.stderr) == (3, True)


def test_a_solve_that_runs_out_of_time_says_so(world, monkeypatch):
    monkeypatch.setenv("LOCKGEN_SOLVE_SECONDS", "0")
    world.spec("")
    outcome = world.solve()
    assert (outcome.code, "raise LOCKGEN_SOLVE_SECONDS" in outcome.err, world.lock_path.exists()) == (3, True, False)


def test_a_failure_at_the_end_of_a_very_long_chain_is_still_short(world, monkeypatch):
    monkeypatch.setenv("LOCKGEN_HINT_SECONDS", "0")
    for at in range(150):
        world.pypi(f"link{at} 1.0", requires=f"link{at + 1}")
    world.spec("[dependencies]\nlink0 = '*'")
    outcome = world.solve()
    assert outcome.code == 1 and len(outcome.err.partition("error:")[2].splitlines()) <= 15
    assert "no index or channel has link150" in outcome.err


@pytest.mark.parametrize(("word", "own"), [("lock", "solve`"), ("sync", "install`"), ("update", "solve --upgrade`")])
def test_another_tools_command_points_to_ours(bare_world, word, own):
    outcome = bare_world.run(word, "--all")
    assert outcome.code == 2 and f"hint: `lockgen {own}" in outcome.err
