"""`lockgen diff`, on locks that real solves wrote."""

import json
import re
import shutil
from dataclasses import replace

import pytest
import yaml
from markdown_it import MarkdownIt
from support.installs import lock
from support.repository import Repository

import lockgen
from lockgen import Lock, LockedPackage, LockedTarget, Target
from lockgen.lock.diff import changes

TARGETS = "[targets.linux-64]\n[targets.osx-arm64]\n"
BEFORE = """[conda-dependencies]
tool = "1.9.*"
native = { version = "*", build = "a_0" }
pytables = "*"
[pypi-dependencies]
app = "==2.0"
gone = "*"
"""
AFTER = """[conda-dependencies]
tool = "1.10.*"
native = { version = "*", build = "b_1" }
[pypi-dependencies]
app = "==2.0rc1"
tables = "*"
[targets.osx-arm64.pypi-dependencies]
fresh = "*"
"""
TABLE = """\
  package  change          old            new            targets
! app      downgraded      2.0 wheel      2.0rc1 wheel   linux-64, osx-arm64
  fresh    added           -              1.0 wheel      osx-arm64
  gone     removed         1.0 wheel      -              linux-64, osx-arm64
  native   rebuilt         1.0 conda a_0  1.0 conda b_1  linux-64, osx-arm64
  tables   changed source  3.0 conda      3.0 wheel      linux-64, osx-arm64
  tool     upgraded        1.9 conda      1.10 conda     linux-64, osx-arm64
"""


@pytest.fixture
def changed(world):
    """BEFORE is committed and copied to old.yml, and AFTER is in the working tree."""
    for label in ("tool 1.9", "tool 1.10", "native 1.0 a_0", "native 1.0 b_1"):
        world.conda(label)
    world.conda("pytables 3.0", provides="tables")
    for label in ("app 2.0", "app 2.0rc1", "gone 1.0", "fresh 1.0", "tables 3.0"):
        world.pypi(label)
    lock(world, TARGETS + BEFORE)
    shutil.copy(world.lock_path, world.project / "old.yml")
    world.repository = Repository(world.project)
    world.repository.commit()
    lock(world, TARGETS + AFTER, "--upgrade")
    return world


def words(table):
    return [line.split() for line in table.splitlines()]


def test_the_table_is_the_same_for_two_files_and_for_a_revision(changed):
    for arguments in (["old.yml", "env.conda-lock.yml"], ["env.toml"], ["env.conda-lock.yml", "--rev", "main"]):
        outcome = changed.run("diff", *arguments)
        assert (outcome.code, words(outcome.out)) == (0, words(TABLE))
        assert "1 added, 1 removed, 1 upgraded, 1 downgraded, 1 changed source, 1 rebuilt" in outcome.err
    assert changed.run("diff", "env.toml", "--exit-code").code == 1
    changed.repository.commit()
    same = changed.run("diff", "env.toml", "--exit-code")
    assert (same.code, same.out) == (0, "")
    assert words(changed.run("diff", "env.toml", "--rev", "HEAD~").out) == words(TABLE)


def test_json_for_one_target(changed):
    found = json.loads(changed.run("diff", "env.toml", "--json", "--target", "linux-64").out)["changes"]
    assert [(change["target"], change["name"], change["kind"], change["flags"]) for change in found] == [
        ("linux-64", "app", "downgraded", ["downgrade"]),
        ("linux-64", "gone", "removed", []),
        ("linux-64", "native", "rebuilt", []),
        ("linux-64", "tables", "changed source", ["source"]),
        ("linux-64", "tool", "upgraded", []),
    ]
    assert (found[0]["old"]["version"], found[0]["new"]["version"], found[1]["new"]) == ("2.0", "2.0rc1", None)


