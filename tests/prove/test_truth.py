"""A proof says only what is so."""

from importlib.metadata import distribution

import pytest
from support.proofs import OTHER_PLATFORM, learnt, proven
from support.runnable import HOST_PLATFORM

CORE = '[pypi-dependencies]\ncore = "*"\n'
TRAIN = '[verify]\ntrain = { command = ["python", "train.py"] }\n'


def train(project, code):
    (project.project / "train.py").write_text(code)
    project.spec(CORE + TRAIN)


@pytest.mark.parametrize(("faults", "code"), [(1, 0), (99, 3)])
def test_an_outage_is_tried_again_and_is_never_a_boundary(project, monkeypatch, faults, code):
    monkeypatch.setenv("LOCKGEN_HTTP_RETRIES", "0")
    project.series("core", last_good=4)
    train(project, "import core; core.old")
    left = [503] * faults
    project.server.intercept = lambda handler: "core-4.0" in handler.path and left and handler.reply(left.pop())
    outcome = project.solve("--prove")
    assert outcome.code == code
    if code:
        assert "503" in outcome.err and not project.rules_path.exists()
    else:
        assert learnt(project) == ["core<5.0"] and not left


@pytest.mark.parametrize("fault", ["os.kill(os.getpid(), 9)", "raise OSError(28, 'No space left on device')"])
def test_a_kill_or_a_full_disk_is_not_the_checks_fault(project, fault):
    project.series("core", last_good=3)
    train(project, f"import core, os\n{fault}")
    outcome = project.solve("--prove")
    assert outcome.code == 3 and "gave no answer" in outcome.err and "trial" not in outcome.err


def test_a_typo_on_proven_packages_starts_no_search(project):
    project.series("core", last_good=6)
    train(project, "import core")
    proven(project)
    project.release("core 7.0", day="2025-01-01")
    train(project, "import core\ncore.typo")
    for options, most_trials in (((), 0), (("--upgrade",), 1)):
        outcome = project.solve("--prove", *options)
        assert outcome.code == 1 and "the code has changed: train.py:2: AttributeError" in outcome.err
        assert f"trial {most_trials + 1}" not in outcome.err


def test_a_check_that_edits_a_package_proves_nothing(project):
    project.release("core 1.0", "pass")
    train(project, "import core; open(core.__file__, 'a').write('# patched')")
    assert "proves nothing, because it changed" in project.solve("--prove").err and not project.lock_path.exists()


def test_code_that_cannot_be_read_proves_nothing(project):
    project.release("core 1.0")
    (project.project / "old.py").write_text("print 'hello'")
    (project.project / "new.py").write_text("import core")
    project.spec(CORE + '[verify]\nnames = { imports = "." }')
    assert "proves nothing, because it cannot read old.py (line 1" in project.solve("--prove").err


def test_one_targets_check_binds_only_that_target(project):
    project.series("core", last_good=1, count=2)
    check = f'[targets.{HOST_PLATFORM}.verify]\nown = {{ python = "import core; core.old" }}\n'
    project.spec(f"{CORE}{check}[targets.{OTHER_PLATFORM}]")
    proven(project)
    assert (project.locked(HOST_PLATFORM), project.locked(OTHER_PLATFORM)) == (["core 1.0 wheel"], ["core 2.0 wheel"])


def test_a_coloured_traceback_with_a_margin_still_blames_the_library(project):
    project.series("core", last_good=1, count=2)
    project.release("net 1.0", "import core\ndef go(): core.old", "2020-06-01", requires="core")
    (project.project / "train.py").write_text(
        "import net, sys, traceback\n"
        "try: net.go()\n"
        "except Exception:\n"
        "    sys.exit(''.join(f'\\x1b[31mE   | {line}\\x1b[0m\\n' for line in traceback.format_exc().splitlines()))"
    )
    project.spec(TRAIN + '[pypi-dependencies]\nnet = "*"')
    proven(project)
    assert learnt(project) == ["net <=1.0 core<2.0"]


def test_a_search_runs_only_the_failing_tests_of_a_suite(project):
    files = {}
    for name in ("pytest", "pluggy", "iniconfig", "packaging", "pygments"):
        own = (file for file in distribution(name).files if file.suffix == ".py" and ".." not in file.parts)
        files.update((str(file), file.read_text()) for file in own)
    project.pypi("runner 1.0", files=files)
    project.series("core", last_good=2)
    log = project.root / "log"
    (project.project / "test_slow.py").write_text(f"open({str(log)!r}, 'a').write('x')\ndef test_slow(): pass")
    (project.project / "test_core.py").write_text("import core\ndef test_fine(): pass\ndef test_old(): core.old")
    project.spec(CORE + 'runner = "*"\n[verify]\ntests = { command = ["python", "-m", "pytest", "-q"] }')
    assert "trial 2" in proven(project).err and learnt(project) == ["core<3.0"]
    assert log.read_text() == "xx"
