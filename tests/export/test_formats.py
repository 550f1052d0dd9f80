"""What each format holds, and what it says that it cannot."""

import json
import shlex
import tomllib
from dataclasses import replace

import pytest
import yaml
from packaging.pylock import Pylock
from support.installs import lock

import lockgen
from lockgen import LockedPackage
from lockgen.cli.commands.export import FORMATS

COMMIT = "ab" * 20
GIT = LockedPackage("forked", "1.0", "pip", f"git+ssh://git@code.invalid/f.git@{COMMIT}#subdirectory=a%20b", None)
PROJECT = LockedPackage("mine", "0.1", "pip", ".", None, editable=True, declared="digest")
TRICKY = 'a "b" $HOME `id` \\'
SPEC = f"""[conda-dependencies]
pytables = "*"
[pypi-dependencies]
app = "*"
[env]
PLAIN = "--level=1"
TRICKY = '{TRICKY}'
LINES = "one\\nRUN two"
[targets.linux-64]
[targets.osx-arm64]
"""


@pytest.fixture
def solved(world):
    world.conda("pytables 3.0 h1_0", provides="tables")
    world.pypi("app 1.0", requires=["tables", "old"])
    world.pypi("old 2.0", sdist="pure", build_requires=["backend"])
    world.pypi("backend 1.0")
    lock(world, SPEC)
    return world


def export(world, name, *arguments):
    source = "env.toml" if world.spec_path.exists() else "env.conda-lock.yml"
    return world.run("export", source, "--format", name, "--target", "linux-64", *arguments)


def files(world, name, *arguments):
    outcome = export(world, name, *arguments)
    assert outcome.code == 0, outcome.err
    return {file.name: file.read_text() for file in map(world.project.joinpath, outcome.out.splitlines())}


def body(text):
    return [line for line in text.splitlines() if line and not line.startswith("#")]


def add_to_lock(world, *packages):
    """The spec goes, because it would no longer match."""
    whole = lockgen.read_lock(world.lock_path)
    targets = tuple(replace(locked, packages=(*locked.packages, *packages)) for locked in whole.targets)
    lockgen.write_lock(replace(whole, targets=targets), world.lock_path)
    world.spec_path.unlink(missing_ok=True)
    (world.project / "pyproject.toml").write_text('[project]\nname = "mine"\nversion = "0.1"\n')


def test_every_format_gives_the_same_bytes_again_and_says_its_limits(solved):
    expected = {
        "explicit": ["does not set LINES, PLAIN and TRICKY", "build requirements of old", "glibc >=2.28"],
        "pylock": ["holds no conda package", "provide pip and tables", "build requirements of old"],
        "environment": ["not by hash", "does not set LINES and TRICKY", "--no-deps"],
        "dockerfile": ["tag that moves", "does not set LINES;"],
        "cyclonedx": ["neither licences"],
    }
    for name in FORMATS:
        written, said = files(solved, name), export(solved, name).err
        assert files(solved, name, "--output", "elsewhere") == written
        for text in written.values():
            unwrapped = text.replace("\n#   ", " ")
            assert [text for text in expected[name] if text not in said or text not in unwrapped] == []
            assert str(solved.root) not in text


def test_environment_yml(solved):
    document = yaml.safe_load(files(solved, "environment")["environment.yml"])
    *conda, wheels = document.pop("dependencies")
    assert conda == ["pip=24.0=0", "pytables=3.0=h1_0", "python=3.11.9=0"]
    assert [line.split()[0] for line in wheels["pip"] if " --hash=sha256:" in line] == ["app", "old"]
    channels = [f"{solved.server.url}/channel", "nodefaults"]
    assert document == {"name": "env", "channels": channels, "variables": {"PLAIN": "--level=1"}}


def test_environment_yml_ties_each_package_to_its_channel_if_there_are_several(world):
    world.conda("tool 1.0", channel="extra")
    lock(world, 'channels = ["@/extra", "@/channel"]\n[conda-dependencies]\ntool = "*"')
    document = yaml.safe_load(export(world, "environment", "--output", "-").out)
    assert [line.removeprefix(world.server.url) for line in document["channels"] + document["dependencies"]] == [
        *("/extra", "/channel", "nodefaults"),
        *("/channel::pip=24.0=0", "/channel::python=3.11.9=0", "/extra::tool=1.0=0"),
    ]


def test_the_dockerfile_copies_what_it_installs_and_keeps_values_as_text(solved):
    written = files(solved, "dockerfile")
    lines = body(written.pop("Dockerfile"))
    assert [line.split()[0] for line in lines] == ["ARG", "FROM", "COPY", "RUN", "COPY", "RUN", "ENV", "ENV"]
    assert [shlex.split(line)[2] for line in lines if line.startswith("COPY")] == list(written)
    assert "--platform=linux/amd64" in lines[1]
    assert lines[-1] == r'ENV TRICKY="a \"b\" \$HOME `id` \\"'
    refused = export(solved, "dockerfile", "--target", "osx-arm64")
    assert (refused.code, "pass --target linux-64" in refused.err) == (2, True)


def test_the_bill_of_materials(solved):
    bom = json.loads(files(solved, "cyclonedx")["bom.cdx.json"])
    components = {component["name"]: component for component in bom["components"]}
    tables = components["pytables"]
    assert tables["purl"] == "pkg:conda/pytables@3.0?build=h1_0&channel=channel&subdir=noarch&type=conda"
    assert [component["purl"] for component in tables["components"]] == ["pkg:pypi/tables@3.0"]
    assert tables["hashes"][0]["content"] == lockgen.read_lock(solved.lock_path).targets[0].provider("tables").sha256
    assert components["backend"]["scope"] == "excluded"
    needs = {edge["ref"]: edge["dependsOn"] for edge in bom["dependencies"]}
    assert needs["pip:app"] == ["conda:pytables", "pip:old"]
    assert {"conda:pytables", "pip:app"} <= set(needs["environment"])


