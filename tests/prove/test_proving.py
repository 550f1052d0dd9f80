"""`--prove` on small real packages that break in each of the usual ways."""

import json
import shutil
import signal
import sys
import time

import pytest
from support.installs import start
from support.proofs import OTHER_PLATFORM, learnt, proven, record
from support.runnable import HOST_PLATFORM

import lockgen
from lockgen.solver.versions import Package
from lockgen.solver.what_if import Variant, what_if

# With the dependencies of its day, the app would run, and there would be nothing to search for.
HIGHEST = 'resolution = "highest"\n'
APP = f'{HIGHEST}[pypi-dependencies]\napp = "==1.0"\n'


@pytest.fixture
def broken(project):
    project.series("dep", last_good=3)
    project.release("app 1.0", "from dep import old", "2019-06-01", requires="dep")
    project.spec(APP)
    return project


def test_a_dependency_that_broke_is_capped_at_the_boundary_on_every_target(broken, tmp_path):
    broken.spec(f"{APP}[targets.{HOST_PLATFORM}]\n[targets.{OTHER_PLATFORM}]\n")
    assert broken.solve().code == 0 and record(broken) == ()

    said = proven(broken).err
    assert learnt(broken) == ["app <=1.0 dep<4.0"]
    assert broken.locked(HOST_PLATFORM) == broken.locked(OTHER_PLATFORM) == ["app 1.0 wheel", "dep 3.0 wheel"]
    assert (
        "held: dep <4.0, for app 1.0\n"
        "  import app: ImportError: cannot import name 'old' from 'dep' (dep/__init__.py)\n"
        "  passed with dep 3.0 and failed with 4.0\n"
    ) in said
    assert "trial 2: dep 3.0, between 1.0 and 6.0: passed" in said and f"unproven: {OTHER_PLATFORM}" in said
    assert (record(broken), record(broken, OTHER_PLATFORM)) == (("import app",), ())
    assert str(tmp_path) not in broken.rules_path.read_text()

    written = broken.lock_path.read_text()
    assert "--prove" not in broken.solve("--upgrade").err and broken.lock_path.read_text() == written
    broken.lock_path.unlink()
    shutil.rmtree(tmp_path / "cache")
    assert broken.solve().code == 0
    assert broken.lock_path.read_text().splitlines() == [line for line in written.splitlines() if ".proof" not in line]


def test_a_lock_that_runs_is_recorded_until_a_package_changes(project):
    project.release("app 1.0")
    project.spec('[pypi-dependencies]\napp = "*"\n[verify]\nown = { python = "import app" }')
    proof = json.loads(proven(project, "--json").out)["proof"]
    assert (proof["checks"], proof["trials"], proof["mends"]) == (["import app", "verify.own"], 0, [])
    assert not project.rules_path.exists() and "proof" not in json.loads(project.solve("--json").out)
    (line,) = (line for line in project.lock_path.read_text().splitlines(True) if ".proof" in line)
    project.release("app 2.0")
    assert project.solve("--upgrade").code == 0 and record(project) == ()
    # As a merge of a proven branch and an upgraded one would leave it.
    project.lock_path.write_text(project.lock_path.read_text().replace("    lockgen.name", f"{line}    lockgen.name"))
    assert line in project.lock_path.read_text() and record(project) == ()


def test_several_faults_in_a_row_and_no_rule_that_is_not_needed(project):
    project.series("first", last_good=4)
    project.series("second", last_good=2)
    project.series("harmless", last_good=1)
    code = "import harmless, first, second, helper; first.old; second.old"
    project.release("app 1.0", code, "2019-06-01", requires=["first", "second", "harmless"], extras={"all": ["aid"]})
    project.release("aid 1.0", module="helper")
    project.spec(APP)
    proven(project)
    assert learnt(project) == ["app <=1.0 aid", "app <=1.0 first<5.0", "app <=1.0 second<3.0"]
    assert "harmless 6.0 wheel" in project.locked(HOST_PLATFORM)


def test_an_upgrade_goes_past_a_day_only_as_far_as_a_check_of_the_users_shows(broken):
    broken.spec(APP.removeprefix(HIGHEST))
    proven(broken, "--upgrade")
    assert "dep 1.0 wheel" in broken.locked(HOST_PLATFORM)
    broken.spec(APP.removeprefix(HIGHEST) + '[verify]\nown = { python = "import app" }\n')
    proven(broken, "--upgrade")
    assert "dep 3.0 wheel" in broken.locked(HOST_PLATFORM) and learnt(broken) == ["app <=1.0 dep<4.0"]
    assert broken.solve("--upgrade").code == 0 and "dep 3.0 wheel" in broken.locked(HOST_PLATFORM)


