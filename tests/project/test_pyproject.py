"""A pyproject.toml that is a spec, from `init` to an image's cached layer."""

import json
import shutil
import tomllib

import pytest
from jsonschema import Draft7Validator
from support.installs import PYPROJECT, printed, python_says
from support.repository import Repository
from support.runnable import HOST_PLATFORM

import lockgen

TABLES = """dependencies = [
    "core>=1",  # The heart of it.
]
[project.optional-dependencies]
Plot_It = ["plots"]
[dependency-groups]
test = ["checker"]
dev = [{ include-group = "test" }, "mine[plot-it]"]
"""


@pytest.fixture
def library(library):
    for name in ("core", "plots", "checker", "later"):
        library.pypi(f"{name} 1.0")
    return library


def groups(library):
    (locked,) = lockgen.read_lock(library.lock_path).targets
    return {package.name: ",".join(package.categories) for package in locked.packages if package.manager == "pip"}


def test_the_project_its_extras_and_its_groups_are_read_each_time(library):
    library.write(TABLES)
    assert "core" in library.succeed("solve").out
    assert groups(library) == {"mine": "main", "core": "main", "plots": "dev,plot-it", "checker": "dev,test"}
    assert printed(library.project, "run", "python", "-c", "import mine, core, plots, checker; print(1)") == "1"
    assert (library.project / ".lockgen/envs/mine").is_dir()
    for old, cause in (('["checker"]', "later"), ('["plots"]', "requirements of the project"), (">=1", "requirements")):
        library.write(TABLES.replace(old, '["later"]' if "[" in old else ">=2"))
        outcome = library.run("check")
        assert outcome.code == 1 and cause in outcome.err
    library.write(TABLES, 'tasks.test = "true"')
    library.succeed("check")


def test_a_spec_that_extends_it_has_the_project_and_does_not_become_the_default(library):
    library.write(TABLES)
    (library.project / "gpu.toml").write_text('extends = "pyproject.toml"')
    assert "wrote: pyproject.conda-lock.yml" in library.succeed("solve").err
    assert (
        "mine" in library.succeed("solve", "gpu.toml").out
        and lockgen.load_spec(library.project / "gpu.toml").name == "gpu"
    )


def test_an_application_has_its_requirements_as_entries(library):
    library.write(TABLES)
    library.spec_path.write_text(library.spec_path.read_text().replace(PYPROJECT.partition("[project]")[0], ""))
    library.succeed("solve")
    assert groups(library) == {"core": "main", "plots": "dev,plot-it", "checker": "dev,test"}


def test_a_groups_source_is_followed_and_never_the_indexs_namesake(library):
    for name in ("checker", "plots"):
        (library.root / name).mkdir()
        (library.root / name / "pyproject.toml").write_text(PYPROJECT.replace("mine", name))
    repository = Repository(library.root / "plots")
    repository.commit()
    tables = TABLES.replace('["plots"]', f'["plots @ git+{repository.folder.as_uri()}@main"]')
    library.write(tables + '[tool.uv.sources]\nchecker = { path = "../checker" }')
    library.succeed("solve")
    assert {"checker 1.0 path", "plots 1.0 git"} < set(library.locked(HOST_PLATFORM))


def test_another_tools_index_is_the_default(library):
    library.write('[[tool.uv.index]]\nname = "own"\nurl = "https://own.example/simple"\n[tool.lockgen]', None)
    assert [index.location for index in lockgen.load_spec(library.spec_path).indexes] == [
        "https://own.example/simple",
        "pypi",
    ]


@pytest.mark.parametrize(
    ("tables", "own", "said"),
    [
        ('[dependency-groups]\ntest = ["a b"]', "", "pyproject.toml:9: dependency-groups.test[0]: "),
        ('dependencies = ["a b"]', "", "pyproject.toml:8: project.dependencies[0]: "),
        ('[project.optional-dependencies]\n"é" = []', "", '"é" is not a valid name'),
        ("dependencies = 1", "", "pyproject.toml:8: project.dependencies: expected a list"),
        ("", "pyton = 1", 'tool.lockgen.pyton: unknown key\nhint: did you mean "python"?'),
    ],
)
def test_a_mistake_is_named_with_its_line(library, tables, own, said):
    library.write(tables, own)
    outcome = library.run("solve")
    assert outcome.code == 2 and said in outcome.err


