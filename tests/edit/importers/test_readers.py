import sys
from itertools import product

import pytest

from lockgen.declared.poetry import poetry_bound
from lockgen.edit.importers.conditions import MINORS, marker_holds, selector_condition
from lockgen.spec.targets import PLATFORMS, Target

PROJECT = '[project]\nname = "mine"\n'


def test_included_files_and_paths_are_relative_to_the_file_that_names_them(imported):
    spec = imported(
        {
            "conda/environment.yml": "dependencies:\n- pip:\n  - -r ../pip/base.txt\n  - -e ..[fast]\n",
            "pip/base.txt": "-r more\\inner.txt\n--constraint=limits.txt\n-f 'my wheels'\n",
            "pip/more/inner.txt": "alpha\n",
            "pip/limits.txt": "beta<2\nbeta>1\n",
            "pip/my wheels/empty": "",
            "pyproject.toml": PROJECT,
            "dev.in": "pytest\n",
        },
        *("--group", "Dev", "dev.in"),
    ).spec
    assert spec["pypi-dependencies"] == {"alpha": "*", "mine": {"extras": ["fast"], "path": ".", "editable": True}}
    assert (spec["constraints"], spec["find-links"]) == ({"beta": "<2,>1"}, ["./pip/my wheels"])
    assert spec["groups"] == {"dev": {"pypi-dependencies": {"pytest": "*"}}}


def test_one_name_under_several_markers_is_split_by_target(imported):
    text = 'a<2; sys_platform == "darwin"\na>=2; sys_platform == "linux"\na==1; os_name == "nt"\n'
    result = imported({"requirements.in": text})
    assert [target["pypi-dependencies"]["a"] for target in result.spec["targets"].values()] == [">=2", ">=2", "<2"]
    assert "requirements.in:3: a was not carried over" in result.err


@pytest.mark.parametrize(
    ("arguments", "python", "bound"), [([], ">=3.12", ">=2"), (["--python", "3.11"], "3.11", "<2")]
)
def test_bounds_that_depend_on_python_settle_it(imported, arguments, python, bound):
    result = imported({"requirements.in": 'a<2; python_version < "3.12"\na>=2; python_version >= "3.12"\n'}, *arguments)
    assert (result.spec["python"], result.spec["pypi-dependencies"]) == (python, {"a": bound})
    assert "a was not carried over" in result.err


@pytest.mark.parametrize(
    ("bound", "python"),
    [
        ("=3", "==3.*"),
        ("=3.11.9", "==3.11.9"),
        (" >=3.9,<3.13", ">=3.9,<3.13"),
        (" 3.9.*|3.11.*", ">=3.9,!=3.10.*,<3.12"),
    ],
)
def test_condas_bounds_on_python(imported, bound, python):
    assert imported({"environment.yml": f"dependencies: ['python{bound}']"}).spec["python"] == python


def test_defaults_gives_way_to_conda_forge_with_a_warning(imported):
    result = imported({"environment.yml": "channels: [defaults]\ndependencies: ['defaults::a', 'lab::b']\nextra: 1"})
    assert result.spec["channels"] == ["conda-forge", "lab"]
    assert result.spec["conda-dependencies"] == {"a": "*", "b": {"channel": "lab"}}
    assert "conda-forge stands in for defaults" in result.err
    assert 'environment.yml:3: the key "extra" was not carried over' in result.err


def test_poetry(imported):
    text = """
[tool.poetry.dependencies]
python = "^3.10"
alpha = { version = "~1.2", extras = ["x"], python = "<3.12" }
beta = { version = "1.0", optional = true, source = "lab" }
lib = { path = "lib", develop = true }
[tool.poetry.extras]
more = ["Beta"]
[tool.poetry.group.test.dependencies]
pytest = "*"
[[tool.poetry.source]]
name = "lab"
url = "https://example.org/simple"
priority = "explicit"
"""
    spec = imported({"pyproject.toml": text, "lib/pyproject.toml": PROJECT}).spec
    assert spec["python"] == ">=3.10,<4"
    assert spec["pypi-dependencies"] == {
        "alpha": {"version": ">=1.2,<1.3", "extras": ["x"], "marker": 'python_version < "3.12"'},
        "lib": {"path": "./lib", "editable": True},
    }
    assert spec["groups"] == {
        "more": {"pypi-dependencies": {"beta": {"version": "==1.0", "index": "lab"}}},
        "test": {"pypi-dependencies": {"pytest": "*"}},
    }


