"""`lockgen check`: which edits of a spec or a lock matter, and which do not."""

import json
import re
import shutil
import subprocess
import sys

import pytest
from support.repository import Repository
from support.world import World

SPEC = """[conda-dependencies]
tool = { version = ">=1,<3", build = "fast_*" }
[dependencies]
shared = ">=1"
[pypi-dependencies]
app = { version = ">=2,<3", extras = ["plots"] }
Some_Lib = "*"
mine = { path = "./mine" }
[groups.test.dependencies]
tester = "*"
[constraints]
dep = "<2"
[env]
MODE = "fast"
[targets.linux-64]
glibc = "2.28"
[targets.osx-arm64]
"""
PROJECT = '[build-system]\nrequires = []\n[project]\nname = "mine"\nversion = "0.1"\ndependencies = ["dep"]\n'


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    """Solved once. Its server is then gone, so no check can use the network."""
    world = World(tmp_path_factory.mktemp("check"))
    world.pythons()
    world.conda("tool 2.0 fast_0", depends="base >=1", constrains="shared <5")
    world.conda("base 1.0", on=["linux-64", "osx-arm64"])
    world.conda("shared 1.5", provides=True)
    world.pypi("app 2.1", requires=["dep>=1", "shared"], extras={"plots": ["plotter"], "web": ["server"]})
    world.pypi("dep 1.0", on=["linux-64", "osx-arm64"])
    for label in ("some-lib 1.0", "plotter 1.0", "tester 1.0", "shared 1.5"):
        world.pypi(label)
    (world.project / "mine").mkdir()
    (world.project / "mine/pyproject.toml").write_text(PROJECT)
    world.spec(SPEC)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LOCKGEN_CACHE_DIR", str(world.root / "cache"))
        patch.setenv("NO_PROXY", "127.0.0.1")
        outcome = world.solve()
    world.server.close()
    assert outcome.code == 0, outcome.err
    return world.project


@pytest.fixture
def solved(bare_world, template):
    shutil.copytree(template, bare_world.project, dirs_exist_ok=True)
    return bare_world


def edit(file, pattern, replacement):
    text, count = re.subn(pattern, replacement, file.read_text(), count=1, flags=re.DOTALL)
    assert count, f"{file.name} has no {pattern}"
    file.write_text(text)


def entry(name):
    """A pattern for the first entry of a package."""
    return rf"- name: {name}\n.*?optional: \w+\n"


