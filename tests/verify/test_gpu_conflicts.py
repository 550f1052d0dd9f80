"""What the shipped rules say about running a finished lock on a given GPU."""

import pytest

from lockgen.lock.model import LockedPackage, LockedTarget
from lockgen.project.rule_matches import conflicts_with_gpu
from lockgen.spec.targets import Target

TORCH = ["torch 2.6.0", "nvidia-cuda-runtime-cu12 12.4.127"]


def package(label):
    name, version, *build = label.split()
    if build:
        return LockedPackage(name, version, "conda", f"linux-64/{name}-{version}-{build[0]}.conda", None)
    return LockedPackage(name, version, "pip", f"{name}-{version}-cp311-cp311-linux_x86_64.whl", None)


@pytest.mark.parametrize(
    ("platform", "labels", "capability", "expected"),
    [
        ("linux-64", TORCH, "9.0", []),
        ("linux-64", TORCH, "12.0", [("error", "gpu-too-new", TORCH[1]), ("error", "gpu-too-new", TORCH[0])]),
        ("linux-64", ["cuda-version 11.2 0"], "9.0", [("error", "gpu-too-new", "cuda-version 11.2")]),
        ("linux-64", ["nvidia-cudnn-cu12 9.12"], "7.0", [("error", "gpu-too-old", "nvidia-cudnn-cu12 9.12")]),
        ("linux-64", ["cudnn 9.12 0"], "7.0", [("error", "gpu-too-old", "cudnn 9.12")]),
        ("linux-64", ["jaxlib 0.4.30"], "12.0", [("error", "gpu-too-new", "jaxlib 0.4.30")]),
        ("linux-64", ["jaxlib 0.4.34"], "12.0", [("warning", "gpu-too-new", "older than Blackwell")]),
        ("linux-aarch64", ["jax-cuda12-plugin 0.10.2"], "8.7", [("error", "gpu-too-new", "Jetson Orin")]),
        ("linux-aarch64", ["jax-cuda12-plugin 0.10.2"], "9.0", []),
    ],
)
def test_conflicts(platform, labels, capability, expected):
    locked = LockedTarget(Target(platform, platform, cuda="12.8"), tuple(map(package, labels)))
    notes = list(conflicts_with_gpu(locked, capability, None))
    assert [(note.level, note.id) for note in notes] == [(level, kind) for level, kind, _ in expected]
    assert all(text in note.text for note, (_, _, text) in zip(notes, expected, strict=True))
