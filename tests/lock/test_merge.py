"""Locks that git itself failed to merge."""

import hashlib
import random
import subprocess

import pytest
from support.repository import Repository

from lockgen import InputError, Lock, LockedPackage, LockedTarget, Target, read_lock, write_lock
from lockgen.lock.merge import read_sides
from lockgen.lock.read import NewerFormatError
from lockgen.lock.write import render_lock

STYLES = [[], ["--diff3"], ["--zdiff3"]]
TARGETS = (Target.default("linux-64"), Target.default("osx-arm64"))


def package(name, version, platform):
    """Names that start with c are conda packages, and those that end in 0 are in two groups."""
    conda = name.startswith("c")
    file = f"channel/{platform}/{name}-{version}-0.conda" if conda else f"files/{name}-{version}-py3-none-any.whl"
    return LockedPackage(
        name,
        version,
        "conda" if conda else "pip",
        f"https://example.invalid/{file}",
        hashlib.sha256(file.encode()).hexdigest(),
        hashlib.md5(file.encode()).hexdigest() if conda else None,
        categories=("dev", "main") if name.endswith("0") else ("main",),
        provides={name: version} if conda else {},
    )


def lock_with(versions, targets=TARGETS):
    locked = (
        LockedTarget(target, tuple(package(*pin, target.platform) for pin in sorted(versions.items())))
        for target in targets
    )
    return Lock("env", "env.toml", ("conda-forge",), tuple(locked))


def merge(path, base, ours, theirs, style=()):
    """Leave at `path` what git makes of three locks, and say whether it found a conflict."""
    sides = [render_lock(lock, path) for lock in (ours, base, theirs)]
    conflicts = 0
    for file in sides[0]:
        names = [file, path.with_name("base"), path.with_name("theirs")]
        for name, side in zip(names, sides, strict=True):
            name.write_text(side[file])
        conflicts += subprocess.run(["git", "merge-file", *style, *names], check=False).returncode
    return conflicts > 0


def pins(*locks):
    return {
        (locked.target.name, package.name, package.version, package.url, package.sha256)
        for lock in locks
        for locked in lock.targets
        for package in locked.packages
    }


@pytest.fixture
def path(tmp_path):
    return tmp_path / "env.conda-lock.yml"


def test_a_lock_without_markers_is_its_only_side(path):
    lock = lock_with({"c1": "1.0"})
    write_lock(lock, path)
    assert read_sides(path) == [lock]
    path.write_text("version: 1\n")
    with pytest.raises(InputError, match="metadata is missing"):
        read_sides(path)


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
def test_each_side_has_its_own_pins_and_what_git_merged(path, style, line_end):
    base = {"c0": "1.0", "c5": "1.0", "c9": "1.0", "w5": "1.0", "w9": "1.0"}
    ours, theirs = {**base, "c0": "2.0", "w6": "1.0"}, {**base, "c0": "3.0", "w7": "1.0", "c9": "4.0"}
    assert merge(path, lock_with(base), lock_with(ours), lock_with(theirs), style)
    path.write_bytes(path.read_bytes().replace(b"\n", line_end))
    assert read_sides(path) == [lock_with({**ours, "c9": "4.0"}), lock_with(theirs)]


def test_a_conflict_in_a_companion_file_alone(path):
    gpu = Target("gpu", "linux-64", glibc="2.28", cuda="12.4")

    def with_gpu(version):
        targets = (*lock_with({"c1": version}, [gpu]).targets, *lock_with({"c1": "1.0"}).targets)
        return Lock("env", "env.toml", ("conda-forge",), targets)

    assert merge(path, with_gpu("1.0"), with_gpu("2.0"), with_gpu("3.0"))
    assert "<<<<<<<" not in path.read_text()
    assert read_sides(path) == [with_gpu("2.0"), with_gpu("3.0")]


def test_entries_that_contradict_themselves_are_left_out(path):
    base = dict.fromkeys(["c1", "c2", "c3", "w1", "w2", "w3", "w4"], "1.0")
    assert merge(path, *(lock_with({**base, "w4": version}, TARGETS[:1]) for version in ("1.0", "2.0", "3.0")))
    text = path.read_text().replace("c1-1.0-0.conda", "c2-1.0-0.conda").replace("w1-1.0-py3", "w1-7.0-py3")
    path.write_text(text.replace("- name: c3\n", "").replace("- name: w2\n", "- name: w2\n  [\n"))
    sound = dict.fromkeys(["c2", "w3"], "1.0")
    assert read_sides(path) == [lock_with({**sound, "w4": version}, TARGETS[:1]) for version in ("2.0", "3.0")]


