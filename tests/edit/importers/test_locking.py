"""Imports that go on to a solve, against channels and indexes on loopback."""

import pytest
import yaml

import lockgen

PLACES = "channels: ['@@/channel']\npip-repositories: ['@@/index/simple']\nallow-pypi-requests: false\n"
ALL = ["linux-64", "linux-aarch64", "osx-arm64"]
EXPORT = f"""{PLACES}dependencies:
  - _libgcc_mutex=0.1=forge
  - cupy=12.0=hlinux_0
  - hdf5=1.14=hlinux_0
  - h5py=3.9=py311hlinux_0
  - keyutils=1.6=hlinux_0
  - numpy=1.26=py311hlinux_0
  - profiler=1.0=pyh_0
  - python=3.11.9=0
  - tool=1.0=hlinux_0
  - viewer=1.0=hlinux_0
  - pip:
      - triton==3.0
      - torch==2.1+cu118
prefix: /home/someone/envs/study
"""


@pytest.fixture
def exported(world):
    world.conda("_libgcc_mutex 0.1 forge", on="linux-64")
    world.conda("keyutils 1.6 hlinux_0", on="linux-64", depends="_libgcc_mutex")
    world.conda("cupy 12.0 hlinux_0", on="linux-64", depends=["numpy", "__cuda >=12.2"], provides=True)
    world.conda("profiler 1.0 pyh_0", depends="keyutils")
    world.conda("tool 1.0 hlinux_0", on="linux-64")
    world.conda("tool 2.0", on=ALL)
    world.conda("viewer 1.0 hlinux_0", on="linux-64")
    world.conda("viewer 1.0 py39_0", on="osx-arm64", depends="python 3.9.*")
    for platform, build in (("linux-64", "hlinux"), ("linux-aarch64", "harm"), ("osx-arm64", "hmac")):
        for version in ("1.14", "1.15"):
            world.conda(f"hdf5 {version} {build}_0", on=platform, depends=["keyutils"] * (platform == "linux-64"))
        world.conda(f"hdf5 1.14 {build}_1", on=platform)
        world.conda(f"h5py 3.9 py311{build}_0", on=platform, depends="hdf5", provides=True)
        world.conda(f"numpy 1.26 py311{build}_0", on=platform, provides=True)
    world.pypi("triton 3.0", on="linux-64")
    world.pypi("torch 2.1+cu118", on="linux-64")
    world.pypi("torch 2.1", on=ALL)
    return world


def test_an_export_is_kept_at_home_and_poisons_no_other_target(imported, exported):
    result = imported({"environment.yml": EXPORT}, solve=True)
    assert result.spec["conda-dependencies"] == {"h5py": "==3.9"}
    assert result.spec["targets"]["linux-64"]["cuda"] == "12.2"
    home = lockgen.read_lock(exported.lock_path).target("linux-64")
    builds = {
        f"{package.name}={package.version}={package.build}" for package in home.packages if package.manager == "conda"
    }
    assert builds - {"pip=24.0=0"} == {line for line in yaml.safe_load(EXPORT)["dependencies"] if isinstance(line, str)}
    assert home.provider("torch").version == "2.1+cu118"
    elsewhere = ["h5py 3.9 conda", "hdf5 1.14 conda", "numpy 1.26 conda", "tool 2.0 conda", "torch 2.1 wheel"]
    assert exported.locked("osx-arm64") == exported.locked("linux-aarch64") == elsewhere
    assert "this is an export from linux-64" in result.err
    assert "left out on osx-arm64, where the channels have no build that fits: cupy, profiler and viewer" in result.err
    assert "environment.yml:13: osx-arm64 has no tool 1.0" in result.err


def test_without_a_solve_an_exports_pins_stay_in_its_own_target(imported, exported):
    targets = imported({"environment.yml": EXPORT}).spec["targets"]
    assert targets["linux-64"]["conda-dependencies"]["hdf5"] == {"version": "==1.14", "build": "hlinux_0"}
    assert "hdf5" not in targets["osx-arm64"]["conda-dependencies"]


