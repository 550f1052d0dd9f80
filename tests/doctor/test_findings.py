"""The surveys of Macs and GPU servers here are written from documentation, not captured on such machines."""

from dataclasses import replace

import pytest

from lockgen.doctor.examination import examine
from lockgen.host.facts import Installation, MachineFacts
from lockgen.host.nvidia import Gpu
from lockgen.host.probe import Host
from lockgen.host.resources import Processor
from lockgen.prefix.state import State, write_state

GIB = 2**30
M1 = MachineFacts(
    Host("osx-arm64", macos="14.5"),
    Processor("Apple M1", arm=True),
    memory=8 * GIB,
    python=Installation("/Users/a/miniforge3/bin/python", "osx-arm64", "3.12.4"),
    conda=Installation("/Users/a/miniforge3", "osx-arm64", "25.1.0"),
)
SERVER = MachineFacts(
    Host("linux-64", glibc="2.35", cuda="12.4"),
    Processor("Xeon", avx=True),
    memory=64 * GIB,
    gpus=(Gpu("NVIDIA A100", "550.54.14", "8.0"),) * 2,
)
ARM_DOCKER = MachineFacts(Host("linux-aarch64", glibc="2.36"), Processor(arm=True), memory=8 * GIB, container=True)
SYSTEM_CUDA = {"/usr/local/cuda/lib64": ("libcublas.so.11", "libcudart.so.12")}


def on(survey, **host):
    return replace(survey, host=replace(survey.host, **host))


@pytest.fixture
def spec(world):
    """Solve a spec with a jaxlib and CUDA 12's libraries, and return its path."""

    def solve(targets='[targets.osx-arm64]\n[targets.linux-aarch64]\n[targets.linux-64]\ncuda = "12.4"\n'):
        gpu = '[targets.linux-64.dependencies]\nnvidia-cuda-runtime-cu12 = "*"\nnvidia-cublas-cu12 = "*"\n'
        world.conda("jaxlib 0.7.2 cuda126_0", provides=True)
        world.pypi("nvidia-cuda-runtime-cu12 12.9.1")
        world.pypi("nvidia-cublas-cu12 12.9.1")
        world.pypi("jaxlib 0.7.2")
        world.spec(f'[dependencies]\njaxlib = "*"\n{targets}{gpu if "cuda" in targets else ""}')
        assert (outcome := world.solve()).code == 0, outcome.err
        return world.spec_path

    return solve


def summary(survey, path=None):
    examination = examine(survey, path)
    assert all(finding.fix for finding in examination.findings)
    assert examination.healthy == all(finding.level != "error" for finding in examination.findings)
    return [f"{finding.level} {finding.id}" for finding in examination.findings]


@pytest.mark.parametrize(
    ("survey", "expected"),
    [
        (M1, []),
        (SERVER, []),
        (on(M1, rosetta=True), ["warning rosetta"]),
        (
            replace(
                M1,
                python=Installation("/opt/anaconda3/bin/python", "osx-64", "3.8.8"),
                conda=Installation("/opt/anaconda3", "osx-64", "4.10.1"),
            ),
            ["warning intel-conda", "warning intel-python"],
        ),
        (replace(M1, python=Installation("/opt/anaconda3/bin/python")), ["warning python-broken"]),
        (replace(M1, variables={"CONDA_SUBDIR": "osx-64"}), ["warning conda-subdir"]),
        (MachineFacts(Host("osx-64", macos="13.1"), conda=Installation("/opt/anaconda3", "osx-64")), []),
        (replace(M1, developer_tools=False), ["note no-developer-tools"]),
        (ARM_DOCKER, ["note aarch64-container"]),
        (on(SERVER, glibc=None, musl=True), ["error musl"]),
        (replace(SERVER, processor=Processor(avx=False)), ["warning no-avx"]),
        (replace(SERVER, memory=2 * GIB), ["note little-memory"]),
        (replace(M1, project_folder="/Users/a/My Project"), ["note space-in-path"]),
        (replace(SERVER, cuda_libraries=SYSTEM_CUDA), ["note cuda-shadowed"]),
        (replace(SERVER, gpus=(), gpu_error="Driver/library version mismatch"), ["warning driver-broken"]),
        (replace(SERVER, variables={"PYTHONPATH": "/opt/ros"}), ["note pythonpath"]),
    ],
)
def test_a_machine_alone(survey, expected):
    assert summary(survey) == expected


