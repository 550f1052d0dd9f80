import os
import subprocess
import sys

import pytest
from support.runnable import HOST_PLATFORM

from lockgen.spec.rules.measured import FOLDER
from lockgen.verify.running import modules_in
from lockgen.verify.smoke import smoke_programs

# The part of JAX's interface that the check uses. The real one runs in the registry tests.
JAX = """
import os
from types import SimpleNamespace
__version__ = "1.0"
platform = os.environ.get("JAX_PLATFORMS") or os.environ["BACKEND"]
device = SimpleNamespace(platform=platform, device_kind="Test GPU" if platform != "cpu" else "cpu")
value = float(os.environ.get("VALUE", 16))
result = SimpleNamespace(tolist=lambda: [[value] * 8] * 8, devices=lambda: {0: device}.values())
grad = jit = lambda function: lambda x: result
def devices(backend):
    raise RuntimeError(f"Unable to initialize backend {backend}")
"""


def test_each_way_that_an_import_fails_is_reported(project, monkeypatch):
    bodies = {
        "crashes": "import os, signal; os.kill(os.getpid(), signal.SIGILL)",
        "exits": "raise SystemExit(0)",
        "lacks": "import undeclared",
        "works": "print('\\x1b[31m')",
    }
    for name, body in bodies.items():
        project.pypi(f"{name} 1.0", files={f"{name}.py": body})
    project.install("[dependencies]\n" + "".join(f'{name} = "*"\n' for name in bodies))
    (project.project / "undeclared.py").touch()
    monkeypatch.setenv("PYTHONPATH", str(project.project))
    report = project.verify()
    assert report.with_status("failed") == ["import crashes", "import exits", "import lacks"]
    assert "killed by SIGILL" in report.text("import crashes") and "lockgen doctor" in report.text("import crashes")
    assert 'hint: if "undeclared" is not locked' in report.err
    assert report.code == 1 and report.data["ok"] is False


def test_the_specs_own_checks(project, monkeypatch):
    project.install("""
[env]
GREETING = "$(touch made) `x`"
[verify]
activated = { python = "import os, sys; assert os.environ['GREETING'][0] == '$'; assert '.lockgen' in sys.prefix" }
beside-the-spec = { command = ["python", "check.py", "a; touch made"] }
asserts = { python = "assert 1 + 1 == 3, 'arithmetic'" }
absent = { command = ["no-such-program"] }
has-source = { python = "import inspect; assert 'marker' in inspect.getsource(lambda: 0)" }
""")
    (project.project / "check.py").write_text("import sys; assert sys.argv[1:] == ['a; touch made']")
    monkeypatch.setenv("PYTHONOPTIMIZE", "1")
    report = project.verify(path="../project/env.conda-lock.yml")
    assert report.with_status("failed") == ["verify.asserts", "verify.absent"]
    assert {"verify.activated", "verify.beside-the-spec"} <= set(report.with_status("passed"))
    assert "AssertionError: arithmetic" in report.err and "env.toml:11" in report.text("verify.asserts")
    assert "assert 1 + 1 == 3" in report.text("verify.asserts")
    assert "no-such-program cannot be started" in report.text("verify.absent")
    assert not (project.project / "made").exists()


@pytest.mark.parametrize("ending", ["timeout", "signal"])
def test_a_hanging_check_is_ended_with_its_children(project, ending):
    project.install('[verify]\nhangs = { command = ["sh", "-c", "(echo started; sleep 600) > pipe & wait"] }\n')
    os.mkfifo(project.project / "pipe")
    command = [
        sys.executable,
        "-m",
        "lockgen",
        "verify",
        "env.toml",
        "--timeout",
        "4" if ending == "timeout" else "600",
    ]
    process = subprocess.Popen(command, cwd=project.project, stdout=subprocess.PIPE, text=True)
    with (project.project / "pipe").open() as pipe:
        assert pipe.readline() == "started\n"
        if ending == "signal":
            process.terminate()
        assert pipe.read() == ""  # The end comes only when no child holds the pipe.
    assert ("did not finish in 4 s" in process.communicate()[0]) == (ending == "timeout")
    assert process.returncode == (1 if ending == "timeout" else 130)


def test_a_python_that_does_not_start(project):
    project.install("")
    (project.prefix / "bin/python").unlink()
    report = project.verify()
    assert (report.with_status("failed"), report.with_status("skipped")) == (["files", "python"], ["the rest"])