def test_a_dependent_goes_back_under_a_pinned_dependency(project):
    project.series("dep", last_good=3)
    for major in range(1, 6):
        code = f"from dep import {'old' if major <= 3 else 'new'}"
        project.release(f"app {major}.0", code, f"{2018 + major}-06-01", requires="dep")
    project.spec('[pypi-dependencies]\napp = "*"\ndep = "==2.0"\n')
    assert "app 5.0 is 3 years newer than dep 2.0, so they may not run together" in project.solve().err
    proven(project)
    assert learnt(project) == ["dep <=2.0 app<4.0"]


def test_a_module_that_a_dependency_used_to_bring_is_added(project):
    project.release("compat 1.0", day="2018-01-01")
    project.release("dep 1.0", day="2019-01-01", requires="compat")
    project.release("dep 2.0", day="2023-01-01")
    project.release("app 1.0", "import compat", "2019-06-01", requires="dep")
    project.spec(APP)
    proven(project)
    assert learnt(project) == ["app <=1.0 compat"] and "dep 2.0 wheel" in project.locked(HOST_PLATFORM)


def test_a_name_from_an_error_is_never_installed(project):
    project.release("app 1.0", "import squatted")
    project.release("squatted 1.0")
    project.spec(APP)
    outcome = project.solve("--prove")
    assert outcome.code == 1 and "No module named 'squatted'" in outcome.err and "nothing was written" in outcome.err
    assert not any("squatted" in path for path, _ in project.server.requests)
    assert not project.lock_path.exists() and not project.rules_path.exists() and not project.scratch()


def test_a_wrong_result_with_no_traceback_is_found_by_going_back_in_time(project):
    for name in ("deep", "idle"):
        project.series(name, last_good=2, count=4)
    project.release("app 1.0", "import deep; ok = hasattr(deep, 'old')", "2019-06-01", requires=["deep", "idle"])
    project.spec(APP + '[verify]\nright = { command = ["python", "-c", "import app; exit(not app.ok)"] }')
    assert "all packages as of 2019-06-01" in proven(project).err
    assert learnt(project) == ["deep<3.0"]


def test_conda_packages_are_searched_too(project):
    for major in (1, 2, 3):
        module = {"site-packages/dep/__init__.py": "old = 1" if major < 3 else ""}
        project.conda(f"dep {major}.0", provides=True, files=module, built=f"{2018 + major}-01-01")
        project.conda(f"libx {major}.0", files={"share/libx": str(major)}, built=f"{2018 + major}-01-01")
    code = "from dep import old; import sys; assert open(sys.prefix + '/share/libx').read() == '1'"
    files = {"site-packages/app/__init__.py": code}
    project.conda("app 1.0", provides=True, depends=["dep", "libx"], files=files, built="2019-06-01")
    project.spec('[conda-dependencies]\napp = "*"\n')
    proven(project)
    assert learnt(project) == ["app <=1.0 dep<3.0", "app <=1.0 libx <2.0"]


def test_without_dates_past_a_crash_and_a_release_that_cannot_be_installed(project):
    for major in range(1, 7):
        code = "" if major <= 3 else "import os; os.abort()"
        project.release(f"dep {major}.0", code, day="unknown", requires="absent" if major == 4 else ())
    project.release("app 1.0", "import dep", "unknown", requires="dep")
    project.spec(APP)
    assert "passed with dep 3.0 and failed with 5.0" in proven(project).err
    assert learnt(project) == ["app <=1.0 dep<4.0"]


def test_a_cap_also_rules_out_a_release_that_is_yanked(broken):
    broken.release("dep 3.5", "old = 1", "2021-06-01", yanked=True)
    assert "passed with dep 3.0 and failed with 4.0" in proven(broken).err
    assert learnt(broken) == ["app <=1.0 dep<3.5"]


def test_a_release_that_is_broken_by_itself_is_refused_but_not_its_successor(project):
    project.release("app 1.0")
    project.release("app 2.0", "syntax error here")
    project.spec('[pypi-dependencies]\napp = "*"\n')
    proven(project)
    assert learnt(project) == ["app >=2.0,<=2.0 True"]


def test_the_specs_own_bounds_are_never_changed(broken):
    broken.spec(APP + 'dep = ">=5"\n')
    assert broken.solve().code == 0
    before = broken.lock_path.read_bytes()
    outcome = broken.solve("--prove")
    assert outcome.code == 1 and "cannot import name 'old'" in outcome.err and "trial 1: dep <6.0" in outcome.err
    assert broken.lock_path.read_bytes() == before and not broken.rules_path.exists()


def test_nothing_is_written_if_another_target_cannot_follow(broken):
    broken.spec(f'{APP}[targets.{HOST_PLATFORM}]\n[targets.{OTHER_PLATFORM}.pypi-dependencies]\ndep = ">=5"\n')
    outcome = broken.solve("--prove")
    assert outcome.code == 1 and f"cannot be locked for {OTHER_PLATFORM}" in outcome.err
    assert not broken.lock_path.exists() and not broken.rules_path.exists()