def test_markdown_renders_a_locks_text_as_text(changed):
    text = changed.lock_path.read_text()
    changed.lock_path.write_text(text.replace("/channel/noarch/native", "/a|b`<i>[x](y)\\|/noarch/native"))
    html = MarkdownIt().enable("table").render(changed.run("diff", "env.toml", "--markdown").out)
    assert (html.count("<tr>"), html.count("<td>"), html.count("<td></td>")) == (7, 30, 0)
    assert "<strong>downgraded</strong>" in html
    assert "a|b`&lt;i&gt;[x](y)" in html
    assert "<i>" not in html and "<a " not in html


def test_a_lock_from_conda_lock_is_followed_by_name(world):
    world.conda("numpy 1.0", provides=True)
    world.pypi("numpy 2.0")
    lock(world, "[conda-dependencies]\nnumpy = '*'")
    document = yaml.safe_load(world.lock_path.read_text())
    del document["metadata"]["custom_metadata"]
    (world.project / "theirs.yml").write_text(yaml.safe_dump(document))
    assert world.run("diff", "theirs.yml", "env.toml").out == ""
    lock(world, "[pypi-dependencies]\nnumpy = '>=2'")
    assert words(world.run("diff", "theirs.yml", "env.toml").out)[1:] == words(
        f"! numpy upgraded, new origin 1.0 conda from {world.server.url}/channel "
        f"2.0 wheel from {world.server.url.removeprefix('http://')} linux-64"
    )


def test_companions_come_from_the_revision_too_even_in_a_subfolder_with_crlf(world):
    world.conda("tool 1.0")
    spec = "[conda-dependencies]\ntool = '*'\n[targets.linux-64]\n[targets.old]\nplatform = 'linux-64'\n"
    lock(world, spec)
    repository = Repository(world.root)
    repository.git("commit", "--allow-empty", "--message", "Start")
    assert "HEAD has no env.conda-lock.yml" in world.run("diff", "env.toml").err
    for file in world.project.glob("*.yml"):
        file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    repository.git("add", "project/env.conda-lock.yml")
    repository.git("commit", "--message", "Forget the companion")
    assert "env.old.conda-lock.yml, which was not committed" in world.run("diff", "env.toml").err
    repository.git("add", "project")
    repository.git("commit", "--message", "Add it")
    lock(world, spec.partition("[targets.old]")[0])
    rows = words(world.run("diff", "env.toml").out)[1:]
    assert sorted((row[0], row[1], row[-1]) for row in rows) == [
        (name, "removed", "old") for name in ("pip", "python", "tool")
    ]


def test_bad_input_names_its_cause(changed):
    causes = {
        ("env.toml", "--rev", "nowhere"): 'git has no revision "nowhere"',
        ("env.toml", "--rev=--all"): 'git has no revision "--all"',
        ("env.toml", "--rev=--all..."): 'git has no revision "--all"',
        ("env.toml", "main"): "a git revision goes after --rev",
        ("env.toml", "--target", "linux64"): 'did you mean "linux-64"?',
        ("other.toml",): "other.conda-lock.yml: cannot be read",
    }
    for arguments, cause in causes.items():
        outcome = changed.run("diff", *arguments)
        assert (outcome.code, cause in outcome.err) == (2, True), outcome.err
    good = changed.lock_path.read_text()
    changed.lock_path.write_text("version: 1\n")
    changed.repository.commit()
    changed.lock_path.write_text(good)
    assert "at HEAD, env.conda-lock.yml: not a valid lock" in changed.run("diff", "env.toml").err
    shutil.rmtree(changed.project / ".git")
    assert "git finds no repository" in changed.run("diff", "env.toml").err


WHEEL = LockedPackage("a", "1.0", "pip", "https://one.invalid/x/a-1.0-py3-none-any.whl", "0" * 64)
CONDA = LockedPackage("a", "2024a", "conda", "https://one.invalid/forge/noarch/a-2024a-0.conda", "0" * 64)
GIT = LockedPackage("a", "1.0", "pip", f"git+ssh://git@one.invalid/a.git@{'1' * 40}", None)


