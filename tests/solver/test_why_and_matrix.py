import json

import pytest


@pytest.fixture(autouse=True)
def packages(world):
    world.pythons(["3.12.4"])
    world.conda("numpy 1.26", provides=True, on="linux-64", depends="python 3.11.*")
    world.conda("scipy 1.12", provides=True, depends="numpy >=1.22", on="linux-64")
    world.pypi("numpy 1.26", on=["linux-64", "osx-arm64"], sdist="native")
    world.pypi("numpy 2.0", on="cp312-cp312-macosx_11_0_arm64", python=">=3.12")
    world.pypi("app 1.0", requires="model")
    world.pypi("model 1.0", requires="numpy<2")
    world.spec("[dependencies]\napp = '*'\n[targets.osx-arm64]\n[targets.linux-64.conda-dependencies]\nscipy = '*'")


def test_why_tells_each_target_apart(world):
    world.solve()
    assert world.run("why", "env.toml", "NumPy").out == (
        "linux-64:\n"
        "  numpy 1.26 (conda)\n"
        "    source:    conda's scipy cannot use anything but a conda package\n"
        "    chain:     env.toml:8 -> scipy -> numpy\n"
        "    needed by: scipy 1.12, model 1.0\n"
        "    bound:     numpy >=1.22, by scipy 1.12\n"
        "    bound:     numpy<2, by model 1.0\n"
        "osx-arm64:\n"
        "  numpy 1.26 (wheel)\n"
        "    source:    a wheel's dependencies are wheels, unless conda already supplies them\n"
        "    chain:     env.toml:5 -> app -> model -> numpy\n"
        "    needed by: model 1.0\n"
        "    bound:     numpy<2, by model 1.0\n"
    )
    result = json.loads(world.run("why", "env.toml", "scipy", "--json").out)["targets"]
    assert (result["osx-arm64"], result["linux-64"][0]["chain"]) == ([], ["env.toml:8", "scipy"])


def test_why_needs_a_lock_and_a_locked_name(world):
    outcome = world.run("why", "env.toml", "numpy")
    assert (outcome.code, "lockgen solve env.toml" in outcome.err) == (1, True)
    world.solve()
    outcome = world.run("why", "env.toml", "nunpy")
    assert (outcome.code, 'did you mean "numpy"?' in outcome.err) == (2, True)


def test_matrix(world):
    assert world.run("matrix", "numpy", "--spec", "env.toml").out == (
        "numpy  linux-64                                 osx-arm64\n"
        "2.0    nothing                                  wheel 3.12\n"
        "1.26   wheel 3.11, conda 3.11, sdist only 3.12  wheel 3.11, sdist only 3.12\n"
    )
    narrowed = world.run("matrix", "numpy<2", "--spec=env.toml", "--target=linux-64", "--python=3.11", "--json")
    assert json.loads(narrowed.out)["cells"] == {"1.26": {"linux-64": {"3.11": ["wheel", "conda"]}}}


@pytest.mark.parametrize(
    ("package", "code", "text"), [("nunpy", 1, 'did you mean "numpy"?'), ("a b", 2, "is not a name")]
)
def test_matrix_of_nothing(world, package, code, text):
    outcome = world.run("matrix", package, "--spec", "env.toml")
    assert (outcome.code, text in outcome.err) == (code, True)
