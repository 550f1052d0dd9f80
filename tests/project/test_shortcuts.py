"""The shortcuts of `run` and of an idle `solve` must agree with the long way, whatever is edited."""

import contextlib
import json
import random
import shutil

import pytest
from support.installs import lock

import lockgen
from lockgen.declared.named_files import named_files
from lockgen.install.environment import choose_environment, mark_ready
from lockgen.prefix import readiness
from lockgen.project.freshness import Cause, Purpose, stale_reasons
from lockgen.sources.direct.tree import declared_digest, declared_digests


def find_ready(source, prefix):
    with contextlib.ExitStack() as in_use:
        return readiness.find_ready(source, prefix, in_use)


# A build backend that reads every file in the folder `requirements`.
BACKEND = """
import os, pathlib, zipfile

def build_wheel(folder, config_settings=None, metadata_directory=None):
    lines = [line for file in pathlib.Path("requirements").iterdir() for line in file.read_text().splitlines()]
    requires = "".join(f"Requires-Dist: {line}\\n" for line in sorted(lines) if line.isalpha())
    name = "dynamic-1.0-py3-none-any.whl"
    metadata = "Metadata-Version: 2.1\\nName: dynamic\\nVersion: 1.0\\n" + requires
    with zipfile.ZipFile(os.path.join(folder, name), "w") as wheel:
        wheel.writestr("dynamic-1.0.dist-info/METADATA", metadata)
    return name
"""
RULE = '[[rule]]\nid = "{}"\nreason = "r"\nbasis = "b"\npackage = "app"\nconstrain = "dep<{}"\n'
FILES = {
    "base.toml": 'allow-build = ["dynamic"]\n[constraints]\ndep = "<3"\n',
    "own.toml": RULE.format("own", 9),
    "code/train.py": "",
    "static/pyproject.toml": 'build-system.requires = []\n[project]\nname = "static"\nversion = "1"\ndependencies = []',
    "dynamic/pyproject.toml": """[build-system]
requires = []
build-backend = "backend"
backend-path = ["."]
[project]
name = "dynamic"
version = "1.0"
dynamic = ["dependencies"]
[tool.setuptools.dynamic]
dependencies = { file = ["requirements/base.txt"] }
""",
    "dynamic/backend.py": BACKEND,
    "dynamic/requirements/base.txt": "-r more.txt\ndep\n",
    "dynamic/requirements/more.txt": "# More.\n",
}
SPEC = """extends = "base.toml"
find-links = ["wheels"]
rules.files = ["own.toml"]
verify.names = { imports = "code" }
[env]
MODE = "a"
[dependencies]
app = ">=1"
both = "*"
static = { path = "static", editable = true }
dynamic = { path = "dynamic", editable = true }
"""
# Each edit replaces text in a file. With no old text it creates the file, and with no new text it deletes the path.
EDITS = [
    ("env.toml", "[env]", "# A comment.\n[env]"),
    ("env.toml", '">=1"', '">=0.5"'),
    ("env.toml", '">=1"', '">=5"'),
    ("env.toml", '"a"', '"b"'),
    ("env.toml", "rules.files", 'prefer = "pypi"\nrules.files'),
    ("env.toml", "rules.files", 'exclude-newer = "7 days"\nrules.files'),
    ("env.toml", "[env]", "[targets.osx-64]\n[env]"),
    ("env.toml", 'both = "*"', 'both = { source = "conda" }'),
    ("base.toml", '"<3"', '"<2"'),
    ("base.toml", '"<3"', '"<4"'),
    ("base.toml", '"dynamic"', ""),
    ("base.toml", "", None),
    ("own.toml", "dep<9", "dep<8"),
    ("own.toml", '"r"', '"another reason"'),
    ("env.rules.toml", None, "# Written by lockgen solve --prove.\n" + RULE.format("learnt", 7)),
    ("env.conda-lock.yml", "/channel/noarch/pip", "/other/noarch/pip"),
    ("env.conda-lock.yml", "", None),
    ("wheels", "", None),
    ("code", "", None),
    ("static/pyproject.toml", "dependencies = []", 'dependencies = ["other"]'),
    ("static/pyproject.toml", '"1"', '"2"'),
    ("static/fast.c", None, ""),
    ("static", "", None),
    ("dynamic/module.py", None, ""),
    ("dynamic/requirements-dev.txt", None, "other\n"),
    ("dynamic/requirements/base.txt", "dep", "dep\nother"),
    ("dynamic/requirements/more.txt", "# More.", "other"),
]


def apply(folder, name, old, new):
    path = folder / name
    if new is None:
        shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
    elif old is None and path.parent.exists():
        path.write_text(new)
    elif path.exists():
        path.write_text(path.read_text().replace(old, new, 1))


@pytest.fixture
def project(world):
    for label in ("dep 1.0", "dep 2.0", "other 1.0", "both 1.0"):
        world.pypi(label)
    world.conda("both 1.0", provides=True)
    world.pypi("app 1.0", requires="dep", folder="wheels")
    for name, text in FILES.items():
        (world.project / name).parent.mkdir(parents=True, exist_ok=True)
        (world.project / name).write_text(text)
    lock(world, SPEC + "[targets.linux-64]\n[targets.linux-aarch64]\n[targets.osx-arm64]\n")
    return world.project