HARMLESS = {
    "a comment": (r"\[dependencies\]", "# Why.\n\n[ dependencies ]  # Either source."),
    "entries reordered": (r'(app = .*?\n)(Some_Lib = "\*"\n)', r"\2\1"),
    "tables reordered": (r"(\[conda-dependencies\].*?)(\[dependencies\].*?)(?=\[pypi)", r"\2\1"),
    "targets reordered": (r"(\[targets.linux-64\].*?)(\[targets.osx-arm64\]\n)", r"\2\1"),
    "another spelling": ("Some_Lib", '"some.lib"'),
    "a looser bound": (">=2,<3", ">=1"),
    "a looser conda bound": (r'\{ version = ">=1,<3".*?\}', '"*"'),
    "a looser python": ('"3.11"', '">=3.10"'),
    "a tighter bound that holds": (">=2,<3", "==2.1"),
    "a constraint dropped": ('dep = "<2"', ""),
    "a constraint on what is not locked": ('dep = "<2"', 'absent = "<1"'),
    "a default left out": ('glibc = "2.28"', ""),
    "an entry for no target": ("Some_Lib", "colour = { marker = \"sys_platform == 'win32'\" }\nSome_Lib"),
    "a check added": (r"\Z", '[verify]\nimports = { python = "import app" }\n'),
}
OUTDATING = {
    "a new entry": ("Some_Lib", 'fresh = "*"\nSome_Lib', r"linux-64: env.toml:10 needs fresh, which is not locked"),
    "a new conda entry": ("tool =", 'fresh = "*"\ntool =', "needs the conda package fresh"),
    "an entry for one target": (r"\Z", '[targets.osx-arm64.dependencies]\nfresh = "*"', r"satisfies env.toml\n  osx"),
    "a dropped entry": (r'Some_Lib = "\*"', "", "some-lib is locked, but the spec no longer names it"),
    "a dropped conda entry": ("tool = .*?\n", "", "tool is locked, but the spec no longer names it"),
    "a new extra": ('"plots"', '"plots", "web"', r"needs app\[web\], which is not locked"),
    "a dropped extra": ('"plots"', "", r"app\[plots\] is locked, but"),
    "a bound": (">=2,<3", ">=2.2", "needs app.*>=2.2, but app 2.1 is locked"),
    "a conda bound": (">=1,<3", "1.*", "but tool 2.0 fast_0 is locked"),
    "a build": (r"fast_\*", "slow_*", "but tool 2.0 fast_0 is locked"),
    "a constraint": ('"<2"', '"<1"', "needs dep <1, but dep 1.0 is locked"),
    "a source": ('shared = ">=1"', 'shared = { source = "pypi" }', 'needs shared from "pypi"'),
    "python": ('"3.11"', '"3.12"', "but 3.11.9 is locked"),
    "a floor": ('"2.28"', '"2.17"', 'glibc is "2.17" in the spec, but "2.28" in the lock'),
    "a GPU": ('glibc = "2.28"', 'cuda = "12.4"', 'cuda is "12.4" in the spec, but absent'),
    "a new target": (r"\Z", "[targets.linux-aarch64]", "linux-aarch64: this target is not in the lock"),
    "a dropped target": (r"\[targets.osx-arm64\]", "", "osx-arm64 is in the lock but not in the spec"),
    "a channel": ("/channel", "/other", "channels changed"),
    "an index": ("/index/", "/other/", "indexes changed"),
    "a variable": ('"fast"', '"slow"', "env changed"),
    "a group": (r"groups\.test", "groups.dev", "groups changed"),
    "a date": ("^", "exclude-newer = 2020-01-01\n", "exclude-newer changed"),
    "an exclusion": ("^", 'exclude = ["plotter"]\n', "exclude changed"),
    "an override": (r"\Z", '[overrides]\ndep = "==3"', "overrides changed"),
    "an editable path": ('"./mine"', '"./mine", editable = true', "sources changed"),
}
TAMPERING = {
    "a wheel deleted": (entry("dep"), "", "app 2.1 needs dep>=1, which is not locked"),
    "a conda package deleted": (entry("base"), "", "tool 2.0 needs the conda package base"),
    "an extra's package deleted": (entry("plotter"), "", "needs plotter, which is not locked"),
    "python deleted": (entry("python"), "", "but none is locked"),
    "a version": (r"(- name: dep\n  version: )'1.0'", r"\1'1.1'", "whl is not dep 1.1"),
    "a conda version": (r"(- name: base\n  version: )'1.0'", r"\1'1.1'", "conda is not base 1.1"),
    "a wheel for another machine": ("manylinux_2_17_x86_64", "win_amd64", "does not install on linux-64"),
    "a conda package for another": ("linux-64/base", "win-64/base", "is not for linux-64"),
    "a hash deleted": (r"    sha256: \S+\n", "", "lacks a hash"),
    "a hash cut short": (r"(    sha256: '?\w{8})\w+", r"\1", "sha256 cannot be"),
    "two versions": (rf"({entry('dep')})", lambda found: found[1] + found[1].replace("1.0", "1.1"), "locked twice"),
    "two providers": (
        rf"({entry('plotter')})",
        lambda found: found[1] + found[1].replace("plotter", "shared"),
        "shared is provided twice",
    ),
    "a conflict": ("- name: dep", "<<<<<<< ours\n- name: dep", r"yml:\d+: .* conflict\nhint: .*both sides"),
    "cut short": ("  url: .*", "", "url is missing"),
    "emptied": (".*", "", "not a valid lock"),
    "another tool's": ("  custom_metadata:.*?(?=package:\n)", "", "not written by lockgen"),
    "a stowaway": (
        rf"({entry('plotter')})",
        lambda found: found[1] + found[1].replace("plotter", "stowaway"),
        "stowaway 1.0 is locked, but nothing needs it",
    ),
    "a dependency in another group": (r"(- name: dep\n.*?category: )main", r"\1test", "dep, which is not in"),
    "a variable": ('"MODE":"fast"', '"MODE":"slow"', "the variable MODE is not as"),
    "pip deleted": (entry("pip"), "", "the conda package pip is not locked"),
}


