"""Generated recipes, and what is said about a recipe that is wrong."""

import json

import pytest
import yaml
from support.packages import core_metadata, tar_of

from lockgen.build.workdir import mac_exports
from lockgen.recipe.render import RecipeContext, render
from lockgen.recipe.written import SHIPPED, read_recipe, shipped_folder
from lockgen.spec.targets import Target

RUNS = "raise SystemExit('the sdist was run')\n"
EXTENSION = f"{RUNS}setup(ext_modules=[Extension('pkg.fast', ['fast.c'])])\n"


def publish(world, files, version="1.2.3", head=None, uploaded="2026-06-01"):
    files = {"PKG-INFO": head or core_metadata("pkg", version, spec_version="2.2"), "setup.py": EXTENSION, **files}
    data = tar_of({f"pkg-{version}/{path}": text for path, text in files.items()}, "w:gz")
    world.publish("pkg", f"pkg-{version}.tar.gz", data, uploaded=uploaded)


def new(world, requirement="pkg"):
    world.spec("")
    outcome = world.run("recipe", "new", requirement, "--spec", "env.toml", "--json")
    assert outcome.code == 0, outcome.err
    return (world.project / json.loads(outcome.out)["path"]).read_text(), outcome


def rendered(text, platform="linux-64", python="3.11"):
    return render(text, RecipeContext("1.2.3", Target.default(platform), python), "recipe")


@pytest.mark.parametrize(
    ("files", "compilers", "host"),
    [
        ({"a.c": '#include <zlib.h>\n#include "png.h"', "vendor/png.h": ""}, ["gcc"], ["zlib"]),
        ({"a.cpp": "", "tests/b.f90": ""}, ["gcc", "gxx"], []),
        ({"a.F90": ""}, ["gcc", "gfortran"], []),
        ({"src/lib.rs": ""}, ["gcc", "rust"], []),
        (
            {"a.pyx": '# distutils: language = c++\ncdef extern from "hdf5.h":'},
            ["gcc", "gxx"],
            ["cython", "hdf5 * nompi*"],
        ),
    ],
)
def test_compilers_and_libraries_follow_from_the_sources(world, files, compilers, host):
    publish(world, files)
    recipe = rendered(new(world)[0])
    assert recipe.build == (*(f"{compiler}_linux-64" for compiler in compilers), "sysroot_linux-64 2.28.*")
    assert recipe.host == ("python", "pip", "setuptools >=40.8.0", "wheel", *host)


@pytest.mark.parametrize(("interface", "needs_swig"), [("%module fast\n", True), ("int preprocessed;\n", False)])
def test_swig_is_a_build_tool_if_the_sources_have_a_module_for_it(world, interface, needs_swig):
    publish(world, {"a.c": "", "fast.i": interface})
    assert ("swig" in rendered(new(world)[0]).build) == needs_swig


def test_what_the_helpers_of_setup_py_import_is_a_build_requirement(world):
    helpers = {
        "setup_build.py": "import setup_configure\ndef run():\n    import numpy\n",
        "setup_configure.py": "import setup_build\nimport pkgconfig\n",
        "unused.py": "import jinja2\n",
    }
    publish(world, {"setup.py": f"import os, setup_build\n{EXTENSION}", "a.c": "", **helpers})
    assert rendered(new(world)[0]).host[4:] == ("numpy", "pkgconfig")


@pytest.mark.parametrize(
    ("version", "newest_python", "next_python", "numpy"),
    [
        ("2.10.0", "3.11", "3.12", "numpy <1.24"),
        ("3.1.0", "3.11", "3.12", "numpy <1.24"),
        ("3.2.1", "3.12", "3.13", "numpy <2"),
        ("3.10.0", "3.12", "3.13", "numpy <2"),
    ],
)
def test_an_old_h5py_gets_a_numpy_that_it_runs_with(version, newest_python, next_python, numpy):
    recipe = read_recipe(shipped_folder() / "h5py", SHIPPED)
    newest, too_new = (
        render(recipe.text, RecipeContext(version, Target.default("linux-64"), python), "h5py")
        for python in (newest_python, next_python)
    )
    assert recipe.covers(version) and numpy in newest.host
    assert "cython >=0.29.15,<1" in newest.host
    assert (newest.skipped, too_new.skipped) == (False, True)


def test_markers_become_selectors(world):
    requires = ['old; python_version < "3.11"', 'mac>=2; sys_platform == "darwin"', 'docs; extra == "docs"', "tables"]
    tools = '[build-system]\nrequires = ["scikit-build-core~=0.9", "oldest-supported-numpy", "cmake>=3"]'
    publish(world, {"pyproject.toml": tools}, head=core_metadata("pkg", "1.2.3", requires, spec_version="2.2"))
    text, _ = new(world)
    assert rendered(text).run == ("python", "pytables")
    assert rendered(text, "osx-arm64", "3.10").run == ("python", "old", "mac", "pytables")
    assert rendered(text).host[2:] == ("scikit-build-core ~=0.9", "numpy")
    assert rendered(text).build[-2:] == ("cmake", "ninja")


def test_text_from_an_sdist_stays_text(world):
    head = core_metadata("pkg", "1.2.3", spec_version="2.2")
    head += "Summary: ${{ env.get('HOME') }} {% if %} `id`\nLicense: ${{ x }} BSD\n"
    publish(world, {"LICENSE": "", "LICENSE-${{ y }}": "", "../../escape.c": ""}, head=head)
    text, _ = new(world)
    assert yaml.safe_load(text)["about"] == {
        "summary": "env.get('HOME')   if  id",
        "license": "LicenseRef-x-BSD",
        "license_file": ["LICENSE"],
    }
    assert rendered(text).name == "pkg"