def test_repositories_and_folders_go_where_no_hash_is_demanded(solved):
    hashed_only = solved.lock_path.read_bytes()
    add_to_lock(solved, GIT, PROJECT)
    written = files(solved, "explicit")
    unhashed = [f"forked @ {GIT.url}", "-e ../"]
    assert body(written["requirements-unhashed.txt"]) == unhashed
    assert [line.split()[0] for line in body(written["requirements.txt"])] == ["app", "old", "pip", "tables"]
    wheels = yaml.safe_load(files(solved, "environment")["environment.yml"])["dependencies"][-1]["pip"]
    assert set(unhashed) < set(wheels) and not any("--hash" in line for line in wheels)
    packages = {
        package.name: package
        for package in Pylock.from_dict(tomllib.loads(files(solved, "pylock")["pylock.toml"])).packages
    }
    assert (packages["forked"].vcs.commit_id, packages["forked"].vcs.subdirectory) == (COMMIT, "a b")
    assert (packages["mine"].directory.path, packages["mine"].directory.editable) == ("..", True)
    assert packages["old"].sdist.name == "old-2.0.tar.gz"
    solved.lock_path.write_bytes(hashed_only)
    files(solved, "explicit")
    assert not (solved.project / "env-linux-64/requirements-unhashed.txt").exists()


@pytest.mark.parametrize(
    ("name", "lacking"), [("explicit", "native"), ("environment", "native"), ("dockerfile", "native")]
)
def test_an_export_that_would_lack_a_package_needs_partial(solved, name, lacking):
    solved.conda("libgcc 14.1")
    solved.pypi("setuptools 70.0")
    solved.pypi("native 1.0", sdist="native")
    lock(solved, "[dependencies]\nnative = '*'\n")
    refused = export(solved, name)
    assert (refused.code, f"{lacking} is left out" in refused.err) == (1, True)
    assert not (solved.project / "env-linux-64").exists()
    for text in files(solved, name, "--partial").values():
        assert f"{lacking} is left out" in text
        assert not any(lacking in line for line in body(text))


def test_a_dockerfile_copies_the_project_without_its_hidden_files_or_earlier_copies(solved):
    for name in ("pyproject.toml", "mine.py", "gone.py", ".env"):
        (solved.project / name).touch()
    add_to_lock(solved, PROJECT)
    assert export(solved, "dockerfile", "--output", "image").code == 0
    (solved.project / "gone.py").unlink()
    assert export(solved, "dockerfile", "--output", "image").code == 0
    copied = {path.name for path in (solved.project / "image/.projects/mine").rglob("*")}
    assert copied == {"pyproject.toml", "mine.py"}
    lines = body((solved.project / "image/Dockerfile").read_text())
    at = lines.index("COPY --chown=$MAMBA_USER:$MAMBA_USER .projects/mine /projects/mine")
    assert lines[at + 1].endswith("--editable /projects/mine") and lines[at + 2] == "WORKDIR /projects/mine"
    assert "--require-hashes" in lines[at - 1] and str(solved.project) not in "".join(lines)


def test_groups(solved):
    tester = LockedPackage("tester", "1", "pip", "https://a.invalid/tester-1-py3-none-any.whl", "0" * 64)
    linter = replace(tester, name="linter", url=tester.url.replace("tester", "linter"), categories=("lint",))
    add_to_lock(solved, replace(tester, categories=("test",)), linter)

    def chosen(*arguments):
        return [
            package["name"] for package in tomllib.loads(files(solved, "pylock", *arguments)["pylock.toml"])["packages"]
        ]

    assert chosen() == ["app", "linter", "old", "tester"]
    assert chosen("--group", "test") == ["app", "old", "tester"]
    assert chosen("--no-groups") == ["app", "old"]
    assert 'did you mean "test"?' in export(solved, "pylock", "--group", "tests").err


def test_a_url_stays_one_word_and_loses_its_password(solved):
    url = "https://me:secret@a.invalid/${TOKEN} --pre/odd-1-py3-none-any.whl"
    add_to_lock(solved, LockedPackage("odd", "1", "pip", url, "0" * 64))
    for name in FORMATS:
        text = "".join(files(solved, name).values())
        assert "https://a.invalid/%24%7BTOKEN%7D%20--pre/odd-1" in text
        assert "secret" not in text


def test_a_users_own_file_is_not_replaced(solved):
    own = solved.project / "requirements.txt"
    own.write_text("mine\n")
    refused = export(solved, "explicit", "--output", ".")
    assert (refused.code, "lockgen did not write requirements.txt" in refused.err) == (2, True)
    assert own.read_text() == "mine\n" and not (solved.project / "explicit.txt").exists()
    report = json.loads(export(solved, "explicit", "--output", ".", "--force", "--json").out)
    assert (report["files"], report["missing"]) == (["explicit.txt", "requirements.txt"], {})
    assert "app @" in own.read_text()


def test_bad_input_and_a_stale_lock(solved):
    causes = {
        ("explicit", "--output", "-"): "explicit.txt and requirements.txt, so it cannot be printed",
        ("pylock", "--output", "env.toml"): "env.toml is a file",
        ("pylock", "--target", "osx-arm"): 'did you mean "osx-arm64"?',
    }
    for arguments, cause in causes.items():
        outcome = export(solved, *arguments)
        assert (outcome.code, cause in outcome.err) == (2, True), outcome.err
    solved.spec(SPEC.replace('app = "*"', 'app = ">1"'))
    stale = export(solved, "explicit")
    assert (stale.code, "no longer satisfies" in stale.err) == (1, True)