def test_add_and_remove_edit_the_standard_tables(library):
    library.conda("tool 1.0")
    library.pypi("core 2.0")
    library.write(TABLES)
    library.succeed("add", "later", "core<2")
    library.succeed("add", "--group", "plot-it", "later>=1")
    library.succeed("add", "--group", "docs", "checker")
    library.succeed("add", "--conda", "tool")
    library.succeed("check")
    assert {"core 1.0 wheel", "later 1.0 wheel", "tool 1.0 conda"} < set(library.locked(HOST_PLATFORM))
    text = library.spec_path.read_text()
    data = tomllib.loads(text)
    assert data["project"]["dependencies"] == ["core<2", "later"] and '"core<2",  # The heart of it.' in text
    assert data["project"]["optional-dependencies"] == {"Plot_It": ["plots", "later>=1"]}
    assert data["dependency-groups"]["docs"] == ["checker"]
    assert data["tool"]["lockgen"]["conda-dependencies"] == {"tool": "*"}
    library.succeed("remove", "later", "tool")
    library.succeed("check")
    assert "later" not in library.spec_path.read_text() + library.lock_path.read_text()
    before = library.spec_path.read_bytes()
    assert library.run("add", "missing").code == 1 and library.spec_path.read_bytes() == before


def test_init_adds_its_tables_and_keeps_every_other_byte(library):
    library.write(TABLES, None)
    before = b"\xef\xbb\xbf" + library.spec_path.read_bytes().replace(b"\n", b"\r\n").rstrip()
    library.spec_path.write_bytes(before)
    library.succeed("init", "--platform", HOST_PLATFORM, *library.sources)
    after = library.spec_path.read_bytes()
    assert after.startswith(before) and after.count(b"\n") == after.count(b"\r\n") and after.count(b"checker") == 1
    assert "environments" not in after.decode() and groups(library)["checker"] == "dev,test"
    assert "already" in library.run("init").err
    schema = json.loads(library.succeed("schema", "--pyproject").out)
    data = tomllib.loads(after.decode("utf-8-sig"))
    assert Draft7Validator(schema).is_valid(data)
    assert not Draft7Validator(schema).is_valid({"tool": {"lockgen": {"pyton": "3.11"}}})


def test_init_gives_an_environment_to_each_group_that_needs_one(library):
    library.pypi("checker 2.0")
    library.pypi("engine 1.0", extras={"cuda12": ["later"]})
    library.pypi("only-linux 1.0", on="py3-none-manylinux_2_17_x86_64")
    lists = {"test": "checker>=2", "old": "checker<2", "gpu": "engine[cuda12]", "big": "only-linux", "lost": "nowhere"}
    library.write("[dependency-groups]\n" + "".join(f'{name} = ["{text}"]\n' for name, text in lists.items()), None)
    outcome = library.succeed("init", "--platform=linux-64", "--platform=osx-arm64", *library.sources)
    assert tomllib.loads(library.spec_path.read_text())["tool"]["lockgen"]["environments"] == {
        "default": {"groups": ["test"], "targets": ["linux-64", "osx-arm64"]},
        "gpu": {"groups": ["test", "gpu"], "targets": ["linux-64-cuda12"]},
        "big": {"groups": ["test", "big"], "targets": ["linux-64"]},
        "old": {"groups": ["old"], "targets": ["linux-64", "osx-arm64"]},
    }
    assert "warning: the group lost is in no environment" in outcome.err
    assert library.succeed("check").err.count("ok:") == 4


def test_no_local_needs_only_the_spec_and_the_lock(library):
    (library.project / "src").mkdir()
    library.write(TABLES, 'verify.code = { imports = "src" }')
    library.succeed("solve")
    layer = library.project / "layer"
    layer.mkdir()
    for file in (library.spec_path, library.lock_path):
        shutil.copy(file, layer)
    library.succeed("install", layer / "pyproject.toml", "--no-local", "--prefix", "p")
    assert python_says(library.project / "p", "import core, mine") == "ModuleNotFoundError: No module named 'mine'"
    (layer / "pyproject.toml").write_text(library.spec_path.read_text().replace("core>=1", "core>=2"))
    assert library.run("install", layer / "pyproject.toml", "--no-local", "--prefix", "p").code == 1
    whole = json.loads(library.succeed("install", "--prefix", "p", "--json").out)
    assert [package["name"] for package in whole["added"]] == ["mine"]


def test_the_projects_requirements_come_first_in_a_diff_and_many_pins_take_one_note(library):
    tools = [f"a{number}" for number in range(20)]
    for name in tools:
        library.pypi(f"{name} 1.0")
    library.write(f'dependencies = ["core"]\n[dependency-groups]\nlint = {json.dumps(tools)}')
    library.succeed("solve")
    old = shutil.copy(library.lock_path, library.project / "old-lock.yml")
    for name in ("core", *tools):
        library.pypi(f"{name} 2.0")
    library.write(f'dependencies = ["core"]\n[dependency-groups]\nlint = {json.dumps(tools)}', 'exclude = ["later"]')
    outcome = library.succeed("solve")
    assert "the lock keeps 21 packages below their newest releases, such as core;" in outcome.err
    assert len((outcome.out + outcome.err).splitlines()) < 24
    upgrade = library.succeed("solve", "--upgrade")
    assert "changes in groups (20)" in upgrade.out and len((upgrade.out + upgrade.err).splitlines()) < 24
    text = library.succeed("diff", old, library.lock_path, "--markdown").out
    assert text.index("`core`") < text.index("The groups' packages") < text.index("`a0`") and "<details" not in text
