"""Exports of a real environment, judged by micromamba, conda, pip, uv, pre-commit and CycloneDX's own schema."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from support.installs import LOCKGEN, python_says
from support.repository import Repository
from support.runnable import HOST_PLATFORM
from uv import find_uv_bin

import lockgen
from lockgen.base.settings import certificate_file

pytestmark = pytest.mark.registry

ROOT = Path(__file__).parents[2]
HEAD = f'python = "3.11"\n[targets.{HOST_PLATFORM}]\n'
TOOLS = """[conda-dependencies]
micromamba = "*"
conda = "*"
[pypi-dependencies]
cyclonedx-python-lib = { version = "*", extras = ["json-validation"] }
pip-tools = "*"
pre-commit = "*"
"""
# A wheel that needs two conda packages, one of them native, and an sdist.
MIXED = """[env]
GREETING = "hello"
[conda-dependencies]
markupsafe = "*"
six = "*"
[pypi-dependencies]
jinja2 = "*"
promise = "==2.3"
"""
IMPORTS = "import jinja2, markupsafe._speedups, promise; print(jinja2.Template('{{ 6 * 7 }}').render())"


def attempt(*command, cwd=None, **variables):
    return subprocess.run(command, cwd=cwd, env={**os.environ, **variables}, capture_output=True, text=True)


def succeed(*command, **options):
    done = attempt(*command, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exports")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LOCKGEN_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "registry-cache"))
        patch.setenv("MAMBA_ROOT_PREFIX", str(folder / "mamba"))
        patch.setenv("CONDA_PKGS_DIRS", str(folder / "pkgs"))
        patch.setenv("CONDA_REGISTER_ENVS", "false")
        if bundle := certificate_file():
            patch.setenv("MAMBA_SSL_VERIFY", bundle)  # Otherwise it trusts only the bundle of its own prefix.
        for name, spec in (("tools", TOOLS), ("mixed", MIXED)):
            (folder / f"{name}.toml").write_text(HEAD + spec)
            succeed(*LOCKGEN, "solve", f"{name}.toml", cwd=folder)
        succeed(*LOCKGEN, "install", "tools.toml", "--prefix", "tools", cwd=folder)
        yield folder
    shutil.rmtree(folder)


@pytest.fixture
def prefix(tmp_path):
    yield tmp_path / "prefix"
    shutil.rmtree(tmp_path / "prefix", ignore_errors=True)


def exported(project, name):
    succeed(*LOCKGEN, "export", "mixed.toml", "--format", name, "--output", name, cwd=project)
    return project / name


def assert_as_locked(project, prefix):
    (locked,) = lockgen.read_lock(project / "mixed.conda-lock.yml").targets
    conda = {
        f"{package.name}-{package.version}-{package.build}" for package in locked.packages if package.manager == "conda"
    }
    assert {file.stem for file in prefix.glob("conda-meta/*.json")} == conda
    listed = json.loads(succeed(prefix / "bin/python", "-m", "pip", "list", "--verbose", "--format=json"))
    assert {row["name"].lower(): row["version"] for row in listed if row["installer"] in ("pip", "uv")} == {
        package.name: package.version for package in locked.packages if package.manager == "pip"
    }
    assert python_says(prefix, IMPORTS) == "42"


def create(project, installer, prefix, file):
    return project / "tools/bin" / installer, "create", "--yes", "--prefix", prefix, "--file", file


@pytest.mark.parametrize(
    ("installer", "name", "wheels"),
    [
        ("conda", "explicit", ["{python}", "-m", "pip", "install", "--no-deps", "--require-hashes", "-r"]),
        ("micromamba", "explicit", ["{tools}", "-m", "piptools", "sync", "--python-executable", "{python}"]),
        ("micromamba", "explicit", [find_uv_bin(), "pip", "sync", "--python", "{python}"]),
        ("micromamba", "pylock", [find_uv_bin(), "pip", "install", "--python", "{python}", "-r"]),
    ],
    ids=["conda-pip", "micromamba-pip-sync", "micromamba-uv-sync", "micromamba-uv-pylock"],
)
def test_the_explicit_file_and_then_the_wheels(project, prefix, installer, name, wheels):
    succeed(*create(project, installer, prefix, exported(project, "explicit") / "explicit.txt"))
    file = exported(project, name) / ("pylock.toml" if name == "pylock" else "requirements.txt")
    succeed(*(word.format(python=prefix / "bin/python", tools=project / "tools/bin/python") for word in wheels), file)
    assert_as_locked(project, prefix)


@pytest.mark.parametrize("installer", ["conda", "micromamba"])
def test_the_explicit_files_hashes_are_checked(project, prefix, tmp_path, installer):
    lines = (exported(project, "explicit") / "explicit.txt").read_text().splitlines()
    (url,) = (line.partition("#")[0] for line in lines if "/six-" in line)
    (tmp_path / "wrong.txt").write_text(f"@EXPLICIT\n{url}#{'0' * 64}\n")
    done = attempt(*create(project, installer, prefix, tmp_path / "wrong.txt"), CONDA_PKGS_DIRS=str(tmp_path / "pkgs"))
    assert done.returncode and re.search("SHA256|checksum", done.stdout + done.stderr, re.IGNORECASE)


@pytest.mark.parametrize("installer", ["micromamba", pytest.param("conda", marks=pytest.mark.slow)])
def test_environment_yml(project, prefix, installer):
    tool, *arguments = create(project, installer, prefix, exported(project, "environment") / "environment.yml")
    succeed(tool, "env", *arguments, PIP_NO_DEPS="1")
    assert_as_locked(project, prefix)
    assert succeed(tool, "run", "--prefix", prefix, "printenv", "GREETING").strip() == "hello"


def test_the_dockerfiles_steps_without_a_container(project, prefix, tmp_path):
    """This proves the commands and the files, but neither the base image nor Docker's reading of the file."""
    context, inside = exported(project, "dockerfile"), tmp_path / "lock"
    inside.mkdir()
    (prefix / "conda-meta").mkdir(parents=True)
    image = {
        "PATH": f"{project / 'tools/bin'}{os.pathsep}{os.defpath}",
        "MAMBA_ROOT_PREFIX": str(prefix),
        "CONDA_PKGS_DIRS": str(prefix / "pkgs"),
        "HOME": str(tmp_path),
    }
    for line in (context / "Dockerfile").read_text().splitlines():
        instruction, _, rest = line.partition(" ")
        if instruction == "COPY":
            for name in rest.split()[1:-1]:
                shutil.copy(context / name, inside)
        elif instruction == "RUN":
            succeed("bash", "-c", rest.replace("/tmp/lock/", f"{inside}/"), **image)
    assert_as_locked(project, prefix)


