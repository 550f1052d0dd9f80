"""The user's settings file, and the hint that leads to it."""

import socket

import pytest

from lockgen.base.errors import InputError
from lockgen.base.settings import retries
from lockgen.net.cache import cache_dir


@pytest.fixture
def settings(tmp_path, monkeypatch):
    monkeypatch.setenv("LOCKGEN_CONFIG", str(tmp_path / "config.toml"))
    return tmp_path / "config.toml"


def test_a_variable_wins_over_the_file(settings, monkeypatch):
    settings.write_text('http-retries = 9\ncache-dir = "kept"\n', encoding="utf-8-sig")
    monkeypatch.delenv("LOCKGEN_CACHE_DIR")
    assert (retries(), cache_dir()) == (9, settings.parent / "kept")
    monkeypatch.setenv("LOCKGEN_HTTP_RETRIES", "1")
    assert retries() == 1


@pytest.mark.parametrize("line", ['http-retries = "9"', "http-retrys = 9", "mirrors = { a = 'b' }", "http-timeout = 0"])
def test_a_mistake_has_its_line(settings, line):
    settings.write_text(f"# mine\n{line}\n")
    with pytest.raises(InputError, match=r"config\.toml:2"):
        retries()


def test_the_line_that_an_error_shows_fixes_it(world, settings, tmp_path, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        public = f"http://127.0.0.1:{closed.getsockname()[1]}/simple"
        monkeypatch.setattr("lockgen.sources.mirrors.default_index", lambda: public)
        (tmp_path / "pip.conf").write_text(f"[global]\nindex-url = {world.server.url}/index/simple\n")
        monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
        settings.write_text("http-retries = 0\n")
        world.pypi("lib 1.0")
        world.spec(f'indexes = ["{public}"]\n[pypi-dependencies]\nlib = "*"')
        outcome = world.solve()
        hint = next(line for line in outcome.err.splitlines() if f"{tmp_path}/pip.conf names a mirror" in line)
        assert outcome.code == 3
        line = hint.partition(f"{settings}: ")[2]
        settings.write_text(f"http-retries = 0\n[mirrors]\n{line}\n{line.replace('/simple', '/files')}\n")
        assert world.solve().code == 0
    assert world.locked() == ["lib 1.0 wheel"] and f"{world.server.url}/index" not in world.lock_path.read_text()
