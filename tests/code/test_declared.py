"""The one reader of projects, the one bisection, and names that mean one thing."""

import ast
from collections import Counter
from pathlib import Path

import pytest

import lockgen
from lockgen.base.bisection import Bisection
from lockgen.declared.files import ProjectFiles
from lockgen.declared.project import read_project

CFG = "[metadata]\nname = mine\n[options]\ninstall_requires =\n  alpha\n"
DEV = 'beta ; extra == "dev"'


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("files", "requires"),
    [
        ({"setup.cfg": CFG + "[options.extras_require]\ndev = file: dev.txt", "dev.txt": "beta"}, ("alpha", DEV)),
        ({"setup.cfg": CFG + "[options.extras_require]\ndev = file: gone.txt"}, None),
        ({"setup.py": "X = ['alpha']\nsetup(install_requires=X, extras_require={'dev': ['beta']})"}, ("alpha", DEV)),
        ({"setup.py": "setup(install_requires=read())"}, None),
        ({"setup.py": "print 'old'"}, None),
        (
            {
                "pyproject.toml": '[project]\nname = "mine"\ndynamic = ["dependencies"]\n'
                '[tool.setuptools.dynamic]\ndependencies = { file = "base.txt" }',
                "base.txt": "alpha  # needed",
            },
            ("alpha",),
        ),
    ],
)
def test_requirements_are_read_or_said_to_be_computed(files, requires, encoding):
    # Python itself reads a script only as UTF-8.
    saved = {
        name: text.replace("\n", "\r\n").encode("utf-8" if name == "setup.py" else encoding)
        for name, text in files.items()
    }
    metadata = read_project(ProjectFiles(saved.get)).metadata
    assert (metadata.dynamic, metadata.requires) == (requires is None, requires or ())


@pytest.mark.parametrize("choice", ["middle", "by_growing_steps"])
def test_a_bisection_finds_the_turn_in_few_questions(choice):
    for turn in range(65):
        bisection, asked = Bisection(64), 0
        while bisection.open:
            place, asked = getattr(bisection, choice), asked + 1
            bisection.record(place, place >= turn)
        assert bisection.first_yes == turn and asked <= 13


def test_no_two_classes_share_a_name():
    trees = (ast.parse(path.read_text()) for path in Path(lockgen.__file__).parent.rglob("*.py"))
    names = Counter(node.name for tree in trees for node in tree.body if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []
