"""Projects from git and from folders, from the solve to the import."""

import pytest
from support.installs import PROJECT_BACKEND, PYPROJECT, install, lock, python_says
from support.repository import Repository

import lockgen


@pytest.fixture
def project(world):
    world.pypi("backend 1.0", files={"backend.py": PROJECT_BACKEND})
    world.pypi("dep 1.0")
    folder = world.root / "my code" / "sub"
    folder.mkdir(parents=True)
    (folder / "pyproject.toml").write_text(PYPROJECT)
    (folder / "mine.py").write_text("VALUE = 1")
    return folder


def value(prefix):
    return python_says(prefix, "import sys; sys.dont_write_bytecode = True; import mine; print(mine.VALUE)")


def test_git_is_locked_to_a_commit_and_stays_there_until_it_is_upgraded(world, project, prefix):
    repository = Repository(project.parent)
    first = repository.commit()
    spec = '[dependencies]\nmine = { git = "../my code", ref = "main", subdirectory = "sub" }'
    lock(world, spec)
    (project / "mine.py").write_text("VALUE = 2")
    second = repository.commit()

    lock(world, spec)
    install(world)
    assert (
        lockgen.read_lock(world.lock_path).targets[0].provider("mine").url == f"git+../my code@{first}#subdirectory=sub"
    )
    assert value(prefix) == "1"

    lock(world, spec, "--upgrade-package", "mine")
    install(world)
    assert second in world.lock_path.read_text()
    assert value(prefix) == "2"

    world.spec(spec.replace("main", "mian"))
    outcome = world.solve()
    assert (outcome.code, 'has no branch, tag or commit "mian"' in outcome.err) == (2, True)


def test_a_local_project_is_rebuilt_when_it_changes_and_does_not_churn_the_lock(world, project, prefix):
    lock(world, '[dependencies]\nmine = { path = "../my code/sub" }')
    before = world.lock_path.read_bytes()
    install(world)
    assert install(world)["changed"] is False
    (project / "mine.py").write_text("VALUE = 22")
    install(world)
    assert value(prefix) == "22"
    assert world.solve().code == 0 and world.lock_path.read_bytes() == before

    (project / "pyproject.toml").write_text(PYPROJECT + 'dependencies = ["dep"]')
    outcome = world.run("install", "env.toml")
    assert (outcome.code, "the requirements of the project in ../my code/sub changed" in outcome.err) == (1, True)


def test_an_editable_project_follows_its_folder_but_is_whole_in_a_pack(world, project, prefix, tmp_path):
    lock(world, '[dependencies]\nmine = { path = "../my code/sub", editable = true }')
    install(world)
    (project / "mine.py").write_text("VALUE = 22")
    assert value(prefix) == "22"
    assert install(world)["changed"] is False

    assert world.run("pack", "env.toml", "--output", tmp_path / "env.zip").code == 0
    (project / "mine.py").unlink()
    install(world, "--prefix", tmp_path / "unpacked", source=tmp_path / "env.zip")
    assert value(tmp_path / "unpacked") == "22"


def test_dynamic_metadata_is_built_only_under_allow_build(world, project):
    (project / "pyproject.toml").write_text(PYPROJECT + 'dynamic = ["dependencies"]')
    (project / "hidden.txt").write_text("dep")
    spec = '[dependencies]\nmine = { path = "../my code/sub" }'
    world.spec(spec)
    assert world.solve().code == 1
    lock(world, f'allow-build = ["mine"]\n{spec}')
    assert world.locked() == ["dep 1.0 wheel", "mine 1.0 path"]


def test_a_local_project_is_built_from_a_copy_of_what_git_does_not_ignore(world, project, prefix):
    littering = PROJECT_BACKEND.replace("    hidden =", "    pathlib.Path('litter').touch()\n    hidden =")
    world.pypi("backend 2.0", files={"backend.py": littering})
    (project / ".gitignore").write_text("*.log\n")
    Repository(project).commit()
    lock(world, '[dependencies]\nmine = { path = "../my code/sub" }')
    install(world)
    assert value(prefix) == "1" and not (project / "litter").exists()
    (project / "train.log").touch()
    assert not install(world)["changed"]
