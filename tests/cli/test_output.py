"""What people are told, and how often."""

import io
import sys

from lockgen.cli import output

HELD = "[dependencies]\nlib = '*'\napp = '*'\n[targets.linux-64]\n[targets.osx-arm64]"


def test_a_note_is_said_once(world):
    for label in ("lib 1.0", "lib 2.0", "tool 1.0"):
        world.pypi(label)
    world.pypi("app 1.0", requires="lib<2")
    world.spec(HELD)
    first = world.solve()
    assert first.err.count("lib is held") == 1 and "download" in first.out + first.err
    assert "lib is held" not in world.solve().err + world.run("add", "tool", "--group", "test").err
    assert "lib is held" in world.solve("-v").err
    world.lock_path.unlink()
    assert world.solve("-q").err == ""


def test_text_is_wrapped_for_a_terminal_but_not_a_command(monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal)
    for name, value in {"COLUMNS": "30", "NO_COLOR": "1", "TERM": "xterm"}.items():
        monkeypatch.setenv(name, value)
    output.remark("note", "the lock is stale, so you have to run `lockgen solve a/rather/long/path.toml` again")
    assert terminal.getvalue().splitlines() == [
        "note: the lock is stale, so",
        "  you have to run",
        "  `lockgen solve a/rather/long/path.toml`",
        "  again",
    ]
