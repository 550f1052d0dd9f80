"""`--prove` on a project's own code: who is blamed, how far an upgrade goes, and what counts as a proof."""

import json
import os
import signal
import sys
import time

import pytest
from support.installs import start
from support.proofs import OTHER_PLATFORM, learnt, proven, record
from support.runnable import HOST_PLATFORM

TRAIN = '[verify]\ntrain = { command = ["python", "train.py"] }\n'


def own(project, code, *names, more=""):
    (project.project / "train.py").write_text(code)
    project.spec(TRAIN + "[pypi-dependencies]\n" + "".join(f'{name} = "*"\n' for name in names) + more)


def refused(project, *options):
    outcome = project.solve("--prove", *options)
    assert outcome.code == 1 and "nothing was written" in outcome.err
    assert not project.lock_path.exists() and not project.rules_path.exists()
    return outcome.err


def test_an_upgrade_goes_as_far_as_the_code_runs_and_further_once_it_is_fixed(project):
    project.series("core", last_good=1, count=1)
    project.release("net 1.0", requires="core")
    project.release("runner 1.0", "def call(function): function()", requires="core")
    own(project, "import core, runner\n\nrunner.call(lambda: core.old)\n", "net", "runner")
    assert project.solve().code == 0
    project.series("core", last_good=3)
    project.release("net 2.0", requires="core>=2")
    project.release("net 3.0", requires="core>=5")

    said = proven(project, "--upgrade").err
    assert (
        f"upgraded 2 packages; the checks pass on {HOST_PLATFORM}\n"
        "held: core <4.0, for your check `train`\n"
        "  train.py:3: AttributeError: module 'core' has no attribute 'old'\n"
        "  passed with core 3.0 and failed with 4.0\n"
        "  this also holds net at 2.0 (newest 3.0)\n"
    ) in said
    assert learnt(project) == ["core<4.0"]

    rules = project.rules_path.read_text()
    assert json.loads(proven(project, "--upgrade", "--json").out)["proof"]["trials"] == 2
    assert project.rules_path.read_text() == rules

    (project.project / "train.py").write_text("import core")
    assert "lifted: the rule learnt-core" in proven(project, "--upgrade-package", "net").err
    assert learnt(project) == [] and "net 3.0 wheel" in project.locked(HOST_PLATFORM)


@pytest.mark.parametrize(
    ("check", "platform", "is_deleted"),
    [("verify.train", HOST_PLATFORM, True), ("verify.gone", HOST_PLATFORM, True), ("verify.train", "win-64", False)],
)
def test_a_rule_of_the_first_release_is_deleted_if_its_check_passed_on_its_platform_or_is_gone(
    project, check, platform, is_deleted
):
    project.series("core", last_good=1, count=2)
    own(project, "import core", "core")
    basis = f"{check} passed with core 1.0 and failed with 2.0, on {platform} with Python 3.11"
    rule = f'[[rule]]\nid = "learnt-core"\nconstrain = "core<2.0"\nreason = "r"\nbasis = "{basis}"\n'
    project.rules_path.write_text(f"# Written by lockgen solve --prove.\n\n{rule}")
    proven(project, "--upgrade")
    assert learnt(project) == ([] if is_deleted else ["core<2.0"])
    assert project.locked(HOST_PLATFORM) == [f"core {2 if is_deleted else 1}.0 wheel"]


def test_a_library_that_uses_a_package_without_declaring_it_is_to_blame(project):
    project.series("core", last_good=3)
    project.release("addon 1.0", "import core\ndef load():\n    if not hasattr(core, 'old'): raise ValueError('no')")
    own(project, "import addon; addon.load()", "core", "addon")
    proven(project)
    assert learnt(project) == ["addon <=1.0 core<4.0"]


def test_a_kept_pin_that_is_too_old_moves_up_only_as_far_as_needed(project):
    project.series("core", last_good=2, count=1)
    own(project, "from core import new", "core")
    assert project.solve().code == 0
    project.series("core", last_good=2, count=5)
    assert "raised: core >=3.0" in proven(project).err
    assert learnt(project) == ["core>=3.0"] and project.locked(HOST_PLATFORM) == ["core 3.0 wheel"]


def test_of_two_fixes_the_one_that_every_target_can_have_is_taken(project):
    for name in ("one", "two"):
        project.series(name, last_good=1, count=2)
    other = f'[targets.{HOST_PLATFORM}]\n[targets.{OTHER_PLATFORM}.pypi-dependencies]\none = ">=2"\n'
    own(project, "import one, two\nhasattr(two, 'old') or one.old", "one", "two", more=other)
    proven(project)
    assert learnt(project) == ["two<2.0"]