def test_the_short_and_the_long_way_agree_after_random_edits(world, project):
    # Nothing is installed. The note needs only the paths that show that Python is there.
    prefix = world.root / "prefix"
    for name in ("bin/python", "bin/python3", "bin/python3.11", "conda-meta/history"):
        (prefix / name).parent.mkdir(parents=True, exist_ok=True)
        (prefix / name).touch()
    original = shutil.copytree(project, world.root / "original")
    generator = random.Random(20)
    firsts = generator.sample(EDITS, len(EDITS))
    seen = set()

    def is_accepted():
        try:
            mark_ready(choose_environment(world.spec_path, prefix=prefix), world.spec_path)
        except lockgen.LockgenError:
            return False
        assert find_ready(world.spec_path, prefix)
        return True

    for first in firsts:
        shutil.rmtree(project)
        shutil.copytree(original, project)
        assert find_ready(world.spec_path, prefix) or is_accepted()
        edits = [first, generator.choice(EDITS)]
        for edit in edits:
            apply(project, *edit)
            is_remembered = find_ready(world.spec_path, prefix) is not None
            accepted = is_accepted()
            assert accepted or not is_remembered, edits
            check = world.run("check", "env.toml")
            assert accepted == (check.code == 0) or "osx-64: this target is not in" in check.err, edits
            is_idle = False
            if check.code == 0:
                spec, before = lockgen.load_spec(world.spec_path), lockgen.read_lock(world.lock_path)
                is_idle = not stale_reasons(spec, before, Purpose.SOLVE)
                assert not is_idle or lockgen.solve(spec, previous=before).lock == before, edits
            seen.add((is_remembered, accepted, is_idle))
    assert seen >= {(True, True, True), (False, True, True), (False, True, False), (False, False, False)}


def test_only_the_stated_causes_differ_between_commands(world, project):
    def causes():
        spec, found = lockgen.load_spec(world.spec_path), lockgen.read_lock(world.lock_path)
        return [{reason.cause for reason in stale_reasons(spec, found, purpose)} for purpose in Purpose]

    apply(project, "base.toml", '"dynamic"', "")
    assert causes() == [{Cause.SOLVE_WOULD_CHANGE}, set(), set()]
    assert world.solve().code == 1
    apply(project, "env.toml", "[env]", "[targets.osx-64]\n[env]")
    assert causes() == [{Cause.UNSOLVED_TARGET}, {Cause.UNSOLVED_TARGET}, set()]


def test_a_requirement_in_an_included_file_reaches_the_lock(world, project):
    apply(project, "dynamic/requirements/more.txt", "# More.", "other")
    assert "the requirements of the project in ./dynamic changed" in world.run("check", "env.toml").err
    assert world.solve().code == 0 and "other 1.0 wheel" in world.locked()


def test_an_upgrade_also_finds_a_requirement_in_a_file_that_nothing_names(world, project):
    apply(project, "dynamic/requirements/unnamed", None, "other")
    assert world.solve("--upgrade").code == 0 and "other 1.0 wheel" in world.locked()


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("setup.cfg", "[options]\ninstall_requires = file: a/one.txt, two\n", ["a/one.txt", "two"]),
        ("setup.cfg", "\ufeff[options.extras_require]\r\ngpu = file: two\r\n", ["two"]),
        ("pyproject.toml", '[tool.hatch.metadata.hooks.requirements_txt]\nfiles = ["two"]', ["two"]),
        ("pyproject.toml", '[tool.setuptools.dynamic]\nreadme = { file = "two" }', []),
        ("setup.py", 'open(join(here, "a", "one.txt")); open("README.txt"); open("a/version.py")', ["a/one.txt"]),
        ("setup.py", 'open(f"reqs/{extra}.txt")', ["reqs/gpu.txt"]),
        ("setup.py", 'glob("reqs/*.txt")', ["reqs/gpu.txt"]),
        ("setup.py", "from a.deps import ALL\nfrom a.version import V", ["a/deps.py"]),
        ("setup.py", "print 'Python 2'", []),
        ("requirements.txt", '\ufeff-r "two"\r\n', ["two"]),
        ("requirements.txt", "-r requirements.txt\n--requirement=a/one.txt # why", ["a/one.txt"]),
    ],
)
def test_the_files_that_metadata_names(tmp_path, name, text, expected):
    for other in ("a/one.txt", "a/deps.py", "a/version.py", "two", "README.txt", "reqs/gpu.txt"):
        (tmp_path / other).parent.mkdir(exist_ok=True)
        (tmp_path / other).touch()
    (tmp_path / name).write_text(text)
    assert [found for found in named_files(tmp_path) if (tmp_path / found).exists()] == expected


def test_the_digest_of_an_earlier_release_stays_valid(tmp_path):
    (tmp_path / "setup.py").write_text('setup(install_requires=read("deps/base.txt"))\n')
    earlier = "4578d90389308466"
    assert declared_digest(tmp_path, None) != earlier and earlier in declared_digests(tmp_path, None)
    (tmp_path / "requirements.txt").write_text("more\n")
    assert earlier not in declared_digests(tmp_path, None)


def test_a_channel_that_keeps_its_files_elsewhere_must_be_trusted_by_the_spec(world):
    repodata = world.served / "channel/noarch/repodata.json"
    data = json.loads(repodata.read_text())
    data["info"]["base_url"] = f"{world.server.url}/store/noarch/"
    repodata.write_text(json.dumps(data))
    shutil.copytree(world.served / "channel", world.served / "store")
    world.spec("")
    outcome = world.solve()
    assert outcome.code == 2 and f"pip is from {world.server.url}/store," in outcome.err
    lock(world, 'channel-files = ["@/store"]')
    assert world.run("check", "env.toml").code == 0
