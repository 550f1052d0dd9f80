import codecs
import json
import tomllib

import pytest

SPEC = """\
# What the model needs.
[dependencies]
alpha = ">=1"   # keep me
Beta_Lib = { version = "*", extras = ["fast"] }
ruamel.yaml = "*"
# gamma = "*"

# Only for the cluster.
[targets.linux-64]
glibc = '2.28'
"""


@pytest.fixture
def project(world):
    for label in ("alpha 1.0", "alpha 2.0", "gamma 1.0", "ruamel.yaml 1.0"):
        world.pypi(label)
    world.pypi("beta-lib 1.0", extras={"fast": [], "slow": ["gamma"]})
    world.conda("hdf5 1.14.3 nompi_0")
    world.spec(SPEC)
    return world


def edit(world, command, *arguments):
    before = world.spec_path.read_text()
    outcome = world.run(command, "env.toml", *arguments)
    assert outcome.code == 0, outcome.err
    return before, world.spec_path.read_text()


def test_add_writes_one_line_and_moves_nothing_else(project):
    project.solve()
    project.pypi("alpha 3.0")
    before, after = edit(project, "add", "Gamma >= 1")
    assert after == before.replace('# gamma = "*"\n', '# gamma = "*"\ngamma = ">=1"\n')
    assert project.locked() == ["alpha 2.0 wheel", "beta-lib 1.0 wheel", "gamma 1.0 wheel", "ruamel-yaml 1.0 wheel"]


def test_remove_takes_one_line_and_its_package(project):
    before, after = edit(project, "remove", "beta.lib", "ruamel-yaml")
    assert after == before.replace('Beta_Lib = { version = "*", extras = ["fast"] }\nruamel.yaml = "*"\n', "")
    assert project.locked() == ["alpha 2.0 wheel"]


@pytest.mark.parametrize(
    ("arguments", "old", "new"),
    [
        (["alpha<2"], 'alpha = ">=1"', 'alpha = "<2"'),
        (["ALPHA"], "", ""),
        (["alpha[x]"], 'alpha = ">=1"', 'alpha = { version = ">=1", extras = ["x"] }'),
        (["beta-lib[slow]"], '["fast"]', '["fast", "slow"]'),
        (["ruamel.yaml==1.0"], 'yaml = "*"', 'yaml = "==1.0"'),
    ],
)
def test_an_entry_is_changed_where_it_stands(project, arguments, old, new):
    before, after = edit(project, "add", "--no-solve", *arguments)
    assert after == before.replace(old, new)


@pytest.mark.parametrize(
    ("arguments", "added"),
    [
        (["--conda", "hdf5=1.14=nompi*"], '[conda-dependencies]\nhdf5 = { version = "==1.14", build = "nompi*" }'),
        (["--group", "dev", "gamma"], '[groups.dev.dependencies]\ngamma = "*"'),
        (["--pypi", "--target", "linux-64", "gamma"], '[targets.linux-64.pypi-dependencies]\ngamma = "*"'),
        (["--group", "a", "g; os_name=='nt'"], "[groups.a.dependencies]\ng = { marker = 'os_name == \"nt\"' }"),
        (
            ["--group", "a", "g @ git+ssh://git@example.org/g.git@v1#subdirectory=src"],
            '[groups.a.dependencies]\ng = { git = "ssh://git@example.org/g.git", ref = "v1", subdirectory = "src" }',
        ),
    ],
)
def test_a_new_table_goes_at_the_end(project, arguments, added):
    before, after = edit(project, "add", "--no-solve", *arguments)
    assert after == f"{before}\n{added}\n"


def test_naming_a_source_moves_the_entry_with_its_bound(project):
    data = tomllib.loads(edit(project, "add", "--no-solve", "--pypi", "alpha")[1])
    assert data["pypi-dependencies"] == {"alpha": ">=1"}
    assert "alpha" not in data["dependencies"]


def test_a_folder_is_named_without_running_it_and_relative_to_the_spec(project):
    (project.project / "lib").mkdir()
    (project.project / "lib/setup.py").write_text("NAME = 'My_Lib'\nraise SystemExit\nsetup(name=NAME)\n")
    (project.project / "envs").mkdir()
    spec = project.spec_path.rename(project.project / "envs/a.toml")
    assert project.run("add", "envs/a.toml", "--no-solve", "-e", "lib[x]").code == 0
    entry = tomllib.loads(spec.read_text())["dependencies"]["my-lib"]
    assert entry == {"path": "../lib", "editable": True, "extras": ["x"]}


def test_the_first_target_table_keeps_the_default_targets(project):
    project.spec_path.write_text('python = "3.11"')
    targets = tomllib.loads(edit(project, "add", "--no-solve", "--target", "linux-64", "gamma")[1])["targets"]
    assert targets == {"linux-64": {"dependencies": {"gamma": "*"}}, "linux-aarch64": {}, "osx-arm64": {}}


