"""`lockgen import FOLDER` on small projects, with a channel and an index on loopback."""

import os
import subprocess
import tomllib

import pytest
from support.world import World

from lockgen.host import probe

LINUX = ("--platform", "linux-64")


@pytest.fixture
def revive(bare_world: World, monkeypatch):
    """Write these files, commit them on a day, and import the folder. Return the spec and all that was printed."""
    world, url = bare_world, bare_world.server.url
    monkeypatch.setattr(probe, "probe_host", lambda: probe.Host("linux-64", glibc="2.39"))
    world.pythons(("3.9.9", "3.10.9", "3.11.9", "3.12.9"))

    def run(files, day, *options, code=0):
        sources = f"channels: [{url}/channel]\ndependencies:\n- pip\n- pip:\n  - --index-url {url}/index/simple\n"
        for name, text in {"environment.yml": sources, **files}.items():
            (world.project / name).parent.mkdir(parents=True, exist_ok=True)
            (world.project / name).write_text(text)
        variables = {**os.environ, "GIT_COMMITTER_DATE": f"{day}T12:00:00Z"}
        for command in ("init -q", "add -A", "-c user.name=a -c user.email=a@example.org commit -qm a"):
            subprocess.run(["git", *command.split()], cwd=world.project, env=variables, check=True)
        outcome = world.run("import", ".", "-o", "env.toml", *options)
        assert outcome.code == code, outcome.err
        return tomllib.loads(world.spec_path.read_text()) if code == 0 else None, outcome.err

    return run


def releases(world, name, **days):
    for version, day in days.items():
        world.pypi(f"{name} {version[1:].replace('_', '.')}", uploaded=day)


@pytest.mark.parametrize("aside", ["examples", "docs_v2"])
def test_imports_are_added_as_of_the_last_commit_and_no_name_is_guessed(revive, bare_world, aside):
    releases(bare_world, "pyyaml", v5="2022-01-01", v6="2023-06-01")
    releases(bare_world, "helpers", v1="2020-01-01")
    releases(bare_world, "pytest", v7="2022-01-01")
    releases(bare_world, "seaborn", v1="2024-01-01")
    files = {"train.py": "import yaml\nimport helpers", "tests/test_a.py": "import pytest", "old.py": "print 'x'"}
    spec, said = revive({**files, f"{aside}/plot.py": "import seaborn"}, "2023-01-15", *LINUX)
    assert (str(spec["as-of"]), spec["python"], spec["verify"]) == ("2023-01-15", "3.10", {"imports": {"imports": "."}})
    assert spec["groups"] == {
        "test": {"dependencies": {"pytest": "*"}},
        aside.removesuffix("_v2"): {"dependencies": {"seaborn": "*"}},
    }
    assert bare_world.locked() == ["pytest 7 wheel", "pyyaml 5 wheel", "seaborn 1 wheel"]
    assert [text for text in ("helpers (train.py:2)", "old.py", "seaborn 1 came out after") if text not in said] == []
    assert bare_world.run("check", "env.toml").code == 0


def test_a_dead_pin_moves_to_the_nearest_release_and_the_day_stays(revive, bare_world):
    releases(bare_world, "alpha", v3="2023-03-03", v4="2023-04-04", v5="2023-05-05")
    releases(bare_world, "beta", v1="2022-12-01", v2="2023-01-01")
    spec, said = revive({"requirements.txt": "alpha==2\nbeta==1\nnowhere==1\n"}, "2023-01-15")
    assert (str(spec["as-of"]), spec["pypi-dependencies"]) == ("2023-01-15", {"alpha": "==3", "beta": "==1"})
    assert spec["targets"]["osx-arm64"] == {"macos": "14.0"}
    assert 'alpha = "==3"  # lifted from ==2' in bare_world.spec_path.read_text()
    assert "requirements.txt:1: lifted alpha ==2 to ==3" in said
    assert "left out nowhere" in said


