import json
import zipfile

import pytest
from support.installs import buildable_sdist, contents, install, lock, python_says
from support.runnable import HOST_PLATFORM, PYTHON_MINOR, SITE_PACKAGES

import lockgen
from lockgen.install.environment import lay_out
from lockgen.prefix.state import is_complete
from lockgen.project.opened import open_lock

PACK = f"env-{HOST_PLATFORM}.lockgen.zip"
SPEC = '[env]\nMODE = "x"\n[conda-dependencies]\nalpha = "*"\n[pypi-dependencies]\nbeta = "*"\nsource = "*"\n'
FOREIGN = {
    "osx-arm64": "macosx_13_0_arm64",
    "linux-aarch64": "manylinux_2_28_aarch64",
    "linux-64": "manylinux_2_28_x86_64",
}
del FOREIGN[HOST_PLATFORM]


def pack(world, *arguments):
    outcome = world.run("pack", "env.toml", *arguments)
    assert outcome.code == 0, outcome.err
    return world.project / outcome.out.strip()


def test_a_pack_installs_with_no_cache_network_or_build(world, prefix, tmp_path, monkeypatch):
    world.conda("alpha 1.0", provides=True)
    world.pypi("beta 1.0", folder="wheels")
    buildable_sdist(world, "source")
    lock(world, 'find-links = ["./wheels"]\n' + SPEC)
    install(world)
    first = pack(world).read_bytes()
    assert pack(world).read_bytes() == first
    (tmp_path / "away").mkdir()
    carried = (world.project / PACK).rename(tmp_path / "away/carried")
    monkeypatch.setenv("LOCKGEN_CACHE_DIR", str(tmp_path / "empty"))
    monkeypatch.setenv("BUILD_LOG", str(tmp_path / "builds"))
    world.server.requests.clear()

    install(world, source=carried)

    there = tmp_path / "away/.lockgen/envs/env"
    assert world.server.requests == [] and not (tmp_path / "builds").exists()
    assert contents(there) == contents(prefix)
    assert python_says(there, "import alpha, beta, source; print('ok')") == "ok"
    assert is_complete(there, lockgen.read_lock(world.lock_path).targets[0])


def rewritten(path, edit):
    with zipfile.ZipFile(path) as archive:
        members = {name: edit(name, archive.read(name)) for name in archive.namelist()}
    with zipfile.ZipFile(changed := path.with_name("changed.zip"), "w") as archive:
        for name, data in members.items():
            if data is not None:
                archive.writestr(name, data)
    return changed


def test_a_damaged_or_newer_pack_is_refused(world, prefix, tmp_path, monkeypatch):
    lock(world, "")
    path = pack(world)
    monkeypatch.setenv("LOCKGEN_CACHE_DIR", str(tmp_path / "empty"))
    escape = json.dumps({"format": 1, "built": {"a": {"file_name": "../x.whl", "sha256": "0" * 64}}})
    for ending, data, code, said in [
        (".json", '{"format": 2}', 2, "in format 2; this lockgen reads up to 1"),
        (".json", escape, 2, "lockgen-pack.json is malformed"),
        (".yml", "version: 1", 2, "pack.conda-lock.yml: not a valid lock"),
        ("pip-24.0-0.conda", "swapped", 1, "but the lock says"),
        ("pip-24.0-0.conda", None, 2, "has no readable files/"),
    ]:
        changed = rewritten(path, lambda name, old, ending=ending, data=data: data if name.endswith(ending) else old)
        outcome = world.run("install", changed)
        assert outcome.code == code and said in outcome.err
    path.write_bytes(path.read_bytes()[:-100])
    assert "is not a usable pack" in world.run("install", path).err
    assert not prefix.exists()


def test_a_pack_replaces_no_other_file(world):
    lock(world, "")
    before = world.spec_path.read_text()
    assert world.run("pack", "env.toml", "--output", "env.toml").code == 2
    assert world.spec_path.read_text() == before


@pytest.mark.parametrize("platform", FOREIGN)
def test_another_platform_is_packed_and_laid_out_without_running_it(world, tmp_path, platform):
    tag = "cp{0}-cp{0}-".format(PYTHON_MINOR.replace(".", "")) + FOREIGN[platform]
    world.conda("alpha 1.0", on=platform, files={"bin/.alpha-post-link.sh": "exit 1"})
    world.pypi("beta 1.0", on=tag)
    buildable_sdist(world, "source")
    lock(world, f"{SPEC}[targets.{platform}]\n")

    path = pack(world, "--target", platform)

    assert f"this machine is {HOST_PLATFORM}" in world.run("install", path).err
    opened, there = open_lock(path), tmp_path / "foreign"
    assert lay_out(opened, opened.lock.targets[0], there).written
    assert tag in (there / SITE_PACKAGES / "beta-1.0.dist-info/WHEEL").read_text()
    assert (there / SITE_PACKAGES / "source.py").exists()
    assert json.loads((there / "conda-meta/alpha-1.0-0.json").read_text())["subdir"] == platform
    assert not lay_out(opened, opened.lock.targets[0], there).written


def test_a_wheel_built_for_this_machine_is_not_packed_for_another(world):
    platform = next(iter(FOREIGN))
    buildable_sdist(world, "source", tag="py3-none-linux_x86_64")
    lock(world, f'[pypi-dependencies]\nsource = "*"\n[targets.{platform}]\n')
    outcome = world.run("pack", "env.toml", "--target", platform)
    assert outcome.code == 1 and f"which is for this machine and not for {platform}" in outcome.err
    assert not list(world.project.glob("*.zip"))
