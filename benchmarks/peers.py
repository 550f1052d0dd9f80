"""lockgen beside pixi, uv, micromamba, conda-lock and pip-tools, on the public registries."""

from __future__ import annotations

import argparse
import json
import shutil
import sys
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from measuring import LOCKGEN, UV_PLATFORMS, Job, medians, run
from uv import find_uv_bin

from lockgen.base.settings import certificate_file
from lockgen.host.probe import probe_host

STACK = {"trax": "==1.4.1", "chex": "*", "h5py": "*"}
BACKTRACKING = {"boto3": "*", "urllib3": "<1.25.4"}
SMALL = {"chex": "*", "h5py": "*"}


def remove(*paths: Path) -> Callable[[], None]:
    def reset() -> None:
        for path in paths:
            shutil.rmtree(path, ignore_errors=True) if path.is_dir() else path.unlink(missing_ok=True)

    return reset


class Project:
    """One set of packages, written out for every tool."""

    def __init__(self, folder: Path, packages: dict[str, str], tools: Path) -> None:
        self.folder, self._tools = folder, tools
        folder.mkdir()
        table = "".join(f'{name} = "{bound}"\n' for name, bound in packages.items())
        requirements = [name + bound.strip("*") for name, bound in packages.items()]
        platforms = json.dumps(list(UV_PLATFORMS))
        files = {
            "env.toml": f'python = "3.11"\n[dependencies]\n{table}',
            "requirements.in": "\n".join(requirements),
            # pixi and conda-lock would fetch a name map from a third service. An empty one spares them that.
            "names.json": "{}",
            "pixi.toml": (
                f'[workspace]\nchannels = ["conda-forge"]\nplatforms = {platforms}\n'
                'conda-pypi-map = { conda-forge = "names.json" }\n'
                f'[dependencies]\npython = "3.11.*"\npip = "*"\n[pypi-dependencies]\n{table}'
            ),
            "environment.yml": json.dumps(
                {
                    "channels": ["conda-forge"],
                    "platforms": list(UV_PLATFORMS),
                    "dependencies": ["python=3.11", "pip", {"pip": requirements}],
                }
            ),
        }
        for name, text in files.items():
            (folder / name).write_text(text)

    def _job(self, tool: str, commands: list[list[str]], outputs: list[str], *, cold: bool) -> Job:
        cache = self.folder / f"{tool}-cache"
        names = ("LOCKGEN_CACHE_DIR", "PIXI_CACHE_DIR", "UV_CACHE_DIR", "MAMBA_ROOT_PREFIX", "XDG_CACHE_HOME")
        variables = dict.fromkeys(names, str(cache))
        if bundle := certificate_file():
            variables.update(MAMBA_SSL_VERIFY=bundle, PIXI_TLS_ROOT_CERTS="native")
        doomed = [*(self.folder / output for output in outputs), *([cache] if cold else [])]
        return Job(commands, self.folder, variables, remove(*doomed))

    def lockgen(self, *, cold: bool) -> Job:
        command = [LOCKGEN, "solve", "env.toml", *([] if cold else ["--offline"])]
        return self._job("lockgen", [command], ["env.conda-lock.yml"], cold=cold)

    def pixi(self) -> Job:
        return self._job("pixi", [[str(self._tools / "bin/pixi"), "lock"]], ["pixi.lock", ".pixi"], cold=True)

    def uv(self, *, cold: bool) -> Job:
        base = [
            find_uv_bin(),
            "pip",
            "compile",
            "requirements.in",
            "--python-version=3.11",
            f"--python={sys.executable}",
        ]
        commands = [
            [*base, f"--python-platform={platform}", *([] if cold else ["--offline"])]
            for platform in UV_PLATFORMS.values()
        ]
        return self._job("uv", commands, [], cold=cold)

    def conda_lock(self) -> Job:
        command = [sys.executable, "-m", "conda_lock", "lock", "--file=environment.yml", "--conda", self._micromamba]
        command.append(f"--pypi_to_conda_lookup_file={(self.folder / 'names.json').as_uri()}")
        return self._job("conda-lock", [command], ["conda-lock.yml"], cold=True)

    def pip_tools(self) -> Job:
        command = [sys.executable, "-m", "piptools", "compile", "requirements.in"]
        return self._job("pip-tools", [command], ["requirements.txt"], cold=True)

    @property
    def _micromamba(self) -> str:
        return str(self._tools / "bin/micromamba")

    def installs(self) -> dict[str, Job]:
        ours = [LOCKGEN, "install", "env.toml", "--prefix=ours"]
        theirs = [
            self._micromamba,
            "create",
            "--yes",
            f"--prefix={self.folder / 'theirs'}",
            "--file=env.conda-lock.yml",
        ]
        return {
            "lockgen": self._job("lockgen", [ours], ["ours"], cold=False),
            "micromamba": self._job("micromamba", [theirs], ["theirs"], cold=False),
        }


def compare(title: str, jobs: dict[str, Job], rounds: int) -> None:
    costs = medians(jobs, rounds)
    ours = costs.pop("lockgen")
    peers = (f"{name} {cost} (lockgen takes {ours.seconds / cost.seconds:.2f}x)" for name, cost in costs.items())
    print(f"{title}: lockgen {ours}; {'; '.join(peers)}", flush=True)


def again(job: Job, *command: str) -> Job:
    """Another command on what the job left behind."""
    return replace(job, commands=[list(command)], reset=lambda: None)


def stack(work: Path, tools: Path, rounds: int) -> None:
    project = Project(work / "stack", STACK, tools)
    ours, pixi = project.lockgen(cold=True), project.pixi()
    compare("stack, empty caches", {"lockgen": ours, "pixi": pixi, "uv": project.uv(cold=True)}, rounds)
    compare("stack, offline", {"lockgen": project.lockgen(cold=False), "uv": project.uv(cold=False)}, rounds * 2 + 1)
    checks = {"lockgen": again(ours, LOCKGEN, "check", "env.toml"), "pixi": again(pixi, *pixi.commands[0], "--check")}
    compare("check", checks, rounds * 4 + 1)


def backtracking(work: Path, tools: Path, rounds: int) -> None:
    project = Project(work / "backtracking", BACKTRACKING, tools)
    compare("boto3, empty caches", {"lockgen": project.lockgen(cold=True), "uv": project.uv(cold=True)}, 1)
    compare("boto3, offline", {"lockgen": project.lockgen(cold=False), "uv": project.uv(cold=False)}, rounds)


def install(work: Path, tools: Path, rounds: int) -> None:
    project = Project(work / "install", SMALL, tools)
    for job in (project.lockgen(cold=True), *project.installs().values()):
        run(job)
    compare("install, warm cache", project.installs(), rounds)


def slow_peers(work: Path, tools: Path, rounds: int) -> None:
    project = Project(work / "slow", STACK, tools)
    jobs = {"lockgen": project.lockgen(cold=True), "conda-lock": project.conda_lock(), "pip-tools": project.pip_tools()}
    compare("stack, empty caches", jobs, 1)


def main() -> None:
    parts = {"stack": stack, "backtracking": backtracking, "install": install, "slow-peers": slow_peers}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, action="append")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        spec = f'python = "3.11"\n[targets.{probe_host().platform}]\n[conda-dependencies]\npixi = "*"\nmicromamba = "*"'
        (work / "tools.toml").write_text(spec)
        run(Job([[LOCKGEN, "solve", "tools.toml"], [LOCKGEN, "install", "tools.toml", "--prefix=tools"]], work))
        for name in arguments.only or parts:
            parts[name](work, work / "tools", arguments.rounds)


if __name__ == "__main__":
    main()
