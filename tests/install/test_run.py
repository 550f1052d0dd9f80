import json
import os
import shutil
import subprocess
import sys

import pytest
from support.installs import finish, install, lock, start
from support.runnable import HOST_PLATFORM

from lockgen.prefix.programs import outside_python

AWKWARD = 'it\'s "$(touch pwned)" `touch pwned` \\ {x} $HOME\n; é\\'
ENV = f'[env]\nAWKWARD = {json.dumps(AWKWARD)}\nMODE = "spec"\n'


def run(world, *words):
    return finish(start(world.project, "run", "env.toml", "--", *words))


def test_run_installs_activates_and_hands_over(world, prefix):
    files = {
        "etc/conda/activate.d/tool.sh": 'echo noise; export TOOL_HOME="$CONDA_PREFIX/tool" MODE=package',
        "etc/conda/env_vars.d/tool.json": '{"DECLARED": "yes"}',
    }
    world.conda("tool 1.0", files=files)
    lock(world, ENV + '[conda-dependencies]\ntool = "*"\n')
    code = "import json, os, sys; print(json.dumps([sys.prefix, sys.argv[1:], dict(os.environ)])); sys.exit(7)"

    done = run(world, "python", "-c", code, "--json", "--", "a b")

    assert done.returncode == 7 and "installed:" in done.stderr
    own_prefix, words, variables = json.loads(done.stdout)
    assert (own_prefix, words) == (str(prefix), ["--json", "--", "a b"])
    expected = {"AWKWARD": AWKWARD, "MODE": "spec", "TOOL_HOME": f"{prefix}/tool", "DECLARED": "yes"}
    assert expected.items() <= variables.items()
    again = finish(start(world.project, "run", "env.toml", "--offline", "--", "python", "-c", ""))
    assert (again.returncode, again.stdout, again.stderr) == (0, "", "")
    missing = run(world, "no-such-program")
    assert missing.returncode == 127 and 'no program "no-such-program"' in missing.stderr


@pytest.mark.parametrize(("shell", "suffix", "source"), [("sh", "sh", "."), ("fish", "fish", "source")])
def test_activation_scripts_keep_text_as_text_and_undo_themselves(world, prefix, shell, suffix, source):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    lock(world, ENV)
    install(world)
    on, off = (prefix / f"etc/conda/{action}.d/zzz-lockgen.{suffix}" for action in ("activate", "deactivate"))
    script = f"{source} '{on}'; printenv AWKWARD; printenv MODE; {source} '{off}'; printenv MODE; printenv AWKWARD"
    variables = {"MODE": "mine", "PATH": "/usr/bin:/bin", "HOME": str(world.root), "LANG": "C.UTF-8"}
    done = subprocess.run([shell, "-c", script], cwd=world.project, env=variables, capture_output=True, text=True)
    assert done.stdout == f"{AWKWARD}\nspec\nmine\n"
    assert not (world.project / "pwned").exists()

    lock(world, "")
    report = install(world)
    assert (report["changed"], report["added"]) == (True, [])
    assert not on.exists() and not off.exists()


def test_run_never_starts_another_python_in_place_of_the_environments(world, prefix, tmp_path, monkeypatch):
    host = tmp_path / "host"
    host.mkdir()
    (host / "python3.5").symlink_to(sys.executable)
    (host / "tester").write_text(f"#!{sys.executable}\nprint('tested')\n")
    (host / "tester").chmod(0o755)
    monkeypatch.setenv("PATH", f"{host}:/usr/bin:/bin")
    lock(world, "")
    refused = run(world, "python3.5", "-c", "print('ran')")
    assert (refused.returncode, refused.stdout) == (127, "") and 'no program "python3.5"' in refused.stderr
    warned = run(world, "tester")
    assert warned.stdout == "tested\n" and f"warning: {host}/tester runs on {sys.executable}" in warned.stderr
    (prefix / "bin/python3").unlink()
    assert run(world, "sh", "-c", "python3 -c 'import sys; print(sys.prefix)'").stdout == f"{prefix}\n"


@pytest.mark.parametrize(
    ("script", "interpreter", "is_fallback"),
    [
        ("#!/usr/bin/env python3\n", None, None),
        ("#!/usr/bin/env -S A=b python3.5 -u\n", "host/python3.5", True),
        ("#!{root}/host/python3.5\n", "host/python3.5", False),
        ("#!{root}/env/bin/python3\n", None, None),
        ("#!/bin/sh\n'''exec' \"{root}/host/python3.5\" \"$0\" \"$@\"\n' '''\n", "host/python3.5", False),
        ('#!/usr/bin/env bash\nexec "{root}/host/pyenv" exec "$program" "$@"\n', "host/pyenv", False),
        ("#!/bin/sh\necho python3.5\n", None, None),
        ("\x7fELF", None, None),
    ],
)
def test_which_python_a_script_runs_on(tmp_path, script, interpreter, is_fallback):
    for name in ("env/bin/python3", "host/python3", "host/python3.5", "host/pyenv", "script"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch(0o755)
    (tmp_path / "script").write_text(script.format(root=tmp_path))
    found = outside_python("./script", tmp_path / "env", {"PATH": f"{tmp_path}/env/bin:{tmp_path}/host"}, tmp_path)
    assert found == (interpreter and (tmp_path / "script", tmp_path / interpreter, is_fallback))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has both a CPU and a CUDA target")
def test_each_machine_picks_its_target_unless_the_user_named_one(world, prefix, tmp_path, monkeypatch):
    world.pypi("gpuonly 1.0")
    gpu = f'[targets.gpu]\nplatform = "{HOST_PLATFORM}"\ncuda = "12.4"\npypi-dependencies.gpuonly = "*"'
    lock(world, f"[targets.{HOST_PLATFORM}]\n{gpu}")
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 'CUDA Version: 12.4'\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    login_node, gpu_node = dict(os.environ), {**os.environ, "PATH": f"{tmp_path}:/usr/bin:/bin"}

    def has_gpu_package(node, *options):
        return finish(start(world.project, "run", *options, "python", "-c", "import gpuonly", env=node)).returncode == 0

    install(world)
    assert [has_gpu_package(node) for node in (gpu_node, login_node) * 2] == [True, False] * 2
    assert sorted(path.name for path in prefix.parent.iterdir()) == ["env", "env@gpu"]
    assert install(world, "--target", "gpu")["prefix"] == str(prefix) and has_gpu_package(login_node)
    assert install(world)["prefix"] == str(prefix) and not has_gpu_package(login_node)
    install(world, "--target", HOST_PLATFORM)
    assert not has_gpu_package(gpu_node)

    install(world, "--prefix", "own")
    for _ in range(2):
        done = finish(start(world.project, "run", "--prefix", "own", "true", env=gpu_node))
        assert f"the environment is the CPU target {HOST_PLATFORM}" in done.stderr
