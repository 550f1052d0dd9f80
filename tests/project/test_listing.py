"""`list`, `tree` and `outdated`."""

import json

import pytest
from support.installs import lock


@pytest.fixture(autouse=True)
def locked(world):
    world.conda("native 1.0 h1_2", on="linux-64")
    world.pypi("app 1.0", requires="lib<2")
    world.pypi("lib 1.0")
    world.pypi("tester 1.0", requires="lib")
    lock(
        world, "[dependencies]\napp = '*'\n[conda-dependencies]\nnative = '*'\n[groups.test.dependencies]\ntester = '*'"
    )


def data(world, *arguments):
    outcome = world.run(*arguments, "--json")
    assert outcome.code == 0, outcome.err
    return json.loads(outcome.out)["targets"]["linux-64"]


def test_list_has_each_files_size_and_their_sum(world):
    listing = data(world, "list")
    rows = {row["name"]: row for row in listing["packages"]}
    size = next(world.served.rglob("native-*")).stat().st_size
    native = {"name": "native", "version": "1.0", "source": "conda", "build": "h1_2", "size": size, "groups": ["main"]}
    assert rows["native"] == native
    assert (rows["tester"]["build"], rows["tester"]["groups"]) == ("py3-none-any", ["test"])
    assert sum(row["size"] for row in rows.values()) in listing["download"].values()
    assert "to download" in world.run("list").out


def test_tree_goes_both_ways(world):
    assert world.run("tree", "app").out.splitlines()[1:] == ["  app 1.0 (wheel)", "    lib 1.0 (wheel) [lib<2]"]
    inverted = world.run("tree", "lib", "--invert").out.splitlines()
    assert [line.split()[0] for line in inverted[1:]] == ["lib", "app", "tester"]
    assert world.run("tree", "absent").code == 2


def test_outdated_tells_what_solves_from_what_exists(world):
    assert data(world, "outdated") == []
    before = world.lock_path.read_bytes()
    world.pypi("lib 1.5")
    world.pypi("lib 2.0")
    (row,) = data(world, "outdated")
    assert (row["name"], row["locked"], row["solves"], row["newest"]) == ("lib", "1.0", "1.5", "2.0")
    assert "app 1.0 needs lib <2" in row["held_by"] and world.lock_path.read_bytes() == before


def test_outdated_blames_the_spec_for_its_python(world):
    world.conda("python 3.12.1", on="linux-64")
    assert [row["held_by"] for row in data(world, "outdated")] == ["env.toml:1 asks for Python ==3.11.*"]
