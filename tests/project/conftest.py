import pytest
from support.installs import PROJECT_BACKEND, PYPROJECT
from support.runnable import HOST_PLATFORM, PYTHON_MINOR, runnable_python


@pytest.fixture
def library(bare_world, monkeypatch):
    """A world whose folder is the project `mine`. `write` gives it further tables, and makes it a spec."""
    world = runnable_python(bare_world)
    monkeypatch.setenv("LOCKGEN_LISTING_SECONDS", "0")
    world.pypi("backend 1.0", files={"backend.py": PROJECT_BACKEND})
    (world.project / "mine.py").write_text("VALUE = 1")
    world.spec_path, world.lock_path = world.project / "pyproject.toml", world.project / "pyproject.conda-lock.yml"
    world.sources = ["--channel", f"{world.server.url}/channel", "--index", f"{world.server.url}/index/simple"]

    def write(standard, own=""):
        text = f'{PYPROJECT}requires-python = "=={PYTHON_MINOR}.*"\n{standard}\n'
        if own is not None:
            text += f'[tool.lockgen]\nchannels = ["{world.sources[1]}"]\nindexes = ["{world.sources[3]}"]\n{own}\n'
            text += f"[tool.lockgen.targets.{HOST_PLATFORM}]\n"
        world.spec_path.write_text(text)

    def succeed(*arguments):
        outcome = world.run(*arguments)
        assert outcome.code == 0, outcome.err
        return outcome

    world.write, world.succeed = write, succeed
    return world
