import sys

import pytest
import yaml
from support.installs import install, lock, names, python_says
from support.runnable import HOST_PLATFORM

from lockgen import CheckError, InputError
from lockgen.host.probe import Host
from lockgen.install.environment import choose_environment

LINUX = {"platform": "linux-64", "glibc": "2.35"}


def chosen(world, host, **options):
    return choose_environment(world.lock_path, host=host, **options)


def test_the_target_follows_the_hardware_and_the_driver(world):
    gpus = "".join(f'[targets.cuda{major}]\nplatform = "linux-64"\ncuda = "{major}.4"\n' for major in (11, 12))
    lock(world, f"[targets.osx-arm64]\n[targets.linux-64]\n{gpus}")
    for cuda, name in [(None, "linux-64"), ("10.2", "linux-64"), ("11.8", "cuda11"), ("13.0", "cuda12")]:
        environment = chosen(world, Host(**LINUX, cuda=cuda))
        assert (environment.locked.target.name, environment.notes) == (name, ())
    (note,) = chosen(world, Host(**LINUX), target="cuda12").notes
    assert note.level == "note" and "no NVIDIA driver" in note.text
    (note,) = chosen(world, Host(**LINUX, cuda="11.8"), target="cuda12").notes
    assert note.level == "warning" and "only 11.8" in note.text
    mac = chosen(world, Host("osx-arm64", rosetta=True, macos="14.5"))
    assert mac.locked.target.name == "osx-arm64" and "Rosetta" in mac.notes[0].text


@pytest.mark.parametrize(
    ("host", "target", "said"),
    [
        (
            Host("linux-aarch64", glibc="2.35"),
            None,
            r"this machine is linux-aarch64\nhint: add \[targets.linux-aarch64",
        ),
        (
            Host("linux-64", glibc="2.17"),
            None,
            r'needs glibc 2.28, and this machine has 2.17\nhint: set glibc = "2.17"',
        ),
        (Host("linux-64", musl=True), None, "has musl"),
        (Host("osx-arm64", macos="12.1"), None, "needs macOS 13.0, and this machine has 12.1"),
        (Host(**LINUX), "osx-arm64", "it is for osx-arm64, and this machine is linux-64"),
    ],
)
def test_an_unfit_host_is_refused(world, host, target, said):
    lock(world, "[targets.osx-arm64]\n[targets.linux-64]\n")
    with pytest.raises(CheckError, match=said):
        chosen(world, host, target=target)


def test_a_missing_or_stale_lock_is_refused_with_the_command_that_mends_it(world, prefix):
    world.spec("")
    missing = world.run("install", "env.toml")
    lock(world, "")
    world.spec('[dependencies]\nnew = "*"\n')
    for outcome in (missing, world.run("install", "env.toml"), world.run("install", "env.conda-lock.yml")):
        assert outcome.code == 1 and outcome.err.endswith("hint: run `lockgen solve env.toml`\n")
    assert not prefix.parent.parent.exists()
    world.spec_path.unlink()
    assert install(world, source="env.conda-lock.yml")["prefix"] == str(prefix)


def test_a_target_that_was_never_solved_matters_only_where_it_is_wanted(world):
    lock(world, "[targets.osx-arm64]\n[targets.linux-64]\n", "--target", "linux-64")
    assert chosen(world, Host(**LINUX)).locked.target.name == "linux-64"
    with pytest.raises(CheckError, match="osx-arm64: this target is not in the lock"):
        chosen(world, Host("osx-arm64"))
    with pytest.raises(InputError, match='did you mean "linux-64"'):
        chosen(world, Host(**LINUX), target="linux64")


def as_another_tools(world, edit):
    """Leave only what conda-lock writes."""
    document = yaml.safe_load(world.lock_path.read_text())
    del document["metadata"]["custom_metadata"]
    edit({package["name"]: package for package in document["package"]}, document["package"])
    world.lock_path.write_text(yaml.safe_dump(document))


def test_groups_are_the_categories_of_the_lock(world):
    for name in ("base", "tester", "writer"):
        world.pypi(f"{name} 1.0")
    tables = {"dependencies": "base", "groups.test.dependencies": "tester", "groups.docs.dependencies": "writer"}
    lock(world, "".join(f'[{table}]\n{name} = "*"\n' for table, name in tables.items()))
    source = world.lock_path
    assert names(install(world, "--no-groups", source=source)["added"]) == ["base", "pip", "python"]
    assert names(install(world, "--group", "test", source=source)["added"]) == ["tester"]
    assert choose_environment(source, as_installed=True).groups == {"test"}
    assert names(install(world, source=source)["added"]) == ["writer"]
    assert names(install(world, "--group", "docs", source=source)["removed"]) == ["tester"]
    outcome = world.run("install", source, "--group", "tset")
    assert outcome.code == 2 and 'did you mean "test"' in outcome.err


