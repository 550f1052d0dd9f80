"""What a lock records besides its packages: the date that an age stood for, and what a proof covers."""

import datetime
import re
from dataclasses import replace

import pytest
from support.installs import lock

import lockgen
from lockgen.project.records import record_proof

CHECKED = '[dependencies]\nlib = "*"\n[env]\nMODE = "a"\n[verify]\nmine = { python = "assert 1" }\n'
LEARNT = """# Written by lockgen solve --prove.
[[rule]]
id = "learnt-lib"
constrain = "lib<2.0"
reason = "AttributeError: no tree_map"
basis = "passed with lib 1.0 and failed with 2.0"
learnt = { check = "verify.mine", platform = "linux-64", at = "train.py:12" }
"""


def days_ago(days):
    return datetime.datetime.now(datetime.UTC) - datetime.timedelta(days=days)


def target(world):
    return lockgen.read_lock(world.lock_path).target("linux-64")


def test_an_age_becomes_a_date_that_only_a_change_of_packages_moves(world):
    for version, days in (("1.0", 30), ("2.0", 2)):
        world.pypi(f"lib {version}", uploaded=f"{days_ago(days):%Y-%m-%d}")
    spec = 'exclude-newer = "{}"\n[dependencies]\nlib = "*"'
    lock(world, spec.format("7 days"))
    assert world.locked() == ["lib 1.0 wheel"]
    assert abs(datetime.datetime.fromisoformat(target(world).cutoff) - days_ago(7)) < datetime.timedelta(hours=1)

    # This is the lock as a solve two weeks ago wrote it. Since then, another release has come of age.
    text = re.sub(r"(exclude-newer: '?)\d+-\d+-\d+", rf"\g<1>{days_ago(21):%Y-%m-%d}", world.lock_path.read_text())
    world.lock_path.write_text(text)
    world.pypi("lib 1.5", uploaded=f"{days_ago(10):%Y-%m-%d}")
    world.spec(spec.format("1 week"))
    assert world.run("check").code == 0
    for flags in ((), ("-v",), ("--refresh",)):
        assert world.solve(*flags).code == 0 and world.lock_path.read_text() == text
    assert world.solve("--upgrade").code == 0 and world.locked() == ["lib 1.5 wheel"]
    assert datetime.datetime.fromisoformat(target(world).cutoff) > days_ago(8)
    world.spec(spec.format("8d"))
    assert "exclude-newer changed" in world.run("check").err


@pytest.fixture
def proven(world):
    world.pypi("lib 1.0")
    lock(world, CHECKED + "[targets.linux-64]\n[targets.osx-arm64]")
    spec, found = lockgen.load_spec(world.spec_path), lockgen.read_lock(world.lock_path)
    stamped = record_proof(spec, found.targets[0], ["imports", "verify.mine"])
    lockgen.write_lock(replace(found, targets=(stamped, found.targets[1])), world.lock_path)
    return world


@pytest.mark.parametrize(
    ("old", "new", "flags", "is_kept"),
    [
        ('"*"', '">=1"', (), True),
        ("", "", ("--upgrade",), True),
        ("assert 1", "assert 0", (), False),
        ("assert 1", "assert 0", ("--target", "osx-arm64"), False),
        ("[verify]", '[verify]\nmore = { command = ["true"] }', (), False),
        ('"a"', '"b"', (), False),
    ],
)
def test_a_solve_drops_a_proof_whose_checks_or_variables_changed(proven, old, new, flags, is_kept):
    proven.spec_path.write_text(proven.spec_path.read_text().replace(old, new))
    assert proven.run("check").code == 0 or old == '"a"'
    outcome = proven.solve(*flags)
    assert bool(target(proven).proof) == is_kept
    assert ("no longer counts as proven" not in outcome.err) == is_kept


def test_a_proof_from_an_earlier_release_is_kept_and_covers_the_checks_from_then_on(proven):
    text = proven.lock_path.read_text()
    proven.lock_path.write_text(re.sub(r'"inputs":"\w+",', "", text))
    assert (target(proven).proof, target(proven).proof_inputs) == (("imports", "verify.mine"), "")
    assert proven.solve().code == 0 and proven.lock_path.read_text() == text


def test_why_tells_the_story_of_a_rule_that_belongs_to_the_project(world):
    world.pypi("lib 1.0")
    world.pypi("lib 2.0")
    (world.project / "env.rules.toml").write_text(LEARNT)
    lock(world, CHECKED)
    said = world.run("why", "lib").out
    assert "lib <2.0, for your check `mine`" in said and "train.py:12: AttributeError: no tree_map" in said
    assert "passed with lib 1.0 and failed with 2.0" in said and "learnt-lib in env.rules.toml" in said
    assert "held" not in world.run("why", "pip").out
