"""Specs that share a base."""

import pytest

import lockgen


@pytest.fixture
def family(world):
    for label in ("lib 1.0", "lib 2.0", "lib 3.0", "tool 1.0", "docs 1.0"):
        world.pypi(label)
    world.spec("name = 'base'\n[dependencies]\nlib = '<3'\n[env]\nMODE = 'base'\nKEPT = 'yes'")
    (world.project / "shared").mkdir()
    world.spec_path.rename(world.project / "shared/base.toml")
    world.spec_path.write_text("extends = 'shared/base.toml'\n[dependencies]\nlib = '>=2'\n[env]\nMODE = 'own'\n")
    return world.project / "shared/base.toml"


def test_entries_add_up_and_other_keys_are_replaced(world, family):
    assert world.solve().code == 0
    lock = lockgen.read_lock(world.lock_path)
    assert world.locked() == ["lib 2.0 wheel"]
    assert (lock.name, lock.targets[0].env) == ("env", {"KEPT": "yes", "MODE": "own"})


def test_check_notices_a_change_in_the_base(world, family):
    world.solve()
    family.write_text(family.read_text().replace("lib = '<3'", "lib = '<3'\ntool = '*'"))
    outcome = world.run("check", "env.toml")
    assert outcome.code == 1 and "shared/base.toml:7 needs tool" in outcome.err


def test_a_path_is_relative_to_the_file_that_has_it(world, family):
    world.pypi("local 1.0", folder="shared")
    family.write_text(f"find-links = ['.']\n{family.read_text()}".replace("lib =", "local = '*'\nlib ="))
    assert world.solve().code == 0
    assert "local 1.0 wheel" in world.locked()


def test_edits_go_only_to_the_file_that_was_given(world, family):
    before = family.read_bytes()
    assert world.run("add", "env.toml", "docs").code == 0
    assert world.run("remove", "env.toml", "lib").code == 0
    again = world.run("remove", "env.toml", "lib")
    assert again.code == 2 and "shared/base.toml" in again.err
    assert family.read_bytes() == before and world.locked() == ["docs 1.0 wheel", "lib 2.0 wheel"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("align = 'yes'", "shared/base.toml:1: align"),
        ("extends = '../env.toml'", "go in a circle"),
        ("extends = 'absent.toml'", 'shared/base.toml:1: extends: "absent.toml" is not a file'),
        ("align = ", "shared/base.toml:1"),
    ],
)
def test_a_mistake_is_reported_where_it_is(world, family, line, message):
    family.write_text(f"{line}\n{family.read_text()}")
    outcome = world.solve()
    assert outcome.code == 2 and message in outcome.err


def test_a_base_that_many_specs_share_counts_once(tmp_path):
    for side in "lr":
        (tmp_path / f"{side}0.toml").write_text(f'python = "3.11"\ndependencies.{side} = "*"')
        for level in range(1, 30):
            (tmp_path / f"{side}{level}.toml").write_text(f'extends = ["l{level - 1}.toml", "r{level - 1}.toml"]')
    assert [entry.name for entry in lockgen.load_spec(tmp_path / "l29.toml").targets[0].entries] == ["l", "r"]