@pytest.mark.parametrize(
    ("old", "edits", "expected"),
    [
        (WHEEL, {"sha256": "1" * 64}, [("rebuilt", ("hash",))]),
        (WHEEL, {"url": WHEEL.url.replace("one", "two")}, [("changed source", ("source",))]),
        (WHEEL, {"url": WHEEL.url.replace("/x/", "/y/")}, []),
        (WHEEL, {"url": "https://one.invalid/x/a-1.0.tar.gz"}, [("changed source", ("source",))]),
        (WHEEL, {"categories": ("dev",)}, [("regrouped", ())]),
        (WHEEL, {"version": "1.0.post1"}, [("upgraded", ())]),
        (WHEEL, {"manager": "conda", "url": CONDA.url}, [("added", ()), ("removed", ())]),
        (CONDA, {"version": "2024b"}, [("upgraded", ())]),
        (CONDA, {"version": "2023d"}, [("downgraded", ("downgrade",))]),
        (CONDA, {"url": CONDA.url.replace("forge", "other")}, [("changed source", ("source",))]),
        (GIT, {"url": GIT.url.replace("1" * 40, "2" * 40)}, [("rebuilt", ())]),
        (GIT, {"url": GIT.url.replace("a.git", "fork.git")}, [("changed source", ("source",))]),
    ],
)
def test_kinds_and_flags(old, edits, expected):
    before, after = (
        Lock("env", "env.toml", (), (LockedTarget(Target.default("linux-64"), (package,)),))
        for package in (old, replace(old, **edits))
    )
    assert [(change.kind, change.flags) for change in changes(before, after)] == expected


def test_with_no_earlier_lock_everything_is_added(world):
    lock(world, "")
    found = changes(None, lockgen.read_lock(world.lock_path))
    assert [(change.name, change.kind) for change in found] == [("pip", "added"), ("python", "added")]


def test_risks_leave_out_routine_moves_between_sources_that_were_in_use():
    def risks(old, new):
        others = replace(WHEEL, name="b"), replace(CONDA, name="c"), replace(WHEEL, name="d", url=elsewhere)
        before, after = (
            Lock("env", "env.toml", (), (LockedTarget(Target.default("linux-64"), (*others, *side)),))
            for side in (old, new)
        )
        (change,) = changes(before, after, for_review=True)
        return change.risks

    elsewhere = WHEEL.url.replace("one", "two")
    from_conda = replace(CONDA, provides={"a": "1.0"})
    assert risks([WHEEL], [from_conda]) == risks([from_conda], [WHEEL]) == risks([], [WHEEL]) == ()
    assert risks([WHEEL], [replace(WHEEL, url=elsewhere)]) == ("origin",)
    assert risks([], [replace(WHEEL, url=WHEEL.url.replace("one", "three"))]) == ("origin",)
    assert risks([WHEEL], [replace(from_conda, url=CONDA.url.replace("forge", "other"))]) == ("origin",)
    assert risks([WHEEL], [replace(WHEEL, url="https://one.invalid/x/a-1.0.tar.gz")]) == ("build",)
    assert risks([WHEEL], [replace(WHEEL, sha256="1" * 64)]) == ("hash",)


RULE = """# Written by lockgen solve --prove.
[[rule]]
id = "learnt-core"
constrain = "core<{}"
reason = "AttributeError: no `tree_map`"
basis = "passed with core 1.0"
learnt = {{ check = "verify.tests", platform = "linux-64", at = "train.py:12" }}
"""