@pytest.mark.parametrize("case", HARMLESS)
def test_harmless_edits_of_the_spec(solved, case):
    edit(solved.spec_path, *HARMLESS[case])
    outcome = solved.run("check", "env.toml")
    assert (outcome.code, outcome.out) == (0, ""), outcome.err


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_line_ends_and_encodings_are_harmless(solved, encoding):
    for file in (solved.spec_path, solved.lock_path):
        file.write_text(file.read_text(), encoding=encoding, newline="\r\n")
    assert solved.run("check", "env.toml").code == 0


@pytest.mark.parametrize(
    ("file", "change"),
    [pytest.param("env.toml", change, id=f"spec: {name}") for name, change in OUTDATING.items()]
    + [pytest.param("env.conda-lock.yml", change, id=f"lock: {name}") for name, change in TAMPERING.items()],
)
def test_edits_that_fail_with_their_reason(solved, file, change):
    *how, reason = change
    edit(solved.project / file, *how)
    outcome = solved.run("check", "env.toml")
    assert outcome.code == 1, outcome.err
    assert re.search(reason, outcome.err), outcome.err


def test_of_a_local_project_only_the_requirements_matter(solved):
    project = solved.project / "mine/pyproject.toml"
    edit(project, r"\Z", 'description = "New."\n')
    assert solved.run("check", "env.toml").code == 0
    edit(project, '"dep"', '"dep", "more"')
    outcome = solved.run("check", "env.toml")
    assert (outcome.code, "the requirements of the project in ./mine changed" in outcome.err) == (1, True)


def test_every_spec_is_checked_and_the_worst_code_wins(solved):
    shutil.copy(solved.spec_path, solved.project / "unsolved.toml")
    (solved.project / "broken.toml").write_text("python = \n")
    assert solved.run("check", "unsolved.toml", "env.toml").code == 1
    outcome = solved.run("check", "broken.toml", "unsolved.toml", "env.toml", "--json")
    report = json.loads(outcome.out)
    assert (outcome.code, report["ok"]) == (2, False)
    assert [(result["spec"], result["ok"]) for result in report["specs"]] == [
        ("broken.toml", False),
        ("unsolved.toml", False),
        ("env.toml", True),
    ]
    assert report["specs"][1]["errors"][0]["message"] == "unsolved.toml has no lock yet"


def test_a_lock_from_a_later_lockgen_is_bad_input_rather_than_stale(solved):
    edit(solved.lock_path, "lockgen.format: '2'", "lockgen.format: '99'")
    outcome = solved.run("check", "env.toml")
    assert (outcome.code, "upgrade lockgen" in outcome.err) == (2, True)


def test_all_finds_the_specs_whose_locks_are_in_git(solved):
    assert solved.run("check").code == 0
    repository = Repository(solved.project)
    assert "git has no lock" in solved.run("check", "--all").err
    shutil.copytree(solved.project, solved.project / "sub föld", ignore=shutil.ignore_patterns(".git"))
    repository.commit()
    edit(solved.project / "sub föld/env.toml", ">=2,<3", ">=3")
    report = json.loads(solved.run("check", "--all", "--json").out)
    assert {result["spec"]: result["ok"] for result in report["specs"]} == {
        "env.toml": True,
        "sub föld/env.toml": False,
    }


def imported_by_check(world):
    command = [sys.executable, "-X", "importtime", "-m", "lockgen", "check", "env.toml"]
    done = subprocess.run(command, cwd=world.project, capture_output=True, text=True)
    assert done.returncode == 0
    return set(re.findall(r"^import time:.*\| +(\S+)$", done.stderr, re.MULTILINE))


def test_neither_the_solver_nor_a_network_library_is_imported(solved):
    imported = imported_by_check(solved)
    assert "lockgen.lock.consistency" in imported
    assert imported.isdisjoint({"asyncio", "httpx", "pypi_simple", "rich", "rattler_build", "lockgen.solver"})