def test_another_python_is_better_than_a_lifted_pin_and_a_target_may_be_out_of_reach(revive, bare_world):
    bare_world.pypi("alpha 1", on="cp39-cp39-manylinux_2_17_x86_64", uploaded="2023-01-01")
    bare_world.pypi("alpha 2", on="cp310-cp310-manylinux_2_17_x86_64", uploaded="2023-01-02")
    spec, said = revive({"requirements.txt": "alpha==1\n"}, "2023-01-15", *LINUX, "--platform", "osx-arm64")
    assert (spec["python"], list(spec["targets"]), bare_world.locked()) == ("3.9", ["linux-64"], ["alpha 1 wheel"])
    assert "osx-arm64 is not a target, as alpha" in said


def test_a_distant_python_is_taken_if_it_keeps_a_target(revive, bare_world):
    for platform in ("manylinux2014_x86_64", "manylinux2014_aarch64", "macosx_11_0_arm64"):
        bare_world.pypi("beta 2", on=f"cp312-cp312-{platform}", uploaded="2022-01-01")
    bare_world.pypi("beta 1", on="py3-none-manylinux2014_x86_64", uploaded="2022-01-01")
    spec, _ = revive({"requirements.txt": "beta==1\n"}, "2024-01-15")
    assert (spec["python"], spec["pypi-dependencies"], len(spec["targets"])) == ("3.12", {"beta": "==2"}, 3)


def test_old_pins_date_a_folder_unless_the_user_does(revive, bare_world):
    releases(bare_world, "alpha", v1="2021-12-01", v2="2022-06-01")
    releases(bare_world, "beta", v1="2021-11-01", v2="2022-06-01")
    spec, _ = revive({"requirements.txt": "alpha==1\nbeta\n"}, "2025-01-01", *LINUX)
    assert (str(spec["as-of"]), bare_world.locked()) == ("2021-12-01", ["alpha 1 wheel", "beta 1 wheel"])
    assert bare_world.run("import", ".", "-o", "env.toml", "--force", "--as-of", "today", *LINUX).code == 0
    assert "as-of" not in tomllib.loads(bare_world.spec_path.read_text())
    assert bare_world.locked() == ["alpha 1 wheel", "beta 2 wheel"]


def test_a_day_whose_releases_were_deleted_gives_way_to_the_next_release(revive, bare_world):
    bare_world.conda("jaxlib 1", provides=True, built="2022-01-01")
    releases(bare_world, "jaxlib", v5="2023-03-03", v6="2023-04-04")
    spec, _ = revive({"requirements.txt": "jaxlib\n"}, "2023-01-15", *LINUX)
    assert (str(spec["as-of"]), bare_world.locked()) == ("2023-01-15", ["jaxlib 5 wheel"])


def test_a_day_does_not_move_to_a_release_that_is_much_further_away_than_the_old_one(revive, bare_world):
    bare_world.conda("jaxlib 1", provides=True, built="2022-09-15")
    releases(bare_world, "jaxlib", v5="2023-12-01")
    spec, _ = revive({"requirements.txt": "jaxlib\n"}, "2023-01-15", *LINUX)
    assert (str(spec["as-of"]), bare_world.locked()) == ("2023-01-15", ["jaxlib 1 conda"])


def test_a_freeze_gives_versions_and_a_list_written_by_hand_gives_entries(revive, bare_world):
    bare_world.pypi("editor 1", requires="widgets", uploaded="2022-11-01")
    bare_world.pypi("ours 1", requires="six", uploaded="2022-11-01")
    for name in ("widgets", "six", "ours", "pytest"):
        releases(bare_world, name, v2="2022-12-01")
    releases(bare_world, "six", v1="2022-11-01")
    files = {"train.py": "import ours", "requirements.txt": "editor==1\nours==1\npytest==2\nsix==1\nwidgets==2\n"}
    spec, said = revive(files, "2023-01-15", *LINUX, "--check", "python -m pytest")
    assert spec["pypi-dependencies"] == {"ours": "*", "pytest": "*"}
    assert bare_world.locked() == ["ours 1 wheel", "pytest 2 wheel", "six 1 wheel"]
    assert "left out 2 packages of requirements.txt" in said
    spec, _ = revive({"requirements.txt": "editor==1\nours==1\n"}, "2023-01-15", *LINUX, "--force")
    assert spec["pypi-dependencies"] == {"editor": "==1", "ours": "==1"}