def test_a_conflict_nested_in_the_base_is_ignored(path):
    assert merge(path, *(lock_with({"w1": version}) for version in ("1.0", "2.0", "3.0")), ["--diff3"])
    nested = "<<<<<<<<< a\n  version: '8'\n=========\n  version: '9'\n>>>>>>>>> b\n  version: '1.0'\n"
    path.write_text(path.read_text().replace("  version: '1.0'\n", nested))
    assert read_sides(path) == [lock_with({"w1": "2.0"}), lock_with({"w1": "3.0"})]


def test_a_side_in_a_newer_format_is_not_guessed_at(path):
    assert merge(path, *(lock_with({"w1": version}) for version in ("1.0", "2.0", "3.0")))
    path.write_text(path.read_text().replace("lockgen.format: '2'", "lockgen.format: '99'"))
    with pytest.raises(NewerFormatError):
        read_sides(path)


def random_branches(seed):
    chance = random.Random(seed)
    names = [f"{kind}{number}" for kind in "cw" for number in range(8)]
    base = dict.fromkeys(chance.sample(names, 9), "1.0")

    def branch():
        dropped, *moved = chance.sample(names, 4)
        versions = {**base, **{name: f"{chance.randint(2, 4)}.0" for name in moved}}
        return lock_with({name: version for name, version in versions.items() if name != dropped})

    return lock_with(base), branch(), branch()


def merge_in_repository(path, base, ours, theirs):
    repository = Repository(path.parent)
    for lock, step in ((base, "-c theirs"), (theirs, "main"), (ours, "main")):
        write_lock(lock, path)
        repository.commit()
        repository.git("switch", *step.split())
    repository.attempt("merge", "theirs")
    return repository


@pytest.mark.parametrize("style", STYLES)
def test_markers_alone_invent_no_pin_and_lose_few(path, style):
    wanted = kept = 0
    for seed in range(8):
        base, ours, theirs = random_branches(seed)
        if merge(path, base, ours, theirs, style):
            # Lines do not say whose hash they are, so only the addresses can be trusted.
            found, real = ({pin[:-1] for pin in pins(*locks)} for locks in (read_sides(path), (ours, theirs)))
            assert found <= real
            new = real - {pin[:-1] for pin in pins(base)}
            wanted, kept = wanted + len(new), kept + len(new & found)
    assert kept > 0.8 * wanted > 40


@pytest.mark.parametrize("seed", [0, 3, 4, 5])
def test_during_a_merge_no_new_pin_is_lost_or_mixed(path, seed):
    base, ours, theirs = random_branches(seed)
    merge_in_repository(path, base, ours, theirs)
    assert len(read_sides(path)) == 2
    assert pins(ours, theirs) - pins(base) <= pins(*read_sides(path)) <= pins(ours, theirs)


def test_an_upgrade_by_one_side_is_on_both_until_and_after_the_markers_are_staged(path):
    base = {"c1": "1.0", "c5": "1.0", "w1": "1.0"}
    branches = base, {**base, "c1": "2.0"}, {**base, "c1": "3.0", "w1": "2.0"}
    repository = merge_in_repository(path, *map(lock_with, branches))
    expected = [lock_with({**branches[1], "w1": "2.0"}), lock_with(branches[2])]
    assert read_sides(path) == expected
    repository.commit("Commit the markers by mistake")
    assert read_sides(path) == expected


def test_a_merge_without_markers_that_locks_a_package_twice(path):
    write_lock(lock_with({"c1": "1.0", "w1": "2.0"}, TARGETS[:1]), path)
    other = render_lock(lock_with({"w1": "3.0"}, TARGETS[:1]), path)[path].partition("package:\n")[2]
    path.write_text(path.read_text() + other)
    with pytest.raises(InputError, match="locked twice"):
        read_lock(path)
    assert read_sides(path) == [lock_with({"c1": "1.0", "w1": version}, TARGETS[:1]) for version in ("2.0", "3.0")]