def test_machines_against_a_lock(spec):
    path = spec()
    cases = [
        (M1, []),
        (SERVER, []),
        (on(SERVER, cuda="13.0"), []),
        (on(M1, macos="12.1"), ["error unfit"]),
        (on(SERVER, glibc="2.17"), ["error unfit"]),
        (on(SERVER, glibc=None, musl=True), ["error unfit"]),
        (MachineFacts(Host("osx-64", macos="13.1")), ["error lock"]),
        (on(SERVER, cuda=None), ["warning no-driver"]),
        (on(SERVER, cuda="12.2"), ["warning driver-too-old"]),
        (on(SERVER, cuda="11.6"), ["error driver-too-old"]),
        (replace(SERVER, gpus=(Gpu("Tesla K80", "550.1", "3.7"),) * 2), ["error gpu-too-old"]),
        (replace(SERVER, processor=Processor(avx=False)), ["error no-avx"]),
        (replace(SERVER, processor=Processor(arm=True)), ["error emulated-x86"]),
        (replace(SERVER, processor=Processor(avx=True, arm=True)), ["warning emulated-x86"]),
        (replace(SERVER, variables={"CUDA_VISIBLE_DEVICES": ""}), ["warning gpu-hidden"]),
        (replace(SERVER, variables={"CUDA_VISIBLE_DEVICES": "0"}), []),
    ]
    assert [summary(survey, path) for survey, _ in cases] == [expected for _, expected in cases]


def test_fixes_name_what_to_change(spec):
    path = spec()
    assert 'set macos = "12.1" under [targets.osx-arm64]' in examine(on(M1, macos="12.1"), path).findings[0].fix
    (driver,) = examine(on(SERVER, cuda="11.6"), path).findings
    assert driver.fix.startswith('update the driver to 525 or newer; or set cuda = "11.6" under [targets.linux-64]')
    (missing,) = examine(replace(on(SERVER, cuda=None), container=True), path).findings
    assert "--gpus all" in missing.fix


def test_only_a_library_of_the_same_soname_shadows_a_wheel(spec):
    survey = replace(SERVER, cuda_libraries=SYSTEM_CUDA)
    (finding,) = examine(survey, spec()).findings
    assert "libcudart.so.12" in finding.text and "libcublas" not in finding.text
    assert summary(survey, spec('[env]\nLD_LIBRARY_PATH = ""\n[targets.linux-64]\ncuda = "12.4"\n')) == []


def test_a_cpu_lock_on_a_gpu_server(spec):
    assert summary(replace(SERVER, cuda_libraries=SYSTEM_CUDA), spec("[targets.linux-64]\n")) == ["note gpu-unused"]


def test_a_stale_lock_does_not_hide_the_machine(spec):
    path = spec()
    path.write_text(path.read_text().replace('jaxlib = "*"', 'jaxlib = ">1"'))
    assert summary(on(M1, rosetta=True), path) == ["error lock", "warning rosetta"]


@pytest.mark.parametrize("driver_folder", ["/.singularity.d/libs", "/usr/local/cuda/lib64"])
def test_the_fix_for_shadowing_keeps_the_driver_on_the_path(driver_folder):
    (finding,) = examine(replace(SERVER, cuda_libraries=SYSTEM_CUDA, driver_folders=(driver_folder,))).findings
    expected = "it also holds the driver" if driver_folder in SYSTEM_CUDA else f"keep {driver_folder} on it"
    assert expected in finding.fix and '= ""' not in finding.fix


def test_a_gpu_that_is_too_new_for_the_locked_cuda(world):
    world.pypi("nvidia-cuda-runtime-cu12 12.4.127")
    world.pypi("torch 2.6.0", requires="nvidia-cuda-runtime-cu12")
    world.spec('[pypi-dependencies]\ntorch = "*"\n[targets.linux-64]\ncuda = "12.4"\n')
    assert (outcome := world.solve()).code == 0, outcome.err
    assert summary(SERVER, world.spec_path) == []
    (finding,) = examine(replace(SERVER, gpus=(Gpu("RTX 5090", "570.86", "12.0"),)), world.spec_path).findings
    assert (finding.level, finding.id) == ("error", "gpu-too-new")
    assert "RTX 5090" in finding.text and 'compute-capability = "12.0"' in finding.fix


def test_a_cpu_target_installed_on_a_login_node_and_run_on_a_gpu_node(world, tmp_path, monkeypatch):
    world.spec('[targets.linux-64]\n[targets.gpu]\nplatform = "linux-64"\ncuda = "12.4"\n')
    assert world.solve().code == 0
    monkeypatch.setenv("PATH", str(tmp_path))
    for name in ("CUDA_VISIBLE_DEVICES", "JAX_PLATFORMS"):
        monkeypatch.delenv(name, raising=False)
    path, login_node = world.spec_path, replace(on(SERVER, cuda=None), gpus=())
    assert summary(SERVER, path) == summary(login_node, path) == []
    (tmp_path / "sbatch").touch(0o755)
    assert summary(login_node, path) == []
    assert [finding.level for finding in examine(login_node, path, prefix=tmp_path / "elsewhere").findings] == ["note"]

    for prefix in (world.project / ".lockgen/envs/env", tmp_path / "elsewhere"):
        (prefix / "conda-meta").mkdir(parents=True)
        write_state(prefix, State(str(prefix), "linux-64"))
    assert summary(SERVER, path) == []
    (finding,) = examine(SERVER, path, prefix=prefix).findings
    assert finding.level == "warning" and f"lockgen install {path} --target gpu --prefix {prefix}`" in finding.fix
    assert "the driver has only 12.0" in examine(on(SERVER, cuda="12.0"), path).findings[0].text
    assert examine(SERVER, path, "linux-64").findings == ()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert summary(SERVER, path) == []