def test_of_several_exports_under_any_name_the_one_with_the_codes_packages_counts(revive, bare_world):
    releases(bare_world, "six", v1="2022-01-01", v2="2022-11-01")
    export = "channels: [{}]\ndependencies:\n- python=3.11.9=0\n- pip=24.0=0\n- tk=8.6=0\n- pip:\n  - {}==1\n"
    channel = f"{bare_world.server.url}/channel"
    files = {"env.yml": export.format(channel, "other"), "paper.yaml": export.format(channel, "six")}
    _, said = revive({"train.py": "import six", **files}, "2023-01-15", *LINUX)
    assert bare_world.locked() == ["six 1 wheel"] and "env.yml (an alternative)" in said


@pytest.mark.parametrize(("default", "python"), [("np.zeros(3)", "3.10"), ("field(default_factory=list)", "3.11")])
def test_an_array_as_a_fields_default_shows_a_python_before_3_11(revive, default, python):
    spec, _ = revive({"model.py": f"@dataclass\nclass State:\n    mean: Array = {default}\n"}, "2024-03-01", *LINUX)
    assert spec["python"] == python


def test_a_folder_that_asks_for_cuda_gets_a_second_target(revive, bare_world):
    bare_world.pypi("nvidia-cublas 13.1", on="cp310-cp310-manylinux_2_17_x86_64")
    releases(bare_world, "six", v1="2022-11-01")
    spec, _ = revive({"requirements.txt": "six\nnvidia-cublas==13.1\n"}, "2023-01-15", *LINUX)
    assert [target.get("cuda") for target in spec["targets"].values()] == [None, "13.0"]
    assert bare_world.locked() == ["six 1 wheel"]
    assert bare_world.locked("linux-64-cuda") == ["nvidia-cublas 13.1 wheel", "six 1 wheel"]


def test_an_import_that_cannot_lock_this_machine_fails(revive, bare_world):
    bare_world.pypi("alpha 1", on="py3-none-manylinux2014_aarch64", uploaded="2022-01-01")
    _, said = revive({"requirements.txt": "alpha\n"}, "2023-01-15", code=1)
    assert "alpha cannot be locked for linux-64, which is this machine's platform" in said


def test_run_logs_and_ignored_modules_are_not_taken_for_requirements(revive, bare_world):
    releases(bare_world, "wandb", v1="2022-11-01")
    files = {"train.py": "import wandb, requests", "wandb/run-1/old.py": "import torch", ".gitignore": "requests.py\n"}
    assert revive(files, "2023-01-15", *LINUX)[0]["dependencies"] == {"wandb": "*"}


def test_a_list_that_cannot_be_read_is_an_error(revive):
    assert "pyproject.toml:" in revive({"pyproject.toml": "[project", "a.py": ""}, "2023-01-15", code=2)[1]


def test_the_day_is_not_that_of_lockgens_own_files_nor_of_an_archive(bare_world):
    code = bare_world.project / "a.py"
    code.write_text("import six\n" + "x = [1, 2]\n" * 60_000)
    for stamp, day in ((1614600000, "2021-03-01"), (1614600000, "2021-03-01"), (315576000, "None")):
        os.utime(code, (stamp, stamp))
        assert bare_world.run("import", ".", "-o", "env.toml", "--no-solve", "--force").code == 0
        spec = tomllib.loads(bare_world.spec_path.read_text())
        assert (str(spec.get("as-of")), spec["dependencies"]) == (day, {"six": "*"})


def test_a_loose_file_gives_the_entries_and_a_frozen_one_the_pins(revive, bare_world):
    releases(bare_world, "alpha", v1="2022-11-01", v2="2022-12-01")
    files = {"requirements.in": "alpha\n", "requirements.txt": "alpha==1\nunused==1\n", "requirements-gpu.txt": "x\n"}
    spec, said = revive(files, "2023-01-15", *LINUX, "--check", "python 'a b.py'")
    assert (spec["pypi-dependencies"], bare_world.locked()) == ({"alpha": "*"}, ["alpha 1 wheel"])
    assert spec["verify"] == {"check": {"command": ["python", "a b.py"]}}
    assert "requirements-gpu.txt (an alternative)" in said
    assert "left out 1 package of requirements.txt that the code does not need: unused" in said