def test_another_tools_lock_may_have_only_md5_and_a_distribution_twice(world, prefix):
    world.conda("twice 1.0", provides=True)
    world.pypi("twice 2.0")
    lock(world, '[pypi-dependencies]\ntwice = "*"\n')
    wheel = yaml.safe_load(world.lock_path.read_text())["package"][-1]
    lock(world, '[conda-dependencies]\ntwice = "*"\n')

    def edit(packages, entries):
        del packages["twice"]["hash"]["sha256"]
        entries.append(wheel)

    as_another_tools(world, edit)
    assert len(install(world, source=world.lock_path)["clashes"]) == 1
    assert python_says(prefix, "import twice; print(twice.__version__)") == "2.0"
    assert install(world, source=world.lock_path)["changed"] is False


def test_another_tools_lock_has_the_floor_of_its_packages_and_needs_hashes(world):
    world.conda("modern 1.0", on="linux-64", depends="__glibc >=2.28")
    lock(world, '[conda-dependencies]\nmodern = "*"\n[targets.linux-64]\n')
    as_another_tools(world, lambda packages, entries: None)
    assert chosen(world, Host(**LINUX)).locked.conda_package("modern")
    with pytest.raises(CheckError, match=r"modern needs __glibc >=2\.28"):
        chosen(world, Host("linux-64", glibc="2.17"))
    lock(world, f"[targets.{HOST_PLATFORM}]\n")
    as_another_tools(world, lambda packages, entries: packages["pip"].update(hash={}))
    outcome = world.run("install", world.lock_path)
    assert outcome.code == 2 and "the lock has no hash for" in outcome.err


def test_a_name_goes_where_conda_looks(world, tmp_path, monkeypatch):
    lock(world, "")

    def place():
        return choose_environment(world.spec_path, name="work").prefix

    assert place() == tmp_path / "home/.conda/envs/work"
    (tmp_path / "home/miniforge3/conda-meta").mkdir(parents=True)
    assert place() == tmp_path / "home/miniforge3/envs/work"
    (tmp_path / "opt/conda-meta").mkdir(parents=True)
    monkeypatch.setenv("CONDA_EXE", str(tmp_path / "opt/bin/conda"))
    assert place() == tmp_path / "opt/envs/work"
    (tmp_path / "home/.condarc").write_text("envs_dirs:\n  - ~/scratch\n")
    assert place() == tmp_path / "home/scratch/work"
    (tmp_path / "opt/envs/work/conda-meta").mkdir(parents=True)
    assert place() == tmp_path / "opt/envs/work"


def test_what_is_not_ours_to_take_is_refused(world, tmp_path, monkeypatch):
    lock(world, "")
    folder = tmp_path / "theirs"
    files = ("docs/thesis.tex", "base/conda-meta/history", "base/condabin/conda", "ice/conda-meta/frozen")
    for path in (*files, "own/conda-meta/history"):
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).touch()
    monkeypatch.setattr(sys, "prefix", str(folder / "own"))
    before = sorted(folder.rglob("*"))
    for arguments, said in [
        (["--prefix", folder / "docs"], "is not a conda environment"),
        (["--prefix", folder / "docs/thesis.tex"], "is a file"),
        (["--prefix", folder / "base"], "base environment"),
        (["--prefix", folder / "ice"], "frozen"),
        (["--prefix", folder / "own"], "lockgen itself runs from"),
        (["--prefix", folder / "a:b"], "cannot be put on PATH"),
        (["--name", "base"], "conda's own environment"),
        (["--name", "../up"], "cannot name an environment"),
    ]:
        outcome = world.run("install", "env.toml", *arguments)
        assert outcome.code == 2 and said in outcome.err
    assert sorted(folder.rglob("*")) == before


def test_a_git_source_without_a_commit_is_refused(world, prefix):
    world.pypi("beta 1.0")
    lock(world, '[dependencies]\nbeta = "*"\n')
    as_another_tools(world, lambda packages, entries: packages["beta"].update(url=f"git+{world.server.url}/beta@abc"))
    outcome = world.run("install", world.lock_path)
    assert outcome.code == 2 and "is not a git source with a full commit" in outcome.err
    assert not prefix.exists()
