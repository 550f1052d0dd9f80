"""One file of each kind, as written and as people save it."""

import codecs
import datetime
import re
from pathlib import Path

import pytest

SAMPLES = {path.name: path.read_text() for path in sorted((Path(__file__).parent / "samples").iterdir())}
SAVED_AS = {
    "bom-crlf": lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "tabs": lambda text: re.sub(r"(?m)^( {2})+", lambda at: "\t" * (len(at[0]) // 2), text).replace("  #", "\t#"),
    "pasted": lambda text: f"```text\n\x1b[32m{text}\x1b[0m\n```\n",
    "untidy": lambda text: "\n" + text.replace("\n", " \t\n\n").rstrip(),
}


def sample(imported, name, *arguments):
    return imported({name: SAMPLES[name]}, *arguments)


def says(result, *texts):
    assert [text for text in texts if text not in result.err] == [], result.err


@pytest.mark.parametrize("name", SAMPLES)
def test_how_a_file_was_saved_changes_nothing(imported, name):
    expected = sample(imported, name).spec
    for form, saved in SAVED_AS.items():
        text = SAMPLES[name].replace("\\\n", "") if form == "untidy" else SAMPLES[name]
        assert imported({name: saved(text)}, "--force").spec == expected, form


def test_environment_yml(imported):
    result = sample(imported, "environment.yml")
    linux = {"glibc": "2.28", "env": {"CC": "gcc"}}
    assert result.spec == {
        "name": "study",
        "python": "3.10",
        "channels": ["conda-forge"],
        "find-links": ["https://example.org/wheels.html"],
        "targets": {"linux-64": linux, "linux-aarch64": linux, "osx-arm64": {"macos": "14.0", "env": {"CC": "clang"}}},
        "conda-dependencies": {
            "numpy": ">=1.24,<2",
            "hdf5": {"version": "==1.14.3", "build": "nompi*"},
            "h5py": {"channel": "conda-forge"},
            "mkl": {"marker": 'sys_platform == "linux" and platform_machine == "x86_64" or sys_platform == "win32"'},
            "tomli": {"marker": 'python_version < "3.11"'},
            "libcxx": {"marker": 'sys_platform == "darwin"'},
            "pip": "*",
        },
        "pypi-dependencies": {
            "optax": {"version": ">=0.2", "extras": ["test"]},
            "uvloop": {"marker": 'sys_platform != "win32"'},
            "colorama": {"marker": 'sys_platform == "win32"'},
        },
        "env": {"RATIO": "0.50"},
    }
    says(result, "environment.yml:4: nodefaults", "environment.yml:8: numpy is also at environment.yml:7")


def test_requirements_txt(imported):
    result = sample(imported, "requirements.txt")
    assert (result.spec["python"], result.spec["indexes"]) == ("3.12", ["https://example.org/simple"])
    assert result.spec["pypi-dependencies"] == {
        "flask-login": "==0.6.3",
        "requests": {"version": ">=2.31", "extras": ["socks"], "marker": 'python_version <= "3.12"'},
        "attrs": "==24.2.0",
        "nvidia-cublas-cu12": {
            "version": "==12.1.3.1",
            "marker": 'sys_platform == "linux" and platform_machine == "x86_64"',
        },
        "tool": {"git": "https://example.org/team/tool.git", "ref": "v1.2", "subdirectory": "src"},
        "some-wheel": {"url": "https://example.org/files/Some_Wheel-1.0-py3-none-any.whl"},
    }
    says(result, "requirements.txt:3: --pre was not carried over", "the hashes were not carried over", "widened")


def test_pixi_toml(imported):
    result = sample(imported, "pixi.toml")
    old = {"python": "==3.11.*,==3.11.2", "groups": [], "conda-dependencies": {"six": "*"}}
    assert result.spec == {
        "environments": {"old": old},
        "tasks": {"train": "python train.py"},
        "name": "study",
        "python": "3.11",
        "channels": ["https://example.org/first", "conda-forge"],
        "indexes": [{"name": "example.org-cpu", "url": "https://example.org/cpu", "explicit": True}, "pypi"],
        "exclude-newer": datetime.datetime(2026, 2, 1, tzinfo=datetime.UTC),
        "targets": {
            "linux-64": {"glibc": "2.34", "cuda": "12.0", "conda-dependencies": {"numpy": ">=1.26"}},
            "osx-arm64": {"macos": "14.0", "conda-dependencies": {"numpy": "<1.26"}},
        },
        "conda-dependencies": {"hdf5": {"version": "1.14.*", "build": "nompi*"}},
        "pypi-dependencies": {
            "optax": {"version": ">=0.2", "extras": ["test"]},
            "torch": {"index": "example.org-cpu"},
            "tool": {"git": "https://example.org/tool.git", "ref": "v1"},
        },
        "groups": {"test": {"conda-dependencies": {"pytest": "*"}}},
        "env": {"MODE": "fast"},
    }
    says(result, "linux-ppc64le was not", "build-number was not", "scripts was not", "old cannot share a lock")


def test_one_pixi_environment(imported):
    spec = sample(imported, "pixi.toml", "--environment", "old").spec
    assert (spec["python"], "six" in spec["conda-dependencies"], "groups" in spec) == ("==3.11.*,==3.11.2", True, False)
    says(sample(imported, "pixi.toml", "--force", "--environment", "olde"), 'did you mean "old"?')


def test_pyproject_toml(imported):
    result = sample(imported, "pyproject.toml", "--without-group", "plot")
    spec = result.spec
    assert (spec["name"], spec["python"], spec["pypi-dependencies"]) == ("Study", ">=3.10", {"numpy": ">=1.26"})
    assert {name: group["pypi-dependencies"] for name, group in spec["groups"].items()} == {
        "all": {"matplotlib": {"marker": 'os_name == "posix"'}, "rich": "*"},
        "test": {"pytest": "*"},
        "dev": {"pytest": "*", "ruff": "*"},
    }
    torch = [target["pypi-dependencies"]["torch"] for target in spec["targets"].values()]
    assert torch == [{"index": "cpu"}, {"index": "cpu"}, "*"]
    assert (spec["constraints"], spec["overrides"]) == ({"urllib3": "<2"}, {"protobuf": ">=4"})
    says(result, "pyproject.toml:17: tool.uv.prerelease was not carried over")


def test_meta_yaml(imported):
    result = sample(imported, "meta.yaml")
    spec = result.spec
    assert (spec["name"], spec["python"]) == ("study", "3.11")
    assert spec["conda-dependencies"] == {
        "numpy": ">=1.24",
        **dict.fromkeys(("hdf5", "scipy", "tqdm"), "*"),
        "appnope": {"marker": 'sys_platform == "darwin"'},
    }
    assert spec["groups"] == {"dev": {"conda-dependencies": {"pytest": "*"}}}
    says(result, "meta.yaml:10: requirements.build was not", "meta.yaml:15: the bound of hdf5", "meta.yaml:22: nccl")
