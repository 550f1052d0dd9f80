"""`lockgen wrapper`, and the script that it writes, under several shells and against a loopback server."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import threading
import time
import zipfile
from pathlib import Path

import pytest
from support.bare import Machine, offer_runtime, program
from support.repository import Repository
from support.runnable import HOST_PLATFORM
from support.world import World

import lockgen

TARGETS = "[targets.linux-64]\n[targets.linux-aarch64]\n[targets.osx-arm64]\n"
LOCK = "lockgen-wrapper/lockgen.conda-lock.yml"
ECHO = {"STAND_IN": shutil.which("echo")}


@pytest.fixture(scope="module")
def wrapped_once(tmp_path_factory):
    world = World(tmp_path_factory.mktemp("wrapped"))
    offer_runtime(world)
    # tar cannot unpack this newer micromamba, so it must not be chosen.
    world.conda("micromamba 2.6.0", on=["linux-64", "linux-aarch64", "osx-arm64"])
    world.spec(TARGETS)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LOCKGEN_CACHE_DIR", str(world.root / "cache"))
        patch.setenv("LOCKGEN_CONFIG", os.devnull)
        patch.setenv("NO_PROXY", "127.0.0.1")
        outcome = world.run("wrapper", "env.toml")
    assert outcome.code == 0, outcome.err
    yield world
    world.server.close()


@pytest.fixture
def server(wrapped_once):
    wrapped_once.server.requests.clear()
    wrapped_once.server.intercept = lambda handler: False
    return wrapped_once.server


@pytest.fixture
def clone(wrapped_once, server, tmp_path):
    return shutil.copytree(wrapped_once.project, tmp_path / "my $project")


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


def setups(machine):
    return [path for path in machine.home.glob("**/lockgen/wrapper/*") if path.is_dir()]


def starts(machine, clone, **variables):
    done = machine.run(clone, "./lockgenw", "--version", **ECHO, **variables)
    assert done.stdout.endswith("-m lockgen --version\n"), done.stderr
    return done


def fails(machine, clone, code, said, **variables):
    done = machine.run(clone, "./lockgenw", "--version", **ECHO, **variables)
    assert (done.returncode, done.stdout, done.stderr.count("\nhint: "), setups(machine)) == (code, "", 1, []), done
    assert said in done.stderr


@pytest.mark.parametrize("kind", ["dash", "bash", "busybox", "mac"])
def test_the_first_run_installs_the_lock_and_later_runs_use_no_network(clone, server, tmp_path, kind):
    machine = Machine(tmp_path, kind)
    platform, cache = ("osx-arm64", "Library") if kind == "mac" else (HOST_PLATFORM, ".cache")

    first = starts(machine, clone, CONDARC="mine.yml", MAMBA_ROOT_PREFIX="mine")

    packages = lockgen.read_lock(clone / LOCK).target(platform).packages
    assert sorted(server.url + path for path, _ in server.requests) == sorted(package.url for package in packages)
    (folder,) = setups(machine)
    assert f"setting up lockgen for {platform}" in first.stderr
    assert (os.listdir(machine.home), os.listdir(folder)) == ([cache], ["env"])  # noqa: PTH208
    installed = (folder / "env/explicit.txt").read_text() + (folder / "env/pip.txt").read_text()
    assert [package.name for package in packages if package.file_name not in installed] == ["micromamba"]
    assert "./lockgen-" in installed
    server.requests.clear()
    assert (starts(machine, clone).stderr, server.requests) == ("", [])


def test_the_program_gets_its_arguments_input_and_variables_unchanged(machine, clone):
    machine.script("show", 'shift 5; printf "[%s]" "$@" "$platform" "$cache" "$python"; cat; exit 7')
    (machine.bin / "linked").symlink_to(os.path.relpath(clone / "lockgenw", machine.bin))
    variables = {"STAND_IN": "show", "platform": "p", "cache": "c", "python": "y"}
    done = machine.run(machine.home, machine.bin / "linked", "a b", "", "*", stdin="typed", **variables)
    assert (done.returncode, done.stdout) == (7, "[a b][][*][p][c][y]typed")


def test_hints_name_the_wrapper(machine, clone):
    (clone / "src").mkdir()
    done = machine.run(clone / "src", "../lockgenw", "install")
    assert done.returncode == 1 and "`../lockgenw solve ../env.toml`" in done.stderr


def test_a_missing_tool_is_named(machine, clone):
    for tool in ("curl", "tar", "bzip2", "sha256sum"):
        (machine.bin / tool).rename(machine.bin / "hidden")
        fails(machine, clone, 3, f"this machine has no {tool}")
        (machine.bin / "hidden").rename(machine.bin / tool)
    starts(machine, clone)


def test_an_unsupported_platform_is_named(machine, clone):
    machine.script("uname", "echo FreeBSD amd64")
    fails(machine, clone, 1, "lockgen does not run on FreeBSD amd64")
    machine.script("uname", "echo Darwin x86_64")
    fails(machine, clone, 1, "this machine is osx-64, but this script was written for: linux-64 linux-aarch64 osx")


def test_a_bad_download_is_an_error_and_the_next_run_recovers(machine, clone, server):
    def cut(handler):
        handler.close_connection = True
        return handler.reply(200, b"half", {"Content-Length": "1000"})

    for answer, said in [
        (lambda handler: handler.reply(200, b"forged"), "does not have the locked SHA-256"),
        (lambda handler: handler.reply(404), "cannot be fetched"),
        (cut, "cannot be fetched"),
    ]:
        server.intercept = lambda handler, answer=answer: "/rich-" in handler.path and answer(handler)
        fails(machine, clone, 3, said)
    server.intercept = lambda handler: False
    starts(machine, clone)


def test_a_changed_committed_file_is_refused(machine, clone, server):
    for file in (clone / LOCK, *clone.glob("*/*.whl")):
        data = file.read_bytes()
        file.write_bytes(data + b"\n")
        fails(machine, clone, 1, f"{file.name} is missing or has the wrong SHA-256")
        file.write_bytes(data)
    assert server.requests == []


def test_a_disk_that_fills_up_is_named_and_the_next_run_recovers(machine, clone, server):
    server.intercept = lambda handler: "/rich-" in handler.path and handler.reply(200, bytes(5 << 20))
    for blocks, said in ((100, "no file can be written"), (8000, "cannot be saved")):
        done = machine.run(clone, "-c", f"trap '' XFSZ; ulimit -f {blocks}; sh lockgenw")
        assert (done.returncode, setups(machine)) == (3, []) and said in done.stderr and "1 GB free" in done.stderr
    fails(machine, clone, 3, "no folder can be made", LOCKGEN_CACHE_DIR="env.toml/cache")
    server.intercept = lambda handler: False
    starts(machine, clone)


def test_a_kill_and_runs_at_the_same_time_do_no_harm(machine, clone, server):
    asked, released = threading.Event(), threading.Event()
    server.intercept = lambda handler: "/rich-" in handler.path and (asked.set() or not released.wait(60))
    killed = machine.start(clone, "./lockgenw")
    assert asked.wait(60)
    os.killpg(killed.pid, signal.SIGKILL)
    killed.communicate()
    released.set()
    (abandoned,) = setups(machine)
    os.utime(abandoned / "downloads", (time.time() - 2 * 86_400,) * 2)

    runs = [machine.start(clone, "./lockgenw", "--version", **ECHO) for _ in range(3)]

    assert [run.communicate()[0].endswith("--version\n") for run in runs] == [True] * 3
    assert not abandoned.exists() and starts(machine, clone).stderr == ""


def test_mirrors_are_followed_and_their_passwords_are_not_shown(machine, clone, server, wrapped_once):
    with contextlib.suppress(FileExistsError):
        (wrapped_once.served / "copy").symlink_to(wrapped_once.served)
    mirror = server.url.replace("//", "//me:secret@")
    fails(machine, clone, 3, f"error: {server.url}/channel/", LOCKGEN_MIRRORS=f"{server.url}={mirror}/nowhere")
    server.requests.clear()
    pairs = f"{server.url}/index={mirror}/copy/index/ {server.url}/={mirror}/copy/copy {server.url}/chan={mirror}"
    assert "secret" not in starts(machine, clone, LOCKGEN_MIRRORS=pairs).stderr
    assert {tuple(path.split("/")[1:3]) for path, _ in server.requests} == {("copy", "index"), ("copy", "copy")}


def test_the_written_script_passes_shellcheck(clone):
    subprocess.run([program("shellcheck"), clone / "lockgenw"], check=True)


def test_the_wheel_holds_the_whole_package_and_git_keeps_it(clone):
    (wheel,) = clone.glob("*/*.whl")
    names = zipfile.ZipFile(wheel).namelist()
    for name in ("__main__.py", "wrapper/lockgenw.sh", "spec/rules/shipped.toml", "recipes/h5py/recipe.yaml"):
        assert f"lockgen/{name}" in names
    assert b"MIT" in zipfile.ZipFile(wheel).read(next(name for name in names if name.endswith("/LICENSE")))
    assert not [name for name in names if name.endswith(".pyc")]
    (clone / ".gitignore").write_text("*.whl\n*.yml\n")
    repository = Repository(clone)
    repository.commit()
    staged = repository.git("ls-files", "--stage")
    assert wheel.name in staged and LOCK in staged and staged.splitlines()[-1].startswith("100755")


def test_writing_it_again_keeps_the_bytes_until_something_changes(bare_world):
    def write(*arguments):
        outcome = world.run("wrapper", "env.toml", "--json", *arguments)
        return json.loads(outcome.out).get("changed"), outcome.err

    world = bare_world
    offer_runtime(world)
    world.spec("[targets.win-64]\n[targets.linux-64]\n[targets.old]\nplatform = 'linux-64'\nglibc = '2.17'")
    script = world.project / "lockgenw"
    script.write_text("mine")
    assert "lockgen did not write it" in write()[1] and script.read_text() == "mine"
    script.unlink()
    assert "does not run on win-64" in write()[1]
    assert [locked.target.glibc for locked in lockgen.read_lock(world.project / LOCK).targets] == ["2.17"]
    former = Path(world.project, "lockgen-wrapper/lockgen-0.0.1-py3-none-any.whl")
    former.touch()
    world.pypi("rich 99")
    assert write()[0] is False and not former.exists()
    assert write("--upgrade")[0] is True and "rich-99" in (world.project / LOCK).read_text()


def test_only_a_hosts_own_netrc_entry_is_sent(machine, clone, server):
    sent = set()
    server.intercept = lambda handler: sent.add(handler.headers["Authorization"])
    machine.home.mkdir(exist_ok=True)
    (machine.home / ".netrc").write_text("machine other login default password x\ndefault\n login me password pw\n")
    starts(machine, clone)
    assert sent == {None}
    shutil.rmtree(machine.home / ".cache")
    (machine.home / ".netrc").write_text("machine 127.0.0.1 login me password pw\ndefault login a password b")
    starts(machine, clone)
    assert sent == {None, "Basic bWU6cHc="}


def test_a_purged_setup_is_made_again(machine, clone):
    starts(machine, clone)
    (setup,) = setups(machine)
    pointer = setup.with_suffix("")
    # The stand-in for Python has no files to spare, so the count is raised instead.
    pointer.write_text(f"{setup.name} {int(pointer.read_text().split()[1]) + 1}\n")
    assert "setting up" in starts(machine, clone).stderr and starts(machine, clone).stderr == ""


def test_the_script_keeps_its_line_ends_in_a_crlf_checkout(clone, tmp_path, machine):
    repository = Repository(clone)
    repository.commit()
    repository.git("clone", "--config", "core.autocrlf=true", ".", str(tmp_path / "windows"))
    assert b"\r" in (tmp_path / "windows/env.toml").read_bytes()
    starts(machine, tmp_path / "windows")
