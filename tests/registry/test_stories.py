"""What users came to lockgen with. Each ends in an environment, or in a short message whose advice leads to one.

A Mac's environment is checked without being run, an Arm one runs under qemu, and a GPU's runs on the CPU.
"""

import json
import re
import zipfile

import httpx
import pytest
from support.installs import finish, printed, solved, start, succeed
from support.runnable import HOST_PLATFORM
from support.shipped import training_step

import lockgen

pytestmark = [
    pytest.mark.registry,
    pytest.mark.slow,
    pytest.mark.skipif(HOST_PLATFORM != "linux-64", reason="for an x86-64 Linux host"),
]


def advice(folder, spec):
    (folder / "env.toml").write_text(spec)
    done = finish(start(folder, "solve", "env.toml", "--json"))
    assert done.returncode == 1, done.stderr
    (error,) = json.loads(done.stdout)["errors"]
    assert len(error["details"]) <= 12 and not (folder / "env.conda-lock.yml").exists()
    return error["hints"]


def verified(folder, *options):
    """Each check's summary."""
    results = json.loads(printed(folder, "verify", "env.toml", "--json", *options))["results"]
    return {result["check"]: result["summary"] for result in results}


def test_jaxlib_and_chex_in_an_arm_container(folder):
    succeed(folder, "init", "env.toml", "--python", "3.11", "--platform", "linux-aarch64")
    succeed(folder, "add", "env.toml", "jaxlib", "chex")
    summaries = verified(folder, "--target", "linux-aarch64", "--emulate")
    assert summaries["python"].endswith("on aarch64") and summaries["import chex"] == "chex"
    assert summaries["jax"].endswith("ran a jitted gradient on cpu")


@pytest.mark.parametrize(
    ("python", "advised", "bound"), [("3.8", "3.9", "*"), ("3.9", "3.9", "==1.4.0"), ("3.10", "3.10", "==1.4.0")]
)
def test_an_old_trax_on_an_early_m1(folder, python, advised, bound):
    spec = 'python = "{}"\n[targets.osx-arm64]\nmacos = "12.1"\n[dependencies]\ntrax = "{}"\n'
    (hint,) = advice(folder, spec.format(python, "==1.3.9"))
    assert f'trax = "{bound}"' in hint and (f'python = "{advised}"' in hint) == (python != advised)
    if python == advised:
        (folder / "env.toml").write_text(spec.format(advised, bound) + "[targets.linux-64]\n")
        assert "tensorflow-text's wheel is built for macOS" in succeed(folder, "solve", "env.toml").stderr
        assert " for osx-arm64" in verified(folder, "--target", "osx-arm64")["binaries"]
        succeed(folder, "run", "env.toml", "--", "python", *training_step("trax"))


def rebuilt_without_jax_release(package, folder):
    """A published wheel, with the version that it gets from a build of one's own."""
    old, new = package.version, f"{package.version}.dev20241010"
    with httpx.stream("GET", package.url, follow_redirects=True, timeout=60) as reply:
        (folder / "published").write_bytes(reply.raise_for_status().read())
    path = folder / package.file_name.replace(old, new)
    with zipfile.ZipFile(folder / "published") as source, zipfile.ZipFile(path, "w") as wheel:
        for member in source.infolist():
            data = source.read(member)
            if member.filename.endswith(".dist-info/RECORD"):
                data = re.sub(rb"/METADATA,.*", b"/METADATA,,", data)
            if member.filename.endswith((".dist-info/METADATA", ".dist-info/RECORD")):
                data = re.sub(rf"(Version: |==|-){re.escape(old)}\b".encode(), rf"\g<1>{new}".encode(), data)
            wheel.writestr(member.filename.replace(f"-{old}.", f"-{new}."), data)
    (folder / "published").unlink()


def test_jax_with_cuda_from_wheels_built_at_home(folder):
    spec = (
        '[targets.linux-64]\ncuda = "12.4"\n[pypi-dependencies]\njax = { version = "==0.4.34", extras = ["cuda12"] }\n'
    )
    parts = ("jaxlib", "jax-cuda12-plugin", "jax-cuda12-pjrt")
    (published,) = solved(folder, f'python = "3.11"\n{spec}', name="published").targets
    (folder / "dist").mkdir()
    for name in parts:
        rebuilt_without_jax_release(published.provider(name), folder / "dist")
    spec = f'python = "3.11"\nfind-links = ["dist"]\n{spec}'
    (folder / "env.toml").write_text(spec)

    overrides = re.findall(r"; (\S+ = \S+) in \[overrides\]", succeed(folder, "solve", "env.toml").stderr)
    (locked,) = solved(folder, spec + "\n".join(["[overrides]", *overrides])).targets

    assert all(locked.provider(name).url.startswith("./dist/") for name in parts)
    succeed(folder, "install", "env.toml")
    assert verified(folder, "--skip-gpu")["jax"] == "jax 0.4.34 ran a jitted gradient on cpu"


def test_jax_on_the_gpu_of_an_m1(folder):
    spec = 'python = "3.11"\n[dependencies]\njax = "*"\n[targets.osx-arm64]\n'
    (folder / "cpu.toml").write_text(spec)
    assert "jax-mps" in succeed(folder, "solve", "cpu.toml").stderr
    assert advice(folder, spec + "metal = true\n")[0].startswith('macos = "14.4"')
    (locked,) = solved(folder, spec + 'metal = true\nmacos = "14.4"\n').targets
    assert [locked.provider(name).version for name in ("jax-metal", "jax", "jaxlib")] == ["0.1.1", "0.4.34", "0.4.34"]
    assert " for osx-arm64" in verified(folder, "--target", "osx-arm64")["binaries"]


def test_objax_on_an_old_python_and_an_old_driver(folder):
    spec = 'python = "3.8"\n[dependencies]\nobjax = "*"\n[targets.linux-64]\ncuda = "11.6"\n'
    (folder / "env.toml").write_text(spec)
    # Whether there is a build for this driver depends on what the channel still has.
    if finish(start(folder, "solve", "env.toml")).returncode:
        hints = advice(folder, spec)
        assert hints[0].startswith("require-gpu = false") and "a newer driver" in hints[1]
        solved(folder, spec + "require-gpu = false\n")
    else:
        assert "cuda11" in lockgen.read_lock(folder / "env.conda-lock.yml").targets[0].provider("jaxlib").file_name
    succeed(folder, "run", "env.toml", "--", "python", *training_step("objax"))
