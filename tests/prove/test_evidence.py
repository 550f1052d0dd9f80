"""Reading a failed check's output."""

import pytest

from lockgen.lock.model import LockedTarget
from lockgen.prefix.inventory import Distribution, Inventory, InventoryPackage
from lockgen.prefix.result import Result
from lockgen.prove.evidence import FailureReader
from lockgen.solver.versions import PYTHON, Package
from lockgen.spec.targets import Target

SITE = "lib/python3.11/site-packages"


@pytest.fixture
def read(tmp_path):
    (tmp_path / "my tests").mkdir()
    (tmp_path / "my tests/test_a.py").touch()
    prefix = tmp_path / "scratch1"
    packages = [InventoryPackage(name, "1", "pip", {f"{SITE}/{name}/__init__.py": None}) for name in ("core", "net")]
    python = InventoryPackage("python", "3.11", "conda", {"lib/python3.11/dataclasses.py": None})
    distributions = [Distribution(package.name, "1", (), SITE, package) for package in packages]
    locked = LockedTarget(Target.default("linux-64"), ())
    reader = FailureReader(locked, Inventory(prefix, [*packages, python], distributions), tmp_path)
    return lambda text: reader.read(
        Result("verify.t", "failed", "exited with 1", output=text.replace("$P", str(prefix)))
    )


def test_pytests_own_format_gives_the_frames_and_its_warnings_give_none(read):
    failure = read(
        f"""
        my tests/test_a.py:12: in test_step
            net.step()
        scratch1/{SITE}/net/__init__.py:3: AttributeError
        E   AttributeError: module 'core' has no attribute 'old'
        ==== warnings summary ====
        $P/{SITE}/core/__init__.py:1: DeprecationWarning: soon
        DeprecationWarning: soon
        FAILED my tests/test_a.py::test_step - AttributeError: module 'core' has no attribute 'old'
        """
    )
    assert failure.error == "AttributeError: module 'core' has no attribute 'old'"
    assert [frame[:2] for frame in failure.frames] == [
        (Package("net"), "net/__init__.py:3"),
        (None, "my tests/test_a.py:12"),
    ]
    assert failure.suspects == (Package("core"), Package("net"))


def test_the_failing_line_shows_whose_object_lacks_an_attribute(read, tmp_path):
    (tmp_path / "train.py").write_text("import net, os\nfrom core import config as c\n\nc.define('\\d', os.sep)\n")
    failure = read('File "train.py", line 4, in <module>\nAttributeError: "Config" object has no attribute "define"')
    assert (failure.suspects, failure.imported) == ((Package("core"),), (Package("net"), Package("core")))


@pytest.mark.parametrize(
    "output",
    [
        'File "$P/lib/python3.11/dataclasses.py", line 8, in _get_field\nValueError: mutable default',
        "SyntaxError: invalid syntax",
        "ModuleNotFoundError: No module named 'imp'",
        "AttributeError: module 'collections' has no attribute 'Mapping'",
    ],
)
def test_python_is_a_suspect(read, output):
    assert read(output).suspects == (PYTHON,)


@pytest.mark.parametrize(
    ("output", "is_network_fault"),
    [
        ("urllib.error.URLError: <urlopen error [Errno -2] Name or service not known>", True),
        ("requests.exceptions.ConnectionError: Max retries exceeded\nOSError: cannot load the model", True),
        ("OSError: [Errno 101] Network is unreachable", True),
        ("curl: (6) Could not resolve host: data.invalid", True),
        ("ImportError: cannot import name 'SSLError' from 'core'", False),
        ("AssertionError: expected 'Connection refused'", False),
        ("ConnectionError: offline\nAttributeError: module 'core' has no attribute 'fallback'", False),
    ],
)
def test_only_a_fault_of_the_network_counts_as_one(read, output, is_network_fault):
    assert read(output).is_about_versions != is_network_fault


@pytest.mark.parametrize("word", ["ab12", "a.", "a/", "(", "Error"])
def test_a_huge_line_gives_a_short_error(read, word):
    assert len(read(f"ValueError: {word * 200_000}\n{word * 200_000}").error) <= 200
