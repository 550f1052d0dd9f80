import json
import shutil

import pytest
from support.runnable import HOST_PLATFORM, SITE_PACKAGES

SPEC = '[dependencies]\napp = "*"\n'


@pytest.fixture
def installed(project):
    project.conda("base 1.0", provides=True)
    project.pypi("part 2.0")
    project.pypi("app 1.0", requires=["base", "part>=2", 'absent ; sys_platform == "win32"'])
    project.install(SPEC + 'base = "*"\n')
    project.site = project.prefix / SITE_PACKAGES
    return project


def test_a_fresh_environment_passes(installed):
    outcome = installed.run("verify", "env.toml")
    assert outcome.code == 0 and outcome.err.splitlines()[-1].startswith("verified: ")
    rows = [line.rsplit("  passed  ")[0].strip() for line in outcome.out.splitlines()[1:]]
    assert rows == [
        *("lock", "install", "packages", "files", "binaries", "libraries", "requirements"),
        *("python", "import app", "import base"),
    ]


def test_damaged_files_are_named_and_the_hint_repairs_them(installed):
    (installed.site / "part/__init__.py").unlink()
    (installed.site / "base/__init__.py").unlink()
    (installed.site / "base/__init__.py").write_text("")
    report = installed.verify("--static")
    assert (report.code, report.with_status("failed")) == (1, ["files"])
    assert f"part 2.0: {SITE_PACKAGES}/part/__init__.py is missing" in report.text("files")
    assert f"base 1.0: {SITE_PACKAGES}/base/__init__.py has 0 bytes instead of 20" in report.text("files")
    assert "hint: run `lockgen install env.toml`" in report.err
    installed.run("install", "env.toml")
    assert installed.verify("--static").code == 0


def test_the_installed_set_must_equal_the_lock(installed):
    metadata = installed.site / "part-2.0.dist-info/METADATA"
    text = metadata.read_text()
    metadata.unlink()
    metadata.write_text(text.replace("2.0", "1.0"))
    shutil.copytree(installed.site / "app-1.0.dist-info", installed.site / "stray-1.0.dist-info")
    (installed.site / "stray-1.0.dist-info/METADATA").write_text("Name: Stray\nVersion: 1.0\n")
    record = installed.prefix / "conda-meta/base-1.0-0.json"
    record.write_text(json.dumps({**json.loads(record.read_text()), "sha256": "0" * 64}))
    (installed.prefix / "conda-meta/pip-24.0-0.json").write_text("{")
    report = installed.verify("--static")
    for expected in (
        "part 1.0 is installed, but 2.0 is locked",
        "stray 1.0 is installed by pip, but not locked",
        "base 1.0 was installed from a file with another hash",
        "conda-meta/pip-24.0-0.json cannot be read",
        "pip-24.0-0.conda is locked, but not installed",
    ):
        assert expected in report.text("packages")
    assert "app 1.0 needs part>=2, but 1.0 is installed" in report.text("requirements")
    assert {"packages", "requirements"} <= set(report.with_status("failed"))


def test_an_install_that_is_unfinished_moved_or_outdated(installed):
    moved = shutil.copytree(installed.prefix, installed.root / "moved here")
    report = installed.verify("--static", "--prefix", moved)
    assert "was moved here from" in report.text("install") and f"--prefix '{moved}'" in report.err
    state = moved / "conda-meta/lockgen"
    state.write_text(json.dumps({**json.loads(state.read_text()), "fingerprint": None}))
    assert "did not finish" in installed.verify("--static", "--prefix", moved).text("install")
    installed.lock(SPEC + 'base = "*"\n[env]\nA = "1"\n')
    assert installed.verify("--static").with_status("failed") == ["install"]


def test_another_tools_lock_and_environment(installed):
    (installed.prefix / "conda-meta/lockgen").unlink()
    lines = installed.lock_path.read_text().replace("lockgen.", "other.")
    (installed.project / "plain-lock.yml").write_text(lines)
    report = installed.verify("--prefix", installed.prefix, path="plain-lock.yml")
    assert (report.code, report.with_status("skipped")) == (0, ["lock", "install", "[verify]"])
    assert "import app" in report.with_status("passed")


