"""Do lockgen, with its rules off, and uv choose the same versions for well-known stacks of wheels?"""

from __future__ import annotations

import subprocess
import sys
import tempfile
from pathlib import Path

from measuring import LOCKGEN, UV_PLATFORMS
from packaging.requirements import Requirement
from packaging.version import Version
from uv import find_uv_bin

import lockgen

STACKS = [
    "jax flax optax",
    "chex h5py",
    "trax==1.4.1",
    "tensorflow==2.15.1",
    "keras tensorflow",
    "torch torchvision",
    "transformers datasets accelerate",
    "scikit-learn pandas matplotlib",
    "xgboost lightgbm",
    "numba scipy sympy",
    "xarray netcdf4 dask[complete]",
    "jupyterlab",
    "polars pyarrow duckdb",
    "astropy",
    "scikit-image opencv-python-headless",
    "statsmodels seaborn",
    "pymc arviz",
    "mlflow",
    "spacy",
    "numpyro equinox diffrax",
]


def by_uv(folder: Path, stack: list[str], platform: str) -> dict[str, Version] | None:
    options = ["--python-version=3.11.9", f"--python-platform={UV_PLATFORMS[platform]}", f"--python={sys.executable}"]
    command = [find_uv_bin(), "pip", "compile", "-", "--no-annotate", "--no-header", *options]
    done = subprocess.run(command, input="\n".join(stack), cwd=folder, capture_output=True, text=True)
    pins = (line.split("==") for line in done.stdout.split())
    return None if done.returncode else {name: Version(version) for name, version in pins}


def by_lockgen(folder: Path, stack: list[str]) -> lockgen.Lock | None:
    lines = [
        'python = "3.11"',
        'resolution = "highest"',
        "align = false",
        "[rules]",
        'off = ["*"]',
        "[pypi-dependencies]",
    ]
    for requirement in map(Requirement, stack):
        bound, extras = requirement.specifier or "*", sorted(requirement.extras)
        lines.append(f'{requirement.name} = {{ version = "{bound}", extras = {extras} }}')
    (folder / "env.toml").write_text("\n".join(lines))
    done = subprocess.run([LOCKGEN, "solve", "env.toml"], cwd=folder, capture_output=True, text=True)
    if done.returncode:
        print(done.stderr[done.stderr.find("error:") :])
    return None if done.returncode else lockgen.read_lock(folder / "env.conda-lock.yml")


def differences(locked: lockgen.LockedTarget, theirs: dict[str, Version]) -> list[str]:
    found = [
        f"{package.name} {package.version} (uv: none)"
        for package in locked.packages
        if package.manager == "pip" and package.name not in theirs
    ]
    for name, version in theirs.items():
        provider = locked.provider(name)
        # What conda's pip brings along is conda's by design.
        if provider and provider.name in ("pip", "setuptools", "wheel", "packaging") and provider.kind == "conda":
            continue
        if provider is None or Version(provider.distributions[name]) != version:
            found.append(f"{name} {f'{provider.version} {provider.kind}' if provider else 'none'} (uv: {version})")
    return found


def main() -> None:
    alike = 0
    for stack in sys.argv[1:] or STACKS:
        with tempfile.TemporaryDirectory() as scratch:
            lock = by_lockgen(Path(scratch), stack.split())
            for platform in UV_PLATFORMS:
                theirs, locked = by_uv(Path(scratch), stack.split(), platform), lock and lock.target(platform)
                if theirs and locked:
                    found = differences(locked, theirs)
                else:
                    found = [
                        f"{name} finds nothing" for name, result in (("uv", theirs), ("lockgen", locked)) if not result
                    ]
                alike += not found
                if found:
                    print(f"{stack}, {platform}: {'; '.join(found)}", flush=True)
    print(f"{alike} of {len(sys.argv[1:] or STACKS) * len(UV_PLATFORMS)} solves are the same")


if __name__ == "__main__":
    main()