@pytest.mark.parametrize(
    ("poetry", "standard"),
    [("^0.2.3", ">=0.2.3,<0.3"), ("^0.0", ">=0.0,<0.1"), ("~1", ">=1,<2"), ("1.*", "==1.*"), (">= 1 < 2", ">=1,<2")],
)
def test_poetrys_bounds(poetry, standard):
    assert poetry_bound(poetry) == (standard, [])


def test_conda_locks_table_and_dynamic_dependencies(imported):
    text = """dynamic = ["dependencies", "optional-dependencies"]
[tool.setuptools.dynamic]
dependencies = { file = ["needs.txt"] }
[tool.conda-lock]
platforms = ["win-64"]
dependencies = { sqlite = "<4", beta = { source = "pypi" } }
"""
    result = imported({"pyproject.toml": PROJECT + text, "needs.txt": "alpha\nbeta\n"})
    tables = [result.spec[table] for table in ("dependencies", "pypi-dependencies", "conda-dependencies", "targets")]
    assert tables == [{"alpha": "*"}, {"beta": "*"}, {"sqlite": "<4"}, {"win-64": {}}]
    assert "the dynamic optional-dependencies was not carried over" in result.err


def test_a_uv_workspace_member_is_an_editable_folder(imported):
    text = 'dependencies = ["core"]\n[tool.uv]\nworkspace.members = ["libs/*"]\nsources.core.workspace = true\n'
    spec = imported({"pyproject.toml": PROJECT + text, "libs/a/pyproject.toml": '[project]\nname = "Core"'}).spec
    assert spec["pypi-dependencies"] == {"core": {"path": "./libs/a", "editable": True}}


@pytest.mark.parametrize(
    "selector", ["not win", "osx and arm64", "win or py<310", "linux and (py==39 or py>=312)", "not (x86_64 or py311)"]
)
def test_a_selectors_marker_holds_exactly_where_the_selector_does(selector):
    condition = selector_condition(selector)
    marker = condition.marker
    cases = {case for case in product(PLATFORMS, MINORS) if marker_holds(marker, Target.default(case[0]), case[1])}
    assert cases == condition.cases != set()


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("requirements.txt", "a\nb=1.0\n", 'requirements.txt:2: "b=1.0" is not a PEP 508 requirement; write "b==1.0"'),
        ("requirements.txt", "-r requirements.txt", "requirements.txt:1: requirements.txt includes itself"),
        ("requirements.txt", "-r gone.txt", "gone.txt does not exist"),
        ("requirements.txt", "--indexurl x", 'did you mean "--index-url"?'),
        ("requirements.txt", "-f nowhere", "does not exist"),
        ("requirements.txt", "a @ https://${HOST}/a-1.zip", "does not expand variables"),
        ("requirements.txt", "git+file:///no/such/repository", "NAME @"),
        ("requirements.txt", "@EXPLICIT\n", "@EXPLICIT file"),
        ("requirements.txt", "caf\xe9".encode("latin-1"), "not UTF-8"),
        ("environment.yml", "dependencies:\n- a\n - b: [\n", "environment.yml:3: not valid YAML"),
        ("environment.yml", "dependencies:\n- pip\n  - a\n", "environment.yml:2: the next lines are indented"),
        ("environment.yml", "dependencies:\n- numpy: 1.2\n", "environment.yml:2: dependencies[0].numpy: expected a"),
        ("environment.yml", "variables:\n\tA: b\n  C: d\n", "line 2 is indented with a tab"),
        ("environment.yml", "dependencies: numpy\n", "expected a list"),
        ("environment.yml", "dependencies: &a [*a]\n", "nested too deeply"),
        ("environment.yml", "dependencies: [python=2.7]\n", "environment.yml:1: python ==2.7.*"),
        ("environment.yml", "dependencies:\n- a=1=x\n- a=1=y\n- b", "environment.yml:3: a has another build"),
        ("environment.yml", "", "no dependencies key"),
        ("pixi.toml", "[dependencies]\na = 1.2\n", "pixi.toml:2: dependencies.a: 1.2 is a number"),
        ("pyproject.toml", "[tool.ruff]\n", "declares no project"),
        ("meta.yaml", "package:\n  name: {{ a b }}\n", "meta.yaml:2: the Jinja cannot be rendered"),
        ("setup.py", "raise SystemExit", "only running this file"),
    ],
)
def test_bad_input_names_its_place_and_cause(imported, name, text, message):
    result = imported({name: text})
    assert (result.code, result.text, message in result.err) == (2, "", True), result.err


