"""Several environments of one spec, their shared rules, and floors that are true."""

import json
import tomllib

import pytest
from support.installs import printed
from support.repository import Repository
from support.runnable import HOST_PLATFORM

import lockgen

PLUGINS = """
[groups.old.pypi-dependencies]
plugin = "==1.0"
[groups.new.pypi-dependencies]
plugin = ">=2"
[environments.default]
groups = ["new"]
[environments.old]
groups = ["old"]
"""


@pytest.fixture
def project(library):
    library.spec_path, library.lock_path = library.project / "env.toml", library.project / "env.conda-lock.yml"
    for major in (1, 2):
        library.pypi(f"plugin {major}.0")
    return library


def version(project, name, environment="default"):
    lock = lockgen.read_lock(lockgen.load_spec(project.spec_path, environment=environment).lock_path)
    return lock.target(HOST_PLATFORM).provider(name).version


def test_each_has_its_own_lock_and_prefix(project):
    project.spec(PLUGINS)
    project.succeed("solve")
    show = ("python", "-c", "import plugin, sys; print(plugin.__version__, sys.prefix.rpartition('/')[2])")
    for _ in range(2):
        assert printed(project.project, "run", *show) == "2.0 env"
        assert printed(project.project, "run", "--environment", "old", *show) == "1.0 env-old"
    assert "1.0" in project.succeed("why", "plugin", "--environment", "old").out
    outcome = project.run("list", "--environment", "odl")
    assert outcome.code == 2 and 'did you mean "old"?' in outcome.err


def test_solve_check_diff_and_outdated_cover_all(project):
    project.spec(PLUGINS)
    project.succeed("solve")
    Repository(project.project).commit()
    project.pypi("plugin 3.0")
    outdated = json.loads(project.succeed("outdated", "--json").out)["environments"]
    assert [each["targets"][HOST_PLATFORM][0]["solves"] for each in outdated.values()] == ["3.0", "1.0"]
    project.spec(PLUGINS.replace("==1.0", "==2.0"))
    outcome = project.run("check", "--all")
    assert outcome.code == 1 and "the environment old of env.toml" in outcome.err and "ok: env.toml" in outcome.err
    project.succeed("solve")
    outcome = project.run("diff", "--markdown", "--exit-code")
    assert outcome.code == 1 and "upgraded" in outcome.out.partition("## environment old")[2]


def test_one_failure_leaves_the_others_locked_but_an_edit_writes_all_or_nothing(project):
    project.spec(PLUGINS.replace("==1.0", "==9.0"))
    outcome = project.solve()
    assert outcome.code == 1 and outcome.err.endswith(": old\n") and project.lock_path.exists()
    project.spec(PLUGINS)
    project.succeed("solve")
    project.pypi("app 1.0", requires="plugin>=2")
    before = {path: path.read_bytes() for path in project.project.glob("env*")}
    assert "in the environment old" in project.run("add", "app").err
    assert before == {path: path.read_bytes() for path in project.project.glob("env*")}
    project.succeed("add", "app", "--environment", "default")
    assert tomllib.loads(project.spec_path.read_text())["environments"]["default"]["dependencies"] == {"app": "*"}
    project.succeed("remove", "app")
    project.succeed("check")


def test_the_lock_of_a_former_environment_goes_and_another_specs_stays(project):
    project.spec(PLUGINS)
    project.succeed("solve")
    (project.project / "env@own.toml").write_text('extends = "env.toml"\n')
    project.succeed("solve", "env@own.toml", "--environment", "default")
    project.spec(PLUGINS.partition("[environments.old]")[0])
    project.succeed("solve", "env.toml")
    assert sorted(path.name for path in project.project.glob("*.yml")) == [
        "env.conda-lock.yml",
        "env@own.conda-lock.yml",
    ]
    project.spec(PLUGINS.replace("environments.old", "environments.own"))
    assert "belongs to env@own.toml" in project.solve().err


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('[environments.a]\ngroups = ["tset"]\n[groups.test]', 'environments.a.groups[0]: "tset" is not known'),
        ("[environments.a]\ntargets = []", "an environment needs a target"),
        ('[environments."a.b"]', "an environment's name"),
        ('[environments.a]\nextends = "b.toml"', "environments.a.extends: unknown key"),
        ("environments.a = 1", "expected a table"),
    ],
)
def test_a_mistake_is_named(project, text, said):
    project.spec(text)
    outcome = project.run("check")
    assert outcome.code == 2 and said in outcome.err


def series(project, code):
    for major in range(1, 6):
        project.pypi(f"core {major}.0", uploaded=f"{2020 + major}-01-01")
    return f'[verify]\nown = {{ python = "import core; assert {code.format("float(core.__version__)")}" }}\n'


def test_a_learnt_cap_binds_every_environment(project):
    project.spec(series(project, "{} < 4") + '[pypi-dependencies]\ncore = "*"\n[environments.other]')
    project.succeed("solve")
    project.succeed("solve", "--prove", "--environment", "other")
    assert (version(project, "core"), version(project, "core", "other")) == ("3.0", "3.0")
    project.succeed("check")
    assert "trial" not in project.succeed("solve", "--prove", "--environment", "default").err


def test_bounds_on_python_and_floors_stay_with_their_environment(project):
    project.spec('[environments.other]\n[environments.oldest]\nresolution = "lowest"')
    actions = {"python": 'constrain-conda = "python <3.99"', "floor": 'constrain = "a>=2"', "cap": 'constrain = "a<9"'}
    record = 'reason = "r"\nbasis = "b"\nlearnt = { check = "verify.own", platform = "linux-64" }'
    rules = "".join(f'[[rule]]\nid = "{name}"\n{action}\n{record}\n' for name, action in actions.items())
    (project.project / "env.rules.toml").write_text(f"# Written by lockgen solve --prove.\n{rules}")
    found = {
        name: [rule.id for rule in lockgen.load_spec(project.spec_path, environment=name).rules if rule.learnt]
        for name in ("default", "other", "oldest")
    }
    assert found == {"default": ["python", "floor", "cap"], "other": ["floor", "cap"], "oldest": ["cap"]}


def test_an_untrue_floor_of_the_project_is_an_error_that_names_the_true_one(library):
    check = series(library, "{} >= 3").replace("[verify]\n", "verify.")
    library.write('dependencies = ["core>=1"]', f'resolution = "lowest"\n{check}')
    outcome = library.run("solve", "--prove")
    assert outcome.code == 1 and "mine declares core>=1, but your check `own` needs core>=3.0" in outcome.err
    assert not list(library.project.glob("pyproject.*.*"))
    assert "1 of them yours" in library.succeed("add", "core>=3", "--prove").err
    assert "core 3.0 wheel" in library.locked(HOST_PLATFORM)


def test_a_search_goes_back_to_the_projects_own_floor_and_wastes_no_step_below_it(library):
    for major in range(1, 21):
        library.pypi(f"core {major}.0", files={"core/__init__.py": f"def work():\n    assert {major} <= 10, 'new'"})
    library.write('dependencies = ["core>=10"]', 'verify.own = { python = "import core; core.work()" }')
    assert "held: core <11.0" in library.succeed("solve", "--prove").err
