"""Real runs of rattler-build, on channels served from loopback."""

import base64
import contextlib
import json
import os
import shutil
import struct
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support.installs import default_prefix, python_says
from support.repository import Repository
from support.runnable import HOST_PLATFORM

import lockgen

FAR_AWAY = "osx-arm64" if HOST_PLATFORM.startswith("linux") else "linux-64"
PATCH = "--- a/lib.py\n+++ b/lib.py\n@@ -1 +1 @@\n-answer = 42\n+answer = 43\n"


def says(world, code):
    return python_says(default_prefix(world), code)


def test_install_builds_once_against_the_locked_library_and_again_when_that_changes(world, project):
    for version in ("1.0", "2.0"):
        world.conda(f"libfoo {version}", on=HOST_PLATFORM, files={"include/foo.h": version})
    project.recipe("lib", 'echo "foo = $(cat "$PREFIX/include/foo.h")" >> "$site/lib.py"', host=["libfoo"])
    project.lock("[dependencies]\nlib = '*'\n[conda-dependencies]\nlibfoo = '1.*'")
    assert "building lib 1.0" in project.succeed("install", "env.toml").err
    assert says(world, "import lib; print(lib.foo)") == "1.0"
    assert "unchanged" in project.succeed("install", "env.toml").err
    assert "building" not in project.succeed("install", "env.toml", "--prefix", "other", "--offline").err
    project.succeed("verify", "env.toml", "--static")

    (row,) = json.loads(project.succeed("build", "env.toml", "--json").out)["builds"]
    assert row["state"] == "cached"
    host = json.loads(Path(row["record"]).read_text())["host"]
    assert ("libfoo", "1.0") in [(record["name"], record["version"]) for record in host]

    project.lock("[dependencies]\nlib = '*'\n[conda-dependencies]\nlibfoo = '2.*'")
    project.succeed("install", "env.toml")
    assert says(world, "import lib; print(lib.foo)") == "2.0"


def test_a_recipe_is_built_after_the_recipe_and_with_the_wheel_that_it_needs(world, project):
    world.pypi("dep 3.0")
    project.release("app", requires=["lib", "dep"], code="import dep, lib\n")
    project.recipe("lib")
    script = '"$PYTHON" -c "import dep, lib; print(\'seen =\', (lib.answer, dep.__version__))" >> "$site/app.py"'
    project.recipe("app", script, host=["lib", "dep"])
    project.lock("[dependencies]\napp = '*'")
    err = project.succeed("install", "env.toml").err
    assert err.index("building lib") < err.index("building app")
    assert says(world, "import app; print(app.seen)") == "(42, '3.0')"


def test_the_toolchain_comes_through_the_users_mirror_with_their_password(world, project, monkeypatch):
    header = "Basic " + base64.b64encode(b"me:s3cret").decode()
    world.server.intercept = lambda handler: handler.headers.get("Authorization") != header and handler.reply(401)
    public = f"{world.server.url}/public"
    monkeypatch.setenv("LOCKGEN_AUTH_127_0_0_1", "me:s3cret")
    monkeypatch.setenv("LOCKGEN_MIRRORS", f"{public}={world.server.url}/channel")
    project.recipe("lib")
    project.lock(f'channels = ["{public}"]\n[dependencies]\nlib = "*"')
    (row,) = json.loads(project.succeed("build", "env.toml", "--json").out)["builds"]
    assert all("s3cret" not in Path(row[key]).read_text() for key in ("record", "log"))


def test_a_pack_carries_the_build(world, project, monkeypatch, tmp_path):
    project.recipe("lib")
    project.lock()
    pack = project.succeed("pack", "env.toml").out.strip()
    shutil.rmtree(world.project / "recipes")
    monkeypatch.setenv("LOCKGEN_CACHE_DIR", str(tmp_path / "empty"))
    assert "building" not in project.succeed("install", pack, "--offline", "--prefix", tmp_path / "there").err
    assert python_says(tmp_path / "there", "import lib; print(lib.answer)") == "42"


def test_a_channel_of_builds_gives_an_ordinary_lock(world, project):
    world.conda("dep 1.0", provides=True)
    world.pypi("dep 1.0")
    project.release("lib", requires=["dep>=1"])
    project.recipe("lib")
    project.lock()
    team = world.served / "team"
    (job,) = json.loads(project.succeed("build", "env.toml", "--matrix", "--channel", team).out)["include"]
    assert (job["target"], job["packages"]) == (HOST_PLATFORM, "lib 1.0")
    assert "lib needs conda packages of dep" in project.succeed("build", "env.toml", "--channel", team).err
    assert json.loads(project.succeed("build", "env.toml", "--matrix").out) == {"include": []}

    shutil.rmtree(project.builds()[0])
    assert "in channel" in project.succeed("build", "env.toml", "--channel", team).out
    assert project.builds() == []

    project.lock('channels = ["@/team", "@/channel"]\n[dependencies]\nlib = "*"')
    assert world.locked(HOST_PLATFORM) == ["dep 1.0 conda", "lib 1.0 conda"]
    assert not lockgen.read_lock(world.lock_path).targets[0].needs_lockgen
    project.succeed("install", "env.toml")
    assert says(world, "import lib; print(lib.answer)") == "42"