@pytest.mark.skipif(HOST_PLATFORM.startswith("osx"), reason="a Mac cannot be a CUDA target")
def test_jax_must_run_on_the_promised_backend(project, monkeypatch):
    project.conda("jaxlib 1.0 cuda126_0", provides=True)
    project.pypi("jax 1.0", files={"jax/__init__.py": JAX, "jax/numpy.py": "ones = tuple"})
    project.install(f'[dependencies]\njax = "*"\n[targets.{HOST_PLATFORM}]\ncuda = "12.4"\n')
    monkeypatch.setenv("BACKEND", "cpu")
    report = project.verify()
    assert (report.code, report.with_status("failed")) == (1, ["gpu"])
    assert "JAX runs on cpu, but" in report.text("gpu") and "Unable to initialize backend cuda" in report.text("gpu")

    monkeypatch.setenv("BACKEND", "gpu")
    assert project.verify().with_status("passed")[-2:] == ["jax", "gpu"]
    report = project.verify("--skip-gpu")
    assert (report.code, report.with_status("skipped")) == (0, ["gpu"]) and report.text("jax").endswith("on cpu")

    monkeypatch.setenv("VALUE", "15")
    assert project.verify().with_status("failed") == ["jax"]


def test_a_locked_jax_metal_promises_metal(project, monkeypatch):
    project.conda("jaxlib 1.0", provides=True)
    project.pypi("jax 1.0", files={"jax/__init__.py": JAX, "jax/numpy.py": "ones = tuple"})
    project.pypi("jax-metal 1.0")
    project.install('rules = { off = ["*"] }\n[dependencies]\njax = "*"\njax-metal = "*"\n')
    monkeypatch.setenv("BACKEND", "cpu")
    assert "promises METAL" in project.verify().text("gpu")
    monkeypatch.setenv("BACKEND", "METAL")
    assert project.verify().code == 0


@pytest.mark.parametrize(
    ("distribution", "paths", "expected"),
    [
        ("h5py", "h5py/__init__.py h5py/h5.cpython-311-darwin.so h5py.libs/libz-1.so other.py", ["h5py"]),
        ("pyyaml", "yaml/__init__.py _yaml/__init__.py tests/test_a.py", ["yaml"]),
        (
            "protobuf",
            "google/protobuf/__init__.py google/protobuf/a.py google/_upb/_message.abi3.so",
            ["google.protobuf"],
        ),
        ("pycosat", "pycosat.cpython-311-x86_64-linux-gnu.so", ["pycosat"]),
        ("nvidia-cublas", "nvidia/cublas/lib/libcublas.so.12 nvidia/cublas/lib/libblas.so", []),
        ("editable", "__editable__.editable-1.0.pth editable-1.0.dist-info/METADATA", []),
    ],
)
def test_modules_are_found_from_files(distribution, paths, expected):
    assert modules_in(distribution, paths.split()) == expected


def test_a_smoke_program_fails_a_named_package_and_warns_of_a_dependency(project):
    project.pypi("typer 0.20.0", files={"typer.py": ""})
    project.pypi("typer 0.1.0", files={"typer.py": ""})
    project.pypi("tool 1.0", requires="typer")
    for entry, statuses in (('typer = "*"', ["failed"]), ('tool = "*"', ["warning"]), ('typer = "<0.2"', [])):
        project.install(f"[dependencies]\n{entry}")
        assert [result["status"] for name, result in project.verify().results.items() if "smoke" in name] == statuses


@pytest.mark.skipif(HOST_PLATFORM != "linux-64", reason="this PyTorch is for the CPU elsewhere")
def test_each_locked_framework_must_reach_the_gpu(project):
    project.pypi("torch 2.7.0", files={"torch.py": "class cuda:\n    is_available = staticmethod(lambda: False)"})
    project.install(f'[pypi-dependencies]\ntorch = "*"\n[targets.{HOST_PLATFORM}]\ncuda = "12.4"')
    assert "PyTorch finds no GPU" in project.verify().text("gpu torch")
    assert project.verify("--skip-gpu").code == 0


def test_every_package_of_the_measured_table_has_a_smoke_program():
    assert {path.stem for path in FOLDER.glob("*.toml")} == smoke_programs().keys()


def test_skip_leaves_out_the_checks_that_it_names(project):
    project.install("[verify]\ntrain = { python = \"open('trained', 'w')\" }\nother = { python = \"pass\" }")
    report = project.verify("--skip", "verify.t*", "--skip", "files")
    assert (report.code, report.with_status("skipped")) == (0, ["files", "verify.train"])
    assert "verify.other" in report.with_status("passed") and not (project.project / "trained").exists()