def test_a_branch_is_shown_to_a_reviewer_from_where_it_left_main(world):
    for label in ("aside 1.0", "aside 2.0", "core 1.0", "core 2.0", "deep 1.0", "mainonly 1.0"):
        world.pypi(label)
    world.pypi("zmain 1.0", requires=["aside<2", "core"])
    world.pypi("zmain 2.0", requires=["aside>=2", "core", "helper"])
    world.pypi("helper 1.0", requires="deep")
    lock(world, "[pypi-dependencies]\nzmain = '==1.0'")
    repository = Repository(world.project)
    repository.commit()
    repository.git("branch", "topic")
    lock(world, "[pypi-dependencies]\nzmain = '==1.0'\nmainonly = '*'")
    repository.commit()
    repository.git("checkout", "topic")
    rules = world.project / "env.rules.toml"
    rules.write_text(RULE.format(2))
    lock(world, "[pypi-dependencies]\nzmain = '==2.0'")
    solved = lockgen.read_lock(world.lock_path)
    lockgen.write_lock(replace(solved, targets=(replace(solved.targets[0], proof=("verify.tests",)),)), world.lock_path)

    text = world.run("diff", "env.toml", "--rev", "main...", "--markdown").out

    assert [line for line in text.splitlines() if line and not re.match(r"\| [A-Z-]", line)] == [
        "**Lock changes:** 2 added, 2 upgraded, 1 downgraded (1 to check); 1 learnt rule and 1 proof changed",
        "### The spec's own packages",
        "| `zmain` | upgraded | `1.0 wheel` | `2.0 wheel` | `linux-64` |",
        "### Other packages to check",
        "| `core` | :warning: **downgraded** | `2.0 wheel` | `1.0 wheel` | `linux-64` |",
        "### Learnt rules",
        "| `learnt-core` | `added` | `` core <2, for your check `tests` `` "
        "| `` train.py:12: AttributeError: no `tree_map`; passed with core 1.0 `` |",
        "### Proof",
        "- On `linux-64`, these checks passed: `verify.tests`",
        "### New packages",
        "| `deep` | added | `-` | `1.0 wheel` | `linux-64` | `helper (for zmain)` |",
        "| `helper` | added | `-` | `1.0 wheel` | `linux-64` | `zmain` |",
        "<details>",
        "<summary>1 other package</summary>",
        "| `aside` | upgraded | `1.0 wheel` | `2.0 wheel` | `linux-64` |",
        "</details>",
    ]
    repository.commit()
    rules.write_text(RULE.format(3))
    lockgen.write_lock(solved, world.lock_path)
    assert world.run("diff", "env.toml", "--rev", "main...topic", "--markdown").out == text
    later = world.run("diff", "env.toml")
    assert "core <3, for your check `tests` (before: core <2," in later.out
    assert "linux-64: these checks passed on the old lock only: verify.tests" in later.err
    rules.unlink()
    data = json.loads(world.run("diff", "env.toml", "--json").out)
    assert [(rule["id"], rule["kind"]) for rule in data["learnt_rules"]] == [("learnt-core", "removed")]
    assert data["proofs"] == {"linux-64": {"old": ["verify.tests"], "new": []}}


def test_a_solve_raises_no_alarm_for_the_first_wheels_and_keeps_many_dependencies_short(world):
    names = [f"dep{number}" for number in range(9)]
    for name in names:
        world.pypi(f"{name} 1.0")
    world.pypi("app 1.0", requires=names)
    lock(world, "")
    world.spec("[pypi-dependencies]\napp = '*'")
    *_, row, rest = world.solve().out.splitlines()
    assert (row.split()[:2], rest) == (["app", "added"], f"  new dependencies (9): {', '.join(names)}")


def test_a_change_of_variables_alone_is_counted(world):
    lock(world, "")
    shutil.copy(world.lock_path, world.project / "old.yml")
    assert world.run("diff", "old.yml", "env.toml", "--markdown").out == "**Lock changes:** none\n"
    lock(world, "[env]\nMODE = 'x'")
    text = world.run("diff", "old.yml", "env.toml", "--markdown").out
    assert text.startswith("**Lock changes:** 1 variable changed\n") and "| `MODE` | `variable` | `-` | `x` |" in text
