"""Real projects' files: GPUs, other tools' locks, and what pixi and Poetry allow."""

import json
import shlex

import pytest

import lockgen

CHANNELS = "channels: [@@/channel]\n"
PIXI = '[workspace]\nchannels = ["@@/channel"]\nplatforms = ["linux-64"]\n[dependencies]\npython = "3.11.*"\n'


@pytest.mark.parametrize(
    ("files", "cuda", "mac", "linux"),
    [
        ({"requirements.txt": "jax[cuda12]==0.4.30"}, "12.0", ["jax==0.4.30"], ["jax[cuda12]==0.4.30"]),
        (
            {"requirements.txt": "--extra-index-url @@/whl/cu121\ntorch==2.3.0+cu121"},
            "12.1",
            ["torch==2.3.0"],
            ["torch==2.3.0+cu121"],
        ),
        ({"environment.yml": "dependencies: [cudatoolkit=11.8, scipy]"}, "11.8", ["scipy"], ["cudatoolkit", "scipy"]),
        ({"environment.yml": "dependencies: [cuda-version=12.4]"}, "12.4", [], ["cuda-version"]),
    ],
)
def test_a_gpu_goes_to_linux_64_alone(imported, bare_world, files, cuda, mac, linux):
    assert f'has cuda = "{cuda}"' in imported(files).err
    targets = {wanted.target.name: wanted for wanted in lockgen.load_spec(bare_world.spec_path).targets}

    def entries(name):
        python = [str(entry).replace(" ", "") for entry in targets[name].python_entries]
        return python + [entry.name for entry in targets[name].conda_entries]

    assert [wanted.target.cuda for wanted in targets.values()] == [cuda, None, None]
    assert (entries("osx-arm64"), entries("linux-64")) == (mac, linux)
    assert imported(files, "--cuda", "13.0", "--force").spec["targets"]["linux-64"]["cuda"] == "13.0"


PINNED = 'name = "lib"\nversion = "1.0"\n'
WHEEL = "@@/index/files/lib-1.0-py3-none-any.whl"
LOCKS = {
    "uv.lock": f"version = 1\n[[package]]\n{PINNED}source = {{ registry = '@@/index/simple' }}\n",
    "poetry.lock": f"[[package]]\n{PINNED}[metadata]\nlock-version = '2.1'\n",
    "pylock.toml": f"lock-version = '1.0'\n[[packages]]\n{PINNED}",
    "pixi.lock": json.dumps(
        {
            "version": 6,
            "environments": {"default": {"packages": {"linux-64": [{"pypi": WHEEL}]}}},
            "packages": [{"pypi": WHEEL, "name": "lib", "version": "1.0"}],
        }
    ),
}
PROJECT = f"{CHANNELS}dependencies: [python=3.11, {{pip: [-i @@/index/simple, lib]}}]"


@pytest.mark.parametrize("name", LOCKS)
def test_another_tools_lock_gives_the_versions(imported, world, name):
    world.pypi("lib 1.0")
    world.pypi("lib 2.0")
    files = {"environment.yml": PROJECT, name: LOCKS[name]}
    assert name in imported(files, "--platform=linux-64", solve=True).err
    assert world.locked() == ["lib 1.0 wheel"]
    assert imported(files, "--no-pins", "--force", solve=True).code == 0 and world.locked() == ["lib 2.0 wheel"]
    damaged = imported({**files, name: LOCKS[name].replace("version", "verison")}, "--force", solve=True)
    assert damaged.code == 2 and name in damaged.err and "--no-pins" in damaged.err


def test_what_pixi_allows(imported):
    text = PIXI.replace('["linux-64"]', '[{ platform = "linux-64", name = "gpu" }]')
    text += 'lib = {\n  version = ">=1",\n}\n[constraints]\nother = "<3"\n'
    result = imported({"pixi.toml": text})
    assert result.spec["conda-dependencies"]["lib"] == ">=1"
    assert "linux-64" in result.text and "other" in result.text + result.err