@pytest.mark.parametrize("is_computed", [False, True])
def test_a_package_is_editable_and_its_setup_py_never_runs(revive, bare_world, is_computed):
    for name in ("alpha", "setuptools", "wheel"):
        releases(bare_world, name, v70="2022-11-01")
    requires = "open('requirements.txt').readlines()" if is_computed else "['alpha==69']"
    files = {"setup.py": f"open('ran', 'w')\nsetup(name='paper', packages=['paper'], install_requires={requires})"}
    files |= {"paper/__init__.py": "", **({"requirements.txt": "alpha==69"} if is_computed else {})}
    spec, said = revive(files, "2023-01-15", *LINUX)
    editable = {"path": ".", "editable": True}
    if is_computed:
        assert spec["pypi-dependencies"] == {"paper": {**editable, "requires": []}, "alpha": "==70"}
        assert "allow-build" in said
    else:
        assert (spec["pypi-dependencies"], spec["overrides"]) == ({"paper": editable}, {"alpha": "==70"})
    assert "alpha 70 wheel" in bare_world.locked()
    assert not (bare_world.project / "ran").exists()


@pytest.mark.parametrize(
    ("others", "rivals"),
    [
        (["images/a.png"], "images and paper"),
        (["utils/a.py", "docs/a.md", "my-data/a.csv", "_build/a.txt", "train.py", "plot.py"], None),
    ],
)
def test_a_package_is_not_installed_if_setuptools_would_refuse_its_layout(revive, bare_world, others, rivals):
    for name in ("setuptools", "wheel"):
        releases(bare_world, name, v70="2022-11-01")
    files = {"setup.py": "setup(name='paper')", "paper/__init__.py": "", **dict.fromkeys(others, "")}
    spec, said = revive(files, "2023-01-15", *LINUX)
    assert ("paper" in spec.get("pypi-dependencies", {})) == (rivals is None)
    assert (f"cannot tell which of {rivals} to install" in said) == (rivals is not None)


@pytest.mark.parametrize("argument", ["python_requires='>=3.6.*'", "install_requires=['six>=1.*']", "version='1-x-y'"])
def test_a_package_is_not_installed_if_only_old_setuptools_could_build_it(revive, bare_world, argument):
    releases(bare_world, "six", v1="2022-11-01")
    files = {"setup.py": f"setup(name='paper', packages=['paper'], {argument})", "paper/__init__.py": "import six"}
    _, said = revive(files, "2023-01-15", *LINUX)
    assert "paper itself is not installed, as current setuptools refuses its" in said
    assert bare_world.locked() == ["six 1 wheel"]


@pytest.mark.parametrize(
    ("build_files", "compiles"),
    [
        ({"setup.py": "setup(packages=['paper'], ext_modules=[Extension('k', ['csrc/k.cc'])])"}, True),
        ({}, False),
    ],
)
def test_a_package_with_code_to_compile_is_left_to_allow_build(revive, bare_world, build_files, compiles):
    for name in ("setuptools", "six"):
        releases(bare_world, name, v70="2022-11-01")
    pyproject = """
        [build-system]
        requires = ["setuptools"]
        build-backend = "setuptools.build_meta"
        [project]
        name = "paper"
        version = "1"
        dependencies = ["six"]
        [tool.setuptools]
        packages = ["paper"]
    """
    files = {"pyproject.toml": pyproject, "paper/__init__.py": "", "csrc/k.cc": "", **build_files}
    _, said = revive(files, "2023-01-15", *LINUX)
    assert ('allow-build = ["paper"]' in said) == compiles
    assert bare_world.locked() == (["six 70 wheel"] if compiles else ["paper 1 path", "six 70 wheel"])


def test_a_folder_with_no_python_is_refused(bare_world):
    (bare_world.project / "README.md").write_text("Nothing yet.")
    outcome = bare_world.run("import", ".")
    assert (outcome.code, "has no Python file" in outcome.err) == (2, True)
    assert [path.name for path in bare_world.project.iterdir()] == ["README.md"]
