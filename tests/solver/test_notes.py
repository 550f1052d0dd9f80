"""What a solve and `outdated` say about learnt rules, changed sources, missing dates and repeated advice."""

import json

import pytest

LEARNT = """[[rule]]
id = "learnt-core"
constrain = "core<2"
reason = "AttributeError: no tree_map"
basis = "passed with core 1.0 and failed with 2.0"
learnt = { check = "verify.tests", platform = "linux-64", at = "train.py:12" }
"""
HEADLINE = "core <2, for your check `tests`"


@pytest.fixture
def held_by_a_learnt_rule(world):
    for version in (1, 2):
        world.pypi(f"core {version}.0")
        world.pypi(f"layers {version}.0", requires=f"core>={version}")
    (world.project / "env.rules.toml").write_text(LEARNT)
    return lambda bound: world.spec(
        f"rules = {{ files = ['env.rules.toml'] }}\n[dependencies]\ncore = '{bound}'\nlayers = '*'"
    )


def test_a_solve_and_outdated_tell_the_story_of_a_learnt_rule(world, held_by_a_learnt_rule):
    held_by_a_learnt_rule("*")
    assert (
        f"core is held at 1.0, below 2.0: rule learnt-core in env.rules.toml asks for {HEADLINE} "
        "(train.py:12: AttributeError: no tree_map; passed with core 1.0 and failed with 2.0)"
    ) in world.solve().err
    assert (
        f"held: {HEADLINE}\n"
        "  train.py:12: AttributeError: no tree_map\n"
        "  passed with core 1.0 and failed with 2.0\n"
        "  this holds core at 1.0 (newest 2.0) and layers at 1.0 (newest 2.0)\n"
    ) in world.run("outdated", "env.toml").out


def test_a_conflict_with_a_learnt_rule_names_its_file(world, held_by_a_learnt_rule):
    held_by_a_learnt_rule(">=2")
    said = world.solve().err
    assert f"rule learnt-core in env.rules.toml asks for {HEADLINE}\n    train.py:12: AttributeError" in said
    assert "hint: deleting the rule learnt-core from env.rules.toml" in said


def test_outdated_follows_a_package_that_moves_from_a_wheel_to_conda(world):
    world.pypi("sdk 1.0", requires="core")
    world.pypi("core 1.0")
    world.spec("[dependencies]\nsdk = '*'")
    world.solve()
    world.conda("sdk 2.0", provides=True, depends="core")
    world.conda("core 2.0", provides=True)
    rows = json.loads(world.run("outdated", "env.toml", "--json").out)["targets"]["linux-64"]
    assert [(row["name"], row["solves"], row["held_by"]) for row in rows] == [
        ("sdk", "2.0", None),
        ("core", "2.0", None),
    ]


@pytest.mark.parametrize("conda_has_it", [True, False])
def test_an_index_with_no_upload_times_gets_condas_date_or_a_warning(world, conda_has_it):
    world.pypi("oldext 1.0", on="linux-64", requires="numpy")
    world.pypi("numpy 1.26.4")
    world.pypi("numpy 2.1.0")
    if conda_has_it:
        world.conda("oldext 1.0", provides=True, built="2022-06-01", depends="python <3.9")
    for files in world.server.projects["index"].values():
        for file in files.values():
            del file["upload-time"]
    world.spec("[pypi-dependencies]\noldext = '*'")
    said = world.solve().err
    assert ("numpy 1.26.4 wheel" in world.locked()) == conda_has_it
    assert ("rule numpy-2-abi could not be applied to oldext 1.0" in said) != conda_has_it


def test_advice_is_not_repeated_when_its_package_is_upgraded(world):
    rule = "rule = [{ id = 'x', package = 'lib', advise = 'note', reason = 'mind lib', basis = 'b' }]"
    (world.project / "ours.toml").write_text(rule)
    world.pypi("lib 1.0")
    world.spec("rules = { files = ['ours.toml'] }\n[dependencies]\nlib = '*'")
    assert "mind lib" in world.solve().err
    world.pypi("lib 2.0")
    assert "mind lib" not in world.solve("--upgrade").err
    assert world.locked() == ["lib 2.0 wheel"]
    assert "mind lib" in world.solve("-v").err