def test_the_bill_of_materials_meets_the_schema(project):
    judge = """
import json, sys
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator
from packageurl import PackageURL

text = open(sys.argv[1]).read()
assert (error := JsonStrictValidator(SchemaVersion.V1_6).validate_str(text)) is None, error
purls = [component["purl"] for component in json.loads(text)["components"]]
assert [PackageURL.from_string(purl).to_string() for purl in purls] == purls
print(*(PackageURL.from_string(purl).name for purl in purls))
"""
    names = succeed(project / "tools/bin/python", "-c", judge, exported(project, "cyclonedx") / "bom.cdx.json")
    assert {"python", "markupsafe", "jinja2", "promise"} <= set(names.split())


def test_pre_commit_stops_a_commit_that_outdates_the_lock(project, tmp_path):
    hooks, user = tmp_path / "hooks", tmp_path / "user"
    for name in ("lockgen", "recipes"):
        shutil.copytree(ROOT / name, hooks / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in (".pre-commit-hooks.yaml", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, hooks)
    config = {"repos": [{"repo": str(hooks), "rev": Repository(hooks).commit(), "hooks": [{"id": "lockgen-check"}]}]}
    (user / "envs").mkdir(parents=True)
    (user / ".pre-commit-config.yaml").write_text(json.dumps(config))
    (user / "pyproject.toml").write_text("[tool.other]\n")
    for name in ("mixed.toml", "mixed.conda-lock.yml"):
        shutil.copy(project / name, user / "envs")
    repository = Repository(user)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PRE_COMMIT_HOME", str(project / "pre-commit"))
        succeed(project / "tools/bin/python", "-m", "pre_commit", "install", cwd=user)
        repository.commit()
        (user / "envs/mixed.toml").write_text(HEAD + MIXED + 'tabulate = "*"\n')
        refused = repository.attempt("commit", "--all", "--message", "Forget to solve")
    assert refused.returncode and "needs tabulate, which is not locked" in refused.stderr