def test_a_conda_packages_own_metadata_only_warns(project):
    project.conda("base 1.0", provides=True, requires=["unlocked"])
    project.install('[dependencies]\nbase = "*"\n')
    report = project.verify("--static")
    assert (report.code, report.with_status("warning")) == (0, ["requirements"])
    assert "warning: base 1.0 needs unlocked, but it is not installed" in report.err


def test_a_lock_that_was_edited_apart(installed):
    installed.spec_path.unlink()
    installed.lock_path.write_text(installed.lock_path.read_text().replace(">=2", ">=3"))
    report = installed.verify("--static", path="env.conda-lock.yml")
    assert report.code == 1 and "app 1.0 needs part>=3, but part 2.0 is locked" in report.text("lock")


def test_what_stops_all_checking(project):
    project.lock("")
    report = project.verify()
    assert report.code == 1 and "there is no environment in" in report.data["errors"][0]["message"]
    assert not project.prefix.exists()
    assert project.verify("--target", "nowhere").code == 2
    assert project.verify("--emulate").code == 2
    assert project.run("verify", "env.toml", "--timeout", "nan").code == 2


def test_the_groups_that_were_installed_are_expected(project):
    project.pypi("app 1.0")
    project.pypi("linter 1.0")
    project.install(SPEC + '[groups.dev.dependencies]\nlinter = "*"\n', "--no-groups")
    report = project.verify()
    assert report.code == 0 and "import linter" not in report.results
    assert "linter-1.0-py3-none-any.whl is locked, but not installed" in project.verify("--group", "dev").text(
        "packages"
    )
    assert "hint: run `lockgen install env.toml --group dev`" in project.verify("--static", "--group", "dev").err
    (project.prefix / SITE_PACKAGES / "app/__init__.py").unlink()
    assert "hint: run `lockgen install env.toml --no-groups`" in project.verify("--static").err


def test_what_the_spec_overrides_only_warns_also_from_a_pack(project):
    project.pypi("part 2.0")
    project.pypi("app 1.0", requires=["part<2", "unwanted"])
    project.install('exclude = ["unwanted"]\n' + SPEC + '[overrides]\npart = "==2.0"\n')
    assert project.run("pack", "env.toml", "--output", "env.zip").code == 0
    for path in ("env.toml", "env.zip"):
        report = project.verify("--static", path=path)
        assert (report.code, report.with_status("warning")) == (0, ["requirements"]), report.err
        assert report.text("requirements").count("overrides or exclude allow that") == 2


def test_a_requirement_that_a_rule_drops_only_warns(project):
    project.pypi("part 1.0")
    project.pypi("app 1.0", requires=["part", "unwanted"])
    rule = "{ id = 'ours', package = 'app', drop-requirements = 'unw*', reason = 'r', basis = 'b' }"
    (project.project / "rules.toml").write_text(f"rule = [{rule}]")
    project.install(SPEC + '[rules]\nfiles = ["rules.toml"]\n')
    assert project.locked(HOST_PLATFORM) == ["app 1.0 wheel", "part 1.0 wheel"]
    report = project.verify("--static")
    assert (report.code, report.with_status("warning")) == (0, ["requirements"]), report.err
    assert "needs unwanted, but it is not installed; rule ours allows that" in report.text("requirements")


@pytest.mark.skipif(not HOST_PLATFORM.startswith("linux"), reason="only Linux has CUDA targets")
def test_a_cpu_environment_on_a_gpu_node_is_a_warning(project, tmp_path, monkeypatch):
    project.pypi("app 1.0")
    gpu = f'[targets.gpu]\nplatform = "{HOST_PLATFORM}"\ncuda = "12.4"\n'
    project.install(f"{SPEC}[targets.{HOST_PLATFORM}]\n{gpu}", "--target", HOST_PLATFORM)
    program = tmp_path / "gpu-node/nvidia-smi"
    program.parent.mkdir()
    program.write_text("#!/bin/sh\necho '| CUDA Version: 12.8 |'\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(program.parent), prepend=":")
    report = project.verify("--static")
    assert (report.code, report.with_status("warning")) == (0, ["gpu"])
    assert "lockgen install env.toml --target gpu" in report.text("gpu")
    assert project.verify("--static", "--skip-gpu").with_status("warning") == []
