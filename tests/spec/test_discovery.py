"""Which spec a command takes when it is given none."""

from pathlib import Path

import pytest

from lockgen.base.errors import InputError
from lockgen.spec.discovery import find_spec

SPEC = 'python = "3.11"\n'


@pytest.fixture
def found(tmp_path, monkeypatch):
    def find(files, start="repo"):
        for name, text in {"repo/.git/HEAD": "", f"{start}/.keep": "", **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        monkeypatch.chdir(tmp_path / start)
        return find_spec()

    return find


def test_the_nearest_spec_above_and_no_other_tools_file(found):
    poetry = '[tool.poetry.dependencies]\npython = "^3.11"\n'
    assert found({"repo/a.toml": SPEC, "repo/src/pyproject.toml": poetry}, "repo/src/deep") == Path("../../a.toml")


def test_a_base_is_not_a_choice(found):
    assert found({"repo/base.toml": SPEC, "repo/train.toml": 'extends = "base.toml"\n'}) == Path("train.toml")


def test_among_several(found, monkeypatch):
    with pytest.raises(InputError) as raised:
        found({"repo/a.toml": SPEC, "repo/b.toml": SPEC})
    assert raised.value.problems[0].details == ("a.toml", "b.toml")
    assert found({"repo/environment.toml": SPEC}) == Path("environment.toml")
    monkeypatch.setenv("LOCKGEN_SPEC", "b.toml")
    assert found({}) == Path("b.toml")
    monkeypatch.setenv("LOCKGEN_SPEC", "c.toml")
    with pytest.raises(InputError, match="does not exist"):
        found({})


def test_the_search_ends_at_the_repositorys_root(found):
    with pytest.raises(InputError, match="there is no spec"):
        found({"outside.toml": SPEC})


def test_every_command_finds_it(world):
    world.pypi("lib 1.0")
    world.spec("")
    for words in ("add lib", "solve", "check", "why lib", "list", "tree lib", "outdated", "remove lib"):
        assert (outcome := world.run(*words.split())).code == 0, outcome.err


@pytest.mark.parametrize("name", ["pyproject.toml", "environment.yml", "requirements.txt"])
def test_another_tools_file_is_sent_to_import(world, name):
    (world.project / name).write_text("[project]\n")
    outcome = world.run("solve", name)
    assert outcome.code == 2 and f"lockgen import {name}" in outcome.err


def test_a_spec_that_extends_environment_toml_does_not_take_over(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "environment.toml").write_text('python = "3.11"')
    (tmp_path / "newer.toml").write_text('extends = "environment.toml"')
    assert find_spec().name == "environment.toml"
    monkeypatch.setenv("LOCKGEN_SPEC", "newer.toml")
    assert find_spec().name == "newer.toml"
