import shutil

import pytest


@pytest.fixture
def folder(tmp_path):
    """With a space in its path, and deleted at once, for environments are large."""
    (tmp_path / "a project").mkdir()
    yield tmp_path / "a project"
    shutil.rmtree(tmp_path / "a project")
