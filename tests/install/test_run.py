import json
import shutil
import subprocess

import pytest
from support.installs import finish, install, lock, start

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