def test_patches_and_checkouts_of_the_spec_reach_the_build_whatever_their_names(world, project):
    (world.project / "${{ oops }} it's.patch").write_text(PATCH)
    (world.project / "my xla").mkdir()
    (world.project / "my xla/note").write_text("mine = True\n")
    project.recipe("lib", 'cat lockgen-checkouts/xla/note >> "$site/lib.py"', extra={"checkouts": ["xla"]})
    options = '[recipes.lib]\npatches = ["${{ oops }} it\'s.patch"]\ncheckouts.xla = "my xla"'
    project.lock(f"[dependencies]\nlib = '*'\n{options}")
    project.succeed("install", "env.toml")
    assert says(world, "import lib; print(lib.answer, lib.mine)") == "43 True"

    (world.project / "my xla/note").write_text("mine = False\n")
    stale = world.run("check", "env.toml")
    assert stale.code == 1
    assert "or a patch or local source of it, changed" in stale.err + stale.out


def test_a_git_tag_and_an_archive_are_pinned_when_they_are_locked(world, project):
    repository = world.root / "repository"
    repository.mkdir()
    upstream = Repository(repository)

    def commit_and_tag(code):
        files, _ = project.release("lib", code=code)
        for name, text in files.items():
            (repository / name).write_text(text)
        upstream.commit()
        upstream.git("tag", "--force", "--annotate", "--message=release", "v1.0")

    commit_and_tag("answer = 'as locked'\n")
    world.put("more.tar.gz", project.release("more")[1])
    sources = [
        {"git": repository.as_uri(), "tag": "v${{ version }}"},
        {"url": f"{world.server.url}/more.tar.gz", "target_directory": "more"},
    ]
    project.recipe("lib", "test -f more/more.py", source=sources)
    project.lock()
    commit_and_tag("answer = 'moved'\n")
    project.succeed("install", "env.toml")
    assert says(world, "import lib; print(lib.answer)") == "as locked"


def test_a_checkout_is_judged_alike_inside_a_git_hook(world, project, monkeypatch):
    checkout = world.project / "checkout"
    checkout.mkdir()
    (checkout / ".gitignore").write_text("*.py\n")
    (checkout / "tracked.py").touch()
    Repository(checkout).git("add", "--force", "tracked.py")
    project.recipe("lib", source={"path": "../../checkout"})
    project.lock()
    Repository(world.project)
    monkeypatch.setenv("GIT_DIR", str(world.project / ".git"))
    monkeypatch.setenv("GIT_INDEX_FILE", str(world.project / ".git/index"))
    project.succeed("check", "env.toml")


def test_a_test_gets_its_own_requirements_and_files_and_the_environment_does_not(world, project):
    world.conda("tester 1.0", provides=True)
    test = {"script": ["python check.py"], "files": {"recipe": ["check.py"]}, "requirements": {"run": ["tester"]}}
    recipe = project.recipe("lib", tests=[test])
    recipe.with_name("check.py").write_text("import lib, tester\nprint('checked', lib.answer)\n")
    project.lock()
    project.succeed("install", "env.toml")
    assert "checked 42" in next((world.root / "cache/logs").iterdir()).read_text()
    assert says(world, "import importlib.util as u; print(u.find_spec('tester'))") == "None"


RISC_V = b"\x7fELF\x02\x01\x01" + bytes(9) + struct.pack("<HHI", 1, 243, 1) + bytes(40)
FAILURES = {
    "header": (
        {"script": "echo 'a.c:1:10: fatal error: hdf5.h: No such file or directory'; seq 100; exit 1"},
        ["fatal error: hdf5.h", 'add "hdf5 * nompi*" to the recipe\'s host', "the whole log is"],
    ),
    "old": ({"script": "echo 'a.c:1:10: fatal error: longintrepr.h: No such file'; exit 1"}, ["or an older Python"]),
    "exception": ({"script": "echo '  KeyError: as pip indents it'; seq 100; exit 1"}, ["KeyError: as pip"]),
    "memory": ({"script": "sh -c 'kill -9 $$'"}, ["ran out of memory: set LOCKGEN_BUILD_JOBS=1"]),
    "test": ({"tests": [{"script": ["echo it went wrong", "false", "true"]}]}, ["failed its test 1", "it went wrong"]),
    "requirement": (
        {"script": 'echo "Requires-Dist: hidden>=2" >> "$site"/lib-1.0.dist-info/METADATA'},
        ["lib 1.0 needs hidden>=2, which is not locked"],
    ),
    "version": (
        {"script": 'printf "Name: lib\\nVersion: 1.0.dev1\\n" > "$site"/lib-1.0.dist-info/METADATA'},
        ["it holds lib 1.0.dev1, not 1.0"],
    ),
    "architecture": (
        {"script": f'"$PYTHON" -c "import sys; sys.stdout.buffer.write(bytes({list(RISC_V)}))" > "$site/x.so"'},
        ["has the wrong architecture", "x.so is for ELF machine EM_RISCV"],
    ),
    "tool": ({"host": ["cython >=3"]}, ["cython >=3", "the channels lack a build requirement"]),
}