def test_a_module_that_the_code_imports_is_added_only_from_the_table(project):
    project.series("idle", last_good=1, count=3)
    project.release("pyyaml 1.0", module="yaml")
    project.release("squatted 1.0")
    own(project, "import squatted", "idle")
    said = refused(project)
    assert "train.py:1 imports squatted" in said and "trial 1" not in said and "lockgen add" not in said
    own(project, "import yaml", "idle")
    assert "`lockgen add pyyaml`" in proven(project).err and learnt(project) == ["pyyaml"]


def test_a_check_that_keeps_state_teaches_nothing(project):
    project.series("core", last_good=1, count=2)
    cache = str(project.root / "outside")
    own(project, f"import core, os\nos.path.exists({cache!r}) or (core.old, os.mkdir({cache!r}))", "core")
    assert "failed and then passed on the same packages" in refused(project)


def test_a_program_from_outside_the_environment_proves_nothing(project, monkeypatch):
    host = project.root / "host"
    host.mkdir()
    (host / "pytest").write_text(f"#!{sys.executable}\n")
    (host / "pytest").chmod(0o755)
    monkeypatch.setenv("PATH", f"{host}{os.pathsep}{os.environ['PATH']}")
    for command in ('["pytest"]', '["sh", "-c", "pytest -q"]'):
        project.spec(f"[verify]\ntests = {{ command = {command} }}")
        assert f"proves nothing, because {host}/pytest is not in the environment" in refused(project)


def test_a_package_that_a_check_installs_is_named(project):
    code = "import os, site\nos.mkdir(site.getsitepackages()[0] + '/extra-1.0.dist-info')"
    own(project, code)
    assert "warning: verify.train installed extra" in proven(project).err


def test_the_main_packages_import_without_the_groups(project):
    project.release("app 1.0", "import six")
    project.release("six 1.0")
    project.release("tool 1.0", "raise RuntimeError('only from a script')", requires="six")
    project.spec('[pypi-dependencies]\napp = "*"\n[groups.dev.pypi-dependencies]\ntool = "*"\n')
    assert "warning: import tool fails with every version that was tried" in proven(project).err
    assert learnt(project) == ["app <=1.0 six"] and record(project) == ("import app",)


def test_names_are_restored_as_far_as_they_can_be(project):
    for major in range(1, 5):
        project.release(f"numpy {major}.0", "Inf = 1" if major <= 2 else "", f"{2018 + major}-01-01")
    (project.project / "train.py").write_text("import numpy\nopen('ran', 'w')\nnumpy.Inf\nnumpy.never\n")
    project.spec('[verify]\nnames = { imports = "." }\n[pypi-dependencies]\nnumpy = "*"\n')
    said = proven(project).err
    assert learnt(project) == ["numpy<3.0"] and "warning: train.py:4: numpy.never" in said
    assert record(project) == ("import numpy",) and not (project.project / "ran").exists()
    proven(project, "--upgrade")
    assert learnt(project) == ["numpy<3.0"]


def test_a_check_does_not_outlive_a_killed_lockgen(project):
    own(
        project,
        f"import os, time\nos.chdir({str(project.project)!r})\n"
        "open('pid.new', 'w').write(str(os.getpid())); os.rename('pid.new', 'pid')\ntime.sleep(60)",
    )
    process = start(project.project, "solve", "env.toml", "--prove", stdout=None, stderr=None)
    while not (project.project / "pid").exists():
        assert process.poll() is None
        time.sleep(0.05)
    process.send_signal(signal.SIGKILL)
    process.wait()
    check = int((project.project / "pid").read_text())
    with pytest.raises(ProcessLookupError):
        for _ in range(400):
            os.kill(check, 0)
            time.sleep(0.05)


def test_the_projects_check_is_repaired_before_a_groups_import_gets_any_time(project):
    project.series("core", last_good=3)
    for major in (1, 2, 3):
        project.release(f"tool {major}.0", "raise RuntimeError('only from a script')")
    own(project, "from core import old", "core", more='[groups.dev.pypi-dependencies]\ntool = "*"\n')
    said = proven(project).err
    assert said.index("verify.train fails") < said.index("import tool fails")
    assert learnt(project) == ["core<4.0"] and "warning: import tool fails with every version" in said