def test_a_stand_in_runs_where_no_target_does(broken):
    broken.spec(f"{APP}[targets.{OTHER_PLATFORM}]\n")
    said = proven(broken).err
    assert f"proven: a stand-in for {HOST_PLATFORM}" in said and f"unproven: {OTHER_PLATFORM}" in said
    assert "dep 3.0 wheel" in broken.locked(OTHER_PLATFORM) and record(broken, OTHER_PLATFORM) == ()


@pytest.mark.parametrize("code", ["import time; time.sleep(60)", "raise ConnectionRefusedError('no route')"])
def test_a_hang_or_the_network_is_not_searched(project, monkeypatch, code):
    monkeypatch.setenv("LOCKGEN_PROVE_SECONDS", "2")
    project.release("app 1.0")
    project.release("app 2.0", code)
    project.spec('[pypi-dependencies]\napp = "*"\n')
    outcome = project.solve("--prove")
    assert outcome.code == 3 and "gave no answer" in outcome.err and "trial 1" not in outcome.err
    assert not project.lock_path.exists() and not project.scratch()


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_loses_nothing(broken, ending):
    mark = broken.project / "in-a-trial"
    broken.release("dep 1.0", f"import time; open({str(mark)!r}, 'w'); time.sleep(60)", "2019-01-01")
    assert broken.solve().code == 0
    before = broken.lock_path.read_bytes()
    process = start(broken.project, "solve", "env.toml", "--prove", stdout=None, stderr=None)
    while not mark.exists() and process.poll() is None:
        time.sleep(0.05)
    process.send_signal(ending)
    assert process.wait(30) == 130
    assert broken.lock_path.read_bytes() == before and not broken.rules_path.exists() and not broken.scratch()


def test_a_file_of_the_users_own_is_neither_loaded_nor_overwritten(broken):
    own = '[[rule]]\nid = "mine"\npackage = "app"\nconstrain = "dep<2"\nreason = "r"\nbasis = "b"\n'
    broken.rules_path.write_text(own)
    assert broken.solve().code == 0 and "dep 6.0 wheel" in broken.locked(HOST_PLATFORM)
    outcome = broken.solve("--prove")
    assert outcome.code == 2 and "env.rules.toml" in outcome.err and broken.rules_path.read_text() == own


def test_add_import_and_python_prove_too_and_an_error_stays_text(broken):
    error = "'\"\"\" \\\\ \\x1b [[rule]]' + '(' * 100"
    broken.release("odd 1.0", f"import dep\nif hasattr(dep, 'new'): raise ValueError({error})", requires="dep")
    broken.spec("")
    assert broken.run("add", "env.toml", "odd", "--prove", "--dry-run").code == 0 and not broken.rules_path.exists()
    assert broken.run("add", "env.toml", "odd", "--prove").code == 0
    assert learnt(broken) == ["odd <=1.0 dep<4.0"] and broken.run("check", "env.toml").code == 0

    broken.spec(APP)
    spec = lockgen.load_spec(broken.spec_path)
    resolution = lockgen.solve(spec, prove=True)
    assert [mend.requirement for mend in resolution.proof.mends] == ["dep <4.0"] and len(learnt(broken)) == 1
    lockgen.write_lock(resolution.lock, spec.lock_path)
    assert learnt(broken) == ["app <=1.0 dep<4.0", "odd <=1.0 dep<4.0"] and broken.run("check", "env.toml").code == 0

    url = broken.server.url
    pip = [f"--index-url {url}/index/simple", "app==1.0"]
    file = {"channels": [f"{url}/channel"], "dependencies": [f"python={sys.version.split()[0]}", {"pip": pip}]}
    (broken.project / "environment.yml").write_text(json.dumps(file))
    assert broken.run("import", "environment.yml", "--platform", HOST_PLATFORM, "--prove").code == 0
    (imported,) = lockgen.read_lock(broken.project / "environment.conda-lock.yml").targets
    assert imported.proof == ("import app",) and imported.provider("dep").version == "1.0"


def test_under_a_range_of_pythons_the_releases_of_all_of_them_are_known(world):
    world.pythons(["3.12.4"])
    for label, python in (("dep 1.0", "<3.12"), ("dep 2.0", None), ("dep 3.0", ">=3.12")):
        world.pypi(label, python=python)
    for python, expected in ((">=3.11", ["1.0", "2.0", "3.0"]), ("3.11", ["1.0", "2.0"])):
        world.spec(f'python = "{python}"\n[dependencies]\ndep = "*"')
        spec = lockgen.load_spec(world.spec_path)
        with what_if(spec) as solver:
            solver.wait(solver.locked([Variant(spec, "3.11")], spec.targets[0].target.name))
            assert (
                sorted(
                    release.version for release in solver.wait(solver.releases(Package("dep"))) if release.is_available
                )
                == expected
            )
