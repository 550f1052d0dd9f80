"""A lock is input from someone else; and when `solve` may leave one as it is."""

import json
import re
import shutil

import pytest
from support.installs import lock

SPEC = "[conda-dependencies]\nnative = '*'\n[dependencies]\nlib = '*'\n[env]\nMODE = 'a'\n"


@pytest.fixture(autouse=True)
def locked(world):
    world.conda("native 1.0")
    world.pypi("lib 1.0")
    lock(world, SPEC)
    shutil.copy(world.lock_path, world.project / "old.conda-lock.yml")


def edit(world, old, new):
    text = world.lock_path.read_text()
    assert re.search(old, text)
    world.lock_path.write_text(re.sub(old, new, text))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (r'("MODE": ?"a")', r'"LD_PRELOAD": "x.so", \1', "the variable LD_PRELOAD"),
        ("/channel/noarch/native", "/other/noarch/native", "not one of the spec's channels"),
    ],
)
def test_check_fails_on_what_was_slipped_in(world, old, new, message):
    edit(world, old, new)
    outcome = world.run("check")
    assert outcome.code == 1 and message in outcome.err
    assert world.solve().code == 0
    assert world.lock_path.read_text() == (world.project / "old.conda-lock.yml").read_text()


def test_diff_shows_variables_and_settings_apart_from_packages(world):
    lock(world, SPEC.replace("'a'", "'b'") + "[targets.linux-64]\nglibc = '2.34'")
    outcome = world.run("diff", "old.conda-lock.yml", "env.toml", "--json", "--exit-code")
    found = json.loads(outcome.out)
    assert (outcome.code, found["changes"]) == (0, [])
    rows = [(row["name"], row["old"], row["new"]) for row in (*found["variables"], *found["settings"])]
    assert rows == [("MODE", "a", "b"), ("glibc", "2.28", "2.34")]


def test_diff_covers_a_platform_that_lockgen_does_not_solve_for(world):
    text = re.sub(r"  custom_metadata:\n(    .*\n)+", "", world.lock_path.read_text()).replace(
        "linux-64", "linux-ppc64le"
    )
    (world.project / "old.conda-lock.yml").write_text(text)
    (world.project / "new.conda-lock.yml").write_text(text.replace("1.0", "2.0"))
    changes = json.loads(world.run("diff", "old.conda-lock.yml", "new.conda-lock.yml", "--json").out)["changes"]
    assert {(row["target"], row["name"]) for row in changes} >= {("linux-ppc64le", "lib"), ("linux-ppc64le", "native")}


def test_a_companion_never_takes_another_specs_lock(world):
    shutil.copy(world.spec_path, world.project / "env.gpu.toml")
    assert world.run("solve", "env.gpu.toml").code == 0
    theirs = (world.project / "env.gpu.conda-lock.yml").read_bytes()
    world.spec(f"{SPEC}[targets.linux-64]\n[targets.gpu]\nplatform = 'linux-64'")
    outcome = world.solve()
    assert outcome.code == 2 and "env.gpu.conda-lock.yml" in outcome.err
    assert (world.project / "env.gpu.conda-lock.yml").read_bytes() == theirs


def requests_of_a_solve(world, *flags):
    shutil.rmtree(world.root / "cache", ignore_errors=True)
    world.server.requests.clear()
    assert world.solve(*flags).code == 0
    return len(world.server.requests)


def test_a_lock_that_satisfies_its_spec_is_not_solved_again(world):
    assert requests_of_a_solve(world) == 0
    assert all(requests_of_a_solve(world, flag) for flag in ("--json", "--refresh", "--upgrade"))


def test_unless_it_was_made_under_other_rules(world):
    edit(world, r"(lockgen\.linux-64\.rules: ).*", r"\1other")
    assert world.run("check").code == 0 and requests_of_a_solve(world)
    assert world.lock_path.read_text() == (world.project / "old.conda-lock.yml").read_text()
