"""A cache that is damaged, full or shared, and a process that is killed. LOCKGEN_TEST_RUNS=200 lengthens the series."""

import os
import shutil
import signal
import subprocess
import sys

import pytest

# A limit on the size of files stands in for a full disk. At the limit a write fails, or with SIG_DFL the process dies.
LIMITED = """
import resource, signal, sys
from lockgen.cli.main import entry_point
size, action = int(sys.argv.pop(1)), getattr(signal, sys.argv.pop(1))
signal.signal(signal.SIGXFSZ, action)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
entry_point()
"""
# The imports cost more than a solve, so they come before the forks. That also starts the eight at one moment.
EIGHT = """
import os, sys
import httpx, pypi_simple, lockgen.solver.resolver
from lockgen.cli.main import entry_point
children = [os.fork() or entry_point() for _ in range(8)]
sys.exit(sum(os.waitpid(child, 0)[1] != 0 for child in children))
"""


def start(world, *arguments, program=("-m", "lockgen")):
    command = [sys.executable, "-B", *program, *arguments]
    return subprocess.Popen(command, cwd=world.project, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)


def finish(process):
    err = process.communicate(timeout=300)[1]
    return process.returncode, err


@pytest.fixture
def expected(tempting):
    """The right lock's bytes. The cache is empty afterwards, and the lock is gone."""
    tempting.shard()
    assert tempting.solve().code == 0
    assert tempting.locked() == tempting.right
    data = tempting.lock_path.read_bytes()
    tempting.lock_path.unlink()
    shutil.rmtree(tempting.root / "cache")
    return data


def assert_solves_again(world, expected):
    for options in ([], ["--offline"]):
        world.lock_path.unlink(missing_ok=True)
        outcome = world.solve(*options)
        assert outcome.code == 0, outcome.err
        assert world.lock_path.read_bytes() == expected


def test_a_damaged_shard_is_fetched_again(tempting, expected):
    tempting.solve()
    (shard,) = (tempting.root / "cache/repodata").glob("shards-*/*")
    shard.write_bytes(shard.read_bytes()[:20])
    tempting.lock_path.unlink()
    assert tempting.solve("--offline").code == 3

    assert tempting.solve().code == 0

    assert tempting.lock_path.read_bytes() == expected
    assert_solves_again(tempting, expected)


def test_a_cache_whose_entries_cannot_be_replaced_costs_only_time(tempting, expected):
    """Folders in their places, since permissions do not stop root."""
    tempting.solve()
    for file in [file for file in (tempting.root / "cache").rglob("*") if file.is_file()]:
        file.unlink()
        file.mkdir()
    tempting.lock_path.unlink()
    outcome = tempting.solve()
    assert outcome.code == 0, outcome.err
    assert tempting.lock_path.read_bytes() == expected


@pytest.mark.parametrize(("action", "code"), [("SIG_IGN", 3), ("SIG_DFL", -signal.SIGXFSZ)], ids=["full", "killed"])
@pytest.mark.parametrize("writing", ["cache", "lock"])
def test_a_write_that_stops_halfway_loses_nothing(tempting, expected, writing, action, code):
    if writing == "lock":
        tempting.solve()
    before = expected.replace(b"# Written", b"# Once written")
    tempting.lock_path.write_bytes(before)
    size, options = (len(expected) // 2, ["--offline"]) if writing == "lock" else (100, [])

    ended, err = finish(start(tempting, "solve", "env.toml", *options, program=("-c", LIMITED, str(size), action)))

    assert (ended, "Traceback" in err) == (code, False), err
    assert code < 0 or ("File too large" in err and "HTTPS_PROXY" not in err)
    assert tempting.lock_path.read_bytes() == before
    assert_solves_again(tempting, expected)


def test_eight_processes_share_one_cache_and_one_lock(tempting, expected):
    # With --verbose, a process that starts late solves too, although it finds the lock current.
    failures, err = finish(start(tempting, "solve", "env.toml", "--verbose", program=("-c", EIGHT)))
    assert (failures, err.count("checking the result")) == (0, 8), err
    assert tempting.lock_path.read_bytes() == expected
    assert sorted(file.name for file in tempting.project.iterdir()) == ["env.conda-lock.yml", "env.toml"]
    assert_solves_again(tempting, expected)


def test_every_run_in_a_row_has_the_right_exit_code(tempting, expected):
    """rattler's threads can crash the interpreter's shutdown, after the work is done."""
    text = tempting.spec_path.read_text()
    (tempting.project / "none.toml").write_text(text.replace("tool = '*'", "tool = '>9'"))
    (tempting.project / "bad.toml").write_text(text.replace("tool = '*'", "tool = 9"))
    (tempting.project / "down.toml").write_text(text.replace("/first", "/absent"))
    series = [("env.toml", 0), ("none.toml", 1), ("down.toml", 3), ("bad.toml", 2), *[("env.toml", 0)] * 4]
    for run in range(int(os.environ.get("LOCKGEN_TEST_RUNS", "2"))):
        spec, right = series[run % len(series)]
        tempting.lock_path.unlink(missing_ok=True)
        code, err = finish(start(tempting, "solve", spec))
        assert code == right, (run, err)
        assert right or tempting.lock_path.read_bytes() == expected