def test_what_python_itself_needs_stays_out_of_the_spec(imported, bare_world):
    for name in ("openssl", "tk", "libffi"):
        bare_world.conda(f"{name} 1.0", on=ALL)
    bare_world.conda("python 3.11.9", on=ALL, depends=["openssl", "tk", "libffi"])
    bare_world.conda("tool 1.0")
    # As `conda env export --no-builds` writes it.
    text = PLACES + "dependencies: [libffi=1.0, openssl=1.0, python=3.11.9, tk=1.0, tool=1.0]"
    assert imported({"environment.yml": text}).spec["conda-dependencies"] == {"tool": "==1.0"}


def test_conda_list_export_is_an_export_too(imported, exported):
    text = "# platform: osx-arm64\nh5py=3.9=py311hmac_0\nhdf5=1.14=hmac_0\npython=3.11.9=0\ntorch=2.1=pypi_0\n"
    files = {"requirements.txt": text, "places.yml": PLACES + "dependencies:"}
    assert "export from osx-arm64" in imported(files, "places.yml", solve=True).err
    assert exported.locked("linux-aarch64") == ["h5py 3.9 conda", "hdf5 1.14 conda", "torch 2.1 wheel"]


def foreign_lock(world):
    """A lock as conda-lock writes it, of what the channel and the index have now."""
    world.spec('[conda-dependencies]\nalpha = "*"\ngone = "*"\n[pypi-dependencies]\nbeta = "*"\n[targets.osx-arm64]')
    assert world.solve().code == 0
    lock = yaml.safe_load(world.lock_path.read_text())
    del lock["metadata"]["custom_metadata"]
    world.spec_path.unlink()
    world.lock_path.unlink()
    return yaml.safe_dump(lock).replace("http://", "http://me:hunter2@")


@pytest.mark.parametrize(
    ("bound", "arguments", "versions"), [("", [], "111"), (">1", [], "211"), ("", ["--no-pins"], "222")]
)
def test_a_conda_lock_file_seeds_the_pins(imported, world, monkeypatch, tmp_path, bound, arguments, versions):
    def publish(version):
        world.conda(f"alpha {version}")
        world.pypi(f"beta {version}", requires="gamma")
        world.pypi(f"gamma {version}")

    world.conda("gone 1")
    publish(1)
    lock = foreign_lock(world)
    publish(2)
    monkeypatch.setenv("LOCKGEN_CACHE_DIR", str(tmp_path / "later"))
    text = f"{PLACES}platforms: [osx-arm64]\ndependencies: ['alpha{bound}', pip: [beta]]"
    result = imported({"environment.yml": text, "conda-lock.yml": lock}, *arguments, solve=True)
    assert result.code == 0, result.err
    assert "".join(line.split()[1] for line in world.locked("osx-arm64")) == versions
    assert ("could not be kept: alpha 1 -> 2" in result.err) == bool(bound)
    assert ("packages of conda-lock.yml: gone" in result.err) == (not arguments)
    assert "hunter2" not in result.err + result.text + world.lock_path.read_text()


def test_hashes_are_compared_with_the_lock(imported, world):
    world.pypi("alpha 1")
    world.pypi("beta 1")
    (file,) = world.server.projects["index"]["alpha"].values()
    option = f"--hash=sha256:{file['hashes']['sha256']}"
    text = f"{PLACES}dependencies: [pip: ['alpha==1 {option}', 'beta==1 {option}']]"
    result = imported({"environment.yml": text}, solve=True)
    assert result.code == 0
    assert (result.err.count("beta is locked to"), result.err.count("alpha is locked to")) == (1, 0)


def test_a_failed_solve_cites_the_imported_file_and_writes_nothing(imported, world):
    world.conda("alpha 1")
    result = imported({"environment.yml": f"{PLACES}dependencies:\n- alpha>2\n"}, solve=True)
    assert (result.code, "environment.yml:5" in result.err, "--no-solve" in result.err) == (1, True, True), result.err
    assert [path.name for path in world.project.iterdir()] == ["environment.yml"]
