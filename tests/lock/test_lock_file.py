import json
import os
from dataclasses import replace

import pytest
from conda_lock.lockfile import parse_conda_lock_file

import lockgen
from lockgen.lock.consistency import inconsistencies


@pytest.fixture
def lock(world):
    world.conda("base 1.10", provides=True, constrains="python >=3")
    world.conda("tool 1.0", depends="base >=1")
    world.pypi("app 1.0", on=["linux-64", "osx-arm64"], requires=["base>=1", "dep[more]"], python=">=3.9")
    world.pypi("dep 1.0", extras={"more": ["leaf>=1"]})
    world.pypi("leaf 1.0")
    world.pypi("tester 1.0", requires=["shared", "leaf"])
    world.pypi("shared 1.0")
    world.spec(
        """
[dependencies]
app = "*"
[conda-dependencies]
tool = "*"
[groups.test.dependencies]
tester = "*"
[groups.dev.dependencies]
shared = "*"
[env]
ODD = "'a': \\"b\\" #\\n\u00e9"
[targets.osx-arm64]
[targets.linux-64]
[targets.gpu]
platform = "linux-64"
cuda = "12.4"
"""
    )
    lock = lockgen.solve(lockgen.load_spec(world.spec_path)).lock
    lockgen.write_lock(lock, world.lock_path)
    return lock


def test_a_lock_reads_back_as_it_was_written(world, lock):
    assert lockgen.read_lock(world.lock_path) == lock
    assert lock.target("gpu").env == {"ODD": "'a': \"b\" #\n\u00e9"}


def test_a_package_is_in_every_group_that_reaches_it(world, lock):
    groups = {package.name: package.categories for package in parse_conda_lock_file(world.lock_path).package}
    assert (groups["shared"], groups["tester"], groups["leaf"]) == ({"dev", "test"}, {"test"}, {"main"})


def test_the_file_of_a_removed_target_goes_with_it(world, lock):
    companion = world.project / "env.gpu.conda-lock.yml"
    assert companion.exists()
    lockgen.write_lock(replace(lock, targets=lock.targets[1:]), world.lock_path)
    assert not companion.exists()


def test_a_failed_write_changes_no_file(world, lock, monkeypatch):
    before = {path: path.read_bytes() for path in world.project.iterdir()}
    real_fsync, calls = os.fsync, []

    def full_disk(descriptor):
        calls.append(real_fsync(descriptor))
        if len(calls) == 2:
            raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(lockgen.SystemFault, match="No space left"):
        lockgen.write_lock(replace(lock, name="other"), world.lock_path)
    assert {path: path.read_bytes() for path in world.project.iterdir()} == before


@pytest.mark.parametrize(
    ("name", "change", "expected"),
    [
        ("base", None, "tool 1.0 needs the conda package base >=1, which is not locked"),
        ("leaf", None, "dep[more] needs leaf>=1, which is not locked"),
        ("base", {"provides": {"base": "0.9"}}, "app 1.0 needs base>=1, but base 0.9 is locked"),
        ("base", {"constrains": ("python <3",)}, "base 1.10 needs python <3, but python 3.11.9 0 is locked"),
        ("tool", {"provides": {"leaf": "1.0"}}, "leaf is provided twice"),
        ("tool", {"dependencies": {"__glibc": ">=2.34"}}, "needs __glibc >=2.34, but __glibc 2.28"),
        ("tool", {"md5": None}, "lacks a hash"),
        ("tool", {"url": "https://example.invalid/osx-64/tool-1.0-0.conda"}, "is not for linux-64"),
        ("dep", {"extras": {}}, "app 1.0 needs dep[more], which is not locked"),
        ("app", {"requires_python": ">=3.12"}, "needs Python >=3.12"),
        ("app", {"url": "https://example.invalid/app-1.0-cp311-cp311-manylinux_2_34_x86_64.whl"}, "does not install"),
    ],
)
def test_the_independent_check_catches(lock, name, change, expected):
    locked = lock.target("linux-64")
    assert inconsistencies(locked) == []
    packages = [
        replace(package, **change) if package.name == name else package
        for package in locked.packages
        if change or package.name != name
    ]
    assert any(expected in problem for problem in inconsistencies(replace(locked, packages=tuple(packages))))


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("\nversion: 1\n", "\nversion: 7\n", 'version cannot be "7"'),
        ("\npackage:\n", "\npackage: [\n", "not valid YAML"),
        ("  manager: conda\n", "", "(base).manager is missing"),
        ("- name: base\n", "- name: ../base\n", 'name cannot be "../base"'),
        ("    md5: ", "    md5: x", "hash.md5 cannot be"),
        ('{"provides"', "{provides", "is not valid JSON"),
        ("lockgen.format: '2'", "lockgen.format: '3'", "upgrade lockgen"),
    ],
)
def test_a_damaged_lock_is_named_and_not_overwritten(world, lock, old, new, expected):
    text = world.lock_path.read_text()
    assert old in text
    world.lock_path.write_text(text.replace(old, new, 1))
    outcome = world.solve()
    assert (outcome.code, "env.conda-lock.yml" in outcome.err, expected in outcome.err) == (2, True, True), outcome.err
    assert world.solve("--upgrade").code == (2 if "upgrade" in expected else 0)


def test_json_has_the_result_or_the_errors(world, lock):
    result = json.loads(world.solve("--json").out)
    assert result["changed"] is False
    assert result["targets"]["gpu"]["named"]["app"] == {"version": "1.0", "source": "wheel"}
    world.spec("[dependencies]\nabsent = '*'")
    (error,) = json.loads(world.solve("--json").out)["errors"]
    assert error["message"] == "absent cannot be locked for linux-64 with Python 3.11"


def test_a_dry_run_shows_the_changes_and_writes_nothing(world, lock):
    before = world.lock_path.read_bytes()
    world.pypi("leaf 2.0")
    outcome = world.solve("--upgrade", "--dry-run")
    assert ["leaf", "upgraded", "1.0", "wheel", "2.0", "wheel"] in [
        line.split()[:6] for line in outcome.out.splitlines()
    ]
    assert world.lock_path.read_bytes() == before
