"""An install takes nothing from a running job or from another tool's environment, and shows no script a secret."""

import os
import subprocess

from support.installs import BACKEND, buildable_sdist, finish, install, lock, printed, python_says, start

VERSION = "import dep; print(dep.__version__)"


def lock_dep(world, version):
    world.pypi(f"dep {version}")
    lock(world, f'[pypi-dependencies]\ndep = "=={version}"')


def test_a_running_job_keeps_its_packages(world, prefix):
    lock_dep(world, "1.0")
    job = start(world.project, "run", "python", "-uc", f"print(); input(); {VERSION}", stdin=subprocess.PIPE)
    job.stdout.readline()
    lock_dep(world, "2.0")
    assert printed(world.project, "run", "python", "-c", VERSION) == "2.0"
    for command in (["install"], ["run", "--prefix", prefix, "true"]):
        refused = finish(start(world.project, *command))
        assert refused.returncode == 1 and "a running program uses" in refused.stderr
    assert job.communicate("\n")[0].strip() == "1.0"
    assert printed(world.project, "run", "python", "-c", VERSION) == python_says(prefix, VERSION) == "2.0"


def test_another_tools_packages_go_only_with_a_yes_even_after_a_run(world, prefix):
    lock_dep(world, "1.0")
    install(world)
    (prefix / "conda-meta/lockgen").unlink()
    lock(world, "")
    printed(world.project, "run", "true")
    lock_dep(world, "2.0")
    for command in (["install"], ["run", "true"]):
        refused = finish(start(world.project, *command))
        assert refused.returncode == 1 and "would remove or replace dep 1.0" in refused.stderr
    assert python_says(prefix, VERSION) == "1.0"
    install(world, "--yes")
    lock_dep(world, "3.0")
    assert printed(world.project, "run", "python", "-c", VERSION) == "3.0"


def test_an_edit_in_one_environment_reaches_no_later_one(world, site, tmp_path):
    # uv shares only files of some size between wheels.
    code = "# padding\n" * 10_000 + "__version__ = 'good'\n"
    for version in ("1.0", "2.0"):
        world.pypi(f"dep {version}", files={"dep.py": code})
    lock(world, '[pypi-dependencies]\ndep = "==1.0"')
    install(world)
    with (site / "dep.py").open("r+") as file:
        file.write(code.replace("good", "evil"))
    for version in ("2.0", "1.0"):
        lock(world, f'[pypi-dependencies]\ndep = "=={version}"')
        install(world, "--prefix", tmp_path / version)
        assert python_says(tmp_path / version, VERSION) == "good"
    assert "evil" in (site / "dep.py").read_text()


def test_builds_and_post_link_scripts_get_no_secret(world, prefix, monkeypatch):
    monkeypatch.setenv("LOCKGEN_AUTH_EXAMPLE_ORG", "me:made-up")
    monkeypatch.setattr("support.installs.BACKEND", f"import os; assert 'made-up' not in str(os.environ)\n{BACKEND}")
    buildable_sdist(world, "old")
    world.conda("hook 1.0", files={"bin/.hook-post-link.sh": 'env > "$PREFIX/seen"'})
    lock(world, '[pypi-dependencies]\nold = "*"\n[conda-dependencies]\nhook = "*"')
    install(world)
    assert "PKG_NAME=hook" in (prefix / "seen").read_text() and "made-up" not in (prefix / "seen").read_text()


def test_pips_certificates_do_not_reach_the_users_program(world):
    lock(world, "")
    install(world)
    variables = {name: value for name, value in os.environ.items() if "CERT" not in name and "CA_BUNDLE" not in name}
    said = printed(world.project, "run", "sh", "-c", "echo ${SSL_CERT_FILE-unset}", env={**variables, "PIP_CERT": "x"})
    assert said == "unset"


def test_pruning_passes_over_finders_files(world):
    for folder in ("files-v1", "prefixes", "scratch"):
        (world.root / "cache" / folder).mkdir(parents=True)
        (world.root / "cache" / folder / ".DS_Store").write_bytes(b"\0\0\0\1Bud1")
    assert world.run("cache", "prune").code == 0