def test_a_template_without_jinja_says_what_to_install(imported, monkeypatch):
    monkeypatch.setitem(sys.modules, "jinja2", None)
    assert "pip install 'lockgen[interop]'" in imported({"meta.yaml": "package:\n  name: {{ 'a' }}\n"}).err


SETUP_CFG = "[options]\ninstall_requires =\n  alpha>=1  # why\n[options.extras_require]\ndev = beta\n"
SETUP_PY = "BASE = ['alpha>=1']\nsetup(install_requires=BASE + [], extras_require=dict(dev='beta'))\n"


@pytest.mark.parametrize(
    "files",
    [
        {"setup.py": SETUP_PY},
        {"setup.cfg": SETUP_CFG},
        {"setup.py": "setup()", "setup.cfg": SETUP_CFG},
        {"pyproject.toml": "[tool.black]", "setup.py": SETUP_PY},
        {"pyproject.toml": '[project]\nname = "x"\ndynamic = ["dependencies"]', "setup.py": SETUP_PY},
    ],
)
def test_setup_files(imported, files):
    spec = imported(files).spec
    assert (spec["pypi-dependencies"], spec["groups"]["dev"]["pypi-dependencies"]) == ({"alpha": ">=1"}, {"beta": "*"})


def test_a_python_range_that_setuptools_would_refuse_is_reported(imported):
    result = imported({"setup.cfg": '[options]\npython_requires = ">=3.9"\ninstall_requires = alpha'})
    assert 'setup.cfg:2: python_requires is left out, as ">=3.9" is not a version range' in result.err


@pytest.mark.parametrize(
    "start",
    [
        "R = read()",
        "R = ['a']\nR.append('b')",
        "R = ['a']\nR += ['b']",
        "R = ['a']\nif x: R = []",
        "R = []\nfill(R)",
        "R = R",
    ],
)
def test_a_setup_py_that_computes_its_requirements_is_not_guessed_at(imported, start):
    result = imported({"setup.py": f"{start}\nsetup(name='x', install_requires=R)"})
    assert (result.code, 'allow-build = ["x"]' in result.err) == (2, True)


def test_a_scripts_inline_metadata(imported):
    block = '# /// script\n# requires-python = ">=3.11"\n# dependencies = [\n#   "alpha<2",\n# ]\n# ///\n'
    spec = imported({"plot.py": f"#!/usr/bin/env python\n{block}import alpha\n"}, "--as-of", "2024-01-02").spec
    assert (spec["python"], spec["pypi-dependencies"], str(spec["as-of"])) == (">=3.11", {"alpha": "<2"}, "2024-01-02")
    assert "bad.py:5" in imported({"bad.py": "\n" + block.replace("<2", " 2")}, "--force").err


def test_a_cycle_of_dependency_groups_is_an_error(imported):
    text = '[dependency-groups]\na = [{ include-group = "b" }]\nb = [{ include-group = "A" }]\n'
    assert "pyproject.toml:2: dependency-groups.a: Cyclic dependency group" in imported({"pyproject.toml": text}).err
