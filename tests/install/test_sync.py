import json
import shutil
import subprocess

import pytest
from support.installs import contents, install, lock, names, python_says
from support.runnable import HOST_PLATFORM, SITE_PACKAGES

import lockgen
from lockgen.prefix.state import is_complete

BOTH = '[conda-dependencies]\nalpha = "*"\n[pypi-dependencies]\nbeta = "*"\n'


@pytest.fixture
def both(world):
    world.conda("alpha 1.0", provides=True)
    world.pypi("beta 1.0")
    lock(world, BOTH)
    return world


def test_a_lock_becomes_a_conda_environment(world, tmp_path):
    world.conda("alpha 1.0", provides=True, depends="native >=1")
    world.conda("native 1.2 h0_3", on=HOST_PLATFORM, suffix=".tar.bz2")
    entry_points = "[console_scripts]\nbeta = beta:main\n"
    world.pypi(
        "beta 1.0", files={"beta.py": "def main(): print('hi')", "beta-1.0.dist-info/entry_points.txt": entry_points}
    )
    lock(world, BOTH)
    prefix = tmp_path / "a folder" / "my env"
    world.server.requests.clear()

    report = install(world, "--prefix", prefix)

    assert names(report["added"]) == ["alpha", "beta", "native", "pip", "python"]
    assert python_says(prefix, "import alpha, beta, sys; print(sys.prefix)") == str(prefix)
    assert subprocess.check_output([prefix / "bin/beta"], text=True) == "hi\n"
    assert all(path.endswith((".conda", ".tar.bz2", ".whl")) for path, _ in world.server.requests)
    record = json.loads((prefix / "conda-meta/native-1.2-h0_3.json").read_text())
    locked = lockgen.read_lock(world.lock_path).targets[0].conda_package("native")
    assert (record["url"], record["sha256"], record["md5"]) == (locked.url, locked.sha256, locked.md5)
    assert record["channel"] == f"{world.server.url}/channel"
    assert not (prefix / SITE_PACKAGES / "beta-1.0.dist-info/direct_url.json").exists()


def test_the_default_prefix_is_beside_the_spec_and_ignored_by_git(both, prefix):
    subprocess.run(["git", "init", "-q"], cwd=both.project, check=True)
    assert both.run("install", "env.toml").out == f"{prefix}\n"
    status = subprocess.check_output(["git", "status", "--short", "-uall"], cwd=both.project, text=True)
    assert status.splitlines() == ["?? env.conda-lock.yml", "?? env.toml"]


def test_a_second_run_does_nothing_even_without_cache_or_network(both, prefix, tmp_path):
    install(both)
    before = {path: path.lstat().st_mtime_ns for path in prefix.rglob("*")}
    shutil.rmtree(tmp_path / "cache")
    assert install(both, "--offline")["changed"] is False
    assert {path: path.lstat().st_mtime_ns for path in prefix.rglob("*")} == before


def test_a_changed_lock_changes_only_the_difference(both, prefix, site):
    install(both)
    python_says(prefix, "import beta; print()")
    (prefix / "notes.txt").write_text("mine")
    untouched = (prefix / "conda-meta/alpha-1.0-0.json").stat().st_ino
    both.pypi("gamma 1.0")
    lock(both, BOTH.replace("beta", "gamma"))

    report = install(both)

    assert (names(report["added"]), names(report["removed"])) == (["gamma"], ["beta"])
    assert (prefix / "conda-meta/alpha-1.0-0.json").stat().st_ino == untouched
    assert python_says(prefix, "import beta") == "ModuleNotFoundError: No module named 'beta'"
    assert (prefix / "notes.txt").read_text() == "mine"


def test_a_package_that_moves_ends_as_in_a_fresh_install(world, prefix, tmp_path):
    for version in ("1.0", "2.0"):
        files = {"mover/__init__.py": f"V = {version}", f"mover/only_{version[0]}/data.py": ""}
        world.pypi(f"mover {version}", files=files)
        world.conda(f"mover {version}", provides=True, files={f"site-packages/{path}": files[path] for path in files})
    for step, (table, version) in enumerate([("conda", 1), ("pypi", 1), ("pypi", 2), ("conda", 2), ("conda", 1)]):
        lock(world, f'[{table}-dependencies]\nmover = "=={version}.0"\n', "--upgrade")
        assert install(world)["clashes"] == []
        install(world, "--prefix", tmp_path / f"fresh{step}")
        assert contents(prefix) == contents(tmp_path / f"fresh{step}")
        assert python_says(prefix, "import mover; print(mover.V)") == f"{version}.0"