@pytest.mark.parametrize(
    "layout",
    [
        'targets.win-64.dependencies.a = "*"\n',
        'targets = { win-64 = { dependencies = { a = "*" } } }\n',
        '[targets.win-64]\ndependencies = { a = "*" }  # c\n',
        '[targets.win-64.dependencies.a]\nversion = "*"  # c\n',
        '[targets.win-64]\n[env]\n[targets.win-64.dependencies]\n"a" = "*"',
    ],
)
def test_every_layout_of_toml_can_be_edited(project, layout):
    project.spec_path.write_text('python = "3.11"\n' + layout)
    edit(project, "add", "--no-solve", "--target", "win-64", "a[x]>1", "b")
    text = edit(project, "add", "--no-solve", "--target", "win-64", "--conda", "c")[1]
    assert tomllib.loads(text)["targets"]["win-64"] == {
        "dependencies": {"a": {"version": ">1", "extras": ["x"]}, "b": "*"},
        "conda-dependencies": {"c": "*"},
    }
    assert ("# c" in text) == ("# c" in layout)
    target = tomllib.loads(edit(project, "remove", "--no-solve", "a", "b", "c")[1])["targets"]["win-64"]
    assert not any(target.values())


@pytest.mark.parametrize(
    ("mark", "encoding", "end"),
    [(codecs.BOM_UTF8, "utf-8", "\r\n"), (codecs.BOM_UTF16_LE, "utf-16-le", "\r\n"), (b"", "utf-8", "\n")],
)
def test_encoding_and_line_ends_survive(project, mark, encoding, end):
    def saved(text):
        return mark + ("# é, with an end of its own\n" + text.replace("\n", end)).encode(encoding)

    text = project.spec_path.read_text()
    project.spec_path.write_bytes(saved(text))
    assert project.run("add", "env.toml", "--no-solve", "gamma").code == 0
    assert project.spec_path.read_bytes() == saved(text.replace('# gamma = "*"\n', '# gamma = "*"\ngamma = "*"\n'))


@pytest.mark.parametrize(
    ("arguments", "code", "says"),
    [
        (["add", "gamma", "alpha>9"], 1, "are as they were"),
        (["add", "gamma", "--dry-run"], 0, "would be written"),
        (["add", "gamma=1.0"], 2, 'write "gamma==1.0"'),
        (["add", "python==3.12"], 2, "python key"),
        (["add", "other::hdf5"], 2, "--conda"),
        (["add", "--conda", "other::hdf5"], 2, 'does not list the channel "other"'),
        (["add", "--target", "mac", "gamma"], 2, 'no target "mac"'),
        (["add", "--group", "Dev Tools", "gamma"], 2, "a group's name"),
        (["add", "g @ https://me:hunter2@example.org/g-1.tar.gz"], 2, "credential"),
        (["remove", "alpha", "alhpa2"], 2, 'no entry "alhpa2"'),
        (["remove", "--conda", "alpha"], 2, "only in [dependencies]"),
    ],
)
def test_nothing_changes_unless_all_of_it_works(project, arguments, code, says):
    project.solve()
    before = {path: path.read_bytes() for path in project.project.iterdir()}
    outcome = project.run(arguments[0], "env.toml", *arguments[1:])
    assert (outcome.code, says in outcome.err) == (code, True), outcome.err
    assert "hunter2" not in outcome.err
    assert {path: path.read_bytes() for path in project.project.iterdir()} == before


def test_an_edit_made_during_the_solve_is_not_lost(project):
    mine = project.spec_path.read_text() + "# typed meanwhile\n"
    project.server.intercept = lambda handler: project.spec_path.write_text(mine) and False
    outcome = project.run("add", "env.toml", "gamma", "--json")
    assert "changed during the solve" in json.loads(outcome.out)["errors"][0]["message"]
    assert project.spec_path.read_text() == mine
    assert not project.lock_path.exists()


def test_an_index_given_by_its_url_serves_only_that_package(world):
    world.pypi("alpha 1.0", index="lab")
    world.pypi("alpha 9.0")
    world.spec("")
    url = f"{world.server.url}/lab/simple"
    assert world.run("add", "env.toml", "alpha", "--index", url).code == 0
    assert world.locked() == ["alpha 1.0 wheel"]
    assert f'{{ name = "127.0.0.1-lab", url = "{url}", explicit = true }}]' in world.spec_path.read_text()
    before = world.spec_path.read_text()
    assert world.run("add", "env.toml", "alpha", "--index", f"{url}/").code == 0
    assert "secret" not in world.run("add", "env.toml", "alpha", "--index", url.replace("//", "//me:secret@")).err
    assert "use pypi" not in world.run("add", "env.toml", "alpha", "--index", "nowhere").err
    assert world.spec_path.read_text() == before


def test_a_poetry_project_needs_no_build_and_its_groups_are_mentioned(world):
    for label in ("alpha 1.5", "alpha 2.0", "beta 1.0", "poetry-core 1.0"):
        world.pypi(label)
    (world.project / "pyproject.toml").write_text(
        '[tool.poetry]\nname = "mylib"\nversion = "0.1"\n'
        '[tool.poetry.dependencies]\npython = "^3.9"\nalpha = "^1.2"\nbeta = { version = "*", optional = true }\n'
        '[build-system]\nrequires = ["poetry-core"]\nbuild-backend = "poetry.core.masonry.api"\n'
        '[dependency-groups]\ntest = ["beta>=1"]\n'
    )
    world.spec("")
    outcome = world.run("add", "env.toml", "-e", ".")
    assert "left out (test); `lockgen init pyproject.toml`" in outcome.err
    assert world.locked() == ["alpha 1.5 wheel", "mylib 0.1 path"]