def test_the_written_recipe_is_used_and_never_overwritten(world):
    world.conda("libgcc 14.1")
    publish(world, {"a.c": ""})
    publish(world, {"a.c": ""}, version="2.0")
    text, _ = new(world, "pkg==1.2.3")
    assert yaml.safe_load(text)["extra"]["lockgen"]["versions"] == "==1.2.*"
    assert world.run("recipe", "new", "pkg", "--spec", "env.toml").code == 2
    for bound, origin in (("==1.2.3", "./recipes/pkg"), ("==2.0", "generated")):
        world.spec(f"[dependencies]\npkg = '{bound}'")
        assert world.solve().code == 0
        assert f'"origin":"{origin}"' in world.lock_path.read_text()


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [("", []), ("install_requires=['dep>=1'], extras_require={'x': ['other']}", ["dep 1.0 wheel"])],
)
def test_an_old_sdists_literal_requirements_are_read(world, arguments, expected):
    world.conda("libgcc 14.1")
    world.pypi("dep 1.0")
    head = core_metadata("pkg", "1.2.3", spec_version="1.0")
    publish(world, {"setup.py": f"{RUNS}setup(ext_modules=[1], {arguments})"}, head=head)
    world.spec("[dependencies]\npkg = { source = 'recipe' }\n[targets.linux-64]")
    assert world.solve().code == 0
    assert world.locked() == [*expected, "libgcc 14.1 conda", "pkg 1.2.3 recipe"]


def test_computed_requirements_are_not_guessed(world):
    head = core_metadata("pkg", "1.2.3", spec_version="1.0")
    publish(world, {"setup.py": f"{RUNS}setup(ext_modules=[1], install_requires=read())"}, head=head)
    world.spec("[dependencies]\npkg = { source = 'recipe' }")
    refused = world.solve()
    assert refused.code == 1
    assert "lockgen recipe new pkg==1.2.3" in refused.err
    assert "list them in requirements.run" in new(world)[1].err


@pytest.mark.parametrize(("requirement", "code"), [("absent", 1), ("pkg==9", 1), ("../pkg", 2), ("pkg[x]", 2)])
def test_recipe_new_refuses_what_it_cannot_find(world, requirement, code):
    publish(world, {})
    world.spec("")
    refused = world.run("recipe", "new", requirement, "--spec", "env.toml")
    assert (refused.code, requirement in refused.err) == (code, True)
    assert not (world.project / "recipes").exists()


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("lockgen: {}", "lockgen: {version: '1'}", 'extra.lockgen.version: unknown key\nhint: did you mean "versions"'),
        ("lockgen: {}", "lockgen: {versions: latest}", '"latest" is not a range'),
        ("lockgen: {}", "lockgen: [", "not valid YAML"),
        ("run: [python]", "run: ['${{ nothing }}']", "cannot be rendered"),
        ("run: [python]", "runs: [python]", "runs"),
        ("extra:", "outputs: []\nextra:", "builds one package from a recipe"),
        ('{"python": {"imports": ["lib"]}}', '{"downstream": "app"}', "runs only python, script"),
    ],
)
def test_a_wrong_recipe_is_bad_input(world, project, old, new, expected):
    path = project.recipe("lib")
    path.write_text(path.read_text().replace(old, new))
    world.spec("[dependencies]\nlib = '*'")
    refused = world.solve()
    assert refused.code == 2
    assert "recipes/lib/recipe.yaml" in refused.err
    assert expected in refused.err


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ("[recipes]\nfolders = ['absent']", 'recipes.folders[0]: "absent" is not a folder'),
        ("[recipes]\nfolder = ['.']", "recipes.folder: unknown key"),
        ("[recipes.lib]\npatches = ['absent']", '"absent" is not a file'),
        ("[recipes.lib]\ncheckouts.xla = 'recipes'", 'the recipe takes no checkout "xla"'),
    ],
)
def test_wrong_settings_are_bad_input(world, project, table, expected):
    project.recipe("lib")
    world.spec(f"[dependencies]\nlib = '*'\n{table}")
    refused = world.solve()
    assert (refused.code, expected in refused.err) == (2, True), refused.err


def test_a_lock_with_recipes_is_the_same_offline_and_after_a_move(world, project, tmp_path):
    project.recipe("lib")
    project.lock()
    before = world.lock_path.read_text()
    assert str(tmp_path) not in before
    world.lock_path.unlink()
    world.project = world.project.rename(tmp_path / "moved")
    assert world.solve("--offline").code == 0
    assert (world.project / "env.conda-lock.yml").read_text() == before


def test_an_old_sdist_gets_the_tools_of_its_day(world):
    publish(world, {"a.pyx": ""}, uploaded="2021-01-20")
    recipe = rendered(new(world)[0])
    assert "cython <3" in recipe.host and "gcc_linux-64 <13" in recipe.build


def test_what_setup_py_starts_and_imports_is_there(world):
    publish(world, {"setup.py": f"import pybind11\n{EXTENSION}Popen(['make', 'libfast.a'])\n", "a.c": ""})
    recipe = rendered(new(world)[0])
    assert "make" in recipe.build and "pybind11" in recipe.host


def test_a_build_on_a_mac_finds_the_sdk_and_is_for_the_targets_system(monkeypatch):
    monkeypatch.setenv("SDKROOT", "/an sdk")
    lines = mac_exports(Target.default("osx-arm64")).splitlines()
    assert {"export SDKROOT='/an sdk'", "export MACOSX_DEPLOYMENT_TARGET=13.0"} <= set(lines)
    assert mac_exports(Target.default("linux-64")) == ""
