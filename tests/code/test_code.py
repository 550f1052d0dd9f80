"""What is found in a folder of code: its imports, the names that it uses, and which of those are missing."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from lockgen.code.modules import distribution_for, pythons_with
from lockgen.code.scan import scan_folder
from lockgen.prefix.runner import Runner
from lockgen.spec.rules import measured
from lockgen.verify.names import missing_names
from tools.make_modules import make_table


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder


def notebook(*cells):
    return json.dumps({"cells": [{"cell_type": "code", "source": cell.splitlines(True)} for cell in cells]})


def third_party(folder):
    return {use.top_module for use in scan_folder(folder).third_party_imports()}


def test_the_shipped_table():
    known = {"yaml": "pyyaml", "cv2": "opencv-python", "google.protobuf.message": "protobuf", "jax.numpy": "jax"}
    assert {module: distribution_for(module) for module in known} == known
    assert not any(map(distribution_for, ("utils", "helpers", "models", "config", "google", "os")))
    renamed = {"dm-haiku": "haiku", "ott-jax": "ott", "orbax-checkpoint": "orbax", "tensorboardx": "tensorboardX"}
    for file in measured.FOLDER.glob("*.toml"):
        assert distribution_for(renamed.get(file.stem, file.stem.replace("-", "_"))) == file.stem
    assert (11 in pythons_with("imp"), 12 in pythons_with("imp"), 10 in pythons_with("tomllib")) == (True, False, False)


def test_the_table_takes_only_a_popular_distributions_own_module():
    modules_of = {"pyfoo": {"foo", "stray"}, "foo-fork": {"foo"}, "odd": {"other"}, "unranked": {"rare"}}
    modules_of |= {"common": {"common"}} | {f"junk{number}": {"common"} for number in range(200)}
    table = make_table(modules_of, ["pyfoo", "foo-fork", "odd", "common", "not-in-database"])
    assert (table["foo"], table["other"]) == (["pyfoo", "foo-fork"], ["odd"])
    assert table["not_in_database"] == ["not-in-database"]
    assert table.keys().isdisjoint({"stray", "rare", "common"})


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"a.py": "import os, imp, numpy.linalg\nfrom . import b\ndef f():\n import yaml"}, {"numpy", "yaml"}),
        ({"a.py": "try:\n import ujson\nexcept ImportError:\n import simplejson\nif TYPE_CHECKING:\n import x"}, set()),
        ({"a.py": "import datasets, tqdm", "deep/lib/datasets.py": ""}, {"tqdm"}),
        ({"a.py": "from evaluate.metrics import f", "evaluate/metrics.py": ""}, set()),
        ({"a.py": "import flax", "examples/flax/demo.py": ""}, {"flax"}),
        ({"p/__init__.py": "", "p/torch.py": "import torch", "p/b.py": "import torch\nfrom . import c"}, {"torch"}),
        ({"a.ipynb": notebook("%matplotlib inline\n!pip install x\nimport six", "%%bash\nimport no")}, {"six"}),
        ({"a.py": "", "data/x.py": "import six", "v/pyvenv.cfg": "", "v/x.py": "import six"}, set()),
        ({"a.py": "from data.x import f", "data/x.py": "import six"}, {"six"}),
        ({"a.py": b"\xef\xbb\xbfimport six\r\n", "b.py": b"# coding: latin-1\nimport yaml # \xe9"}, {"six", "yaml"}),
    ],
)
def test_third_party_imports(tmp_path, files, expected):
    assert third_party(write(tmp_path, files)) == expected


def test_what_does_not_parse_is_named_and_the_rest_is_read(tmp_path):
    files = {"old.py": "print 'x'", "cut.ipynb": '{"cells": [', "part.ipynb": notebook("import six", "def (")}
    scan = scan_folder(write(tmp_path, {**files, "nul.py": b"\0"}))
    assert sorted(map(str, scan.unreadable)) == ["cut.ipynb", "nul.py", "old.py", "part.ipynb"]
    assert [use.name for use in scan.third_party_imports()] == ["six"]


def test_ignored_files_and_links_to_the_outside_are_not_read(tmp_path):
    outside = write(tmp_path / "outside", {"x.py": "import yaml"})
    folder = write(tmp_path / "in", {"a.py": "import six", ".gitignore": "junk/", "junk/x.py": "import yaml"})
    (folder / "link.py").symlink_to(outside / "x.py")
    (folder / "linked").symlink_to(outside)
    subprocess.run(["git", "init", "-q", folder], check=True)
    assert third_party(folder) == {"six"}


def test_missing_names_are_found_and_no_script_starts(tmp_path):
    library = {"lib/__init__.py": "kept = 1", "lib/sub.py": "deep = 1", "crash.py": "import os; os.abort()"}
    runner = Runner(Path(sys.prefix), {"PYTHONPATH": str(write(tmp_path / "site", library))}, 60)
    started = f"open({str(tmp_path / 'started')!r}, 'w')"
    files = {
        "a.py": f"import crash\nimport lib as L\n{started}\ndef f():\n    return L.gone, L.kept.real, L.sub.deep",
        "b.py": "import a",
        "c.py": "import lib\nclass C(lib.kept): pass",
        "d.py": "import lib\ndef f(lib):\n    return lib.shadowed",
        "e.py": f"import lib\nif hasattr(lib, 'new'):\n    x = lib.new\nif __name__ == '__main__':\n    {started}",
        "tests/test_a.py": "from lib import only_in_tests",
    }
    folder = write(tmp_path / "project", files)
    missing = {found.name: found for found in missing_names(runner, scan_folder(folder))}
    assert missing.keys() == {"crash", "lib.gone", "c"}
    assert str(missing["lib.gone"]) == "a.py:5: lib.gone: AttributeError: module 'lib' has no attribute 'gone'"
    assert (missing["c"].file, missing["c"].line) == ("c.py", 2)
    assert "SIGABRT" in missing["crash"].error
    assert not (tmp_path / "started").exists()
    assert not list(folder.rglob("__pycache__"))
