import os
import resource
import signal
import threading
import time

import pytest
from support.installs import contents, finish, install, kill_with_children, lock, names, python_says, start
from support.runnable import HOST_PLATFORM

import lockgen
from lockgen.prefix.state import is_complete


def spec(version):
    return f'[conda-dependencies]\nalpha = "=={version}"\n[pypi-dependencies]\nbeta = "=={version}"\n'


def complete(world, prefix):
    return is_complete(prefix, lockgen.read_lock(world.lock_path).targets[0])


@pytest.fixture
def upgrading(world, monkeypatch):
    """Version 1.0 is installed, and 2.0 is locked."""
    monkeypatch.setenv("LOCKGEN_HTTP_RETRIES", "0")
    for version in ("1.0", "2.0"):
        world.conda(f"alpha {version}", provides=True)
        world.pypi(f"beta {version}")
    lock(world, spec("1.0"))
    install(world)
    lock(world, spec("2.0"))
    return world


def wrong_bytes(handler):
    return handler.reply(200, b"something else")


def dropped(handler):
    handler.close_connection = True
    return handler.reply(200, b"half", {"Content-Length": "1000"})


@pytest.mark.parametrize(("suffix", "fault", "said"), [(".whl", wrong_bytes, "SHA-256"), (".conda", dropped, "fetch")])
def test_a_failed_download_leaves_a_working_prefix_alone(upgrading, prefix, tmp_path, suffix, fault, said):
    before = contents(prefix)
    upgrading.server.intercept = lambda handler: handler.path.endswith(suffix) and fault(handler)
    outcome = upgrading.run("install", "env.toml")
    assert outcome.code == 3 and said in outcome.err
    assert contents(prefix) == before
    assert upgrading.run("install", "env.toml", "--prefix", tmp_path / "new").code == 3
    assert not (tmp_path / "new").exists()
    upgrading.server.intercept = lambda handler: False
    install(upgrading)
    assert python_says(prefix, "import alpha, beta; print(alpha.__version__, beta.__version__)") == "2.0 2.0"


def test_offline_uses_only_the_cache(upgrading):
    upgrading.server.requests.clear()
    outcome = upgrading.run("install", "env.toml", "--offline")
    assert outcome.code == 3 and "is not in the cache" in outcome.err
    assert upgrading.server.requests == []


def test_a_damaged_cache_is_fetched_again(upgrading, tmp_path):
    install(upgrading)
    for file in (tmp_path / "cache/files-v1").glob("*/[a-z]*"):
        file.write_bytes(b"rot")
    install(upgrading, "--prefix", tmp_path / "second")
    assert python_says(tmp_path / "second", "import alpha, beta; print(beta.__version__)") == "2.0"


def test_ctrl_c_does_not_wait_for_a_stalled_download(upgrading, prefix):
    before = contents(prefix)
    asked, released = threading.Event(), threading.Event()
    upgrading.server.intercept = lambda handler: asked.set() or released.wait()
    process = start(upgrading.project, "install", "env.toml")
    assert asked.wait(60)
    process.send_signal(signal.SIGINT)
    done = finish(process)
    released.set()
    assert (done.returncode, done.stderr.splitlines()[-1]) == (130, "error: interrupted")
    assert contents(prefix) == before


def test_a_file_that_does_not_fit_on_the_disk_is_a_system_fault(world, prefix):
    world.conda("alpha 1.0", provides=True)
    world.pypi("beta 1.0", files={"beta.py": "#" * 300_000})
    lock(world, spec("1.0"))

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    done = finish(start(world.project, "install", "env.toml", preexec_fn=limit))
    assert done.returncode == 3 and "cannot be written" in done.stderr
    assert not complete(world, prefix)
    install(world)
    assert complete(world, prefix)


def with_post_link(world, script):
    world.conda("hook 1.0", on=HOST_PLATFORM, files={"bin/.hook-post-link.sh": script, "share/hook/data": ""})
    lock(world, spec("2.0").replace("alpha", 'hook = "*"\nalpha'))


def test_a_kill_in_mid_change_is_repaired_even_towards_another_lock(upgrading, prefix, tmp_path):
    with_post_link(upgrading, f"echo > '{tmp_path}/reached'; sleep 600")
    process = start(upgrading.project, "install", "env.toml")
    while process.poll() is None and not (tmp_path / "reached").exists():
        time.sleep(0.02)
    assert kill_with_children(process).returncode == -signal.SIGKILL
    assert not complete(upgrading, prefix)
    (prefix / "conda-meta/hook-1.0-0.json").unlink(missing_ok=True)
    lock(upgrading, spec("1.0"))
    assert not complete(upgrading, prefix)

    assert names(install(upgrading)["added"]) == ["alpha", "beta"]
    install(upgrading, "--prefix", tmp_path / "fresh")
    assert contents(prefix) == contents(tmp_path / "fresh")


def test_a_post_link_script_must_succeed(upgrading, tmp_path):
    prefix = tmp_path / "with space"
    with_post_link(upgrading, 'test -e "$PREFIX/allowed" && touch "$PREFIX/ran"')
    outcome = upgrading.run("install", "env.toml", "--prefix", prefix)
    assert outcome.code == 1 and "post-link script of hook failed" in outcome.err
    assert not complete(upgrading, prefix)
    (prefix / "allowed").touch()
    install(upgrading, "--prefix", prefix)
    assert (prefix / "ran").exists()


def test_concurrent_runs_take_turns(upgrading, tmp_path):
    variables = {**os.environ, "LOCKGEN_CACHE_DIR": str(tmp_path / "cold")}
    prefix = tmp_path / "contested"
    runs = [start(upgrading.project, "install", "env.toml", "-p", prefix, env=variables) for _ in range(3)]
    done = [finish(run) for run in runs]
    assert [run.returncode for run in done] == [0, 0, 0], done
    assert sum("installed:" in run.stderr for run in done) == 1
    assert install(upgrading, "--prefix", prefix)["changed"] is False


@pytest.mark.parametrize("table", ["conda", "pypi"])
def test_a_member_cannot_leave_its_folder(world, prefix, tmp_path, table):
    files = {"../../../../../escaped.txt": "x"}
    world.conda("evil 1.0", files=files)
    world.pypi("evil 1.0", files=files)
    lock(world, f'[{table}-dependencies]\nevil = "*"\n')
    outcome = world.run("install", "env.toml")
    assert outcome.code in (2, 3) and "error: evil-1.0" in outcome.err
    assert not prefix.exists() and not any("escaped.txt" in names for _, _, names in os.walk(tmp_path))


def test_the_scraps_of_a_killed_install_are_removed(world, prefix):
    world.conda("tool 1.0")
    lock(world, "")
    install(world)
    probe = prefix / "symtest_a41b1c57-7d11-45a9-b335-a2bf0fab9000"
    probe.symlink_to(".")
    scraps = [prefix / "conda-meta" / name for name in ("prefix_record_ghNxrO", ".lockgen.a99997831ec4.tmp")]
    for scrap in scraps:
        scrap.touch()
    lock(world, '[conda-dependencies]\ntool = "*"')
    install(world)
    assert (
        not probe.is_symlink()
        and not any(scrap.exists() for scrap in scraps)
        and python_says(prefix, "print(1)") == "1"
    )
