"""`import FOLDER --prove`, which may move the day, lift a pin and add a package until the folder's check passes."""

import json
import tomllib

import pytest
from support.proofs import learnt, record
from support.runnable import HOST_PLATFORM, PYTHON_MINOR

CHECK = ("--check", "python train.py")


@pytest.fixture
def revive(project):
    """Import a folder with these requirements and this `train.py`, and return the spec that was written."""

    def run(requirements, code, *options):
        url = project.server.url
        pip = [f"--index-url {url}/index/simple", *requirements]
        file = {"channels": [f"{url}/channel"], "dependencies": [f"python={PYTHON_MINOR}", {"pip": pip}]}
        (project.project / "environment.yml").write_text(json.dumps(file))
        (project.project / "train.py").write_text(code)
        outcome = project.run("import", ".", "-o", "env.toml", "--platform", HOST_PLATFORM, "--prove", *options)
        assert outcome.code == 0, outcome.err
        project.said = outcome.err
        assert project.run("check", "env.toml").code == 0 and record(project)
        return tomllib.loads(project.spec_path.read_text())

    return run


def test_a_pin_that_does_not_run_is_lifted_in_the_spec_and_needs_no_rule(revive, project):
    project.series("core", last_good=3)
    revive(["core==2.0"], "from core import new", *CHECK)
    assert project.locked(HOST_PLATFORM) == ["core 4.0 wheel"]
    assert "lifted from ==2.0" in project.spec_path.read_text() and not project.rules_path.exists()


def test_a_package_goes_past_the_day_to_the_release_that_the_code_needs(revive, project):
    project.series("core", last_good=3)
    spec = revive(["core"], "from core import new", *CHECK, "--as-of", "2020-06-01")
    assert (str(spec["as-of"]), project.locked(HOST_PLATFORM)) == ("2020-06-01", ["core 4.0 wheel"])


def test_without_a_check_the_names_that_the_code_uses_are_restored(revive, project):
    project.series("core", last_good=3)
    revive(["core"], "import core\n\ndef main():\n    return core.old\n")
    assert learnt(project) == ["core<4.0"]


def test_a_second_proof_with_the_examples_adds_to_the_rules_of_the_first(revive, project):
    project.series("core", last_good=3)
    project.series("plugin", last_good=2)
    project.release("tabulate 1.0", requires="plugin")
    (project.project / "examples").mkdir()
    (project.project / "examples/plot.py").write_text("import tabulate")
    code = "from core import old\ntry:\n    import plugin\nexcept ImportError:\n    exit()\nplugin.old\n"
    revive(["core"], code, *CHECK)
    assert learnt(project) == ["core<4.0", "plugin<3.0"]


def test_a_package_that_only_the_tests_import_is_reported_and_holds_nothing_back(revive, project):
    project.series("core", last_good=3)
    project.release("tabulate 1.0", "from core import old", requires="core")
    (project.project / "tests").mkdir()
    (project.project / "tests/test_table.py").write_text("import tabulate")
    revive(["core"], "import core", *CHECK)
    assert "warning: import tabulate fails in a group" in project.said and not project.rules_path.exists()
    assert "core 6.0 wheel" in project.locked(HOST_PLATFORM)