def test_environments_that_exclude_each_other_stay_environments(imported, world):
    for label in ("lib 1.0", "lib 2.0", "tool 1.0"):
        world.conda(label)
    features = "".join(f'[feature.v{n}.dependencies]\nlib = "{n}.*"\n' for n in (1, 2))
    text = f'{PIXI}tool = "*"\n{features}[environments]\nold = ["v1"]\nnew = ["v2"]\n'
    assert (result := imported({"pixi.toml": text}, solve=True)).code == 0, result.err
    assert result.spec["conda-dependencies"]["tool"] == "*" and world.run("check").code == 0
    assert sorted(path.name for path in world.project.glob("*.toml")) == ["env.toml", "pixi.toml"]
    for name, version in (("old", "1.0"), ("new", "2.0")):
        assert result.spec["environments"][name] == {"conda-dependencies": {"lib": f"{version[0]}.*"}}
        (locked,) = lockgen.read_lock(world.project / f"env@{name}.conda-lock.yml").targets
        assert locked.conda_package("lib").version == version


def test_poetrys_alternatives(imported):
    text = '[tool.poetry.dependencies]\npython = "^3.11"\nnear = "^1.2 || ^2.0"\nfar = "1.0.1 || ^3.0"\n'
    result = imported({"pyproject.toml": text})
    bounds = {name: set(bound.split(",")) for name, bound in result.spec["pypi-dependencies"].items()}
    assert bounds == {"near": {">=1.2", "<3"}, "far": {">=3.0", "<4"}}
    assert "pyproject.toml:4" in result.err


def test_the_command_for_the_targets_that_lock_works(imported, world):
    world.pypi("lib 1.0", on="linux-64")
    result = imported({"environment.yml": PROJECT}, solve=True)
    assert result.code == 1 and not result.text
    command = result.err.partition("it locks on linux-64; for that, run `")[2].partition("`")[0]
    assert world.run(*shlex.split(command)[1:]).code == 0 and world.locked() == ["lib 1.0 wheel"]


def test_plain_tasks_are_kept_and_the_others_are_named(imported):
    tasks = """
[tasks]
plain = "make all"
words = { cmd = ["python", "a.py"], cwd = "src", env = { DATA = "$HOME/data" }, depends-on = ["plain"], inputs = ["a"] }
alias = [{ task = "words" }]
greet = { cmd = "echo {{ name }}", args = ["name"] }
after = { cmd = "true", depends-on = ["greet"] }
rooted = "ls $PIXI_PROJECT_ROOT"
upload = { cmd = "twine upload", env = { HF_TOKEN = "hf_abcdefgh" } }
[target.osx-arm64.tasks]
open = "open ."
"""
    result = imported({"pixi.toml": PIXI + tasks})
    words = {"command": "python a.py", "depends-on": ["plain"], "cwd": "src", "env": {"DATA": {"expand": "$HOME/data"}}}
    assert result.spec["tasks"] == {"plain": "make all", "words": words, "alias": {"depends-on": ["words"]}}
    for name in ("greet", "after", "rooted", "upload", "open"):
        assert f"the task {name} was not carried over" in result.err
    assert "hf_abcdefgh" not in result.err + result.text


def test_add_takes_condas_program_over_an_abandoned_upload(world):
    world.conda("encoder 7.0", on="linux-64")
    world.pypi("encoder 1.4", sdist="pure", uploaded="2018-01-01")
    world.spec("")
    assert world.run("add", "encoder").code == 0 and world.locked() == ["encoder 7.0 conda"]


@pytest.mark.parametrize("source", ["{ registry = '@@/index/simple' }", "'registry+@@/index/simple'"])
def test_a_uv_lock_with_the_older_tables_gives_the_versions(imported, world, source):
    world.pypi("lib 1.0")
    world.pypi("lib 2.0")
    files = {"environment.yml": PROJECT, "uv.lock": f"version = 1\n[[distribution]]\n{PINNED}source = {source}\n"}
    assert imported(files, "--platform=linux-64", solve=True).code == 0
    assert world.locked() == ["lib 1.0 wheel"]