@pytest.mark.parametrize("tables", [("conda", "conda"), ("conda", "pypi"), ("pypi", "pypi")])
def test_a_file_claimed_twice_is_reported_and_outlives_either_claimant(world, site, tables):
    entries = {}
    for name, table in zip(("one", "two"), tables, strict=True):
        files = {"common.py": f"WHO = '{name}'", "same.py": ""}
        if table == "conda":
            world.conda(f"{name} 1.0", provides=True, files={f"site-packages/{path}": files[path] for path in files})
        else:
            world.pypi(f"{name} 1.0", files=files)
        entries[name] = f'{name} = {{ version = "*", source = "{table}" }}\n'
    for survivor in entries:
        lock(world, "[dependencies]\n" + "".join(entries.values()))
        outcome = world.run("install", "env.toml")
        (warning,) = [line for line in outcome.err.splitlines() if line.startswith("warning")]
        assert "one 1.0" in warning and "two 1.0" in warning and warning.endswith("site-packages/common.py")
        assert install(world)["changed"] is False
        lock(world, "[dependencies]\n" + entries[survivor])
        assert install(world)["clashes"] == []
        assert (site / "common.py").read_text() == f"WHO = '{survivor}'"
        assert (site / "same.py").exists()


@pytest.mark.parametrize("name", ["alpha", "beta"])
def test_deleted_and_edited_files_are_restored(both, site, name):
    install(both)
    module = site / name / "__init__.py"
    original = module.read_text()
    for damage in (module.unlink, lambda: module.write_text("edited in place, and so in the cache too")):
        damage()
        assert names(install(both, "--offline")["added"]) == [name]
        assert module.read_text() == original


def test_a_stranger_is_removed_but_its_record_cannot_reach_outside(both, site, tmp_path):
    install(both)
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "precious").write_text("")
    (site / "link").symlink_to(outside)
    (site / "stranger.py").write_text("")
    (site / "stranger-1.dist-info").mkdir()
    rows = ["stranger.py", "link/precious", f"{outside}/precious", f"{'../' * 30}{outside}/precious"]
    (site / "stranger-1.dist-info/RECORD").write_text("".join(f"{row},,\n" for row in rows))
    assert "note: removed stranger\n" in both.run("install", "env.toml").err
    assert not list(site.glob("stranger*"))
    assert (outside / "precious").exists()


def test_a_moved_prefix_is_not_complete_and_is_redone(both, prefix, tmp_path):
    install(both)
    locked = lockgen.read_lock(both.lock_path).targets[0]
    assert is_complete(prefix, locked)
    moved = prefix.rename(tmp_path / "moved")
    assert not is_complete(moved, locked)
    assert len(install(both, "--prefix", moved)["added"]) == len(locked.packages)


def test_another_tools_environment_keeps_its_matching_conda_packages(both, prefix):
    install(both)
    (prefix / "conda-meta/lockgen").unlink()
    assert names(install(both, "--yes")["added"]) == ["beta"]


def test_local_files_are_found_from_the_lock_and_checked(world, tmp_path):
    world.pypi("beta 1.0", folder="my wheels")
    lock(world, 'find-links = ["./my wheels"]\n[pypi-dependencies]\nbeta = "*"\n')
    clone = shutil.copytree(world.project, tmp_path / "clone")
    wheel = next((clone / "my wheels").iterdir())
    good = wheel.read_bytes()
    wheel.write_bytes(good + b"!")
    outcome = world.run("install", clone / "env.toml")
    assert outcome.code == 1 and f"{wheel} has SHA-256" in outcome.err
    wheel.write_bytes(good)
    assert "beta" in names(install(world, source=clone / "env.toml")["added"])