@pytest.mark.parametrize("case", FAILURES)
def test_a_bad_build_says_why_and_leaves_nothing(world, project, case):
    recipe, expected = FAILURES[case]
    project.recipe("lib", **recipe)
    project.lock()
    failed = world.run("install", "env.toml")
    assert failed.code == 1
    assert [text for text in expected if text not in failed.err] == [], failed.err
    assert project.builds() == []
    assert not default_prefix(world).exists()


def test_a_killed_build_takes_its_compilers_and_its_folder_with_it(world, project, tmp_path):
    mark = tmp_path / "mark"
    project.recipe(
        "lib", f'sleep 600 &\necho "$! $BUILD_DIR $CPU_COUNT $MAKEFLAGS" > {mark}.new\nmv {mark}.new {mark}\nwait'
    )
    project.lock()
    command = [sys.executable, "-m", "lockgen", "build", "env.toml"]
    with subprocess.Popen(command, cwd=world.project, env={**os.environ, "LOCKGEN_BUILD_JOBS": "3"}) as process:
        while not mark.exists():
            assert process.poll() is None
            time.sleep(0.05)
        process.kill()
    compiler, folder, *jobs = mark.read_text().split()
    assert jobs == ["3", "-j3"]
    for _ in range(1200):
        if not Path(folder).exists():
            break
        time.sleep(0.05)
    assert not Path(folder).exists()
    with contextlib.suppress(FileNotFoundError):
        assert Path(f"/proc/{compiler}/stat").read_text().split()[2] == "Z"
    assert project.builds() == []


def test_a_target_that_cannot_be_built_here_says_where(world, project):
    project.recipe("lib")
    project.lock(f"[dependencies]\nlib = '*'\n[targets.{FAR_AWAY}]")
    for command in ("build", "pack"):
        refused = world.run(command, "env.toml", "--target", FAR_AWAY)
        assert refused.code == 1
        assert f"run this on a machine with {FAR_AWAY}" in refused.err
    assert "elsewhere" in project.succeed("build", "env.toml").out
    (job,) = json.loads(project.succeed("build", "env.toml", "--matrix").out)["include"]
    assert job["runner"] == {"osx-arm64": "macos-15", "linux-64": "ubuntu-24.04"}[FAR_AWAY]


def test_a_static_check_of_another_platform_passes_over_an_unbuilt_recipe(world, project):
    project.recipe("lib")
    world.pypi("app 1.0", requires="lib")
    project.lock(f"[dependencies]\napp = '*'\nlib = '*'\n[targets.{FAR_AWAY}]")
    shown = project.succeed("verify", "env.toml", "--target", FAR_AWAY).out
    assert f"this machine has no build of lib 1.0 for {FAR_AWAY}" in shown
    assert project.builds() == []


@pytest.mark.skipif(HOST_PLATFORM != "linux-64", reason="only linux-64 cross-builds")
def test_a_recipe_may_refuse_a_cross_build(world, project):
    project.recipe("lib", skip=["build_platform != target_platform"])
    project.lock("[dependencies]\nlib = '*'\n[targets.linux-aarch64]")
    refused = world.run("build", "env.toml", "--target", "linux-aarch64")
    assert refused.code == 1
    assert "its recipe skips cross-builds" in refused.err


def test_an_edited_recipe_is_refused_even_with_no_spec_at_hand(world, project):
    recipe = project.recipe("lib")
    project.lock()
    world.spec_path.unlink()
    recipe.write_text(recipe.read_text() + "# edited\n")
    refused = world.run("install", world.lock_path)
    assert refused.code == 1
    assert "changed since it was locked" in refused.err


def test_offline_says_that_a_build_is_pending(world, project):
    project.recipe("lib")
    project.lock()
    refused = world.run("build", "env.toml", "--offline")
    assert refused.code == 3
    assert "lib 1.0 is not built yet" in refused.err


@pytest.mark.parametrize("status", [404, 500])
def test_a_build_tool_that_cannot_be_fetched_is_a_fault_of_the_network(world, project, status):
    world.conda("cython 3.0", provides=True)
    project.recipe("lib", host=["cython"])
    project.lock()
    world.server.intercept = lambda handler: "/cython-3.0" in handler.path and handler.reply(status)
    outcome = world.run("build", "env.toml")
    assert outcome.code == 3 and "the build needs the network" in outcome.err, outcome.err
    world.server.intercept = lambda handler: False
    project.succeed("build", "env.toml")
